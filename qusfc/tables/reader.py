"""Read CSV, TSV, Excel and Parquet tables. An ambiguous file raises an error that names the line and the cause."""

import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from qusfc.errors import InputError
from qusfc.storage.paths import FilePath
from qusfc.tables.display import format_value_list
from qusfc.tables.frames import build_frame
from qusfc.tables.layout import find_layout
from qusfc.tables.rows import NO_HEADER_HINT, Layout, normalise_name, read_rows
from qusfc.tables.sources import ENCODING_ERROR, check_shape, read_source


def read_table(
    path: FilePath,
    *,
    expect: Collection[str] = (),
    header: bool = True,
    kinds: Mapping[str, str] | None = None,
    others: bool = True,
    keep_blank_rows: bool = False,
) -> pd.DataFrame:
    """Read a table, [rows, columns]. Each column holds numbers (yes and no are 1 and 0) or text; NaN is missing.

    The index is each row's line in the file, and ``attrs["notes"]`` lists interpretations to report to the user.

    Args:
        path: An ``.xlsx`` or ``.parquet`` file, or UTF-8 text, which is compressed if its name ends in ``.gz``.
        expect: Names that the header must contain, matched case-insensitively. The result uses these spellings.
        header: Whether a row names the columns. If False, they are named "1", "2", ...
        kinds: More expected names, each with "number", "text" or "written" (text in which even NA is kept).
        others: Whether to read the columns that are not expected.
        keep_blank_rows: Whether a row of separators only is a row of missing values. If True,
            ``attrs["empty_line_indices"]`` holds, for each empty line above a row, the index of that row.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     _ = Path(directory, "a.csv").write_text("Survey\\n\\nMass;Agent\\n1,5;007\\n")
        ...     read_table(Path(directory, "a.csv"), expect=["mass"]).to_dict("list")
        {'mass': [1.5], 'Agent': ['007']}
    """
    try:
        return _read_table(Path(path), expect, header, kinds or {}, others, keep_blank_rows)
    except InputError as error:
        raise InputError(f"cannot read {path}: {error}") from None
    except pd.errors.ParserError:
        raise InputError(f"cannot read {path}: the file has an unclosed quote") from None
    except UnicodeDecodeError:
        raise InputError(f"cannot read {path}: {ENCODING_ERROR}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _read_table(
    path: Path, expect: Collection[str], has_header: bool, kinds: Mapping[str, str], others: bool, keep_blank_rows: bool
) -> pd.DataFrame:
    if not has_header and path.suffix.lower() == ".parquet":
        raise InputError("a Parquet file always names its columns: remove --no-header")
    expected_names = list(dict.fromkeys([*expect, *kinds]))
    lines, has_quotes, separator = read_source(path)
    layout = find_layout(lines, expected_names, has_header, separator)
    check_shape(len(lines) - layout.start, len(layout.names))
    names = _select_columns(layout, expected_names, others)
    texts, line_numbers, skipped_indices = read_rows(lines, layout, has_quotes, keep_blank_rows)
    if not texts:
        raise InputError("the file has a header and no rows")
    content = "".join(texts).encode()
    del lines, texts  # lowers the peak memory use
    frame = build_frame(content, np.array(line_numbers), layout, names, kinds)
    skipped_indices = [index for index in skipped_indices if index < len(frame)]
    if keep_blank_rows:
        frame.attrs["empty_line_indices"] = skipped_indices
    elif any(skipped_indices):
        frame.attrs["notes"].append(f"blank rows among the data are skipped: {np.count_nonzero(skipped_indices):,}")
    return frame


def _select_columns(layout: Layout, expected_names: list[str], include_others: bool) -> dict[int, str]:
    """Return the name of each column to read, by column index.

    An expected name matches exactly, or else ignoring case and spacing if no other expected name would match too.
    """
    names = dict(enumerate(layout.names)) if include_others else {}
    indices_by_key: dict[str, list[int]] = {}
    for index, name in enumerate(layout.names):
        indices_by_key.setdefault(normalise_name(name), []).append(index)
    expected_key_counts = Counter(map(normalise_name, expected_names))
    missing_names = []
    for name in expected_names:
        key = normalise_name(name)
        candidate_indices = indices_by_key.get(key, [])
        indices = [index for index in candidate_indices if layout.names[index] == name]
        if not indices and expected_key_counts[key] == 1:
            indices = candidate_indices
        if not indices:
            missing_names.append(name)
        names |= dict.fromkeys(indices, name)
    if missing_names:
        message = (
            f"the table has no column {format_value_list(missing_names)}. "
            f"Its columns are {format_value_list(layout.names)}"
        )
        if layout.has_header and any(name.isdigit() for name in missing_names):
            message += f". If the file has no header, {NO_HEADER_HINT}"
        raise InputError(message)
    duplicate_names = [name for name, count in Counter(names.values()).items() if count > 1 and name != ""]
    if duplicate_names:
        raise InputError(f"more than one column is named {format_value_list(duplicate_names)}")
    return names
