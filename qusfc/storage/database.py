"""The store's SQLite file: its schema, migrations and transactions. An unrelated file is never modified."""

import os
import secrets
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path
from urllib.parse import quote

from qusfc.errors import InputError, QusfcError, StoreError

FORMAT = 2
_APPLICATION_ID = int.from_bytes(b"qusf")
_LOCK_TIMEOUT_SECONDS = 60
_CHECKSUM_LENGTH = 8
# Format 1. A new store starts from it and is migrated, so that new and old stores have one schema.
_INITIAL_SCHEMA = (
    "CREATE TABLE defaults (seed INTEGER NOT NULL)",
    "CREATE TABLE tasks (key TEXT PRIMARY KEY, description BLOB NOT NULL)",
    """CREATE TABLE blocks (
        task TEXT NOT NULL, start INTEGER NOT NULL, stop INTEGER NOT NULL, detail INTEGER NOT NULL,
        tally BLOB NOT NULL, arrays BLOB, PRIMARY KEY (task, start, stop))""",
    """CREATE TABLE studies (
        number INTEGER PRIMARY KEY, key TEXT UNIQUE NOT NULL, trials INTEGER NOT NULL, description BLOB NOT NULL)""",
    "CREATE TABLE device_runs (run TEXT PRIMARY KEY, calibration BLOB NOT NULL)",
    """CREATE TABLE jobs (
        tag TEXT PRIMARY KEY, run TEXT NOT NULL, digest TEXT NOT NULL, instance TEXT NOT NULL, job_id TEXT,
        state TEXT NOT NULL, estimate REAL NOT NULL, seconds REAL, counts BLOB)""",
    "CREATE INDEX jobs_of_a_run ON jobs (run, digest)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    "PRAGMA user_version = 1",
)
# The statements that produce each format from the previous one. They only add columns, so that a query for the
# older columns reads any format without write access.
_MIGRATIONS = {
    2: (
        "ALTER TABLE device_runs ADD COLUMN format INTEGER NOT NULL DEFAULT 1",
        "ALTER TABLE jobs ADD COLUMN cap INTEGER",
        "ALTER TABLE jobs ADD COLUMN timed_out INTEGER NOT NULL DEFAULT 0",
        "ALTER TABLE jobs ADD COLUMN initial_shots INTEGER",
        "ALTER TABLE jobs ADD COLUMN session_id TEXT",
        "ALTER TABLE jobs ADD COLUMN session_max_time INTEGER",
    ),
}
# The valid first bytes of SQLite's sidecar files. A rollback journal's header is zero until it is synced.
_SIDECAR_HEADERS = {
    "-journal": (b"", bytes(4), bytes.fromhex("d9d505f9")),
    "-wal": (b"", bytes.fromhex("377f0682"), bytes.fromhex("377f0683")),
}


def add_checksum(record: bytes) -> bytes:
    """Prefix `record` with its CRC-32. SQLite stores no checksum, so corruption could otherwise go undetected."""
    return b"%08x" % zlib.crc32(record) + record


def verify_checksum(blob: bytes) -> bytes:
    """Return the record in a `blob` from `add_checksum`, or raise `ValueError` if it is corrupt."""
    # SQLite is dynamically typed, so a corrupt column can have any type.
    if not isinstance(blob, bytes):
        raise ValueError(f"expected a BLOB with a checksum, not {type(blob).__name__}")
    record = blob[_CHECKSUM_LENGTH:]
    if add_checksum(record) != blob:
        raise ValueError(f"checksum {blob[:_CHECKSUM_LENGTH]!r} does not match the record")
    return record


@contextmanager
def translate_decode_errors(path: Path) -> Iterator[None]:
    """Translate an error in decoding a record into a `StoreError` that names the store at `path`."""
    try:
        yield
    except (ValueError, TypeError) as error:
        raise StoreError(f"the store {path} holds a damaged record ({error}): use a new store") from None


