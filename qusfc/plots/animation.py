"""An animation of Fig. 3's populations."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from matplotlib.animation import FuncAnimation
from matplotlib.artist import Artist

from qusfc.plots import style
from qusfc.plots.maps import plot_population
from qusfc.studies.paper_results import Trajectory


class NotebookAnimation(FuncAnimation):
    """An animation that plays in a notebook. ``save("name.gif", writer="pillow")`` writes it to a file."""

    def __repr__(self) -> str:
        return "<qusfc animation>"

    def _repr_png_(self) -> bytes:
        """Return an animated PNG. matplotlib's player needs a trusted notebook, and the network for its buttons."""
        with TemporaryDirectory() as directory:
            path = Path(directory, "animation.png")
            self.save(path, writer="pillow", dpi=100)
            return path.read_bytes()


def animate_populations(trajectories: Mapping[str, Trajectory], *, interval: int = 400) -> NotebookAnimation:
    """Animate the agents of one trial of each machine, side by side, at `interval` milliseconds per generation."""
    figure = style.create_figure(height=2.9, width=2.7 * len(trajectories))
    axes = figure.subplots(1, len(trajectories), squeeze=False)[0]
    for ax, trajectory in zip(axes, trajectories.values(), strict=True):
        plot_population(trajectory, 0, ax=ax)

    def draw_frame(frame_index: int) -> list[Artist]:
        for ax, (name, trajectory) in zip(axes, trajectories.items(), strict=True):
            generation = min(frame_index, len(trajectory.fitness) - 1)
            best_fitness = trajectory.fitness[generation].max()
            ax.lines[-1].set_data(*trajectory.preferences[generation].T)
            label = style.format_machine_label(name)
            style.set_title(ax, f"{label}: $n$ = {generation}, best $F$ = {best_fitness:.3f}")
        return []

    # The layout is computed once, or the panels would shift as their titles change.
    draw_frame(0)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    frame_count = max(len(trajectory.fitness) for trajectory in trajectories.values())
    return NotebookAnimation(figure, draw_frame, frame_count, interval=interval)
