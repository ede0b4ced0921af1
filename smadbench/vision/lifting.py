"""Lifts 2D keypoints to 3D by intersecting their viewing rays with a depth image."""

import numpy as np

from smadbench.numerics.arrays import Floats, nan_median
from smadbench.vision.camera import Camera

# Metres along a viewing ray. Uniform steps of inverse depth are about uniform steps in the depth image.
RAY_DEPTHS_M = 1 / np.linspace(1 / 0.3, 1 / 10, 120)
SURFACE_TOLERANCE_M = 0.1  # depths this close together belong to one surface
MAX_BODY_DEPTH_M = 1.0  # a point further than this from the body's median depth is background
_WINDOW_OFFSETS = np.array([(x, y) for x in range(-2, 3) for y in range(-2, 3)])
_CROSS_OFFSETS = np.array([(0, 0), (-2, 0), (2, 0), (0, -2), (0, 2)])
_OUTSIDE_PIXEL = -9  # stays outside the image after any of these offsets is added


def _sample_depths(depth: Floats, pixels: Floats, offsets: Floats) -> Floats:
    """Sample the depths (K, ...) at ``offsets`` (K, 2) from ``pixels`` (..., 2); NaN outside the image."""
    indices = np.nan_to_num(pixels, nan=_OUTSIDE_PIXEL).clip(_OUTSIDE_PIXEL, 1e5).round().astype(int)
    x, y = (np.add.outer(offsets[:, axis], indices[..., axis]) for axis in (0, 1))
    is_inside = (x >= 0) & (x < depth.shape[1]) & (y >= 0) & (y < depth.shape[0])
    return np.where(is_inside, depth[y * is_inside, x * is_inside], np.nan)


def lift_frame(pixels: Floats, depth: Floats, colour_camera: Camera, depth_camera: Camera) -> Floats:
    """Find the first intersection of each keypoint's viewing ray with the depth surface.

    At a silhouette edge, the nearer surface is used. A ray that only passes behind an object does not intersect it.

    Parameters
    ----------
    pixels
        (J, 2) keypoints in the colour image; NaN where missing.
    depth
        (height, width) metres; NaN where invalid.
    colour_camera, depth_camera
        The calibration of each image.

    Returns
    -------
    Floats
        (J, 3) metres in the depth camera's coordinate system; NaN without an intersection on the body.
    """
    origin = colour_camera.unproject(np.zeros(2), np.zeros(()))
    directions = colour_camera.unproject(pixels, np.ones(len(pixels))) - origin
    ray_points = origin + RAY_DEPTHS_M[:, None] * directions[:, None]
    depth_pixels = depth_camera.project(ray_points)
    surface_depths = np.fmin.reduce(_sample_depths(depth, depth_pixels, _CROSS_OFFSETS))
    penetration = ray_points[..., 2] - surface_depths
    is_hit = (penetration >= 0) & (penetration < np.gradient(RAY_DEPTHS_M) + SURFACE_TOLERANCE_M)
    first_hit = np.arange(len(pixels)), is_hit.argmax(axis=1)
    window_depths = _sample_depths(depth, depth_pixels[first_hit], _WINDOW_OFFSETS)
    is_on_surface = is_hit[first_hit] & (abs(window_depths - surface_depths[first_hit]) < SURFACE_TOLERANCE_M)
    z = nan_median(np.where(is_on_surface, window_depths, np.nan))
    z[abs(z - nan_median(z)) > MAX_BODY_DEPTH_M] = np.nan
    return origin + ((z - origin[2]) / directions[:, 2])[:, None] * directions
