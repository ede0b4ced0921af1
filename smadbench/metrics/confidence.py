"""How well a source's confidence predicts its tracking failures."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from smadbench.metrics.offsets import build_part_matrix, collect_samples, compute_residuals
from smadbench.motion import INFERRED_CONFIDENCE
from smadbench.numerics.arrays import Floats, divide_or_nan, fill_nan
from smadbench.pair import Pair
from smadbench.stats.location import FAILURE_MM
from smadbench.tally import ModelOffsets, Skipped, Stat, Sums, Tally, share

STATS = (Stat("auc", "", 0, 1), share("failures"), share("flagged_failures"), share("false_alarms"))
_MAX_LEVEL = 100  # confidence is quantised to the levels 0 to 100
_MISSING_LEVEL = -1
_FLAGGED_LEVELS = slice(int(INFERRED_CONFIDENCE * _MAX_LEVEL) + 1)


def _reduce_histograms(histograms: Floats) -> Floats:
    """Convert the counts of ``_count_samples`` into ``STATS``.

    The AUC is the probability that a failure has a lower confidence than an inlier, with ties counting half.
    """
    inliers, failures = histograms.swapaxes(0, 1)
    inlier_counts = inliers.sum(axis=1)
    failure_counts = failures.sum(axis=1)
    concordant_pairs = (inliers * (failures.cumsum(axis=1) - failures / 2)).sum(axis=1)
    return np.column_stack(
        [
            divide_or_nan(concordant_pairs, inlier_counts * failure_counts),
            100 * divide_or_nan(failure_counts, inlier_counts + failure_counts),
            100 * divide_or_nan(failures[:, _FLAGGED_LEVELS].sum(axis=1), failure_counts),
            100 * divide_or_nan(inliers[:, _FLAGGED_LEVELS].sum(axis=1), inlier_counts),
        ]
    )


def _count_samples(samples: Mapping[str, Any], model: ModelOffsets) -> Floats:
    """Count the inliers and the failures at each confidence level, as (parts, 2, levels)."""
    residuals = compute_residuals(samples, model.offsets)
    is_valid = ~np.isnan(residuals) & (samples["levels"] != _MISSING_LEVEL)
    shape = (len(model.offsets), 2, _MAX_LEVEL + 1)
    indices = (np.nonzero(is_valid)[1], residuals[is_valid] > FAILURE_MM, samples["levels"][is_valid])
    counts = np.bincount(np.ravel_multi_index(indices, shape), minlength=np.prod(shape))
    return np.tensordot(samples["part_matrix"], counts.reshape(shape), axes=1)


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's tally, which is finalized once the study's model offsets are known."""
    if pair.confidence is None:
        yield Skipped(STATS, "the source gives no tracking states or confidences")
        return
    levels = fill_nan(np.ceil(pair.confidence * _MAX_LEVEL - 1e-9), _MISSING_LEVEL).astype(np.int8)
    samples = collect_samples(pair, pair.names) | {"levels": levels, "part_matrix": build_part_matrix(pair)}
    placeholder = np.zeros((len(pair.parts), 2, _MAX_LEVEL + 1), np.float16)
    reason = "no failures, or no good samples"
    yield Sums(STATS, pair.parts, placeholder, _reduce_histograms, reason, samples=samples, finalize=_count_samples)
