"""Batched evaluation and reverse-mode differentiation of Qiskit's parameter expressions."""

import math
from collections.abc import Hashable, Sequence

import numpy as np
from qiskit.circuit import Parameter, ParameterExpression

from qusfc.errors import InputError
from qusfc.numerics.jit import jit_cached, jit_inlined

# Qiskit's names, indexed by opcode. The opcodes up to `_POW` are binary, and the rest unary.
_OPCODE_NAMES = (
    *("ADD", "SUB", "MUL", "DIV", "POW"),
    *("SIN", "COS", "TAN", "ASIN", "ACOS", "ATAN", "EXP", "LOG", "ABS", "SIGN"),
)
_ADD, _SUB, _MUL, _DIV, _POW = range(5)
_SIN, _COS, _TAN, _ASIN, _ACOS, _ATAN, _EXP, _LOG, _ABS, _SIGN = range(5, len(_OPCODE_NAMES))
_PARAMETER = -1
_CONSTANT = -2
# The columns of the instruction array.
_OPCODE, _LEFT, _RIGHT, _LAST_PARAMETER = range(4)
# Test points lie in these intervals, so that most expressions are finite at one of them at least.
_TEST_INTERVALS = np.array([[0.1, 0.9], [-0.9, -0.1], [2.0, 9.0]])


