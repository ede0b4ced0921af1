"""The checks across a study's trials: mispaired files, and a frame rate that is wrong throughout."""

import shutil

import numpy as np
import pytest

import smadbench
from scenes import build_motion, build_motion_pair
from smadbench.alignment.pairing import find_mismatches
from smadbench.evaluation.config_builder import build_config
from smadbench.evaluation.consistency import mark_inconsistent_trials
from smadbench.evaluation.executor import Executor

SWAPPED_TRIALS = ("s1", "s4")


@pytest.fixture
def paired_study(saved, tmp_path):
    """Six subjects who perform one movement, each with a personal variation of about 30 mm."""
    common_source, common_reference = build_motion_pair(5)
    for seed in range(6):
        source, reference = build_motion_pair(5, seed=seed + 1)
        noise = np.random.default_rng(seed).normal(0, 0.01, source.positions.shape)
        saved(
            f"kinect/s{seed}.csv",
            build_motion(source.times, 0.9 * common_source.positions + 0.1 * source.positions + noise),
        )
        saved(
            f"mocap/s{seed}.csv",
            build_motion(reference.times, 0.9 * common_reference.positions + 0.1 * reference.positions),
        )
    saved(
        "study.toml", "".join(f'[sources.{name}]\nfiles = "{name}/{{subject}}.csv"\n' for name in ("kinect", "mocap"))
    )
    return tmp_path


@pytest.fixture
def mispaired_study(paired_study):
    """That study with the mocap files of SWAPPED_TRIALS exchanged."""
    paths = [paired_study / f"mocap/{name}.csv" for name in SWAPPED_TRIALS]
    for path, content in zip(paths, [path.read_bytes() for path in reversed(paths)]):
        path.write_bytes(content)
    return paired_study


def get_failures(result):
    return {trial.id: trial.reason for trial in result.trials if trial.status == "failed"}


def configure_study(directory, **settings):
    names = ["kinect", "mocap"]
    return build_config(names, directory, settings={"source": settings})


def get_conflicts(study, config):
    checked = mark_inconsistent_trials(study, config, Executor())
    return {trial.id: trial.conflicts["kinect"] for trial in checked.trials if trial.conflicts}


@pytest.mark.parametrize("source", ["kinect", "kinect-anthropometric"])
def test_exchanged_references_fail_and_name_each_other(source, mispaired_study):
    failures = get_failures(smadbench.compare(source, "mocap", study=mispaired_study, metrics="position"))
    assert tuple(failures) == SWAPPED_TRIALS
    for trial, other in zip(SWAPPED_TRIALS, reversed(SWAPPED_TRIALS)):
        assert failures[trial].startswith("mispaired")
        assert other in failures[trial]


def test_paired_column_overrides_the_check(mispaired_study):
    (mispaired_study / "trials.csv").write_text("id,paired\n" + "".join(f"{name},yes\n" for name in SWAPPED_TRIALS))
    assert not get_failures(smadbench.compare("kinect", "mocap", study=mispaired_study, metrics="position"))


def test_mispaired_trials_are_not_trained_on(mispaired_study):
    model = smadbench.train("constant-offset", study=mispaired_study, all_subjects=True)
    (mispaired_study / "trials.csv").write_text("id,exclude\n" + "".join(f"{name},yes\n" for name in SWAPPED_TRIALS))
    expected = smadbench.train("constant-offset", study=mispaired_study, all_subjects=True)
    for name, array in expected.arrays.items():
        np.testing.assert_allclose(model[name], array)


def test_reference_copied_to_another_subject_fails(paired_study):
    assert not get_conflicts(*configure_study(paired_study))
    shutil.copy(*(paired_study / f"mocap/{name}.csv" for name in SWAPPED_TRIALS))
    conflicts = get_conflicts(*configure_study(paired_study))
    assert list(conflicts) == [SWAPPED_TRIALS[1]]
    assert SWAPPED_TRIALS[0] in conflicts[SWAPPED_TRIALS[1]]


def test_poor_trial_is_not_moved_to_a_reference_that_has_its_own_source():
    costs = np.array([[0.5, 0.1, 0.3], [0.3, 0.02, 0.3], [0.3, 0.3, 0.03]])

    def find_pairs():
        mismatches = find_mismatches(costs, np.eye(3, dtype=bool), lambda row, column: np.log(costs[[row] * 2, column]))
        return [(mismatch.index, mismatch.other_index) for mismatch in mismatches]

    assert find_pairs() == []
    costs[1, :2] = 0.02, 0.3
    assert find_pairs() == [(0, 1), (1, 0)]


@pytest.mark.parametrize("shift", [0, 1, 3])
def test_similar_subjects_with_a_noisy_sensor_are_told_apart(shift, small_study):
    """Each simulated subject gets the reference of the subject `shift` places later."""
    study, config = configure_study(small_study)
    references = [trial.files["mocap"] for trial in study.trials]
    for trial, reference in zip(study.trials, np.roll(references, 2 * shift)):
        trial.files["mocap"] = reference
    assert len(get_conflicts(study, config)) == (len(references) if shift else 0)


def test_views_with_one_reference_are_not_mispaired(saved, tmp_path):
    for seed in range(3):
        source, reference = build_motion_pair(4, seed=seed)
        saved(f"mocap/s{seed}.csv", reference)
        for view, noise in (("near", 0.003), ("far", 0.06)):
            errors = np.random.default_rng(seed).normal(0, noise, source.positions.shape)
            saved(f"kinect/s{seed}_{view}.csv", build_motion(source.times, source.positions + errors))
    patterns = {"kinect": "kinect/{subject}_{view}.csv", "mocap": "mocap/{subject}.csv"}
    saved("study.toml", "".join(f'[sources.{name}]\nfiles = "{pattern}"\n' for name, pattern in patterns.items()))
    assert not get_conflicts(*configure_study(tmp_path))


def test_wrong_rate_fails_every_trial_of_the_study(small_study):
    study, config = configure_study(small_study, rate=28)
    conflicts = get_conflicts(study, config)
    assert len(conflicts) == len(study.trials)
    assert all("read at 28 Hz" in reason for reason in conflicts.values())


def test_ui_prmd_with_other_subjects_references_fails(data):
    study, config = configure_study(data / "recordings/ui-prmd")
    references = {trial.id: trial.files["mocap"] for trial in study.trials}
    subjects = sorted({trial.subject for trial in study.trials})
    for trial in study.trials:
        other = subjects[subjects.index(trial.subject) - 1]
        trial.files["mocap"] = references[trial.id.replace(trial.subject, other)]
    assert len(get_conflicts(study, config)) >= 0.9 * len(study.trials)
