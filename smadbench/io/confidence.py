"""Converts the tracking states, flags and scores that sources write to confidences from 0 to 1."""

import numpy as np

from smadbench.numerics.arrays import Floats, vector_norm

STATE_CODES = (0, 1, 2, 3)  # not tracked, inferred, tracked, and Azure Kinect's high confidence
TRACKED_STATE = 2
MIN_CONFIDENCE = 0.001  # for a score of 0 or less that is low, since a confidence of 0 means missing
_MIN_HEATMAP_SCORE = -0.25  # heatmap scores overshoot 0 to 1 by less than this; logits go far beyond
_MAX_HEATMAP_SCORE = 1.5
_MAX_LOGIT = 20  # the sigmoid saturates long before this, so larger scores are percentages
_MIN_SPEED_CORRELATION = 0.7  # visibility falls with speed if anything, so such a column is the speed itself


def normalize_scores(scores: Floats) -> Floats:
    """Convert probabilities, percentages or logits to confidences.

    Parameters
    ----------
    scores
        All scores of one recording, of any shape, NaN where absent.

    Returns
    -------
    Floats
        Confidences from 0 to 1. Where the only negative scores are integers such as -1, those mean missing.
    """
    is_negative = scores < 0
    negative_scores = scores[is_negative]
    if (negative_scores == negative_scores.round()).all():
        divisor = 100 if (scores > _MAX_LOGIT).any() else 1
        return (scores / divisor).clip(0, 1)
    if negative_scores.min() < _MIN_HEATMAP_SCORE or (scores > _MAX_HEATMAP_SCORE).any():
        return 1 / (1 + np.exp(-scores.clip(-_MAX_LOGIT, _MAX_LOGIT)))
    return np.where(is_negative, MIN_CONFIDENCE, scores.clip(0, 1))


def is_visibility(values: Floats, points: Floats) -> bool:
    """Return whether columns labelled ``v`` hold visibility rather than velocity.

    Parameters
    ----------
    values
        The columns, (T, J).
    points
        The positions that they accompany, (T, J, 3).
    """
    present_values = values[~np.isnan(values)]
    if np.isin(present_values, (0, 1, 2)).all():  # COCO's visibility flags
        return True
    if present_values.min() < 0 or present_values.max() > 1:
        return False
    if len(points) < 3:
        return True
    pairs = np.stack([values.ravel(), vector_norm(np.gradient(points, axis=0)).ravel()])
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    return pairs.shape[1] < 3 or not np.corrcoef(pairs)[0, 1] > _MIN_SPEED_CORRELATION
