"""Synthetic motions with ground truth, and a sensor model that is independent of the product's simulator."""

import numpy as np
from scipy.spatial.transform import Rotation

from smadbench import Motion

LEFT_POSITIONS_M = {
    "shoulder": (0.0, 0.18, 1.42),
    "elbow": (0.02, 0.23, 1.13),
    "wrist": (0.14, 0.24, 0.91),
    "hip": (0.0, 0.09, 0.92),
    "knee": (0.09, 0.10, 0.51),
    "ankle": (0.0, 0.10, 0.10),
}
JOINT_NAMES = tuple(f"{side}_{part}" for part in LEFT_POSITIONS_M for side in ("left", "right"))
REST_POSE = np.array(
    [np.multiply(position, (1, sign, 1)) for position in LEFT_POSITIONS_M.values() for sign in (1, -1)]
)
CONTRALATERAL_COLUMNS = np.arange(12) ^ 1


def generate_aperiodic_positions(times, seed=0, travel=0.4):
    """Generate positions (T, 12, 3) whose joints and trunk follow sums of sines with random frequencies."""
    rng = np.random.default_rng(seed)

    def sum_sines(shape, min_hz, max_hz):
        frequencies = rng.uniform(min_hz, max_hz, (5, *shape))
        phases = rng.uniform(0, 7, (5, *shape))
        time_column = np.reshape(times, (-1, *[1] * len(shape)))
        return sum(np.sin(2 * np.pi * hz * time_column + phase) for hz, phase in zip(frequencies, phases)) / 2

    amplitudes = np.repeat([0.01, 0.04, 0.07, 0.005, 0.04, 0.06], 2)[:, None]
    return REST_POSE + amplitudes * sum_sines((12, 3), 0.1, 1.1) + travel * sum_sines((1, 3), 0.03, 0.25) * [1, 1, 0.1]


def generate_periodic_positions(times, period=1.2):
    """Generate positions (T, 12, 3) that repeat exactly every `period` seconds."""
    phase = 2 * np.pi * np.reshape(times, (-1, 1, 1)) / period
    amplitudes = np.repeat([0.01, 0.08, 0.15, 0.01, 0.1, 0.2], 2)[:, None] * np.tile([[1], [0.7]], (6, 1))
    return REST_POSE + amplitudes * np.sin(phase + np.arange(12)[:, None] * [1, 2, 3]) * [1, 0.2, 0.4]


def build_motion(times, positions, names=JOINT_NAMES, confidence=None):
    """Build a `Motion`, by default of the 12 limb joints."""
    return Motion(np.asarray(times, float), names, positions, confidence)


def build_motion_pair(seconds=12, offset=0.37, seed=0, movement=generate_aperiodic_positions):
    """Sample one movement as a 30 Hz source and a 100 Hz reference; reference time = offset + source time."""
    source_times = np.arange(0, seconds - 1, 1 / 30)
    reference_times = np.arange(0, seconds, 0.01)
    arguments = () if movement is generate_periodic_positions else (seed,)
    source = build_motion(source_times, movement(source_times + offset, *arguments))
    return source, build_motion(reference_times, movement(reference_times, *arguments))


def select_limb_joints(recording):
    """Reduce a recording to the 12 limb joints."""
    joints = recording.joints()
    return build_motion(joints.times, np.stack([joints[name] for name in JOINT_NAMES], axis=1))


def simulate_sensor(
    reference, rng, *, start, end, mirrored=False, swapped=False, drift=0.0, failures=0.2, burst=1, noise=0.01
):
    """Simulate a 30 Hz sensor with a random clock and random axes. Return its motion and the true alignment.

    It drops 5% of its frames. A fraction `failures` of the samples are outliers, in runs of `burst` frames, and
    `noise` is the standard deviation of all samples in metres.
    """
    times = np.arange(start, end, 1 / 30)
    times = times[rng.random(len(times)) > 0.05]
    columns = reference.positions.reshape(len(reference), -1).T
    points = np.stack([np.interp(times, reference.times, column) for column in columns], axis=1).reshape(-1, 12, 3)
    points += rng.normal(0, noise, points.shape)
    burst_shape = (len(times) // burst + 1, 12)
    outliers = rng.normal(size=(*burst_shape, 3))
    outlier_distances = rng.uniform(0, 0.6, burst_shape) * (rng.random(burst_shape) < failures)
    outliers *= (outlier_distances / np.linalg.norm(outliers, axis=2))[..., None]
    points += np.repeat(outliers, burst, axis=0)[: len(times)]
    rotation = Rotation.random(random_state=rng).as_matrix()
    translation = rng.uniform(-3, 3, 3)
    points = (points - translation) @ rotation * (-1 if mirrored else 1, 1, 1)
    offset = rng.uniform(-50, 50)
    source = build_motion((times - offset) / (1 + drift), points[:, CONTRALATERAL_COLUMNS] if swapped else points)
    return source, {"offset": offset, "drift": drift, "rotation": rotation, "translation": translation}


def measure_alignment_errors(alignment, truth, source):
    """Return the time error in ms at mid-trial, and the rotation error in degrees."""
    drift_error = alignment.drift_ppm / 1e6 - truth["drift"]
    time_error = alignment.offset_s - truth["offset"] + drift_error * source.times.mean()
    rotation_error = Rotation.from_matrix(np.array(alignment.rotation) @ truth["rotation"].T)
    return abs(time_error) * 1000, np.rad2deg(rotation_error.magnitude())
