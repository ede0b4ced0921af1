"""The square bounding box of a person, estimated robustly from keypoints that include outliers."""

import numpy as np

from smadbench.numerics.arrays import Floats, divide_or_nan

MIN_KEYPOINT_COUNT = 6  # a frame with fewer is taken to show no person
BOX_MARGIN = 1.2  # compensates for the trimmed outermost keypoints


def _compute_quantiles(points: Floats, fractions: tuple[float, ...]) -> Floats:
    """Return the nearest-rank quantiles (len(fractions), T, 2) of ``points`` (T, J, 2) over J, ignoring NaN."""
    sorted_points = np.sort(points, axis=1)
    last_index = (~np.isnan(points)).sum(axis=1, keepdims=True) - 1
    ranks = [np.rint(fraction * last_index).astype(int).clip(0) for fraction in fractions]
    return np.stack([np.take_along_axis(sorted_points, rank, axis=1)[:, 0] for rank in ranks])


def estimate_boxes(points: Floats) -> tuple[Floats, Floats]:
    """Estimate the person's bounding box in each frame.

    Along the body's long axis, the box spans the 5% to 95% quantiles. Across it, where outliers would determine the
    extent, the box is centred on the median.

    Parameters
    ----------
    points
        Keypoints (T, J, 2) in pixels, NaN where missing.

    Returns
    -------
    centers
        (T, 2), in pixels.
    side_lengths
        (T,), in pixels; NaN in frames with fewer than ``MIN_KEYPOINT_COUNT`` keypoints.
    """
    low, lower_quartile, median, upper_quartile, high = _compute_quantiles(points, (0.05, 0.25, 0.5, 0.75, 0.95))
    interquartile_range = upper_quartile - lower_quartile
    long_axis_weight = divide_or_nan(interquartile_range, interquartile_range.max(axis=1, keepdims=True)) ** 2
    centers = median + long_axis_weight * ((low + high) / 2 - median)
    side_lengths = BOX_MARGIN * np.maximum((high - low) * long_axis_weight, interquartile_range).max(axis=1)
    side_lengths[(~np.isnan(points[..., 0])).sum(axis=1) < MIN_KEYPOINT_COUNT] = np.nan
    return centers, side_lengths


def normalize_to_boxes(points: Floats) -> Floats:
    """Convert keypoints (T, J, 2) from pixels to float32 coordinates in which each frame's box spans -1 to 1."""
    centers, side_lengths = estimate_boxes(points)
    return (2 * (points - centers[:, None]) / side_lengths[:, None, None]).astype(np.float32)
