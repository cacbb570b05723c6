"""Presents results as text and files: the report of a reproduction, and a study's tables. It computes no statistics."""

lazy from qusfc.report.directory import write_figure_4, write_report
lazy from qusfc.report.summary import summarise_results
lazy from qusfc.report.text import describe_results

__all__ = ["describe_results", "summarise_results", "write_figure_4", "write_report"]
