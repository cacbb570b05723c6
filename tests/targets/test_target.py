"""Conversion of text, sequences, functions, mappings and files to a `Target`."""

import gzip
import math
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qusfc import InputError, Target


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("tau1", [0, 0]),
        ("τ.2", [0, 1]),
        ("TAU3", [1, 1]),
        ("tau4", [1, 0]),
        (" 01 ", [0, 1]),
        ("0.1, 0.9", [0.1, 0.9]),
    ],
)
def test_text_parses_to_probabilities(text, expected):
    assert Target.of(text).probabilities.tolist() == expected


@given(st.lists(st.floats(0, 1) | st.sampled_from([None, 0, -0.0, 1]), min_size=3, max_size=3), st.floats(0, 1))
def test_target_round_trips_through_str(entries, last_entry):
    target = Target.of([*entries, last_entry])
    parsed = Target.of(str(target))
    assert (parsed, hash(parsed)) == (target, hash(target))
    assert parsed.given.tolist() == [entry for entry in [*entries, last_entry] if entry is not None]


@pytest.mark.parametrize(
    "target", ["", "0", "010", "02", "tau5", "0.5,1.5", "nan,0", "a,b", None, 1, [[0, 1], [1, 0]], [0, math.nan]]
)
def test_malformed_target_raises_input_error(target):
    with pytest.raises(InputError, match="target"):
        Target.of(target)


@pytest.mark.parametrize(
    ("target", "bits", "expected"),
    [
        ("0110 1?01", None, "01101?01"),
        ("01_10", 2, "0110"),
        ("011\r\n010\r\n01\r\n", None, "01101001"),
        ("0 1 1 0", None, "0110"),
        ("0.5; ?; 1; 1e-3", None, "0.5,?,1.0,0.001"),
        ([0.5, None, "?", True], None, "0.5,?,?,1.0"),
        (np.ma.array([0, 1], mask=[True, False]), None, "?1"),
        ("X1 AND NOT x_2", None, "0100"),
        ("not x1 and (x2 | 0)", None, "0010"),
        ("x1", 3, "01010101"),
        ("1", 2, "1111"),
        pytest.param("~" * 5001 + "x1", None, "10", id="many negations"),
        (lambda a, b: a and not b, None, "0100"),
        (lambda x2, x1: x1 and not x2, None, "0100"),
        (lambda x1: x1, None, "01"),
        (lambda x1: x1, 2, "0101"),
        (lambda x: x == 1 if x else None, 2, "?100"),
        (lambda *bits: bits[0] > bits[1], 2, "0100"),
        ({"001": 1, "100": 0}, None, "?1??0???"),
        ({1: 1, np.int64(2): 0.5}, None, "?,1.0,0.5,?"),
        ({0: 1, 1: None}, 2, "1???"),
    ],
)
def test_each_representation_converts_to_expected_table(target, bits, expected):
    assert str(Target.of(target, bits)) == expected


@given(
    st.recursive(
        st.sampled_from(["x1", "x2", "x3", "x4", "0", "1"]),
        lambda operand: (
            st.builds("{} {} {}".format, operand, st.sampled_from("&|^"), operand) | st.builds("~({})".format, operand)
        ),
    )
)
def test_expression_matches_python_evaluation(text):
    expected = [eval(text, {f"x{i + 1}": x >> i & 1 for i in range(4)}) & 1 for x in range(16)]  # noqa: S307
    keyword_text = text.replace("&", "and").replace("|", "or").replace("^", "xor").replace("~", "not ")
    assert Target.of(text, 4).given.tolist() == Target.of(keyword_text, 4).given.tolist() == expected


@pytest.mark.parametrize(
    ("target", "bits", "message"),
    [
        ("0110", 3, "has 2 input bits, but the machine has 3"),
        (Target.of("01"), 2, "has 1 input bit,"),
        ("x3", 2, "has 3 input bits"),
        (lambda a, b: a, 3, "has 2 input bits"),
        ({"101": 1}, 4, "has 3 input bits"),
        ({5: 1}, 2, "does not fit in 2 bits"),
        ("??", None, "must label at least one input"),
        ("?,nan", None, "NaN"),
        ([None, math.nan], None, "NaN"),
        ({0: math.nan, 1: 1}, None, "NaN"),
        (lambda a, b: math.nan, None, "NaN"),
        ("011 0", None, "differ in length"),
        ("0 0\n1 1", None, "rows and columns"),
        ("0,1; 0,1", None, "cannot read"),
        ("x0 & x1", None, "x0"),
        ("x1 x2", None, "expected an operator"),
        ("x1 && x2", None, "expected a bit"),
        ("x1 & open('f')", None, "'open'"),
        ("(x1", None, r"unmatched '\('"),
        ("x1)", None, r"unmatched '\)'"),
        ("x1 ^", None, "ends where an operand is expected"),
        ("not x1 & x2", None, "ambiguous precedence"),
        ("0 | 1", None, "bits is required"),
        (lambda x: x, None, "bits is required"),
        (lambda x1: ~x1, None, "must lie in"),
        ({"1": 1, "10": 0}, None, "one length"),
        ({"101": 1, 5: 0}, None, "conflicting labels 1 and 0 for x = 5"),
        ({}, None, "must label at least one input"),
        ("missing.csv", None, "cannot read the target file missing.csv"),
    ],
)
def test_invalid_target_error_names_the_cause(target, bits, message):
    with pytest.raises(InputError, match=message):
        Target.of(target, bits)


