"""Backends: they compile a circuit once, and evaluate batches of parameter vectors."""
