"""The density-matrix simulator for noisy circuits.

A state of n qubits is held as its 4^n Pauli expectations, which are real. The index has one base-4 digit for each
qubit: 0 to 3 for I, X, Y and Z. Gates and channels are then real matrices (Pauli transfer matrices), and an
expectation is a single entry.
"""
