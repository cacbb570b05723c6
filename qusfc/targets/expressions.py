"""Boolean expressions, parsed without `eval` and evaluated for all inputs at once."""

import operator
import re

import numpy as np

from qusfc.errors import InputError
from qusfc.machines.machine import MAX_BITS

MAX_LENGTH = 100_000
MAX_DEPTH = 100

_SYMBOLS_BY_KEYWORD = {"or": "|", "xor": "^", "and": "&", "not": "~"}
_BINARY_OPERATORS = {"|": operator.or_, "^": operator.xor, "&": operator.and_}
# Two conventions: a keyword has the precedence of its symbol, or, as in Python, a lower one than every symbol.
_UNIFORM_PRECEDENCE = {"or": 1, "|": 1, "xor": 2, "^": 2, "and": 3, "&": 3, "not": 4, "~": 4}
_PYTHON_PRECEDENCE = {"or": 1, "xor": 2, "and": 3, "not": 4, "|": 5, "^": 6, "&": 7, "~": 8}


def parse_bit_number(name: str) -> int | None:
    """Return i if `name` denotes the input bit x_i, counted from 1, and otherwise None."""
    match = re.fullmatch(r"x_?([0-9]+)", name, re.IGNORECASE)
    if not match:
        return None
    digits = match[1]
    if len(digits) > 3 or not 1 <= int(digits) <= MAX_BITS:
        raise InputError(f"target uses {name:.20}, but input bits range from x1 to the limit of x{MAX_BITS}")
    return int(digits)


def evaluate_expression(text: str, bits: int | None) -> np.ndarray:
    """Return the truth table, [2^N], where N is the highest bit in `text`, or `bits` if that is larger.

    >>> evaluate_expression("x1 ^ (x2 & x3)", None)
    array([0, 1, 0, 1, 0, 1, 1, 0], dtype=uint8)
    """
    if len(text) > MAX_LENGTH:
        raise InputError(f"target expression has {len(text):,} characters, above the limit of {MAX_LENGTH:,}")
    tokens = re.findall(r"\w+|\S", text)
    bit_numbers = {}
    for token in dict.fromkeys(tokens):
        bit_number = parse_bit_number(token)
        if bit_number is not None:
            bit_numbers[token] = bit_number
    _check_grammar(tokens, operands={*bit_numbers, "0", "1"})
    bits = max([bits or 0, *bit_numbers.values()])
    if not bits:
        raise InputError(f"bits is required, because the target expression {text[:60]!r} uses no input bit")

    input_count = 1 << bits
    bitsets = _build_operand_bitsets(bit_numbers, input_count)
    result = _evaluate_tokens(tokens, bitsets, _UNIFORM_PRECEDENCE)
    has_keywords = not _SYMBOLS_BY_KEYWORD.keys().isdisjoint(tokens)
    if has_keywords and result != _evaluate_tokens(tokens, bitsets, _PYTHON_PRECEDENCE):
        raise InputError(
            f"target expression {text[:60]!r} mixes keywords and symbols with ambiguous precedence: add parentheses"
        )
    packed = np.frombuffer(result.to_bytes((input_count + 7) // 8, "little"), dtype=np.uint8)
    return np.unpackbits(packed, count=input_count, bitorder="little")


def _build_operand_bitsets(bit_numbers: dict[str, int], input_count: int) -> dict[str, int]:
    """Return each operand's truth table as one integer, whose bit x is the operand's value at input x."""
    bitsets = {"0": 0, "1": (1 << input_count) - 1}
    for token, bit_number in bit_numbers.items():
        period = np.repeat([False, True], 1 << (bit_number - 1))
        column = np.tile(period, input_count >> bit_number)
        bitsets[token] = int.from_bytes(np.packbits(column, bitorder="little").tobytes(), "little")
    return bitsets


def _check_grammar(tokens: list[str], operands: set[str]) -> None:
    """Raise `InputError` unless operands and binary operators alternate and the parentheses balance."""
    depth = 0
    expects_operand = True
    for token in tokens:
        symbol = _SYMBOLS_BY_KEYWORD.get(token, token)
        if expects_operand:
            is_valid = token in operands or symbol in ("~", "(")
            expected = "a bit (x1, x2, ...), 0, 1, ~, not or ("
        else:
            is_valid = symbol in _BINARY_OPERATORS or symbol == ")"
            expected = "an operator (&, |, ^, and, or, xor)"
        if not is_valid:
            raise InputError(f"target expression has the unexpected token {token[:20]!r}: expected {expected}")
        expects_operand = token not in operands and token != ")"

        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if depth < 0:
            raise InputError("target expression has an unmatched ')'")
        if depth > MAX_DEPTH:
            raise InputError(f"target expression nests parentheses deeper than the limit of {MAX_DEPTH}")
    if expects_operand:
        raise InputError("target expression ends where an operand is expected")
    if depth:
        raise InputError("target expression has an unmatched '('")


def _evaluate_tokens(tokens: list[str], bitsets: dict[str, int], precedence: dict[str, int]) -> int:
    """Evaluate tokens that passed `_check_grammar` with the shunting-yard algorithm."""
    operand_stack: list[int] = []
    operator_stack: list[str] = []

    def apply_operators(min_precedence: int) -> None:
        while operator_stack[-1] != "(" and precedence[operator_stack[-1]] >= min_precedence:
            name = operator_stack.pop()
            symbol = _SYMBOLS_BY_KEYWORD.get(name, name)
            right = operand_stack.pop()
            if symbol == "~":
                operand_stack.append(right ^ bitsets["1"])
            else:
                left = operand_stack.pop()
                operand_stack.append(_BINARY_OPERATORS[symbol](left, right))

    for token in ("(", *tokens, ")"):
        if token in bitsets:
            operand_stack.append(bitsets[token])
        elif token in ("(", "~", "not"):
            operator_stack.append(token)
        elif token == ")":
            apply_operators(min_precedence=0)
            operator_stack.pop()
        else:
            apply_operators(precedence[token])
            operator_stack.append(token)
    return operand_stack[0]
