"""Detects tracking failures: segments in which a joint jumps away from its trajectory, and later back."""

import numpy as np

from smadbench.numerics.arrays import Bools, Floats, Ints, is_present, median_of_five, vector_norm

MAX_FAILURE_S = 1.5  # a longer segment is never rejected
MIN_FRAME_COUNT = 8  # fewer frames do not determine a trajectory
_MIN_JUMP_M = 0.06  # the deviation from the trajectory within one frame that starts a segment
_NOISE_QUANTILE = 0.35  # of those deviations; below the median, since many frames may be failures
_NOISE_FACTOR = 4  # a jump must also exceed this multiple of the noise
_MAX_SPEED_M_S = 8  # a faster step is always a jump, even if every frame fails differently
_MAX_PREDECESSORS = 24  # bounds the search for the previous valid segment
_VELOCITY_FRAMES = 3  # at each end of a segment
_VELOCITY_DAMPING_S = 0.03  # shrinks the velocity of a segment that is too short to determine one

# The costs of a path through the segments, in seconds of rejected samples.
_SUSPICION_WEIGHT = 1.5  # rejecting a sample lowers the cost if its suspicion exceeds the inverse of this
_END_REJECTION_COST = 0.05  # for rejecting the first or the last segment, where only one jump is evidence
_DRIFT_M_S = 1.5  # the distance tolerated across a gap grows at this speed
_COST_PER_METRE = 0.3  # distinguishes between jumps whose main cost has saturated


def _find_segment_starts(times: Floats, track: Floats) -> Ints:
    """Find the first frame of each segment: frame 0, and every frame after a jump."""
    intervals = np.diff(times)[:, None]
    velocities = np.diff(track, axis=0) / intervals
    padded = np.pad(velocities, ((2, 2), (0, 0)), constant_values=np.nan)
    median_velocities = median_of_five(*(padded[shift : shift + len(intervals)] for shift in range(5)))
    deviations = np.minimum(
        vector_norm((velocities - median_velocities) * intervals), vector_norm(velocities * intervals)
    )
    threshold = max(_MIN_JUMP_M, _NOISE_FACTOR * float(np.quantile(deviations, _NOISE_QUANTILE)))
    is_jump = (deviations > threshold) | (vector_norm(velocities) > _MAX_SPEED_M_S)
    return np.append(0, np.flatnonzero(is_jump) + 1)


def _estimate_velocities(times: Floats, track: Floats, starts: Ints, ends: Ints) -> Floats:
    """Estimate the damped velocities (N, 3) between the frames ``starts`` and ``ends``."""
    return (track[ends] - track[starts]) / (times[ends] - times[starts] + _VELOCITY_DAMPING_S)[:, None]


def _select_valid_segments(times: Floats, track: Floats, suspicion: Floats, starts: Ints) -> Bools:
    """Select the segments on the path of least cost, by dynamic programming."""
    ends = np.append(starts[1:], len(track)) - 1  # inclusive
    sample_costs = np.median(np.diff(times)) * (1 - _SUSPICION_WEIGHT * suspicion)
    rejection_costs = np.append(0, np.add.reduceat(sample_costs, starts).cumsum())  # of all segments before each
    entry_velocities = _estimate_velocities(times, track, starts, np.minimum(starts + _VELOCITY_FRAMES, ends))
    exit_velocities = _estimate_velocities(times, track, np.maximum(ends - _VELOCITY_FRAMES, starts), ends)

    initial_costs = rejection_costs[:-1] + np.where(starts > 0, _END_REJECTION_COST, 0)
    path_costs = np.where(times[starts] - times[0] <= MAX_FAILURE_S, initial_costs, np.inf)
    predecessors = np.full(len(starts), -1)
    for segment in range(1, len(starts)):
        candidates = np.arange(max(segment - _MAX_PREDECESSORS, 0), segment)
        gaps_s = times[starts[segment]] - times[ends[candidates]]
        predicted = (exit_velocities[candidates] + entry_velocities[segment]) * gaps_s[:, None] / 2
        distances = vector_norm(track[starts[segment]] - track[ends[candidates]] - predicted)
        relative_distances = np.minimum(distances / (2 * _MIN_JUMP_M + _DRIFT_M_S * gaps_s), 1)
        join_costs = MAX_FAILURE_S * relative_distances**2 + _COST_PER_METRE * distances
        costs = path_costs[candidates] + join_costs + rejection_costs[segment] - rejection_costs[candidates + 1]
        costs[:-1][gaps_s[:-1] > MAX_FAILURE_S] = np.inf  # the adjacent segment is always reachable
        if costs.min() < path_costs[segment]:
            path_costs[segment] = costs.min()
            predecessors[segment] = candidates[costs.argmin()]

    final_costs = rejection_costs[-1] - rejection_costs[1:] + np.where(ends < ends[-1], _END_REJECTION_COST, 0)
    segment = int(np.where(times[-1] - times[ends] <= MAX_FAILURE_S, path_costs + final_costs, np.inf).argmin())
    is_valid = np.zeros(len(starts), bool)
    while segment >= 0:
        is_valid[segment] = True
        segment = predecessors[segment]
    return is_valid


def detect_failures(times: Floats, track: Floats, suspicion: Floats) -> Bools:
    """Detect the tracking failures of one joint.

    The track is split at its jumps, and the segments on the path of least cost are valid. Rejecting a segment costs
    its duration, reduced by its suspicion. The cost of joining two segments rises with the distance between them.

    Parameters
    ----------
    times
        Shape (T,), in seconds.
    track
        Positions (T, 3) in metres; NaN where missing.
    suspicion
        Prior evidence of failure (T,), from 0 to 1.

    Returns
    -------
    Bools
        Shape (T,); False where a sample is missing.
    """
    is_failure = np.zeros(len(track), bool)
    rows = np.flatnonzero(is_present(track))
    if len(rows) < MIN_FRAME_COUNT:
        return is_failure
    starts = _find_segment_starts(times[rows], track[rows])
    if len(starts) > 1:
        is_valid = _select_valid_segments(times[rows], track[rows], suspicion[rows], starts)
        is_failure[rows] = np.repeat(~is_valid, np.diff(starts, append=len(rows)))
    return is_failure
