"""The baselines that a refiner must outperform: a constant pose, and a constant offset between skeleton models."""

from dataclasses import replace

import numpy as np

from smadbench.motion import Motion
from smadbench.numerics.arrays import Floats, fill_nan, is_present, nan_median, select_spaced_indices, vector_norm
from smadbench.training import Model, Training
from smadbench_refiners.corrections import compute_body_frame, get_positions, shift_joints

_MISSING_JOINT_DISTANCE_M = 1e3  # so that the frame with the fewest missing joints is selected
_MAX_TRIAL_FRAMES = 300  # evenly spaced; more do not change a median


def freeze_pose(source: Motion) -> Motion:
    """Repeat the frame of ``source`` that is nearest to its median pose."""
    joints = source.joints()
    distances = fill_nan(vector_norm(joints.positions - nan_median(joints.positions)), _MISSING_JOINT_DISTANCE_M)
    pose = joints.positions[distances.sum(axis=1).argmin()]
    return replace(joints, positions=np.broadcast_to(pose, joints.positions.shape), confidence=None)


def fit_offsets(training: Training) -> dict[str, Floats]:
    """Fit each joint's median offset (3,) from the source to the reference, in metres along the body's axes."""
    joint_offsets: dict[str, list[Floats]] = {}
    for example in training.examples:
        joints = example.inputs[0].joints()
        target = example.target
        world_offsets = target.positions - get_positions(joints, list(target.names))
        offsets = world_offsets @ compute_body_frame(joints).axes.swapaxes(1, 2)
        offsets = offsets[select_spaced_indices(len(offsets), _MAX_TRIAL_FRAMES)]
        for name, samples in zip(target.names, offsets.swapaxes(0, 1)):
            joint_offsets.setdefault(name, []).append(samples[is_present(samples)])
    return {name: nan_median(np.concatenate(trials)) for name, trials in joint_offsets.items() if any(map(len, trials))}


def apply_offsets(model: Model, source: Motion) -> Motion:
    """Shift the joints of ``source`` by the offsets of ``fit_offsets``."""
    return shift_joints(source.joints(), dict(sorted(model.items())))
