"""The interface of the anomaly detectors, and the density functions that they share."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from smadbench.numerics.arrays import Floats

SEQUENCE_RATE_HZ = 30.0
_MIN_EXPONENT = -80  # exp() of less is subnormal in single precision, which is slow


class FrameScores(NamedTuple):
    """A detector's output for one sequence; NaN for a frame that cannot be scored."""

    pose: Floats  # log-likelihoods, shape (T,)
    dynamics: Floats  # log-likelihoods, shape (T,)
    joint_distances: Floats  # to the most similar normal movement, shape (T, J), in metres


class Detector(Protocol):
    """A pose model and a dynamics model of normal movement.

    A sequence is an array of normalised poses (T, J, 3) in metres at ``SEQUENCE_RATE_HZ``, NaN where missing.
    ``state`` holds the fitted arrays under their stored keys.
    """

    state: Mapping[str, Floats]

    def __init__(self, state: Mapping[str, Floats]) -> None: ...

    @classmethod
    def fit(cls, sequences: Sequence[Floats], bandwidths_from: Self | None = None) -> Self:
        """Fit on normal ``sequences``. Reusing the bandwidths of another detector makes their scores comparable."""

    def score_frames(self, poses: Floats) -> FrameScores:
        """Score each frame of the sequence ``poses``."""


def compute_log_mean_exp(exponents: Floats) -> Floats:
    """Return log(mean(exp(``exponents``))) along the last axis without underflow. Overwrites ``exponents``."""
    maxima = exponents.max(axis=-1, keepdims=True)
    exponents -= maxima
    np.maximum(exponents, _MIN_EXPONENT, out=exponents)
    return maxima[..., 0] + np.log(np.exp(exponents, out=exponents).mean(axis=-1))


def compute_log_peak_density(sigma: float, dimensions: int) -> Floats:
    """Return the log density at the mean of an isotropic Gaussian with the SD ``sigma``."""
    return -0.5 * np.asarray(dimensions) * np.log(2 * np.pi * sigma**2)