def test_oversized_target_is_rejected_before_allocation():
    text_targets = ["x99", "(" * 5000 + "x1" + ")" * 5000, "x1 ^ " * 30_000 + "x1", "0" * 2**23]
    non_text_targets = [range(10**30), np.broadcast_to(0.0, 2**40), {2**40: 1}, {"1" * 40: 1}, lambda x40: 0]
    tracemalloc.start()
    try:
        for target in text_targets + non_text_targets:
            with pytest.raises(InputError, match=r"limit|at most"):
                Target.of(target)
        _, peak_bytes = tracemalloc.get_traced_memory()
        assert peak_bytes < 20 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("\ufeff# parity\r\n01\r\n10\r\n", "0110"),
        ("x1 &\n  ~x2\n", "0100"),
        ("0.25\n?\n", "0.25,?"),
        ("x2,x1,out\n1,0,0\n0,1,1\n0,1,1\n1,1,?\n", "?10?"),
        ("Note;X1;Y\na;1;0,25\nb;0;1\n", "1.0,0.25"),
        ("x\tlabel\n2\tyes\n0\tNo\n", "0?1?"),
        ("x,y\n001,1\n100,0\n", "?1??0???"),
    ],
)
def test_target_file_parses_as_text_or_examples(tmp_path, content, expected):
    path = tmp_path / "target"
    path.write_text(content, encoding="utf-8")
    assert str(Target.of(path)) == str(Target.of(str(path))) == expected


@pytest.mark.parametrize(("file_name", "method"), [("a.xlsx", "to_excel"), ("a.parquet", "to_parquet")])
def test_examples_are_read_from_excel_and_parquet(tmp_path, file_name, method):
    frame = pd.DataFrame({"x1": [0, 1, 1], "x2": [0, 0, 1], "y": [1, None, 0]})
    getattr(frame, method)(tmp_path / file_name, index=False)
    assert str(Target.of(str(tmp_path / file_name))) == "1??0"


def test_examples_are_read_from_gzip(tmp_path):
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"x1,y\n0,1\n"))
    assert str(Target.of(path)) == "1?"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x1,y\n0,1\n1,1\n0,0\n", "lines 2 and 4"),
        ("x1,y\n0,1\n2,1\n", "line 3 has 2"),
        ("x1,y\n0,1\n,1\n", "line 3 has an empty cell"),
        ("x1,y\n0,1\n1,NaN\n", "line 3 has NaN"),
        ("x1,y\n0,spam\n1,ham\n", "line 2 has spam"),
        ("x1,y\n0,1\n1,2\n", "line 3 has 2"),
        ("x0,x1,y\n0,1,1\n", "x0"),
        ("x1,x3,y\n0,1,1\n", "x1 to xN"),
        ("x1,a,b\n0,1,1\n", "one column of labels"),
        ("x,y\n1,1\n10,0\n", "binary or decimal"),
        ("x,y\n001,1\n012,0\n", "line 2 has 001"),
        ("x,y\n999999999,1\n", "does not fit"),
        ("0,0\n1,1\n", "header"),
        ('x1,note,y\n0,"a,1\n1,b",0\n', "joins lines 2 to 3"),
        ("x1,y\n0,1\nx1,y\n1,0\n", "line 3 repeats the header"),
    ],
)
def test_invalid_target_file_error_names_the_cause(tmp_path, content, message):
    path = tmp_path / "a.csv"
    path.write_text(content)
    with pytest.raises(InputError, match=message):
        Target.of(path)


def test_text_takes_precedence_over_file_of_same_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "01").write_text("10")
    assert str(Target.of("01")) == "01"
    assert str(Target.of("./01")) == "10"
