"""The explorer's widgets."""

import math
from typing import Any

import ipywidgets as widgets
import numpy as np

from qusfc.backends.native.bloch import bloch_vectors
from qusfc.explorer.canvas import Canvas
from qusfc.learning.settings import BOUNDS, Settings
from qusfc.learning.speedup import UndefinedSpeedupError, speedup
from qusfc.machines.machine import Machine
from qusfc.studies.exploration import ExplorerData, compute_explorer_data
from qusfc.tables.display import format_summary_html
from qusfc.targets.target import Target

_CONTROL_STYLE = {"style": {"description_width": "135px"}, "layout": {"width": "345px"}}
_SETTING_NAMES = ("bounds", "agents", "weight", "crossover", "tolerance")
_TOLERANCES = (0.001, 0.003, 0.01, 0.03, 0.1)


class Explorer(widgets.VBox):
    """Shows the fidelity landscapes with their acceptable regions and one trial's agents, P(n), and the Bloch sphere.

    Attributes:
        controls: The sliders and menus, by name. Setting a control's `value` redraws the explorer.
        picture: The widget that shows the plots.
        summary: The widget that shows the statistics.
    """

    def __init__(self) -> None:
        columns = _create_controls()
        self.controls = {name: control for column in columns.values() for name, control in column.items()}
        self.picture = widgets.Image(format="png", layout={"max_width": "1000px"})
        self.summary = widgets.HTML()
        boxes = [widgets.VBox([widgets.Label(title), *column.values()]) for title, column in columns.items()]
        super().__init__([widgets.HBox(boxes, layout={"flex_flow": "row wrap"}), self.picture, self.summary])
        self._canvas = Canvas()
        for control in self.controls.values():
            control.observe(self._update_outputs, "value")
        self._update_outputs()

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        """Return the widget's MIME bundle, with a static image for viewers that do not support widgets."""
        fallback = {"image/png": bytes(self.picture.value), "text/plain": "<qusfc explorer>"}
        return super()._repr_mimebundle_(**options) | fallback

    def _update_outputs(self, _change: object = None) -> None:
        values = {name: control.value for name, control in self.controls.items()}
        is_phase_fixed = values["rule"] == "fixed"
        self.controls["delta"].disabled = not is_phase_fixed
        phase = math.pi * values["delta"] if is_phase_fixed else "ti"
        machines = {"quantum": Machine(1, phase, values["dephasing"]), "classical": Machine.classical()}
        settings = Settings(**{name: values[name] for name in _SETTING_NAMES})
        target = Target.of([values["target_0"], values["target_1"]])
        probe_preferences = [values["p_0"], values["p_1"]]

        # The seeds differ, since the speed-up's interval assumes independent samples.
        results = {
            name: compute_explorer_data(target, machine, settings, 2 * values["seed"] + index)
            for index, (name, machine) in enumerate(machines.items())
        }
        vectors = {name: bloch_vectors(machine, probe_preferences, 1) for name, machine in machines.items()}
        self.picture.value = self._canvas.render_png(results, vectors, probe_preferences, settings.threshold)
        rows = [(name, _describe_result(result, vectors[name])) for name, result in results.items()]
        rows.append(("comparison", _describe_speedup(machines["quantum"], results["quantum"], results["classical"])))
        self.summary.value = format_summary_html(rows)


def _create_controls() -> dict[str, dict[str, widgets.ValueWidget]]:
    """Return the controls by column title and name."""
    return {
        "Machine and target": {
            "rule": widgets.Dropdown(options=["fixed", "target-independent"], description="phases", **_CONTROL_STYLE),
            "delta": _create_slider("phase difference Δ/π", 0, low=0, high=2, step=0.05),
            "dephasing": _create_slider("dephasing γ", 0, low=0, high=1, step=0.05),
            "target_0": _create_slider("target Pr(1|x=0)", 0, low=0, high=1, step=0.05),
            "target_1": _create_slider("target Pr(1|x=1)", 0, low=0, high=1, step=0.05),
        },
        "Differential evolution": {
            "bounds": widgets.Dropdown(options=BOUNDS, description="bounds rule", **_CONTROL_STYLE),
            "agents": _create_slider("agents M", Settings.agents, low=3, high=30, step=1),
            "weight": _create_slider("differential weight W", Settings.weight, low=0, high=2, step=0.05),
            "crossover": _create_slider("crossover rate Cr", Settings.crossover, low=0, high=1, step=0.05),
            "tolerance": widgets.SelectionSlider(
                options=_TOLERANCES, value=Settings.tolerance, description="tolerance ε", **_CONTROL_STYLE
            ),
        },
        "Seed, and the preferences at ×": {
            "seed": _create_slider("random seed", 1, low=1, high=50, step=1),
            "p_0": _create_slider("preference p₀", 0.7, low=0, high=1, step=0.01),
            "p_1": _create_slider("preference p₁", 0.7, low=0, high=1, step=0.01),
        },
    }


def _create_slider(label: str, value: float, *, low: float, high: float, step: float) -> widgets.ValueWidget:
    slider_class = widgets.IntSlider if step == 1 else widgets.FloatSlider
    return slider_class(value, min=low, max=high, step=step, description=label, **_CONTROL_STYLE)


def _describe_speedup(machine: Machine, quantum: ExplorerData, classical: ExplorerData) -> str:
    if machine.is_classical:
        return "At γ = 1 the two machines are identical."
    try:
        return repr(speedup(quantum.tally, over=classical.tally))
    except UndefinedSpeedupError:
        return "No speed-up is defined: too many trials fail, or most converge in generation 0."


def _describe_result(result: ExplorerData, vectors: np.ndarray) -> str:
    """Summarise one machine. `vectors` are its Bloch vectors for x = 1 at the probe's preferences: [steps, 3]."""
    tally = result.tally
    probability = abs(1 - vectors[-1, 2]) / 2
    probe_text = f"At ×, Pr(1|x=1) = {probability:.3f}."
    if not tally.trials:
        return f"The target is unreachable: the maximum fidelity is about {result.landscape.max():.3f}. {probe_text}"
    return (
        f"Mean generations {tally.mean_generations():.1f}; {tally.failures} of {tally.trials} trials failed. "
        f"Acceptable region about {100 * result.region_fraction:.2g}%. {probe_text}"
    )
