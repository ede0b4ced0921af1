"""Pre- and post-processing of BlazePose's two networks, with the parameters of MediaPipe's pose graph."""

import numpy as np
from scipy.special import expit

from smadbench.frames import Image
from smadbench.numerics.arrays import Floats
from smadbench_keypoints.blazepose.geometry import Roi, crop_image
from smadbench_keypoints.blazepose.network import Network

DETECTOR_INPUT_SIZE = 224
ANCHOR_LAYERS = ((28, 2), (14, 2), (7, 6))  # grid size, and anchors per cell
MIN_DETECTION_SCORE = 0.7  # at MediaPipe's default of 0.5, furniture is detected as a person
MIN_OVERLAP = 0.3  # the intersection over union above which two boxes are one detection

LANDMARK_INPUT_SIZE = 256
MODEL_LANDMARK_COUNT = 39  # 33 body landmarks, 2 alignment points and 4 unused points
MIN_PRESENCE = 0.5
HEATMAP_SIZE = 64
HEATMAP_RADIUS = 4  # of the 9 × 9 window in which a landmark is refined
MIN_HEATMAP_CONFIDENCE = 0.5


def generate_anchors() -> Floats:
    """Return the centres of the detector's SSD anchors in the unit square, of shape (2254, 2)."""
    layers = []
    for grid_size, anchors_per_cell in ANCHOR_LAYERS:
        centres = (np.arange(grid_size) + 0.5) / grid_size
        grid = np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)
        layers.append(grid.repeat(anchors_per_cell, axis=0))
    return np.concatenate(layers)


def compute_overlaps(centres: Floats, sizes: Floats, index: int) -> Floats:
    """Return each box's intersection over union with box ``index``. ``centres`` and ``sizes`` have shape (n, 2)."""
    lower = centres - sizes / 2
    upper = centres + sizes / 2
    intersections = (np.minimum(upper, upper[index]) - np.maximum(lower, lower[index])).clip(0).prod(axis=1)
    areas = sizes.prod(axis=1)
    return intersections / (areas + areas[index] - intersections)


def refine_landmarks(points: Floats, heatmap_logits: Floats) -> Floats:
    """Move each point to the centroid of its heatmap around it, where that heatmap is confident.

    Parameters
    ----------
    points
        x and y in the unit square, of shape (n, 2).
    heatmap_logits
        Of shape (HEATMAP_SIZE, HEATMAP_SIZE, n).
    """
    cells = (points * HEATMAP_SIZE).astype(int)
    window = cells[:, :, None] + np.arange(-HEATMAP_RADIUS, HEATMAP_RADIUS + 1)  # (n, 2, window size)
    clipped = window.clip(0, HEATMAP_SIZE - 1)
    in_bounds = clipped == window
    landmark_indices = np.arange(len(points))[:, None, None]
    confidences = expit(heatmap_logits[clipped[:, 1, :, None], clipped[:, 0, None, :], landmark_indices])
    confidences *= in_bounds[:, 1, :, None] & in_bounds[:, 0, None, :]
    valid = in_bounds[:, :, HEATMAP_RADIUS].all(axis=1) & (confidences.max(axis=(1, 2)) >= MIN_HEATMAP_CONFIDENCE)
    marginals = np.stack([confidences.sum(axis=1), confidences.sum(axis=2)], axis=1)[valid]
    refined = points.copy()
    refined[valid] = np.average(window[valid], axis=2, weights=marginals) / HEATMAP_SIZE
    return refined


class BlazePose:
    """The person detector and the landmark network. It keeps no state between images.

    Parameters
    ----------
    detector_model, landmark_model
        The contents of the ``.tflite`` files.
    """

    def __init__(self, detector_model: bytes, landmark_model: bytes) -> None:
        self._detector = Network(detector_model)
        self._landmark_network = Network(landmark_model)
        self._anchors = generate_anchors()

    def detect_person(self, image: Image) -> Floats | None:
        """Detect the person with the highest score, by weighted non-maximum suppression.

        Parameters
        ----------
        image
            RGB bytes, of shape (height, width, 3).

        Returns
        -------
        ndarray or None
            The two alignment points in pixels, of shape (2, 2); None if no score reaches ``MIN_DETECTION_SCORE``.
        """
        height, width = image.shape[:2]
        letterbox = Roi(np.array([width, height]) / 2, max(width, height))
        tensor = crop_image(image, letterbox, DETECTOR_INPUT_SIZE, replicate_border=False) / 127.5 - 1
        regressions, logits = self._detector.compute_outputs(tensor, "Identity", "Identity_1")
        # For each anchor: the box's centre, the box's size, and four keypoints.
        regressions = regressions.reshape(len(self._anchors), 6, 2) / DETECTOR_INPUT_SIZE
        scores = expit(logits)
        accepted = (scores >= MIN_DETECTION_SCORE) & (regressions[:, 1] > 0).all(axis=1)
        if not accepted.any():
            return None
        scores = scores[accepted]
        points = regressions[accepted] + self._anchors[accepted, None]
        merged = compute_overlaps(points[:, 0], regressions[accepted, 1], int(scores.argmax())) > MIN_OVERLAP
        return letterbox.project_points(np.average(points[merged, 2:4], axis=0, weights=scores[merged]))

    def estimate_landmarks(self, image: Image, roi: Roi) -> Floats | None:
        """Estimate the landmarks of the person in an ROI.

        Parameters
        ----------
        image
            RGB bytes, of shape (height, width, 3).
        roi
            The square around the person.

        Returns
        -------
        ndarray or None
            Of shape (MODEL_LANDMARK_COUNT, 6): x and y in pixels from the image's corner, the visibility, and x, y and
            z in metres from the hip centre. None if the presence score does not exceed ``MIN_PRESENCE``.
        """
        tensor = crop_image(image, roi, LANDMARK_INPUT_SIZE, replicate_border=True) / 255
        regressions, presence, heatmap_logits, world_points = self._landmark_network.compute_outputs(
            tensor, "Identity", "Identity_1", "Identity_3", "Identity_4"
        )
        if not presence[0] > MIN_PRESENCE:
            return None
        regressions = regressions.reshape(MODEL_LANDMARK_COUNT, 5)  # x, y, z, visibility logit, presence logit
        heatmap_logits = heatmap_logits.reshape(HEATMAP_SIZE, HEATMAP_SIZE, MODEL_LANDMARK_COUNT)
        world_points = world_points.reshape(MODEL_LANDMARK_COUNT, 3)
        image_points = roi.project_points(refine_landmarks(regressions[:, :2] / LANDMARK_INPUT_SIZE, heatmap_logits))
        visibility = expit(regressions[:, 3])
        return np.column_stack([image_points, visibility, roi.rotate_vectors(world_points[:, :2]), world_points[:, 2]])
