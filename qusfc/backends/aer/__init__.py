"""The backends that run on Qiskit Aer."""
