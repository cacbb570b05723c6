"""The machines, and the Qiskit circuits that define them."""
