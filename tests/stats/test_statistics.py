"""Agreement statistics and confidence intervals, against published values, pingouin and simulation."""

import numpy as np
import pandas as pd
import pingouin
import pytest
from scipy import stats

from smadbench.evaluation.pooling import Pool
from smadbench.stats.agreement import Sample, compute_agreement
from smadbench.stats.icc import compute_icc, compute_icc_intervals
from smadbench.stats.intervals import get_t_quantile
from smadbench.tally import ratio, size

SHROUT_FLEISS = np.array([(9, 2, 5, 8), (6, 1, 3, 2), (8, 4, 6, 8), (7, 1, 2, 6), (10, 5, 6, 9), (6, 2, 4, 7)], float)


def compute_statistics(source, reference, subjects=None, actions=None, trials=None):
    """Return the estimates and the CIs by name. By default each pair is one subject's only trial."""
    subjects = np.arange(len(source)) if subjects is None else np.asarray(subjects)
    actions = np.zeros(len(source), int) if actions is None else np.asarray(actions)
    trials = subjects * 100 + actions if trials is None else np.asarray(trials)
    sample = Sample(np.asarray(source, float), np.asarray(reference, float), subjects, actions, actions, trials)
    agreement = compute_agreement(sample)
    estimates = {name: estimate for name, (estimate, _) in agreement.items()}
    intervals = {name: interval for name, (_, interval) in agreement.items()}
    return estimates, intervals


def compute_pingouin_icc(table):
    """Return ICC(2,1) and ICC(3,1), and their CIs."""
    ratings = pd.DataFrame(table).reset_index().melt("index")
    result = pingouin.intraclass_corr(ratings, "index", "variable", "value")
    return result["ICC"].to_numpy()[1:3], np.array(result.iloc[1:3, -1].tolist())


def test_icc_matches_shrout_and_fleiss():
    mean_squares = np.array([11.2417, 32.4861, 1.0194])
    assert compute_icc(*mean_squares, 6, 4) == pytest.approx((0.2898, 0.7148), abs=1e-4)
    intervals = compute_icc_intervals(*mean_squares, 6, 4)
    assert intervals[1] == pytest.approx((0.3425, 0.9459), abs=1e-4)
    assert intervals == pytest.approx(compute_pingouin_icc(SHROUT_FLEISS)[1], abs=0.006)
    estimates, _ = compute_statistics(*SHROUT_FLEISS[:, [0, 3]].T)
    assert estimates["ccc"] == pytest.approx(0.6053, abs=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_agreement_matches_pingouin_and_scipy_on_subject_means(seed):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(9), rng.integers(1, 7, 9))
    reference = rng.normal(60, 8, 9)[subjects] + rng.normal(0, 3, len(subjects))
    source = 0.9 * reference + 9 + rng.normal(0, 2, 9)[subjects] + rng.normal(0, 3, len(subjects))
    estimates, intervals = compute_statistics(source, reference, subjects)
    means = pd.DataFrame({"source": source, "reference": reference}).groupby(subjects).mean()
    expected_iccs, expected_intervals = compute_pingouin_icc(means.to_numpy())
    assert [estimates["icc"], estimates["icc_consistency"]] == pytest.approx(expected_iccs)
    assert np.array([intervals["icc"], intervals["icc_consistency"]]) == pytest.approx(expected_intervals, abs=0.006)
    assert estimates["r"] == pytest.approx(pingouin.corr(means.source, means.reference)["r"].iloc[0])
    assert intervals["bias"] == pytest.approx(stats.ttest_rel(means.source, means.reference).confidence_interval())
    regression = stats.linregress((source + reference) / 2, source - reference)
    assert estimates["proportional_bias"] == pytest.approx(regression.slope)


