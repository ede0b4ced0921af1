"""The six exercises of Obdržálek et al. 2012, with random variation between repetitions.

Each is a ``Movement``: a function of the person, the sample times (T,), the trial's duration in seconds, and a random
generator. The draws do not depend on the times, so one seed gives the same performance at any sample times.
"""

from collections.abc import Callable

import numpy as np

from smadbench.numerics.arrays import Floats
from smadbench.simulation.body import SIDE_SIGNS, Foot, Person, Posture, interpolate_cosine

type Movement = Callable[[Person, Floats, float, np.random.Generator], Posture]

LEAD_IN_S = 1.1  # before the movement starts; contains the clap
_LEAD_OUT_S = 0.2
_CLAP_TIME_S = 0.55
# Wrist positions: forward, outward and up from the shoulder, in arm lengths.
HANGING_WRIST = np.array([0.06, 0.1, -0.96])
_WRIST_ON_LAP = np.array([0.45, -0.05, -0.72])


def _generate_repetitions(
    times: Floats, duration_s: float, period_s: float, rng: np.random.Generator, side_count: int = 1
) -> Floats:
    """Return the excursion (side_count, T, 1), from 0 at rest to about 1, of repetitions that alternate sides."""
    active_s = duration_s - LEAD_IN_S - _LEAD_OUT_S
    repetition_count = max(int(active_s / (period_s * rng.uniform(0.92, 1.08))), side_count)
    relative_durations = rng.normal(1, 0.08, repetition_count)
    boundaries = LEAD_IN_S + np.append(0, relative_durations.cumsum()) / relative_durations.sum() * active_s
    amplitudes = rng.uniform(0.85, 1, repetition_count)
    excursions = np.zeros((side_count, len(times), 1))
    for index, (start, end, amplitude) in enumerate(zip(boundaries, boundaries[1:], amplitudes)):
        knots = start + (end - start) * np.array([0, rng.uniform(0.4, 0.48), 0.52, 0.95])
        excursions[index % side_count, :, 0] += interpolate_cosine(times, knots, [0, amplitude, amplitude, 0])
    return excursions


def _generate_standing(person: Person, times: Floats, rng: np.random.Generator) -> Posture:
    """Stand at the origin, facing +x, with a slight sway."""
    frame_count = len(times)
    angular_frequencies = rng.uniform(0.7, 1.6, 3)
    phases = rng.uniform(0, 6, 3)
    sway = 0.004 * np.sin(times[:, None] * angular_frequencies + phases) * [1, 1, 0.1]
    feet = {
        side: Foot(
            position=np.tile([-person.ankle_offset[0], sign * person.hip_width * 0.6, 0], (frame_count, 1)),
            heading=np.full(frame_count, 6.0 * sign),
            pitch=np.zeros(frame_count),
        )
        for side, sign in SIDE_SIGNS.items()
    }
    return Posture(
        pelvis=sway + np.array([0, 0, person.hip_height]),
        heading=np.zeros(frame_count),
        lean=1 + 200 * sway[:, 0],
        feet=feet,
        wrists={side: np.tile(HANGING_WRIST, (frame_count, 1)) for side in SIDE_SIGNS},
    )


def _compute_seat_offset(person: Person) -> Floats:
    """Return the displacement (3,) of the pelvis from standing to sitting."""
    return np.array([-0.82 * person.thigh_length, 0, -0.93 * person.thigh_length])


def _generate_sitting(person: Person, times: Floats, rng: np.random.Generator) -> Posture:
    """Sit with the hands on the lap."""
    posture = _generate_standing(person, times, rng)
    posture.pelvis += _compute_seat_offset(person)
    posture.wrists = {side: np.tile(_WRIST_ON_LAP, (len(times), 1)) for side in SIDE_SIGNS}
    return posture


