"""Joint centres from markers, and the labels of animation rigs."""

from dataclasses import replace

import numpy as np
import pytest

import smadbench
from scenes import JOINT_NAMES, REST_POSE
from smadbench import registry
from smadbench.skeleton import Context, Skeleton, recognise_skeleton
from smadbench_mocap.joint_centres import compute_chord_point, compute_hip_centre

PELVIS_WIDTH_MM = 240
PELVIS_MARKERS = np.array([[[0, 0.12, 0]], [[0, -0.12, 0]], [[-0.176, 0, 0]]])  # left ASIS, right ASIS, sacrum


@pytest.mark.parametrize(
    "label_templates",
    [
        "Bip01 {S} UpperArm|Bip01 {S} Forearm|Bip01 {S} Hand|Bip01 {S} Thigh|Bip01 {S} Calf|Bip01 {S} Foot",
        "upperarm_{S}|lowerarm_{S}|hand_{S}|thigh_{S}|calf_{S}|foot_{S}",
        "upper_arm.{S}|forearm.{S}|hand.{S}|thigh.{S}|shin.{S}|foot.{S}",
        "Character1_{Side}Arm|Character1_{Side}ForeArm|Character1_{Side}Hand|"
        "Character1_{Side}UpLeg|Character1_{Side}Leg|Character1_{Side}Foot",
        "{Side}UpArm|{Side}LowArm|{Side}Hand|{Side}UpLeg|{Side}LowLeg|{Side}Foot",
    ],
)
def test_rig_labels_resolve_to_limb_joints(label_templates):
    templates = label_templates.split("|")
    labels = [template.format(S=side[0], Side=side) for template in templates for side in ("Left", "Right")]
    joints = recognise_skeleton(labels, registry.get_all(Skeleton).values()).resolve(labels, REST_POSE[None], {})
    np.testing.assert_array_equal([joints[name][0][0] for name in JOINT_NAMES], REST_POSE)


def test_chord_point_matches_published_value():
    marker, proximal_point, plane_point = np.array([[[0.0, 60, 500]], [[0, 0, 900]], [[10, 130, 700]]])
    centre = compute_chord_point(marker, proximal_point, plane_point, 57)
    assert centre[0] == pytest.approx((-5.677, 3.285, 499.615), abs=1e-3)


def test_hip_centre_from_pelvis_width_matches_harrington():
    centre = compute_hip_centre(Context("left", {}, lambda label: None), *PELVIS_MARKERS)
    expected_mm = (-0.138 * PELVIS_WIDTH_MM - 19.4, 0.33 * PELVIS_WIDTH_MM + 7.3, -0.305 * PELVIS_WIDTH_MM - 10.9)
    assert centre[0] * 1000 == pytest.approx(expected_mm)


def test_hip_centre_with_leg_length_matches_harrington():
    centre = compute_hip_centre(Context("right", {"leg_length": 0.9}, lambda label: None), *PELVIS_MARKERS)
    assert centre[0] * 1000 == pytest.approx((-57.3, -91.1, -81.5))


@pytest.mark.parametrize("x_sign", [1, -1], ids=["right-handed", "left-handed"])
def test_derived_centres_agree_with_nexus(formats, x_sign):
    motion = smadbench.read(formats / "c3d/vicon_pig39_movement.c3d")
    axis_signs = (x_sign, 1, 1)
    marker_indices = [index for index, name in enumerate(motion.names) if name in motion.skeleton.points]
    markers = replace(
        motion,
        names=tuple(motion.names[index] for index in marker_indices),
        positions=motion.positions[:, marker_indices] * axis_signs,
    )
    derived_joints = markers.joints()
    nexus_joints = motion.joints()
    # Nexus uses Davis' hip regression, not Harrington's, and the knee and ankle depend on the hip.
    tolerances_mm = {"shoulder": 0.2, "elbow": 0.2, "wrist": 0.2, "hip": 30, "knee": 10, "ankle": 4}
    for part, tolerance_mm in tolerances_mm.items():
        for joint in (f"left_{part}", f"right_{part}"):
            distances = np.linalg.norm(derived_joints[joint] * axis_signs - nexus_joints[joint], axis=1)
            assert 1000 * np.nanmedian(distances) < tolerance_mm
