from itertools import product

import numpy as np
import pandas as pd
import pytest
from qiskit.quantum_info import Statevector
from scipy.sparse import csr_array
from sklearn import config_context
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import check_estimator

from qusfc import Device, InputError, Noise
from qusfc.ml import USFCClassifier, load, save
from qusfc.ml.usfc import measurement

ROWS = pd.DataFrame(
    list(product(["open", "shut", "ajar"], [9, 23], [False, True])) * 8, columns=["door", "hour", "dog"]
)
BINARY_LABELS = np.where((ROWS.door == "open") & (ROWS.hour > 12), "ring", "quiet")
THREE_CLASS_LABELS = np.where(ROWS.dog, "bark", BINARY_LABELS)


def generate_bits(row_count, bit_count):
    rng = np.random.default_rng(0)
    return rng.random((row_count, bit_count)) < 0.5, rng


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.json"
    save(USFCClassifier(random_state=0).fit(ROWS, THREE_CLASS_LABELS), path)
    return path


def test_classifier_passes_sklearn_estimator_checks():
    results = check_estimator(USFCClassifier(thresholds=4), on_skip=None)
    assert {result["check_name"] for result in results if result["status"] != "passed"} <= {"check_array_api_input"}


def test_rules_name_the_columns():
    first, unconditional = USFCClassifier(random_state=0).fit(ROWS, BINARY_LABELS).rules()
    assert first.startswith("+")
    assert first.endswith("° for ring: if door = open and hour > 16")
    assert unconditional.endswith("always")


def test_long_parity_is_recovered_despite_label_noise():
    X, rng = generate_bits(400, 30)
    y = (X[:, :7].sum(axis=1) % 2 == 1) ^ (rng.random(400) < 0.1)
    rules = USFCClassifier(random_state=0).fit(X, y).rules()
    assert rules[:-1] == [f"flip True: if x{bit} = True" for bit in range(7)]


def test_parity_xor_conjunction_is_recovered():
    X, _ = generate_bits(900, 12)
    y = (X[:, :5].sum(axis=1) % 2 == 1) ^ (X[:, 5] & ~X[:, 6])
    assert USFCClassifier(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) == 1


def test_conjunctions_are_found_among_hundreds_of_bits():
    X, _ = generate_bits(1000, 200)
    y = (X[:, 3] & ~X[:, 70] & X[:, 150]) | (X[:, 9] & X[:, 199])
    assert USFCClassifier(random_state=0).fit(X[:300], y[:300]).score(X[300:], y[300:]) == 1


def test_angles_do_not_wrap_outside_the_training_range():
    X, _ = generate_bits(300, 131)
    model = USFCClassifier(random_state=0).fit(X, X.sum(axis=1) > 65)
    assert model.predict([[0] * 131, [1] * 131]).tolist() == [False, True]


def test_circuit_probabilities_match_qiskit_statevector(model_path):
    def compute_one_probability(circuit):
        return Statevector(circuit.remove_final_measurements(inplace=False)).probabilities()[1]

    model = load(model_path)
    statevector_probabilities = np.array(
        [
            [compute_one_probability(model.circuit(ROWS.iloc[row], label)) for label in model.classes_]
            for row in range(12)
        ]
    )
    for backend in ("native", "aer"):
        assert model.set_params(backend=backend).predict_circuit_proba(ROWS[:12]) == pytest.approx(
            statevector_probabilities, abs=1e-10
        )
    with pytest.raises(InputError, match="bark"):
        model.circuit(ROWS[:1])
    X, _ = generate_bits(60, 4)
    parity = USFCClassifier(random_state=0).fit(X, X.sum(axis=1) % 2)
    expected = [compute_one_probability(parity.circuit(row)) for row in X[:8]]
    assert parity.predict_circuit_proba(X[:8])[:, 0] == pytest.approx(expected, abs=1e-10)


def test_batch_size_does_not_change_exact_results(model_path, monkeypatch):
    expected = load(model_path).predict_proba(ROWS)
    monkeypatch.setattr(measurement, "_MAX_SIMULATOR_CELLS", 50)
    assert (load(model_path).predict_proba(ROWS) == expected).all()


def test_shots_and_noise_perturb_probabilities_reproducibly(model_path):
    exact = load(model_path).predict_circuit_proba(ROWS)
    sampled = load(model_path, shots=200).predict_circuit_proba(ROWS)
    assert 0 < np.abs(sampled - exact).max() < 0.15
    assert (sampled == load(model_path, shots=200).predict_circuit_proba(ROWS)).all()
    assert (sampled[:12] != sampled[12:24]).any()
    assert load(model_path, noise=Noise(depolarising=0.2)).predict_circuit_proba(ROWS).max() < exact.max() - 0.05


