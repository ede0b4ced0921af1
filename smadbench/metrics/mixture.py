"""The mixture model of distances of Obdržálek et al. 2012: ρ N(μ, σ²) + (1 − ρ) U(0, 600 mm).

The model is fitted to histograms, which are additive over trials. Their bins narrow toward zero and store the sum
of their distances, so that small and constant distances are fitted accurately.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from smadbench.motion import INFERRED_CONFIDENCE
from smadbench.numerics.arrays import Floats, divide_or_nan
from smadbench.pair import NO_TRAJECTORY, Pair
from smadbench.tally import Skipped, Stat, Sums, Tally, share, size

RANGE_MM = 600.0
BIN_COUNT = 400  # within the range; a histogram has one more bin, for distances beyond it
STATS = (
    size("mean"),
    size("mu"),
    size("sigma"),
    Stat("rho", "", 0, 1),
    share("outliers"),
    share("indicated_inliers"),
    share("indicated_outliers"),
)

_MISSING_BIN = BIN_COUNT + 1
_BIN_SCALE = BIN_COUNT**2 / RANGE_MM * (1 - 1e-6)  # reduced so that a distance of exactly RANGE_MM is in range
_BLOCK_SIZE = 1 << 15  # a block of this size stays in the CPU cache
_MIN_SIGMA_MM = 1e-3  # the likelihood of constant distances is unbounded as sigma approaches 0
_MAX_RHO = 1 - 1e-12  # keeps the log-likelihood of outliers finite
_MIN_EXPONENT = -200  # avoids subnormal numbers, which are slow
_MAX_ITERATIONS = 2000
_TOLERANCE = 2e-4  # of mu and sigma in mm, and of rho in percent


class _Histogram(NamedTuple):
    """The rows of a histogram, each with one item per bin on its last axis."""

    counts: Floats
    distance_sums: Floats
    tracked_counts: Floats  # the samples that the source reports as tracked
    inferred_counts: Floats


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's histograms."""
    if not pair.absolute:
        yield Skipped(STATS, NO_TRAJECTORY)
        return
    confidence = pair.confidence
    histograms = [
        compute_histogram(distances, None if confidence is None else confidence[:, column])
        for column, distances in enumerate(pair.distances.T)
    ]
    reason = "the source gives no tracking states" if confidence is None else "no such samples"
    yield Sums(STATS, pair.parts, pair.by_part(np.stack(histograms)), fit_histograms, reason)


def compute_histogram(distances: Floats, confidence: Floats | None = None) -> Floats:
    """Compute the histogram of one joint's distances.

    Parameters
    ----------
    distances
        Shape (T,), in mm. NaN is ignored.
    confidence
        The source's confidence (T,), from 0 to 1; None if it has none.

    Returns
    -------
    Floats
        Shape (4, BIN_COUNT + 1): each bin's sample count, sum of distances, tracked count and inferred count.
    """
    length = _MISSING_BIN + 1
    result = np.zeros((len(_Histogram._fields), length))
    counts, distance_sums, tracked_counts, inferred_counts = result
    for start in range(0, len(distances), _BLOCK_SIZE):
        rows = slice(start, start + _BLOCK_SIZE)
        positions = np.multiply(distances[rows], _BIN_SCALE, dtype=np.float32)
        np.sqrt(positions, out=positions)
        positions.clip(None, BIN_COUNT, out=positions)
        positions[np.isnan(positions)] = _MISSING_BIN
        bins = positions.astype(np.intp)
        counts += np.bincount(bins, minlength=length)
        np.add.at(distance_sums, bins, distances[rows])
        if confidence is not None:
            tracked_counts += np.bincount(bins, confidence[rows] > INFERRED_CONFIDENCE, length)
            inferred_counts += np.bincount(bins, confidence[rows] <= INFERRED_CONFIDENCE, length)
    return result[:, :_MISSING_BIN]


def get_bin_edges() -> Floats:
    """Get the edges (BIN_COUNT + 1,) of the bins within the range, in mm."""
    return RANGE_MM * (np.arange(BIN_COUNT + 1) / BIN_COUNT) ** 2


def _compute_densities(distances: Floats, parameters: Floats) -> tuple[Floats, Floats]:
    """Compute the inlier and the mixture density at ``distances`` (N, B), for ``parameters`` μ, σ, ρ (3, N)."""
    mu, sigma, rho = parameters[..., None]
    exponents = np.maximum(-0.5 * ((distances - mu) / sigma) ** 2, _MIN_EXPONENT)
    inlier_density = rho / (sigma * np.sqrt(2 * np.pi)) * np.exp(exponents)
    return inlier_density, inlier_density + (1 - rho) / RANGE_MM


def _run_em(bin_means: Floats, counts: Floats, sample_counts: Floats, parameters: Floats) -> Floats:
    """Update ``parameters`` (3, N) in place by expectation-maximisation, until each histogram has converged."""
    active = np.arange(len(bin_means))
    for _ in range(_MAX_ITERATIONS):
        previous = parameters[:, active]
        distances = bin_means[active]
        inlier_density, density = _compute_densities(distances, previous)
        weights = counts[active] * inlier_density / density
        inlier_counts = weights.sum(axis=1) + 1e-300  # never zero
        mu = np.einsum("nb,nb->n", weights, distances) / inlier_counts
        sigma = np.sqrt(np.einsum("nb,nb->n", weights, (distances - mu[:, None]) ** 2) / inlier_counts)
        rho = inlier_counts / sample_counts[active]
        parameters[:, active] = (mu, np.maximum(sigma, _MIN_SIGMA_MM), np.minimum(rho, _MAX_RHO))
        changes = abs(parameters[:, active] - previous) * [[1], [1], [100]]
        active = active[changes.max(axis=0) > _TOLERANCE]
        if not len(active):
            break
    return parameters


