"""Confidence intervals of agreement statistics, against SciPy and by seeded simulation."""

import numpy as np
import pytest
from scipy import stats

from smadbench.evaluation.pooling import Pool
from smadbench.stats.agreement import Sample, compute_agreement
from smadbench.tally import ratio, share, size


def draw_sample(rng, subject_count, action_count, repeat_count):
    """Draw normal outcomes. Half of the variance of a subject's level and bias is shared between actions."""
    shape = (subject_count, action_count, repeat_count)
    subjects, actions, _ = np.indices(shape).reshape(3, -1)

    def draw_effect(sd):
        return (rng.normal(size=(subject_count, 1, 1)) + rng.normal(size=(*shape[:2], 1))) * sd / 2**0.5

    level = draw_effect(8) + 30 * np.arange(action_count)[:, None]
    reference = level + rng.normal(0, 2, shape)
    source = level + 3 + draw_effect(3) + rng.normal(0, 3, shape)
    return Sample(source.ravel(), reference.ravel(), subjects, actions, actions, np.arange(len(subjects)))


def measure_coverage(subject_count, action_count, repeat_count, study_count):
    """Return the percentage of studies whose interval holds the population's value, by statistic."""
    source_variance = 64 + 9 + 9 / repeat_count
    reference_variance = 64 + 4 / repeat_count
    total_variance = source_variance + reference_variance
    expected = {
        "bias": 3,
        "sd": 22**0.5,
        "loa_high": 3 + 1.96 * 22**0.5,
        "rmse": 31**0.5,
        "reference_mean": 15 * (action_count - 1),
        "proportional_bias": (82 - 68) / 2 / ((82 + 68 + 128) / 4),
        "r": 64 / (source_variance * reference_variance) ** 0.5,
        "ccc": 128 / (total_variance + 9),
        "icc": 128 / (total_variance + 9),
        "icc_consistency": 128 / total_variance,
        "sem": 3,
        "mdc95": 3 * 1.96 * 2**0.5,
    }
    rng = np.random.default_rng(0)
    coverage = dict.fromkeys(expected, 0.0)
    for _ in range(study_count):
        result = compute_agreement(draw_sample(rng, subject_count, action_count, repeat_count))
        for name, value in expected.items():
            low, high = result[name][1]
            coverage[name] += 100 * (low <= value <= high) / study_count
    return coverage


@pytest.mark.parametrize("action_count", [1, 4])
def test_intervals_of_seven_subjects_cover_the_population_value(action_count):
    coverage = measure_coverage(7, action_count, 2, 600)
    assert {name: value for name, value in coverage.items() if not 90 <= value <= 99} == {}


def test_intervals_of_one_action_equal_scipy():
    sample = draw_sample(np.random.default_rng(1), 7, 1, 1)
    result = compute_agreement(sample)
    assert result["r"][1] == pytest.approx(stats.pearsonr(sample.source, sample.reference).confidence_interval())
    assert result["source_mean"][1] == pytest.approx(stats.ttest_1samp(sample.source, 0).confidence_interval())
    fit = stats.linregress((sample.source + sample.reference) / 2, sample.source - sample.reference)
    assert result["proportional_bias"][1] == pytest.approx(stats.t.interval(0.95, 5, fit.slope, fit.stderr))


def test_sem_interval_is_chi_squared():
    sample = draw_sample(np.random.default_rng(1), 7, 1, 3)
    sum_of_squares = 2 * sample.source.reshape(7, 3).var(axis=1, ddof=1).sum()
    expected = np.sqrt(sum_of_squares / stats.chi2.ppf([0.975, 0.025], 14))
    assert compute_agreement(sample)["sem"][1] == pytest.approx(expected)
    assert compute_agreement(sample)["mdc95"][1] == pytest.approx(1.96 * 2**0.5 * expected)


def test_identical_systems_have_correlation_intervals_at_one():
    sample = draw_sample(np.random.default_rng(1), 7, 1, 1)
    result = compute_agreement(Sample(**vars(sample) | {"source": sample.reference}))
    for name in ("r", "ccc", "icc"):
        assert result[name][1] == pytest.approx([1, 1], abs=1e-6)


@pytest.mark.parametrize("stat", [size("rmse"), share("outliers")])
def test_interval_stays_positive_with_outlier_subject(stat):
    pool = Pool()
    values = [2, 3, 2, 4, 3, 2, 30]
    for subject, value in enumerate(values):
        pool.add("kinect", {"subject": str(subject)}, "angles", ratio(stat, ["all"], [value], [1]))
    row = next(pool.build_rows())
    assert 0.5 < row.ci[0] < 2
    assert row.ci[1] >= stats.ttest_1samp(values, 0).confidence_interval().high
