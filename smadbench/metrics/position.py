"""Joint position errors. The definitions follow VideoPose3D, VIBE and MMPose."""

from collections.abc import Iterator

import numpy as np

from smadbench.anatomy import root
from smadbench.metrics import offsets
from smadbench.motion import INFERRED_CONFIDENCE
from smadbench.numerics.arrays import (
    Floats,
    apply_blockwise,
    divide_or_nan,
    fill_nan,
    is_present,
    nan_median,
    select_spaced_indices,
    take_columns,
    vector_dot,
    vector_norm,
)
from smadbench.numerics.clock import GAP_RATIO
from smadbench.numerics.rigid import compute_procrustes_errors
from smadbench.pair import NO_TRAJECTORY, POSE_ONLY, Pair
from smadbench.tally import Skipped, Stat, Tally, share, size

ABSOLUTE_STATS = (size("mpjpe"), share("pck"), share("auc"))
ROOT_RELATIVE_STATS = (size("root_mpjpe"), share("root_pck"), share("root_auc"))
TRACKING_STATE_STATS = (size("mpjpe_tracked"), size("mpjpe_inferred"))
BIAS_STATS = tuple(Stat(f"bias_{axis}", "mm") for axis in ("forward", "left", "up"))
N_MPJPE = size("n_mpjpe")
PA_MPJPE = size("pa_mpjpe")
VELOCITY_ERROR = size("velocity_error", "mm/s")
ACCELERATION_ERROR = size("acceleration_error", "mm/s²")
AMPLITUDE_RATIO = Stat("amplitude_ratio", "")

_PCK_THRESHOLD_MM = 150
_AUC_STEP_MM = 5
_AUC_THRESHOLD_COUNT = _PCK_THRESHOLD_MM // _AUC_STEP_MM + 1  # including 0 mm
_MIN_MOVEMENT_MM = 10  # RMS; the amplitude ratio of a joint that moves less is noise
_MAX_ORIGIN_FRAMES = 99  # the origin only prevents cancellation, so a coarse median suffices
_BLOCK_FRAMES = 1024  # a block of this size stays in the CPU cache


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's tallies."""
    if pair.absolute:
        yield from _measure_accuracy(pair, pair.distances, ABSOLUTE_STATS)
        yield from _measure_by_tracking_state(pair)
        yield from _measure_in_body_frame(pair)
        yield from _measure_derivatives(pair)
        yield _measure_amplitude_ratio(pair)
    else:
        stats = (
            *ABSOLUTE_STATS,
            *TRACKING_STATE_STATS,
            *offsets.STATS,
            *BIAS_STATS,
            VELOCITY_ERROR,
            ACCELERATION_ERROR,
            AMPLITUDE_RATIO,
        )
        yield Skipped(stats, POSE_ONLY if pair.pose_only else NO_TRAJECTORY)
    yield from _measure_root_relative(pair)
    yield pair.mean(PA_MPJPE, pair.once(compute_pose_distances), "not among three or more pooled joints")
    expected_counts = np.full(len(pair.names), float(len(pair.times) + pair.lost))
    yield pair.ratio(share("coverage"), 100.0 * (~np.isnan(pair.distances)).sum(axis=0), expected_counts)
    yield pair.ratio(share("availability"), 100.0 * is_present(pair.measured).sum(axis=0), expected_counts)


def _measure_accuracy(pair: Pair, distances: Floats, stats: tuple[Stat, Stat, Stat]) -> Iterator[Tally]:
    """Yield MPJPE, PCK (errors strictly below 150 mm) and AUC (the mean PCK at 0, 5, ..., 150 mm)."""
    mpjpe, pck, auc = stats
    thresholds_above = np.maximum(_PCK_THRESHOLD_MM / _AUC_STEP_MM - np.floor(distances / _AUC_STEP_MM), 0)
    yield pair.mean(mpjpe, distances)
    yield pair.mean(pck, 100 * np.minimum(thresholds_above, 1))
    yield pair.mean(auc, thresholds_above * (100 / _AUC_THRESHOLD_COUNT))


