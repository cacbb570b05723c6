"""The size limit of noisy simulation, which the backend checks without importing the simulator."""

# One row's state then takes 134 MB.
MAX_NOISY_QUBITS = 12
