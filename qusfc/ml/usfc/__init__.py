"""The one-qubit classifier and the search for its gates."""
