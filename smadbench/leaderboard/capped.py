"""The capped errors that entries are ranked by. Leaving out a sample lowers neither."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from smadbench.alignment.problem import CONVENTIONS, Convention, Fit
from smadbench.anatomy import get_contralateral, get_limb
from smadbench.numerics.arrays import Floats, fill_nan, is_present, nan_median, select_spaced_indices, vector_norm
from smadbench.numerics.rigid import fit_rigid, fit_rotations

CAP_M = 0.6  # the most that a sample costs, and what a missing one costs
MAX_JOINT_GROUPS = 10  # limbs and trunk joints; more share groups, which bounds the number of subsets
BLOCK_FRAMES = 128
COARSE_FRAMES = 300  # that the convention is chosen on
COARSE_STEPS = 6
FINE_STEPS = 200
START_FRAMES = 40  # whose own fits are tried as the start
START_POINTS = 499  # that those fits are compared on; a prime, so that every joint is among them
CONVENTION_MARGIN_M = 0.005  # per sample: conventions whose coarse loss is this close to the best are refined


class _FrameFits(NamedTuple):
    """Each frame's Procrustes fit: truth ≈ (predicted − predicted_centroid) @ (rotation × scale) + truth_centroid."""

    predicted_centroids: Floats  # (N, 1, 3)
    truth_centroids: Floats
    rotations: Floats  # (N, 3, 3), for row vectors
    scales: Floats  # (N, 1, 1)


class _CappedFit(NamedTuple):
    """A fit, and its sum of capped distances in metres, minus what the same samples would cost if missing."""

    loss: float
    fit: Fit


def _get_rounded_loss(candidate: _CappedFit) -> float:
    """Round the loss, so that machines break a tie alike."""
    return round(candidate.loss, 6)


def sum_capped_errors(distances: Floats, truth: Floats) -> Floats:
    """Return each joint's sum (J) in mm of ``distances`` (T, J) in metres, over the samples that ``truth`` has."""
    return 1000 * (np.fmin(distances, CAP_M) * is_present(truth)).sum(axis=0)


def _fit_frames(predicted: Floats, truth: Floats, weights: Floats) -> _FrameFits:
    """Fit each frame of ``predicted`` to ``truth``, both (N, J, 3) without NaN, with ``weights`` (N, J)."""
    fractions = (weights / (weights.sum(axis=1, keepdims=True) + 1e-300))[:, None]
    predicted_centroids = fractions @ predicted
    truth_centroids = fractions @ truth
    weighted = (predicted - predicted_centroids).swapaxes(1, 2) * fractions
    covariances = weighted @ (truth - truth_centroids)
    rotations = fit_rotations(covariances.transpose(1, 2, 0)).transpose(2, 1, 0)
    variances = np.einsum("nij,nji->n", weighted, predicted - predicted_centroids) + 1e-30
    scales = (np.einsum("nij,nij->n", rotations, covariances) / variances)[:, None, None]
    return _FrameFits(predicted_centroids, truth_centroids, rotations, scales)


def compute_pose_errors(predicted: Floats, truth: Floats, names: Sequence[str]) -> Floats:
    """Compute the distances under the best of each frame's Procrustes fits.

    The fits use all joints, or all but one or two limbs or trunk joints. A fit that needs a missing joint is not
    considered, so no gap makes the other joints fit better.

    Parameters
    ----------
    predicted, truth
        (T, J, 3) metres.
    names
        The J joints.

    Returns
    -------
    Floats
        (T, J) metres.
    """
    groups = np.unique([get_limb(name) or name for name in names], return_inverse=True)[1] % MAX_JOINT_GROUPS
    omissions = [omitted for count in range(3) for omitted in combinations(range(groups.max() + 1), count)]
    subsets = np.array([~np.isin(groups, omitted) for omitted in omissions])
    distances = np.full(truth.shape[:2], np.nan)
    for start in range(0, len(truth), BLOCK_FRAMES):
        rows = slice(start, start + BLOCK_FRAMES)
        block_predicted = predicted[rows]
        block_truth = truth[rows]
        is_used = subsets & is_present(block_truth)[:, None]
        needs_missing_joint = (is_used & ~is_present(block_predicted)[:, None]).any(axis=2)
        frames, choices = np.nonzero((is_used.sum(axis=2) >= 3) & ~needs_missing_joint)
        weights = 1.0 * is_used[frames, choices]
        fits = _fit_frames(fill_nan(block_predicted)[frames], fill_nan(block_truth)[frames], weights)
        centred = block_predicted[frames] - fits.predicted_centroids
        fitted = centred @ (fits.rotations * fits.scales) + fits.truth_centroids
        options = np.full(is_used.shape, np.nan)
        options[frames, choices] = vector_norm(fitted - block_truth[frames])
        distances[rows] = options[np.arange(len(options)), np.fmin(options, CAP_M).sum(axis=2).argmin(axis=1)]
    return distances


