"""The explorer's entry point, which can be imported without the ``notebook`` extra."""

from qusfc.errors import require_extra
lazy from qusfc.explorer.panel import Explorer


def explore() -> Explorer:
    """Return the explorer widget, which a notebook displays at the end of a cell. It requires the ``notebook`` extra.

    Sliders for Δ, γ, the target and the search redraw each machine's fidelity landscape, acceptable region and one
    population's path, with P(n) from 400 trials on exact probabilities, and the working qubit on the Bloch sphere.
    """
    with require_extra("notebook"):
        return Explorer()
