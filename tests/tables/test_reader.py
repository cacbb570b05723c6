import gzip
import io

import numpy as np
import pandas as pd
import pytest

from qusfc import InputError
from qusfc.tables.reader import read_table

CLEAN_CSV = "mass,colour,wet,label\n1.5,red,yes,a\n,None,no,b\n-20.25,,yes,a\n"
EXPECTED = {"mass": [1.5, np.nan, -20.25], "colour": ["red", "None", np.nan], "wet": [1, 0, 1], "label": list("aba")}


def serialize_frame(frame, file_name):
    buffer = io.BytesIO()
    if file_name.endswith(".xlsx"):
        frame.to_excel(buffer, index=False)
    else:
        frame.to_parquet(buffer)
    return buffer.getvalue()


@pytest.fixture
def read_content(tmp_path):
    def write_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, **options).reset_index(drop=True)

    return write_and_read


@pytest.mark.parametrize("expect", [(), ["label"]])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        *(CLEAN_CSV.replace(",", separator) for separator in ("\t", ";", "|", " , ")),
        CLEAN_CSV.replace(",", ";").replace(".", ","),
        CLEAN_CSV.replace("1.5", '"1,5"').replace("-20.25", '"-20,25"'),
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        "sep=;\n" + CLEAN_CSV.replace(",", ";"),
        "Samples, by label\n\n" + CLEAN_CSV,
        "label,,,\n,,,\n" + CLEAN_CSV,
        CLEAN_CSV.replace("\n", "\n\n , ,,\n"),
        CLEAN_CSV.replace("\n", ",,\n"),
        CLEAN_CSV.replace("a\n", "a,,\n"),
        "".join("," + line + "\n" for line in CLEAN_CSV.splitlines()),
        "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN_CSV.splitlines()),
        CLEAN_CSV.replace("yes", "TRUE", 1).replace(",no", ",No"),
        CLEAN_CSV.replace("\n,", "\nNA,").replace(",,", ",NA,"),
        CLEAN_CSV.replace("\n,", "\n? ,").replace(",,", ",?,"),
        pd.DataFrame(EXPECTED).to_csv(),
    ],
)
def test_csv_dialects_parse_to_the_same_table(read_content, content, expect):
    pd.testing.assert_frame_equal(read_content(content, expect=expect), pd.DataFrame(EXPECTED))


