"""Walking, generated from footprints: a foot in stance does not slide, and strides vary randomly."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from smadbench.numerics.arrays import Floats
from smadbench.simulation.body import SIDE_SIGNS, Foot, Person, Posture, interpolate_cosine
from smadbench.simulation.exercises import HANGING_WRIST, LEAD_IN_S

NORMAL_STANCE_FRACTION = 0.62  # of a stride
_PATH_STEP_S = 0.005
_PATH_MARGIN_S = 4  # the path extends this far past both ends of the trial
_BENT_ARM_OFFSET = np.array([0.38, -0.25, 0.45])  # from a hanging wrist to a horizontal forearm, in arm lengths


@dataclass(frozen=True, kw_only=True)
class GaitStyle:
    """The parameters of a gait. Scales are relative to normal gait, and pairs are (left, right)."""

    stride_scale: float = 1
    cadence_scale: float = 1
    stance_fractions: tuple[float, float] = (NORMAL_STANCE_FRACTION, NORMAL_STANCE_FRACTION)
    right_strike_delay: float = 0  # in steps
    foot_lift_scales: tuple[float, float] = (1, 1)  # also scale the foot's pitch
    right_circumduction_m: float = 0
    arm_swing_scales: tuple[float, float] = (1, 1)
    elbow_flexions: tuple[float, float] = (0, 0)  # 1 for a horizontal forearm
    trunk_lean_deg: float = 0
    crouch: float = 0  # lowers the pelvis, in leg lengths
    right_stance_dip: float = 0  # lowers the pelvis during right stance, in leg lengths


NORMAL_GAIT = GaitStyle()
PATHOLOGICAL_GAITS = {
    # Right hemiparesis: a stiff leg with circumduction, foot drop, and a flexed arm.
    "stroke": GaitStyle(
        stride_scale=0.7,
        cadence_scale=0.75,
        stance_fractions=(0.7, 0.58),
        right_strike_delay=0.12,
        foot_lift_scales=(1, 0.35),
        right_circumduction_m=0.14,
        arm_swing_scales=(0.8, 0),
        elbow_flexions=(0, 1),
        trunk_lean_deg=3,
    ),
    # Antalgic gait: a short stance phase on the right.
    "limp": GaitStyle(
        stride_scale=0.82,
        cadence_scale=0.92,
        stance_fractions=(0.7, 0.52),
        right_strike_delay=0.2,
        foot_lift_scales=(1, 0.6),
        trunk_lean_deg=4,
        right_stance_dip=0.06,
    ),
    # Short shuffling steps, a flexed trunk, and reduced arm swing.
    "parkinson": GaitStyle(
        stride_scale=0.42,
        cadence_scale=1.12,
        stance_fractions=(0.68, 0.68),
        foot_lift_scales=(0.3, 0.3),
        arm_swing_scales=(0.12, 0.12),
        elbow_flexions=(0.45, 0.45),
        trunk_lean_deg=17,
        crouch=0.045,
    ),
}


class WalkPath(NamedTuple):
    """The path of the pelvis over the floor or the belt. Each field is (N,)."""

    times: Floats  # s
    x: Floats  # m
    y: Floats  # m
    heading: Floats  # rad
    speed: Floats  # m/s

    def resample(self, times: Floats) -> WalkPath:
        """Interpolate the path linearly at ``times``."""
        columns = (self.x, self.y, self.heading, self.speed)
        return WalkPath(times, *(np.interp(times, self.times, column) for column in columns))


@dataclass(frozen=True, kw_only=True)
class Walk:
    """A planned walk, which can be sampled at any times."""

    person: Person
    style: GaitStyle
    path: WalkPath
    strike_times: dict[str, Floats]  # by side: the times (S,) of the heel strikes
    footprints: dict[str, Floats]  # by side: x, y and heading (3, S) of the foot after each strike
    belt_speed: float  # the treadmill's speed in m/s, or 0
    nominal_speed: float  # m/s

    def _compute_belt_travel(self, times: Floats) -> Floats:
        return np.outer(self.belt_speed * times, [1, 0, 0])

    def _compute_foot(self, side: str, times: Floats, stride_position: Floats, relative_speed: Floats) -> Foot:
        """Return a foot's pose, given the fractional index ``stride_position`` (T,) into its heel strikes."""
        side_index = list(SIDE_SIGNS).index(side)
        stance_fraction = self.style.stance_fractions[side_index]
        lift_scale = relative_speed * self.style.foot_lift_scales[side_index]
        phase = stride_position % 1
        swing_progress = ((phase - stance_fraction + 0.03) / (1 - stance_fraction + 0.03)).clip(0, 1)
        footprint_position = np.floor(stride_position) + (1 - np.cos(np.pi * swing_progress**1.25)) / 2
        footprint_indices = np.arange(len(self.strike_times[side]))
        x, y, heading = (np.interp(footprint_position, footprint_indices, row) for row in self.footprints[side])
        swing_arc = np.sin(np.pi * swing_progress) ** 2
        circumduction_m = self.style.right_circumduction_m if side == "right" else 0
        outward = circumduction_m * relative_speed * swing_arc
        position = np.column_stack(
            [x + outward * np.sin(heading), y - outward * np.cos(heading), 0.05 * lift_scale * swing_arc]
        )
        # Heel strike, foot flat, heel-off, toe-off, and the next heel strike.
        pitch = interpolate_cosine(phase, [0, 0.1, 0.36, stance_fraction + 0.04, 1], [16, 0, 0, -52, 16])
        return Foot(position - self._compute_belt_travel(times), np.rad2deg(heading), lift_scale * pitch)

    def _compute_wrist(self, side: str, phase: Floats, relative_speed: Floats) -> Floats:
        """Return a wrist's position (T, 3) from the gait cycle's ``phase`` (T,) on the same side."""
        side_index = list(SIDE_SIGNS).index(side)
        swing = -relative_speed * self.style.arm_swing_scales[side_index] * np.cos(2 * np.pi * phase)
        rest_position = HANGING_WRIST + self.style.elbow_flexions[side_index] * _BENT_ARM_OFFSET
        return rest_position + np.outer(swing, [0.26, 0, 0.02]) + np.outer(swing**2, [0.03, 0, 0.05])

    def compute_posture(self, times: Floats) -> Posture:
        """Return the posture at ``times`` (T,), in seconds."""
        style = self.style
        path = self.path.resample(times)
        relative_speed = path.speed / self.nominal_speed
        feet = {}
        wrists = {}
        phases = {}
        for side, strike_times in self.strike_times.items():
            stride_position = np.interp(times, strike_times, np.arange(len(strike_times)))
            phases[side] = stride_position % 1
            feet[side] = self._compute_foot(side, times, stride_position, relative_speed)
            wrists[side] = self._compute_wrist(side, phases[side], relative_speed)
        cycle_angle = 2 * np.pi * phases["left"]
        sway = 0.02 * relative_speed * np.sin(cycle_angle - 0.3)
        bounce = relative_speed * style.stride_scale * (0.02 + 0.018 * np.cos(2 * cycle_angle - 0.3))
        right_stance_arc = np.sin(np.pi * np.minimum(phases["right"] / 0.55, 1)) ** 2
        stance_dip = relative_speed * style.right_stance_dip * right_stance_arc
        pelvis_height = self.person.hip_height - self.person.leg_length * (bounce + style.crouch + stance_dip)
        pelvis = np.column_stack(
            [path.x - sway * np.sin(path.heading), path.y + sway * np.cos(path.heading), pelvis_height]
        )
        return Posture(
            pelvis=pelvis - self._compute_belt_travel(times),
            heading=np.rad2deg(path.heading) - 4 * relative_speed * np.cos(cycle_angle),
            lean=1 + 3 * relative_speed + style.trunk_lean_deg + 150 * stance_dip,
            feet=feet,
            wrists=wrists,
        )


