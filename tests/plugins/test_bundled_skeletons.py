"""Properties of every skeleton with a fixed point order that the bundled plugins register."""

import numpy as np
import pytest

from smadbench import registry
from smadbench.anatomy import LIMB_JOINTS
from smadbench.skeleton import Skeleton, recognise_skeleton

SKELETON_NAMES = [
    name for name, skeleton in registry.get_all(Skeleton).items() if skeleton.points and not skeleton.scored
]


@pytest.mark.parametrize("name", SKELETON_NAMES)
def test_skeleton_recognised_from_labels_gives_same_limb_joints(name):
    skeleton = registry.get(Skeleton, name)
    points = np.random.default_rng(0).normal(size=(2, len(skeleton.points), 3))
    expected_joints = skeleton.resolve(skeleton.points, points, {})
    recognised_skeleton = recognise_skeleton(skeleton.points, registry.get_all(Skeleton).values())
    joints = recognised_skeleton.resolve(skeleton.points, points, {})
    for joint in LIMB_JOINTS:
        np.testing.assert_array_equal(joints[joint][0], expected_joints[joint][0])
