"""The `native` backend: simulators compiled with numba."""
