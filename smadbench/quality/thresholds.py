"""The thresholds of a quality model, and the sequence score, from normal sequences held out of the fit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from smadbench.numerics.arrays import Floats
from smadbench.quality.detector import FrameScores

FRAME_QUANTILE = 0.025  # this fraction of held-out normal frames is under each frame threshold
SEQUENCE_THRESHOLD_SDS = 2.5  # the limit of the sequence threshold for many held-out sequences

_BEST_QUANTILE = 0.999
_MAX_SHORTFALL = 12  # limits the influence of frames with tracking failures
_MIN_SD = 0.02  # nearly identical training sequences would otherwise give huge scores
_T_PROBABILITY = 0.975
_NORMAL_QUANTILE = 1.96  # at _T_PROBABILITY


class Thresholds(NamedTuple):
    """Statistics of the held-out normal sequences. The field names are stored keys."""

    pose: float  # a frame with a lower pose log-likelihood is abnormal
    dynamics: float  # likewise for the dynamics log-likelihood
    typical: float  # the median dynamics log-likelihood
    best: float  # its upper quantile, at least 1 above the median
    mean: float  # of the sequences' mean log shortfalls
    sd: float  # of the same
    score: float  # a sequence with a higher score is abnormal

    def score_sequence(self, dynamics: Floats) -> float:
        """Return the mean log shortfall of the log-likelihoods ``dynamics`` (T,), in SDs above the held-out mean."""
        return (_compute_log_shortfall(dynamics, self.typical, self.best) - self.mean) / self.sd


def _compute_log_shortfall(dynamics: Floats, typical: float, best: float) -> float:
    """Average the log of each frame's shortfall from ``best``, in units of ``best - typical``."""
    shortfalls = (best - dynamics[~np.isnan(dynamics)]) / (best - typical)
    return float(np.log(0.5 + shortfalls.clip(0, _MAX_SHORTFALL)).mean())


def compute_sequence_threshold(sequence_count: int) -> float:
    """Widen ``SEQUENCE_THRESHOLD_SDS`` as a 95% prediction interval widens for ``sequence_count`` samples."""
    from scipy.special import stdtrit  # slow to import, and scoring does not need it

    t_quantile = stdtrit(sequence_count - 1, _T_PROBABILITY)
    return float(SEQUENCE_THRESHOLD_SDS * t_quantile / _NORMAL_QUANTILE * np.sqrt(1 + 1 / sequence_count))


def fit_thresholds(held_out: Sequence[FrameScores]) -> Thresholds:
    """Compute the thresholds from the scores of at least two held-out normal sequences."""
    pose = np.concatenate([scores.pose for scores in held_out])
    dynamics = np.concatenate([scores.dynamics for scores in held_out])
    dynamics_threshold, typical, best = map(float, np.nanquantile(dynamics, [FRAME_QUANTILE, 0.5, _BEST_QUANTILE]))
    best = max(best, typical + 1)
    shortfalls = np.array([_compute_log_shortfall(scores.dynamics, typical, best) for scores in held_out])
    return Thresholds(
        pose=float(np.nanquantile(pose, FRAME_QUANTILE)),
        dynamics=dynamics_threshold,
        typical=typical,
        best=best,
        mean=float(shortfalls.mean()),
        sd=max(float(shortfalls.std(ddof=1)), _MIN_SD),
        score=compute_sequence_threshold(len(held_out)),
    )
