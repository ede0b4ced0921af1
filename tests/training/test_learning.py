"""Trainable and failing estimators, and keypoints as their input. These tests do not need torch."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors import safe_open

import smadbench
from scenes import JOINT_NAMES, build_motion_pair, select_limb_joints
from smadbench.alignment.recordings import find_keypoint_time_map
from smadbench.motion import Provenance
from smadbench.study import AlignSettings
from smadbench.training import Model

SPY_FIT_CODE = """
def fit(training):
    return {"subject_numbers": np.array(sorted({int(example.subject[1:]) for example in training.examples}))}
"""
SPY_ESTIMATE_CODE = "assert int(kinect.provenance.name[1:3]) not in model['subject_numbers']; return kinect"
MODEL_FILE_NAME = "model.safetensors"
KEYPOINT_OUTLIER_RATE = 0.15


def test_training_excludes_test_subjects(cli, plugin, small_study):
    options = ["--study", small_study, "--plugin", plugin("spy", SPY_ESTIMATE_CODE, SPY_FIT_CODE, fit="fit")]
    command = ["compare", "kinect", "spy", "mocap", *options]
    run = cli(*command, "--json")
    assert "Training spy on 4 subjects" in run.err
    scored_subjects = {trial["fields"]["subject"] for trial in run.json["trials"] if trial["status"] == "ok"}
    assert len(run.json["trials"]) == 8
    assert len(scored_subjects) == 2
    assert not scored_subjects & set(run.json["estimators"]["spy"][0]["training_subjects"])
    assert "Training" not in cli(*command).err
    assert cli(*command, "--folds", 3, "--json").json["counts"]["spy"]["analysed"] == 12
    cli("compare", "spy@mocap", "mocap", *options).assert_refused("scored against")


@pytest.mark.parametrize(
    ("expression", "expected_reason"),
    [
        ("1 / 0", "ZeroDivisionError"),
        ("__import__('sys').exit(3)", "SystemExit"),
        ("kinect.positions", "not a Motion"),
        ("replace(kinect, positions=kinect.positions[:, :, :2])", "shape"),
    ],
)
def test_faulty_estimator_fails_only_affected_trials(cli, plugin, small_study, expression, expected_reason):
    path = plugin("faulty", f"print('noise'); return {expression} if 's01' in kinect.provenance.name else kinect")
    result = cli("compare", "faulty", "kinect", "mocap", "--study", small_study, "--plugin", path, "--json").json
    assert result["counts"]["faulty"]["failed"] == 2
    assert result["counts"]["kinect"]["failed"] == 0
    assert all(expected_reason in trial["reason"] for trial in result["trials"] if trial["reason"])
    assert result["frames_per_second"]["faulty"] > 0


def test_estimator_lag_is_not_absorbed_by_synchronization(cli, plugin, small_study):
    path = plugin("late", "return replace(kinect, positions=np.roll(kinect.positions, 4, axis=0), confidence=None)")
    result = cli("compare", "kinect", "late", "mocap", "--study", small_study, "--plugin", path, "--json").json
    alignments = [trial["alignment"] for trial in result["trials"]]
    assert len(alignments) == 24
    for original, delayed in zip(alignments[::2], alignments[1::2]):
        assert delayed["offset_s"] == original["offset_s"]
        assert delayed["remaining_lag_s"] == pytest.approx(4 / 30, abs=0.02)


def test_missing_estimator_input_is_reported_before_training(cli, small_study):
    cli("compare", "mean-pose", "mocap", "--study", small_study).assert_refused(
        "mean-pose needs keypoints", "[sources.video]"
    )


def test_study_file_cannot_load_code(cli, saved, small_study, tmp_path):
    shutil.copytree(small_study, tmp_path, dirs_exist_ok=True)
    saved("untrusted.py", "open('executed', 'w')")
    study_text = (tmp_path / "study.toml").read_text()
    for key in ("estimator", "format"):
        for value in ("untrusted.py", "untrusted:run"):
            saved("study.toml", study_text.replace("[sources.kinect]", f'[sources.kinect]\n{key} = "{value}"'))
            cli("compare", "kinect", "mocap").assert_refused(f"no {key} named")
    assert not (tmp_path / "executed").exists()


@pytest.fixture
def model_path(cli, filmed_study, tmp_path):
    """A saved keypoint-ridge model in the working directory."""
    run = cli("train", "keypoint-ridge", "--study", filmed_study, "--out", MODEL_FILE_NAME)
    assert f"--weights {MODEL_FILE_NAME}" in run.text
    return tmp_path / MODEL_FILE_NAME


def test_saved_model_is_not_scored_on_training_subjects(cli, filmed_study, model_path):
    with safe_open(model_path, "np") as model_file:
        metadata = json.loads(model_file.metadata()["smadbench"])
    assert metadata["version"] == 1
    assert len(metadata["subjects"]) == 2
    command = ["compare", "keypoint-ridge", "mocap", "--study", filmed_study, "--weights", MODEL_FILE_NAME]
    result = cli(*command, "--json").json
    assert result["models"]["manifold"]["sha256"] == metadata["manifold"]
    assert not {trial["fields"]["subject"] for trial in result["trials"]} & set(metadata["subjects"])
    assert str(model_path.parent) not in json.dumps(result)
    cli(*command, "--folds", 3).assert_refused("was trained on")


def test_saved_model_is_rejected_for_other_estimator(cli, filmed_study, model_path):
    run = cli("compare", "mean-pose", "mocap", "--study", filmed_study, "--weights", f"mean-pose={model_path.name}")
    run.assert_refused("not of mean-pose")


def test_modified_model_is_rejected_and_not_overwritten(cli, filmed_study, model_path):
    content = bytearray(model_path.read_bytes())
    content[content.index(b"s0") + 2] ^= 4
    model_path.write_bytes(content)
    with pytest.raises(smadbench.InputError, match="changed after"):
        Model.load(model_path)
    cli("train", "keypoint-ridge", "--study", filmed_study, "--out", model_path.name).assert_refused("not overwritten")


def test_train_rejects_estimator_without_fit(cli, filmed_study):
    cli("train", "kinect-anthropometric", "--study", filmed_study).assert_refused("learns nothing")


def test_pose_only_source_gets_no_positional_metrics(filmed_study, tmp_path):
    result = smadbench.compare("keypoint-neighbours", "mean-pose", "kinect", "mocap", study=filmed_study, out=tmp_path)
    reported = {(row.metric, row.stat) for row in result.metrics if row.source == "mean-pose" and row.value is not None}
    assert {("position", "pa_mpjpe"), ("manifold", "relative_mse"), ("angles", "rmse")} <= reported
    assert not {statistic for _, statistic in reported} & {"mpjpe", "root_mpjpe", "mu", "variance"}
    assert result.value("manifold", "relative_mse", source="mean-pose") >= 1
    assert "source is pose-only" in (tmp_path / "report.html").read_text()


def test_missing_torch_is_reported_in_one_line(tmp_path):
    code = "import sys; sys.modules['torch'] = None; from smadbench.cli import main; main()"
    command = [sys.executable, "-c", code, "compare", "rgb-cnn", "depth-bb", "kinect", "mocap"]
    process = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert process.returncode == 1
    assert process.stderr.count("\n") == 1
    assert "[cnn]" in process.stderr


def project_to_keypoints(reference, rng, offset_s):
    """Project ``reference`` through a random pinhole camera at 30 Hz, with noise, outliers and a clock offset."""
    times = np.arange(reference.times[0] + 0.3, reference.times[-1] - 0.3, 1 / 30)
    columns = reference.positions.reshape(len(reference), -1).T
    points = np.stack([np.interp(times, reference.times, column) for column in columns], axis=1)
    points = points.reshape(len(times), -1, 3) - np.nanmean(reference.positions, axis=(0, 1))
    rotation = np.linalg.qr(rng.normal(size=(3, 3))).Q
    camera_points = points @ rotation + [0, 0, 7]
    pixels = 1000 * camera_points / camera_points[..., 2:] + rng.normal(0, 2.5, points.shape)
    is_outlier = rng.random((len(times), len(JOINT_NAMES), 1)) < KEYPOINT_OUTLIER_RATE
    pixels += is_outlier * rng.uniform(-120, 120, pixels.shape)
    return smadbench.Motion(times - offset_s, JOINT_NAMES, pixels * [1, 1, 0], provenance=Provenance(unit="px"))


@pytest.mark.parametrize("seed", range(4))
def test_keypoint_synchronization_finds_offset_and_rejects_unrelated_reference(seed):
    rng = np.random.default_rng(seed)
    reference = build_motion_pair(seed=seed)[1]
    offset_s = rng.uniform(-30, 30)
    keypoints = project_to_keypoints(reference, rng, offset_s)
    assert find_keypoint_time_map(keypoints, reference, AlignSettings()).offset == pytest.approx(offset_s, abs=0.01)
    with pytest.raises(smadbench.InputError, match="--offset"):
        find_keypoint_time_map(keypoints, build_motion_pair(seed=seed + 9)[1], AlignSettings())


@pytest.mark.parametrize("duration_s", [4, 8])
def test_keypoint_synchronization_rejects_short_unrelated_movements(duration_s):
    for seed in range(12):
        reference = build_motion_pair(duration_s, seed=seed)[1]
        keypoints = project_to_keypoints(reference, np.random.default_rng(seed), 1)
        unrelated_reference = build_motion_pair(duration_s, seed=seed + 50)[1]
        with pytest.raises(smadbench.InputError, match="--offset"):
            find_keypoint_time_map(keypoints, unrelated_reference, AlignSettings())


def test_keypoint_synchronization_of_real_walks_is_accurate_or_rejected(data):
    true_offset_s = 5
    offsets = []
    for seed, path in enumerate(sorted(data.glob("recordings/*-walk/*.bvh"))[::3]):
        walk = select_limb_joints(smadbench.read(path)).frames(slice(1, None))
        keypoints = project_to_keypoints(walk, np.random.default_rng(seed), true_offset_s)
        try:
            offsets.append(find_keypoint_time_map(keypoints, walk, AlignSettings()).offset)
        except smadbench.InputError as error:
            assert "ambiguous" in str(error)
    assert len(offsets) >= 11
    np.testing.assert_allclose(offsets, true_offset_s, atol=0.015)
