"""Real walks as a sensor with systematic errors would record them, with the true time offset."""

import numpy as np
from scipy.spatial.transform import Rotation

import smadbench
from scenes import build_motion, select_limb_joints

SENSOR_RATE_HZ = 30
NOISE_M = 0.012
MAX_WALK_S = 8


def read_walks(data):
    """The limb joints of the CMU and SFU walks, without the pose that the exporter added as the first frame."""
    paths = sorted(data.glob("recordings/cmu-walk/*.bvh")) + sorted(data.glob("recordings/sfu-walk/*.bvh"))
    return [select_limb_joints(smadbench.read(path)).frames(slice(1, None)) for path in paths]


def crop_walk(walk, rng):
    """A random excerpt of 3 s to MAX_WALK_S from a longer walk; a shorter walk is returned complete."""
    if np.ptp(walk.times) <= MAX_WALK_S:
        return walk
    duration = rng.uniform(3, MAX_WALK_S)
    start = rng.uniform(walk.times[0], walk.times[-1] - duration)
    return walk.frames(slice(*np.searchsorted(walk.times, [start, start + duration])))


def sample_positions(walk, times):
    columns = walk.positions.reshape(len(walk), -1).T
    return np.stack([np.interp(times, walk.times, column) for column in columns], axis=1).reshape(len(times), -1, 3)


def record_walk(walk, rng, *, scale=0.0, anisotropy=0.0, travel=0.0, rate=0.0, bystander=None, noise=NOISE_M):
    """Return the source, and the reference's time at the source's middle frame.

    `scale`, `anisotropy` (along one horizontal axis), `travel` and `rate` are relative errors. The tracker follows
    the walk `bystander`, if given, for 15 to 45% of the frames.
    """
    times = np.arange(walk.times[0] + rng.uniform(0, 0.3), walk.times[-1] - rng.uniform(0, 0.3), 1 / SENSOR_RATE_HZ)
    positions = sample_positions(walk, times)
    root = positions[:, 6:8].mean(axis=1, keepdims=True)
    positions += travel * (root - root[0]) * [1, 0, 1]
    if bystander is not None:
        count = int(len(times) * rng.uniform(0.15, 0.45))
        first = rng.choice([0, len(times) - count, rng.integers(len(times) - count)])
        other = sample_positions(bystander, bystander.times[0] + np.arange(count) / SENSOR_RATE_HZ)
        anchor = -1 if first == 0 else 0
        shift = root[first : first + count][anchor] - other[anchor, 6:8].mean(axis=0)
        positions[first : first + count] = other + shift * [1, 0, 1] + [rng.uniform(0.7, 2), 0, 0]
    heading = rng.uniform(0, np.pi)
    axis = np.array([np.cos(heading), 0, np.sin(heading)])
    positions = (1 + scale) * (positions + anisotropy * (positions @ axis)[..., None] * axis)
    positions += rng.normal(0, noise, positions.shape)
    positions = positions @ Rotation.random(rng=rng).as_matrix() + rng.uniform(-3, 3, 3)
    source_times = rng.uniform(-2, 2) + (times - times[0]) / (1 + rate)
    return build_motion(source_times, positions), times[len(times) // 2]
