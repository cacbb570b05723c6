from dataclasses import replace

import pytest

from qusfc.report.figure_4 import describe_figure_4
from qusfc.report.page import render_figure_4_page
from qusfc.report.summary import summarise_figure_4
from qusfc.studies.figure_4 import run_figure_4


@pytest.fixture(scope="module")
def emulated_results():
    return run_figure_4(1, backend="fake_manila", trials=2, simulation_trials=20)


def render_texts(results):
    """Return the terminal report, the summary's caveat and the page, with whitespace normalised."""
    texts = [
        describe_figure_4(results),
        summarise_figure_4(results)["caveat"],
        render_figure_4_page(results, {"fig4": b""}),
    ]
    return [" ".join(text.split()) for text in texts]


def test_emulated_run_is_labelled_as_emulation(emulated_results):
    for text in render_texts(emulated_results):
        assert "emulation with the calibration data of fake_manila" in text
        assert "nothing has run on a real IBM device" in text
        assert "reduced run" in text


def test_hardware_run_is_not_labelled_as_simulated_or_free(emulated_results):
    experiment = {
        name: performance._replace(tally=replace(performance.tally, false_accepts=None))
        for name, performance in emulated_results.experiment.items()
    }
    hardware_results = replace(emulated_results, kind="real", backend="ibm_<b>", experiment=experiment)
    terminal, caveat, page = render_texts(hardware_results)
    assert not any("nothing has run" in text or "nothing was spent" in text for text in (terminal, caveat, page))
    assert "false accepts unknown" in terminal
    assert summarise_figure_4(hardware_results)["false_accepts"] is None
    assert "ibm_&lt;b&gt;" in page
    assert "ibm_<b>" not in page


def test_run_without_converged_trials_is_reported():
    results = run_figure_4(1, backend="native", trials=2, shots=None, tolerance=1e-9, max_generations=0)
    terminal, _, page = render_texts(results)
    assert "0 of 8 trials" in terminal
    assert "0 of 8 trials" in page
    assert summarise_figure_4(results)["fig4"]["native"]["delta_0"]["speedup"]["value"] is None