def _measure_by_tracking_state(pair: Pair) -> Iterator[Tally]:
    """Yield the MPJPE of the tracked samples and of the inferred samples."""
    if pair.confidence is None:
        yield Skipped(TRACKING_STATE_STATS, "the source gives no tracking states or confidences")
        return
    for stat, mask in zip(
        TRACKING_STATE_STATS, (pair.confidence > INFERRED_CONFIDENCE, pair.confidence <= INFERRED_CONFIDENCE)
    ):
        yield pair.mean(stat, np.where(mask, pair.distances, np.nan), "no such samples")


def _compute_roots(pair: Pair) -> tuple[Floats, Floats] | None:
    """Compute the root (T, 3) of the source and of the reference; None if the common joints define none."""
    source_root = root(dict(zip(pair.names, pair.measured.swapaxes(0, 1))))
    reference_root = root(dict(zip(pair.names, pair.truth.swapaxes(0, 1))))
    return None if source_root is None or reference_root is None else (source_root, reference_root)


def compute_root_distances(pair: Pair) -> Floats | None:
    """Compute the distances (T, J) in mm after subtracting each system's root; None without a root or a heading."""
    roots = pair.once(_compute_roots)
    if roots is None or pair.pose_only:
        return None
    source_root, reference_root = roots
    root_errors = 1000 * (source_root - reference_root)[:, None]
    # Rounding keeps a distance that equals a PCK threshold from falling below it.
    return apply_blockwise(lambda errors, shifts: vector_norm(errors - shifts).round(9), pair.errors, root_errors)


def _select_pooled_positions(pair: Pair) -> list[Floats]:
    """Select the pooled joints (T, P, 3) of the source and of the reference."""
    return [take_columns(positions, pair.columns(pair.pooled)) for positions in (pair.measured, pair.truth)]


def _expand_to_all_joints(pair: Pair, distances_m: Floats) -> Floats:
    """Convert the pooled joints' distances (T, P) in metres to (T, J) in mm, with NaN for the other joints."""
    if pair.pooled == pair.names:
        return 1000 * distances_m
    distances = np.full(pair.distances.shape, np.nan)
    distances[:, pair.columns(pair.pooled)] = 1000 * distances_m
    return distances


def compute_pose_distances(pair: Pair) -> Floats:
    """Compute the distances (T, J) in mm after Procrustes alignment of each frame; NaN for unpooled joints."""
    return _expand_to_all_joints(pair, compute_procrustes_errors(*pair.once(_select_pooled_positions)))


def _compute_scaled_distances(source: Floats, reference: Floats, source_root: Floats, reference_root: Floats) -> Floats:
    """Compute root-relative distances (T, P) after scaling each frame of ``source`` by least squares."""
    source = source - source_root[:, None]
    reference = reference - reference_root[:, None]
    products = vector_dot(source, reference)
    source_squares = np.where(np.isnan(products), 0, vector_dot(source, source))
    scales = divide_or_nan(np.nansum(products, axis=1), source_squares.sum(axis=1))
    return vector_norm(source * scales[:, None, None] - reference)


def _measure_root_relative(pair: Pair) -> Iterator[Tally]:
    """Yield the root-relative accuracy and N-MPJPE."""
    roots = pair.once(_compute_roots)
    distances = pair.once(compute_root_distances)
    if roots is None or distances is None:
        reason = POSE_ONLY if pair.pose_only else "the recordings share no hips to take as the root"
        yield Skipped((*ROOT_RELATIVE_STATS, N_MPJPE), reason)
        return
    yield from _measure_accuracy(pair, distances, ROOT_RELATIVE_STATS)
    scaled_distances = apply_blockwise(_compute_scaled_distances, *pair.once(_select_pooled_positions), *roots)
    yield pair.mean(N_MPJPE, _expand_to_all_joints(pair, scaled_distances), "not among the pooled joints")


