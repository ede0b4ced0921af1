"""Refines offset, drift and transform by robust Gauss-Newton steps.

Each joint may have a constant offset from its counterpart in the body's frame. The offsets are free as far as time is
concerned, so that they cannot pass for a lag. For the transform they are shrunk toward zero: what a rigid transform
can explain belongs to the transform.

A *tolerant* fit, which finds the time map and the convention, also has a free scale and a free, slowly varying error of
the body's path. Scores come from a fit without them.
"""

from dataclasses import dataclass, replace
from enum import Flag, auto
from functools import cached_property

import numpy as np

from smadbench.alignment.problem import Fit, Problem
from smadbench.numerics.arrays import Bools, Floats, Ints, fill_nan, is_present, nan_mean, nan_median, vector_norm
from smadbench.numerics.rigid import build_rotation, fit_rigid

OFFSET_WEIGHT = 0.5  # what a joint's constant offset costs the transform, against 1 for tracking error
MAX_SCALE_ERROR = 0.25  # of the movement's amplitude; a larger error stays in the residual
MAX_TIME_STEP_S = 0.1  # in one iteration; the linearisation holds no further
KNOT_SPACING_S = 1.0  # of the piecewise linear path error: about a stride, so that it cannot absorb a lag
MIN_FRAMES_PER_KNOT = 8
MAX_KNOTS = 32
ERROR_BLOCKS = 16  # intervals of a trial whose errors are taken as independent

# The columns of the linear system: the parameters, then the errors.
_ROTATION = slice(0, 3)
_TRANSLATION = slice(3, 6)
_LAG = 6
_STRETCH = 7  # the lag at the last frame minus the lag at the middle
_TIME = slice(6, 8)
_SCALE = 8
_ERROR = 9
_PARAMETERS = slice(0, _ERROR)


class Free(Flag):
    """The parameters that a refinement may change."""

    TRANSFORM = auto()
    OFFSET = auto()
    DRIFT = auto()
    SYSTEMATIC_ERRORS = auto()  # the scale and the path error of a tolerant fit
    TIMING = TRANSFORM | OFFSET | SYSTEMATIC_ERRORS


@dataclass(frozen=True)
class Refined:
    """A fit, and its errors in some of the source's frames."""

    fit: Fit
    rows: Ints  # (N) indices of the source's frames
    errors: Floats  # (N, J, 3) metres in the body's frame, with the model offsets, without a fitted path error
    residuals: Floats  # (N, J, 3) the same without a fitted scale error
    reference: Floats  # (N, J, 3) the reference's positions
    offset_error: float = float("inf")  # standard error in seconds
    drift_error: float = float("inf")

    @cached_property
    def distances(self) -> Floats:
        """The residuals' norms (N, J) in metres, after each joint's constant offset is subtracted."""
        return vector_norm(self.residuals - nan_median(self.residuals))


