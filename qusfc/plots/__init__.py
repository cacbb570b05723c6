"""Plots of computed results.

The `plot_` functions draw on `ax`, or on a new figure if it is None, and return the axes. The `figure_` functions
compose whole figures from them. No function uses pyplot or modifies matplotlib's global settings.
"""

from qusfc.plots.advantage import figure_advantage, plot_advantage, plot_advantage_dephasing
from qusfc.plots.animation import animate_populations
from qusfc.plots.bloch_sphere import plot_bloch
from qusfc.plots.boundaries import figure_boundaries, plot_boundary
from qusfc.plots.figures import figure_3, figure_4, figure_5, figure_7, figure_learning
from qusfc.plots.maps import plot_grid_failures, plot_grid_generations, plot_landscape, plot_population
from qusfc.plots.scaling import figure_scaling, plot_scaling
from qusfc.plots.series import plot_dephasing, plot_fidelity, plot_learning_probability, plot_mean_generations
from qusfc.plots.sweeps import figure_sweep, plot_sweep
from qusfc.plots.trainability import plot_trainability

__all__ = [
    "animate_populations",
    "figure_3",
    "figure_4",
    "figure_5",
    "figure_7",
    "figure_advantage",
    "figure_boundaries",
    "figure_learning",
    "figure_scaling",
    "figure_sweep",
    "plot_advantage",
    "plot_advantage_dephasing",
    "plot_bloch",
    "plot_boundary",
    "plot_dephasing",
    "plot_fidelity",
    "plot_grid_failures",
    "plot_grid_generations",
    "plot_landscape",
    "plot_learning_probability",
    "plot_mean_generations",
    "plot_population",
    "plot_scaling",
    "plot_sweep",
    "plot_trainability",
]
