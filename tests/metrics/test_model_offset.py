"""The model offset is constant across a study; everything else is tracking error."""

import numpy as np
import pytest

import smadbench
from scenes import REST_POSE, build_motion
from smadbench.evaluation import deferred

TIMES = np.arange(100) / 30
KNEE = 8
STUDY = '[sources.k]\nfiles = "k/{subject}.csv"\n[sources.m]\nfiles = "m/{subject}.csv"'


def build_pair(knee_errors_mm, confidence=None):
    reference = np.tile(REST_POSE, (len(TIMES), 1, 1))
    source = reference.copy()
    source[:, KNEE] += np.asarray(knee_errors_mm) / 1000
    return build_motion(TIMES, source, confidence=confidence), build_motion(TIMES, reference)


def compare_trials(saved, pairs, **options):
    for index, (source, reference) in enumerate(pairs):
        saved(f"k/s{index}.csv", source)
        saved(f"m/s{index}.csv", reference)
    return smadbench.compare("k", "m", study=saved("study.toml", STUDY).parent, align="none", **options)


def get_split(result, **group):
    stats = ("model_offset", "tracking_error", "between_trial_error", "within_trial_error")
    return [result.value("position", stat, "left_knee", **group) for stat in stats]


def test_offsets_that_vary_between_trials_are_tracking_error_in_every_group(saved):
    pairs = [build_pair([30, 40 * sign, 0]) for sign in (1, -1, 1, -1)]
    result = compare_trials(saved, pairs, by="subject", settings={"k": {"sensor_position_m": [2.2, 0, 1]}})
    assert get_split(result) == pytest.approx([30, 40, 40, 0], abs=0.01)
    assert get_split(result, subject="s1") == pytest.approx([30, 40, 40, 0], abs=0.01)
    assert result.value("viewpoint", "tracking_error", "view 0 to 15°") == pytest.approx(40 / 12, abs=0.01)


def test_tracking_error_is_the_mean_distance_from_the_study_offset(saved, monkeypatch):
    monkeypatch.setattr(deferred, "_MAX_BUFFER_BYTES", 1)
    rng = np.random.default_rng(0)
    centres = rng.normal([20, -10, 35], 20, (6, 1, 3))
    noise = rng.standard_t(3, (6, 50, 3)) * 8
    errors = centres + np.concatenate([noise, -noise], axis=1)  # symmetric, so each median is its centre
    offset = centres.mean(axis=0)
    expected = [np.linalg.norm(values, axis=-1).mean() for values in (offset, errors - offset, centres - offset, noise)]
    result = compare_trials(saved, map(build_pair, errors), metrics="position")
    assert get_split(result) == pytest.approx(expected, abs=0.01)
    row = next(row for row in result.metrics if (row.stat, row.part) == ("model_offset", "left_knee"))
    standard_error = (centres[:, 0] @ offset[0] / expected[0]).std(ddof=1) / 6**0.5
    assert row.ci[1] - row.value >= 2.55 * standard_error


@pytest.mark.parametrize("failed_fraction", [0.2, 0.5, 0.6, 0.9])
@pytest.mark.parametrize(("failed_confidence", "expected_auc"), [(0.3, 1), (0.95, 0)])
def test_confidence_auc_is_independent_of_the_failed_fraction(failed_fraction, failed_confidence, expected_auc):
    is_failed = np.arange(100) < 100 * failed_fraction
    errors = np.random.default_rng(0).normal([40, 0, 0], 8, (100, 3)) + is_failed[:, None] * [0, 0, 200]
    confidence = np.full((100, 12), 0.8)
    confidence[is_failed, KNEE] = failed_confidence
    result = smadbench.compare(*build_pair(errors, confidence), align="none", metrics=["position", "confidence"])
    assert result.value("confidence", "auc", "left_knee") == expected_auc
    assert result.value("confidence", "failures", "left_knee") == pytest.approx(100 * failed_fraction)
    assert get_split(result)[0] == pytest.approx(40, abs=6)


@pytest.mark.parametrize("failed_count", [1, 3])
def test_confidence_counts_constant_trial_error_as_failure(saved, failed_count):
    failed = build_pair([0, 0, 250], np.full((100, 12), 0.5))
    tracked = build_pair([20, 0, 0], np.ones((100, 12)))
    result = compare_trials(saved, [failed] * failed_count + [tracked] * (5 - failed_count), metrics="confidence")
    assert result.value("confidence", "failures", "left_knee") == pytest.approx(20 * failed_count)
    assert result.value("confidence", "auc", "left_knee") == 1