class _PathModel:
    """A piecewise linear error, in the reference's axes, that all joints have in common."""

    def __init__(self, times: Floats) -> None:
        interval_count = min(round(np.ptp(times) / KNOT_SPACING_S), len(times) // MIN_FRAMES_PER_KNOT, MAX_KNOTS)
        knot_positions = np.interp(times, times[[0, -1]], [0, max(interval_count, 1)])
        self.basis = (1 - abs(knot_positions[:, None] - np.arange(max(interval_count, 1) + 1))).clip(0)

    def fit_values(self, frame_means: Floats, frame_weights: Floats, axes: Floats) -> Floats:
        """Fit the model's least-squares fit to ``frame_means`` (N, 3, P), both in the body's ``axes`` (N, 3, 3)."""
        weighted = self.basis.T * frame_weights
        normal = weighted @ self.basis
        normal += (1e-9 * normal.max() + 1e-300) * np.eye(len(normal))
        in_reference_axes = (axes.swapaxes(1, 2) @ frame_means).reshape(len(axes), -1)
        fitted = self.basis @ np.linalg.solve(normal, weighted @ in_reference_axes)
        return axes @ fitted.reshape(frame_means.shape)


@dataclass(frozen=True)
class _Step:
    """The solution of one linearised, weighted system."""

    change: Floats  # (9) of the parameters; the scale error itself rather than its change
    offsets: Floats  # (J, 3) the joints' offsets after the step
    path_error: Floats | float  # (N, 1, 3) after the step
    system: Floats  # (J, N, 3, 10) centred and weighted
    covariance: Floats  # (9, 9) the inverse of the normal matrix

    def estimate_time_errors(self) -> Floats:
        """Estimate the standard errors (2,) of lag and stretch in seconds, by blocks, as errors are correlated."""
        joint_count, frame_count = self.system.shape[:2]
        rows = self.system.reshape(-1, _ERROR + 1)
        influence = (rows[:, _PARAMETERS] @ self.covariance[:, _TIME]) * (rows @ np.append(self.change, 1.0))[:, None]
        by_frame = influence.reshape(joint_count, frame_count, 3, 2).sum(axis=0).sum(axis=1)
        by_block = np.add.reduceat(by_frame, np.arange(ERROR_BLOCKS) * frame_count // ERROR_BLOCKS)
        return 1.5 * np.sqrt((by_block**2).sum(axis=0))  # reweighting overstates the curvature by half


def _estimate_inlier_scale(distances: Floats) -> Floats:
    """Estimate a bound (J,) on each joint's inliers, even if over half of ``distances`` (N, J) are outliers."""
    ordered = np.sort(distances, axis=0)
    quantile = ordered[((~np.isnan(distances)).sum(axis=0) * 0.35).astype(int), np.arange(distances.shape[1])]
    return np.maximum(3.5 * np.fmax(quantile, nan_median(quantile)), 1e-6)


def _initialize_transform(source: Floats, reference: Floats, *, from_pose: bool) -> tuple[Floats, Floats]:
    """Fit a robust rigid transform between positions (N, J, 3). With ``from_pose``, the path sets no rotation."""
    is_valid = is_present(source) & is_present(reference)
    source_points = source[is_valid]
    reference_points = reference[is_valid]
    weights = 1 / (
        1 + (vector_norm(source_points - nan_median(source_points)) / 10) ** 4
    )  # a joint can be kilometres away
    source_pose = source_points
    reference_pose = reference_points
    if from_pose:
        grid = np.zeros(is_valid.shape)
        grid[is_valid] = weights
        grid /= grid.sum(axis=1, keepdims=True) + 1e-300
        source_pose = (source - grid[:, None] @ fill_nan(source))[is_valid]
        reference_pose = (reference - grid[:, None] @ fill_nan(reference))[is_valid]
    for _ in range(3):
        rotation, translation = fit_rigid(source_pose, reference_pose, weights)
        distances = vector_norm(source_pose @ rotation.T + translation - reference_pose)
        weights = 1 / (1 + (distances / (np.median(distances) + 1e-6)) ** 2)
    if from_pose:
        translation = nan_median(reference_points - source_points @ rotation.T)
    return rotation, translation


def _build_system(arms: Floats, axes: Floats, velocity: Floats, lever: Floats, errors: Floats) -> Floats:
    """Build the Jacobian of the errors and the errors themselves, (J, N, 3, 10), with the scale's column left unset.

    ``arms`` (N, J, 3) are the source's positions relative to the pivot of the rotation, ``velocity`` (N, J, 3) is
    the reference's in the body's frame, and ``lever`` (N) runs from about -1 to 1 over the frames.
    """
    system = np.empty((arms.shape[1], len(arms), 3, _ERROR + 1))
    arms = arms.swapaxes(0, 1)[:, :, None]
    for axis in range(3):
        system[..., axis] = arms[..., axis - 2] * axes[..., axis - 1] - arms[..., axis - 1] * axes[..., axis - 2]
    system[..., _TRANSLATION] = axes
    system[..., _LAG] = -velocity.swapaxes(0, 1)
    system[..., _STRETCH] = system[..., _LAG] * lever[:, None]
    system[..., _ERROR] = errors.swapaxes(0, 1)
    return system


def _solve_step(system: Floats, weights: Floats, is_free: Bools, path: _PathModel | None, axes: Floats) -> _Step:
    """Solve ``system`` (J, N, 3, 10), which is overwritten, with ``weights`` (N, J) for the parameters ``is_free``."""
    joint_count, frame_count, _, column_count = system.shape
    joint_weights = weights.sum(axis=0) + 1e-300
    flat = system.reshape(joint_count, frame_count, -1)
    joint_means = ((weights / joint_weights).T[:, None] @ flat).reshape(joint_count, 3, column_count)
    system -= joint_means[:, None]
    if path:
        frame_weights = weights.sum(axis=1) + 1e-300
        frame_means = (weights / frame_weights[:, None])[:, None] @ flat.swapaxes(0, 1)
        path_columns = path.fit_values(frame_means.reshape(frame_count, 3, column_count), frame_weights, axes)
        system -= path_columns
    system *= np.sqrt(weights.T)[..., None, None]
    rows = system.reshape(-1, column_count)
    normal = rows.T @ rows
    # One joint that is defined differently should not drag the others: its cost grows only linearly.
    offset_sizes = vector_norm(joint_means[..., _ERROR]) + 1e-9
    typical_size = np.median(offset_sizes[joint_weights > 1e-9])
    costs = OFFSET_WEIGHT * joint_weights * np.minimum(1, typical_size / offset_sizes)
    static = (joint_means * np.sqrt(costs)[:, None, None]).reshape(-1, column_count)
    static[:, _LAG:_ERROR] = 0
    normal += static.T @ static
    block = np.ix_(is_free, is_free)
    covariance = np.zeros((_ERROR, _ERROR))
    covariance[block] = np.linalg.pinv(normal[_PARAMETERS, _PARAMETERS][block], rcond=1e-9, hermitian=True)
    change = -covariance @ normal[_PARAMETERS, _ERROR]
    change[_TIME] = change[_TIME].clip(-MAX_TIME_STEP_S, MAX_TIME_STEP_S)
    change[_SCALE] = change[_SCALE].clip(-MAX_SCALE_ERROR, MAX_SCALE_ERROR)
    solution = np.append(change, 1.0)
    path_error = (path_columns @ solution)[:, None] if path else 0.0
    return _Step(change, joint_means @ solution, path_error, system, covariance)


class _Refinement:
    """The state of the iteration on fixed source frames."""

    def __init__(self, problem: Problem, fit: Fit, rows: Ints, free: Free) -> None:
        self.problem = problem
        self.fit = fit
        self.free = free
        self.times = problem.source.times[rows]
        self.source = problem.undo_convention(problem.source.positions[rows], fit.convention)
        self.midpoint = float(self.times.mean())
        self.radius = max(float(np.ptp(self.times)) / 2, 1e-9)
        self.lever = (self.times - self.midpoint) / self.radius
        self.lag = fit.get_lag(self.midpoint)
        self.stretch = fit.drift * self.radius
        self.rotation = fit.rotation
        self.translation = fit.translation
        is_tolerant = Free.SYSTEMATIC_ERRORS in free
        self.is_free = np.array(
            [problem.rigid and Free.TRANSFORM in free] * 6 + [Free.OFFSET in free, Free.DRIFT in free, is_tolerant]
        )
        self.path = _PathModel(self.times) if is_tolerant and problem.is_articulated else None
        self.step: _Step | None = None
        self.linearized_at = np.full(len(rows), np.inf)
        self.velocity = np.zeros_like(self.source)
        self.movement = np.zeros_like(self.source)

    def sample_reference(self) -> bool:
        """Interpolate the reference under the current time map. Return whether it has any sample of the source."""
        reference = self.problem.reference
        times = self.times + self.lag + self.stretch * self.lever
        self.reference = reference.interpolate_positions(times)
        self.is_valid = is_present(self.source) & is_present(self.reference)
        half_width = max(reference.step, 1 / 60)  # of the central difference, in seconds
        if abs(times - self.linearized_at).max() > half_width / 2:
            self.linearized_at = times
            self.axes = self.problem.get_axes(times)
            self.to_body = np.ascontiguousarray(self.axes.swapaxes(1, 2))
            if Free.OFFSET in self.free:
                difference = reference.interpolate_positions(times + half_width) - reference.interpolate_positions(
                    times - half_width
                )
                self.velocity = fill_nan(difference) @ self.to_body / (2 * half_width)
            if Free.SYSTEMATIC_ERRORS in self.free:
                origin = nan_mean(self.reference, axis=1)[:, None] if self.path else nan_mean(nan_mean(self.reference))
                self.movement = fill_nan(self.reference - origin) @ self.to_body
        return bool(self.is_valid.any())

    def compute_errors(self) -> None:
        """Update the errors (N, J, 3) in the body's frame, with and without the fitted systematic errors."""
        self.transformed = self.source @ self.rotation.T + self.translation
        self.raw_errors = (self.transformed - self.reference) @ self.to_body
        if self.step:
            self.errors = self.raw_errors - self.step.path_error
            self.residuals = self.errors + self.step.change[_SCALE] * self.movement
            return
        self.errors = self.raw_errors
        if self.path:
            frame_medians = nan_median((self.errors - nan_median(self.errors)).swapaxes(0, 1))
            path_error = self.path.fit_values(
                fill_nan(frame_medians)[..., None], 1.0 * is_present(frame_medians), self.axes
            )
            self.errors = self.errors - path_error.swapaxes(1, 2)
        self.residuals = self.errors

    def take_step(self) -> float:
        """Reweight, solve and update the parameters. Return the step's size relative to the inliers' scale."""
        distances = vector_norm(self.residuals - (self.step.offsets if self.step else nan_median(self.residuals)))
        variance = (
            _estimate_inlier_scale(distances) ** 2 + (0.02 * vector_norm(self.velocity)) ** 2
        )  # keep the fast joints
        weights = fill_nan(1 / (1 + distances**2 / variance) ** 2)
        pivot = self.is_valid.ravel() @ fill_nan(self.reference).reshape(-1, 3) / self.is_valid.sum()
        arms = fill_nan(self.transformed - pivot)
        system = _build_system(arms, self.axes, self.velocity, self.lever, fill_nan(self.raw_errors))
        system[..., _SCALE] = self.movement.swapaxes(0, 1)
        self.step = _solve_step(system, weights, self.is_free, self.path, self.axes)
        change = self.step.change
        rotation = build_rotation(change[_ROTATION])
        self.rotation = rotation @ self.rotation
        self.translation = rotation @ (self.translation - pivot) + pivot + change[_TRANSLATION]
        self.lag += change[_LAG]
        self.stretch += change[_STRETCH]
        tracked_changes = change[_TIME] if Free.OFFSET in self.free else change[:_SCALE]
        return float(abs(tracked_changes).max() / np.sqrt(np.nanmin(variance)))

    def build_result(self, rows: Ints) -> Refined:
        """Build the fit and its errors after the last step."""
        fit = replace(self.fit, rotation=self.rotation, translation=self.translation)
        offset_error = stretch_error = np.inf
        if Free.OFFSET in self.free:
            drift = self.stretch / self.radius
            fit = replace(fit, offset=self.lag - drift * self.midpoint, drift=drift)
            if self.step and len(rows) >= ERROR_BLOCKS:
                offset_error, stretch_error = self.step.estimate_time_errors()
        drift_error = stretch_error / self.radius
        return Refined(fit, rows, self.errors, self.residuals, self.reference, offset_error, drift_error)


def refine_fit(
    problem: Problem, fit: Fit, rows: Ints, free: Free, *, initialize: bool = False, max_steps: int = 30
) -> Refined | None:
    """Improve a fit on some of the source's frames.

    Parameters
    ----------
    problem
        The two recordings.
    fit
        The initial time map, convention and transform.
    rows
        (N) indices of the source's frames to fit on.
    free
        The parameters that may change. The transform never does if the problem is not rigid.
    initialize
        True if the transform of ``fit`` is unknown, and is first estimated in closed form.
    max_steps
        Of the iteration. With at most 10, its tolerance is coarser too.

    Returns
    -------
    Refined | None
        None if the reference has no sample in those frames.
    """
    if not len(rows):
        return None
    state = _Refinement(problem, fit, rows, free)
    if not state.sample_reference():
        return None
    if initialize and problem.rigid:
        from_pose = state.path is not None
        state.rotation, state.translation = _initialize_transform(state.source, state.reference, from_pose=from_pose)
    state.compute_errors()
    tolerance = 2e-3 if max_steps > 10 else 1e-2
    for _ in range(max_steps if state.is_free.any() else 0):
        step_size = state.take_step()
        if Free.OFFSET in free and not state.sample_reference():
            return None
        state.compute_errors()
        if step_size < tolerance:
            break
    return state.build_result(rows)