def _plan_path(duration_s: float, nominal_speed: float, rng: np.random.Generator, *, treadmill: bool) -> WalkPath:
    """Plan a straight path on a treadmill, or else a path out, through a half turn, and back."""
    times = np.arange(-_PATH_MARGIN_S, duration_s + _PATH_MARGIN_S, _PATH_STEP_S)
    noise_knots = np.arange(-_PATH_MARGIN_S, duration_s + 6, 1.3)
    smooth_noise = interpolate_cosine(times, noise_knots, rng.normal(0, 0.02, len(noise_knots)))
    heading: Floats = np.zeros(len(times))
    if treadmill:
        speed = nominal_speed + np.gradient(smooth_noise, times)  # the position on the belt stays bounded
    else:
        turn_time = (duration_s + LEAD_IN_S) / 2
        heading = interpolate_cosine(times, [turn_time - 1, turn_time + 1], [0, np.pi])
        speed_knots = np.sort([LEAD_IN_S, LEAD_IN_S + 1, turn_time - 1.3, turn_time, turn_time + 1.3])
        speed = nominal_speed * (1 + smooth_noise) * interpolate_cosine(times, speed_knots, [0, 1, 1, 0.45, 1])
    x = np.cumsum(speed * np.cos(heading)) * _PATH_STEP_S
    y = np.cumsum(speed * np.sin(heading)) * _PATH_STEP_S
    x -= np.interp(0, times, x) + (0 if treadmill else 0.75 * x.max())
    return WalkPath(times, x, y, heading, speed)


