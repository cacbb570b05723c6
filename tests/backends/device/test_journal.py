"""The store under a device's journal: its migration, the files beside it, and runs that no longer match it."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path, PureWindowsPath

import fake_ibm_service
import numpy as np
import pytest
from fake_ibm_service import DEVICE_NAME

import qusfc
from qusfc import BudgetError, Device, InputError
from qusfc.backends.device import journal
from qusfc.backends.registry import create_context
from qusfc.storage import database

ibm = fake_ibm_service.ibm
STORE = Path("qusfc-jobs.sqlite")
FORMAT_2_COLUMNS = {
    "device_runs": ["format"],
    "jobs": ["cap", "timed_out", "initial_shots", "session_id", "session_max_time"],
}


def run_steps(preferences, device=None, shots=10, seed=1):
    """Run one job for each preference, in a run whose id depends only on the seed."""
    device = device or Device(DEVICE_NAME, budget=100)
    with create_context(device, seed=seed).open_run("steps"):
        return [
            qusfc.probabilities(qusfc.Machine(), [[preference, 0.5]], backend=device, shots=shots, seed=seed)
            for preference in preferences
        ]


def execute_sql(statement):
    with closing(sqlite3.connect(STORE, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def convert_to_format_1():
    if execute_sql("PRAGMA user_version") != [(1,)]:
        for table, columns in FORMAT_2_COLUMNS.items():
            for column in columns:
                execute_sql(f"ALTER TABLE {table} DROP COLUMN {column}")
        execute_sql("PRAGMA user_version = 1")


def leave_second_job_open(ibm):
    ibm.inject_fault("download", KeyboardInterrupt, skip=1)
    with pytest.raises(KeyboardInterrupt):
        run_steps([0.1, 0.2, 0.3])


def test_format_1_store_is_read_without_writing_and_migrated_by_a_resumed_run(ibm):
    leave_second_job_open(ibm)
    convert_to_format_1()
    original_bytes = STORE.read_bytes()
    STORE.chmod(0o444)
    original_jobs = qusfc.journalled_jobs(STORE)
    original_runs = journal.find_format_1_runs(STORE)
    assert [job["state"] for job in original_jobs] == ["done", "open"]
    assert len(original_runs) == 1
    assert STORE.read_bytes() == original_bytes

    STORE.chmod(0o644)
    run_steps([0.1, 0.2, 0.3])
    assert len(ibm.jobs) == 3
    assert execute_sql("PRAGMA user_version") == [(2,)]
    np.testing.assert_equal(qusfc.journalled_jobs(STORE)[0], original_jobs[0])
    run_steps([0.1], seed=2)
    assert journal.find_format_1_runs(STORE) == original_runs


def test_pending_format_1_job_is_reserved_at_the_default_cap(ibm):
    ibm.pending_report_count = 10**9
    run_steps([0.1])
    convert_to_format_1()
    with pytest.raises(BudgetError, match="11 reserved"):
        run_steps([0.1, 0.2], Device(DEVICE_NAME, budget=12))
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("is_format_1", [False, True])
@pytest.mark.parametrize("preferences", [[0.7, 0.2], [0.1, 0.7]], ids=["finished job", "open job"])
def test_run_that_would_abandon_paid_jobs_stops_before_submitting(ibm, preferences, is_format_1):
    leave_second_job_open(ibm)
    if is_format_1:
        convert_to_format_1()
    with pytest.raises(InputError, match=r"paid jobs? of this run.*another seed or another store"):
        run_steps(preferences)
    assert len(ibm.jobs) == 2
    assert qusfc.journalled_jobs(STORE)[0]["counts"]
    run_steps(preferences[:1], seed=2)
    assert len(ibm.jobs) == 3


def test_run_accepts_additional_steps_or_other_shot_counts(ibm):
    run_steps([0.1])
    run_steps([0.1], shots=20)
    run_steps([0.1, 0.2])
    assert len(ibm.jobs) == 3


def test_one_device_completes_several_variants_of_a_run_id(ibm):
    for variant_count in (2, 3):
        device = Device(DEVICE_NAME, budget=100)
        for preference in [0.1, 0.2, 0.3][:variant_count]:
            run_steps([preference], device)
        assert len(ibm.jobs) == variant_count


def test_saved_run_counts_its_journalled_caps(ibm):
    ibm.pending_report_count = 10**9
    run_steps([0.1])
    [(run_id,)] = execute_sql("SELECT run FROM device_runs")
    device = Device(DEVICE_NAME, budget=12)
    device.record_saved_run(run_id, STORE, 2.0)
    with pytest.raises(BudgetError, match="11 reserved"):
        run_steps([0.1], device, seed=2)


def test_lock_preserves_an_unrelated_file(ibm):
    unrelated_file = Path(f"{STORE}.lock")
    unrelated_file.write_text("pinned versions")
    run_steps([0.1])
    assert unrelated_file.read_text() == "pinned versions"


def test_unusable_lock_file_is_reported(ibm):
    Path(f"{STORE}.lock").mkdir()
    with pytest.raises(InputError, match="cannot lock the store"):
        run_steps([0.1])
    assert not ibm.jobs


@pytest.mark.parametrize("suffix", ["-journal", "-wal"])
@pytest.mark.parametrize("store_exists", [False, True])
def test_sqlite_does_not_delete_an_unrelated_file_beside_the_store(tmp_path, suffix, store_exists):
    def write_store():
        with database.open_transaction(tmp_path / "lab", write=True):
            pass

    if store_exists:
        write_store()
    unrelated_file = tmp_path / f"lab{suffix}"
    unrelated_file.write_text("notes\n" * 200)
    with pytest.raises(InputError, match="would delete the unrelated file"):
        write_store()
    assert unrelated_file.read_text() == "notes\n" * 200


@pytest.mark.skipif(os.name == "nt", reason="the path would name a real server")
@pytest.mark.filterwarnings("ignore:.*as_uri:DeprecationWarning")
def test_unc_path_reaches_sqlite_unchanged(tmp_path, monkeypatch):
    class UncPath(Path):
        def absolute(self):
            return PureWindowsPath(self.name)

    # On POSIX, the UNC path is the name of a file in the working directory.
    monkeypatch.chdir(tmp_path)
    name = r"\\server\share\50% of #1?.sqlite"
    with database.open_transaction(UncPath(name), write=True):
        pass
    assert qusfc.journalled_jobs(tmp_path / name) == []
