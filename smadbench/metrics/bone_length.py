"""Variability of a source's bone lengths within a trial, and their bias."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from smadbench.anatomy import BONES
from smadbench.numerics.arrays import Floats, apply_blockwise, divide_or_nan, fill_nan, nan_mean, vector_norm
from smadbench.pair import Pair
from smadbench.tally import Skipped, Stat, Sums, Tally, ratio, size

STABILITY_STATS = (size("mean"), size("sd"), size("variance", "mm²"), size("cv", ""), size("range"))
REFERENCE_SD = size("reference_sd")
BIAS = Stat("bias", "mm")
TAPE_BIAS = Stat("tape_bias", "mm")
_NO_REFERENCE_BONE = "the reference lacks this bone"


class _LengthSums(NamedTuple):
    """The columns of this metric's sums, each with one item per part."""

    sample_count: Floats
    total: Floats
    centred_squares: Floats  # about the trial's mean, since a difference between subjects is no error
    degrees_of_freedom: Floats
    weighted_range: Floats  # the trial's range times its sample count


def _reduce_stability(sums: Floats) -> Floats:
    """Convert ``_LengthSums`` rows into ``STABILITY_STATS``."""
    columns = _LengthSums(*sums.T)
    mean = divide_or_nan(columns.total, columns.sample_count)
    variance = divide_or_nan(columns.centred_squares, columns.degrees_of_freedom)
    sd = np.sqrt(variance)
    mean_range = divide_or_nan(columns.weighted_range, columns.sample_count)
    return np.column_stack([mean, sd, variance, divide_or_nan(sd, mean), mean_range])


def _reduce_sd(sums: Floats) -> Floats:
    """Convert ``_LengthSums`` rows into the pooled within-trial SD."""
    columns = _LengthSums(*sums.T)
    return np.sqrt(divide_or_nan(columns.centred_squares, columns.degrees_of_freedom))[:, None]


def _sum_lengths(lengths: Floats) -> Floats:
    """Sum ``lengths`` (T, B) into a ``_LengthSums`` row for each bone, and a last row for all bones."""
    sample_counts = (~np.isnan(lengths)).sum(axis=0).astype(float)
    ranges = np.fmax.reduce(lengths, axis=0) - np.fmin.reduce(lengths, axis=0)
    columns = _LengthSums(
        sample_count=sample_counts,
        total=np.nansum(lengths, axis=0),
        centred_squares=np.nansum((lengths - nan_mean(lengths)) ** 2, axis=0),
        degrees_of_freedom=np.maximum(sample_counts - 1, 0),
        weighted_range=fill_nan(ranges) * sample_counts,
    )
    rows = np.column_stack(columns)
    return np.vstack([rows, rows.sum(axis=0)])


def _compute_lengths(joint_names: tuple[str, ...], positions: Floats, bones: Collection[tuple[str, str]]) -> Floats:
    """Compute the lengths (T, B) in mm, in column-major order; NaN for a bone with a missing joint."""
    is_complete = [set(ends) <= set(joint_names) for ends in bones]
    columns = [
        [joint_names.index(end) if complete else 0 for end in ends] for ends, complete in zip(bones, is_complete)
    ]
    proximal, distal = np.array(columns).T
    scales = np.where(is_complete, 1000, np.nan)
    return apply_blockwise(
        lambda block: np.asfortranarray(scales * vector_norm(block.take(proximal, 1) - block.take(distal, 1))),
        positions,
    )


def _build_bias_tally(stat: Stat, parts: tuple[str, ...], differences: Floats, reason: str) -> Sums:
    """Build the tally of the mean of ``differences`` (T, B)."""
    columns = _LengthSums(*_sum_lengths(differences).T)
    return ratio(stat, parts, columns.total, columns.sample_count, reason)


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's tallies."""
    joint_names = pair.source.names if pair.reported == pair.names else pair.reported
    bones = {bone: ends for bone, ends in BONES.items() if set(ends) <= set(joint_names)}
    if not bones:
        yield Skipped((*STABILITY_STATS, BIAS), "no bone has both of its joints")
        return
    parts = (*bones, "all")
    source_lengths = _compute_lengths(pair.source.names, pair.source.positions, bones.values())
    reference_lengths = _compute_lengths(pair.names, pair.truth, bones.values())
    yield Sums(STABILITY_STATS, parts, _sum_lengths(source_lengths), _reduce_stability)
    yield Sums((REFERENCE_SD,), parts, _sum_lengths(reference_lengths), _reduce_sd, _NO_REFERENCE_BONE)
    yield _build_bias_tally(BIAS, parts, source_lengths - reference_lengths, _NO_REFERENCE_BONE)
    measurements = pair.reference.measurements  # in metres, by bone name with or without the side
    tape_m = np.array([measurements.get(bone, measurements.get(bone.partition("_")[2], np.nan)) for bone in bones])
    tape_differences = source_lengths - 1000 * tape_m
    yield _build_bias_tally(TAPE_BIAS, parts, tape_differences, "subjects.csv gives no length for this bone")
