"""`study_noise`: the accuracy of classifiers against the strength of noise, as a table and a plot."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from qusfc.ml.benchmark.noise_scores import BASELINE_NAME, NoiseFamily, score_under_noise
from qusfc.ml.benchmark.scoring import Score
from qusfc.plots import style


@dataclass(frozen=True, eq=False, repr=False)
class NoiseStudy:
    """The result of `study_noise`. It prints as its table, and a notebook displays its plot.

    Attributes:
        table: The `accuracy` of each `model` at each `strength`, with its Wilson interval, `low_95` to `high_95`.
        baseline: The score of a classical SVC on the same split.
        strength_label: What the strength measures.
    """

    table: pd.DataFrame
    baseline: Score
    strength_label: str

    def plot(self, ax: Axes | None = None) -> Axes:
        """Plot each model's accuracy and interval against the strength, beside the classical baseline."""
        if ax is None:
            ax = style.create_axes(height=3, width=5.5)
        style.prepare_axes(ax, self.strength_label, "held-out accuracy, with 95% interval")
        ax.axhline(
            self.baseline.accuracy, color=style.BLACK, linewidth=0.8, linestyle="--", label=f"classical {BASELINE_NAME}"
        )
        for (name, rows), colour in zip(self.table.groupby("model", sort=False), cycle(style.CATEGORY_COLOURS)):
            label = style.escape_mathtext(str(name))
            ax.plot(rows["strength"], rows["accuracy"], "o-", color=colour, linewidth=1, markersize=3, label=label)
            ax.fill_between(rows["strength"], rows["low_95"], rows["high_95"], color=colour, alpha=0.15, linewidth=0)
        style.add_legend(ax, loc="upper left", bbox_to_anchor=(1, 1))
        return ax

    def _repr_png_(self) -> bytes:
        return self.plot()._repr_png_()  # type: ignore[attr-defined]

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4g}".format)
        return f"{table}\nclassical {BASELINE_NAME}: {self.baseline.accuracy:.4g}"


def study_noise(
    models: str | BaseEstimator | Iterable[str] | Mapping[str, str | BaseEstimator],
    X: ArrayLike,
    y: ArrayLike,
    strengths: ArrayLike = (0, 0.01, 0.02, 0.05, 0.1),
    *,
    noise: NoiseFamily = "depolarising",
    refit: bool = True,
    shots: int | None = None,
    test: tuple[ArrayLike, ArrayLike] | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> NoiseStudy:
    """Measure the held-out accuracy of classifiers at each strength of noise.

    Every strength has the same split and the same initial weights. The intervals allow for the number of test rows,
    not for other splits or seeds.

    Args:
        models: A classifier, a name as in `qusfc.ml.compare`, several of them, or a dict from names to them.
        X, y: The inputs, [rows, columns], and their labels. A quarter are held out, unless `test` is given.
        strengths: The strengths of the noise.
        noise: ``"depolarising"``, ``"two_qubit_depolarising"``, ``"dephasing"``, ``"readout"``, or a function from
            a strength to a `Noise` or an Aer `NoiseModel`.
        refit: Whether to train under each noise. Otherwise each model is trained once, without noise.
        shots: The shots of each circuit, for all the models. Exact values hide noise that only shrinks a signal.
        test: The test inputs and labels.
        seed: Seeds the split, and each model whose `random_state` is None.
        progress: Whether to show a progress bar.

    Example:
        >>> study = study_noise("usfc", [[0], [1]] * 20, ["off", "on"] * 20, [0, 0.1], shots=100, seed=1)
        >>> study.table["accuracy"].tolist()
        [1.0, 1.0]
    """
    table, baseline = score_under_noise(
        models, X, y, strengths, noise=noise, refit=refit, shots=shots, test=test, seed=seed, progress=progress
    )
    return NoiseStudy(table, baseline, noise if isinstance(noise, str) else "noise strength")
