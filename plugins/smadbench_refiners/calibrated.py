"""Fits the offset from a sensor's skeleton to the reference as a linear function of the pose."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from smadbench.anatomy import LIMB_JOINTS
from smadbench.errors import InputError
from smadbench.motion import Motion
from smadbench.numerics.arrays import (
    Floats,
    Ints,
    fill_nan,
    is_present,
    nan_mean,
    select_spaced_indices,
    vector_dot,
    vector_norm,
)
from smadbench.training import Model, Training
from smadbench_refiners.anthropometric import refine_skeleton
from smadbench_refiners.corrections import compute_body_frame, get_positions, shift_joints

# The keys of a stored model.
_FEATURE_MEANS_KEY = "usual"
_INPUT_PREFIX = "from."  # marks an input joint; the value is unused
_OUTPUT_PREFIX = "to."  # an output joint's coefficients

_MAX_TOTAL_FRAMES = 100_000  # bounds the memory of the design matrix
_MIN_TRIAL_FRAMES = 20  # sampled from each trial even if that exceeds the total
_MIN_JOINT_SAMPLES = 10  # a joint with fewer is not corrected
_MIN_ALIGNMENT_SAMPLES = 30  # a trial with fewer is not realigned
_MIN_ALIGNMENT_JOINTS = 6  # with fewer limb joints, all fitted joints are used for realignment
_INLIER_M = 0.02  # the weight of a larger residual decreases as in least absolute deviations
_REWEIGHTING_COUNT = 3
_MAX_DISPLACEMENT_M = 0.5  # prevents extrapolation when a subject walks away
# Scaling a feature up weakens the ridge penalty on it.
_POSE_DEVIATION_SCALE = 3
_DISPLACEMENT_SCALE = 4


class _TrainingFrames(NamedTuple):
    """The frames that were sampled from all trials, concatenated."""

    features: Floats  # (N, F)
    axes: Floats  # (N, 3, 3)
    source: Floats  # (N, J, 3) in metres
    target: Floats  # (N, J, 3) in metres
    trial_starts: Ints  # the first row of each trial but the first


def _compute_features(joints: Motion, names: list[str]) -> Floats:
    """Compute the features (T, F): the pose, and how pose, position and orientation deviate from the trial's mean."""
    origin, axes = compute_body_frame(joints)
    pose = ((get_positions(joints, names) - origin[:, None]) @ axes.swapaxes(1, 2)).reshape(len(joints), -1)
    displacement = (axes @ (origin - nan_mean(origin))[..., None])[..., 0]
    displacement = displacement.clip(-_MAX_DISPLACEMENT_M, _MAX_DISPLACEMENT_M)
    orientation = (axes @ nan_mean(axes).T).reshape(-1, 9)
    pose_deviation = pose - nan_mean(pose)
    return np.hstack([pose, _POSE_DEVIATION_SCALE * pose_deviation, _DISPLACEMENT_SCALE * displacement, orientation])


def _build_design_matrix(features: Floats, feature_means: Floats) -> Floats:
    """Centre ``features``, impute missing ones with their mean, and append the intercept's column."""
    return np.column_stack([fill_nan(features - feature_means), np.ones(len(features))])


