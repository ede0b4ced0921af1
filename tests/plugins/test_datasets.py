"""The public data sets, against figures that were measured independently."""

import numpy as np
import pytest

import smadbench


def test_ui_prmd_forward_kinematics_matches_reference(data):
    path = data / "recordings/ui-prmd/Segmented Movements/Kinect/Positions/m07_s07_e02_positions.txt.gz"
    first_frame_mm = smadbench.read(path).positions[0] * 1000
    assert first_frame_mm[9] == pytest.approx((208, 759, -2362), abs=1)
    assert first_frame_mm[20] == pytest.approx((-142, 106, -2475), abs=1)


def test_ui_prmd_is_scored_without_settings(ui_prmd):
    counts = ui_prmd.counts["kinect"]
    assert counts.recorded == 210
    assert counts.analysed >= 207
    assert all(trial.reason for trial in ui_prmd.trials if trial.status == "failed")
    assert ui_prmd.value("position", "mpjpe") <= 90
    assert len(ui_prmd.pooled_joints["kinect"]) == 12
    alignments = {trial.id: trial.alignment for trial in ui_prmd.trials if trial.alignment}
    mirrored_ids = {trial_id for trial_id, alignment in alignments.items() if alignment.mirrored}
    swapped_ids = {trial_id for trial_id, alignment in alignments.items() if alignment.sides_swapped}
    assert mirrored_ids == swapped_ids == {"m03_s01_e02", "m03_s01_e02_inc", "m03_s01_e03"}


@pytest.mark.parametrize(
    ("trial_id", "expected_offset_s"), [("m01_s01_e02", -0.06), ("m05_s04_e02", -0.01), ("m07_s07_e02", 0.08)]
)
def test_ui_prmd_time_offset_matches_reference(ui_prmd, trial_id, expected_offset_s):
    trial = next(trial for trial in ui_prmd.trials if trial.id == trial_id)
    assert trial.alignment.offset_s == pytest.approx(expected_offset_s, abs=0.033)


def test_ui_prmd_working_directory_is_default_study(data, monkeypatch):
    monkeypatch.chdir(data / "recordings/ui-prmd")
    assert smadbench.compare("kinect", "mocap", metrics="position", where="trial=m01_s01_e02").study == "UI-PRMD"


def test_keraal_study_is_scored_against_clusters(data):
    result = smadbench.compare("kinect", "mocap", study=data / "recordings/keraal", by="action")
    assert result.counts["kinect"].analysed == 27
    assert not any(trial.alignment.mirrored or trial.alignment.sides_swapped for trial in result.trials)
    assert result.value("position", "mpjpe") == pytest.approx(98, abs=3)
    expected_mm_by_action = {"cacheTete": 79, "etirementLateraux": 114, "rotationTronc": 102}
    for action, expected_mm in expected_mm_by_action.items():
        assert result.value("position", "mpjpe", action=action) == pytest.approx(expected_mm, abs=4)
    expected_mm_by_part = {"left_mid_upper_arm": 130, "left_mid_forearm": 120, "right_mid_thigh": 72, "left_foot": 43}
    for part, expected_mm in expected_mm_by_part.items():
        assert result.value("position", "mpjpe", part) == pytest.approx(expected_mm, abs=5)


def test_keraal_files_are_compared_without_study(data):
    directory = data / "recordings/keraal"
    kinect_path = directory / "Skeleton_Kinect/etirementLateraux/sub01_trial01/VideoColor_Correct0.txt"
    vicon_path = directory / "Skeleton_Vicon/etirementLateraux/sub01_trial01/SkeletonVicon_Correct0.txt"
    assert smadbench.compare(kinect_path, vicon_path).value("position", "mpjpe") == pytest.approx(120.2, abs=3)


@pytest.mark.parametrize(("system", "point_count"), [("Blazepose", 33), ("Openpose", 14)])
def test_keraal_keypoints_are_image_coordinates(data, system, point_count):
    path = data / f"recordings/keraal/Skeleton_{system}/cacheTete/sub01_trial01/VideoColor_Correct0.txt"
    motion = smadbench.read(path)
    assert motion.provenance.unit == "image"
    assert len(motion.names) == point_count


def test_gist_timestamps_are_continuous_across_minutes(data):
    paths = list((data / "recordings/gist-pathological-gait").glob("*/*.csv"))
    assert paths
    for path in paths:
        motion = smadbench.read(path)
        assert motion.skeleton.name == "kinect-v2"
        assert motion.rate == pytest.approx(30, abs=3)
        assert np.ptp(motion.times) < 10


def test_gist_sensors_are_synchronised_to_same_stride(data):
    """The sensors' clocks agree to within 0.6 s, and a stride takes over 1 s."""
    result = smadbench.compare("kinect3", "kinect4", study=data / "recordings/gist-pathological-gait")
    offsets_s = [trial.alignment.offset_s for trial in result.trials if trial.alignment]
    assert len(offsets_s) >= 54
    assert max(map(abs, offsets_s)) < 0.6
