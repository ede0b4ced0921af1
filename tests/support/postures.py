"""Motions with known joint angles."""

import numpy as np
from scipy.spatial.transform import Rotation

from scenes import JOINT_NAMES, REST_POSE

SEGMENT_VECTOR = [0, 0, -0.41]  # of the thigh and of the shank when standing, in metres


def build_leg_poses(knee, hip=0.0, abduction=0.0, rotation=0.0):
    """Build positions (T, 12, 3) of a subject who faces +x, with both legs at the given angles (T,) in degrees."""
    knee, hip, abduction, rotation = np.broadcast_arrays(np.atleast_1d(knee), hip, abduction, rotation)
    positions = np.tile(REST_POSE, (len(knee), 1, 1))
    for side, sign in (("left", 1), ("right", -1)):
        hip_column, knee_column, ankle_column = (
            JOINT_NAMES.index(f"{side}_{joint}") for joint in ("hip", "knee", "ankle")
        )
        thigh = Rotation.from_euler("YXZ", np.column_stack([-hip, sign * abduction, sign * rotation]), degrees=True)
        shank = thigh * Rotation.from_euler("Y", knee[:, None], degrees=True)
        positions[:, knee_column] = positions[:, hip_column] + thigh.apply(SEGMENT_VECTOR)
        positions[:, ankle_column] = positions[:, knee_column] + shank.apply(SEGMENT_VECTOR)
    return positions


def compute_squat_angles(times, depth=90.0, period=2.0):
    """Compute an angle that rises from 0 to ``depth`` degrees and returns every ``period`` seconds."""
    return depth * np.sin(np.pi * times / period) ** 2
