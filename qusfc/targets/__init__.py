"""Targets: the table Pr(1|x) that a machine learns, and its input formats."""
