"""Refines a skeleton by interpolating its tracking failures and constraining its bones to constant lengths."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solveh_banded

from smadbench.anatomy import BONES, SIDES
from smadbench.motion import INFERRED_CONFIDENCE, Motion
from smadbench.numerics.arrays import (
    Bools,
    Floats,
    fill_nan,
    interpolate_gaps,
    is_present,
    nan_median,
    normalize_vectors,
    vector_norm,
)
from smadbench_refiners.failures import MAX_FAILURE_S, MIN_FRAME_COUNT, detect_failures

_CUTOFF_HZ = 5.0  # of the smoothing spline
_TENSION = 0.1  # the weight of the spline's first derivative, which limits overshoot in gaps
_FRAME_STEP_RANGE_S = (1e-4, 0.25)  # keeps the spline's equations well conditioned
_MIN_SPLINE_SAMPLES = 3
_MAX_GAP_S = MAX_FAILURE_S + 0.1  # between the valid samples around the longest failure
_INFERRED_SUSPICION = 0.4  # of a sample that the source reports as inferred
_LENGTH_ERROR_SCALE_M = 0.05  # suspicion rises from 0 to 1 over this much bone length error,
_LENGTH_ERROR_ONSET = 0.6  # starting at this multiple of it
_PARENT_FRACTIONS = (0.5, 0.5, 0.5, 0)  # of each pass's length correction; the last pass makes the lengths exact

_PARENTS = {child: parent for parent, child in BONES.values()}
_PARENTS |= {
    f"{side}_{child}": f"{side}_{parent}" for side in SIDES for parent, child in (("wrist", "hand"), ("ankle", "foot"))
}


def _fit_spline(times: Floats, track: Floats, is_valid: Bools) -> Floats:
    """Fit a smoothing spline (Whittaker 1923) to the valid samples of ``track`` (T, 3), and evaluate it."""
    intervals = np.diff(times).clip(*_FRAME_STEP_RANGE_S)
    spans = intervals[:-1] + intervals[1:]
    previous_weights = 2 / intervals[:-1] / spans
    next_weights = 2 / intervals[1:] / spans
    angular_cutoff = 2 * np.pi * _CUTOFF_HZ
    curvature = np.stack([previous_weights, -previous_weights - next_weights, next_weights]) / angular_cutoff**2
    tension = (_TENSION / angular_cutoff / intervals) ** 2
    bands = np.zeros((3, len(times)))  # the lower diagonals of the normal equations
    bands[0] = is_valid + np.pad(tension, (0, 1)) + np.pad(tension, (1, 0))
    bands[1, :-1] = -tension
    for column in range(3):
        for row in range(column, 3):
            bands[row - column, column : column + len(spans)] += curvature[column] * curvature[row]
    return solveh_banded(bands, np.where(is_valid[:, None], track, 0), lower=True)


def _find_recoverable_frames(times: Floats, is_valid: Bools) -> Bools:
    """Find the frames that are valid, in a gap of up to ``_MAX_GAP_S``, or in a third of that at either end."""
    padding_s = MAX_FAILURE_S * 2 / 3
    valid_times = np.concatenate([[times[0] - padding_s], times[is_valid], [times[-1] + padding_s]])
    next_indices = np.searchsorted(valid_times, times)
    return is_valid | (valid_times[next_indices] - valid_times[next_indices - 1] <= _MAX_GAP_S)


def _repair_track(times: Floats, track: Floats, anchor: Floats, suspicion: Floats) -> tuple[Floats, Bools]:
    """Smooth one joint's ``track`` (T, 3), interpolating failures relative to the ``anchor`` track.

    Returns the new track, and a mask (T,) of the interpolated frames.
    """
    is_valid = is_present(track) & ~detect_failures(times, track, suspicion)
    if is_valid.sum() < _MIN_SPLINE_SAMPLES:
        return track, np.zeros(len(track), bool)
    is_anchored = is_valid & is_present(anchor)
    if is_anchored.sum() >= _MIN_SPLINE_SAMPLES:
        interpolated = _fit_spline(times, track - anchor, is_anchored) + anchor
    else:
        interpolated = np.full(track.shape, np.nan)
    filled = np.where(is_valid[:, None], track, interpolated)
    smoothed = _fit_spline(times, filled, is_present(filled))
    is_output = _find_recoverable_frames(times, is_valid) | is_present(track)
    return np.where(is_output[:, None], smoothed, np.nan), is_output & ~is_valid


def _compute_suspicion(track: Floats, confidence: Floats, parent_track: Floats | None) -> Floats:
    """Score each sample from 0 to 1 as a likely failure, by its tracking state and its bone's length."""
    suspicion = _INFERRED_SUSPICION * (confidence <= INFERRED_CONFIDENCE)
    if parent_track is None:
        return suspicion
    lengths = vector_norm(track - parent_track)
    median_length = float(nan_median(lengths))
    if not median_length > 0:  # also if it is NaN
        return suspicion
    length_suspicion = abs(lengths - median_length) / _LENGTH_ERROR_SCALE_M - _LENGTH_ERROR_ONSET
    return np.fmax(suspicion, length_suspicion.clip(0, 1))


def _estimate_trajectory(positions: Floats) -> Floats:
    """Estimate the body's displacement (T, 3) by integrating the median displacement of its joints."""
    displacements = nan_median(np.diff(positions, axis=0).swapaxes(0, 1))
    return np.pad(fill_nan(interpolate_gaps(displacements)), ((1, 0), (0, 0))).cumsum(axis=0)


def _constrain_bone_lengths(body: dict[str, Floats], lengths: dict[str, float]) -> None:
    """Move the joints of ``body`` in place until each bone has its length in ``lengths``, keyed by child joint."""
    for parent_fraction in _PARENT_FRACTIONS:
        for child, length in lengths.items():
            parent = _PARENTS[child]
            bone = body[child] - body[parent]
            excess = fill_nan(bone - length * normalize_vectors(bone))
            body[parent] = body[parent] + parent_fraction * excess
            body[child] = body[child] - (1 - parent_fraction) * excess


def refine_skeleton(source: Motion) -> Motion:
    """Interpolate the failures of ``source``, smooth it, and give each bone its median length.

    Parameters
    ----------
    source
        A skeleton in metres.

    Returns
    -------
    Motion
        The same joints and frames. Interpolated samples have the confidence ``INFERRED``.
    """
    joints = source.joints()
    if len(joints) < MIN_FRAME_COUNT or not joints.names:
        return joints
    confidence: Floats = np.ones(joints.positions.shape[:2])
    if joints.confidence is not None:
        confidence = fill_nan(joints.confidence, 1).copy()
    trajectory = _estimate_trajectory(joints.positions)
    roots = [name for name in joints.names if name not in _PARENTS]
    children = [name for name in _PARENTS if name in joints.names]  # each follows its parent
    body: dict[str, Floats] = {}
    lengths = {}
    for name in (*roots, *children):
        column = joints.names.index(name)
        parent_track = body.get(_PARENTS.get(name, ""))
        suspicion = _compute_suspicion(joints[name], confidence[:, column], parent_track)
        anchor = trajectory if parent_track is None else parent_track
        body[name], is_interpolated = _repair_track(joints.times, joints[name], anchor, suspicion)
        confidence[is_interpolated, column] = INFERRED_CONFIDENCE
        if parent_track is not None:
            lengths[name] = float(nan_median(vector_norm(body[name] - parent_track)))
    _constrain_bone_lengths(body, {name: length for name, length in lengths.items() if length > 0})
    positions = np.stack([body[name] for name in joints.names], axis=1)
    return replace(joints, positions=positions, confidence=confidence)
