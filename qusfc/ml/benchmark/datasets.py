"""Read training, test and prediction data from files, so that each column has the same type and categories in all."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from qusfc.errors import InputError
from qusfc.ml.preprocessing.columns import ColumnEncoder
from qusfc.ml.preprocessing.labels import MAX_CLASSES
from qusfc.storage.paths import FilePath
from qusfc.tables.cells import TEXT_MISSING_TOKENS
from qusfc.tables.display import format_value_list
from qusfc.tables.number_syntax import NUMBER_PATTERN
from qusfc.tables.reader import read_table
from qusfc.tables.rows import normalise_name

# Each column's categories, or None for a numeric column.
type Schema = Mapping[str, Collection[str] | None]


def read_training_data(
    path: FilePath,
    label: str,
    *,
    text: Collection[str] = (),
    ignore: Collection[str] = (),
    header: bool = True,
    is_regression: bool = False,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a file's inputs, [rows, columns], and its labels as text, [rows]. Rows without a label are dropped.

    Args:
        label: The name of the label column.
        text: The columns whose cells are categories exactly as written. In any other text column, the spellings of
            one category (y and Y) are merged.
        ignore: The columns to drop.
        header: Whether a row names the columns. If False, they are named "1", "2", ...
        is_regression: Whether to read the labels as numbers instead.
    """
    for name in ignore:
        if normalise_name(name) in map(normalise_name, [label, *text]):
            raise InputError(f"the column {name!r} is ignored, so it cannot also be the label or a text column")
    text = [label if normalise_name(name) == normalise_name(label) else name for name in text]
    kinds = dict.fromkeys([label, *text], "text") | dict.fromkeys(ignore, "written")
    if is_regression:
        if label in text:
            raise InputError(f"--regression needs numbers in the label column {label!r}: remove --text {label!r}")
        kinds[label] = "number"
    table = read_table(path, kinds=kinds, header=header)
    _emit_reader_notes(path, table)
    table = table.drop(columns=list(ignore))
    for name, categories in _infer_schema(table).items():
        if categories is not None and name not in text:
            table[name] = _merge_spellings(table[name], categories)
    X, y = _split_labels(path, table, label)
    if X.columns.empty:
        raise InputError(f"{path} has no column to learn from: it needs a feature column besides label={label!r}")
    if is_regression:
        return X, y.astype(float)
    _check_class_count(path, label, y)
    return X, y


