"""Gaussian kernels of unit bandwidth, and farthest-point sampling."""

from collections.abc import Iterator

import numpy as np

from smadbench.numerics.arrays import Floats, Ints, vector_dot

BLOCK_ROWS = 512  # the kernel values of this many rows fit in the CPU cache
_MIN_SQUARED_DISTANCE = 1e-5  # closer points are duplicates in single precision


def iterate_kernel_exponents(points: Floats, centres: Floats) -> Iterator[tuple[slice, Floats]]:
    """Compute negative squared distances in blocks of ``BLOCK_ROWS``, in single precision.

    Parameters
    ----------
    points
        Shape (N, D).
    centres
        Shape (M, D).

    Yields
    ------
    rows : slice
        The block's rows in ``points``.
    exponents : ndarray, shape (rows, M)
        −‖point − centre‖². The caller may overwrite it.
    """
    # −‖p − c‖² = [p, 1, ‖p‖²] · [2c, −‖c‖², −1], so each block is one matrix product.
    right = np.vstack([2 * centres.T, -vector_dot(centres, centres), -np.ones(len(centres))]).astype(np.float32)
    left = np.ones((BLOCK_ROWS, len(right)), np.float32)
    for start in range(0, len(points), BLOCK_ROWS):
        block = points[start : start + BLOCK_ROWS]
        left[: len(block), :-2] = block
        left[: len(block), -1] = vector_dot(block, block)
        exponents = left[: len(block)] @ right
        yield slice(start, start + len(block)), np.minimum(exponents, 0, out=exponents)


def compute_kernel(points: Floats, centres: Floats) -> Floats:
    """Return exp(−‖point − centre‖²), shape (N, M), for ``points`` (N, D) and ``centres`` (M, D)."""
    exponents = 2 * points @ centres.T - vector_dot(points, points)[:, None] - vector_dot(centres, centres)
    return np.exp(np.minimum(exponents, 0))


def select_farthest_points(points: Floats, count: int) -> Ints:
    """Select points greedily, starting nearest the origin: each is the farthest from those before it.

    Parameters
    ----------
    points
        Shape (N, D).
    count
        The maximum number of points. Fewer are selected if the rest are duplicates.

    Returns
    -------
    ndarray of int
        Row indices, in the order of selection.
    """
    squared_norms = vector_dot(points, points)
    distances = np.full(len(points), np.inf, points.dtype)
    indices = [int(squared_norms.argmin())]
    while len(indices) < count:
        last = indices[-1]
        np.minimum(distances, squared_norms + squared_norms[last] - points @ (2 * points[last]), out=distances)
        if distances.max() < _MIN_SQUARED_DISTANCE:
            break
        indices.append(int(distances.argmax()))
    return np.array(indices)
