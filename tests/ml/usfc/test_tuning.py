import numpy as np
import pytest

from qusfc import InputError
from qusfc.ml import USFCClassifier, load, save
from qusfc.ml.gates import evaluate_gates
from qusfc.ml.usfc import designs, tuning
from qusfc.ml.usfc.ridge import RidgeProblem
from qusfc.ml.usfc.search import LogOddsModel

X = np.random.default_rng(0).normal(size=(1200, 3))
SADDLE_LABELS = X[:, 0] * X[:, 1] + X[:, 2] / 2 > 0


@pytest.fixture(scope="module")
def saddle_model():
    return USFCClassifier(random_state=0).fit(X[:200], SADDLE_LABELS[:200])


def test_smooth_boundary_selects_quadratic_gates_that_survive_saving(saddle_model, tmp_path):
    save(saddle_model, tmp_path / "model.json")
    model = load(tmp_path / "model.json")
    assert model.tuned_parameters_ == {"gate_set": "quadratic", "thresholds": 32}
    assert model.score(X[200:], SADDLE_LABELS[200:]) > 0.92
    assert model.set_params(backend="fake_manila").score(X[200:240], SADDLE_LABELS[200:240]) > 0.8


def test_tuned_parameters_reproduce_the_gate_set(saddle_model):
    model = USFCClassifier(**saddle_model.tuned_parameters_).fit(X[:200], SADDLE_LABELS[:200])
    assert model.tuned_parameters_ == {}
    assert np.mean(model.predict(X) == saddle_model.predict(X)) > 0.97


def test_given_parameters_are_kept():
    model = USFCClassifier(gate_set="linear", thresholds=3).fit(X[:200], SADDLE_LABELS[:200])
    assert model.gates_[0][0] == []
    assert [len(gate) for gate in model.gates_[0][1:]] == [1] * 9


def test_integer_weights_equal_repeated_rows():
    weights = np.arange(60) % 3
    indices = np.arange(60).repeat(weights)
    model = USFCClassifier(gate_set="quadratic", random_state=0)
    expected = model.fit(X[indices], SADDLE_LABELS[indices]).predict_proba(X[:20])
    assert model.fit(X[:60], SADDLE_LABELS[:60], weights).predict_proba(X[:20]) == pytest.approx(expected)


def test_polynomial_is_fitted_on_a_sample_of_many_rows(monkeypatch):
    monkeypatch.setattr(tuning, "_MAX_POLYNOMIAL_ROWS", 300)
    labels = X.argmax(axis=1)
    assert USFCClassifier(gate_set="linear").fit(X[:1000], labels[:1000]).score(X[1000:], labels[1000:]) > 0.92


@pytest.mark.parametrize("row_count", [5, 30])
def test_least_squares_leave_one_out_scores_match_refitting(row_count):
    bits = np.random.default_rng(0).random((row_count, 9)) < 0.5
    terms = [{(2 * bit,): 1.0, (2 * bit, 2 * bit + 3): 0.5} for bit in range(7)]
    penalties = np.array([0.7])
    fit = RidgeProblem(bits, terms, bits[:, 8:], np.ones(row_count)).fit_least_squares(penalties)[0]
    problem = RidgeProblem(bits[1:], terms, bits[1:, 8:], np.ones(row_count - 1))
    expected = evaluate_gates(bits[:1], problem.gates) @ problem.fit_least_squares(penalties)[0].weights
    assert fit.leave_one_out_scores[:1] == pytest.approx(expected)


def test_unknown_gate_set_raises_input_error():
    with pytest.raises(InputError, match="gate_set"):
        USFCClassifier(gate_set="cubic").fit(X, SADDLE_LABELS)


def test_polynomial_above_the_bit_limit_raises_input_error(monkeypatch):
    monkeypatch.setattr(tuning, "MAX_POLYNOMIAL_BITS", 10)
    with pytest.raises(InputError, match="at most 10 bits"):
        USFCClassifier(gate_set="linear").fit(X, SADDLE_LABELS)


@pytest.mark.parametrize(
    ("winning_indices", "expected_count"), [((), 3), ((0,), 5), ((1, 4), 10), ((0, 3, 6), 12)], ids=str
)
def test_search_stops_once_it_has_won_at_most_a_fifth_of_the_circuits(monkeypatch, winning_indices, expected_count):
    searched_labels = []

    def search_gates(bits, labels, row_weights, rng):
        is_winning = len(searched_labels) in winning_indices
        searched_labels.append(labels)
        scores = np.where(labels, 5.0, -5.0) * is_winning
        return LogOddsModel([()], np.zeros(1), np.empty(0, dtype=int), 5.0, scores)

    monkeypatch.setattr(tuning, "search_gates", search_gates)
    labels = np.digitize(X[:120, 0], np.sort(X[:120, 0])[10::10])
    USFCClassifier(thresholds=12).fit(X[:120, :1], labels)
    assert len(searched_labels) == expected_count


def test_packed_and_dense_designs_select_the_same_gates(monkeypatch):
    model = USFCClassifier(gate_set="searched", thresholds=4, random_state=0)
    expected_gates = model.fit(X[:200], SADDLE_LABELS[:200]).gates_
    expected_probabilities = model.predict_proba(X)
    monkeypatch.setattr(designs, "MIN_PACKED_ROWS", 0)
    assert model.fit(X[:200], SADDLE_LABELS[:200]).gates_ == expected_gates
    assert model.predict_proba(X) == pytest.approx(expected_probabilities, abs=1e-6)
