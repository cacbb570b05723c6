"""Branching programs: one working qubit or bit, and gates that are each conditioned on one input bit."""