def read_test_data(
    path: FilePath, label: str, X: pd.DataFrame, y: np.ndarray, *, header: bool = True, is_regression: bool = False
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a test file's inputs and labels, with the column types and categories of the training data `X`, `y`."""
    classes = None if is_regression else pd.unique(y).tolist()
    table = _read_with_schema(path, {**_infer_schema(X), label: classes}, header=header)
    X_test, y_test = _split_labels(path, table, label)
    if classes is None:
        return X_test, y_test.astype(float)
    if set(classes).isdisjoint(y_test):
        raise InputError(
            f"{path} must contain a training label ({format_value_list(classes)}), "
            f"but its labels are {format_value_list(pd.unique(y_test))}"
        )
    unseen_classes = sorted(set(y_test) - set(classes))
    if unseen_classes:
        _emit_warning(
            f"no training row has the label {format_value_list(unseen_classes)}, so its test rows count as errors"
        )
    return X_test, y_test


def read_inputs(path: FilePath, model: BaseEstimator, *, header: bool = True) -> pd.DataFrame:
    """Return the input columns of a fitted model, [rows, columns], with their training types and categories.

    Blank rows are kept, and ``attrs["empty_line_indices"]`` is as in `read_table`.
    """
    if not hasattr(model, "feature_names_in_"):
        raise InputError("model was fitted without column names: fit it on a DataFrame, or with `qusfc fit`")
    return _read_with_schema(path, _get_model_schema(model), header=header, keep_blank_rows=True)


def _emit_warning(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=3)


def _emit_reader_notes(path: FilePath, table: pd.DataFrame) -> None:
    """Remove the notes of `read_table` from `table`, and emit each as a warning."""
    for note in table.attrs.pop("notes"):
        _emit_warning(f"{path}: {note}")


def _split_labels(path: FilePath, table: pd.DataFrame, label: str) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the inputs and the labels of the rows that have a label."""
    is_missing = table[label].isna()
    if is_missing.all():
        raise InputError(f"no row of {path} has a value in the label column {label!r}")
    if is_missing.any():
        _emit_warning(
            f"{path}: rows with no label are left out: {is_missing.sum():,}, the first on line {is_missing.idxmax():,}"
        )
        table = table[~is_missing]
    return table.drop(columns=label), table[label].to_numpy(dtype=object)


def _check_class_count(path: FilePath, label: str, y: np.ndarray) -> None:
    classes = pd.unique(y).tolist()
    if len(classes) < 2:
        raise InputError(f"every label in {path} is {classes[0]!r:.40}: a classifier needs at least two classes")
    if len(classes) > min(MAX_CLASSES, max(10, len(y) / 3)):
        is_numeric = all(map(NUMBER_PATTERN.fullmatch, classes))
        diagnosis = "a continuous quantity: pass --regression, or" if is_numeric else "an identifier:"
        raise InputError(
            f"the label column {label!r} has {len(classes):,} distinct values in {len(y):,} rows, which suggests "
            f"{diagnosis} group it into at most {MAX_CLASSES} classes of several rows each"
        )


def _infer_schema(table: pd.DataFrame) -> Schema:
    return {
        name: None if cells.dtype.kind in "if" else cells.dropna().unique().tolist() for name, cells in table.items()
    }


def _get_model_schema(model: BaseEstimator) -> Schema:
    """Return the schema that the model's `ColumnEncoder` learned. A model without one has only numeric columns."""
    first_step = model
    while isinstance(first_step, Pipeline) or hasattr(first_step, "encoder_"):
        first_step = first_step[0] if isinstance(first_step, Pipeline) else first_step.encoder_
    if isinstance(first_step, ColumnEncoder):
        return dict(zip(first_step.columns_, first_step.categories_, strict=True))
    return dict.fromkeys(model.feature_names_in_)


def _normalise_category(value: object) -> str:
    """Return a key that is equal for all spellings of one category, such as Red and red, or 1 and 1.0."""
    text = normalise_name(unicodedata.normalize("NFKC", str(value)))
    return text.removesuffix(".0") if NUMBER_PATTERN.fullmatch(text) else text


def _merge_spellings(cells: pd.Series, categories: Collection[str]) -> pd.Series:
    """Replace each spelling of a category by its most frequent one."""
    keys = {category: _normalise_category(category) for category in categories}
    key_counts = Counter(keys.values())
    if len(key_counts) == len(categories):
        return cells
    variants = format_value_list(category for category in categories if key_counts[keys[category]] > 1)
    hint = f"--text {cells.name!r} keeps them distinct"
    if len(key_counts) == 1:
        # Case may be the only information in the column, as in the genotypes AA, Aa and aa.
        raise InputError(f"the column {cells.name!r} has only the spellings {variants}: use one of them, or {hint}")
    _emit_warning(f"in the column {cells.name!r}, each of {variants} is read as its most frequent spelling: {hint}")
    row_counts = cells.value_counts()
    spellings: dict[str, str] = {}
    for category in sorted(categories, key=lambda category: (row_counts[category], category), reverse=True):
        spellings.setdefault(keys[category], category)
    return cells.map({category: spellings[key] for category, key in keys.items()})


def _read_with_schema(path: FilePath, schema: Schema, *, header: bool, keep_blank_rows: bool = False) -> pd.DataFrame:
    """Read the columns of `schema` in its order, and map their text cells to its categories."""
    kinds = {name: "number" if categories is None else "written" for name, categories in schema.items()}
    table = read_table(path, kinds=kinds, others=False, header=header, keep_blank_rows=keep_blank_rows)
    _emit_reader_notes(path, table)
    table = table[list(schema)]
    attributes = table.attrs
    table.attrs = {}  # pandas would copy them for each column
    for name, categories in schema.items():
        if categories is not None:
            table[name] = _match_categories(table[name], categories)
    table.attrs = attributes
    return table


def _match_categories(cells: pd.Series, categories: Collection[str]) -> np.ndarray:
    """Map each cell to the category that it equals, or else to the only one of which it is another spelling.

    An unmatched cell becomes NaN if it is a missing-value token, and is otherwise unchanged.
    """
    categories_by_text = {str(category): category for category in categories}
    keys = [_normalise_category(category) for category in categories]
    key_counts = Counter(keys)
    categories_by_key = {key: category for key, category in zip(keys, categories, strict=True) if key_counts[key] == 1}
    replacements = {}
    for cell in cells.dropna().unique():
        unmatched_value = np.nan if cell.lower() in TEXT_MISSING_TOKENS else cell
        value = categories_by_key.get(_normalise_category(cell), unmatched_value)
        replacements[cell] = categories_by_text.get(cell, value)
    return np.array([replacements.get(cell, np.nan) for cell in cells.tolist()], dtype=object)
