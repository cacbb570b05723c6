"""Output checks and atomic writes."""

import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from qusfc.errors import InputError
from qusfc.storage.documents import write_document
from qusfc.storage.file_io import write_text
from qusfc.storage.output_checks import check_output_path


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("alias", ["input.csv", "./sub/../input.csv", "symlink.csv", "hardlink.csv"])
def test_output_check_rejects_an_input_by_any_path(alias):
    Path("sub").mkdir()
    Path("input.csv").write_text("0110")
    Path("symlink.csv").symlink_to("input.csv")
    Path("hardlink.csv").hardlink_to("input.csv")
    with pytest.raises(InputError, match=r"--out would overwrite the target input\.csv"):
        check_output_path(alias, "--out", inputs={"noise": None, "target": ["00", "input.csv"]})


def test_output_check_rejects_any_sqlite_database():
    with closing(sqlite3.connect("other.json")) as connection:
        connection.execute("CREATE TABLE rows (value)")
    with pytest.raises(InputError, match="SQLite database"):
        check_output_path("other.json", "--save", kind="model")


def test_output_check_accepts_only_a_document_of_the_same_kind():
    write_document("saved.json", "model", 1, {})
    check_output_path("saved.json", "--save", kind="model")
    for kind in ("learned machine", None):
        with pytest.raises(InputError, match="holds a saved model"):
            check_output_path("saved.json", "--save", kind=kind)


@pytest.mark.parametrize("path", ["long" * 99, "new/" + "long" * 99, "file/below", "directory", "loop", "dangling"])
def test_output_check_rejects_an_unwritable_path(path):
    Path("file").touch()
    Path("directory").mkdir()
    Path("loop").symlink_to("loop")
    Path("dangling").symlink_to("missing/file")
    with pytest.raises(InputError, match="cannot write"):
        check_output_path(path, "--save")


def test_write_text_accepts_the_longest_file_name():
    write_text("n" * 255, "text")
    assert [path.read_text() for path in Path().iterdir()] == ["text"]


def test_write_text_preserves_symlink_and_file_mode():
    Path("private.txt").write_text("old")
    Path("private.txt").chmod(0o600)
    Path("link.txt").symlink_to("private.txt")
    write_text("link.txt", "new")
    assert Path("link.txt").is_symlink()
    assert Path("private.txt").read_text() == "new"
    assert stat.S_IMODE(Path("private.txt").stat().st_mode) == 0o600


def test_write_text_does_not_replace_a_pipe():
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="not a regular file"):
        write_text("pipe", "text")
    assert Path("pipe").is_fifo()


def test_concurrent_writes_leave_one_complete_file():
    texts = [str(index) * 100_000 for index in range(8)]
    with ThreadPoolExecutor(len(texts)) as executor:
        list(executor.map(lambda text: write_text("shared.txt", text), texts * 10))
    assert [path.name for path in Path().iterdir()] == ["shared.txt"]
    assert Path("shared.txt").read_text() in texts