def _generate_initial_parameters(bin_means: Floats, counts: Floats) -> Iterator[Floats]:
    """Yield two starts (3, N): the narrowest interval with a quarter of the distances, and the entire distribution."""
    levels = (np.arange(20) + 0.5) / 20  # five steps between these span a quarter of the distances
    cumulative_counts = counts.cumsum(axis=1)
    quantiles = np.stack(
        [means[np.searchsorted(totals, levels * totals[-1])] for means, totals in zip(bin_means, cumulative_counts)]
    )
    widths = quantiles[:, 5:] - quantiles[:, :-5]
    mode = np.take_along_axis(quantiles, widths.argmin(axis=1)[:, None] + 2, axis=1)[:, 0]
    yield np.stack([mode, np.maximum(widths.min(axis=1), 1), np.full(len(counts), 0.5)])
    median = quantiles[:, 10]
    robust_sd = (quantiles[:, 15] - quantiles[:, 4]) / 1.5  # these quantiles of a normal distribution are 1.5 σ apart
    yield np.stack([median, np.maximum(robust_sd, 1), np.full(len(counts), 0.8)])


def _fit_parameters(bin_means: Floats, counts: Floats, sample_counts: Floats) -> Floats:
    """Fit μ, σ and ρ (3, N) from both starts, and select the fit with the higher likelihood."""
    out_of_range_counts = sample_counts - counts.sum(axis=1)
    fits = []
    log_likelihoods = []
    for start in _generate_initial_parameters(bin_means, counts):
        parameters = _run_em(bin_means, counts, np.maximum(sample_counts, 1), start)
        _, _, rho = parameters
        _, density = _compute_densities(bin_means, parameters)
        in_range_term = (counts * np.log(density)).sum(axis=1)
        fits.append(parameters)
        log_likelihoods.append(in_range_term + out_of_range_counts * np.log((1 - rho) / RANGE_MM))
    return np.where(log_likelihoods[0] >= log_likelihoods[1], *fits)


def _compute_inlier_fractions(bin_means: Floats, bin_widths: Floats, parameters: Floats) -> Floats:
    """Compute each bin's fraction of inliers (N, B). A bin in which the two densities cross is split."""
    mu, sigma, rho = parameters
    peak_odds = rho * RANGE_MM / ((1 - rho) * sigma * np.sqrt(2 * np.pi))
    radii = (sigma * np.sqrt(2 * np.log(np.maximum(peak_odds, 1))))[:, None]
    transition_widths = np.minimum(bin_widths, radii + 1e-12)
    return ((radii - abs(bin_means - mu[:, None])) / transition_widths + 0.5).clip(0, 1)


def fit_histograms(histograms: Floats) -> Floats:
    """Fit the mixture by maximum likelihood.

    A distance is an inlier where ρ N exceeds (1 − ρ) U, and never beyond ``RANGE_MM``, where U is zero.

    Parameters
    ----------
    histograms
        N results of ``compute_histogram``, or sums of them, of shape (N, 4, BIN_COUNT + 1).

    Returns
    -------
    Floats
        Shape (N, len(STATS)), in the units of ``STATS``; NaN where undefined.
    """
    all_bins = _Histogram(*histograms.swapaxes(0, 1))
    sample_counts = all_bins.counts.sum(axis=1)
    is_occupied = all_bins.counts[:, :BIN_COUNT].any(axis=0)
    is_occupied[0] = True  # so that the arrays are never empty
    bin_indices = np.flatnonzero(is_occupied)
    bins = _Histogram(*histograms[:, :, bin_indices].swapaxes(0, 1))
    bin_means = bins.distance_sums / np.maximum(bins.counts, 1)
    parameters = _fit_parameters(bin_means, bins.counts, sample_counts)
    mu, sigma, rho = parameters

    inlier_fractions = _compute_inlier_fractions(bin_means, np.diff(get_bin_edges())[bin_indices], parameters)
    inlier_counts = (bins.counts * inlier_fractions).sum(axis=1)
    tracked_inliers = (bins.tracked_counts * inlier_fractions).sum(axis=1)
    inferred_inliers = (bins.inferred_counts * inlier_fractions).sum(axis=1)
    tracked_outliers = all_bins.tracked_counts.sum(axis=1) - tracked_inliers
    inferred_outliers = all_bins.inferred_counts.sum(axis=1) - inferred_inliers
    is_fitted = bins.counts.any(axis=1)
    return np.column_stack(
        [
            divide_or_nan(all_bins.distance_sums.sum(axis=1), sample_counts),
            np.where(is_fitted, mu, np.nan),
            np.where(is_fitted, np.where(sigma > _MIN_SIGMA_MM, sigma, 0), np.nan),
            np.where(sample_counts > 0, rho.round(9), np.nan),  # rounding undoes _MAX_RHO
            100 * (1 - divide_or_nan(inlier_counts, sample_counts)),
            100 * divide_or_nan(tracked_inliers, tracked_inliers + inferred_inliers),
            100 * divide_or_nan(inferred_outliers, tracked_outliers + inferred_outliers),
        ]
    )
