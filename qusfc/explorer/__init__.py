"""An interactive comparison of a quantum machine with the classical one, for Jupyter."""

lazy from qusfc.explorer.launcher import explore

__all__ = ["explore"]
