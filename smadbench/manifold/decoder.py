"""The inverse of a diffusion map: a ridge regression on Gaussian basis functions and an affine term."""

from collections.abc import Mapping

import numpy as np

from smadbench.manifold.kernels import compute_kernel, select_farthest_points
from smadbench.numerics.arrays import Floats, select_spaced_indices

_MAX_SAMPLES = 5000
_MAX_KNOTS = 200
_SAMPLES_PER_KNOT = 5  # limits overfitting on few poses
_BASIS_WIDTH = 2.5  # times the geometric mean of a coordinate's SD and the largest SD
_RIDGE_PER_SAMPLE = 1e-5


def _build_design_matrix(coordinates: Floats, knots: Floats) -> Floats:
    return np.hstack([compute_kernel(coordinates, knots), coordinates, np.ones((len(coordinates), 1))])


def fit_decoder(coordinates: Floats, points: Floats) -> dict[str, Floats]:
    """Fit the regression from ``coordinates`` (N, K) to ``points`` (N, D).

    Returns
    -------
    dict
        By stored key: the basis widths ``reach`` (K,), the ``knots`` (M, K), the coefficients ``decoding``
        (M + K + 1, D), and the minimum and maximum coordinates ``bounds`` (2, K).
    """
    rows = select_spaced_indices(len(points), _MAX_SAMPLES)
    deviations = coordinates.std(axis=0)
    widths = _BASIS_WIDTH * np.sqrt(deviations * deviations.max())
    scaled = coordinates[rows] / widths
    knots = scaled[select_farthest_points(scaled, min(_MAX_KNOTS, len(rows) // _SAMPLES_PER_KNOT + 1))]
    design = _build_design_matrix(scaled, knots)
    penalty = _RIDGE_PER_SAMPLE * len(rows) * np.eye(design.shape[1])
    coefficients = np.linalg.solve(design.T @ design + penalty, design.T @ points[rows])
    bounds = np.stack([coordinates.min(axis=0), coordinates.max(axis=0)])
    return {"reach": widths, "knots": knots, "decoding": coefficients, "bounds": bounds}


def decode_points(decoder: Mapping[str, Floats], coordinates: Floats) -> Floats:
    """Return the points (N, D) at ``coordinates`` (N, K), given the arrays of ``fit_decoder``."""
    scaled = coordinates.clip(*decoder["bounds"]) / decoder["reach"]
    return _build_design_matrix(scaled, decoder["knots"]) @ decoder["decoding"]
