"""Temporal and spatial alignment, and conventions, against ground truth."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import smadbench
from scenes import (
    CONTRALATERAL_COLUMNS,
    JOINT_NAMES,
    REST_POSE,
    build_motion,
    build_motion_pair,
    generate_aperiodic_positions,
    generate_periodic_positions,
    measure_alignment_errors,
    select_limb_joints,
    simulate_sensor,
)
from smadbench import InputError


def compute_mpjpe(*sources, **options):
    return smadbench.compare(*sources, **options).value("position", "mpjpe")


def find_alignment(*sources, **options):
    return smadbench.compare(*sources, metrics="bone-length", **options).trials[0].alignment


def test_align_recovers_real_walks_despite_tracking_failures(data):
    walks = [select_limb_joints(smadbench.read(path)) for path in sorted((data / "recordings/sfu-walk").glob("*.bvh"))]
    errors = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        walk = walks[seed % 4]
        mirrored = bool(seed & 4)
        swapped = bool(seed & 8)
        span = {"start": rng.uniform(0, 3), "end": walk.times[-1] - rng.uniform(0, 3)}
        source, truth = simulate_sensor(walk, rng, mirrored=mirrored, swapped=swapped, **span)
        alignment = find_alignment(source, walk)
        assert (alignment.mirrored, alignment.sides_swapped, alignment.drift_ppm) == (mirrored, swapped, 0)
        errors.append(measure_alignment_errors(alignment, truth, source))
    time_errors_ms, rotation_errors_deg = np.transpose(errors)
    assert np.median(time_errors_ms) < 1
    assert time_errors_ms.max() < 5
    assert rotation_errors_deg.max() < 0.5


@pytest.mark.parametrize("seed", range(8))
def test_stored_alignment_maps_source_onto_reference(seed):
    rng = np.random.default_rng(seed)
    _, reference = build_motion_pair(20, seed=seed)
    cropped = build_motion(reference.times[:1400], reference.positions[:1400])
    source, _ = simulate_sensor(
        reference, rng, start=6, end=20, mirrored=seed & 1, swapped=seed & 2, failures=0, noise=0
    )
    alignment = find_alignment(source, cropped)
    matrix = np.array(alignment.rotation) @ np.diag([-1 if alignment.mirrored else 1, 1, 1])
    transformed = (
        source.positions[:, CONTRALATERAL_COLUMNS] if alignment.sides_swapped else source.positions
    ) @ matrix.T + alignment.translation_m
    assert np.linalg.det(alignment.rotation) == pytest.approx(1)
    np.testing.assert_allclose(
        transformed,
        generate_aperiodic_positions(alignment.offset_s + (1 + alignment.drift_ppm / 1e6) * source.times, seed),
        atol=2e-4,
    )


def test_compare_finds_offset_between_different_rates(cli, saved):
    source, reference = build_motion_pair()
    files = saved("a.csv", source), saved("b.c3d", reference)
    assert cli("compare", *files, "--json").json["trials"][0]["alignment"]["offset_s"] == pytest.approx(0.37, abs=1e-4)
    assert "330 frames compared" in cli("compare", *files).text
    cli("compare", *files, "--offset", 50).assert_refused("no overlap")
    cli("compare", *files, "--offset", 50, "--max-offset", 2).assert_refused("no overlap")


def test_align_handles_unix_timestamps():
    source, reference = build_motion_pair()
    assert find_alignment(build_motion(source.times + 1.7e9, source.positions), reference).offset_s == pytest.approx(
        0.37 - 1.7e9, abs=1e-3
    )


def test_align_fits_drift_or_warns_if_disabled():
    times = np.arange(0, 600, 0.02)
    reference = build_motion(times, generate_aperiodic_positions(times))
    source, truth = simulate_sensor(reference, np.random.default_rng(0), start=1, end=599, drift=-390e-6)
    alignment = find_alignment(source, reference)
    assert alignment.drift_ppm == pytest.approx(-390, abs=5)
    assert alignment.offset_s == pytest.approx(truth["offset"], abs=0.002)
    for options in ({"drift": False}, {"offset": truth["offset"]}):
        trial = smadbench.compare(source, reference, metrics="bone-length", **options).trials[0]
        assert trial.alignment.drift_ppm == 0
        assert "drift 233 ms" in trial.warnings[0]


def test_align_keeps_given_offset_and_reports_remaining_lag():
    alignment = find_alignment(*build_motion_pair(), offset=0.43)
    assert (alignment.offset_s, alignment.sync) == (0.43, "given")
    assert alignment.remaining_lag_s == pytest.approx(0.06, abs=0.001)


@pytest.mark.parametrize("seconds", [5, 12, 80])
def test_align_requires_max_offset_for_periodic_motion(seconds):
    source, reference = build_motion_pair(seconds, movement=generate_periodic_positions)
    noisy = build_motion(
        source.times, source.positions + np.random.default_rng(0).normal(0, 0.01, source.positions.shape)
    )
    for recording in (source, noisy):
        with pytest.raises(InputError, match=r"ambiguous.*--offset.*--max-offset"):
            find_alignment(recording, reference)
        assert find_alignment(recording, reference, max_offset=0.5).offset_s == pytest.approx(0.37, abs=0.003)


def test_align_warns_for_periodic_motion_on_shared_clock():
    trial = smadbench.compare(*build_motion_pair(offset=0, movement=generate_periodic_positions)).trials[0]
    assert trial.alignment.offset_s == pytest.approx(0, abs=1e-3)
    assert "clocks agree" in trial.warnings[0]


@pytest.mark.parametrize("seed", range(6))
def test_align_rejects_unrelated_recordings(seed):
    with pytest.raises(InputError, match="no overlap"):
        find_alignment(build_motion_pair(seed=seed)[0], build_motion_pair(seed=seed + 50)[1])


def test_compare_scores_inaccurate_sensor():
    _, reference = build_motion_pair(30)
    source, _ = simulate_sensor(reference, np.random.default_rng(0), start=1, end=29, noise=0.12, failures=0.5)
    assert compute_mpjpe(source, reference) > 200


def test_align_ignores_position_jumps():
    source, reference = build_motion_pair()
    points = source.positions.copy()
    points[-20:] += 4
    points[100:110, 0] = 5000
    assert find_alignment(build_motion(source.times, points), reference).offset_s == pytest.approx(0.37, abs=1e-3)


def test_compare_scores_stationary_subject_with_warning():
    times = np.arange(60) / 30
    noise = np.random.default_rng(0).normal(0, 0.002, (60, 12, 3))
    result = smadbench.compare(
        build_motion(times + 100, REST_POSE + noise), build_motion(times, np.tile(REST_POSE, (60, 1, 1)))
    )
    assert result.value("position", "mpjpe") == pytest.approx(3.2, abs=0.3)
    assert "too little movement" in result.trials[0].warnings[0]


@pytest.mark.parametrize("scale", [1000, 100, 1, 1 / 0.0254])
def test_compare_infers_length_unit(saved, scale):
    _, reference = build_motion_pair(4)
    result = smadbench.compare(saved("a.csv", build_motion(reference.times, reference.positions * scale)), reference)
    assert result.value("position", "mpjpe") < 1e-4
    assert result.trials[0].inputs["a.csv"].unit == {1000: "mm", 100: "cm", 1: "m"}.get(scale, "in")


def test_compare_rejects_implausible_body_size(cli, saved):
    _, reference = build_motion_pair(4)
    path = saved("a.trc", saved("b.trc", reference).read_text().replace("\tmm\t", "\tm\t"))
    cli("compare", path, "b.trc").assert_refused("m tall", "--unit")
    assert cli("compare", path, "b.trc", "--unit", "mm").code == 0


@pytest.mark.parametrize(("axes", "mirrored"), [((1, 1, -1), False), ((1, 1, 1), True)])
def test_align_distinguishes_rotation_from_mirror(axes, mirrored):
    _, reference = build_motion_pair(4)
    result = smadbench.compare(build_motion(reference.times, reference.positions[..., [0, 2, 1]] * axes), reference)
    assert result.value("position", "mpjpe") < 1e-4
    assert result.trials[0].alignment.mirrored is mirrored


@pytest.mark.parametrize(
    "points", [np.ones((12, 3)), np.outer(np.linspace(0.1, 2, 12), [0, 0.1, 1])], ids=["identical", "collinear"]
)
def test_align_rejects_collinear_points(points):
    degenerate = build_motion(np.arange(30) / 30, np.tile(points, (30, 1, 1)))
    with pytest.raises(InputError, match="identical or collinear"):
        smadbench.compare(degenerate, degenerate)


def test_compare_omits_absolute_errors_for_hip_centred_source():
    times = np.arange(120) / 30
    walk = generate_aperiodic_positions(times, travel=0) + times[:, None, None] * [0.75, 0, 0]
    centred = (walk - walk[:, 6:8].mean(axis=1, keepdims=True)) @ Rotation.random(random_state=0).as_matrix()
    result = smadbench.compare(build_motion(times + 5, centred), build_motion(times, walk))
    assert result.value("position", "root_mpjpe") < 1e-3
    for metric, stat in (("position", "mpjpe"), ("position", "pck"), ("mixture", "mu")):
        row = next(row for row in result.metrics if (row.metric, row.stat) == (metric, stat))
        assert row.value is None
        assert "not available" in row.reason


def test_compare_reports_and_scores_transient_swap():
    times = np.arange(100) / 30
    points = generate_aperiodic_positions(times)
    swapped = points.copy()
    swapped[40:50] = points[40:50][:, CONTRALATERAL_COLUMNS]
    sources = build_motion(times, swapped), build_motion(times, points)
    result = smadbench.compare(*sources)
    assert result.trials[0].swapped_frames == [(40, 49)]
    assert not result.trials[0].alignment.sides_swapped
    assert result.value("position", "mpjpe") == pytest.approx(
        1000 * np.linalg.norm(swapped - points, axis=2).mean(), abs=0.01
    )
    assert compute_mpjpe(*sources, repair_swaps=True) < 0.01


def test_compare_counts_dropped_frame_against_coverage_only():
    source_times = np.array([0, 33, 67, 133, 167]) / 1000
    reference_times = np.arange(18) / 100
    recordings = [
        build_motion(times, REST_POSE + times[:, None, None] * [1, 0, 0]) for times in (source_times, reference_times)
    ]
    result = smadbench.compare(*recordings)
    assert result.trials[0].lost_frames == 1
    assert result.value("position", "mpjpe") < 1e-6
    assert result.value("position", "velocity_error") < 1e-6
    assert result.value("position", "coverage") == pytest.approx(100 * 5 / 6)


def test_transform_ignores_model_offset_of_one_joint():
    source, reference = build_motion_pair()
    points = source.positions.copy()
    points[:, JOINT_NAMES.index("left_hip"), 2] += 0.2
    result = smadbench.compare(build_motion(source.times, points), reference)
    assert result.value("position", "mpjpe", "left_hip") == pytest.approx(200, abs=2)
    assert result.value("position", "mpjpe", "right_ankle") < 2


def test_align_mode_selects_fitted_parameters():
    source, reference = build_motion_pair()
    shifted = build_motion(source.times, source.positions + np.array([0.1, 0, 0]))
    synchronised = build_motion(source.times + 0.37, shifted.positions)
    assert compute_mpjpe(shifted, reference, align="time") == pytest.approx(100, abs=0.1)
    assert compute_mpjpe(synchronised, reference, align="none") == pytest.approx(100, abs=0.1)
    assert compute_mpjpe(synchronised, reference, align="space") < 0.1
    assert compute_mpjpe(shifted, reference, align="space") > 50
    calibration = {"calibration": {"translation_m": [-0.07, 0, 0]}}
    assert compute_mpjpe(shifted, reference, settings={"source": calibration}) == pytest.approx(30, abs=0.1)
    assert find_alignment(shifted, reference, align_joints="paper").joints == [
        name for name in JOINT_NAMES if name.split("_")[1] in ("shoulder", "elbow", "knee")
    ]


def test_compare_requires_rate_without_timestamps(saved):
    source, reference = build_motion_pair(4)
    text = "\n".join(line.partition(",")[2] for line in saved("a.csv", source).read_text().splitlines())
    with pytest.raises(InputError, match="--rate"):
        smadbench.compare(saved("b.csv", text), reference)
    assert compute_mpjpe(saved("b.csv", text), reference, settings={"source": {"rate": 30}}) < 0.1


def test_compare_selects_best_fitting_person(saved):
    source, subject = build_motion_pair(6)
    _, other = build_motion_pair(6, seed=9)
    names = tuple(f"{person}:{name}" for person in "AB" for name in JOINT_NAMES)
    path = saved("a.c3d", build_motion(subject.times, np.hstack([other.positions + 1, subject.positions]), names))
    trial = smadbench.compare(source, path).trials[0]
    assert trial.inputs["a.c3d"].person == "B"
    assert trial.mean_error_mm < 0.1
