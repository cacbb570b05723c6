import io
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pytest
from PIL import Image
from qiskit.quantum_info import DensityMatrix, Pauli
from reference import bind_gate_parameters

import qusfc
from qusfc import InputError, Machine, plots
from qusfc.tables.display import format_summary_html


@pytest.fixture(scope="module")
def shared_explorer():
    return qusfc.explore()


@pytest.fixture
def explorer(shared_explorer):
    """The module's explorer, whose controls are reset after the test."""
    initial_values = {control: control.value for control in shared_explorer.controls.values()}
    yield shared_explorer
    for control, value in initial_values.items():
        control.value = value


def test_every_control_redraws_and_resetting_it_restores_the_image():
    rc_params = dict(matplotlib.rcParams)
    explorer = qusfc.explore()
    initial_image = bytes(explorer.picture.value)
    values = dict(
        rule="target-independent", delta=0.5, dephasing=0.5, target_0=1, target_1=0.5, bounds="clip", agents=3
    )
    values |= dict(weight=0, crossover=0.1, tolerance=0.1, seed=2, p_0=0, p_1=1)
    assert values.keys() == explorer.controls.keys()
    for name, control in explorer.controls.items():
        initial_value = control.value
        control.value = values[name]
        assert bytes(explorer.picture.value) != initial_image, name
        control.value = initial_value
        assert bytes(explorer.picture.value) == initial_image, name
    assert "speed-up in generations" in explorer.summary.value
    explorer.controls["target_0"].value = 0.5
    assert explorer.summary.value.count("unreachable") == 1
    assert dict(matplotlib.rcParams) == rc_params


def test_missing_extra_error_includes_the_install_command():
    program = "import sys, qusfc; sys.modules['ipywidgets'] = None; qusfc.explore()"
    process = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=200)
    assert re.search('InputError: .* ipywidgets, from the "notebook" extra', process.stderr)
    assert 'pip install ".[notebook]"' in process.stderr


def test_bloch_vectors_match_the_qiskit_circuit():
    machine = Machine(2, "free", 0.3)
    preferences, phases = np.random.default_rng(1).random((2, 4))
    vectors = qusfc.bloch_vectors(machine, preferences, 3, phases)
    for x, step in ((0, 1), (1, 2), (3, 4)):
        state = DensityMatrix(bind_gate_parameters(machine.circuit(x, measure=False), preferences, phases))
        assert vectors[step] == pytest.approx([state.expectation_value(Pauli(axis)).real for axis in "XYZ"])
    ax = plots.plot_bloch(vectors)
    assert len(ax.lines[-2].get_xdata()) == 5
    assert Image.open(io.BytesIO(ax._repr_png_())).format == "PNG"


def test_animation_has_one_frame_per_generation(tmp_path):
    result = qusfc.learn("00", backend="native", trials=5, history=True, tolerance=0.03, seed=1)
    trajectory = qusfc.median_trajectory(result)
    plots.animate_populations({"quantum": trajectory}).save(tmp_path / "a.gif", writer="pillow", dpi=40)
    assert Image.open(tmp_path / "a.gif").n_frames == np.median(result.generations) + 1 > 1
    with pytest.raises(InputError, match="history=True"):
        qusfc.median_trajectory(qusfc.learn("00", backend="native", seed=1))


def test_machines_results_and_estimates_display_as_tables():
    result = qusfc.learn("01", backend="native", trials=9, seed=1)
    objects_by_text = {
        "quantum, 1 bit": Machine(),
        f"{result.converged.sum()} of 9 to F": result,
        f"{result.mean_generations:.2f}": result.tally,
        f"{result.mean_generations:.4g}": result.tally.mean_generations(),
        "0.0%": qusfc.speedup(result, over=result),
        "preferences": result.learned(),
        "fake_manila": qusfc.dry_run(qusfc.learn, "00", backend="fake_manila", tolerance=0.2, seed=1),
    }
    for text, displayed_object in objects_by_text.items():
        assert displayed_object._repr_html_().startswith("<table")
        assert text in displayed_object._repr_html_()
    assert "<script>" not in format_summary_html([("<script>", "<script>")])


@pytest.mark.parametrize(
    ("values", "expected_text"),
    [({"target_0": 0.5, "target_1": 0.5}, "No speed-up is defined"), ({"dephasing": 1}, "machines are identical")],
)
def test_explorer_omits_an_undefined_speedup(explorer, values, expected_text):
    for name, value in values.items():
        explorer.controls[name].value = value
    assert expected_text in explorer.summary.value
    assert "speed-up in generations" not in explorer.summary.value


def test_every_control_has_a_descriptive_label(explorer):
    for name, control in explorer.controls.items():
        assert re.match("[a-z]{5}", control.description), name
