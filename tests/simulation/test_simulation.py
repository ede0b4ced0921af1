"""The simulator, and the pipeline's recovery of its ground truth."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smadbench
import smadbench_demo
from smadbench import registry
from smadbench.anatomy import BONES, infer_handedness
from smadbench.simulation.body import Person
from smadbench.simulation.study import MOVEMENTS, generate_performance

DEMO_DIRECTORY = Path(smadbench_demo.__file__).parent / "study"
GROUND_TRUTH = json.loads((DEMO_DIRECTORY / "truth.json").read_text())
MAX_JOINT_SPEED_M_PER_S = 8


@pytest.mark.parametrize("action", MOVEMENTS)
def test_performance_has_rigid_bones_and_smooth_motion(action):
    rate_hz = 100
    person = Person.generate_random(np.random.default_rng(1))
    body = generate_performance(person, action, 30, np.arange(10 * rate_hz) / rate_hz, 10, seed=2)
    for bone, (proximal, distal) in BONES.items():
        expected_length = getattr(person, f"{bone.partition('_')[2]}_length")
        np.testing.assert_allclose(np.linalg.norm(body[proximal] - body[distal], axis=1), expected_length)
    points = np.stack(list(body.values()))
    assert np.linalg.norm(np.diff(points, axis=1), axis=2).max() * rate_hz < MAX_JOINT_SPEED_M_PER_S
    assert points[..., 2].min() > 0
    assert infer_handedness(body) == 1


def test_demo_equals_simulator_output_and_is_small(tmp_path):
    smadbench.simulate(tmp_path, demo=True)
    assert sum(path.stat().st_size for path in DEMO_DIRECTORY.rglob("*")) < 3e6
    for path in [*DEMO_DIRECTORY.glob("kinect/*"), *DEMO_DIRECTORY.glob("mocap/*")]:
        regenerated = smadbench.read(tmp_path / path.relative_to(DEMO_DIRECTORY))
        # Another platform's math library can change the last stored digit.
        np.testing.assert_allclose(regenerated.positions, smadbench.read(path).positions, atol=1.1e-3)


def compute_offset_errors(result):
    """Return the absolute error in seconds of the time offset of each aligned trial."""
    errors = []
    for trial in result.trials:
        if trial.alignment:
            clock = GROUND_TRUTH["trials"][trial.id]
            errors.append(abs(trial.alignment.offset_s - clock["offset_s"] * (1 - clock["drift_ppm"] / 1e6)))
    return errors


def test_synchronization_recovers_true_offsets(demo):
    errors = compute_offset_errors(demo)
    assert len(errors) == 28
    assert np.median(errors) < 0.002
    assert max(errors) < 0.033


def test_outliers_increase_with_view_angle_and_on_occluded_side(demo):
    assert demo.value("mixture", "outliers", view="90") > 2 * demo.value("mixture", "outliers", view="0")
    occluded_outliers = demo.value("mixture", "outliers", "right_wrist", view="90")
    assert occluded_outliers > demo.value("mixture", "outliers", "left_wrist", view="90")


def test_rig_transform_recovers_sensor_pose():
    result = smadbench.compare("kinect", "mocap", study="demo", rig="all")
    assert len({str(trial.alignment.rotation) for trial in result.trials}) == 1
    alignment = result.trials[0].alignment
    rotation_error = Rotation.from_matrix(np.array(alignment.rotation) @ np.transpose(GROUND_TRUTH["rotation"]))
    assert rotation_error.magnitude() < np.deg2rad(0.5)
    assert alignment.translation_m == pytest.approx(GROUND_TRUTH["translation_m"], abs=0.03)


def test_model_offsets_are_recovered_under_true_calibration():
    calibration = {name: GROUND_TRUTH[name] for name in ("rotation", "translation_m")}
    result = smadbench.compare("kinect", "mocap", study="demo", settings={"kinect": {"calibration": calibration}})
    for part in ("hip", "knee", "shoulder"):
        expected_mm = 1000 * np.linalg.norm(GROUND_TRUTH["model_offsets_m_at_1.7_m"][part])
        assert result.value("position", "model_offset", f"left_{part}") == pytest.approx(expected_mm, rel=0.08)


def test_clap_synchronization_is_accurate_or_reports_missing_clap():
    result = smadbench.compare("kinect", "mocap", study="demo", sync="clap", metrics="bone-length")
    errors = compute_offset_errors(result)
    assert len(errors) >= 20
    assert np.median(errors) < 0.01
    assert max(errors) < 0.15
    assert all("clap" in trial.reason for trial in result.trials if trial.reason)


def test_seed_determines_output(cli, tmp_path):
    def simulate_trial(directory_name, seed):
        run = cli("simulate", directory_name, "--subjects", 1, "--action", "stand-ups", "--view", 0, "--seed", seed)
        assert run.code == 0
        return (tmp_path / directory_name / "kinect/s01_stand-ups_0.csv").read_bytes()

    content = simulate_trial("original", seed=1)
    assert simulate_trial("same-seed", seed=1) == content
    assert simulate_trial("other-seed", seed=2) != content


def test_missing_plugin_is_reported_in_one_line(cli, monkeypatch, tmp_path):
    get_all = registry.get_all

    def get_all_without_kinect(kind):
        return {name: descriptor for name, descriptor in get_all(kind).items() if name != "kinect-v1"}

    monkeypatch.setattr(registry, "get_all", get_all_without_kinect)
    cli("simulate", "study", "--subjects", 1, "--jobs", 1).assert_refused("kinect-v1", "plugin kinect")
    assert not list(tmp_path.glob("study/*"))