def _measure_in_body_frame(pair: Pair) -> Iterator[Tally]:
    """Yield the decomposition into model offset and tracking error, and the bias along each body axis."""
    if pair.axes is None:
        reason = "the reference lacks the hips and shoulders that span the body's frame"
        yield Skipped((*offsets.STATS, *BIAS_STATS), reason)
        return
    yield offsets.build_offset_tally(pair)
    errors = pair.once(offsets.compute_body_errors).errors
    counts = is_present(errors).sum(axis=0).astype(float)
    for stat, totals in zip(BIAS_STATS, np.nansum(errors, axis=0, dtype=float).T):
        yield pair.ratio(stat, totals, counts)


def _compute_accelerations(
    previous: Floats, current: Floats, following: Floats, rates_before: Floats, rates_after: Floats
) -> Floats:
    """Compute the norm (T, J) of the second derivative from three frames (T, J, 3) at uneven intervals."""
    velocity_changes = (following - current) * rates_after - (current - previous) * rates_before
    return vector_norm(velocity_changes) * (2 / (1 / rates_before + 1 / rates_after))[:, 0]


def _measure_derivatives(pair: Pair) -> Iterator[Tally]:
    """Yield the velocity and acceleration errors. No finite difference spans a lost frame."""
    if pair.source.provenance.clock == "unknown":
        yield Skipped((VELOCITY_ERROR, ACCELERATION_ERROR), "the recordings state no rate")
        return
    intervals = np.diff(pair.times)
    intervals[intervals > GAP_RATIO * pair.source.step] = np.nan
    rates = (1 / intervals)[:, None, None]
    errors = pair.errors
    displacements = apply_blockwise(lambda before, after: vector_norm(after - before), errors[:-1], errors[1:])
    yield pair.mean(VELOCITY_ERROR, displacements * rates[:, 0])
    accelerations = apply_blockwise(
        _compute_accelerations, errors[:-2], errors[1:-1], errors[2:], rates[:-1], rates[1:]
    )
    yield pair.mean(ACCELERATION_ERROR, accelerations)


def _measure_amplitude_ratio(pair: Pair) -> Tally:
    """Regress the source's movement on the reference's. Unlike a ratio of SDs, the slope is not inflated by noise."""
    is_valid = ~np.isnan(pair.distances)
    counts = is_valid.sum(axis=0)
    origin = fill_nan(nan_median(pair.truth[select_spaced_indices(len(is_valid), _MAX_ORIGIN_FRAMES)]))
    position_sums, error_sums, square_sums, product_sums = np.zeros((4, *pair.truth.shape[1:]))
    for start in range(0, len(pair.times), _BLOCK_FRAMES):
        rows = slice(start, start + _BLOCK_FRAMES)
        errors = fill_nan(pair.errors[rows])
        positions = np.where(is_valid[rows, :, None], 1000 * (pair.truth[rows] - origin), 0)
        position_sums += positions.sum(axis=0)
        error_sums += errors.sum(axis=0)
        square_sums += (positions * positions).sum(axis=0)
        product_sums += (positions * errors).sum(axis=0)
    divisors = np.maximum(counts, 1)[:, None]
    centred_squares = (square_sums - position_sums * position_sums / divisors).sum(axis=1)
    centred_products = (product_sums - position_sums * error_sums / divisors).sum(axis=1)
    is_moving = centred_squares > _MIN_MOVEMENT_MM**2 * counts
    # The source is the reference plus the error, so its slope is 1 plus the error's slope.
    numerators = np.where(is_moving, centred_squares + centred_products, 0)
    return pair.ratio(AMPLITUDE_RATIO, numerators, np.where(is_moving, centred_squares, 0), "the joint hardly moves")
