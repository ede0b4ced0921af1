"""Fits the convention and the rigid transform under a known time map."""

from dataclasses import dataclass, field, replace

import numpy as np

from smadbench.alignment.conventions import choose_convention, compute_error_level
from smadbench.alignment.problem import Fit, Problem
from smadbench.alignment.ranking import COARSE_FRAMES, STILL_M, refine_candidate
from smadbench.alignment.refine import Free, Refined, refine_fit
from smadbench.alignment.search import Candidate, Curve
from smadbench.errors import InputError
from smadbench.numerics.arrays import Ints, nan_mean, select_spaced_indices, vector_norm

FINE_FRAMES = 2000  # the final fits use at most this many frames
MAX_LAG_ERROR_S = 0.02  # a remaining lag with a larger standard error is not reported
SIGNIFICANT_DRIFT = 5  # standard errors


@dataclass
class AlignmentOutcome:
    """A fit, with the evidence for it."""

    fit: Fit
    warnings: list[str] = field(default_factory=list)
    offset_error: float | None = None  # standard error in seconds
    remaining_lag: float | None = None  # after a given offset; positive if the source is late
    curve: Curve | None = None
    fallback_sync: str | None = None  # how the offset was set, if the motion could not give it


def describe_drift(fit: Fit, duration: float) -> str:
    """Describe the warning for a drift that is left in the error of a trial of ``duration`` seconds."""
    return (
        f"the clocks drift {abs(fit.drift) * duration * 1000:.0f} ms apart over the trial ({fit.drift * 1e6:.0f} ppm), "
        "which an offset alone leaves in the error; sync by motion with drift allowed to undo it"
    )


def fit_transform(problem: Problem, fit: Fit, rows: Ints) -> Refined | None:
    """Fit the rigid transform on the source frames ``rows``, under the time map and the convention of ``fit``."""
    coarse = refine_fit(
        problem, fit, rows[select_spaced_indices(len(rows), COARSE_FRAMES)], Free.TRANSFORM, initialize=True
    )
    if coarse and len(rows) <= COARSE_FRAMES:
        return coarse
    return refine_fit(problem, coarse.fit if coarse else fit, rows, Free.TRANSFORM, initialize=coarse is None)


def fit_space(problem: Problem, fit: Fit, rows: Ints) -> Refined | None:
    """Fit the convention and the rigid transform on the source frames ``rows``, under the time map of ``fit``."""
    coarse_rows = rows[select_spaced_indices(len(rows), COARSE_FRAMES)]
    free = Free.TRANSFORM | Free.SYSTEMATIC_ERRORS
    levels = {}
    for convention in problem.conventions:
        refined = refine_fit(
            problem, replace(fit, convention=convention), coarse_rows, free, initialize=True, max_steps=4
        )
        if refined:
            levels[convention] = compute_error_level(refined)
    return fit_transform(problem, replace(fit, convention=choose_convention(levels)), rows) if levels else None


def align_at_offset(problem: Problem, offset: float, drift: float = 0.0) -> AlignmentOutcome:
    """Keep a given time map. The lag and the drift that the motion still shows are reported, not removed."""
    rows = problem.find_overlap(Fit(offset, drift), FINE_FRAMES)
    refined = fit_space(problem, Fit(offset, drift), rows)
    if refined is None:
        source_start, source_end = problem.source.times[[0, -1]] + offset
        reference_start, reference_end = problem.reference.times[[0, -1]]
        detail = ", without a joint seen by both" if len(rows) else ""
        raise InputError(
            f"no overlap: at an offset of {offset:g} s the source covers {source_start:.2f} to {source_end:.2f} s and "
            f"the reference {reference_start:.2f} to {reference_end:.2f} s{detail}; correct --offset, or sync by motion"
        )
    outcome = AlignmentOutcome(refined.fit)
    anchor = float(problem.source.times[rows[0]])
    candidate = Candidate(refined.fit.get_lag(anchor), anchor, refined.fit.convention)
    free = refine_candidate(problem, candidate) if len(rows) >= 16 else None
    if free and free.offset_error < MAX_LAG_ERROR_S:
        if np.nanmax(vector_norm(free.reference - nan_mean(free.reference))) <= STILL_M:
            return outcome
        duration = problem.measure_duration(free.rows)
        midpoint = float(problem.source.times[rows].mean())
        outcome.remaining_lag = refined.fit.get_lag(midpoint) - free.fit.get_lag(midpoint)
        if abs(free.fit.drift - drift) > max(SIGNIFICANT_DRIFT * free.drift_error, problem.source.step / 2 / duration):
            outcome.warnings.append(describe_drift(free.fit, duration))
    return outcome
