"""Finds the frames in which a tracker jumps to another person, or to a ghost."""

from dataclasses import dataclass

import numpy as np

from smadbench.alignment.problem import Signal
from smadbench.numerics.arrays import Floats, Ints, is_present, nan_median, select_spaced_indices, vector_norm

MIN_JUMP_M = 0.35  # the whole body moves this much further between two frames than its speed explains
MIN_SPEED_LIMIT = 2.0  # m/s; a body may have moved at this speed while it was not tracked
MIN_JOINTS = 3  # a jump of fewer joints may be a failure of those joints


@dataclass(frozen=True)
class Jumps:
    """Discontinuities of the whole body."""

    rows: Ints  # (K) the first frame after each jump
    distances: Floats  # (K) metres

    def split_frames(self, frame_count: int) -> list[Ints]:
        """Return the frames of the two people that the tracker alternates between, the more numerous first."""
        parity = np.searchsorted(self.rows, np.arange(frame_count), side="right") % 2
        return sorted((np.flatnonzero(parity == value) for value in (0, 1)), key=len, reverse=True)


def find_jumps(signal: Signal) -> Jumps:
    """Find the frames in which most joints move together by more than a body can."""
    availability = is_present(signal.positions[select_spaced_indices(len(signal.times), 200)]).sum(axis=0)
    track = signal.positions[:, availability.argmax()]
    rows = np.flatnonzero(is_present(track))
    suspects = np.flatnonzero(vector_norm(np.diff(track[rows], axis=0)) > MIN_JUMP_M)  # one joint is a cheap first test
    if not len(suspects):
        return Jumps(suspects, np.empty(0))

    def measure_steps(indices: Ints) -> tuple[Floats, Floats]:
        """Measure the median joint displacement in metres, and the seconds, from ``rows[indices]`` to the next."""
        displacements = signal.positions[rows[indices + 1]] - signal.positions[rows[indices]]
        distances = vector_norm(nan_median(displacements.swapaxes(0, 1)))
        distances[is_present(displacements).sum(axis=1) < MIN_JOINTS] = 0
        return distances, signal.times[rows[indices + 1]] - signal.times[rows[indices]]

    speeds = np.divide(*measure_steps(select_spaced_indices(len(rows) - 1, 200)))
    speed_limit = max(MIN_SPEED_LIMIT, float(np.quantile(speeds, 0.8)))
    distances, durations = measure_steps(suspects)
    is_jump = distances > MIN_JUMP_M + speed_limit * durations
    return Jumps(rows[suspects[is_jump] + 1], distances[is_jump])
