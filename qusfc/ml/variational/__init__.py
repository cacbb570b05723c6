"""Variational models: quantum neural networks and data re-uploading."""
