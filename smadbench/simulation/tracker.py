"""A depth camera's skeletal tracker, with the errors that Obdržálek et al. 2012 describe."""

from dataclasses import dataclass

import numpy as np

from smadbench.anatomy import BONES, SIDES, Body, compute_body_axes
from smadbench.io.kinematics import apply_axis_rotations
from smadbench.motion import INFERRED_CONFIDENCE, Motion
from smadbench.numerics.arrays import (
    Bools,
    Floats,
    find_runs,
    normalize_vectors,
    reject_direction,
    vector_dot,
    vector_norm,
)
from smadbench.skeleton import Skeleton

FRAME_RATE_HZ = 30.0
_TIMESTAMP_JITTER_SD_S = 0.001
_DROPPED_FRAME_RATE = 0.01

# From a joint centre to the tracker's joint: forward, outward and up, in metres at the nominal body height.
MODEL_OFFSETS = {
    "hip": (0.03, -0.015, 0.085),
    "knee": (0.02, 0.005, 0.025),
    "ankle": (-0.02, 0.0, 0.03),
    "shoulder": (0.0, 0.005, -0.025),
    "elbow": (0.005, 0.015, 0.01),
    "wrist": (0.01, 0.0, 0.015),
    "pelvis": (0.03, 0.0, 0.15),
}

_SMOOTH_NOISE_SD_M = 0.007
_SMOOTH_NOISE_KNOT_FRAMES = 15
_WHITE_NOISE_SD_M = 0.004
_WHITE_NOISE_SCALES = [1.5, 1, 1]  # by world axis; x is the depth axis of the default mount
_OCCLUDED_NOISE_SCALE = 2
_MIN_OCCLUDER_DISTANCE_M = 0.06  # in front of the joint, along the line of sight
_INFERRED_NOISE_THRESHOLD = 0.3  # an occluded joint is inferred while unit smooth noise exceeds this

# A tracking failure displaces a joint and its descendants for several frames.
_FAILURE_RATE_SCALES = {"shoulder": 0.4, "elbow": 1, "wrist": 1, "knee": 1, "ankle": 1}
_VISIBLE_FAILURE_RATE = 0.003  # onsets per frame
_OCCLUDED_FAILURE_RATE = 0.05
_FAILURE_FRAME_RANGE = (3, 16)
_FAILURE_DISTANCE_RANGE_M = (0.1, 0.45)
_FAILURE_DETECTION_RATE = 0.55  # a detected failure is marked as inferred
_UNTRACKED_RATE = 0.1  # of the failed samples that are marked as inferred, these get confidence 0
_DEPENDENT_JOINTS = {
    **{parent: child for parent, child in BONES.values() if "hip" not in parent and "shoulder" not in parent},
    **{f"{side}_wrist": f"{side}_hand" for side in SIDES},
    **{f"{side}_ankle": f"{side}_foot" for side in SIDES},
}


@dataclass(frozen=True)
class SensorPose:
    """The transform ``world = rotation @ sensor + position``. The sensor has y up and z forward."""

    rotation: Floats  # (3, 3)
    position: Floats  # (3,), in metres

    @classmethod
    def generate_random(cls, rng: np.random.Generator) -> SensorPose:
        """Generate a pose about 3 m along the world's x axis, facing the origin."""
        nominal_rotation = np.array([[0.0, 0, -1], [-1, 0, 0], [0, 1, 0]])[..., None]
        tilts = [(axis, rng.uniform(-max_deg, max_deg, 1)) for axis, max_deg in (("y", 3), ("x", 8), ("z", 1))]
        position = np.array([3.0, 0, 0.9]) + rng.uniform(-0.1, 0.1, 3)
        return cls(apply_axis_rotations(nominal_rotation, tilts)[..., 0], position)


def generate_frame_times(start: float, end: float, rng: np.random.Generator) -> Floats:
    """Return frame times in seconds from ``start`` to ``end``, with jitter and dropped frames."""
    nominal_times = np.arange(start, end, 1 / FRAME_RATE_HZ)
    times = nominal_times + rng.normal(0, _TIMESTAMP_JITTER_SD_S, len(nominal_times))
    return times[rng.random(len(times)) > _DROPPED_FRAME_RATE]


def _detect_occlusion(body: Body, joint: str, sensor_position: Floats) -> Bools:
    """Return (T,) whether the trunk or the contralateral leg lies between a limb's ``joint`` and the sensor."""
    line_of_sight = normalize_vectors(body[joint] - sensor_position)
    other_side = "right" if joint.startswith("left") else "left"
    occluders = (
        ("pelvis", "neck", 0.15),
        (f"{other_side}_hip", f"{other_side}_knee", 0.09),
        (f"{other_side}_knee", f"{other_side}_ankle", 0.07),
    )
    is_occluded = np.zeros(len(line_of_sight), bool)
    for start, end, radius in occluders:
        for fraction in np.linspace(0, 1, 5):
            offset = body[start] + fraction * (body[end] - body[start]) - body[joint]
            is_in_front = vector_dot(offset, line_of_sight) < -_MIN_OCCLUDER_DISTANCE_M
            is_occluded |= is_in_front & (vector_norm(reject_direction(offset, line_of_sight)) < radius)
    return is_occluded


