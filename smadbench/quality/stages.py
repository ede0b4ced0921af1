"""The detector of Paiement et al. 2014: a Parzen density of poses, and a continuous stage within one cycle.

Poses are embedded by a robust diffusion map in three dimensions. A cycle runs from one downward zero crossing
of the first coordinate to the next; where such cycles are rare, each recording is one. The stages are decoded by
Viterbi's algorithm, in place of the authors' optimiser, and the kernels are evaluated directly, not on a grid.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from smadbench.errors import InputError
from smadbench.manifold.diffusion import ROBUST_FLOOR, DiffusionMap
from smadbench.manifold.kernels import iterate_kernel_exponents
from smadbench.numerics.arrays import Floats, find_runs, interpolate_gaps, select_spaced_indices, vector_norm
from smadbench.quality.detector import FrameScores, compute_log_mean_exp, compute_log_peak_density

DIMENSIONS = 3
LANDMARKS = 1000
STAGE_BINS = 1000  # so that a bin is no wider than SCORING_SIGMA
DECODING_SIGMA = 0.007  # the SD of a stage transition, in cycles
SCORING_SIGMA = 0.001
BANDWIDTH = 0.09  # in cycles, and in coordinates scaled so that the first spans about 1
MAX_EXAMPLES = 1500
MIN_TRAINING_POSES = 20

_SMOOTHING_RADIUS = 4  # frames
_SPEED_HISTORY = 14  # frames before the current one in the running speed
_SPEED_TOLERANCE = 0.25  # the running speed stays within this fraction of the dominant frequency
_BACKWARD_WEIGHT = 5  # a backward step counts as this many times its size
_MAX_BACKWARD_BINS = 6
_MAX_FORWARD_SIGMAS = 4
_MIN_FREQUENCY = 0.004  # cycles per frame: a period of 8.3 s
_MAX_FREQUENCY = 0.1  # a period of 0.33 s
_MIN_FFT_SIZE = 4096
_MIN_CYCLIC_FRACTION = 0.2  # with fewer frames in complete cycles, each recording is one cycle
_OUTLIER_IQRS = 1.5  # Tukey's fence
_MIN_RUN_FRAMES = 6
_MAX_DECODED_FRAMES = 3000  # bounds the memory of the Viterbi table
_MIN_EMISSION_EXPONENT = -60  # keeps every emission probability positive in single precision


def _compute_moving_mean(values: Floats, frames_before: int, frames_after: int) -> Floats:
    padded = np.pad(values, [(frames_before, frames_after)] + [(0, 0)] * (values.ndim - 1), "edge")
    return sliding_window_view(padded, frames_before + frames_after + 1, axis=0).mean(axis=-1)


def _smooth_poses(poses: Floats) -> Floats:
    """Apply a moving mean; missing poses stay NaN."""
    smoothed = _compute_moving_mean(interpolate_gaps(poses), _SMOOTHING_RADIUS, _SMOOTHING_RADIUS)
    return np.where(np.isnan(poses), np.nan, smoothed)


def _wrap_cycles(differences: Floats) -> Floats:
    """Wrap differences between stages to [-0.5, 0.5)."""
    return (differences + 0.5) % 1 - 0.5


def _compute_cycle_stages(signal: Floats) -> Floats:
    """Return the elapsed fraction of each complete cycle of ``signal`` (T,); NaN elsewhere."""
    rows = np.flatnonzero((signal[:-2] > 0) & (signal[1:-1] <= 0) & (signal[2:] < 0))
    if len(rows) < 2:
        return np.full(len(signal), np.nan)
    crossings = rows + signal[rows] / (signal[rows] - signal[rows + 1])
    return np.interp(np.arange(len(signal)), crossings, np.arange(len(rows)), np.nan, np.nan) % 1


def _label_stages(paths: Sequence[Floats]) -> Floats:
    """Return the stage of each frame of the concatenated ``paths``; NaN where it is unknown."""
    is_missing = np.isnan(np.concatenate(paths)[:, 0])
    stages = np.concatenate([_compute_cycle_stages(path[:, 0]) for path in paths])
    stages[is_missing] = np.nan
    if (~np.isnan(stages)).mean() < _MIN_CYCLIC_FRACTION:
        stages = np.concatenate([np.arange(len(path)) / len(path) for path in paths])
        stages[is_missing] = np.nan
    return stages


def _compute_log_transition(steps: Floats, speed: Floats | float, sigma: float) -> Floats:
    """Return the log density of stage ``steps`` at the expected ``speed``, both in cycles per frame."""
    residuals = np.where(steps > 0, steps, _BACKWARD_WEIGHT * steps) - speed
    return compute_log_peak_density(sigma, 1) - 0.5 * (residuals / sigma) ** 2


def _find_dominant_frequency(signal: Floats) -> float:
    """Return the spectral peak of ``signal`` (T,), in cycles per frame."""
    size = max(_MIN_FFT_SIZE, 4 * len(signal))
    frequencies = np.fft.rfftfreq(size)
    amplitudes = abs(np.fft.rfft(signal - signal.mean(), size))
    is_in_band = (frequencies > _MIN_FREQUENCY) & (frequencies < _MAX_FREQUENCY)
    return float(frequencies[np.where(is_in_band, amplitudes, 0).argmax()])


def decode_stages(emissions: Floats, speed: float) -> Floats:
    """Find the most likely stage of each frame by Viterbi's algorithm.

    Parameters
    ----------
    emissions
        Log emission densities, shape (T, STAGE_BINS).
    speed
        The expected step, in cycles per frame.

    Returns
    -------
    ndarray, shape (T,)
        Stages in [0, 1).
    """
    max_step = round(STAGE_BINS * (speed + _MAX_FORWARD_SIGMAS * DECODING_SIGMA))
    steps = np.arange(max_step, -_MAX_BACKWARD_BINS - 1, -1)
    transitions = _compute_log_transition(steps / STAGE_BINS, speed, DECODING_SIGMA).astype(np.float32)
    wrapped_bins = np.arange(-steps[0], STAGE_BINS - steps[-1]) % STAGE_BINS
    wrapped_scores = np.empty(len(wrapped_bins), np.float32)
    predecessor_scores = sliding_window_view(wrapped_scores, STAGE_BINS)  # row k: each bin's predecessor under step k
    scores = np.empty((len(emissions), STAGE_BINS), np.float32)
    scores[0] = emissions[0]
    for frame in range(1, len(emissions)):
        scores[frame - 1].take(wrapped_bins, out=wrapped_scores)
        scores[frame] = (predecessor_scores + transitions[:, None]).max(axis=0) + emissions[frame]
        scores[frame] -= scores[frame].max()
    bins = np.empty(len(emissions), int)
    bins[-1] = scores[-1].argmax()
    for frame in range(len(emissions) - 1, 0, -1):
        predecessors = (bins[frame] - steps) % STAGE_BINS
        bins[frame - 1] = predecessors[(scores[frame - 1, predecessors] + transitions).argmax()]
    return bins / STAGE_BINS


def _remove_outliers(poses: Floats) -> Floats:
    """Drop poses far from the median pose, since tracking failures would dominate every coordinate."""
    distances = vector_norm((poses - np.median(poses, axis=0)).reshape(len(poses), -1))
    lower_quartile, upper_quartile = np.quantile(distances, [0.25, 0.75])
    return poses[distances <= upper_quartile + _OUTLIER_IQRS * (upper_quartile - lower_quartile)]


class StageDetector:
    """A ``Detector`` whose state is a diffusion map, and training coordinates with their stages."""

    def __init__(self, state: Mapping[str, Floats]) -> None:
        self.state = state
        self.map = DiffusionMap(DIMENSIONS, floor=ROBUST_FLOOR, landmarks=LANDMARKS)
        self.map.state = state
        differences = _wrap_cycles(np.arange(STAGE_BINS) / STAGE_BINS - state["stages"][:, None])
        weights = np.exp(-0.5 * (differences / BANDWIDTH) ** 2)
        self._stage_weights = (weights / weights.sum(axis=0)).astype(np.float32)  # (examples, STAGE_BINS)

    @classmethod
    def fit(cls, sequences: Sequence[Floats], bandwidths_from: Self | None = None) -> Self:
        """Fit the map and label the stages. The bandwidth is a constant, so ``bandwidths_from`` is unused."""
        smoothed_sequences = [_smooth_poses(poses) for poses in sequences]
        poses = np.concatenate(smoothed_sequences)
        poses = poses[~np.isnan(poses[:, 0, 0])]
        if len(poses) < MIN_TRAINING_POSES:
            raise InputError(
                f"too little normal movement: expected at least {MIN_TRAINING_POSES} complete poses, got {len(poses)}; "
                "give longer recordings in which every joint is tracked"
            )
        diffusion = DiffusionMap(DIMENSIONS, floor=ROBUST_FLOOR, landmarks=LANDMARKS).fit(_remove_outliers(poses))
        paths = [diffusion.transform(sequence) for sequence in smoothed_sequences]
        stages = _label_stages(paths)
        coordinates = np.concatenate(paths)
        rows = np.flatnonzero(~np.isnan(stages))
        rows = rows[select_spaced_indices(len(rows), MAX_EXAMPLES)]
        scale = np.array(np.sqrt(8) * np.nanstd(coordinates[:, 0]))  # the peak-to-peak range of a sinusoid
        return cls({**diffusion.state, "scale": scale, "stages": stages[rows], "examples": coordinates[rows] / scale})

    def score_frames(self, poses: Floats) -> FrameScores:
        """Score ``poses`` (T, J, 3). The expected speed comes from the sequence, so uniform slowness is undetected."""
        smoothed = _smooth_poses(poses)
        coordinates = self.map.transform(smoothed)
        joint_distances = vector_norm(smoothed - self.map.inverse_transform(coordinates).reshape(smoothed.shape))
        scores = FrameScores(np.full(len(poses), np.nan), np.full(len(poses), np.nan), joint_distances)
        for start, stop in find_runs(~np.isnan(coordinates[:, 0])):
            if stop - start < _MIN_RUN_FRAMES:
                continue
            for rows in np.array_split(np.arange(start, stop), ceil((stop - start) / _MAX_DECODED_FRAMES)):
                scores.pose[rows], scores.dynamics[rows] = self._score_path(coordinates[rows] / self.state["scale"])
        return scores

    def _score_path(self, path: Floats) -> tuple[Floats, Floats]:
        """Return the pose and dynamics log-likelihoods of scaled coordinates (T, DIMENSIONS) without gaps."""
        log_peak = compute_log_peak_density(BANDWIDTH, DIMENSIONS)
        blocks = [block for _, block in iterate_kernel_exponents(path, self.state["examples"])]
        exponents = np.concatenate(blocks) / (2 * BANDWIDTH**2)
        maxima = exponents.max(axis=1, keepdims=True)
        kernel = np.exp((exponents - maxima).clip(_MIN_EMISSION_EXPONENT))
        emissions = np.log(kernel @ self._stage_weights) + maxima + log_peak
        frequency = _find_dominant_frequency(path[:, 0])
        stages = decode_stages(emissions, frequency)
        steps = _wrap_cycles(np.diff(stages))
        steps = np.append(steps[0], steps)
        speeds = _compute_moving_mean(steps, _SPEED_HISTORY, 0)
        speeds = speeds.clip((1 - _SPEED_TOLERANCE) * frequency, (1 + _SPEED_TOLERANCE) * frequency)
        path_emissions = emissions[np.arange(len(path)), np.rint(stages * STAGE_BINS).astype(int)]
        dynamics = path_emissions + _compute_log_transition(steps, speeds, SCORING_SIGMA)
        return compute_log_mean_exp(exponents) + log_peak, dynamics
