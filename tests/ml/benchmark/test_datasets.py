import pytest

from qusfc import InputError
from qusfc.ml.benchmark.datasets import read_training_data

CLEAN = "vote,label\n" + "y,café\nn,bar\n" * 3


@pytest.fixture
def path(tmp_path):
    return tmp_path / "table.csv"


@pytest.mark.parametrize(
    ("spelling", "variant"), [("y,", "Y,"), ("bar", "BAR"), ("bar", "ｂａｒ"), ("café", "cafe\u0301")]
)
def test_spellings_of_one_category_are_merged(path, spelling, variant):
    path.write_text(CLEAN.replace(spelling, variant, 1), encoding="utf-8")
    with pytest.warns(UserWarning, match="most frequent spelling"):
        X, y = read_training_data(path, "label")
    assert X["vote"].tolist() == ["y", "n"] * 3
    assert y.tolist() == ["café", "bar"] * 3


def test_text_columns_are_case_sensitive(path):
    path.write_text("gene,label\n" + "AA,a\nAa,A\n" * 2)
    with pytest.raises(InputError, match=r"'AA', 'Aa'.*--text 'gene'"):
        read_training_data(path, "label")
    X, y = read_training_data(path, "label", text=["gene", "Label"])
    assert X["gene"].tolist() == ["AA", "Aa"] * 2
    assert y.tolist() == ["a", "A"] * 2
