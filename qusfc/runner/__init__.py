"""Runs trials in chunks, on executors, and saves them in the result store."""