def _place_footprints(
    person: Person, side: str, midstance: WalkPath, nominal_speed: float, rng: np.random.Generator
) -> Floats:
    """Return x, y and heading (3, S) of a foot, beside the path's position at each of S midstance times."""
    sign = SIDE_SIGNS[side]
    forward_noise, lateral_noise = rng.normal(0, 0.012, (2, len(midstance.times))) * midstance.speed / nominal_speed
    forward = forward_noise - person.ankle_offset[0]
    lateral = lateral_noise + sign * person.hip_width * 0.4
    cos = np.cos(midstance.heading)
    sin = np.sin(midstance.heading)
    x = midstance.x + forward * cos - lateral * sin
    y = midstance.y + forward * sin + lateral * cos
    return np.stack([x, y, midstance.heading + 0.1 * sign])


def plan_walk(
    person: Person,
    duration_s: float,
    rng: np.random.Generator,
    *,
    treadmill: bool = False,
    style: GaitStyle = NORMAL_GAIT,
) -> Walk:
    """Plan the path and the footprints of a walk.

    Parameters
    ----------
    person
        The walker, whose leg length sets the step length.
    duration_s
        The trial's duration, in seconds.
    rng
        The source of the cadence, the speed, and their variation.
    treadmill
        If true, the walk is steady and on a belt. Otherwise it goes out, through a half turn, and back.
    style
        The gait.
    """
    step_duration = rng.uniform(0.52, 0.6) / style.cadence_scale
    nominal_speed = rng.uniform(0.66, 0.76) * style.stride_scale * person.leg_length / step_duration
    path = _plan_path(duration_s, nominal_speed, rng, treadmill=treadmill)
    step_count = int((duration_s + 6) / step_duration)  # from 3 s before the trial to 3 s after it
    step_times = -3 + np.cumsum(rng.normal(step_duration, 0.025 * step_duration, step_count))
    strike_times: dict[str, Floats] = {
        "left": step_times[::2],
        "right": step_times[1::2] + style.right_strike_delay * step_duration,
    }
    footprints = {}
    for side, stance_fraction in zip(SIDE_SIGNS, style.stance_fractions):
        midstance_times = strike_times[side] + 0.52 * step_duration * stance_fraction / NORMAL_STANCE_FRACTION
        footprints[side] = _place_footprints(person, side, path.resample(midstance_times), nominal_speed, rng)
    return Walk(
        person=person,
        style=style,
        path=path,
        strike_times=strike_times,
        footprints=footprints,
        belt_speed=nominal_speed if treadmill else 0,
        nominal_speed=nominal_speed,
    )


def generate_walk(
    person: Person,
    times: Floats,
    duration_s: float,
    rng: np.random.Generator,
    *,
    treadmill: bool = False,
    style: GaitStyle = NORMAL_GAIT,
) -> Posture:
    """Sample the walk of ``plan_walk`` at ``times``. This is a ``Movement``."""
    return plan_walk(person, duration_s, rng, treadmill=treadmill, style=style).compute_posture(times)
