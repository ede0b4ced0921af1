"""Files of all formats from real producers, against the values that independent readers gave."""

import csv
from typing import NamedTuple

import numpy as np
import pytest

import smadbench
from paths import SHARED
from smadbench.anatomy import LIMB_JOINTS, compute_proportion_misfit, estimate_body_size
from smadbench.api.inspection import describe_recording
from smadbench.io.units import METRES_PER_UNIT

EXPECTED_PATH = SHARED / "formats/EXPECTED.tsv"
# Without the data, a placeholder makes the test appear as skipped.
EXPECTED_ROWS = (
    list(csv.DictReader(EXPECTED_PATH.read_text().splitlines(), delimiter="\t")) if EXPECTED_PATH.exists() else [None]
)


class Sample(NamedTuple):
    skeleton_name: str
    unit: str
    frame_count: int
    settings: dict | None = None


HUMAN_SAMPLES = {
    "azure_kinect/gymtrainer_squat.csv": Sample("azure-kinect", "m", 326),
    "azure_kinect/unity_joint_walk.csv": Sample("azure-kinect", "m", 622),
    "../recordings/azure-kinect-sample/azure_positions.csv": Sample("azure-kinect", "mm", 1105),
    "kinect_v1/msr_action3d_a01_s01_e01_skeleton3D.txt": Sample("msr-action3d", "m", 54),
    "kinect_v1/msr_daily_a08_s01_e01_skeleton_proj.txt": Sample("kinect-v1", "m", 109),
    "kinect_v1/precog_Seq2_5.csv": Sample("kinect-v1", "m", 176),
    "kinect_v1/utkinect_joints_s05_e02.txt": Sample("kinect-v1", "m", 534),
    "kinect_v2/S001C001P001R001A001.skeleton": Sample("kinect-v2", "m", 103),
    "kinect_v2/S001C001P001R001A005.skeleton": Sample("kinect-v2", "m", 54),
    "kinect_v2/kimore_JointPositionExercise1.csv": Sample("kinect-v2", "m", 505),
    "kinect_v2/labanotation_wavehand.csv": Sample("kinect-v2", "m", 154),
    "mediapipe/freemocap_sit_to_stand.csv": Sample("mediapipe", "mm", 361),
    "mmpose_json/results_demo.json": Sample("h36m-17", "m", 5, {"person": 1}),
    "numpy_17/video2bvh_3d_pose.npy": Sample("h36m-17", "mm", 900, {"layout": "h36m-17"}),
    "numpy_17/mmpose_h36m_body3d.npz": Sample("h36m-17", "m", 4, {"layout": "h36m-17"}),
    "openni/cad60_layout_approach1.txt": Sample("cad-60", "m", 61),
    "openni/cad60_layout_crouch1.txt": Sample("cad-60", "m", 40),
    "openni/sbu_skeleton_pos.txt": Sample("openni", "mm", 21, {"person": 2}),
    "qtm_tsv/krajjat_body.tsv": Sample("qualisys-markers", "mm", 50),
    "vicon_csv/pig39_movement.csv": Sample("plug-in-gait", "mm", 323),
    "c3d/cmu_85_02.c3d": Sample("cmu-markers", "mm", 810),
    "c3d/qualisys_gait.c3d": Sample("qualisys-markers", "mm", 340),
    "c3d/motionanalysis_gait.c3d": Sample("plug-in-gait", "mm", 487),
    "c3d/theia_rotations.c3d": Sample("segments", "mm", 340),
    "trc/opencap_walk.trc": Sample("opencap-markers", "m", 222),
    "trc/motionanalysis_gait.trc": Sample("opensim-markers", "mm", 487),
    "bvh/bandai_6_channels.bvh": Sample("segments", "cm", 31),
    "bvh/cmu_11_01.bvh": Sample("segments", "cm", 598),
    "bvh/cmu_12_01_walk.bvh": Sample("segments", "cmu", 524),
    "bvh/mixamo.bvh": Sample("segments", "cm", 69),
    "bvh/mocapbank.bvh": Sample("canonical", "cm", 455),
    "bvh/nite_mae.bvh": Sample("nite", "mm", 150),
    "bvh/pymo_walk.bvh": Sample("segments", "in", 1064),
    "bvh/xsens_style.bvh": Sample("canonical", "cm", 61),
}


