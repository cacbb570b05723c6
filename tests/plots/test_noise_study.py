import numpy as np
import pytest
from qiskit_aer.noise import NoiseModel, depolarizing_error
from sklearn.svm import SVC

import qusfc
from qusfc import InputError, Noise
from qusfc.ml import QNNClassifier, compare

X = np.random.default_rng(0).normal(size=(160, 2))
Y = X[:, 0] > 0


def build_network(**options):
    return QNNClassifier(qubits=2, layers=1, uploads=1, steps=10, **options)


def build_model(strength):
    model = NoiseModel()
    model.add_all_qubit_quantum_error(depolarizing_error(strength, 1), "ry")
    return model


@pytest.mark.parametrize("refit", [True, False])
def test_accuracy_falls_to_chance_under_a_fully_depolarising_model(refit):
    study = qusfc.study_noise(build_network(), X, Y, [1, 0], noise=build_model, refit=refit, seed=1)
    noiseless, depolarised = study.table.itertuples()
    assert (noiseless.strength, depolarised.strength) == (0, 1)
    assert noiseless.low_95 > depolarised.high_95 > 0.5 > depolarised.low_95
    assert study.baseline.accuracy > 0.9


def test_each_row_equals_the_comparison_under_that_noise_and_is_plotted():
    study = qusfc.study_noise({"$mine": build_network(), "usfc": "usfc"}, X, Y, [0.3], noise="readout", seed=2)
    noisy_network = build_network(noise=Noise(readout_0=0.3, readout_1=0.3), random_state=2)
    expected = compare(X, Y, {"network": noisy_network}, seed=2, baselines=False).scores["network"]
    assert study.table.loc[0, ["accuracy", "low_95", "high_95"]].tolist() == [expected.accuracy, *expected.interval_95]
    baseline, *curves = study.plot().lines
    assert baseline.get_ydata()[0] == study.baseline.accuracy
    assert [curve.get_ydata()[0] for curve in curves] == study.table["accuracy"].tolist()
    assert study._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strengths": [0, 2]}, "depolarising must"),
        ({"strengths": []}, "strengths must"),
        ({"noise": "thermal"}, "unknown noise"),
        ({"models": SVC()}, "must have a noise parameter"),
        ({"models": build_network(noise=Noise(dephasing=0.1))}, "that is None"),
        ({"models": [build_network(), build_network()]}, "repeated names"),
    ],
)
def test_invalid_study_is_rejected(options, message):
    with pytest.raises(InputError, match=message):
        qusfc.study_noise(**{"models": "usfc", "X": X, "y": Y} | options)
