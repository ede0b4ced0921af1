"""The position, bone length, viewpoint and confidence metrics, against direct formulas and SciPy."""

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.transform import Rotation

import smadbench
from scenes import JOINT_NAMES, REST_POSE, build_motion, build_motion_pair, generate_aperiodic_positions

TIMES = np.arange(90) / 30
STATIC_POSITIONS = np.tile(REST_POSE, (90, 1, 1))
HIP_COLUMNS = [JOINT_NAMES.index("left_hip"), JOINT_NAMES.index("right_hip")]
KNEE_COLUMN = JOINT_NAMES.index("left_knee")
ANKLE_COLUMN = JOINT_NAMES.index("left_ankle")


def compare_positions(source, reference, confidence=None, names=JOINT_NAMES, **options):
    times = TIMES[: len(source)]
    source_motion = build_motion(times, source, names, confidence)
    return smadbench.compare(source_motion, build_motion(times, reference, names), align="none", **options)


def fit_scale(source, reference):
    return source * (source * reference).sum() / (source * source).sum()


def compute_frame_errors(source, reference):
    """Compute the error vectors of each kind of MPJPE in one frame."""
    is_valid = ~np.isnan(source[:, 0])
    source_relative = (source - source[HIP_COLUMNS].mean(axis=0))[is_valid]
    reference_relative = (reference - reference[HIP_COLUMNS].mean(axis=0))[is_valid]
    source_centred = source[is_valid] - source[is_valid].mean(axis=0)
    reference_centred = reference[is_valid] - reference[is_valid].mean(axis=0)
    source_rotated = Rotation.align_vectors(reference_centred, source_centred)[0].apply(source_centred)
    return {
        "mpjpe": source - reference,
        "root_mpjpe": source_relative - reference_relative,
        "n_mpjpe": fit_scale(source_relative, reference_relative) - reference_relative,
        "pa_mpjpe": fit_scale(source_rotated, reference_centred) - reference_centred,
    }


def test_position_omits_missing_samples_and_splits_by_tracking_state():
    reference = STATIC_POSITIONS[:3]
    source = reference + np.array([0.01, 0.03, np.nan])[:, None, None] * [1, 0, 0]
    result = compare_positions(source, reference, np.array([[1], [0.5], [1]]) * np.ones(12))
    expected = {"mpjpe": 20, "coverage": 200 / 3, "mpjpe_tracked": 10, "mpjpe_inferred": 30}
    assert {stat: result.value("position", stat) for stat in expected} == pytest.approx(expected)


def test_result_lists_pooled_joints():
    names = (*JOINT_NAMES, "pelvis", "neck", "head", "nose", "spine")
    axial_positions = [[0, 0, 0.92], [0, 0, 1.5], [0, 0, 1.6], [0.1, 0, 1.6], [0, 0, 1.2]]
    reference = np.tile(np.vstack([REST_POSE, axial_positions]), (3, 1, 1))
    source = reference + (np.array(names) != "pelvis")[:, None] * [0.017, 0, 0]
    for joints, expected_mpjpe in ((names, 16), ([name for name in names if name != "pelvis"], 17), (None, 17)):
        result = compare_positions(source, reference, names=names, joints=joints)
        assert result.value("position", "mpjpe") == pytest.approx(expected_mpjpe)
        assert result.pooled_joints["source"] == list(joints or JOINT_NAMES)


@pytest.mark.parametrize("seed", range(4))
def test_position_errors_equal_per_frame_formulas(seed):
    rng = np.random.default_rng(seed)
    reference = generate_aperiodic_positions(TIMES, seed)
    source = 1.08 * reference + rng.normal(0, 0.05, reference.shape)
    source[rng.random((90, 12)) < 0.1 * seed] = np.nan
    expected = {}
    for source_pose, reference_pose in zip(source, reference):
        for stat, errors in compute_frame_errors(source_pose, reference_pose).items():
            expected.setdefault(stat, []).extend(1000 * np.linalg.norm(errors, axis=1))
    distances = np.array(expected["mpjpe"])[~np.isnan(expected["mpjpe"])]
    expected["pck"] = 100 * (distances < 150)
    expected["auc"] = [100 * (distances < threshold).mean() for threshold in range(0, 155, 5)]
    for order, stat in enumerate(("velocity_error", "acceleration_error"), 1):
        expected[stat] = 1000 * 30**order * np.linalg.norm(np.diff(source - reference, order, axis=0), axis=2)
    result = compare_positions(source, reference)
    for stat, values in expected.items():
        assert result.value("position", stat) == pytest.approx(np.nanmean(values), rel=1e-7), stat


def test_pck_thresholds_are_strict():
    reference = STATIC_POSITIONS
    assert compare_positions(reference, reference).value("position", "auc") == pytest.approx(100 * 30 / 31)
    assert compare_positions(reference + np.array([0.15, 0, 0]), reference).value("position", "pck") == 0


