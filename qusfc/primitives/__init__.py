"""Qiskit's V2 primitives on the native simulators, with or without noise."""

lazy from qusfc.primitives.estimator import Estimator
lazy from qusfc.primitives.sampler import Sampler

__all__ = ["Estimator", "Sampler"]