def test_nested_limits_of_agreement_match_zou():
    rng = np.random.default_rng(0)
    subject_count = 8
    subjects = np.repeat(np.arange(subject_count), rng.integers(2, 9, subject_count))
    differences = pd.Series(rng.normal(2, 3, subject_count)[subjects] + rng.normal(0, 4, len(subjects)))
    groups = differences.groupby(subjects)
    between_freedom = subject_count - 1
    within_freedom = len(subjects) - subject_count
    between_variance = groups.mean().var()
    pooled_variance = (groups.var() * (groups.size() - 1)).sum() / within_freedom
    within_variance = (1 - 1 / stats.hmean(groups.size())) * pooled_variance
    variance = between_variance + within_variance
    bias = groups.mean().mean()

    def compute_margin(probability, sign):
        variance_margin = np.hypot(
            between_variance * (between_freedom / stats.chi2.ppf(probability, between_freedom) - 1),
            within_variance * (within_freedom / stats.chi2.ppf(probability, within_freedom) - 1),
        )
        sd_margin = np.sqrt(variance + sign * variance_margin) - np.sqrt(variance)
        return 1.96 * np.sqrt(between_variance / subject_count + sd_margin**2)

    estimates, intervals = compute_statistics(differences, np.zeros(len(subjects)), subjects)
    upper_limit = bias + 1.96 * np.sqrt(variance)
    expected = {"bias": bias, "loa_high": upper_limit, "loa_low": 2 * bias - upper_limit}
    assert {name: estimates[name] for name in expected} == pytest.approx(expected)
    expected_interval = (upper_limit - compute_margin(0.975, -1), upper_limit + compute_margin(0.025, 1))
    assert intervals["loa_high"] == pytest.approx(expected_interval)


def test_correlations_are_not_inflated_by_differences_between_actions():
    source, reference = np.random.default_rng(0).normal(size=(2, 12))
    expected, _ = compute_statistics(source, reference)
    actual, _ = compute_statistics(
        [*source, *source + 100], [*reference, *reference + 100], np.tile(range(12), 2), np.repeat([0, 1], 12)
    )
    for name in ("icc", "icc_consistency", "ccc", "r"):
        assert actual[name] == pytest.approx(expected[name])


def test_sem_equals_sd_of_repeated_trials():
    """Shrout and Fleiss's within-subject mean square is 6.2639."""
    estimates, _ = compute_statistics(SHROUT_FLEISS.ravel(), np.zeros(24), np.repeat(range(6), 4), trials=range(24))
    assert estimates["sem"] == pytest.approx(6.2639**0.5, abs=1e-4)
    assert estimates["mdc95"] == pytest.approx(1.96 * 2**0.5 * estimates["sem"])


def test_sem_is_undefined_without_repeats():
    estimates, _ = compute_statistics(*SHROUT_FLEISS.T[:2])
    assert np.isnan(estimates["sem"])


def test_intervals_are_undefined_for_four_subjects():
    _, intervals = compute_statistics(*SHROUT_FLEISS[:4].T[:2])
    assert np.isnan(list(intervals.values())).all()


def test_t_quantile_approximates_scipy():
    freedoms = range(4, 25)
    assert list(map(get_t_quantile, freedoms)) == pytest.approx(stats.t.ppf(0.975, freedoms), rel=0.005)


@pytest.mark.parametrize(
    ("draw_subject_error", "population_mean"),
    [(lambda rng: rng.normal(70, 12), 70), (lambda rng: rng.lognormal(4.2, 0.4), np.exp(4.2 + 0.08))],
    ids=["normal", "skewed"],
)
def test_mpjpe_interval_covers_population_mean(draw_subject_error, population_mean):
    """Each study has ten subjects, whose trials differ in error and length."""
    rng = np.random.default_rng(0)
    study_count = 2000
    covered_count = 0
    for _ in range(study_count):
        pool = Pool()
        for subject in range(10):
            subject_error = draw_subject_error(rng)
            for frame_count in rng.integers(60, 600, 2):
                trial_error = subject_error * rng.gamma(50, 1 / 50)
                tally = ratio(size("mpjpe"), ["all"], [trial_error * frame_count], [frame_count])
                pool.add("kinect", {"subject": str(subject)}, "position", tally)
        low, high = next(pool.build_rows()).ci
        covered_count += low <= population_mean <= high
    assert 0.92 <= covered_count / study_count <= 0.98
