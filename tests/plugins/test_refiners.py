"""The skeleton refiners and the baselines, on real recordings and on errors with a known correction."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smadbench
import smadbench_refiners
from scenes import JOINT_NAMES, build_motion, generate_aperiodic_positions, select_limb_joints, simulate_sensor
from smadbench.anatomy import BONES, compute_body_axes
from smadbench.motion import INFERRED_CONFIDENCE
from smadbench.testing import check_plugin
from smadbench_refiners.anthropometric import refine_skeleton


def get_mpjpe(result):
    return {source: result.value("position", "mpjpe", source=source) for source in result.sources}


@pytest.fixture(scope="module")
def cmu_walk(data):
    """A real walk at 30 Hz, whose bones have constant lengths."""
    return select_limb_joints(smadbench.read(data / "recordings/cmu-walk/07_01.bvh")).frames(slice(1, None, 4))


def test_plugin_passes_check_plugin():
    assert len(check_plugin(smadbench_refiners)) == 4


def test_refine_skeleton_restores_bone_lengths_of_noisy_walk(cmu_walk):
    noise = np.random.default_rng(0).normal(0, 0.01, cmu_walk.positions.shape)
    refined = refine_skeleton(build_motion(cmu_walk.times, cmu_walk.positions + noise))
    for proximal, distal in BONES.values():
        lengths = np.linalg.norm(refined[distal] - refined[proximal], axis=1)
        expected = np.linalg.norm(cmu_walk[distal] - cmu_walk[proximal], axis=1).mean()
        assert np.ptp(lengths) < 1e-9
        assert lengths.mean() == pytest.approx(expected, abs=0.006)


@pytest.mark.parametrize(("failure_fraction", "burst_frames"), [(0.05, 10), (0.2, 1), (0.2, 5), (0.15, 15)])
def test_refine_skeleton_interpolates_unflagged_failures(data, failure_fraction, burst_frames):
    walk = select_limb_joints(smadbench.read(sorted(data.glob("recordings/sfu-walk/*.bvh"))[0]))
    rng = np.random.default_rng(burst_frames)
    source, _ = simulate_sensor(walk, rng, start=0.5, end=7, failures=failure_fraction, burst=burst_frames)
    result = smadbench.compare(source, refine_skeleton(source), walk, metrics="position")
    raw_error, refined_error = get_mpjpe(result).values()
    assert refined_error < 0.6 * raw_error


def test_refine_skeleton_preserves_clean_walk(cmu_walk):
    assert np.linalg.norm(refine_skeleton(cmu_walk).positions - cmu_walk.positions, axis=2).mean() < 0.003


def test_refine_skeleton_fills_only_short_gaps_and_marks_them_inferred():
    times = np.arange(300) / 30
    positions = generate_aperiodic_positions(times)
    short_gap = slice(50, 56)
    positions[short_gap, JOINT_NAMES.index("left_wrist")] = np.nan
    positions[150:240, JOINT_NAMES.index("left_wrist")] = np.nan
    refined = refine_skeleton(build_motion(times, positions))
    assert np.isnan(refined["left_wrist"][:, 0]).sum() == 90
    assert (refined.confidence[short_gap, refined.names.index("left_wrist")] == INFERRED_CONFIDENCE).all()


@pytest.mark.parametrize("seed", range(5))
def test_refine_skeleton_commutes_with_rigid_transforms_despite_gaps(seed):
    rng = np.random.default_rng(seed)
    times = np.arange(60 + seed) / 30
    positions = generate_aperiodic_positions(times, seed)
    positions[rng.random(positions.shape[:2]) < 0.2 * seed] = np.nan
    positions[:, seed] = np.nan
    rotation = Rotation.random(random_state=rng).as_matrix()
    refined = refine_skeleton(build_motion(times, positions)).positions
    transformed = refine_skeleton(build_motion(times, positions @ rotation + 5)).positions
    assert np.isnan(refined).sum() <= np.isnan(positions).sum()
    assert np.nanmedian(abs(refined @ rotation + 5 - transformed)) < 0.002


def test_trained_refiners_remove_body_fixed_offset_at_unseen_headings(saved, cmu_walk):
    """Each subject faces another way, so an offset that is fitted in the sensor's axes would not generalise."""
    left_axis = compute_body_axes(cmu_walk.tracks)[:, 1]
    shifted = cmu_walk.positions.copy()
    for joint in ("left_knee", "left_ankle"):
        shifted[:, JOINT_NAMES.index(joint)] += 0.06 * left_axis
    for subject in range(4):
        rotation = Rotation.from_euler("y", 90 * subject, degrees=True).as_matrix()
        saved(f"kinect/{subject}.csv", build_motion(cmu_walk.times, shifted @ rotation))
        saved(f"mocap/{subject}.csv", build_motion(cmu_walk.times, cmu_walk.positions @ rotation))
    sources = "".join(f'[sources.{name}]\nfiles = "{name}/{{subject}}.csv"\n' for name in ("kinect", "mocap"))
    study = saved("study.toml", sources).parent
    names = ("kinect", "constant-offset", "kinect-calibrated")
    result = smadbench.compare(*names, "mocap", study=study, align="none", metrics="position", folds=2)
    errors = {name: result.value("position", "mpjpe", "left_knee", name) for name in names}
    assert errors["kinect"] == pytest.approx(60, abs=0.01)
    assert errors["constant-offset"] < 6
    assert errors["kinect-calibrated"] < 6


def test_refiners_on_held_out_ui_prmd_subjects(data):
    """On real data the calibration helps, while constant bone lengths alone do not."""
    names = ("kinect", "kinect-anthropometric", "kinect-calibrated", "constant-offset")
    study = data / "recordings/ui-prmd"
    subset = "episode=e03"
    result = smadbench.compare(*names, "mocap", study=study, metrics="position", folds=3, where=subset, train_on=subset)
    errors = get_mpjpe(result)
    assert errors["kinect-anthropometric"] == pytest.approx(errors["kinect"], abs=1)
    assert errors["kinect-calibrated"] < min(2 / 3 * errors["kinect"], errors["constant-offset"])
