"""Any pair of motions gives a result or a named cause: never a crash, a NaN or a numerical warning."""

import json

import numpy as np
import pytest

import smadbench
from scenes import build_motion, generate_aperiodic_positions
from smadbench.anatomy import LIMB_JOINTS
from smadbench.simulation.body import Person
from smadbench.simulation.study import MOVEMENTS, generate_performance


def corrupt_motion(times, points, names, rng):  # noqa: C901 (one branch for each fault)
    """A motion with a random choice of the things that go wrong."""
    points = points + rng.normal(0, rng.choice([0, 0, 0.01, 0.1]), points.shape)
    rows, columns = np.ones(len(times), bool), np.ones(len(names), bool)
    for fault in rng.choice(10, rng.integers(3)):
        start, stop = np.sort(rng.integers(len(times) + 1, size=2))
        if fault == 0:
            points[rng.random(points.shape[:2]) < rng.choice([0.3, 0.9])] = np.nan
        elif fault == 1:
            points[start:stop] = np.nan
        elif fault == 2:
            points[:, rng.random(len(names)) < 0.4] = np.nan
        elif fault == 3:
            columns &= rng.random(len(names)) < rng.choice([0.2, 0.7])
        elif fault == 4:
            rows[start:stop] = False
        elif fault == 5:
            rows &= rng.random(len(times)) < rng.choice([0.05, 0.5])
        elif fault == 6:
            points[start:] = points[min(start, len(times) - 1)].copy()
        elif fault == 7:
            points[start:stop, rng.integers(len(names))] *= 1e6
        elif fault == 8:
            points = points - points[:, 6:8].mean(axis=1, keepdims=True)
        else:
            times = times + (np.arange(len(times)) >= start) * 1e5
    rows[0] = columns[0] = True
    confidence = rng.choice([0.5, 1, np.nan], points.shape[:2])[rows][:, columns] if rng.random() < 0.3 else None
    return build_motion(times[rows], points[rows][:, columns], tuple(np.array(names)[columns].tolist()), confidence)


def compare_random_trial(seed, **options):
    rng = np.random.default_rng(seed)
    seconds, action, person = (
        rng.choice([0.05, 0.4, 2, 6, 12]),
        rng.choice([*MOVEMENTS, "wander"]),
        Person.generate_random(rng),
    )
    motions = []
    for rate in rng.choice([5, 30, 100], 2):
        times = np.arange(0, seconds, 1 / rate)
        joints = generate_performance(person, action, 0, times, 12, seed=seed) if action != "wander" else None
        names = LIMB_JOINTS if joints is None else (*LIMB_JOINTS, "left_foot", "right_foot", "head")
        points = (
            generate_aperiodic_positions(times, seed)
            if joints is None
            else np.stack([joints[name] for name in names], axis=1)
        )
        motions.append(corrupt_motion(times, points, names, rng))
    choices = [
        {},
        {},
        {"align": "none"},
        {"align": "time"},
        {"sync": "clap"},
        {"offset": 0.1},
        {"rig": "all"},
        {"max_offset": 0.5},
    ]
    filters = {"lowpass_hz": 6, "max_gap_s": 0.2} if rng.random() < 0.3 else {}
    return smadbench.compare(
        *motions, settings={"source": filters}, repair_swaps=seed % 5 == 0, **rng.choice(choices), **options
    )


def check_random_trial(seed, **options):
    try:
        result = compare_random_trial(seed, **options)
    except smadbench.InputError:
        return False
    assert not [warning for warning in result.trials[0].warnings if "failed" in warning]
    assert all(row.value is not None or row.reason for row in result.metrics)
    assert np.isfinite(np.array(json.loads(result.to_json())["trials"][0]["alignment"]["rotation"], float)).all()
    return True


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_compare_gives_result_or_named_cause(first):
    assert sum(check_random_trial(seed) for seed in range(first, first + 50)) >= 25
