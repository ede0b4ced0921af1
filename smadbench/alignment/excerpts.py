"""How well each source of a group of trials fits each reference, from coarse excerpts of the recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from smadbench.alignment.correlation import LagFits, Spectra, choose_fft_length, compute_spectra, fit_lags
from smadbench.alignment.features import compute_centroid, compute_features, sample_grid
from smadbench.alignment.jumps import find_jumps
from smadbench.alignment.problem import CONVENTIONS, PLAIN, Convention, Problem, Signal
from smadbench.alignment.ranking import refine_candidate
from smadbench.alignment.search import interpolate_minima, search_offsets
from smadbench.numerics.arrays import Floats, Ints, fill_nan, nan_mean, vector_dot, vector_norm

EXCERPT_STEP_S = 0.125
MIN_DURATION_S = 1.0  # shorter and longer recordings are not checked
MAX_DURATION_S = 120.0
MIN_TRAVEL_M = 1.0  # beyond this, errors of travel would dominate positions, so pose and path are compared apart
FULL_OVERLAP = 0.75  # of the most that two recordings can have
MIN_OVERLAP = 0.4
PARTIAL_OVERLAP_PENALTY = 2.5  # a factor on the cost of a lag between the two, which fits better by chance
SHAPE_WEIGHT = 0.02
MIN_COST = 0.002  # costs are residual fractions; differences below this are interpolation error
MAX_COST = 0.6  # and above this, nothing fits
MIN_DISTANCE_M = 0.002
SIMILAR_DURATION = 0.75  # within this ratio, two recordings' amplitudes bound the cost of their fit


def sample_excerpt(signal: Signal, bones: list[tuple[int, int]]) -> Floats | None:
    """Sample a cleaned, centred copy (T, J, 3) in metres every EXCERPT_STEP_S; None for an unsuitable duration."""
    if not MIN_DURATION_S <= signal.duration <= MAX_DURATION_S:
        return None
    times = np.arange(signal.times[0], signal.times[-1], EXCERPT_STEP_S)
    subject = signal.select_frames(find_jumps(signal).split_frames(len(signal.times))[0])
    grid = sample_grid(subject, times, bones)
    return (grid - fill_nan(nan_mean(nan_mean(grid)))).astype(np.float32)


@dataclass(frozen=True)
class _Side:
    """The sources, or the references, of a group."""

    features: list[Floats]  # each (T, J + 1, 3)
    fft_length: int

    @cached_property
    def spectra(self) -> Spectra:
        """(J + 1, 5, N, F)."""
        return np.stack([compute_spectra(features, self.fft_length) for features in self.features], axis=2)

    @cached_property
    def lengths(self) -> Ints:
        return np.array([len(features) for features in self.features])

    @cached_property
    def amplitudes(self) -> Floats:
        """(N, J) each joint's RMS movement in metres, in ascending order so that a swap of sides does not matter."""
        movements = (features[:, :-1] - nan_mean(features[:, :-1]) for features in self.features)
        return np.sort([np.sqrt(fill_nan(nan_mean(vector_dot(movement, movement)))) for movement in movements])


def _has_travel(excerpts: Sequence[Floats]) -> bool:
    centroids = (compute_centroid(excerpt) for excerpt in excerpts)
    return bool(
        np.median([2 * fill_nan(vector_norm(centroid - nan_mean(centroid))).max() for centroid in centroids])
        > MIN_TRAVEL_M
    )


def _compute_lowest_costs(fits: LagFits) -> Floats:
    """Compute the lowest cost (K) over the lags of a batch of fits (K, L)."""
    costs = (interpolate_minima(fits.residual) + SHAPE_WEIGHT * fits.shape_residual) / (2 * fits.motion + 1e-9)
    overlap = fits.sample_count / fits.sample_count.max(axis=1, keepdims=True)
    costs[overlap < FULL_OVERLAP] *= PARTIAL_OVERLAP_PENALTY
    costs[(overlap < MIN_OVERLAP) | (fits.motion < 1e-6)] = MAX_COST
    return costs.min(axis=1).clip(MIN_COST, MAX_COST)


