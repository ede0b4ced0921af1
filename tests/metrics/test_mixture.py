"""The mixture fit, against the published tables and against expectation-maximisation on every sample."""

import csv

import numpy as np
import pytest
from scipy import stats

from smadbench.metrics.mixture import STATS, compute_histogram, fit_histograms


def fit_mixture(distances, confidence=None):
    histogram = compute_histogram(np.asarray(distances, float), confidence)
    return {stat.name: value for stat, value in zip(STATS, fit_histograms(histogram[None])[0])}


def draw_distances(rng, mu, sigma, rho, count=30000):
    return np.where(rng.random(count) < rho, abs(rng.normal(mu, sigma, count)), rng.uniform(0, 600, count))


def test_fit_recovers_published_parameters(data):
    rows = list(csv.DictReader((data / "published/obdrzalek2012_tables.csv").read_text().splitlines()))
    rng = np.random.default_rng(2012)
    assert len(rows) == 48
    for row in rows:
        mu, sigma, rho, outliers = (float(row[name]) for name in ("mu_mm", "sigma_mm", "rho", "outliers_pct"))
        fit = fit_mixture(draw_distances(rng, mu, sigma, rho))
        assert fit["mu"] == pytest.approx(mu, abs=3)
        assert fit["sigma"] == pytest.approx(sigma, abs=4)
        assert fit["rho"] == pytest.approx(rho, abs=0.02)
        assert fit["outliers"] == pytest.approx(outliers, abs=2.5)


@pytest.mark.parametrize(("mu", "sigma", "rho"), [(80, 15, 1), (80, 15, 0.4), (400, 30, 0.3), (2, 0.4, 0.9)])
def test_fit_equals_em_on_every_sample(mu, sigma, rho):
    distances = draw_distances(np.random.default_rng(0), mu, sigma, rho)
    rho = min(rho, 0.99)
    for _ in range(300):
        inlier_density = rho * stats.norm.pdf(distances, mu, sigma)
        weights = inlier_density / (inlier_density + (1 - rho) / 600)
        mu = np.average(distances, weights=weights)
        sigma = np.sqrt(np.average((distances - mu) ** 2, weights=weights))
        rho = weights.mean()
    fit = fit_mixture(distances)
    assert (fit["mu"], fit["sigma"]) == pytest.approx((mu, sigma), abs=0.02)
    assert fit["rho"] == pytest.approx(rho, abs=2e-4)
    assert fit["outliers"] == pytest.approx(100 * (weights < 0.5).mean(), abs=0.15)


@pytest.mark.parametrize("distance", [0, 37.5])
def test_fit_is_exact_for_constant_distances(distance):
    fit = fit_mixture(np.full(50, distance))
    expected = {"mean": distance, "mu": distance, "sigma": 0, "rho": 1, "outliers": 0}
    assert {name: fit[name] for name in expected} == expected


def test_fit_has_no_inliers_beyond_range():
    fit = fit_mixture([900.0] * 5)
    assert (fit["rho"], fit["outliers"]) == (0, 100)
    assert np.isnan(fit["mu"])


def test_fit_is_undefined_without_samples():
    assert np.isnan(list(fit_mixture([np.nan]).values())).all()


def test_indicated_percentages_are_conditional_on_inlier_state():
    distances = np.concatenate([np.random.default_rng(0).normal(50, 5, 800).clip(38, 62), np.full(200, 5000.0)])
    confidence = np.concatenate([np.full(80, 0.5), np.ones(720), np.full(50, 0.5), np.ones(150)])
    fit = fit_mixture(distances, confidence)
    assert (fit["rho"], fit["outliers"]) == pytest.approx((0.8, 20), abs=0.11)
    assert (fit["indicated_inliers"], fit["indicated_outliers"]) == pytest.approx((90, 25), abs=0.3)
    assert np.isnan(fit_mixture(distances[:800].clip(40, 60), confidence[:800])["indicated_outliers"])
