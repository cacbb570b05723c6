"""The intermediate representation of general circuits: lowered gates, parameter expressions and observables."""
