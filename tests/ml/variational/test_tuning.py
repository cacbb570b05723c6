"""The search for the hyperparameters that the user leaves open."""

import numpy as np
import pytest
from sklearn.datasets import make_moons

from qusfc import Device
from qusfc.errors import BudgetError
from qusfc.ml import QNNClassifier, QNNRegressor, ReuploadingClassifier, load, save
from qusfc.ml.variational import tuning

X, y = make_moons(100, noise=0.1, random_state=0)


@pytest.fixture(autouse=True)
def shorten_search(monkeypatch):
    monkeypatch.setattr(tuning, "_VALIDATION_ROWS", 1)
    monkeypatch.setattr(tuning, "_PASS_COUNT", 1)


@pytest.mark.parametrize("estimator_class", [QNNClassifier, ReuploadingClassifier])
def test_default_fit_finds_a_direction_of_low_variance(estimator_class, tmp_path):
    rng = np.random.default_rng(0)
    rows = np.repeat(rng.normal(size=(400, 10)), 2, axis=1) + rng.normal(0, 0.5, (400, 20))
    labels = rows[:, 0] > rows[:, 1]
    model = estimator_class(random_state=0).fit(rows[:200], labels[:200])
    assert model.score(rows[200:], labels[200:]) > 0.85
    assert model.tuned_parameters_["projection"]

    refitted = estimator_class(random_state=0, **model.tuned_parameters_).fit(rows[:200], labels[:200])
    assert refitted.tuned_parameters_ == {}
    np.testing.assert_array_equal(refitted.predict_proba(rows), model.predict_proba(rows))

    save(model, tmp_path / "model.json")
    loaded = load(tmp_path / "model.json", warm_start=True, steps=1)
    np.testing.assert_allclose(loaded.predict_proba(rows), model.predict_proba(rows))
    assert loaded.fit(rows[:200], labels[:200]).loss_history_[-1] <= model.loss_history_[-1] + 1e-12
    assert loaded.tuned_parameters_ == model.tuned_parameters_


def test_given_values_are_kept_and_the_search_runs_no_device_job():
    model = QNNRegressor("angle", layers=1, uploads=1, bandwidth=0.7, random_state=0)
    expected = model.fit(X, y).tuned_parameters_
    assert expected.keys() == {"regularisation"}
    assert model.encoding_.bandwidth == 0.7
    assert model.set_params(shots=2, callback=lambda *_: True).fit(X, y).tuned_parameters_ == expected
    device = Device("fake_manila", budget=1)
    with pytest.raises(BudgetError):
        model.set_params(backend=device).fit(X, y)
    assert device.jobs == 0


@pytest.mark.parametrize(("row_count", "options"), [(99, {}), (100, {"steps": 49}), (100, {"initial_point": [0] * 4})])
def test_search_is_skipped(row_count, options):
    assert ReuploadingClassifier(1, **options).fit(X[:row_count], y[:row_count]).tuned_parameters_ == {}
