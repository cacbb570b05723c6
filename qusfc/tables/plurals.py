"""Counts with their nouns, for messages and summaries."""


def format_quantity(count: int, noun: str) -> str:
    """Return `count` and `noun`, which gets an s unless `count` is 1.

    >>> format_quantity(1, "job"), format_quantity(1200, "false accept")
    ('1 job', '1,200 false accepts')
    """
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"
