"""Compiled numerical routines that do not depend on the rest of the package."""
