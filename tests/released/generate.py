"""Writes `format_1`. It was run once, with the code of commit b10c07b, and a later version must never run it.

To pin another release, check that release out and write a new directory in the same way.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path

import fake_ibm_service
import pytest
from released import programs

import qusfc

STORE_PATH = programs.FIXTURE_DIRECTORY / "store.sqlite"


def record_simulations():
    results = {name: programs.learn_task(name) for name in programs.TASKS}
    learned = results["layered"].learned()
    learned.save(programs.FIXTURE_DIRECTORY / "learned_machine.json")
    models = programs.fit_models()
    for name, model in models.items():
        qusfc.ml.save(model, programs.FIXTURE_DIRECTORY / f"{name}.json")
    return {
        "task_keys": {name: result.task.key for name, result in results.items()},
        "trials": {name: programs.summarise_result(result).tolist() for name, result in results.items()},
        "learned_machine": learned.probabilities().tolist(),
        "models": {name: programs.compute_outputs(model).tolist() for name, model in models.items()},
        "samples": {name: run("native").tolist() for name, run in programs.SAMPLING_PROGRAMS.items()},
        "sweep": programs.run_sweep(STORE_PATH).mean_generations.values.tolist(),
        "history": programs.run_stored_learning(STORE_PATH).fitness_history[:, :2].tolist(),
    }


def record_device_runs(service, directory):
    def open_device(store=STORE_PATH):
        return qusfc.Device(fake_ibm_service.DEVICE_NAME, budget=100, store=store)

    runs = programs.DEVICE_PROGRAMS | programs.REFITTING_PROGRAMS
    outputs = {name: run(open_device()).tolist() for name, run in runs.items()}
    uninterrupted = programs.run_interrupted_learning(open_device(directory / "uninterrupted.sqlite"))

    service.reset()
    service.inject_fault("download", fake_ibm_service.ProcessKilled, skip=1)
    with suppress(fake_ibm_service.ProcessKilled):
        programs.run_interrupted_learning(open_device())
    with closing(sqlite3.connect(STORE_PATH)) as connection:
        jobs = connection.execute("SELECT run, digest, state, tag, job_id FROM jobs ORDER BY rowid").fetchall()
    counts = [job["counts"] for job in qusfc.journalled_jobs(STORE_PATH)]
    return {
        "device_outputs": outputs,
        "uninterrupted_output": uninterrupted.tolist(),
        "jobs": [dict(zip(("run_id", "digest", "state", "tag", "job_id"), job, strict=True)) for job in jobs],
        "count_totals": [programs.sum_counts(each) for each in counts],
    }


def main():
    shutil.rmtree(programs.FIXTURE_DIRECTORY)
    programs.FIXTURE_DIRECTORY.mkdir()
    expected = record_simulations()
    with pytest.MonkeyPatch.context() as monkeypatch, tempfile.TemporaryDirectory() as directory:
        service = fake_ibm_service.FakeIbmService(monkeypatch, Path(directory))
        expected |= record_device_runs(service, Path(directory))
    STORE_PATH.with_suffix(".sqlite.lock").unlink(missing_ok=True)
    (programs.FIXTURE_DIRECTORY / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
