"""Agreement of an exercise's repetitions, which are detected in each system separately."""

from collections.abc import Iterator

import numpy as np

from smadbench.biomechanics.angles import split_side
from smadbench.biomechanics.repetitions import (
    UNITS,
    Repetitions,
    compute_repetition_parameters,
    find_repetitions,
    smooth_angle,
)
from smadbench.biomechanics.trial import NO_RATE, Exercise, Kinematics, compute_trial_kinematics
from smadbench.numerics.arrays import Floats
from smadbench.numerics.filters import match_event_times
from smadbench.pair import Pair
from smadbench.tally import Outcomes, Tally, count, nothing


def _compute_parameters(
    system: Kinematics, exercise: Exercise, smoothed: Floats, repetitions: Repetitions
) -> dict[str, Floats]:
    """Compute the parameters of one system's ``repetitions``, with extremes taken after the outcome filter."""
    angle = system.average_angles(exercise.angle_names, filtered=True)
    return compute_repetition_parameters(system.times, angle, smoothed, repetitions, exercise.direction)


def measure(pair: Pair) -> Iterator[Tally]:
    """Yield one trial's tallies. Outcomes other than duration and count are named after the primary angle."""
    trial = pair.once(compute_trial_kinematics)
    if pair.source.provenance.clock == "unknown" or not trial.exercises:
        yield nothing(NO_RATE if trial.exercises else "no exercise with repetitions")
        return
    source_count = 0
    reference_count = 0
    matched_count = 0
    for side, exercise in trial.exercises.items():
        smoothed = smooth_angle(trial.source.times, trial.source.average_angles(exercise.angle_names))
        detected = find_repetitions(trial.source.times, smoothed, exercise.direction)
        expected = exercise.repetitions
        tolerances_s = (expected.end - expected.start) / 2
        source_indices, reference_indices = match_event_times(detected.midpoints, expected.midpoints, tolerances_s).T
        source_count += len(detected)
        reference_count += len(expected)
        matched_count += len(source_indices)
        if not len(source_indices):
            continue
        source_values = _compute_parameters(trial.source, exercise, smoothed, detected[source_indices])
        reference_values = _compute_parameters(
            trial.reference, exercise, exercise.smoothed_angle, expected[reference_indices]
        )
        angle_kind = split_side(exercise.angle_names[0])[1]
        sides = [side] * len(source_indices)
        cycle_numbers = (reference_indices + 1).tolist()
        for name, unit in UNITS.items():
            part = name if name == "duration" else f"{angle_kind}_{name}"
            yield Outcomes(part, unit, source_values[name], reference_values[name], sides, cycle_numbers)
    yield Outcomes("count", "", np.array([source_count], float), np.array([reference_count], float))
    yield count("found", ["count"], [reference_count])
    yield count("missed", ["count"], [reference_count - matched_count])
    yield count("extra", ["count"], [source_count - matched_count])
