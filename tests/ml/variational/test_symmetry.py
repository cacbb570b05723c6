import numpy as np
from qiskit.circuit.library import real_amplitudes, z_feature_map

from qusfc.ml import QNNClassifier, load, save


def test_real_ansatz_after_phase_gates_separates_a_row_from_its_reflection(tmp_path):
    X = np.random.default_rng(0).normal(size=(60, 2))
    y = X.sum(axis=1) > 0
    model = QNNClassifier(z_feature_map(2, reps=1), real_amplitudes(2), random_state=0).fit(X, y)
    assert model.score(X, y) > 0.9
    save(model, tmp_path / "model.json")
    assert np.array_equal(load(tmp_path / "model.json").predict_proba(X), model.predict_proba(X))
