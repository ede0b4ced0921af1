"""Splits position errors into the study's model offset, between-trial variation and within-trial error.

The model offset is known only after the last trial, so tallies that depend on it carry their samples.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from smadbench.numerics.arrays import (
    Floats,
    apply_blockwise,
    divide_or_nan,
    fill_nan,
    normalize_vectors,
    select_spaced_indices,
    take_columns,
    vector_dot,
    vector_norm,
)
from smadbench.pair import Pair
from smadbench.stats.location import estimate_trial_offsets
from smadbench.tally import ModelOffsets, Sums, size

STATS = size("model_offset"), size("tracking_error"), size("between_trial_error"), size("within_trial_error")
_MAX_OFFSET_FRAMES = 1500  # evenly spaced; more do not change a median


class BodyErrors(NamedTuple):
    """A trial's errors along the reference body's forward, left and up axes, in mm."""

    errors: Floats  # (T, J, 3), single precision since they are stored
    trial_offsets: Floats  # (J, 3)


def compute_body_errors(pair: Pair) -> BodyErrors:
    """Rotate the errors of ``pair`` into the body's frame, if it has one. Call it through ``pair.once``."""

    def rotate_block(errors: Floats, axes: Floats) -> Floats:
        return (errors @ np.ascontiguousarray(axes.swapaxes(1, 2))).astype(np.float32)

    errors = (
        pair.errors.astype(np.float32) if pair.axes is None else apply_blockwise(rotate_block, pair.errors, pair.axes)
    )
    subsample = errors[select_spaced_indices(len(errors), _MAX_OFFSET_FRAMES)]
    return BodyErrors(errors, estimate_trial_offsets(subsample.astype(float)))


def collect_samples(pair: Pair, joints: tuple[str, ...]) -> dict[str, Any]:
    """Collect the ``Sums.samples`` that ``compute_residuals`` needs, for ``joints``."""
    body = pair.once(compute_body_errors)
    columns = pair.columns(joints)
    return {
        "joints": joints,
        "errors": take_columns(body.errors, columns),
        "trial_offsets": body.trial_offsets[columns],
    }


def compute_residuals(samples: Mapping[str, Any], offsets: Floats) -> Floats:
    """Compute the distances (T, J) in mm that remain after subtracting ``offsets`` (J, 3)."""
    return apply_blockwise(lambda errors: vector_norm(errors - offsets), samples["errors"])


def build_part_matrix(pair: Pair) -> Floats:
    """Build the matrix (parts, J) that adds sums by joint into the rows of ``pair.parts``."""
    return pair.by_part(np.eye(len(pair.names)))


def _reduce_sums(sums: Floats) -> Floats:
    """Convert the columns of ``_finalize_sums`` into ``STATS``."""
    offset_sizes, offset_counts, *error_sums, sample_counts = sums.T
    mean_errors = [divide_or_nan(totals, sample_counts) for totals in error_sums]
    return np.column_stack([divide_or_nan(offset_sizes, offset_counts), *mean_errors])


def _finalize_sums(samples: Mapping[str, Any], model: ModelOffsets) -> Floats:
    """Compute one trial's sums (parts, 6), given the study's model offsets."""
    tracking_errors = compute_residuals(samples, model.offsets)
    within_errors = compute_residuals(samples, samples["trial_offsets"])
    sample_counts = (~np.isnan(tracking_errors)).sum(axis=0)
    deviations = samples["trial_offsets"] - model.offsets
    # The second term is this trial's influence on the offset's size. It sums to zero over the study, and gives
    # the jackknife over subjects the variation from which it computes the confidence interval.
    offset_sizes = vector_norm(model.offsets) + model.trial_weights * fill_nan(
        vector_dot(deviations, normalize_vectors(model.offsets))
    )
    columns = [
        fill_nan(offset_sizes),
        ~np.isnan(offset_sizes),
        np.nansum(tracking_errors, axis=0),
        fill_nan(vector_norm(deviations)) * sample_counts,
        np.nansum(within_errors, axis=0),
        sample_counts,
    ]
    return samples["part_matrix"] @ np.column_stack(columns)


def build_offset_tally(pair: Pair) -> Sums:
    """Build the tally of ``STATS`` for one trial."""
    samples = collect_samples(pair, pair.names) | {"part_matrix": build_part_matrix(pair)}
    return Sums(
        STATS, pair.parts, np.zeros((len(pair.parts), 6)), _reduce_sums, samples=samples, finalize=_finalize_sums
    )
