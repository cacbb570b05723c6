"""Noise descriptions, and readout error."""
