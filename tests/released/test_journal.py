"""A device run that version 0.1.0 journalled is never paid for again."""

import sqlite3
from contextlib import closing

import fake_ibm_service
import numpy as np
import pytest
from numpy.testing import assert_allclose
from released import programs
from sklearn.base import clone

import qusfc

ibm = fake_ibm_service.ibm


def open_device(store_path):
    return qusfc.Device(fake_ibm_service.DEVICE_NAME, budget=100, store=store_path)


def read_job_identities(store_path):
    with closing(sqlite3.connect(store_path)) as connection:
        return connection.execute("SELECT run, digest FROM jobs ORDER BY rowid").fetchall()


def test_counts_stay_readable(expected, store_path):
    jobs = qusfc.journalled_jobs(store_path)
    assert [job["tag"] for job in jobs] == [job["tag"] for job in expected["jobs"]]
    assert [programs.sum_counts(job["counts"]) for job in jobs] == expected["count_totals"]


@pytest.mark.parametrize("name", programs.DEVICE_PROGRAMS)
def test_finished_run_is_answered_from_the_journal(ibm, expected, store_path, name):
    """This holds only if the run id and the digest of every job are unchanged."""
    output = programs.DEVICE_PROGRAMS[name](open_device(store_path))
    assert_allclose(output, expected["device_outputs"][name], atol=1e-9)
    assert "submit" not in ibm.request_log
    assert read_job_identities(store_path) == [(job["run_id"], job["digest"]) for job in expected["jobs"]]


def test_open_job_is_downloaded_and_not_submitted_again(ibm, expected, store_path, tmp_path):
    # Running the program on an empty store gives the service the jobs that version 0.1.0 submitted.
    ibm.inject_fault("download", fake_ibm_service.ProcessKilled, skip=1)
    with pytest.raises(fake_ibm_service.ProcessKilled):
        programs.run_interrupted_learning(open_device(tmp_path / "empty.sqlite"))
    released_jobs = expected["jobs"][-2:]
    assert [job["state"] for job in released_jobs] == ["done", "open"]
    assert read_job_identities(tmp_path / "empty.sqlite") == [(job["run_id"], job["digest"]) for job in released_jobs]
    for job, released_job in zip(ibm.jobs, released_jobs, strict=True):
        job.request["tags"] = [released_job["tag"]]

    output = programs.run_interrupted_learning(open_device(store_path))
    assert_allclose(output, expected["uninterrupted_output"], atol=1e-9)
    assert len(ibm.completed_job_hashes) == len(set(ibm.completed_job_hashes))


def test_refitted_classifier_with_the_same_gates_reuses_its_jobs(ibm, expected, store_path):
    probabilities = programs.REFITTING_PROGRAMS["usfc"](open_device(store_path))
    assert list(probabilities.argmax(axis=1)) == list(np.argmax(expected["device_outputs"]["usfc"], axis=1))
    assert "submit" not in ibm.request_log


def predict_with_other_gates(backend):
    model = qusfc.ml.USFCClassifier(backend=backend, shots=30, random_state=0)
    return model.fit(programs.TRAINING_ROWS, programs.TRAINING_ROWS["b"] > 8).predict(programs.TEST_ROWS)


@pytest.mark.parametrize("program", [programs.REFITTING_PROGRAMS["own feature map"], predict_with_other_gates])
def test_run_with_a_changed_model_stops_before_any_submission(ibm, store_path, tmp_path, program):
    with pytest.raises(qusfc.InputError, match="another store"):
        program(open_device(store_path))
    assert "submit" not in ibm.request_log
    program(open_device(tmp_path / "new.sqlite"))
    assert ibm.completed_job_hashes


@pytest.mark.parametrize("name", ["kernel_regressor", "qnn_regressor"])
def test_prediction_after_a_simulated_fit_stops_but_a_saved_model_takes_new_rows(ibm, store_path, name):
    model = programs.load_model(name, backend=open_device(store_path), shots=10)
    refitted = clone(model).set_params(backend="native", shots=None).fit(programs.ROWS, [0.0, 1.0, 2.0])
    with pytest.raises(qusfc.InputError, match="another store"):
        refitted.set_params(backend=model.backend, shots=10).predict(programs.ROWS)
    assert "submit" not in ibm.request_log
    model.predict(programs.TEST_ROWS[:1])
    assert ibm.completed_job_hashes
