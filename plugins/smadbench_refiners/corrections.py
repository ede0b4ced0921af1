"""Corrects a skeleton along its body axes, so that a correction is independent of the sensor's position."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from smadbench.anatomy import MIDPOINTS, compute_body_axes, root
from smadbench.errors import InputError
from smadbench.motion import Motion
from smadbench.numerics.arrays import Floats, fill_nan


class BodyFrame(NamedTuple):
    """A skeleton's coordinate system in each frame."""

    origin: Floats  # (T, 3), the root in metres
    axes: Floats  # (T, 3, 3), with the rows forward, left and up


def compute_body_frame(joints: Motion) -> BodyFrame:
    """Compute the body's frame. Its left axis combines the hips and the shoulders, which reduces its noise."""
    body = dict(joints.tracks)
    origin = root(body)
    if origin is not None and {"left_hip", "right_hip", "left_shoulder", "right_shoulder"} <= body.keys():
        half_shoulder_axis = fill_nan(body["left_shoulder"] - body["right_shoulder"]) / 2
        body["left_hip"] = body["left_hip"] + half_shoulder_axis
        body["right_hip"] = body["right_hip"] - half_shoulder_axis
    axes = None if origin is None else compute_body_axes(body)
    if origin is None or axes is None:
        raise InputError(f"{joints.provenance.name} lacks the hips and shoulders that a correction needs")
    return BodyFrame(origin, axes)


def get_positions(joints: Motion, names: list[str]) -> Floats:
    """Get the positions (T, J, 3) of the joints or bone midpoints in ``names``; NaN for those that are missing."""
    body = joints.tracks
    missing_track = np.full((len(joints), 3), np.nan)
    tracks = []
    for name in names:
        ends = (name,) if name in body else MIDPOINTS.get(name, (name,))
        tracks.append(np.mean([body.get(end, missing_track) for end in ends], axis=0))
    return np.stack(tracks, axis=1)


def shift_joints(joints: Motion, offsets: Mapping[str, Floats]) -> Motion:
    """Shift joints along the body's axes.

    Parameters
    ----------
    joints
        The skeleton to correct.
    offsets
        Offsets (T, 3) or (3,) in metres, by joint name. A name that ``joints`` lacks is added to the result.
    """
    axes = compute_body_frame(joints).axes
    names = list(dict.fromkeys([*joints.names, *offsets]))
    positions = get_positions(joints, names)
    for name, offset in offsets.items():
        positions[:, names.index(name)] += fill_nan(offset[..., None, :] @ axes)[:, 0]
    padding = ((0, 0), (0, len(names) - len(joints.names)))
    confidence = None if joints.confidence is None else np.pad(joints.confidence, padding, constant_values=1)
    return replace(joints, names=tuple(names), positions=positions, confidence=confidence)
