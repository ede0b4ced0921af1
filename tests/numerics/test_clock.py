"""Interpolation between frames."""

import numpy as np

from smadbench.numerics.clock import interpolate_frames


def test_interpolate_frames_never_crosses_gap():
    times = np.array([0, 1, 2, 3, 6, 7.0])
    values = np.array([0, 1, np.nan, 3, 6, 7])
    result = interpolate_frames(times, values, np.array([-0.5, 0, 0.5, 1, 1.5, 3, 4.5, 6.25, 7, 7.5]), 1)
    np.testing.assert_array_equal(result, [np.nan, 0, 0.5, 1, np.nan, 3, np.nan, 6.25, 7, np.nan])
