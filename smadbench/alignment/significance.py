"""Decides whether two recordings show the same movement, or their best fit is the best of many chance matches."""

import numpy as np

from smadbench.alignment.problem import Problem
from smadbench.alignment.ranking import STILL_M
from smadbench.alignment.refine import Refined
from smadbench.alignment.search import PROBE_S, Candidate
from smadbench.numerics.arrays import Floats, nan_median, vector_dot, vector_norm

MIN_AGREEMENT = 0.3  # unrelated recordings reach this fraction of common variance
OUTSTANDING_DURATION_S = 8.0  # in an overlap this long, an offset counts if its agreement stands out:
OUTSTANDING_RATIO = 2.5  # by this factor over that of every other offset
OTHER_OFFSET_S = 0.5
FULL_OVERLAP = 0.9  # of the shorter recording: the search had no choice of interval for chance to exploit
MIN_POSE_AGREEMENT = 0.4
# The slope of the source's movement on the reference's must exceed a limit that falls as the overlap grows.
OVERLAP_FRACTIONS = (0.3, 0.7)
MIN_SLOPES = (0.7, 0.4)
MIN_SLOPE_WITHOUT_AGREEMENT = 0.6


def _measure_slope(movement: Floats, errors: Floats, min_size: float) -> float | None:
    """Measure the slope of ``movement + errors`` on ``movement`` (N, J, 3): 1 if the source follows, 0 if not.

    It is the median over the largest 15% of the movement, so neither noise nor failures lower it. None if under five
    samples move more than ``min_size`` metres.
    """
    sizes = np.where(np.isnan(errors[..., 0]), np.nan, vector_norm(movement))
    is_large = sizes > max(float(np.nanquantile(sizes, 0.85)), min_size)
    if is_large.sum() < 5:
        return None
    return float(1 + np.median(vector_dot(errors[is_large], movement[is_large]) / sizes[is_large] ** 2))


def _measure_agreement(movement: Floats, errors: Floats) -> float:
    """Measure the fraction of variance that ``movement`` and ``movement + errors`` (N, J, 3) have in common."""
    source = movement + errors
    return float(
        2
        * np.nansum(vector_dot(source, movement))
        / (np.nansum(vector_dot(source, source) + vector_dot(movement, movement)) + 1e-12)
    )


def is_movement_shared(problem: Problem, best: Refined, candidate: Candidate, candidates: list[Candidate]) -> bool:
    """Whether the fit ``best``, refined from ``candidate``, is more than chance among the search's ``candidates``.

    A large error alone never makes this false, since dropping such trials would flatter the source.
    """
    duration = problem.measure_duration(best.rows)
    others = (other for other in candidates if abs(other.offset - candidate.offset) > OTHER_OFFSET_S)
    chance = max((other.agreement for other in others), default=1)
    if duration > OUTSTANDING_DURATION_S and candidate.agreement > max(OUTSTANDING_RATIO * chance, MIN_AGREEMENT):
        return True
    errors = (best.errors - nan_median(best.errors)) @ problem.get_axes(
        best.fit.transform_times(problem.source.times[best.rows])
    )
    movement = best.reference - nan_median(best.reference)
    # Any two smooth paths can be superimposed by chance, so the pose must agree too.
    pose_movement, pose_errors = (values - nan_median(values.swapaxes(0, 1))[:, None] for values in (movement, errors))
    overlap = duration / min(problem.source.duration, problem.reference.duration, PROBE_S)
    if overlap > FULL_OVERLAP and _measure_agreement(pose_movement, pose_errors) > MIN_POSE_AGREEMENT:
        return True  # also where a tracker follows only part of the amplitude
    slopes = _measure_slope(movement, errors, 1e-6), _measure_slope(pose_movement, pose_errors, STILL_M)
    min_slope = float(np.interp(overlap, OVERLAP_FRACTIONS, MIN_SLOPES))
    if candidate.agreement < MIN_AGREEMENT:
        min_slope = max(min_slope, MIN_SLOPE_WITHOUT_AGREEMENT)
    return min((slope for slope in slopes if slope is not None), default=0) > min_slope
