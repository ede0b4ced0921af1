"""Small array helpers in which NaN means missing."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Bools = NDArray[np.bool_]
Ints = NDArray[np.integer[Any]]


def apply_blockwise(function: Callable[..., Any], *arrays: NDArray[Any], rows: int = 1024) -> Any:
    """Apply a row-wise function in blocks that fit in the processor's cache.

    Parameters
    ----------
    function
        Maps blocks (N, ...) of the arrays to a block (N, ...), treating each row independently.
    *arrays
        Each (T, ...).
    rows
        The number of rows in a block.
    """
    first_block = function(*(array[:rows] for array in arrays))
    length = len(arrays[0])
    if length <= rows:
        return first_block
    result = np.empty_like(first_block, shape=(length, *first_block.shape[1:]))
    result[:rows] = first_block
    for start in range(rows, length, rows):
        result[start : start + rows] = function(*(array[start : start + rows] for array in arrays))
    return result


def vector_dot(a: Floats, b: Floats) -> Floats:
    """Compute dot products along the last axis."""
    return np.einsum("...i,...i->...", a, b)


def vector_norm(vectors: Floats) -> Floats:
    """Compute Euclidean norms along the last axis."""
    return np.sqrt(vector_dot(vectors, vectors))


def divide_or_nan(a: Floats, b: Floats | Ints | float) -> Floats:
    """Return ``a / b``, with NaN where ``b`` is zero."""
    return a / np.where(b == 0, np.nan, b)


def normalize_vectors(vectors: Floats) -> Floats:
    """Scale vectors to unit length along the last axis; NaN for a zero vector."""
    return divide_or_nan(vectors, vector_norm(vectors)[..., None])


def reject_direction(vectors: Floats, direction: Floats) -> Floats:
    """Return the component of ``vectors`` that is perpendicular to the unit vectors ``direction``."""
    return vectors - vector_dot(vectors, direction)[..., None] * direction


def is_present(positions: Floats) -> Bools:
    """Return the mask (...) of the points in ``positions`` (..., 3) that are not NaN."""
    return ~np.isnan(positions[..., 0])


def fill_nan(values: Floats, value: float = 0.0) -> Floats:
    """Return a copy with ``value`` in place of NaN."""
    return np.where(np.isnan(values), value, values)


def nan_mean(values: Floats, axis: int = 0) -> Floats:
    """Compute the mean along ``axis``, ignoring NaN. An all-NaN slice gives NaN without a warning."""
    return divide_or_nan(fill_nan(values).sum(axis), (~np.isnan(values)).sum(axis))


def nan_median(values: Floats) -> Floats:
    """Compute the median along the first axis, ignoring NaN. An all-NaN slice gives NaN without a warning."""
    if not len(values):
        return np.full(values.shape[1:], np.nan)
    ordered = np.sort(values, axis=0)
    if not np.isnan(ordered[-1]).any():
        return (ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2
    count = (~np.isnan(values)).sum(axis=0, keepdims=True)
    low = np.take_along_axis(ordered, np.maximum(count - 1, 0) // 2, axis=0)
    return (low + np.take_along_axis(ordered, count // 2, axis=0))[0] / 2


def median_of_five(a: Floats, b: Floats, c: Floats, d: Floats, e: Floats) -> Floats:
    """Compute the element-wise median of five arrays with a sorting network, whose comparisons skip NaN."""
    low = np.fmax(np.fmin(a, b), np.fmin(c, d))
    high = np.fmin(np.fmax(a, b), np.fmax(c, d))
    return np.fmax(np.fmin(low, high), np.fmin(np.fmax(low, high), e))


def select_spaced_indices(length: int, max_count: int) -> Ints:
    """Select at most ``max_count`` indices, evenly spaced over ``range(length)``."""
    return np.arange(length) if length <= max_count else np.linspace(0, length - 1, max_count).round().astype(int)


def take_columns(values: Floats, columns: list[int]) -> Floats:
    """Select ``columns`` of ``values`` (T, J, ...), without a copy if they are all columns in order."""
    return values if columns == list(range(values.shape[1])) else values.take(columns, axis=1)


def find_runs(flags: Bools) -> Ints:
    """Find the start and stop index (N, 2) of each run of True in ``flags`` (T,)."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def interpolate_gaps(values: Floats) -> Floats:
    """Fill the NaN in ``values`` (T, ...) linearly by row index, repeating the nearest value at either end."""
    if not np.isnan(values).any():
        return values
    columns = values.reshape(len(values), -1).copy()
    rows = np.arange(len(values))
    for column in columns.T:
        is_gap = np.isnan(column)
        if is_gap.any() and not is_gap.all():
            column[is_gap] = np.interp(rows[is_gap], rows[~is_gap], column[~is_gap])
    return columns.reshape(values.shape)
