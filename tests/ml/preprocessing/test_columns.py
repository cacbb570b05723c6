"""`ColumnEncoder` on numeric, categorical and missing values."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.utils.estimator_checks import (
    check_estimator,
    check_global_output_transform_pandas,
    check_set_output_transform_pandas,
)

from qusfc import InputError
from qusfc.ml import ColumnEncoder

FRAME = pd.DataFrame(
    {
        "age": pd.array([30, None, 50, 70], dtype="Int64"),
        "eyes": ["blue", "brown", None, "blue"],
        "tall": [True, False, True, True],
        "floor": pd.Categorical([1, 2, 2, 1]),
    }
)


def test_encoder_passes_sklearn_checks():
    results = check_estimator(ColumnEncoder(), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("check", [check_set_output_transform_pandas, check_global_output_transform_pandas])
def test_pandas_output_has_the_same_values_as_default_output(check):
    check("ColumnEncoder", ColumnEncoder())


def test_mixed_columns_are_encoded_as_named_features():
    encoded = ColumnEncoder().set_output(transform="pandas").fit_transform(FRAME)
    assert encoded.to_dict("list") == {
        "age": [30, 50, 50, 70],
        "age is missing": [0, 1, 0, 0],
        "eyes = blue": [1, 0, 0, 1],
        "eyes = brown": [0, 1, 0, 0],
        "eyes is missing": [0, 0, 1, 0],
        "tall": [1, 0, 1, 1],
        "floor = 1": [1, 0, 0, 1],
        "floor = 2": [0, 1, 1, 0],
    }


def test_numbers_in_a_mixed_list_are_not_coerced_to_strings():
    assert ColumnEncoder().fit([[1.5, "a"], [2, "b"]]).transform([[7, "b"]]).tolist() == [[7, 0, 1]]


def test_integral_floats_match_integer_categories():
    encoder = ColumnEncoder(unseen="error").fit(FRAME)
    assert (encoder.transform(FRAME.assign(floor=[1.0, 2.0, 2.0, 1.0])) == encoder.transform(FRAME)).all()


def test_unseen_category_is_named_in_the_warning_or_error():
    green_frame = FRAME.assign(eyes="green")
    with pytest.warns(UserWarning, match="'eyes'.*'green'.*missing"):
        assert ColumnEncoder().fit(FRAME).transform(green_frame)[0, 2:5].tolist() == [0, 0, 1]
    with pytest.raises(InputError, match=r"'eyes'.*'green'"):
        ColumnEncoder(unseen="error").fit(FRAME).transform(green_frame)


def test_missing_value_in_a_complete_training_column_warns():
    with pytest.warns(UserWarning, match="'tall' had no missing values"):
        assert ColumnEncoder().fit(FRAME).transform(FRAME.assign(tall=None))[0, 5] == 1


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (FRAME.assign(age=[1, 2, "old", 4]), "'age'.*'old'"),
        (FRAME.assign(age=np.inf), "'age'.*infinity"),
        (FRAME.assign(age=pd.Timestamp("2020-01-01")), "'age'.*Timestamp"),
        (FRAME.drop(columns="tall"), "tall"),
        (FRAME.rename(columns={"eyes": "Eyes"}), "Eyes"),
        (FRAME[FRAME.columns[::-1]], "order"),
        (FRAME[:0], "needs a row"),
        (csr_array(np.eye(4)), "sparse"),
    ],
)
def test_transform_rejects_invalid_or_mismatched_columns(X, message):
    with pytest.raises(InputError, match=message):
        ColumnEncoder().fit(FRAME).transform(X)


@pytest.mark.parametrize("names", [[1, 0], [1, 2]])
def test_transform_rejects_mismatched_integer_column_names(names):
    with pytest.raises(InputError, match="those of training"):
        ColumnEncoder().fit(pd.DataFrame(np.eye(2))).transform(pd.DataFrame(np.eye(2), columns=names))


def test_identifier_column_merges_its_rare_categories():
    frame = pd.DataFrame({"id": [f"row {row}" for row in range(20_000)] + ["common"] * 5})
    with pytest.warns(UserWarning, match="'id'.*identifier"):
        encoder = ColumnEncoder().fit(frame)
    assert encoder.get_feature_names_out().tolist() == ["id = common", "id is rare"]
    assert encoder.transform(frame).sum(axis=0).tolist() == [5, 20_000]
