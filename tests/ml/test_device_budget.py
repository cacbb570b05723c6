"""Models submit no job if their estimated cost exceeds the budget, and never submit a job twice."""

import re

import fake_ibm_service
import numpy as np
import pytest
from qiskit.circuit.library import zz_feature_map
from sklearn.datasets import make_blobs

from qusfc import Device
from qusfc.backends.device import jobs
from qusfc.errors import BudgetError
from qusfc.ml import (
    KernelClassifier,
    KernelRegressor,
    QNNClassifier,
    QNNRegressor,
    QuantumKernel,
    ReuploadingClassifier,
    USFCClassifier,
    compare,
)
from qusfc.ml.usfc import classifier

ibm = fake_ibm_service.ibm
X, y = make_blobs(12, centers=[[0, 0], [5, 5], [0, 9]], random_state=0)
SMALL_FIT_OPTIONS = dict(layers=1, steps=3, shots=64, random_state=0)


def predict_on_device(model, device):
    return model.fit(X, y).set_params(backend=device, shots=64).predict(np.tile(X, (4, 1)))


WORKLOADS = {
    "kernel matrix": lambda device: QuantumKernel(zz_feature_map(2), backend=device, shots=64, seed=0)(X),
    "kernel fit": lambda device: KernelRegressor(qubits=2, backend=device, shots=64, random_state=0).fit(X, y),
    "adam": lambda device: QNNClassifier(uploads=1, batch_size=2, backend=device, **SMALL_FIT_OPTIONS).fit(X, y),
    "evolution": lambda device: ReuploadingClassifier(optimiser="evolution", backend=device, **SMALL_FIT_OPTIONS).fit(
        X, y
    ),
    "qnn prediction": lambda device: predict_on_device(QNNRegressor(steps=1, random_state=0), device),
    "usfc prediction": lambda device: predict_on_device(USFCClassifier(random_state=0), device),
    "comparison": lambda device: compare(X, y, ["usfc", "kernel"], baselines=False, backend=device, shots=64, seed=0),
}


@pytest.mark.parametrize("run_workload", WORKLOADS.values(), ids=WORKLOADS)
def test_workload_is_rejected_before_submission_only_if_it_exceeds_the_budget(run_workload, monkeypatch):
    monkeypatch.setattr(jobs, "LIMITS", jobs.LIMITS._replace(executions=24 * 64))
    unlimited_device = Device("fake_manila")
    run_workload(unlimited_device)
    assert unlimited_device.jobs > 1
    cost = unlimited_device.seconds

    under_budgeted_device = Device("fake_manila", budget=cost - 0.1)
    with pytest.raises(BudgetError, match="not started") as error_info:
        run_workload(under_budgeted_device)
    assert under_budgeted_device.jobs == 0
    estimated_cost = float(re.search(r"about ([\d.]+)", str(error_info.value))[1])
    assert estimated_cost == pytest.approx(cost, abs=0.06)

    budgeted_device = Device("fake_manila", budget=cost + 0.1)
    run_workload(budgeted_device)
    assert budgeted_device.seconds == pytest.approx(cost)
    with pytest.raises(BudgetError, match="are spent, so it was not started"):
        run_workload(budgeted_device)


def test_budget_check_packs_as_the_connected_device_does_and_submits_no_job(ibm):
    """The budget would cover this fit on the 156 qubits of the snapshot that a dry run uses, but not on five."""
    with pytest.raises(BudgetError, match="20 steps of training"):
        QNNClassifier(layers=1, backend=Device(fake_ibm_service.DEVICE_NAME, budget=60)).fit(X, y)
    assert not ibm.jobs


def test_budget_check_excludes_completed_jobs_of_an_interrupted_fit(ibm, monkeypatch):
    monkeypatch.setattr(jobs, "LIMITS", jobs.LIMITS._replace(executions=16 * 64))
    unlimited_device = Device("fake_manila")
    model = KernelClassifier(qubits=2, shots=64, backend=unlimited_device).fit(X[:7], y[:7])
    model.set_params(backend=Device(fake_ibm_service.DEVICE_NAME, budget=unlimited_device.seconds + 1))
    ibm.inject_fault("download", fake_ibm_service.ProcessKilled, skip=1)
    with pytest.raises(fake_ibm_service.ProcessKilled):
        model.fit(X[:7], y[:7])
    model.fit(X[:7], y[:7])
    assert len(ibm.jobs) == unlimited_device.jobs


def test_interrupted_unseeded_prediction_submits_its_job_once(ibm, monkeypatch):
    select_models = classifier.select_models
    random_samples = set()

    def record_random_sample(*arguments):
        rng = arguments[-1]
        random_samples.add(rng.random())
        return select_models(*arguments)

    def fit_and_predict():
        device = Device(fake_ibm_service.DEVICE_NAME, budget=20)
        return USFCClassifier(backend=device, shots=64).fit(X, y).predict_proba(X)

    monkeypatch.setattr(classifier, "select_models", record_random_sample)
    ibm.inject_fault("download", fake_ibm_service.ProcessKilled)
    with pytest.raises(fake_ibm_service.ProcessKilled):
        fit_and_predict()
    # A new calibration would change the packing of the circuits.
    for entry in ibm.properties["qubits"][1]:
        if entry["name"].startswith("prob_meas"):
            entry["value"] = 0.4
    assert (fit_and_predict() == fit_and_predict()).all()
    assert len(ibm.jobs) == len(random_samples) == 1