def transform_joints(fit: Fit, predicted: Floats, names: Sequence[str]) -> Floats:
    """Return the joints ``predicted`` (T, J, 3) in the reference's frame, and with its sides."""
    if fit.convention.swapped:
        predicted = predicted[:, [names.index(get_contralateral(name)) for name in names]]
    return fit.transform_positions(predicted)


def _minimize_capped_loss(predicted: Floats, truth: Floats, fit: Fit, max_steps: int) -> _CappedFit:
    """Run reweighted least squares on points (N, 3) from ``fit``. Each step lowers the sum of capped distances."""
    rotation = fit.rotation
    translation = fit.translation
    loss = np.inf
    for step in range(max_steps + 1):
        distances = vector_norm(predicted @ rotation.T + translation - truth)
        previous_loss = loss
        loss = float(np.fmin(distances, CAP_M).mean())
        if step == max_steps or previous_loss - loss < 1e-10 or distances.min() >= CAP_M:
            break
        rotation, translation = fit_rigid(predicted, truth, (distances < CAP_M) / np.maximum(distances, 1e-6))
    return _CappedFit(float((loss - CAP_M) * len(predicted)), Fit(0, 0, fit.convention, rotation, translation))


def _fit_coarsely(predicted: Floats, truth: Floats, names: Sequence[str], convention: Convention) -> _CappedFit:
    """Start from the fit of all frames and from the best single frame's, which also holds if most have failed."""
    points = transform_joints(Fit(convention=convention), predicted, names)
    is_valid = is_present(points) & is_present(truth)
    if not is_valid.any():
        return _CappedFit(0.0, Fit())
    valid_points = points[is_valid]
    valid_truth = truth[is_valid]
    weights = 1 / (1 + (vector_norm(valid_points - nan_median(valid_points)) / 10) ** 4)  # a joint can be km away
    overall_start = fit_rigid(valid_points, valid_truth, weights)
    rows = np.flatnonzero(is_valid.any(axis=1))
    rows = rows[select_spaced_indices(len(rows), START_FRAMES)]
    fits = _fit_frames(fill_nan(points[rows]), fill_nan(truth[rows]), 1.0 * is_valid[rows])
    sample = select_spaced_indices(len(valid_points), START_POINTS)
    fitted = (valid_points[sample] - fits.predicted_centroids) @ fits.rotations + fits.truth_centroids
    best = np.fmin(vector_norm(fitted - valid_truth[sample]), CAP_M).sum(axis=1).argmin()
    frame_start = fits.rotations[best].T, (fits.truth_centroids - fits.predicted_centroids @ fits.rotations)[best, 0]
    candidates = (
        _minimize_capped_loss(valid_points, valid_truth, Fit(0, 0, convention, *start), COARSE_STEPS)
        for start in (overall_start, frame_start)
    )
    return min(candidates, key=_get_rounded_loss)


def fit_capped_transform(predicted: Floats, truth: Floats, names: Sequence[str]) -> Fit:
    """Find the convention and rigid transform under which the capped error of joints (T, J, 3) in metres is least.

    Under every transform a sample costs at most what its absence does, so the least error cannot fall without it.
    """
    rows = np.flatnonzero((is_present(predicted) & is_present(truth)).any(axis=1))
    rows = rows[select_spaced_indices(len(rows), COARSE_FRAMES)]
    coarse_fits = [_fit_coarsely(predicted[rows], truth[rows], names, convention) for convention in CONVENTIONS]
    max_loss = min(map(_get_rounded_loss, coarse_fits)) + CONVENTION_MARGIN_M * is_present(truth[rows]).sum()
    fine_fits = [_CappedFit(0.0, Fit())]
    for loss, fit in coarse_fits:
        points = transform_joints(Fit(convention=fit.convention), predicted, names)
        is_valid = is_present(points) & is_present(truth)
        if loss <= max_loss and is_valid.any():
            fine_fits.append(_minimize_capped_loss(points[is_valid], truth[is_valid], fit, FINE_STEPS))
    return min(fine_fits, key=_get_rounded_loss).fit