@contextmanager
def open_transaction(path: Path, *, write: bool = False) -> Iterator[sqlite3.Connection]:
    """Yield a connection in a transaction, which is committed if the block exits normally.

    A write transaction first creates the schema in an empty file, or migrates a store of an older format. The store
    uses SQLite's rollback journal, because the faster write-ahead log is unsafe on network file systems.

    Raises:
        InputError: If `path` cannot be opened, is not a store, or has a newer format.
        StoreError: For any other SQLite error.
    """
    _check_sidecar_files(path)
    try:
        if os.path.exists(f"{path}-wal"):  # noqa: PTH110 (it never raises)
            # Probably another program's database, into which a writable connection would merge the log.
            with _open_connection(path, "ro") as connection:
                _prepare_schema(connection, path, write=False)
        with _open_connection(path, "rwc" if write else "rw") as connection:
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            _prepare_schema(connection, path, write)
            yield connection
            connection.execute("COMMIT")
    except sqlite3.Error as error:
        raise _translate_sqlite_error(error, path, write) from None


def _translate_sqlite_error(error: sqlite3.Error, path: Path, write: bool) -> QusfcError:
    # An error that the Python module raises itself has no code.
    primary_code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if primary_code == sqlite3.SQLITE_NOTADB:
        return InputError(f"{path} is not a qusfc store; it was not modified")
    if primary_code in (sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY):
        if os.path.isdir(path):  # noqa: PTH112
            return InputError(f"{path} is not a qusfc store, but a directory; it was not modified")
        cause = "its directory must exist, and both must be writable" if write else "there is no such readable file"
        return InputError(f"cannot open the store {path}: {cause}")
    if primary_code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
        return StoreError(
            f"cannot use the store {path} ({error}). What was saved is safe: "
            "free some space on its disk, and run the same command again"
        )
    return StoreError(f"cannot use the store {path}: {error}")


def _check_sidecar_files(path: Path) -> None:
    """Raise if an unrelated file has the name of the store's rollback journal or log: SQLite would delete it."""
    resolved_path = os.path.realpath(path)
    for suffix, headers in _SIDECAR_HEADERS.items():
        sidecar = Path(resolved_path + suffix)
        try:
            with sidecar.open("rb") as file:
                header = file.read(4)
        except OSError:
            continue
        if header not in headers:
            raise InputError(
                f"cannot open the store {path}: SQLite would delete the unrelated file {sidecar}. Rename one of them"
            )


def _open_connection(path: Path, mode: str) -> AbstractContextManager[sqlite3.Connection]:
    # `Path.as_uri` makes a UNC path's server the URI's authority, which SQLite rejects.
    uri = f"file:{quote(os.fsencode(path.absolute()), safe='')}?mode={mode}"
    return closing(sqlite3.connect(uri, timeout=_LOCK_TIMEOUT_SECONDS, isolation_level=None, uri=True))


def _prepare_schema(connection: sqlite3.Connection, path: Path, write: bool) -> None:
    """Check that the database is a store of a supported format. If `write` is set, create or migrate its schema."""
    application_id, version, table_count = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    # SQLite treats a file of one byte as an empty database, so the size is checked as well.
    if write and not (application_id or version or table_count or path.stat().st_size):
        for statement in _INITIAL_SCHEMA:
            connection.execute(statement)
        connection.execute("INSERT INTO defaults VALUES (?)", (secrets.randbits(32),))
        version = 1
    elif application_id != _APPLICATION_ID:
        raise InputError(f"{path} is not a qusfc store; it was not modified")
    elif version > FORMAT:
        raise InputError(
            f"the store {path} has format {version}, but this version of qusfc reads up to {FORMAT}: upgrade qusfc"
        )
    if write:
        _migrate_schema(connection, version)


def _migrate_schema(connection: sqlite3.Connection, version: int) -> None:
    for next_version, statements in _MIGRATIONS.items():
        if next_version > version:
            for statement in statements:
                connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {next_version}")
