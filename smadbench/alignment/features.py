"""Cleaned, evenly sampled copies of a recording, in the form that the offset search correlates."""

import numpy as np

from smadbench.alignment.problem import Problem, Signal
from smadbench.numerics.arrays import (
    Bools,
    Floats,
    Ints,
    apply_blockwise,
    fill_nan,
    interpolate_gaps,
    is_present,
    median_of_five,
    nan_mean,
    nan_median,
    select_spaced_indices,
    vector_norm,
)

MAX_FILTERED_STEP_S = 0.07  # at longer frame steps, a running median of five frames would erase real movement
MIN_BONE_STRAIN_M = 0.07  # a bone whose length deviates less than this is never rejected
MAX_JOINT_RADIUS_M = 2.5  # no joint of a body is this far from the body's median
DISPLACEMENT_RADIUS_S = 0.25  # the path is represented by its displacement from this long before to this long after
PATH_WEIGHT = 2.0  # that displacement counts as PATH_WEIGHT² joints
MIN_ARTICULATED_JOINTS = 4
MIN_POSE_MOTION_M = 0.03  # with less movement relative to the centroid, only the path can give the time
SAMPLE_FRAMES = 500  # enough for a median


def _reject_strained_bones(grid: Floats, bones: list[tuple[int, int]]) -> None:
    """Set both ends of each bone with an implausible length to NaN, in place; the whole frame if most bones are."""
    proximal, distal = np.array(bones).T
    lengths = vector_norm(grid[:, proximal] - grid[:, distal])
    sample_rows = select_spaced_indices(len(lengths), SAMPLE_FRAMES)
    strain = abs(lengths - nan_median(lengths[sample_rows]))
    is_strained = strain > np.maximum(MIN_BONE_STRAIN_M, 4 * nan_median(strain[sample_rows]))
    rows, bone_indices = np.nonzero(is_strained)
    grid[rows, proximal[bone_indices]] = np.nan
    grid[rows, distal[bone_indices]] = np.nan
    grid[2 * is_strained.sum(axis=1) > max(len(bones), 4)] = np.nan


def sample_grid(signal: Signal, times: Floats, bones: list[tuple[int, int]]) -> Floats:
    """Sample a running median of five frames, without the samples that no body could give.

    Parameters
    ----------
    signal
        The recording.
    times
        (T) seconds on its clock.
    bones
        Pairs of joint columns with a constant distance.

    Returns
    -------
    Floats
        (T, J, 3) metres; NaN in gaps and for rejected samples.
    """
    rows = signal.find_nearest_frames(times)
    shifts = (-2, -1, 0, 1, 2) if signal.step < MAX_FILTERED_STEP_S else (0,) * 5
    positions = np.ascontiguousarray(signal.positions)

    def filter_block(block_rows: Ints) -> Floats:
        return median_of_five(*(positions.take(block_rows + shift, axis=0, mode="clip") for shift in shifts))

    grid = apply_blockwise(filter_block, rows, rows=256)
    grid[abs(signal.times[rows] - times) > 1.5 * signal.step] = np.nan
    if bones:
        _reject_strained_bones(grid, bones)
    grid[vector_norm(grid - nan_median(grid.swapaxes(0, 1))[:, None]) > MAX_JOINT_RADIUS_M] = np.nan
    return grid


def select_centroid_joints(problem: Problem) -> Bools:
    """Which joints (J) both recordings mostly have, on both sides, so that their centroids correspond."""
    is_available = np.ones(len(problem.contralateral_columns), bool)
    for signal in (problem.source, problem.reference):
        availability = is_present(signal.positions[select_spaced_indices(len(signal.times), SAMPLE_FRAMES)]).mean(
            axis=0
        )
        is_available &= availability >= 0.5 * availability.max()
    is_available &= is_available[problem.contralateral_columns]
    return is_available if is_available.any() else ~is_available


def compute_centroid(positions: Floats) -> Floats:
    """Compute the centroid (T, 3) of positions (T, J, 3). A missing joint keeps its position relative to the others."""
    is_valid = is_present(positions)
    if is_valid.all():
        return positions.mean(axis=1)
    anchor = nan_median(positions.swapaxes(0, 1))
    centroid = anchor + nan_mean(interpolate_gaps(positions - anchor[:, None]), axis=1)
    centroid[2 * is_valid.sum(axis=1) < is_valid.shape[1]] = np.nan
    return centroid


def is_articulated(signal: Signal) -> bool:
    """Whether the joints move enough relative to their centroid for the pose alone to give the time."""
    if signal.positions.shape[1] < MIN_ARTICULATED_JOINTS:
        return False
    sample = signal.positions[select_spaced_indices(len(signal.times), SAMPLE_FRAMES // 5)]
    pose = sample - nan_mean(sample, axis=1)[:, None]
    return bool(np.quantile(fill_nan(vector_norm(pose - nan_median(pose))), 0.95) > MIN_POSE_MOTION_M)


def compute_features(grid: Floats, step: float, centroid_joints: Bools | None) -> Floats:
    """Separate a grid of positions into the pose and the path.

    An error of scale or travel makes positions diverge with time, so that a short, wrong overlap fits better than
    the true one. The pose relative to the centroid and the centroid's displacement do not accumulate such an error.

    Parameters
    ----------
    grid
        (T, J, 3) metres.
    step
        Seconds between its frames.
    centroid_joints
        (J) the joints that define the centroid; None to keep the positions, for a body that is not articulated.

    Returns
    -------
    Floats
        (T, J + 1, 3) metres: the pose, and the weighted displacement as the last column.
    """
    features = np.full((len(grid), grid.shape[1] + 1, 3), np.nan)
    if centroid_joints is None:
        features[:, :-1] = grid - fill_nan(nan_mean(nan_mean(grid)))
        return features
    centroid = compute_centroid(grid[:, centroid_joints])
    features[:, :-1] = grid - centroid[:, None]
    radius = max(round(DISPLACEMENT_RADIUS_S / step), 1)
    features[radius:-radius, -1] = PATH_WEIGHT * (centroid[2 * radius :] - centroid[: -2 * radius])
    return features
