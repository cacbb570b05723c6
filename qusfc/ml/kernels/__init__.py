"""Quantum kernels and the support vector machines that use them."""