def generate_knee_lift(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Sit, and raise the knees alternately."""
    posture = _generate_sitting(person, times, rng)
    excursions = _generate_repetitions(times, duration_s, period_s=1.9, rng=rng, side_count=2)
    for foot, excursion in zip(posture.feet.values(), excursions):
        foot.position += excursion * [0.02, 0, rng.uniform(0.5, 0.65) * person.thigh_length]
        posture.lean -= 5 * excursion[:, 0]
    return posture


def generate_cops_and_robbers(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Sit with the elbows raised, and rotate the forearms from horizontal to vertical."""
    posture = _generate_sitting(person, times, rng)
    posture.elbow_direction = (0.1, 0.52, -0.04)
    nominal_angle = np.pi / 2 * _generate_repetitions(times, duration_s, period_s=1.9, rng=rng)[0]
    for side in SIDE_SIGNS:
        angle = nominal_angle * rng.uniform(0.92, 1.05)
        posture.wrists[side] = np.hstack([0.1 + 0.46 * np.cos(angle), np.full_like(angle, 0.52), 0.46 * np.sin(angle)])
    return posture


def generate_deep_breathing(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Sit, and move only the trunk."""
    posture = _generate_sitting(person, times, rng)
    posture.lean += 3 - 6 * _generate_repetitions(times, duration_s, period_s=3.5, rng=rng)[0, :, 0]
    return posture


def generate_pendulum_legs(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Stand with the hands on a chair, and abduct the legs alternately."""
    posture = _generate_standing(person, times, rng)
    excursions = _generate_repetitions(times, duration_s, period_s=1.8, rng=rng, side_count=2)
    for (side, sign), excursion in zip(SIDE_SIGNS.items(), excursions):
        angle = np.deg2rad(rng.uniform(24, 34)) * excursion
        displacement = np.hstack([np.zeros_like(angle), sign * np.sin(angle), 1 - np.cos(angle)])
        posture.feet[side].position += person.leg_length * displacement
        posture.pelvis += excursion * [0, -0.04 * sign, 0]
        posture.wrists[side] += [0.5, -0.05, 0.3]
    return posture


def generate_stand_ups(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Rise from a chair and sit down, with the arms crossed on the chest."""
    posture = _generate_standing(person, times, rng)
    excursion = _generate_repetitions(times, duration_s, period_s=2.3, rng=rng)[0]
    rise = np.minimum(excursion / 0.9, 1.0) ** 1.3  # 0 when seated, 1 when standing
    posture.pelvis += _compute_seat_offset(person) * np.hstack([(1 - rise) ** 1.6, np.zeros_like(rise), 1 - rise**1.3])
    posture.lean += rng.uniform(28, 40) * np.sin(np.pi * rise[:, 0] ** 0.7) ** 2
    for side, sign in SIDE_SIGNS.items():
        posture.wrists[side] = np.tile([0.3 + 0.04 * sign, -0.55, -0.2], (len(times), 1))
    return posture


def generate_line_tapping(person: Person, times: Floats, duration_s: float, rng: np.random.Generator) -> Posture:
    """Stand, and tap a line ahead with the feet alternately."""
    posture = _generate_standing(person, times, rng)
    excursions = _generate_repetitions(times, duration_s, period_s=1.6, rng=rng, side_count=2)
    for foot, excursion in zip(posture.feet.values(), excursions):
        advance = excursion * [rng.uniform(0.3, 0.4) * person.leg_length, 0, 0]
        clearance = np.sin(np.pi * excursion) ** 2 * [0, 0, 0.05]
        foot.position += advance + clearance
        foot.pitch -= 20 * excursion[:, 0]
        posture.pelvis += excursion * [0.02, 0, -0.025]
    return posture


def add_clap(person: Person, posture: Posture, times: Floats) -> None:
    """Modify ``posture`` so that the hands meet once during the lead-in."""
    weight = interpolate_cosine(times, [0, 0.3, 0.8, LEAD_IN_S], [0, 1, 1, 0])[:, None]
    wrist_distance = 0.08 + 0.45 * np.minimum(abs(times - _CLAP_TIME_S) / 0.25, 1)
    outward = (wrist_distance - person.shoulder_width) / 2 / person.arm_length
    clapping_wrist = np.column_stack([np.full(len(times), 0.62), outward, np.full(len(times), -0.35)])
    for side in SIDE_SIGNS:
        posture.wrists[side] = weight * clapping_wrist + (1 - weight) * posture.wrists[side]
