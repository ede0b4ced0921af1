"""Finds the gaps that a file writes as numbers: zeros, or a sentinel such as -9999."""

import re
from collections.abc import Collection
from typing import Literal

import numpy as np

from smadbench.errors import format_count
from smadbench.numerics.arrays import Bools, Floats, Ints, find_runs, nan_median, vector_norm

_BLOCK_SIZE = 1 << 15  # values that stay in the processor's cache
_MIN_SENTINEL = 999
_MIN_NINES_FRACTION = 0.89  # just under .9, which single precision may round down
_SENTINEL_DIGITS = re.compile(r"9{3,}(\.9+)?")
_INTEGER_LIMITS = (32767, 32768, 65535)  # of 16 bits
_MIN_JUMP_STEPS = 10  # a coordinate that really passes through a sentinel's value arrives in ordinary steps
_MIN_JUMP_FRACTION = 0.05  # of the sentinel's magnitude: 50 mm at 999 mm, which is above any tracker's jitter
_MAX_CROSSING_STEPS = 3  # a point that moves through the origin is within this many median steps of it


def mask_sentinels(points: Floats) -> tuple[int, list[float]]:
    """Set the samples that hold a missing-value code to NaN.

    A code is a coordinate such as -9999 that is discontinuous with its track, or a point with one round
    value on all axes (-1, or 10000). Any other value stays, however far off: it is a tracking error.

    Parameters
    ----------
    points
        Positions (T, J, 3) in the file's unit, modified in place.

    Returns
    -------
    tuple[int, list[float]]
        The number of samples that were set to NaN, and the codes that they held.
    """
    rows, columns, axes = _find_candidates(points)
    if not len(rows):
        return 0, []
    values = points[rows, columns, axes]
    is_code = (points[rows, columns] == values[:, None]).all(axis=1)
    sentinels = [value for value in np.unique(values).tolist() if _is_sentinel(abs(value))]
    is_sentinel = np.isin(values, sentinels)
    # Most candidates in millimetres are a track passing through 999, as the preceding frame shows.
    steps = abs(points[rows - 1, columns, axes] - values)
    is_ambiguous = is_sentinel & ~((steps > 0) & (steps < _MIN_JUMP_FRACTION * abs(values)))
    for column, axis in set(zip(columns[is_ambiguous].tolist(), axes[is_ambiguous].tolist())):
        in_track = is_sentinel & (columns == column) & (axes == axis)
        is_code[in_track] = _find_discontinuities(points[:, column, axis], rows[in_track])
    points[rows[is_code], columns[is_code]] = np.nan
    sample_count = len(np.unique(rows[is_code] * points.shape[1] + columns[is_code]))
    return sample_count, np.unique(values[is_code]).tolist()


def _find_candidates(points: Floats) -> tuple[Ints, Ints, Ints]:
    """Return the indices in ``points`` (T, J, 3) of a superset of the codes, in one pass in memory order."""
    axis_order = np.argsort(points.strides)[::-1]
    stored = points.transpose(axis_order.tolist())
    values = stored.ravel()
    flat_indices = [np.empty(0, int)]
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        magnitudes = abs(block)
        is_in_range = (magnitudes >= _MIN_SENTINEL) ^ (magnitudes >= _MIN_SENTINEL + 1)
        is_in_range |= magnitudes >= 10 * _MIN_SENTINEL
        is_in_range |= block == -1
        flat_indices.append(start + np.flatnonzero(is_in_range))
    indices = np.concatenate(flat_indices)
    selected = abs(values[indices])
    remainders = selected % 1000
    is_candidate = (remainders == _MIN_SENTINEL) | (remainders > _MIN_SENTINEL + _MIN_NINES_FRACTION)
    is_candidate |= remainders == 0
    for magnitude in (1, *_INTEGER_LIMITS):
        is_candidate |= selected == magnitude
    stored_indices = np.unravel_index(indices[is_candidate], stored.shape)
    rows, columns, axes = (stored_indices[axis] for axis in np.argsort(axis_order))
    return rows, columns, axes


def _is_sentinel(magnitude: float) -> bool:
    """Return whether ``magnitude`` is a 16-bit limit, or has only nines in single or double precision."""
    spellings = (f"{magnitude:.{digit_count}g}" for digit_count in (7, 15))
    return magnitude in _INTEGER_LIMITS or any(map(_SENTINEL_DIGITS.fullmatch, spellings))


def _find_discontinuities(track: Floats, candidate_rows: Ints) -> Bools:
    """Mark the ``candidate_rows`` of a coordinate's ``track`` (T) that are far from both adjacent measurements."""
    is_measured = np.isfinite(track)
    is_measured[candidate_rows] = False
    measured_rows = np.flatnonzero(is_measured)
    if len(measured_rows) < 2:
        return np.ones(len(candidate_rows), bool)
    measured = track[measured_rows]
    candidates = track[candidate_rows]
    following = np.searchsorted(measured_rows, candidate_rows)
    neighbours = measured[np.clip([following - 1, following], 0, len(measured) - 1)]
    jumps = abs(neighbours - candidates).min(axis=0)
    median_step = np.median(abs(np.diff(measured)))
    return jumps > np.maximum(_MIN_JUMP_STEPS * median_step, _MIN_JUMP_FRACTION * abs(candidates))


def format_zero_sample_note(sample_count: int) -> str:
    """Format the note that ``sample_count`` samples at the origin were masked."""
    return f"{format_count(sample_count, 'sample')} at exactly 0, 0, 0 taken as missing"


def mask_zeros(points: Floats, limb_columns: Collection[int]) -> int:
    """Set the samples that are gaps written as 0, 0, 0 to NaN.

    A zero is real where the point moves through it, or stays there throughout as the origin of the other points.

    Parameters
    ----------
    points
        Positions (T, J, 3) in the file's unit, modified in place.
    limb_columns
        The indices of the points on a limb, which are never the origin.

    Returns
    -------
    int
        The number of samples that were set to NaN.
    """
    is_zero = points[..., 0] == 0
    memory_order: Literal["C", "F"] = "F" if is_zero.flags.f_contiguous else "C"  # a text table is stored by column
    indices = np.unravel_index(np.flatnonzero(is_zero.ravel(memory_order)), is_zero.shape, order=memory_order)
    is_zero[indices] = ~points[indices].any(axis=1)
    if not is_zero.any():
        return 0
    is_gap = np.zeros_like(is_zero)
    for column in np.flatnonzero(is_zero.any(axis=0)):
        track = np.where(is_zero[:, column, None], np.nan, points[:, column])
        distances = np.pad(vector_norm(track), 1, constant_values=np.nan)  # frame i is at index i + 1
        if np.isnan(distances).all():
            is_gap[:, column] = is_zero[:, column] & (column in limb_columns)
            continue
        max_distance = _MAX_CROSSING_STEPS * nan_median(vector_norm(np.diff(track, axis=0)))
        for start, stop in find_runs(is_zero[:, column]):
            is_crossing = stop - start == 1 and np.fmax(distances[start], distances[stop + 1]) <= max_distance
            is_gap[start:stop, column] = not is_crossing
    if points.shape[1] > 1:  # a frame of only zeros holds no person
        is_gap |= is_zero & (is_zero | np.isnan(points[..., 0])).all(axis=1, keepdims=True)
    points[is_gap] = np.nan
    return int(is_gap.sum())