class Tape:
    """Expressions as a list of instructions, each of which fills one slot. The parameters have the first slots.

    Attributes:
        last_parameter_indices: For each slot, the highest index of a parameter that it depends on, or −1.

    Example:
        >>> a = Parameter("a")
        >>> b = Parameter("b")
        >>> tape = Tape([b, a])
        >>> slot = tape.record_expression(a * b + 1)
        >>> tape.evaluate(np.array([[2.0, 3.0], [5.0, 7.0]]))[slot]
        array([11., 22.])
    """

    def __init__(self, parameters: Sequence[Parameter]) -> None:
        self._parameters = list(parameters)
        self._slot_by_key: dict[Hashable, int] = {}
        for slot, parameter in enumerate(self._parameters):
            if parameter in self._slot_by_key:
                raise InputError(f"parameters must be distinct, but {parameter.name} is listed twice")
            self._slot_by_key[parameter] = slot
        self._instructions = [(_PARAMETER, 0, 0)] * len(parameters)
        self._constants = [0.0] * len(parameters)
        # Keyed by object identity, since comparing Qiskit's expressions is slower than recording them again.
        self._expressions: dict[int, tuple[int, ParameterExpression]] = {}
        self._arrays: tuple[np.ndarray, np.ndarray] | None = None
        self.last_parameter_indices = list(range(len(parameters)))

    def __len__(self) -> int:
        return len(self._instructions)

    def record_expression(self, expression: float | ParameterExpression) -> int:
        """Return the slot of a number, a parameter or an expression. Equal subexpressions share a slot."""
        if isinstance(expression, Parameter):
            if expression not in self._slot_by_key:
                raise InputError(f"the circuit's parameter {expression.name} has no value: it is not in parameters")
            return self._slot_by_key[expression]
        if not (isinstance(expression, ParameterExpression) and expression.parameters):
            return self._record_constant(expression)
        if id(expression) not in self._expressions:
            self._expressions[id(expression)] = self._replay_expression(expression), expression
            self._arrays = None
        return self._expressions[id(expression)][0]

    def record_sum(self, left_slot: int, right_slot: int) -> int:
        """Return the slot of the sum of two slots."""
        return self._record_operation(_ADD, left_slot, right_slot)

    def find_dependent_slots(self, parameter_count: int) -> list[bool]:
        """Return whether each slot depends on one of the first `parameter_count` parameters."""
        is_dependent: list[bool] = []
        for slot, (opcode, left_slot, right_slot) in enumerate(self._instructions):
            if opcode in (_PARAMETER, _CONSTANT):
                is_dependent.append(slot < parameter_count)
            else:
                is_dependent.append(is_dependent[left_slot] or is_dependent[right_slot])
        return is_dependent

    def check_shape(self, values: np.ndarray) -> None:
        """Raise an `InputError` unless `values` has the shape [parameters, rows]."""
        if values.ndim != 2 or len(values) != len(self._parameters):
            raise InputError(
                f"values must have the shape [{len(self._parameters)}, rows], one entry for each circuit parameter, "
                f"not {list(values.shape)}"
            )

    def evaluate(self, values: np.ndarray, row_multiple: int = 1) -> np.ndarray:
        """Return every slot, [slots, rows], for `values` of shape [parameters, rows].

        The last row is repeated until the row count is a multiple of `row_multiple`.

        Raises:
            InputError: If a slot is not finite.
        """
        parameter_count, row_count = values.shape
        slots = np.empty((len(self), math.ceil(row_count / row_multiple) * row_multiple))
        slots[:parameter_count, :row_count] = values
        if row_count % row_multiple:
            slots[:parameter_count, row_count:] = values[:, -1:]
        if not _run_forward(*self._get_arrays(), slots):
            raise InputError(f"a gate's angle is not finite: {self._describe_non_finite(slots)}")
        return slots

    def backpropagate(self, slots: np.ndarray, derivatives: np.ndarray, first: int = 0) -> None:
        """Apply the chain rule in place, from the `derivatives` by the slots, [slots, rows], to those by parameters.

        Only parameters with an index of at least `first` are differentiated.
        """
        instructions, _ = self._get_arrays()
        _run_backward(instructions, slots, derivatives, first)

    def evaluate_test_points(self) -> np.ndarray:
        """Return every slot at fixed pseudo-random parameter values, [slots, points]. Some may not be finite."""
        return self._evaluate_test_points(*self._get_arrays())

    def _replay_expression(self, expression: ParameterExpression) -> int:
        """Record QPY's serialisation of `expression`: a stack machine whose missing operands are earlier results."""
        stack: list[int] = []
        for step in expression._qpy_replay:
            stack += [self.record_expression(operand) for operand in (step.lhs, step.rhs) if operand is not None]
            name = str(step.op).removeprefix("OpCode.")
            if name == "CONJ":
                continue  # every value is real
            # The prefix R marks reflected operands, as in RSUB.
            base_name = name.removeprefix("R")
            if base_name not in _OPCODE_NAMES:
                raise InputError(f"the operation {name.lower()} in the angle {expression} is not supported")
            opcode = _OPCODE_NAMES.index(base_name)
            right_slot = stack.pop()
            left_slot = stack.pop() if opcode <= _POW else right_slot
            if base_name != name:
                left_slot, right_slot = right_slot, left_slot
            stack.append(self._record_operation(opcode, left_slot, right_slot))
        return stack[-1]

    def _record_constant(self, constant: float | ParameterExpression) -> int:
        value = complex(constant)
        if value.imag or not math.isfinite(value.real):
            raise InputError(f"a gate's angle must be a finite real number, not {constant}")
        return self._intern_slot(value.real, (_CONSTANT, 0, 0), value.real, -1)

    def _record_operation(self, opcode: int, left_slot: int, right_slot: int) -> int:
        instruction = opcode, left_slot, right_slot
        last_index = max(self.last_parameter_indices[left_slot], self.last_parameter_indices[right_slot])
        return self._intern_slot(instruction, instruction, 0.0, last_index)

    def _intern_slot(self, key: Hashable, instruction: tuple[int, int, int], constant: float, last_index: int) -> int:
        """Return the slot of `key`, appending `instruction` if there is none yet."""
        if key not in self._slot_by_key:
            self._slot_by_key[key] = len(self._instructions)
            self._instructions.append(instruction)
            self._constants.append(constant)
            self.last_parameter_indices.append(last_index)
            self._arrays = None
        return self._slot_by_key[key]

    def _get_arrays(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the kernels' instruction array, [slots, 4], and constants. They are rebuilt after any recording."""
        if self._arrays is None:
            instructions = np.empty((len(self), 4), np.int64)
            instructions[:, :_LAST_PARAMETER] = np.reshape(self._instructions, (-1, 3))
            instructions[:, _LAST_PARAMETER] = self.last_parameter_indices
            constants = np.array(self._constants)
            if self._expressions:
                self._verify_expressions(self._evaluate_test_points(instructions, constants))
            self._arrays = instructions, constants
        return self._arrays

    def _evaluate_test_points(self, instructions: np.ndarray, constants: np.ndarray) -> np.ndarray:
        low, high = _TEST_INTERVALS.T
        slots = np.random.default_rng(0).uniform(low, high, (len(self), len(_TEST_INTERVALS)))
        _run_forward(instructions, constants, slots)
        return slots

    def _verify_expressions(self, slots: np.ndarray) -> None:
        """Compare each expression's slot with Qiskit's value, since `_replay_expression` reads a private format."""
        points = slots.T.tolist()
        for slot, expression in self._expressions.values():
            point = next((point for point in points if math.isfinite(point[slot])), None)
            if point is None:
                continue
            bindings = {parameter: point[self._slot_by_key[parameter]] for parameter in expression.parameters}
            expected = expression.bind_all(bindings)
            if abs(point[slot] - expected) > 1e-8 * (1 + abs(expected)):
                raise InputError(
                    f"the angle {expression} evaluates to {point[slot]:.6g} at a test point where Qiskit's bind gives "
                    f"{expected:.6g}: write the expression in another form, or upgrade Qiskit"
                )

    def _describe_non_finite(self, slots: np.ndarray) -> str:
        """Return the first parameter or expression that is not finite, with the values that cause it."""
        row = slots[:, np.isfinite(slots).all(axis=0).argmin()]
        for parameter, value in zip(self._parameters, row, strict=False):
            if not math.isfinite(value):
                return f"{parameter.name} is {value}, and NaN and infinite values are not allowed"
        # Slots are filled in order, so this is the first expression recorded with the failing instruction.
        first_slot = np.isfinite(row).argmin()
        for slot, expression in self._expressions.values():
            if slot >= first_slot:
                bindings = sorted(
                    f"{parameter.name} = {row[self._slot_by_key[parameter]]:g}" for parameter in expression.parameters
                )
                return f"{expression!s:.100} at {', '.join(bindings):.100}. Keep the values within its domain"
        return "a sum of angles overflows. Use smaller values"


@jit_cached
def _run_forward(instructions: np.ndarray, constants: np.ndarray, slots: np.ndarray) -> bool:
    """Fill the slots after the parameters' own, and return whether all slots are finite."""
    non_finite_count = 0
    for slot in range(len(instructions)):
        opcode = instructions[slot, _OPCODE]
        left = instructions[slot, _LEFT]
        right = instructions[slot, _RIGHT]
        rows = range(slots.shape[1])
        if opcode == _CONSTANT:
            slots[slot] = constants[slot]
        elif opcode == _MUL:
            for i in rows:
                slots[slot, i] = slots[left, i] * slots[right, i]
        elif opcode in (_ADD, _SUB):
            # These opcodes are 0 and 1, so 1 − 2 opcode is the sign of the right operand.
            for i in rows:
                slots[slot, i] = slots[left, i] + (1.0 - 2 * opcode) * slots[right, i]
        elif opcode != _PARAMETER:
            for i in rows:
                slots[slot, i] = _evaluate_operation(opcode, slots[left, i], slots[right, i])[0]
        for i in rows:
            non_finite_count += slots[slot, i] - slots[slot, i] != 0
    return non_finite_count == 0


@jit_cached
def _run_backward(instructions: np.ndarray, slots: np.ndarray, derivatives: np.ndarray, first: int) -> None:
    """Add each slot's derivative to those of its operands, in reverse order: see `Tape.backpropagate`."""
    for slot in range(len(instructions) - 1, -1, -1):
        opcode = instructions[slot, _OPCODE]
        rows = range(slots.shape[1])
        for side in range(_count_operands(opcode)):
            operand = instructions[slot, _LEFT + side]
            other_operand = instructions[slot, _RIGHT - side]
            if instructions[operand, _LAST_PARAMETER] < first:
                continue
            if opcode == _MUL:
                for i in rows:
                    derivatives[operand, i] += derivatives[slot, i] * slots[other_operand, i]
            elif opcode in (_ADD, _SUB):
                for i in rows:
                    derivatives[operand, i] += derivatives[slot, i] * (1.0 - 2 * opcode * side)
            else:
                for i in rows:
                    left_value = slots[instructions[slot, _LEFT], i]
                    right_value = slots[instructions[slot, _RIGHT], i]
                    partial_derivative = _evaluate_operation(opcode, left_value, right_value)[1 + side]
                    derivatives[operand, i] += derivatives[slot, i] * partial_derivative


@jit_inlined
def _count_operands(opcode: int) -> int:
    if opcode < 0:
        return 0
    return 2 if opcode <= _POW else 1


@jit_inlined
def _evaluate_operation(opcode: int, a: float, b: float) -> tuple[float, float, float]:
    """Return the value of an operation from `_DIV` on, and its partial derivatives by a and by b."""
    if opcode == _DIV:
        return a / b, 1 / b, -a / (b * b)
    if opcode == _POW:
        return a**b, b * a ** (b - 1), (a**b * math.log(a) if a else 0.0)
    if opcode == _SIN:
        return math.sin(a), math.cos(a), 0.0
    if opcode == _COS:
        return math.cos(a), -math.sin(a), 0.0
    if opcode == _TAN:
        cosine = math.cos(a)
        return math.tan(a), 1 / (cosine * cosine), 0.0
    if opcode == _ASIN:
        return math.asin(a), 1 / math.sqrt(1 - a * a), 0.0
    if opcode == _ACOS:
        return math.acos(a), -1 / math.sqrt(1 - a * a), 0.0
    if opcode == _ATAN:
        return math.atan(a), 1 / (1 + a * a), 0.0
    if opcode == _EXP:
        return math.exp(a), math.exp(a), 0.0
    if opcode == _LOG:
        return math.log(a), 1 / a, 0.0
    if opcode == _ABS:
        return abs(a), np.sign(a), 0.0
    return np.sign(a), 0.0, 0.0
