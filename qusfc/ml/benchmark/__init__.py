"""Fitting, scoring and comparing models on a user's table."""
