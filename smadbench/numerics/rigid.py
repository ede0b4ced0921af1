"""Least-squares rotations, rigid transforms and per-frame Procrustes alignment.

Batched functions put the batch axis last, so that each matrix element is a contiguous vector.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from smadbench.numerics.arrays import Bools, Floats

MIRROR = np.diag([-1.0, 1.0, 1.0])

MIN_POINTS = 3  # fewer do not determine a rotation
MIN_WIDTH_M = 1e-3  # points with a smaller standard deviation along their second principal axis are collinear
MIN_WIDTH_RATIO = 1e-4  # the same, relative to the first principal axis
_MIN_FOAM_BATCH = 48  # the SVD is faster for smaller batches
_MAX_NEWTON_STEPS = 12
_NEWTON_TOLERANCE = 1e-9
_MAX_UNCONVERGED_FRACTION = 0.002  # the SVD of this few matrices is cheaper than another Newton step of all
_MAX_FINAL_STEP = 1e-7  # a root whose last Newton step was larger is not accepted
_MIN_ZETA = 1e-3  # FOAM divides by zeta, which vanishes for collinear points
_BLOCK_FRAMES = 2048  # a block fits in the processor's cache


def _solve_kabsch(covariances: Floats) -> Floats:
    """Solve for the rotations (..., 3, 3) by SVD. On a reflection, the last singular vector is negated."""
    u, _, vt = np.linalg.svd(covariances)
    u[..., 2] *= np.sign(np.linalg.det(u @ vt))[..., None]
    return (u @ vt).swapaxes(-1, -2)


def _multiply_batches(left: Floats, right: Floats) -> Floats:
    """Multiply matrices (I, K, N) by matrices (K, J, N)."""
    return np.einsum("ikn,kjn->ijn", left, right)


def fit_rotations(covariances: Floats) -> Floats:
    """Find the rotation R that maximises trace(R H) for each cross-covariance H.

    That maximum is the largest root of Horn's quartic, found by Newton's method, and R follows from it in closed
    form (Markley's FOAM, 1993, whose symbols are used here). Nearly collinear or unconverged cases use the SVD.

    Parameters
    ----------
    covariances
        (3, 3, N), each H = Σ source · referenceᵀ over centred points.

    Returns
    -------
    Floats
        (3, 3, N) proper rotations from the source to the reference.
    """
    if covariances.shape[2] < _MIN_FOAM_BATCH:
        return _solve_kabsch(covariances.transpose(2, 0, 1)).transpose(1, 2, 0)
    norms = np.sqrt(np.einsum("ijn,ijn->n", covariances, covariances))
    b = np.ascontiguousarray(covariances.swapaxes(0, 1)) / np.where(norms > 0, norms, 1)
    cofactors = np.empty_like(b)
    for i in range(3):
        for j in range(3):
            cofactors[i, j] = b[i - 2, j - 2] * b[i - 1, j - 1] - b[i - 2, j - 1] * b[i - 1, j - 2]
    determinant = np.einsum("jn,jn->n", b[0], cofactors[0])
    squared_minors = np.einsum("ijn,ijn->n", cofactors, cofactors)
    root = np.sqrt(1 + 2 * np.sqrt(3 * squared_minors))  # an upper bound, from which Newton converges monotonically
    with np.errstate(divide="ignore", invalid="ignore"):
        for _ in range(_MAX_NEWTON_STEPS):
            kappa = (root * root - 1) / 2
            zeta = kappa * root - determinant
            step = (kappa * kappa - 2 * root * determinant - squared_minors) / (2 * zeta)
            root -= step
            if (abs(step) > _NEWTON_TOLERANCE).mean() < _MAX_UNCONVERGED_FRACTION:
                break
        kappa = (root * root - 1) / 2
        zeta = kappa * root - determinant
        cubic_term = _multiply_batches(_multiply_batches(b, b.swapaxes(0, 1)), b)
        rotations = ((kappa + 1) * b + root * cofactors - cubic_term) / zeta
    needs_svd = ~((zeta > _MIN_ZETA) & (abs(step) < _MAX_FINAL_STEP))
    rotations[..., needs_svd] = _solve_kabsch(covariances[..., needs_svd].transpose(2, 0, 1)).transpose(1, 2, 0)
    return rotations


def fit_rigid(source: Floats, reference: Floats, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Fit the least-squares rigid transform from ``source`` to ``reference``, which is never a reflection.

    Parameters
    ----------
    source, reference
        (N, 3) corresponding points, without NaN.
    weights
        (N,) non-negative; uniform by default.

    Returns
    -------
    rotation, translation : Floats
        (3, 3) and (3,), such that reference ≈ rotation · source + translation.
    """
    weights = np.ones(len(source)) if weights is None else weights
    source_centroid = weights @ source / weights.sum()
    reference_centroid = weights @ reference / weights.sum()
    rotation = _solve_kabsch(((source - source_centroid) * weights[:, None]).T @ (reference - reference_centroid))
    return rotation, reference_centroid - rotation @ source_centroid


def is_collinear(points: Floats) -> bool:
    """Return whether ``points`` (N, 3), in metres, lie too close to one line to determine a rotation about it."""
    if len(points) < MIN_POINTS:
        return True
    _, width, length = np.sqrt(np.linalg.eigvalsh(np.cov(points.T)).clip(0))
    return bool(width < max(MIN_WIDTH_M, MIN_WIDTH_RATIO * length))


def build_rotation(rotation_vector: Floats) -> Floats:
    """Convert a rotation vector (3,), in radians, to a matrix (3, 3) by Rodrigues' formula.

    This equals SciPy's ``Rotation.from_rotvec``. Every alignment calls it, and importing ``scipy.spatial`` would
    add about a quarter of a second to each command and each worker process.
    """
    x, y, z = rotation_vector
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    half_turns = np.linalg.norm(rotation_vector) / np.pi
    return np.eye(3) + np.sinc(half_turns) * skew + np.sinc(half_turns / 2) ** 2 / 2 * skew @ skew


class _ProcrustesBlock(NamedTuple):
    """The Procrustes fits of N consecutive frames."""

    rows: slice
    residuals: Floats  # (3, J, N): reference minus fitted source
    is_unfitted: Bools  # (J, N)


def _fit_procrustes_blocks(source: Floats, reference: Floats) -> Iterator[_ProcrustesBlock]:
    """Fit a similarity transform to each frame of (T, J, 3), one block of frames at a time."""
    for start in range(0, len(source), _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        source_block = np.array(source[rows].transpose(2, 1, 0), order="C")
        reference_block = np.array(reference[rows].transpose(2, 1, 0), order="C")
        is_missing = np.isnan(source_block[0] + reference_block[0])
        has_gaps = is_missing.any()
        joint_count = len(is_missing) - is_missing.sum(axis=0) if has_gaps else len(is_missing)
        for points in (source_block, reference_block):
            if has_gaps:
                np.copyto(points, 0, where=is_missing)
            points -= points.sum(axis=1, keepdims=True) / np.maximum(joint_count, 1)
            if has_gaps:
                np.copyto(points, 0, where=is_missing)
        covariances = np.einsum("ijn,kjn->ikn", source_block, reference_block)
        transforms = fit_rotations(covariances)
        squared_norms = np.einsum("ijn,ijn->n", source_block, source_block)
        transforms *= np.einsum("ikn,kin->n", transforms, covariances) / np.where(squared_norms > 0, squared_norms, 1)
        reference_block -= _multiply_batches(transforms, source_block)
        yield _ProcrustesBlock(rows, reference_block, is_missing | (joint_count < MIN_POINTS))


def compute_procrustes_errors(source: Floats, reference: Floats) -> Floats:
    """Compute the joint errors after fitting a rotation, translation and scale to each frame.

    Parameters
    ----------
    source, reference
        (T, J, 3) in the same unit; NaN where missing.

    Returns
    -------
    Floats
        (T, J) distances; NaN for a missing joint, and in frames with fewer than three common joints.
    """
    errors = np.empty(source.shape[:2])
    for rows, residuals, is_unfitted in _fit_procrustes_blocks(source, reference):
        distances = np.sqrt(np.einsum("ijn,ijn->jn", residuals, residuals))
        distances[is_unfitted] = np.nan
        errors[rows] = distances.T
    return errors


def superimpose_frames(source: Floats, reference: Floats) -> Floats:
    """Return ``source`` (T, J, 3) Procrustes-aligned to ``reference``, as in ``compute_procrustes_errors``."""
    aligned = reference.copy()
    for rows, residuals, is_unfitted in _fit_procrustes_blocks(source, reference):
        aligned[rows] -= np.where(is_unfitted, np.nan, residuals).T
    return aligned