@pytest.mark.parametrize("handedness", [1, -1])
def test_model_offset_rotates_with_body_and_is_excluded_from_tracking_error(handedness):
    rotations = Rotation.from_rotvec(np.outer(TIMES * 2, [0, 0, 1])).as_matrix().swapaxes(1, 2)
    transforms = rotations * (handedness, 1, 1)
    source = STATIC_POSITIONS.copy()
    source[:, KNEE_COLUMN] += [0.03, -0.04, 0.12]
    source[::10, KNEE_COLUMN, 2] += 0.3
    result = compare_positions(source @ transforms, STATIC_POSITIONS @ transforms)
    expected = {"model_offset": 130, "tracking_error": 30, "bias_forward": 30, "bias_left": -40, "bias_up": 150}
    actual = {stat: result.value("position", stat, "left_knee") for stat in expected}
    assert actual == pytest.approx(expected, abs=0.01)


def test_amplitude_ratio_is_not_inflated_by_noise():
    reference = REST_POSE + 2 * (generate_aperiodic_positions(TIMES, travel=0) - REST_POSE)
    source = REST_POSE + 0.8 * (reference - REST_POSE) + np.random.default_rng(0).normal(0, 0.03, reference.shape)
    assert compare_positions(source, reference).value("position", "amplitude_ratio") == pytest.approx(0.8, abs=0.03)


def test_bone_length_variance_is_within_trials(saved):
    trial_lengths = []
    for subject, scale in (("a", 0.9), ("b", 1.1)):
        source = STATIC_POSITIONS * scale
        source[:, ANKLE_COLUMN, 2] -= 0.02 + 0.01 * np.sin(np.arange(90))
        trial_lengths.append(1000 * np.linalg.norm(source[:, KNEE_COLUMN] - source[:, ANKLE_COLUMN], axis=1))
        saved(f"k/{subject}.csv", build_motion(TIMES, source))
        saved(f"m/{subject}.csv", build_motion(TIMES, STATIC_POSITIONS * scale))
    saved("subjects.csv", "Subject;Shank (cm)\nA;40,0\nB;45,0\n")
    study = saved("study.toml", '[sources.k]\nfiles = "k/{subject}.csv"\n[sources.m]\nfiles = "m/{subject}.csv"')
    result = smadbench.compare("k", "m", study=study.parent, align="none")
    mean = np.mean(trial_lengths)
    variance = np.var(trial_lengths, axis=1, ddof=1).mean()
    expected = {
        "mean": mean,
        "variance": variance,
        "sd": variance**0.5,
        "cv": variance**0.5 / mean,
        "range": np.ptp(trial_lengths, axis=1).mean(),
        "bias": mean - 1000 * np.hypot(0.09, 0.41),
        "tape_bias": mean - 425,
    }
    assert {stat: result.value("bone-length", stat, "left_shank") for stat in expected} == pytest.approx(expected)


def test_source_comparison_uses_common_frames(saved):
    _, reference = build_motion_pair(4)
    errors = np.where(np.arange(400) < 200, 0.02, 0.1)[:, None, None] * [1, 0, 0]
    partial_positions = reference.positions + errors * 1.5
    partial_positions[200:] = np.nan  # omits the frames with the larger error
    complete_path = saved("complete.csv", build_motion(reference.times, reference.positions + errors))
    partial_path = saved("partial.csv", build_motion(reference.times, partial_positions))
    result = smadbench.compare(complete_path, partial_path, reference, align="none")
    complete_mpjpe = result.value("position", "mpjpe", source="complete.csv")
    assert result.value("position", "mpjpe", source="partial.csv") < complete_mpjpe
    difference = result.value("position", "mpjpe_difference", source="partial.csv", versus="complete.csv")
    assert difference == pytest.approx(10)


def test_viewpoint_bins_and_confidence_auc_match_injected_failures():
    rng = np.random.default_rng(0)
    times = np.arange(200) / 30
    positions = np.tile(REST_POSE, (200, 1, 1))
    positions[100:] = REST_POSE @ Rotation.from_rotvec([0, 0, np.pi / 2]).as_matrix() - [1.1, 0, 0]
    is_failure = (rng.random((200, 12)) < 0.3) & (np.arange(200) >= 100)[:, None]
    confidence = np.clip(rng.normal(0.8 - 0.3 * is_failure, 0.15), 0.01, 1).round(2)
    source = build_motion(times, positions + is_failure[..., None] * [0, 0, 0.2], confidence=confidence)
    settings = {"source": {"sensor_position_m": [2.2, 0, 1]}}
    result = smadbench.compare(source, build_motion(times, positions), align="none", settings=settings)
    for part in ("view 0 to 15°", "distance 2 to 2.5 m"):
        assert result.value("viewpoint", "mpjpe", part) == 0
    for part in ("view 75 to 105°", "distance 3 to 3.5 m"):
        assert result.value("viewpoint", "mpjpe", part) == pytest.approx(200 * is_failure[100:].mean())
    u_statistic = stats.mannwhitneyu(confidence[~is_failure], confidence[is_failure]).statistic
    assert result.value("confidence", "auc") == pytest.approx(u_statistic / is_failure.sum() / (~is_failure).sum())
    assert result.value("confidence", "flagged_failures") == pytest.approx(100 * (confidence[is_failure] <= 0.5).mean())
