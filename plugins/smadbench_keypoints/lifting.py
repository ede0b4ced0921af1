"""Lifting of 2D keypoints to 3D, by intersecting their viewing rays with the depth image."""

from dataclasses import replace

import numpy as np

from smadbench.errors import InputError
from smadbench.frames import Footage
from smadbench.io import progress
from smadbench.io.keypoints import get_image_times, get_pixels
from smadbench.motion import Motion, Provenance
from smadbench.numerics.clock import find_nearest
from smadbench.vision.lifting import lift_frame

_TIMESTAMP_RESOLUTION_S = 1e-6


def lift_keypoints(keypoints: Motion, footage: Footage) -> Motion:
    """Lift keypoints to the body's surface, which is in front of the joint centres.

    Parameters
    ----------
    keypoints
        Keypoints in the colour image, or in the depth image if ``footage`` has no colour.
    footage
        A calibrated recording with depth.

    Returns
    -------
    Motion
        Positions of shape (depth frames, keypoints, 3) in metres, in the depth camera's coordinates. A depth frame
        without keypoints within half a frame period is NaN.
    """
    depth = footage.stream("depth")
    colour = footage.colour or depth
    pixels = get_pixels(keypoints, colour)
    if depth.camera is None or colour.camera is None:
        raise InputError(f"{footage.path.name} has no calibration; for a directory of images, add an intrinsics.json")
    keypoint_times = get_image_times(keypoints, footage)
    nearest_indices = find_nearest(keypoint_times, depth.times)
    max_time_difference_s = footage.step / 2 + _TIMESTAMP_RESOLUTION_S
    positions = np.full((len(depth), len(keypoints.names), 3), np.nan)
    with progress.show_progress(footage.path.name) as report_progress:
        for depth_index, ((time, depth_image), keypoint_index) in enumerate(zip(depth, nearest_indices)):
            if abs(keypoint_times[keypoint_index] - time) <= max_time_difference_s:
                positions[depth_index] = lift_frame(pixels[keypoint_index], depth_image, colour.camera, depth.camera)
            report_progress(depth_index + 1, len(depth))
    confidence = None if keypoints.confidence is None else keypoints.confidence[nearest_indices]
    provenance = Provenance(
        clock=footage.clock,
        people=keypoints.provenance.people,
        person=keypoints.provenance.person,
        notes=("keypoints are lifted with the depth image, so they lie on the body's surface",),
    )
    return replace(keypoints, times=depth.times, positions=positions, confidence=confidence, provenance=provenance)
