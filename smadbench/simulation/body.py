"""A person's dimensions, and the inverse kinematics that give the joints from the pelvis, the feet and the wrists.

The world has z up. Vectors in a body frame are (forward, left, up). Lengths are in metres.
"""

from dataclasses import dataclass

import numpy as np

from smadbench.io.kinematics import apply_axis_rotations
from smadbench.numerics.arrays import Floats, normalize_vectors, reject_direction, vector_norm

SIDE_SIGNS = {"left": 1, "right": -1}
NOMINAL_HEIGHT_M = 1.7  # fixed sizes in the simulator are for this height
_HEIGHT_RANGE_M = (1.52, 1.92)
_PROPORTIONS = {  # as fractions of the height
    "thigh_length": 0.242,
    "shank_length": 0.240,
    "upper_arm_length": 0.172,
    "forearm_length": 0.148,
    "trunk_length": 0.288,
    "hip_width": 0.102,
    "shoulder_width": 0.205,
}
_PROPORTION_RELATIVE_SD = 0.03
_HAND_PROPORTION = 0.045
_TRUNK_JOINT_HEIGHTS = {"pelvis": 0, "spine": 0.45, "neck": 1.08, "head": 1.45}  # in trunk lengths
_FOOT_MARKER_OFFSET = np.array([0, 0, 0.025])  # from the sole
_KNEE_DIRECTION = [1, 0, 0.3]
# Past this fraction of a limb's length, its extension saturates smoothly, so that the joint never locks.
_SOFT_EXTENSION_START = 0.985
_SOFT_EXTENSION_RANGE = 0.0145


@dataclass(frozen=True, kw_only=True)
class Person:
    """Body dimensions in metres."""

    height: float
    thigh_length: float
    shank_length: float
    upper_arm_length: float
    forearm_length: float
    trunk_length: float
    hip_width: float
    shoulder_width: float

    @classmethod
    def generate_random(cls, rng: np.random.Generator) -> Person:
        """Generate an adult whose proportions vary by a few percent."""
        height = rng.uniform(*_HEIGHT_RANGE_M)
        variation = rng.normal(1, _PROPORTION_RELATIVE_SD, len(_PROPORTIONS))
        proportions = np.array(list(_PROPORTIONS.values())) * variation
        return cls(height=height, **dict(zip(_PROPORTIONS, height * proportions)))

    @property
    def leg_length(self) -> float:
        """The length from hip to ankle."""
        return self.thigh_length + self.shank_length

    @property
    def arm_length(self) -> float:
        """The length from shoulder to wrist."""
        return self.upper_arm_length + self.forearm_length

    @property
    def ankle_offset(self) -> Floats:
        """The ankle (3,), relative to the heel's contact point."""
        return self.height * np.array([0.035, 0, 0.042])

    @property
    def toe_offset(self) -> Floats:
        """The ball of the foot (3,), relative to the heel's contact point."""
        return self.height * np.array([0.118, 0, 0])

    @property
    def hip_height(self) -> float:
        """The height of the hips when standing with slightly flexed knees."""
        return 0.993 * self.leg_length + float(self.ankle_offset[2])


@dataclass
class Foot:
    """The pose of a foot at T times."""

    position: Floats  # (T, 3), of the heel's contact point before the pitch is applied
    heading: Floats  # (T,), degrees
    pitch: Floats  # (T,), degrees; positive with the toes up


@dataclass
class Posture:
    """The targets that a movement sets at T times. ``feet`` and ``wrists`` are by side."""

    pelvis: Floats  # (T, 3)
    heading: Floats  # (T,), degrees
    lean: Floats  # (T,), degrees forward
    feet: dict[str, Foot]
    wrists: dict[str, Floats]  # (T, 3) from the shoulder: forward, outward and up, in arm lengths
    elbow_direction: tuple[float, float, float] = (-0.6, 0.35, -0.8)  # forward, outward and up


def _build_rotations(heading: Floats, forward_tilt: Floats | None = None) -> Floats:
    """Return rotations (T, 3, 3) by ``heading`` about the vertical and then by ``forward_tilt``, in degrees."""
    if forward_tilt is None:
        forward_tilt = np.zeros_like(heading)
    identity = np.repeat(np.eye(3)[:, :, None], len(heading), axis=2)
    return apply_axis_rotations(identity, [("z", heading), ("y", forward_tilt)]).transpose(2, 0, 1)


def _rotate_vectors(rotations: Floats, vectors: Floats | list[float]) -> Floats:
    return (rotations @ np.asarray(vectors)[..., None])[..., 0]


