"""A trial's scored window, and the frames that fall inside it."""

import math

import numpy as np

from smadbench.evaluation.aligner import TrialAligner
from smadbench.numerics.arrays import Floats

type Window = tuple[float, float]  # start and end in seconds; a bound that is not declared is infinite


def get_reference_window(aligner: TrialAligner) -> Window:
    """Return the trial's window on the reference's clock.

    A window that was declared on another source's clock is converted with that source's time map.
    """
    trial = aligner.trial
    start = -math.inf if trial.start is None else trial.start
    end = math.inf if trial.end is None else trial.end
    if trial.window_source is None:
        return start, end
    time_map = aligner.find_time_map(trial.window_source)
    rate = 1 + time_map.drift
    return time_map.offset + rate * start, time_map.offset + rate * end


def clip_window(window: Window, times: Floats) -> Window:
    """Return the part of ``window`` that lies within a recording's ``times`` (T)."""
    return max(times[0], window[0]), min(times[-1], window[1])


def find_window_rows(times: Floats, window: Window, first_row: int = 0, *, includes_end: bool = False) -> slice:
    """Return the rows of ``times`` (T) inside ``window``, from ``first_row`` on. The slice may be empty."""
    start = int(np.searchsorted(times, window[0]))
    stop = int(np.searchsorted(times, window[1], "right" if includes_end else "left"))
    return slice(max(start, first_row), max(stop, first_row))
