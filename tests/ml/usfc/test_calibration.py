import numpy as np
import pytest
from scipy.special import expit, softmax

from qusfc import Device, Noise
from qusfc.ml import USFCClassifier, load, save
from qusfc.ml.usfc.designs import DenseDesign
from qusfc.ml.usfc.logistic import estimate_leave_one_out_scores, fit_logistic_regression

TRAINING_ROWS = 1200
TEST_ROWS = 6000


def fit_logistic_problem(class_count, path):
    """Save a model of labels drawn from a softmax of 12 bits. Return held-out rows and their true probabilities."""
    rng = np.random.default_rng(0)
    X = rng.random((TRAINING_ROWS + TEST_ROWS, 12)) < 0.5
    true_probabilities = softmax((X - 0.5) @ rng.normal(size=(12, class_count)), axis=1)
    labels = rng.multinomial(1, true_probabilities).argmax(axis=1)
    save(USFCClassifier(random_state=0).fit(X[:TRAINING_ROWS], labels[:TRAINING_ROWS]), path)
    return path, X[TRAINING_ROWS:], true_probabilities[TRAINING_ROWS:]


def compute_calibration_error(probabilities, true_probabilities):
    """Expected calibration error of the predicted class, in 10 bins, free of the test labels' sampling noise."""
    confidences = probabilities.max(axis=1)
    accuracies = true_probabilities[np.arange(len(probabilities)), probabilities.argmax(axis=1)]
    return np.abs(np.bincount((10 * confidences).astype(int), confidences - accuracies)).sum() / len(probabilities)


@pytest.fixture(scope="module", params=[2, 3], ids=["binary", "multiclass"])
def problem(request, tmp_path_factory):
    return fit_logistic_problem(request.param, tmp_path_factory.mktemp("model") / "model.json")


@pytest.mark.parametrize(
    "settings",
    [{}, {"shots": 20}, {"shots": 1024}, {"noise": Noise(depolarising=0.1)}, {"backend": "fake_manila"}],
    ids=["exact", "20 shots", "1024 shots", "depolarising", "device"],
)
def test_held_out_probabilities_are_calibrated_and_agree_with_predict(problem, settings):
    path, X, true_probabilities = problem
    model = load(path, **settings)
    probabilities = model.predict_proba(X)
    assert compute_calibration_error(probabilities, true_probabilities) < 0.03
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(model.predict(X), model.classes_[probabilities.argmax(axis=1)])


def test_calibration_keeps_the_class_that_the_circuits_measure(problem):
    path, X, _ = problem
    model = load(path, shots=31, noise=Noise(depolarising=0.02, readout_1=0.1))
    measured = model.predict_circuit_proba(X)
    expected = measured[:, 0] > 0.5 if model.classes_.size == 2 else measured.argmax(axis=1)
    assert np.array_equal(model.predict(X), expected)


def test_calibration_submits_no_device_job(problem):
    path, X, _ = problem
    calibrated = Device("fake_manila")
    uncalibrated = Device("fake_manila")
    load(path, backend=calibrated).predict_proba(X[:5])
    load(path, backend=uncalibrated).predict_circuit_proba(X[:5])
    assert (calibrated.jobs, calibrated.seconds) == (uncalibrated.jobs, uncalibrated.seconds)


def test_fully_depolarised_circuits_give_uniform_probabilities(problem):
    path, X, true_probabilities = problem
    probabilities = load(path, shots=100, noise=Noise(depolarising=1)).predict_proba(X[:50])
    assert probabilities == pytest.approx(1 / true_probabilities.shape[1], abs=0.01)


def test_noisy_parity_has_the_confidence_of_its_label_noise():
    rng = np.random.default_rng(0)
    X = rng.random((600, 8)) < 0.5
    parities = X[:, :4].sum(axis=1) % 2
    labels = parities ^ (rng.random(600) < 0.05)
    probabilities = USFCClassifier(random_state=0).fit(X, labels).predict_proba(X)
    assert probabilities[np.arange(600), parities] == pytest.approx((labels == parities).mean(), abs=0.01)


def test_leave_one_out_scores_match_refitting():
    rng = np.random.default_rng(0)
    design = rng.random((80, 6)) < 0.5
    labels = rng.random(80) < expit(design @ rng.normal(size=6))
    ridges = np.ones(6)
    fit = fit_logistic_regression(DenseDesign(design), labels, np.ones(80), ridges, np.zeros(6))
    refitted = [
        fit_logistic_regression(
            DenseDesign(np.delete(design, row, axis=0)), np.delete(labels, row), np.ones(79), ridges, fit.weights
        ).weights
        for row in range(80)
    ]
    expected = (design * refitted).sum(axis=1)
    assert np.abs(fit.scores - expected).max() > 0.2
    assert estimate_leave_one_out_scores(design, labels, np.ones(80), fit, np.zeros(6)) == pytest.approx(
        expected, abs=0.02
    )
