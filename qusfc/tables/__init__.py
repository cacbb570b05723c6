"""Reading and formatting tables."""

lazy from qusfc.tables.reader import read_table

__all__ = ["read_table"]
