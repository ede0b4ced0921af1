"""Position error, with frames binned by the body's angle to the sensor and by its distance from it."""

from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np

from smadbench.metrics.offsets import collect_samples, compute_residuals
from smadbench.numerics.arrays import Floats, divide_or_nan, fill_nan, nan_mean, vector_dot, vector_norm
from smadbench.pair import NO_TRAJECTORY, Pair
from smadbench.tally import ModelOffsets, Skipped, Stat, Sums, Tally, size

STATS = (size("mpjpe"), size("tracking_error"), Stat("samples", "", 0, sampled=False))
_VIEW_EDGES_DEG = (0, 15, 45, 75, 105, 135, 165, 180)  # from facing the sensor, to either side
_DISTANCE_EDGES_M = (0, 1, 1.5, 2, 2.5, 3, 3.5, 4, 5, 10, 100)
# The sums have one column for each of STATS.
_TRACKING_ERROR_COLUMN = 1
_SAMPLE_COUNT_COLUMN = 2


class Bin(NamedTuple):
    """A range of view angles in degrees, or of distances in metres."""

    quantity: Literal["view", "distance"]
    low: float
    high: float


_VIEW_BINS = {f"view {low:g} to {high:g}°": Bin("view", low, high) for low, high in pairwise(_VIEW_EDGES_DEG)}
_DISTANCE_BINS = {
    f"distance {low:g} to {high:g} m": Bin("distance", low, high) for low, high in pairwise(_DISTANCE_EDGES_M)
}
BINS = _VIEW_BINS | _DISTANCE_BINS  # by part name


def _reduce_sums(sums: Floats) -> Floats:
    """Convert the summed errors and the sample count into ``STATS``."""
    errors, tracking_errors, sample_counts = sums.T
    means = [divide_or_nan(errors, sample_counts), divide_or_nan(tracking_errors, sample_counts)]
    return np.column_stack([*means, sample_counts])


def _add_tracking_errors(samples: Mapping[str, Any], model: ModelOffsets) -> Floats:
    """Add the tracking errors to the sums of each bin of view angle and of distance."""
    frame_errors = np.nansum(compute_residuals(samples, model.offsets), axis=1)
    sums = samples["sums"].copy()
    for part_indices in samples["frame_parts"]:
        sums[:, _TRACKING_ERROR_COLUMN] += np.bincount(part_indices, frame_errors, len(sums))
    return sums


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's tally, with one part for each occupied bin."""
    if not pair.absolute or pair.sensor is None or pair.axes is None:
        yield Skipped(STATS, "the sensor's position is not known" if pair.absolute else NO_TRAJECTORY)
        return
    columns = pair.columns(pair.pooled)
    distances = pair.distances[:, columns]
    frame_sums = [fill_nan(distances).sum(axis=1), np.zeros(len(distances)), (~np.isnan(distances)).sum(axis=1)]
    to_sensor = pair.sensor - nan_mean(pair.truth[:, columns], axis=1)
    forward, left, _ = pair.axes.swapaxes(0, 1)
    view_angles = np.rad2deg(np.arctan2(abs(vector_dot(to_sensor, left)), vector_dot(to_sensor, forward)))
    parts: list[str] = []
    rows = []
    frame_parts = []
    for values, edges, part_names in (
        (view_angles, _VIEW_EDGES_DEG, list(_VIEW_BINS)),
        (vector_norm(to_sensor), _DISTANCE_EDGES_M, list(_DISTANCE_BINS)),
    ):
        bins = np.searchsorted(edges[1:-1], values)
        bin_sums = np.column_stack([np.bincount(bins, column, len(edges) - 1) for column in frame_sums])
        occupied = np.flatnonzero(bin_sums[:, _SAMPLE_COUNT_COLUMN])
        # A frame in an unoccupied bin has no valid sample, so it adds zero to the part that it is clipped to.
        frame_parts.append(len(parts) + np.searchsorted(occupied, bins).clip(0, len(occupied) - 1))
        parts += [part_names[index] for index in occupied]
        rows.append(bin_sums[occupied])
    sums = np.concatenate(rows)
    samples = collect_samples(pair, pair.pooled) | {"sums": sums, "frame_parts": np.array(frame_parts, np.int8)}
    yield Sums(STATS, tuple(parts), sums, _reduce_sums, samples=samples, finalize=_add_tracking_errors)
