"""Robust estimates of a joint's constant offset from its error vectors, in mm."""

import numpy as np

from smadbench.numerics.arrays import Floats, divide_or_nan, fill_nan, nan_median, vector_norm

FAILURE_MM = 100  # a sample this far from the model offset is a tracking failure
_CLUSTER_RADIUS_MM = FAILURE_MM / 2
_MIN_SAMPLE_FRACTION = 0.05  # fewer samples near the reference may be outliers that landed there by chance
_MIN_TRIAL_FRACTION = 0.2  # the same for trials, of which there are far fewer
_WEISZFELD_ITERATIONS = 8  # from the coordinate-wise median, enough for 0.1 mm
_HUBER_ITERATIONS = 50


def compute_geometric_median(errors: Floats) -> Floats:
    """Compute the geometric medians (J, 3) of ``errors`` (N, J, 3) by Weiszfeld's algorithm, ignoring NaN."""
    centre = nan_median(errors)
    points = fill_nan(errors)
    for _ in range(_WEISZFELD_ITERATIONS):
        weights = fill_nan(1 / (vector_norm(errors - centre) + 1e-9))
        centre = divide_or_nan(np.einsum("tj,tji->ji", weights, points), weights.sum(axis=0)[:, None])
    return centre


def mask_majority_failures(errors: Floats, min_fraction: float, min_excess_mm: float) -> Floats:
    """Keep only the cluster nearest to the reference where most errors lie apart from it and further away.

    A median follows the majority. Without this step, a joint that fails in over half of its samples would have
    the failure as its offset. The source's confidence is not used, since it is scored against the result.

    Parameters
    ----------
    errors
        Error vectors (N, J, 3) in mm, NaN where missing.
    min_fraction
        The smallest fraction of a joint's valid samples that counts as a cluster.
    min_excess_mm
        How much further from the reference than that cluster the majority must lie.

    Returns
    -------
    Floats
        ``errors``, with NaN outside the cluster for each such joint.
    """
    distances = vector_norm(errors)
    valid_counts = (~np.isnan(distances)).sum(axis=0)
    ranks = distances.argsort(axis=0).argsort(axis=0)
    is_nearest = ranks < np.ceil(2 * min_fraction * valid_counts)
    anchor = nan_median(np.where(is_nearest[..., None], errors, np.nan))
    radii = vector_norm(errors - anchor)
    in_cluster = radii <= _CLUSTER_RADIUS_MM
    is_failure = radii > FAILURE_MM
    cluster_counts = in_cluster.sum(axis=0)
    failure_counts = is_failure.sum(axis=0)
    gap_counts = valid_counts - cluster_counts - failure_counts
    excess = nan_median(np.where(is_failure, distances, np.nan)) - vector_norm(anchor)
    is_separated = (cluster_counts >= min_fraction * valid_counts) & (2 * gap_counts < cluster_counts)
    is_outvoted = is_separated & (failure_counts >= cluster_counts) & (excess > min_excess_mm)
    return np.where((is_outvoted & ~in_cluster)[..., None], np.nan, errors)


def estimate_trial_offsets(errors: Floats) -> Floats:
    """Estimate each joint's offset (J, 3) in one trial from its ``errors`` (T, J, 3) in the body's frame."""
    return compute_geometric_median(mask_majority_failures(errors, _MIN_SAMPLE_FRACTION, _CLUSTER_RADIUS_MM))


def estimate_study_offset(trial_offsets: Floats) -> tuple[Floats, Floats]:
    """Estimate one joint's offset across a study: Huber's mean of its trial offsets.

    Trials within ``FAILURE_MM`` of the result have equal weight, so offsets of opposite sign cancel. A trial
    further away is down-weighted, so a trial that fails throughout moves the result little.

    Parameters
    ----------
    trial_offsets
        The joint's offset in each trial (N, 3), in mm and without NaN.

    Returns
    -------
    offset : Floats
        Shape (3,), in mm.
    weights : Floats
        Each trial's weight (N,) in that mean; their mean is 1.
    """
    masked = mask_majority_failures(trial_offsets[:, None], _MIN_TRIAL_FRACTION, FAILURE_MM)
    is_inlier = ~np.isnan(masked[:, 0, 0])
    weights = is_inlier.astype(float)
    for _ in range(_HUBER_ITERATIONS):
        offset = np.average(trial_offsets, axis=0, weights=weights)
        weights = is_inlier * FAILURE_MM / np.maximum(vector_norm(trial_offsets - offset), FAILURE_MM)
    return np.average(trial_offsets, axis=0, weights=weights), weights / weights.mean()
