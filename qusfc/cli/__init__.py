"""The `qusfc` command."""
