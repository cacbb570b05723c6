"""Transformers and validation for features and labels."""