def _solve_two_bone_chain(
    root: Floats, target: Floats, proximal_length: float, distal_length: float, bend_direction: Floats
) -> tuple[Floats, Floats]:
    """Return the middle and the end joint (T, 3) of two bones that extend from ``root`` toward ``target``."""
    axis = normalize_vectors(target - root)
    total_length = proximal_length + distal_length
    extension = vector_norm(target - root)[:, None] / total_length
    saturation = np.tanh((extension - _SOFT_EXTENSION_START) / _SOFT_EXTENSION_RANGE)
    soft_extension = _SOFT_EXTENSION_START + _SOFT_EXTENSION_RANGE * saturation
    distance = total_length * np.where(extension < _SOFT_EXTENSION_START, extension, soft_extension)
    axial_offset = (distance**2 + proximal_length**2 - distal_length**2) / (2 * distance)  # law of cosines
    radial_offset = np.sqrt(np.maximum(proximal_length**2 - axial_offset**2, 0))
    radial_direction = normalize_vectors(reject_direction(bend_direction, axis))
    return root + axial_offset * axis + radial_offset * radial_direction, root + distance * axis


def _solve_leg(person: Person, posture: Posture, side: str, pelvis_rotation: Floats) -> dict[str, Floats]:
    """Return the joints (T, 3) of one leg, by part."""
    foot = posture.feet[side]
    foot_rotation = _build_rotations(foot.heading, -foot.pitch)
    pivot = np.where(foot.pitch[:, None] < 0, person.toe_offset, 0)  # the foot rolls over its heel, then its ball
    pivot_position = foot.position + _rotate_vectors(_build_rotations(foot.heading), pivot)
    ankle_target = pivot_position + _rotate_vectors(foot_rotation, person.ankle_offset - pivot)
    hip = posture.pelvis + _rotate_vectors(pelvis_rotation, [0, SIDE_SIGNS[side] * person.hip_width / 2, 0])
    knee_direction = _rotate_vectors(pelvis_rotation, _KNEE_DIRECTION)
    knee, ankle = _solve_two_bone_chain(hip, ankle_target, person.thigh_length, person.shank_length, knee_direction)
    heel = ankle + _rotate_vectors(foot_rotation, _FOOT_MARKER_OFFSET - person.ankle_offset)
    toe = ankle + _rotate_vectors(foot_rotation, person.toe_offset + _FOOT_MARKER_OFFSET - person.ankle_offset)
    return {"hip": hip, "knee": knee, "ankle": ankle, "heel": heel, "foot": toe}


def _solve_arm(person: Person, posture: Posture, side: str, trunk_rotation: Floats) -> dict[str, Floats]:
    """Return the joints (T, 3) of one arm, by part."""
    sign = SIDE_SIGNS[side]
    outward_to_left = [1, sign, 1]
    shoulder_offset = [0, sign * person.shoulder_width / 2, person.trunk_length]
    shoulder = posture.pelvis + _rotate_vectors(trunk_rotation, shoulder_offset)
    wrist_offset = person.arm_length * posture.wrists[side] * outward_to_left
    wrist_target = shoulder + _rotate_vectors(trunk_rotation, wrist_offset)
    elbow_direction = _rotate_vectors(trunk_rotation, np.asarray(posture.elbow_direction, float) * outward_to_left)
    elbow, wrist = _solve_two_bone_chain(
        shoulder, wrist_target, person.upper_arm_length, person.forearm_length, elbow_direction
    )
    hand = wrist + _HAND_PROPORTION * person.height * normalize_vectors(wrist - elbow)
    return {"shoulder": shoulder, "elbow": elbow, "wrist": wrist, "hand": hand}


def solve_joints(person: Person, posture: Posture) -> dict[str, Floats]:
    """Compute the joints of ``person`` in ``posture``, with exact bone lengths.

    Returns
    -------
    dict
        World positions (T, 3) in metres, by canonical joint name.
    """
    pelvis_rotation = _build_rotations(posture.heading)
    trunk_rotation = _build_rotations(posture.heading, posture.lean)
    joints: dict[str, Floats] = {
        name: posture.pelvis + _rotate_vectors(trunk_rotation, [0, 0, height * person.trunk_length])
        for name, height in _TRUNK_JOINT_HEIGHTS.items()
    }
    for side in SIDE_SIGNS:
        parts = _solve_leg(person, posture, side, pelvis_rotation) | _solve_arm(person, posture, side, trunk_rotation)
        joints |= {f"{side}_{part}": track for part, track in parts.items()}
    return joints


def interpolate_cosine(x: Floats, knots: Floats | list[float], values: Floats | list[float]) -> Floats:
    """Interpolate ``values`` at increasing ``knots`` to ``x``, with zero slope at each knot."""
    knot_indices = np.arange(len(knots))
    position = np.interp(x, knots, knot_indices)
    segment = np.floor(position)
    return np.interp(segment + (1 - np.cos(np.pi * (position - segment))) / 2, knot_indices, values)
