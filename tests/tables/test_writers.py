import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from qusfc.tables.writers import format_csv, format_text_table


def test_text_columns_fit_the_longest_cell():
    rows = [("model", "rows", "note"), ("logistic", 5, "sampled"), ("svc", 12345)]
    expected = ["model      rows  note", "logistic      5  sampled", "svc       12345"]
    assert format_text_table(rows, alignments="<>").splitlines() == expected


def test_long_cell_overflows_a_fixed_width_column():
    assert format_text_table([("a", 1), ("longer", 2)], widths=[3], separator=" ") == "a   1\nlonger 2"


def test_text_table_without_rows_is_empty():
    assert format_text_table([]) == ""


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-cmd", "@SUM(A1)", " =A1"])
def test_csv_escapes_formulas_in_header_and_rows(formula):
    assert format_csv([formula], [[formula]]) == f"'{formula}\n" * 2


@pytest.mark.parametrize("cell", ["-1", "+2.5e3", "-", "+/-", "a=b", -1, -0.5])
def test_csv_does_not_escape_numbers_or_plain_text(cell):
    assert format_csv(["x"], [[cell]]) == f"x\n{cell}\n"


def test_csv_row_without_cells_is_an_empty_line():
    assert format_csv(["x"], [[1], [], [2]], quoting="all") == '"x"\n"1"\n\n"2"\n'


@pytest.mark.parametrize(("quoting", "mode"), [("minimal", csv.QUOTE_MINIMAL), ("nonnumeric", csv.QUOTE_NONNUMERIC)])
def test_csv_matches_pandas(quoting, mode):
    columns = {
        "target": ["00", 'a,"b"', None],
        "mean": np.array([0.1, np.nan, 1e-20]),
        "count": np.arange(3),
        "converged": np.array([True, False, True]),
    }
    expected = pd.DataFrame(columns).to_csv(index=False, quoting=mode, lineterminator="\n")
    assert format_csv(columns, zip(*columns.values(), strict=True), quoting=quoting) == expected


def test_importing_writers_does_not_import_numpy():
    script = "import sys, qusfc.tables.writers; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