@pytest.mark.parametrize("row", EXPECTED_ROWS, ids=lambda row: row and row["file"])
def test_sample_matches_independent_reader(formats, row):
    motion = smadbench.read(formats / row["file"])
    unit = motion.provenance.unit
    points = np.stack([*motion.tracks.values(), *motion.outputs.values()], axis=1)
    missing_count = np.isnan(points[..., 0]).sum()
    assert len(motion) == int(row["frames"])
    assert motion.rate == pytest.approx(float(row["rate_hz"]), abs=0.01)
    if row["unit"]:
        assert unit == row["unit"]
    if "theia" in row["file"]:  # it stores segment matrices, which the table's counts omit
        assert (points.shape[1], missing_count) == (21, 78)
    else:
        assert points.shape[1] == int(row["points"])
        assert missing_count == int(row["missing_samples"])
        assert (points == 0).all(axis=2).sum() == int(row["zero_samples"])
    track = motion[row["point"]] if row["point"] else motion.positions[:, int(row["point_index"])]
    expected_position = [float(row[axis]) for axis in "xyz"]
    assert track[int(row["frame_index"])] / METRES_PER_UNIT[unit] == pytest.approx(expected_position, abs=0.002)
    if row["file"].startswith("c3d"):
        assert motion.times[0] * motion.rate == pytest.approx(int(row["first_frame_number"]) - 1)


@pytest.mark.parametrize("name", HUMAN_SAMPLES)
def test_human_sample_has_human_proportions(formats, name):
    sample = HUMAN_SAMPLES[name]
    motion = smadbench.read(formats / name, **(sample.settings or {}))
    joints = motion.joints()
    assert motion.skeleton.name == sample.skeleton_name
    assert motion.provenance.unit == sample.unit
    assert len(motion) == sample.frame_count
    assert set(LIMB_JOINTS) <= set(joints.names)
    assert 0.78 < estimate_body_size(joints.tracks) < 1.15
    assert compute_proportion_misfit(joints.tracks) < 0.25


def test_inspect_reports_absence_of_person(formats, cli):
    cli("inspect", formats / "kinect_v1/msr_action3d_a13_s09_e02_skeleton3D.txt").assert_refused("no person")
    for name in ("deeplabcut/mouse_058_T2_DLC_3D.csv", "motive_csv/pathviewr_rigid_bodies.csv"):
        assert "no person" in cli("inspect", formats / name).text


def test_tracking_states_are_counted(formats):
    azure = describe_recording(smadbench.read(formats / "../recordings/azure-kinect-sample/azure_positions.csv"))
    assert (azure["missing"], azure["inferred"], round(azure["rate_hz"])) == (532, 1298, 30)
    assert describe_recording(smadbench.read(formats / "qtm_tsv/krajjat_body.tsv"))["missing"] == 4


def test_rate_is_derived_from_timestamps(formats):
    kinect = describe_recording(smadbench.read(formats / "kinect_v2/labanotation_wavehand.csv"))
    assert round(kinect["rate_hz"]) == 30
    assert kinect["lost_frames"] > 0
    assert smadbench.read(formats / "mediapipe/envision_ted_kid_body.csv").rate == pytest.approx(29.97, abs=0.01)


def test_inspect_flags_mirrored_skeleton(formats, cli):
    assert cli("inspect", formats / "azure_kinect/unity_joint_walk.csv", "--json").json["mirrored"] is True
    assert cli("inspect", formats / "azure_kinect/gymtrainer_squat.csv", "--json").json["mirrored"] is False


@pytest.mark.parametrize("suffix", ["csv", "trc", "c3d"])
@pytest.mark.parametrize("name", ["c3d/vicon_pig39_movement.c3d", "c3d/theia_rotations.c3d", "bvh/mixamo.bvh"])
def test_converted_copy_has_zero_error(formats, cli, name, suffix):
    assert cli("convert", formats / name, f"copy.{suffix}").code == 0
    has_joints = ~np.isnan(smadbench.read(formats / name).joints().positions[:, :12]).all(axis=(1, 2))
    result = smadbench.compare(f"copy.{suffix}", formats / name)
    assert result.value("position", "mpjpe") < 1e-3
    assert result.trials[0].frames == has_joints.sum()
    assert abs(result.trials[0].alignment.offset_s) < 1e-6


def test_markers_without_skeleton_are_compared_by_name(formats):
    result = smadbench.compare(formats / "vicon_csv/box_lift_trajectories.csv", formats / "c3d/vicon_box_lift.c3d")
    assert result.value("position", "mpjpe") < 0.005
    assert len(result.pooled_joints[result.sources[0]]) > 40
