"""`gradient_variance` against known variances, and its plot."""

import numpy as np
import pytest
from matplotlib.figure import Figure
from qiskit import QuantumCircuit
from qiskit.circuit.library import real_amplitudes

from qusfc.errors import InputError
from qusfc.ml import gradient_variance
from qusfc.plots import plot_trainability


def test_confidence_intervals_cover_the_variance_of_independent_rotations():
    circuit = real_amplitudes(4, reps=0)
    # Each derivative of a product of n cosines has a variance of 2^−n. One cosine has ½, for one weight in n.
    expected = np.array([1 / 16, 1 / 8])
    tables = [gradient_variance(circuit, samples=200, seed=seed) for seed in range(60)]
    assert 0.88 < np.mean([(table.low < expected) & (expected < table.high) for table in tables]) < 1
    np.testing.assert_allclose(np.mean([table.variance for table in tables], axis=0), expected, rtol=0.04)


def test_local_observable_has_no_barren_plateau_only_at_low_depth():
    table = gradient_variance(qubits=[4, 8], layers=[2, 32], samples=100, seed=0)
    variances = table.set_index(["qubits", "observable", "layers"]).variance
    decay_ratios = variances[4] / variances[8]
    assert decay_ratios["local", 2] < 3
    assert min(decay_ratios["global", 2], decay_ratios["global", 32], decay_ratios["local", 32]) > 8


def test_plot_shows_each_series_and_marks_zero_variances():
    observables = {"X": lambda qubits: "X" * qubits, "constant": lambda qubits: "I" * qubits}
    table = gradient_variance(qubits=[3, 1], layers=1, observables=observables, seed=0)
    ax = Figure().add_subplot()
    assert plot_trainability(table, ax=ax) is ax
    varying, constant, zero_markers = ax.lines
    assert varying.get_ydata().tolist() == table.variance[[2, 0]].tolist()
    assert constant.get_label() == "constant, 1 layer"
    assert len(constant.get_xdata()) == 0
    assert list(zero_markers.get_xdata()) == [1, 3]
    assert plot_trainability(table, "layers").get_xlabel() == "layers"


@pytest.mark.parametrize(
    "options",
    [{"qubits": 60}, {"layers": []}, {"layers": 10**4}, {"observables": "all"}, {"ansatz": QuantumCircuit(2)}],
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError, match=next(iter(options)).removesuffix("s") + "|limit"):
        gradient_variance(**options)