def test_device_runs_all_class_circuits_in_one_job(model_path):
    device = Device("fake_manila", mitigation=False)
    assert (load(model_path, backend=device).predict(ROWS[:4]) == THREE_CLASS_LABELS[:4]).all()
    assert device.jobs == 1
    assert clone(USFCClassifier(backend=device)).backend is device  # or each clone would get the expected budget


@pytest.mark.parametrize("labels", [["a"], [True, False], [-1, 1], [3, 7, 42], [1.0, 2.0]])
def test_predict_preserves_label_values_and_types(labels):
    X = [[index] for index in range(len(labels))] * 12
    y = labels * 12
    predicted = USFCClassifier().fit(X, y).predict(X).tolist()
    assert predicted == y
    assert type(predicted[0]) is type(y[0])


@pytest.mark.parametrize("labels", [["only"], ["a", "b"], ["a", "b", "c"]])
def test_fit_accepts_one_row_per_class(labels):
    X = np.eye(len(labels))
    assert USFCClassifier().fit(X, labels).predict(X).tolist() == labels


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([[1, 1, 0]] * 3, "multi-label"),
        (csr_array(np.eye(3)), "sparse"),
        (["a", None, "b"], "row 1 is missing"),
        (["a", 1, "b"], "all text"),
        ([0.5, 1, 2], "continuous"),
        ([0, 1], "3 rows"),
    ],
)
def test_invalid_labels_raise_input_error(y, cause):
    with pytest.raises(InputError, match=cause):
        USFCClassifier().fit(np.eye(3), y)


def test_pandas_transform_output_gives_the_same_model(model_path):
    expected = load(model_path)
    with config_context(transform_output="pandas"):
        model = USFCClassifier(random_state=0).fit(ROWS, THREE_CLASS_LABELS)
        probabilities = model.predict_proba(ROWS)
    assert model.rules() == expected.rules()
    assert np.array_equal(probabilities, expected.predict_proba(ROWS))


def test_threshold_in_the_tail_of_a_column_is_learned():
    amounts = np.random.default_rng(0).uniform(0, 1000, (10_000, 1))
    labels = amounts[:, 0] > 960
    model = USFCClassifier(random_state=0).fit(amounts[:5000], labels[:5000])
    assert model.score(amounts[5000:], labels[5000:]) > 0.998


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"backend": "natvie"}, "backend"),
        ({"noise": 0.1}, "noise"),
        ({"backend": "fake_manila", "noise": Noise(depolarising=0.1)}, "noise"),
        ({"unseen": "ignore"}, "unseen"),
        ({"shots": 0}, "shots"),
    ],
)
def test_invalid_parameters_raise_in_fit_and_in_predict(model_path, parameters, message):
    with pytest.raises(InputError, match=message):
        USFCClassifier(**parameters).fit(ROWS, BINARY_LABELS)
    with pytest.raises(InputError, match=message):
        load(model_path).set_params(**parameters).predict(ROWS)


@pytest.mark.parametrize("backend", ["native", "aer", "aer-shots", "fake_manila"])
def test_shots_and_random_state_take_effect_on_each_backend(model_path, backend):
    def measure_circuits(shots, random_state):
        return load(model_path, backend=backend, shots=shots, random_state=random_state).predict_circuit_proba(ROWS[:4])

    sampled = measure_circuits(16, 1)
    assert np.array_equal(sampled, measure_circuits(16, 1))
    assert not np.array_equal(sampled, measure_circuits(16, 2))
    expected = load(model_path).predict_circuit_proba(ROWS[:4])
    assert np.abs(measure_circuits(2000, 1) - expected).mean() < np.abs(sampled - expected).mean() / 2


@pytest.mark.parametrize("backend", ["native", "aer", "aer-shots"])
def test_noise_takes_effect_on_each_simulator(model_path, backend):
    model = load(model_path, backend=backend, noise=Noise(depolarising=1))
    assert model.predict_circuit_proba(ROWS[:4]) == pytest.approx(0.5)


def test_cross_validation_warns_about_unseen_category_and_completes():
    rows = ROWS.assign(door=["broken", *ROWS.door[1:]])
    with pytest.warns(UserWarning, match="broken"):
        assert (
            cross_val_score(USFCClassifier(random_state=0), rows, BINARY_LABELS, cv=2, error_score="raise").min() == 1
        )
