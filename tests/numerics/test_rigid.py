"""Rotations and rigid fits, against SciPy and closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from smadbench.numerics.rigid import build_rotation, fit_rigid, fit_rotations

TETRAHEDRON = np.vstack([np.zeros(3), np.eye(3)])


def test_fit_rigid_never_returns_reflection():
    mirrored = TETRAHEDRON * (-1, 1, 1)
    rotation, translation = fit_rigid(TETRAHEDRON, mirrored)
    errors = TETRAHEDRON @ rotation.T + translation - mirrored
    assert np.linalg.det(rotation) == pytest.approx(1)
    assert np.sqrt((errors**2).sum(axis=1).mean()) == pytest.approx(0.5)


def test_fit_rigid_recovers_rotation_of_coplanar_points():
    coplanar = TETRAHEDRON * (1, 1, 0)
    expected = Rotation.random(random_state=1).as_matrix()
    np.testing.assert_allclose(fit_rigid(coplanar, coplanar @ expected.T)[0], expected, atol=1e-12)


def test_fit_rotations_matches_scipy():
    rng = np.random.default_rng(0)
    # 100 point sets each: general, coplanar, nearly collinear and tiny. Every other target is a mirror image.
    axis_scales = np.repeat([[1, 1, 1], [1, 1, 0], [1, 1e-4, 1e-4], [1e-9, 1e-9, 1e-9]], 100, axis=0)
    sources = rng.normal(size=(400, 6, 3)) * axis_scales[:, None]
    targets = np.where(np.arange(400)[:, None, None] % 2, sources * (-1, 1, 1), rng.normal(size=sources.shape))
    rotations = fit_rotations(np.einsum("nja,njb->abn", sources, targets)).transpose(2, 0, 1)
    np.testing.assert_allclose(rotations @ rotations.swapaxes(1, 2), np.tile(np.eye(3), (400, 1, 1)), atol=1e-7)
    for rotation, source, target in zip(rotations[:200], sources, targets):
        np.testing.assert_allclose(rotation, Rotation.align_vectors(target, source)[0].as_matrix(), atol=1e-6)


@pytest.mark.parametrize("angle", [0, 1e-12, 0.3, np.pi, 5])
def test_build_rotation_matches_scipy(angle):
    vector = angle * np.array([2, -3, 6]) / 7
    np.testing.assert_allclose(build_rotation(vector), Rotation.from_rotvec(vector).as_matrix(), atol=1e-14)
