"""Filters and event detection for signals (T, ...) with irregular timestamps, and NaN for gaps."""

import numpy as np

from smadbench.numerics.arrays import (
    Bools,
    Floats,
    Ints,
    apply_blockwise,
    divide_or_nan,
    fill_nan,
    find_runs,
    median_of_five,
)
from smadbench.numerics.clock import estimate_frame_step, find_nearest

MIN_FILTER_FRAMES = 5  # a shorter signal is returned unfiltered
SETTLING_PERIODS = 3  # of the cutoff frequency; the impulse response is negligible after this
MAX_JITTER_FRAMES = 0.02  # timestamps this close to a uniform grid are not resampled
_FAST_FFT_FACTORS = (1, 3, 5, 7, 9)  # the FFT is fast for lengths that are one of these times a power of two


def _resample_channels(times: Floats, channels: Floats, query_times: Floats) -> Floats:
    """Interpolate ``channels`` (C, T) linearly at ``query_times``, across their gaps."""
    result = np.full((len(channels), len(query_times)), np.nan)
    for output, channel in zip(result, channels):
        is_valid = ~np.isnan(channel)
        if is_valid.any():
            output[:] = np.interp(query_times, times[is_valid], channel[is_valid])
    return result


def apply_low_pass(times: Floats, values: Floats, cutoff: float, design_step: float | None = None) -> Floats:
    """Apply a zero-lag fourth-order Butterworth filter (second order, forward and backward).

    The filter is applied as its frequency response, on a uniform grid that is extended by point reflection.

    Parameters
    ----------
    times
        (T,) increasing seconds.
    values
        (T, ...) samples; NaN where missing.
    cutoff
        The cutoff frequency in Hz. At or above the Nyquist frequency, ``values`` is returned unchanged.
    design_step
        A longer frame interval, in seconds, for which to design the filter. The response of a digital filter
        depends on the rate, so this filters systems with different rates alike.

    Returns
    -------
    Floats
        (T, ...), NaN where ``values`` is.
    """
    step = estimate_frame_step(times)
    if len(times) < MIN_FILTER_FRAMES or cutoff * step >= 0.5:
        return values
    channels = values.reshape(len(times), -1).T
    settling_frames = SETTLING_PERIODS / (cutoff * step)
    # A gap longer than the settling time is shortened, so that the size of the grid follows the frame count.
    grid_positions = np.minimum(np.append(0, np.diff(times) / step), settling_frames).cumsum()
    is_uniform = abs(grid_positions - np.arange(len(times))).max() < MAX_JITTER_FRAMES and not np.isnan(channels).any()
    grid = np.arange(len(times) if is_uniform else np.ceil(grid_positions[-1] - 1e-6) + 1)
    series = channels if is_uniform else _resample_channels(grid_positions, channels, grid)

    margin = min(int(settling_frames) + 8, 20 * len(grid))
    min_length = len(grid) + 2 * margin
    fft_length = min(factor << int(np.ceil(np.log2(min_length / factor))) for factor in _FAST_FFT_FACTORS)
    padded = np.pad(series, ((0, 0), (margin, fft_length - len(grid) - margin)), "reflect", reflect_type="odd")
    design_step = max(design_step or step, step)
    frequencies = np.fft.rfftfreq(fft_length) * (design_step / step)
    # The frequency warping of the bilinear transform, which has a pole at the Nyquist frequency.
    warped = np.tan(np.pi * frequencies.clip(0, 0.499999)) / np.tan(np.pi * cutoff * design_step)
    filtered = np.fft.irfft(np.fft.rfft(padded) / (1 + warped**4), fft_length)[:, margin : margin + len(grid)]
    if not is_uniform:
        filtered = np.where(np.isnan(channels), np.nan, _resample_channels(grid, filtered, grid_positions))
    return filtered.T.reshape(values.shape)


def fill_gaps(times: Floats, values: Floats, max_gap_s: float) -> Floats:
    """Interpolate short gaps linearly.

    Parameters
    ----------
    times
        (T,) increasing seconds.
    values
        (T, ...) samples; NaN where missing.
    max_gap_s
        The longest gap to fill, in seconds. Gaps at either end are never filled.
    """
    channels = values.reshape(len(times), -1).T
    interpolated = _resample_channels(times, channels, times)
    result = channels.copy()
    step = estimate_frame_step(times)
    for channel, replacement in zip(result, interpolated):
        for start, stop in find_runs(np.isnan(channel)):
            if start > 0 and stop < len(times) and times[stop] - times[start - 1] - step <= max_gap_s + 1e-9:
                channel[start:stop] = replacement[start:stop]
    return result.T.reshape(values.shape)


def remove_spikes(values: Floats, threshold: float) -> Floats:
    """Replace each of ``values`` (T, ...) that is over ``threshold`` from its five-frame median with that median."""
    padded = np.concatenate([values[:1], values[:1], values, values[-1:], values[-1:]])

    def filter_block(*window: Floats) -> Floats:
        median = median_of_five(*window)
        return np.where(abs(window[2] - median) > threshold, median, window[2])

    return apply_blockwise(filter_block, *(padded[shift : shift + len(values)] for shift in range(5)), rows=4096)


def split_by_hysteresis(is_high: Bools, is_low: Bools) -> tuple[Ints, Bools]:
    """Split a signal into alternating high and low segments, with hysteresis.

    Parameters
    ----------
    is_high, is_low
        (T,) whether each sample is above the upper threshold, or below the lower one. A sample that is neither
        keeps the previous state; leading ones belong to the first segment.

    Returns
    -------
    bounds : Ints
        (N, 2) start and stop index of each segment.
    states : Bools
        (N,) True for a high segment.
    """
    decided = np.flatnonzero(is_high | is_low)
    if not len(decided):
        return np.empty((0, 2), int), np.empty(0, bool)
    states = is_high[decided]
    starts = decided[np.flatnonzero(np.diff(states, prepend=~states[:1]))]
    edges = np.concatenate([[0], starts[1:], [len(is_high)]])
    return np.column_stack([edges[:-1], edges[1:]]), is_high[starts]


def interpolate_crossing_time(
    start_times: Floats, end_times: Floats, start_values: Floats, end_values: Floats, level: Floats | float
) -> Floats:
    """Interpolate the time at which each linear segment crosses ``level``, clipped to the segment."""
    fraction = fill_nan(divide_or_nan(level - start_values, end_values - start_values)).clip(0, 1)
    return start_times + fraction * (end_times - start_times)


def match_event_times(source_times: Floats, reference_times: Floats, tolerance: Floats | float) -> Ints:
    """Match the events of two systems that are mutual nearest neighbours.

    Parameters
    ----------
    source_times, reference_times
        (S,) and (R,) increasing seconds.
    tolerance
        The largest difference in seconds: a scalar, or (R,) for each reference event.

    Returns
    -------
    Ints
        (N, 2) source index and reference index of each match.
    """
    if not len(source_times) or not len(reference_times):
        return np.empty((0, 2), int)
    nearest_source = find_nearest(source_times, reference_times)
    nearest_reference = find_nearest(reference_times, source_times)
    is_mutual = nearest_reference[nearest_source] == np.arange(len(reference_times))
    is_match = is_mutual & (abs(source_times[nearest_source] - reference_times) <= tolerance)
    return np.column_stack([nearest_source[is_match], np.flatnonzero(is_match)])
