"""Different movements are never repeats, whatever their field is called."""

import numpy as np
import pytest

import smadbench
from postures import build_leg_poses, compute_squat_angles
from scenes import build_motion
from smadbench.evaluation.design import infer_design
from smadbench.evaluation.outcomes import OutcomePool
from smadbench.study import Trial
from smadbench.tally import Outcomes


def compute_rows(describe_trial, conditions=None):
    """Score 6 subjects in 2 movements 80° apart; the source's two repeats differ by 2° and ignore the subject."""
    rng = np.random.default_rng(0)
    trials = []
    for subject, movement in np.ndindex(6, 2):
        if (subject, movement) not in ((0, 0), (1, 1)):  # unbalanced, so that a subject's mean follows the movement
            source, reference = 80 * movement + rng.normal(size=2)
            for repeat in range(2):
                fields = {"subject": str(subject)} | describe_trial(("squat", "reach")[movement], str(repeat + 1))
                outcomes = Outcomes("peak", "°", np.array([source + 2 * repeat]), np.array([reference]))
                trials.append((Trial(f"{subject}_{movement}_{repeat}", fields), outcomes))
    pool = OutcomePool(infer_design([trial.fields for trial, _ in trials], conditions))
    for trial, outcomes in trials:
        pool.add("kinect", trial, "angles", outcomes)
    return {row.stat: row for row in pool.build_rows([])}


@pytest.mark.parametrize("conditions", [None, ["action", "view"]])
@pytest.mark.parametrize(
    "describe_trial",
    [
        lambda movement, repeat: {"exercise": movement, "rep": repeat},
        lambda movement, repeat: {"uebung": movement, "take": f"t0{repeat}"},
        lambda movement, repeat: {"action": "walk", "pace": movement, "Trial_No": repeat},
        lambda movement, repeat: {"trial": movement + repeat},
    ],
)
def test_statistics_do_not_depend_on_field_names(describe_trial, conditions):
    expected = compute_rows(lambda movement, repeat: {"action": movement, "trial": repeat})
    rows = compute_rows(describe_trial, conditions)
    assert rows["sem"].value == pytest.approx(2**0.5)
    assert rows["icc"].value < 0.7
    for stat in ("icc", "ccc", "r", "proportional_bias"):
        assert rows[stat].value == pytest.approx(expected[stat].value)


@pytest.mark.parametrize(
    "describe_trial", [lambda movement, repeat: {"task": movement, "load": repeat}, lambda movement, repeat: {}]
)
def test_ambiguous_repeats_give_no_sem_and_name_the_setting(describe_trial):
    row = compute_rows(describe_trial)["mdc95"]
    assert row.value is None
    assert "`conditions`" in row.reason


def test_declared_conditions_identify_repeats():
    rows = compute_rows(lambda movement, repeat: {"task": movement, "n": repeat}, ["task"])
    assert rows["sem"].value == pytest.approx(2**0.5)


def test_breakdowns_use_field_named_exercise(saved):
    times = np.arange(120) / 30
    for exercise, depth in (("squat", 90), ("dip", 40)):
        for system in "km":
            saved(
                f"{system}/a_{exercise}.csv", build_motion(times, build_leg_poses(compute_squat_angles(times, depth)))
            )
    sources = "".join(f'[sources.{system}]\nfiles = "{system}/{{subject}}_{{exercise}}.csv"\n' for system in "km")
    study = saved("study.toml", sources).parent
    result = smadbench.compare("k", "m", study=study, align="none", metrics="repetitions")
    for exercise, depth in (("squat", 90), ("dip", 40)):
        mean_range = result.value("repetitions", "reference_mean", "knee_flexion_range", exercise=exercise)
        assert mean_range == pytest.approx(depth, abs=1)
    assert result.value("repetitions", "sem", "duration") is None
