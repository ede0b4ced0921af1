"""Writes a motion as OpenPose's JSON files."""

import json

import numpy as np

import smadbench
from paths import RELEASED

STUDY = RELEASED / "study"
REFERENCE = STUDY / "mocap/s01_knee-lift_0.c3d"
BODY_25_INDICES = {"shoulder": (5, 2), "elbow": (6, 3), "wrist": (7, 4), "hip": (12, 9), "knee": (13, 10)}


def write_openpose_frames(directory, first_number):
    """Write the reference's joints at its own rate, and return that rate in Hz."""
    motion = smadbench.read(REFERENCE).joints()
    keypoints = np.zeros((len(motion), 25, 4))
    for joint, indices in BODY_25_INDICES.items():
        for side, index in zip(("left", "right"), indices):
            track = motion.tracks[f"{side}_{joint}"]
            keypoints[:, index] = np.nan_to_num(np.column_stack([track, np.isfinite(track[:, 0])]))
    directory.mkdir()
    for number, frame in enumerate(keypoints, first_number):
        content = {"version": 1.3, "people": [{"pose_keypoints_3d": frame.ravel().tolist()}]}
        (directory / f"trial_{number:012}_keypoints.json").write_text(json.dumps(content))
    return motion.rate
