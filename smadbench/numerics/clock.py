"""Timestamps: the nominal frame interval, dropped frames, and interpolation between frames."""

from functools import partial

import numpy as np

from smadbench.numerics.arrays import Floats, Ints, apply_blockwise

GAP_RATIO = 1.75  # an interval over this many nominal intervals means that frames were dropped
SNAP_FRACTION = 0.01  # of the nominal interval; a query this close to a frame coincides with it
_MAX_INTERVAL_RATIO = 1e9  # keeps the conversion to an integer from overflowing


def estimate_frame_step(times: Floats) -> float:
    """Estimate the nominal frame interval of increasing ``times`` (T,), ignoring gaps; NaN for a single frame."""
    if len(times) < 2:
        return float("nan")
    steps = np.diff(times)
    median_index = (len(steps) - 1) // 2
    median_step = np.partition(steps, median_index)[median_index]
    return float(steps[steps < GAP_RATIO * median_step].mean())  # the mean cancels the rounding of timestamps


def count_lost_frames(times: Floats, step: float) -> Ints:
    """Count the dropped frames (T - 1,) in each interval of ``times`` (T,), given the nominal interval ``step``."""
    ratio = np.minimum(np.diff(times) / step, _MAX_INTERVAL_RATIO)
    return np.where(ratio > GAP_RATIO, np.rint(ratio) - 1, 0).astype(int)


def find_nearest(times: Floats, query_times: Floats) -> Ints:
    """Find the index of the nearest of the increasing ``times`` (T,) for each of ``query_times``."""
    after = np.searchsorted(times, query_times).clip(0, len(times) - 1)
    before = np.maximum(after - 1, 0)
    return np.where(query_times - times[before] < times[after] - query_times, before, after)


def interpolate_frames(times: Floats, values: Floats, query_times: Floats, step: float) -> Floats:
    """Interpolate a signal linearly, but never across a gap.

    Parameters
    ----------
    times
        (T,) increasing seconds.
    values
        (T, ...) samples; NaN where missing.
    query_times
        (N,) seconds.
    step
        The nominal frame interval in seconds.

    Returns
    -------
    Floats
        (N, ...), NaN outside the recording and inside any gap. A query within ``SNAP_FRACTION`` of a step of a
        frame gets that frame's value even if it borders on a gap.
    """
    interpolate_block = partial(_interpolate_block, times, np.ascontiguousarray(values), step=step)
    return apply_blockwise(interpolate_block, query_times, rows=2048)


def _interpolate_block(times: Floats, values: Floats, query_times: Floats, step: float) -> Floats:
    broadcast_shape = (-1,) + (1,) * (values.ndim - 1)
    if len(times) == 1:
        return np.where((abs(query_times - times[0]) < 1e-6).reshape(broadcast_shape), values, np.nan)
    index = np.clip(np.searchsorted(times, query_times) - 1, 0, len(times) - 2)
    elapsed = query_times - times[index]
    interval = times[index + 1] - times[index]
    is_valid = (elapsed >= 0) & (elapsed <= interval) & (interval <= GAP_RATIO * step)
    fraction = np.where(is_valid, elapsed / interval, np.nan)
    previous = values.take(index, axis=0)
    result = values.take(index + 1, axis=0)
    result -= previous
    result *= fraction.reshape(broadcast_shape)
    result += previous
    if not len(query_times):
        return result
    nearest = index + (elapsed > interval / 2)
    snapped = np.flatnonzero(abs(query_times - times[nearest]) <= SNAP_FRACTION * step)
    snapped = snapped[np.isnan(result.reshape(len(query_times), -1).sum(axis=1)[snapped])]
    result[snapped] = np.where(np.isnan(result[snapped]), values[nearest[snapped]], result[snapped])
    return result
