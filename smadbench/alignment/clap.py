"""Synchronisation by a clap at the start of each recording, as in Obdržálek et al. (2012)."""

import numpy as np

from smadbench.alignment.problem import Problem
from smadbench.alignment.ranking import DISTINCT_S
from smadbench.alignment.sync import find_time_map
from smadbench.alignment.transform import AlignmentOutcome, align_at_offset
from smadbench.anatomy import get_side_names
from smadbench.errors import InputError, format_setting
from smadbench.motion import Motion
from smadbench.numerics.arrays import find_runs, interpolate_gaps, vector_norm

MAX_WRIST_DISTANCE_M = 0.22  # the wrist centres are closer than this when the hands touch
CROSSING_MARGIN_M = 0.1  # the closing and the opening are timed this far above the minimum distance
MAX_CROSSING_DELAY_S = 1  # from the minimum; slower movement is not a clap
MIN_FRAMES = 5
_REMEDY = f"give {format_setting('offset')}, or sync by motion"


def align_at_clap(problem: Problem, source: Motion, reference: Motion) -> AlignmentOutcome:
    """Align two recordings so that their claps coincide.

    Raises
    ------
    InputError
        If a clap is missing, or if the motion gives a different offset: a tracker can miss the real clap and
        produce a spurious one later.
    """
    source_clap_time = find_clap_time(source)
    offset = find_clap_time(reference) - source_clap_time
    try:
        motion_outcome = find_time_map(problem, (-np.inf, np.inf), drift=True)
    except InputError:
        return align_at_offset(problem, offset)
    motion_offset = motion_outcome.fit.get_lag(source_clap_time)
    if not motion_outcome.warnings and abs(motion_offset - offset) > DISTINCT_S:
        raise InputError(
            f"the claps give an offset of {offset:.2f} s but the motion {motion_offset:.2f} s, so one clap "
            f"was not tracked; {_REMEDY}"
        )
    return align_at_offset(problem, offset)


def find_clap_time(joints: Motion) -> float:
    """Find the time in seconds, with sub-frame precision, at which the wrists first meet after being apart.

    The closing and the opening are timed at the same distance, and the clap is their midpoint.
    """
    left, right = get_side_names("wrist")
    name = joints.provenance.name
    if left not in joints.names or right not in joints.names or len(joints) < MIN_FRAMES:
        raise InputError(f"{name} has no wrists to find a clap by; {_REMEDY}")
    padded = np.pad(interpolate_gaps(vector_norm(joints[left] - joints[right])), 1, "edge")
    distances = np.median([padded[:-2], padded[1:-1], padded[2:]], axis=0)  # removes single-frame outliers
    times = joints.times
    for start, stop in find_runs(distances < MAX_WRIST_DISTANCE_M):
        minimum_row = start + int(distances[start:stop].argmin())
        level = distances[minimum_row] + CROSSING_MARGIN_M
        open_rows = np.flatnonzero((abs(times - times[minimum_row]) < MAX_CROSSING_DELAY_S) & (distances > level))
        before = open_rows[open_rows < minimum_row]
        after = open_rows[open_rows > minimum_row]
        if len(before) and len(after):
            closing_rows = [before[-1] + 1, before[-1]]  # in order of increasing distance, as np.interp requires
            opening_rows = [after[0] - 1, after[0]]
            closing_time = np.interp(level, distances[closing_rows], times[closing_rows])
            opening_time = np.interp(level, distances[opening_rows], times[opening_rows])
            return float(closing_time + opening_time) / 2
    raise InputError(f"{name} shows no clap; {_REMEDY}")
