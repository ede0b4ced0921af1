"""Segmentation and normalisation of the person in a depth image.

The normalisation of Crabbe et al. is not published, so this one is a substitute.
"""

import numpy as np

from smadbench.frames import Image
from smadbench.numerics.arrays import Bools, Ints, fill_nan

BODY_DEPTH_RADIUS_M = 0.9  # about the person's depth; in a raised view, the feet are this far behind the trunk
MIN_INTENSITY = 0.05  # distinguishes the farthest valid depth from a missing one

# RANSAC for the floor.
SAMPLE_COUNT = 400
HYPOTHESIS_COUNT = 100
INLIER_TOLERANCE = 0.02  # relative to the inverse depth
MIN_VERTICAL_SLOPE = 0.1  # relative to the median inverse depth; excludes walls
MIN_INLIER_FRACTION = 0.25
MIN_INVERSE_DEPTH = 1e-6  # in 1/m; applies above the horizon

MAX_FLOOR_DEPTH_RATIO = 0.97  # a pixel at a greater fraction of the floor's depth belongs to the floor
# Adjacent pixels are connected if their depths differ by under BASE + QUADRATIC × depth², since a sensor's
# quantisation step grows with the square of the distance.
BASE_DEPTH_STEP_M = 0.05
QUADRATIC_DEPTH_STEP_PER_M = 0.005


def normalize_depth(depth: Image, person_depth: float) -> Image:
    """Map ``depth`` (H, W) in metres to 1 (near) to ``MIN_INTENSITY`` (far) about ``person_depth``, and NaN to 0."""
    intensity = 0.5 - (depth - person_depth) / (2 * BODY_DEPTH_RADIUS_M)
    return fill_nan(intensity.clip(MIN_INTENSITY, 1)).astype(np.float32)


def estimate_floor_depths(depth: Image) -> Image:
    """Fit the floor plane to the lowest quarter of a depth image by RANSAC (Fischler and Bolles 1981).

    On a plane, the inverse depth is linear in the pixel coordinates. The floor must recede toward the top of the image.

    Parameters
    ----------
    depth
        (H, W), in metres; NaN where missing.

    Returns
    -------
    ndarray
        (H, W), the floor's depth in metres; infinite everywhere if no floor is found.
    """
    height, width = depth.shape
    rng = np.random.default_rng(0)
    y = rng.integers(3 * height // 4, height, SAMPLE_COUNT)
    x = rng.integers(0, width, SAMPLE_COUNT)
    design_matrix = np.column_stack([x / width, y / height, np.ones(SAMPLE_COUNT)])
    inverse_depths = fill_nan(1 / depth[y, x])
    triples = rng.integers(0, SAMPLE_COUNT, (HYPOTHESIS_COUNT, 3))
    planes = (np.linalg.pinv(design_matrix[triples]) @ inverse_depths[triples][..., None])[..., 0]
    is_receding = planes[:, 1:2] > MIN_VERTICAL_SLOPE * np.median(inverse_depths)
    is_inlier = is_receding & (abs(planes @ design_matrix.T - inverse_depths) < INLIER_TOLERANCE * inverse_depths)
    best_inliers = is_inlier[is_inlier.sum(axis=1).argmax()]
    if best_inliers.mean() < MIN_INLIER_FRACTION:
        return np.full(depth.shape, np.inf, np.float32)
    x_slope, y_slope, intercept = np.linalg.lstsq(design_matrix[best_inliers], inverse_depths[best_inliers])[0]
    plane = x_slope * np.arange(width) / width + y_slope * np.arange(height)[:, None] / height + intercept
    return (1 / np.maximum(plane, MIN_INVERSE_DEPTH)).astype(np.float32)


def grow_silhouette(depth: Image, floor_depths: Image, seeds: Ints, person_depth: float) -> Bools:
    """Segment the person by region growing.

    Parameters
    ----------
    depth, floor_depths
        (H, W), in metres.
    seeds
        Integer x and y (N, 2) of pixels on the person.
    person_depth
        The person's approximate depth, in metres.

    Returns
    -------
    ndarray
        (H, W), true for the pixels that are connected to a seed, above the floor, and near ``person_depth``.
    """
    from scipy.ndimage import label

    max_step = BASE_DEPTH_STEP_M + QUADRATIC_DEPTH_STEP_PER_M * person_depth**2
    is_candidate = (abs(depth - person_depth) < BODY_DEPTH_RADIUS_M) & (depth < MAX_FLOOR_DEPTH_RATIO * floor_depths)
    # Cells with two even indices are pixels, and the cells between them are edges.
    graph = np.zeros((2 * depth.shape[0] - 1, 2 * depth.shape[1] - 1), bool)
    graph[::2, ::2] = is_candidate
    graph[1::2, ::2] = is_candidate[1:] & is_candidate[:-1] & (abs(np.diff(depth, axis=0)) < max_step)
    graph[::2, 1::2] = is_candidate[:, 1:] & is_candidate[:, :-1] & (abs(np.diff(depth, axis=1)) < max_step)
    regions, region_count = label(graph)
    has_seed = np.zeros(region_count + 1, bool)
    has_seed[regions[2 * seeds[:, 1], 2 * seeds[:, 0]]] = True
    return has_seed[regions[::2, ::2]] & is_candidate