def _sample_frames(
    skeletons: Sequence[Motion], targets: Sequence[Motion], input_names: list[str], output_names: list[str]
) -> _TrainingFrames:
    """Sample evenly spaced frames with a valid target from each trial."""
    max_trial_frames = max(_MAX_TOTAL_FRAMES // len(skeletons), _MIN_TRIAL_FRAMES)
    trials = []
    frame_counts = []
    for joints, target in zip(skeletons, targets):
        rows = np.flatnonzero(is_present(target.positions).any(axis=1))
        rows = rows[select_spaced_indices(len(rows), max_trial_frames)]
        arrays = (
            _compute_features(joints, input_names),
            compute_body_frame(joints).axes,
            get_positions(joints, output_names),
            get_positions(target, output_names),
        )
        trials.append([values[rows] for values in arrays])
        frame_counts.append(len(rows))
    features, axes, source_positions, target_positions = map(np.concatenate, zip(*trials))
    return _TrainingFrames(features, axes, source_positions, target_positions, np.cumsum(frame_counts)[:-1])


def _compute_robust_weights(residuals: Floats) -> Floats:
    return 1 / (vector_norm(residuals) + _INLIER_M)


def _align_target(target: Floats, estimate: Floats, columns: list[int]) -> Floats:
    """Align one trial's ``target`` (T, J, 3) rigidly with ``estimate``, on the joints in ``columns``."""
    is_valid = is_present(target[:, columns] + estimate[:, columns])
    estimate_points = estimate[:, columns][is_valid]
    target_points = target[:, columns][is_valid]
    if len(estimate_points) < _MIN_ALIGNMENT_SAMPLES:
        return target
    weights = _compute_robust_weights(estimate_points - target_points)
    estimate_centroid = np.average(estimate_points, axis=0, weights=weights)
    target_centroid = np.average(target_points, axis=0, weights=weights)
    rotation = Rotation.align_vectors(estimate_points - estimate_centroid, target_points - target_centroid, weights)[0]
    return (target - target_centroid) @ rotation.as_matrix().T + estimate_centroid


def _solve_ridge(design: Floats, offsets: Floats, weights: Floats, penalty: Floats, columns: list[int]) -> Floats:
    """Fit the coefficients (J, F + 1, 3) of the joints in ``columns`` to ``offsets`` (N, J, 3); zero for the others."""
    coefficients = np.zeros((offsets.shape[1], design.shape[1], 3))
    for column in columns:
        sample_weights = fill_nan(weights[:, column]) * is_present(offsets[:, column])
        weighted_design = design.T * sample_weights / sample_weights.sum()
        normal_matrix = weighted_design @ design + penalty + 1e-12 * np.eye(len(penalty))
        coefficients[column] = np.linalg.solve(normal_matrix, weighted_design @ fill_nan(offsets[:, column]))
    return coefficients


def fit_calibration(training: Training) -> dict[str, Floats]:
    """Fit a ridge regression for each joint, iteratively reweighted against tracking failures.

    Parameters
    ----------
    training
        The examples, and the setting ``ridge``: the penalty relative to the total variance of the features.

    Returns
    -------
    dict
        The arrays of the model that ``apply_calibration`` takes.

    Raises
    ------
    InputError
        If the sensor and the reference have no joint in common.
    """
    skeletons = [refine_skeleton(example.inputs[0]) for example in training.examples]
    targets = [example.target for example in training.examples]
    input_names = sorted({name for joints in skeletons for name in joints.names})
    output_names = sorted({name for joints in targets for name in joints.names})
    frames = _sample_frames(skeletons, targets, input_names, output_names)
    columns = np.flatnonzero(is_present(frames.target - frames.source).sum(axis=0) >= _MIN_JOINT_SAMPLES).tolist()
    if not columns:
        raise InputError("the sensor and the reference share no joint to train on; map them in study.toml")
    limb_columns = [column for column in columns if output_names[column] in LIMB_JOINTS]
    alignment_columns = limb_columns if len(limb_columns) >= _MIN_ALIGNMENT_JOINTS else columns

    feature_means = fill_nan(nan_mean(frames.features))
    design = _build_design_matrix(frames.features, feature_means)
    total_variance = nan_mean(vector_dot(design, design) - 1)  # without the intercept, which is not penalised
    penalty = training.settings["ridge"] * total_variance * np.diag([*np.ones(len(feature_means)), 0])

    def fit_coefficients(target: Floats, weights: Floats) -> Floats:
        return _solve_ridge(design, (target - frames.source) @ frames.axes.swapaxes(1, 2), weights, penalty, columns)

    target = frames.target
    coefficients = fit_coefficients(target, np.ones(target.shape[:2]))
    for _ in range(_REWEIGHTING_COUNT):
        estimate = frames.source + (design @ coefficients).swapaxes(0, 1) @ frames.axes
        weights = _compute_robust_weights(target - estimate)
        if training.refitted:  # scoring aligns each trial rigidly, so the model need not predict that part
            trials = zip(np.split(target, frames.trial_starts), np.split(estimate, frames.trial_starts))
            target = np.concatenate([_align_target(*trial, alignment_columns) for trial in trials])
        coefficients = fit_coefficients(target, weights)
    return {
        _FEATURE_MEANS_KEY: feature_means,
        **{_INPUT_PREFIX + name: np.zeros(1) for name in input_names},
        **{_OUTPUT_PREFIX + output_names[column]: coefficients[column] for column in columns},
    }


def _list_joints(model: Model, prefix: str) -> list[str]:
    return [key.removeprefix(prefix) for key in sorted(model) if key.startswith(prefix)]


def apply_calibration(model: Model, source: Motion) -> Motion:
    """Refine ``source``, and shift its joints by the offsets that ``model`` predicts."""
    joints = refine_skeleton(source)
    features = _compute_features(joints, _list_joints(model, _INPUT_PREFIX))
    design = _build_design_matrix(features, model[_FEATURE_MEANS_KEY])
    offsets = {name: design @ model[_OUTPUT_PREFIX + name] for name in _list_joints(model, _OUTPUT_PREFIX)}
    return shift_joints(joints, offsets)