def _generate_smooth_noise(frame_count: int, rng: np.random.Generator) -> Floats:
    """Return (frame_count, 3) standard normal samples at knots, linearly interpolated."""
    knot_values = rng.normal(0, 1, (3, frame_count // _SMOOTH_NOISE_KNOT_FRAMES + 2))
    knot_positions = np.arange(frame_count) / _SMOOTH_NOISE_KNOT_FRAMES
    return np.column_stack([np.interp(knot_positions, np.arange(len(values)), values) for values in knot_values])


@dataclass
class _TrackedJoints:
    """The tracker's output in the world frame, to which errors are added in place."""

    names: list[str]
    positions: Floats  # (T, J, 3)
    is_failed: Bools  # (T, J)
    is_inferred: Bools  # (T, J)

    def add_noise(self, joint: str, model_offset: Floats, is_occluded: Bools, rng: np.random.Generator) -> None:
        """Add ``model_offset`` (T, 3) and noise to ``joint``, and mark some occluded samples as inferred."""
        frame_count = len(self.positions)
        column = self.names.index(joint)
        smooth_noise = _SMOOTH_NOISE_SD_M * _generate_smooth_noise(frame_count, rng)
        white_noise = rng.normal(0, _WHITE_NOISE_SD_M, (frame_count, 3)) * _WHITE_NOISE_SCALES
        noise_scale = np.where(is_occluded, _OCCLUDED_NOISE_SCALE, 1)[:, None]
        self.positions[:, column] += model_offset + (smooth_noise + white_noise) * noise_scale
        is_uncertain = _generate_smooth_noise(frame_count, rng)[:, 0] > _INFERRED_NOISE_THRESHOLD
        self.is_inferred[:, column] |= is_occluded & is_uncertain

    def add_failures(self, joint: str, onset_rates: Floats, rng: np.random.Generator) -> None:
        """Add tracking failures to ``joint`` and its dependent joints, with ``onset_rates`` (T,) per frame."""
        is_failing = np.zeros(len(onset_rates), bool)
        for start in np.flatnonzero(rng.random(len(onset_rates)) < onset_rates):
            is_failing[start : start + rng.integers(*_FAILURE_FRAME_RANGE)] = True
        columns = []
        affected_joint: str | None = joint
        while affected_joint in self.names:
            columns.append(self.names.index(affected_joint))
            affected_joint = _DEPENDENT_JOINTS.get(affected_joint)
        for start, stop in find_runs(is_failing):
            displacement = rng.uniform(*_FAILURE_DISTANCE_RANGE_M) * normalize_vectors(rng.normal(size=3))
            is_detected = rng.random() < _FAILURE_DETECTION_RATE
            self.positions[start:stop, columns] += displacement
            self.is_failed[start:stop, columns] = True
            self.is_inferred[start:stop, columns] |= is_detected


def _list_joint_names(skeleton: Skeleton) -> list[str]:
    """Return the canonical joint name of each point of ``skeleton``."""
    definitions = skeleton.resolve(skeleton.points, np.zeros((1, len(skeleton.points), 3)), {})
    names_by_column: dict[int, str] = {}
    for joint, (_, columns, _) in definitions.items():
        names_by_column.setdefault(columns[0], joint)
    return [names_by_column[column] for column in sorted(names_by_column)]


def simulate_tracking(
    times: Floats,
    body: Body,
    *,
    skeleton: Skeleton,
    sensor_pose: SensorPose,
    offset_scale: float,
    rng: np.random.Generator,
) -> tuple[Motion, Bools]:
    """Add a tracker's model offsets, noise and failures to true joint positions.

    Parameters
    ----------
    times
        (T,), in seconds.
    body
        The true world positions (T, 3) in metres, by joint.
    skeleton
        The J points that the tracker reports.
    sensor_pose
        The sensor's pose in the world.
    offset_scale
        Multiplies ``MODEL_OFFSETS``.
    rng
        The source of the errors.

    Returns
    -------
    motion
        Positions in the sensor's frame, rounded to millimetres, with confidences.
    is_failed
        (T, J), true for the samples that a tracking failure displaced.
    """
    body_axes = compute_body_axes(body)
    assert body_axes is not None
    names = _list_joint_names(skeleton)
    shape = (len(times), len(names))
    positions = np.stack([body[name] for name in names], axis=1)
    tracked = _TrackedJoints(names, positions, np.zeros(shape, bool), np.zeros(shape, bool))
    for joint in names:
        side, _, part = joint.rpartition("_")
        outward_to_left = [1, -1 if side == "right" else 1, 1]
        model_offset = offset_scale * np.array(MODEL_OFFSETS.get(part, (0, 0, 0))) * outward_to_left
        is_occluded = _detect_occlusion(body, joint, sensor_pose.position) if side else np.zeros(len(times), bool)
        tracked.add_noise(joint, model_offset @ body_axes, is_occluded, rng)
        if part in _FAILURE_RATE_SCALES:
            onset_rates = np.where(is_occluded, _OCCLUDED_FAILURE_RATE, _VISIBLE_FAILURE_RATE)
            tracked.add_failures(joint, onset_rates * _FAILURE_RATE_SCALES[part], rng)
    is_untracked = tracked.is_failed & (rng.random(shape) < _UNTRACKED_RATE)
    confidence = np.where(tracked.is_inferred, np.where(is_untracked, 0, INFERRED_CONFIDENCE), 1.0)
    sensor_positions = (tracked.positions - sensor_pose.position) @ sensor_pose.rotation
    return Motion(times, skeleton.points, sensor_positions.round(3), confidence, skeleton), tracked.is_failed
