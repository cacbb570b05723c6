"""The syntax of a number in a table cell, which the reader and the CSV writer share."""

import re

# The decimal mark is a point or a comma, and the minus sign may be U+2212.
NUMBER_PATTERN = re.compile(r"[-+−]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
