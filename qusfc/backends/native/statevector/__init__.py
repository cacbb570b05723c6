"""The statevector simulator for general circuits."""
