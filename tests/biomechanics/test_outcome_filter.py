"""Peaks and ranges of motion come from both systems filtered alike; errors over frames do not."""

import numpy as np
import pytest
from scipy import signal

import smadbench
from postures import build_leg_poses, compute_squat_angles
from scenes import build_motion
from smadbench.numerics.filters import apply_low_pass, fill_gaps
from smadbench.report.provenance import describe_outcome_filter

KNEE = "left_knee_flexion"


def build_squats(rate_hz, tremor_deg=0, period_s=2.0):
    """Build 10 s of squats from 20° to 80°, with a tremor at 12.3 Hz."""
    times = np.arange(10 * rate_hz + 1) / rate_hz
    return build_motion(
        times,
        build_leg_poses(20 + compute_squat_angles(times, 60, period_s) + tremor_deg * np.sin(2 * np.pi * 12.3 * times)),
    )


def compare_angles(source, reference, **options):
    return smadbench.compare(source, reference, align="none", metrics=["angles", "repetitions"], **options)


def test_noise_inflates_neither_peak_nor_range_by_default():
    recordings = build_squats(30, tremor_deg=5), build_squats(100)
    filtered = compare_angles(*recordings)
    unfiltered = compare_angles(*recordings, lowpass=0)
    for key in (("angles", "range_bias", KNEE), ("repetitions", "bias", "knee_flexion_range")):
        assert filtered.value(*key) == pytest.approx(0, abs=0.3)
        assert unfiltered.value(*key) > 6
    assert filtered.value("angles", "peak_bias", KNEE) == pytest.approx(0, abs=0.3)
    assert filtered.value("angles", "rmse", KNEE) == pytest.approx(5 / 2**0.5, abs=0.02)
    assert "both systems at 6 Hz" in describe_outcome_filter(filtered, "source")
    assert "without a low-pass filter" in describe_outcome_filter(unfiltered, "source")


@pytest.mark.parametrize("rate_hz", [10, 12, 15, 30])
def test_range_bias_is_zero_for_exact_source_at_any_rate(rate_hz):
    result = compare_angles(build_squats(rate_hz, period_s=0.5), build_squats(120, period_s=0.5))
    assert result.value("angles", "range_bias", KNEE) == pytest.approx(0, abs=0.1)
    assert ("not above 12 Hz" in describe_outcome_filter(result, "source")) == (rate_hz <= 12)


def test_outcome_filter_skips_prefiltered_source():
    recording = build_squats(100, period_s=0.5)
    result = compare_angles(recording, recording, settings={"source": {"lowpass_hz": 6}})
    assert result.value("angles", "range_bias", KNEE) == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("is_dropped", [False, True])
def test_gaps_lower_the_coverage_and_do_not_bias_the_range(is_dropped):
    source = build_squats(30)
    is_gap = (source.times % 2 > 0.41) & (source.times % 2 < 0.71)
    positions = np.where(is_gap[:, None, None], np.nan, source.positions)
    rows = ~is_gap if is_dropped else slice(None)
    result = compare_angles(build_motion(source.times[rows], positions[rows]), build_squats(100))
    assert result.value("angles", "range_bias", KNEE) == pytest.approx(0, abs=0.1)
    assert result.value("angles", "coverage", KNEE) == pytest.approx(100 * (~is_gap).mean())


def test_low_pass_matches_scipy_and_preserves_gaps():
    times = np.arange(600) / 100
    values = np.random.default_rng(0).normal(size=(600, 2)).cumsum(axis=0)
    expected = signal.filtfilt(*signal.butter(2, 6, fs=100), values, axis=0)
    interior = slice(50, -50)
    np.testing.assert_allclose(apply_low_pass(times, values, 6)[interior], expected[interior], atol=1e-4)
    rows = np.delete(np.arange(600), [100, 300, 301])
    filtered = apply_low_pass(times[rows], values[rows], 6)
    np.testing.assert_allclose(filtered[interior], expected[rows][interior], atol=0.3)
    values[200:203, 0] = np.nan
    values[400:440, 0] = np.nan
    assert np.isnan(apply_low_pass(times, values, 6)).sum() == 43
    assert np.isnan(fill_gaps(times, values, 0.03)).sum() == 40
