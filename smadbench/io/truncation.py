"""Distinguishes a truncated last cell from a complete one without a line terminator."""

import re
from collections.abc import Sequence
from itertools import pairwise
from statistics import median

_DECIMAL = re.compile(r"[-+]?\d*(?:[.,](?P<fraction>\d*))?(?:[eE][-+]?\d+)?")
_MIN_PRECEDING_CELLS = 2  # one cell shows neither a number format nor a step size
_STEP_MARGIN = 3  # a real step seldom exceeds the largest preceding one by this factor


def is_truncated_cell(cell: str, preceding_cells: Sequence[str]) -> bool:
    """Return whether ``cell``, in which a file ends without a line terminator, is a truncated value.

    Parameters
    ----------
    cell
        The last cell of the file.
    preceding_cells
        The cells above it in the same column, in file order.

    Returns
    -------
    bool
        True if it has fewer decimals than every cell above, or is both shorter than their median and discontinuous.
        A truncation that is not detected changes the value by no more than the column's steps.
    """
    if len(preceding_cells) < _MIN_PRECEDING_CELLS or cell in preceding_cells[-1:]:
        return False
    if cell.count(" ") < min(other.count(" ") for other in preceding_cells):  # a cell of "x y z"
        return True
    token = cell.rpartition(" ")[2]
    preceding_tokens = [other.rpartition(" ")[2] for other in preceding_cells]
    number = _parse_decimal(token)
    if number is None:
        is_prefix = any(other.startswith(token) for other in preceding_tokens)
        is_partial_number = re.fullmatch(r"[-+]|[-+]?[\d.,]+[eE][-+]?", token) is not None
        return token not in preceding_tokens and (is_prefix or is_partial_number)
    preceding_numbers = [parsed for other in preceding_tokens if (parsed := _parse_decimal(other))]
    if len(preceding_numbers) < _MIN_PRECEDING_CELLS:
        return False
    value, decimal_count = number
    values, decimal_counts = zip(*preceding_numbers, strict=True)
    if decimal_count < min(decimal_counts):
        return True
    is_short = len(token) < median(len(other) for other in preceding_tokens if other)
    max_step = max(abs(after - before) for before, after in pairwise(values))
    return is_short and abs(value - values[-1]) > _STEP_MARGIN * max_step


def _parse_decimal(token: str) -> tuple[float, int] | None:
    """Return the value of ``token`` and its count of decimals, or None if it is not a number."""
    match = _DECIMAL.fullmatch(token)
    try:
        return (float(token.replace(",", ".")), len(match["fraction"] or "")) if match else None
    except ValueError:
        return None