def compute_costs(sources: Sequence[Floats], references: Sequence[Floats], twins: Ints) -> Floats:
    """Compute the fraction of the movement that the best fit of each source to each reference leaves.

    Parameters
    ----------
    sources, references
        N excerpts each, from `sample_excerpt`, with the same joints. Equal indices are the stated pairs.
    twins
        (J) the column of each joint's counterpart on the other side.

    Returns
    -------
    Floats
        (N, N), a row for each source, from MIN_COST to MAX_COST.
    """
    centroid_joints = np.ones(len(twins), bool) if _has_travel(references) else None
    fft_length = choose_fft_length(max(map(len, sources)) + max(map(len, references)))
    source, reference = (
        _Side([compute_features(grid.astype(float), EXCERPT_STEP_S, centroid_joints) for grid in grids], fft_length)
        for grids in (sources, references)
    )

    def fit_row(row: int, columns: Ints, conventions: Sequence[Convention]) -> dict[Convention, Floats]:
        length = source.lengths[row]
        reference_lengths = reference.lengths[columns]
        min_common = int(MIN_OVERLAP * min(length, reference_lengths.min()))
        lags = np.arange(min_common - length, reference_lengths.max() - min_common + 1)
        spectra = source.spectra[:, :, [row]], reference.spectra[:, :, columns]
        batches = fit_lags(*spectra, lags, twins, conventions, rigid=True)
        return {fits.convention: _compute_lowest_costs(fits) for fits in batches}

    costs = np.empty((len(sources), len(references)))
    for row in range(len(sources)):
        stated = {convention: cost[0] for convention, cost in fit_row(row, np.array([row]), CONVENTIONS).items()}
        convention = min(stated, key=stated.__getitem__)
        # Amplitudes give a lower bound of the cost, which spares the fit of most references.
        differences = reference.amplitudes - source.amplitudes[row]
        totals = (
            vector_dot(reference.amplitudes, reference.amplitudes) + source.amplitudes[row] @ source.amplitudes[row]
        )
        bounds = vector_dot(differences, differences) / (totals + 1e-9)
        has_bound = abs(np.log(reference.lengths / source.lengths[row])) < -np.log(SIMILAR_DURATION)
        needs_fit = ~(has_bound & (bounds > stated[convention])) & (stated[convention] > 2 * MIN_COST)
        needs_fit[row] = False
        costs[row] = MAX_COST
        if needs_fit.any():
            conventions = list(dict.fromkeys((PLAIN, convention)))
            costs[row, needs_fit] = np.min(list(fit_row(row, np.flatnonzero(needs_fit), conventions).values()), axis=0)
        costs[row, row] = stated[convention]
    return costs


def build_excerpt_problem(source: Floats, reference: Floats, twins: Ints) -> Problem:
    """Build the problem of aligning two excerpts (T, J, 3)."""
    source_signal, reference_signal = (
        Signal(EXCERPT_STEP_S * np.arange(len(grid)), grid.astype(float)) for grid in (source, reference)
    )
    return Problem(source_signal, reference_signal, twins, [], is_articulated=True)


def compute_robust_losses(source: Floats, reference: Floats, twins: Ints) -> Floats:
    """Compute the mean log squared distance (2,) of two excerpts' refined fit, without and with model offsets.

    It is slower than `compute_costs`, but tracking failures hardly move it. NaN if the excerpts have no fit.
    """
    problem = build_excerpt_problem(source, reference, twins)
    candidates = search_offsets(problem, (-np.inf, np.inf)).candidates
    min_overlap_s = FULL_OVERLAP * max((candidate.overlap_s for candidate in candidates), default=0)
    best = next((candidate for candidate in candidates if candidate.overlap_s >= min_overlap_s), None)
    refined = best and refine_candidate(problem, best)
    if not refined:
        return np.full(2, np.nan)
    distances = np.stack([refined.distances, vector_norm(refined.errors)])
    return 2 * nan_mean(np.log(distances + MIN_DISTANCE_M).reshape(2, -1), axis=1)