def test_gzip_file_is_decompressed(read_content):
    pd.testing.assert_frame_equal(
        read_content(gzip.compress(CLEAN_CSV.encode()), "table.tsv.gz"), pd.DataFrame(EXPECTED)
    )
    with pytest.raises(InputError, match="ended before"):
        read_content(gzip.compress(CLEAN_CSV.encode())[:-9], "table.csv.gz")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n1,234;x\n", "line 2 has '1,234'.*decimal or thousands"),
        ('a,b\n"1,234",1.5\n', "decimal or thousands"),
        ("a;b\n1.234;0,5\n", "decimal or thousands"),
        ('a,b\n"1,234.5",x\n', "not a plain number"),
        ("a,b\n5%,x\n", "not a plain number"),
        ("a,b\n1.5,x\ninf,y\n", "line 3 has 'inf'"),
        ("a,b\n" + "".join(f"{row}.5,x\n" for row in range(200)) + "1.O,x\n", "line 202 has '1.O'"),
        ("a,b,c\n1,2,3\n\n1,2\n", "line 4 has 2 cells"),
        ('a,b\n"x\ny",2\n1,2,3\n', "line 4 has 3 cells"),
        ("p\n0,1\n0,9\n", "more cells"),
        ("a,b,a\n1,2,3\n", "more than one column is named 'a'"),
        ("a,,b\n1,2,3\n", "column 2 has values and no name"),
        ('a,b\n1,"x\n2,y\n', "quote"),
        ("a,b\nkg,\n1,x\n2,y\n", "line 2 has 'kg'"),
        ("a,b\n-,-\n1,x\n", "only dashes"),
        ("1,2\n3,4\n", "no header.*--no-header"),
        ("1.5 2\n3 4\n", "no header.*--no-header"),
        ("1.5,spam\n2,ham\n3,spam\n", "no header.*--no-header"),
        ("income\tlabel\n4.345\t0\n999\t1\n", "line 2 has '4.345'.*decimal or thousands"),
        ("income|label\n999|1\n4.345|0\n", "line 3 has '4.345'.*decimal or thousands"),
        ('a,b\n4.345,"0,5"\n999,1\n', "line 2 has '4.345'.*decimal or thousands"),
        ('x\tnote\ty\n1\t"big\tp\n2\tok\tn\n3\tpipe 5"\tp\n4\tok\tn\n', "joins lines 2 to 4"),
        ('x,"note\n1,a\n2,5"\n3,b\n4,c\n', "joins lines 1 to 3"),
        ("colour,label\nred,a\ncolour,label\nblue,b\n", "line 3 repeats the header"),
        ('"x","label"\n1,a\n\ufeff"X","Label"\n2,b\n', "line 3 repeats the header"),
        ("colour,label\nred,a\nlabel,colour\nb,blue\n", "line 3 repeats the header"),
        ("a,b\n", "no rows"),
        ("\n\n", "empty"),
        ("a,b\né,1\n".encode("cp1252"), "UTF-8"),
        ("a,b\n1,1\n".encode("utf-16-le"), "UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_ambiguous_file_raises_error_naming_the_cause(read_content, content, cause):
    with pytest.raises(InputError, match=cause):
        read_content(content)


def test_decimal_mark_is_inferred_from_another_cell(read_content):
    assert read_content("a;b\n1,234;0,5\n").to_numpy().tolist() == [[1.234, 0.5]]


def test_identifiers_and_declared_text_columns_remain_strings(read_content):
    table = read_content(
        "land,agent,version,size\nNA,007,1.0,1\nNO,7,1.10,2\n", kinds={"version": "text", "size": "written"}
    )
    assert table.to_numpy().tolist() == [["NA", "007", "1.0", "1"], ["NO", "7", "1.10", "2"]]
    assert "read as a category" in table.attrs["notes"][0]


def test_expected_names_match_case_insensitively_and_other_columns_are_skipped(read_content):
    assert read_content("B,x,x, A \n1,5%,,2\n", expect=["a", "b"], others=False).to_dict("list") == {"b": [1], "a": [2]}
    with pytest.raises(InputError, match=r"no column 'c'\. Its columns are 'a', 'b'"):
        read_content("a,b\n1,2\n", expect=["a", "c"])


def test_cell_spelled_like_an_expected_name_is_not_a_header(read_content):
    with pytest.raises(InputError, match="no column 'spam'"):
        read_content("words,kind\n1,ham\n2,spam\n3,ham\n", expect=["spam"])


def test_blank_rows_among_the_data_are_counted(read_content):
    assert read_content('a,b\n1,"x\ny"\n,\n\n2,z\n\n').attrs["notes"] == ["blank rows among the data are skipped: 2"]


@pytest.mark.parametrize(
    "options", [{}, {"delimiter": ","}, {"delimiter": "\t"}, {"header": "a b c"}, {"fmt": "%8.3f"}], ids=str
)
def test_savetxt_output_is_read_without_a_header(read_content, options):
    values = np.array([[1.5, np.nan, 0], [-20.25, 2, 1], [3, 4, 1]])
    buffer = io.StringIO()
    np.savetxt(buffer, values, **options)
    table = read_content(buffer.getvalue(), header=False)
    assert list(table) == ["1", "2", "3"]
    np.testing.assert_array_equal(table, values)


@pytest.mark.parametrize(
    ("content", "expect"),
    [
        ("5,7,1\n3,4,0\n", ["1"]),
        ("5,7\n2,1\n3,4\n", ["1", "2"]),
        ("1.5,spam\n2,ham\n3,spam\n", ["spam"]),
        ("1.5,rare\n2,ham\n", ["2"]),
        ("1,a\n2,b\nx,label\n3,a\n", ["x", "label"]),
    ],
)
def test_data_row_that_matches_expected_names_is_not_discarded(read_content, content, expect):
    with pytest.raises(InputError, match="--no-header"):
        read_content(content, expect=expect)


@pytest.mark.parametrize("names", [["0", "1"], ["1", "2"], ["400.5", "401"]])
def test_expected_names_can_be_numbers(read_content, names):
    assert read_content(",".join(names) + "\n5,7\n", expect=names).to_dict("list") == {names[0]: [5], names[1]: [7]}


@pytest.mark.parametrize("file_name", ["table.xlsx", "table.parquet"])
def test_excel_and_parquet_give_the_same_table_as_csv(read_content, file_name):
    expected = pd.DataFrame(EXPECTED | {"code": ["007", "a;b", "x, y"], "ratio": [4.345, 999, 1.125]})
    pd.testing.assert_frame_equal(read_content(serialize_frame(expected, file_name), file_name), expected)
    with pytest.raises(InputError, match="not a valid"):
        read_content(CLEAN_CSV, file_name)


def test_named_parquet_index_is_a_column(read_content):
    content = serialize_frame(pd.DataFrame(EXPECTED).set_index("label"), "a.parquet")
    assert read_content(content, "a.parquet")["label"].tolist() == EXPECTED["label"]


def test_excel_error_cell_is_not_a_missing_value(read_content):
    with pytest.raises(InputError, match="line 3 has '#ERROR'"):
        read_content(serialize_frame(pd.DataFrame({"x": [1.5, "#DIV/0!", 2.5]}), "a.xlsx"), "a.xlsx")


def test_workbook_with_two_tables_is_rejected(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        for sheet_name in ("first", "second"):
            pd.DataFrame(EXPECTED).to_excel(writer, sheet_name=sheet_name)
    with pytest.raises(InputError, match=r"one sheet.*'first', 'second'"):
        read_table(tmp_path / "a.xlsx")


def test_floats_round_trip_exactly(read_content):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2)), columns=["a", "b"])
    assert read_content(table.to_csv(index=False)).equals(table)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_size_limits_apply_after_decompression(read_content, monkeypatch, limit):
    monkeypatch.setattr(f"qusfc.tables.sources.{limit}", 3)
    contents = {"a.csv": CLEAN_CSV, "a.csv.gz": gzip.compress(CLEAN_CSV.encode())}
    contents |= {name: serialize_frame(pd.DataFrame(EXPECTED), name) for name in ("a.xlsx", "a.parquet")}
    for name, content in contents.items():
        with pytest.raises(InputError, match="limit"):
            read_content(content, name)
