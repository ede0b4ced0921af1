"""Loading study.toml and its tables, and drafting it with `init`."""

import shutil

import numpy as np
import pytest

import smadbench
from scenes import JOINT_NAMES, build_motion, build_motion_pair
from smadbench import InputError, Result
from smadbench.study.loading import find_study

STUDY_TOML = '[sources.kinect]\nfiles = "kinect/{subject}_{action}.csv"\n'
STUDY_TOML += '[sources.mocap]\nfiles = "vicon/{subject}_{action}.c3d"\n'
TRIAL_IDS = ("s01_squat", "s01_sit_to_stand", "s02_squat", "s02_sit_to_stand")


@pytest.fixture
def study(saved, tmp_path):
    for seed, trial in enumerate(TRIAL_IDS):
        source, reference = build_motion_pair(4, seed=seed)
        saved(f"kinect/{trial}.csv", source)
        saved(f"vicon/{trial}.c3d", reference)
    saved("study.toml", STUDY_TOML)
    return tmp_path


def get_metric_values(result):
    return {(row.metric, row.stat, row.part): row.value or 0 for row in result.metrics}


def test_placeholders_become_fields(study):
    result = smadbench.compare("kinect", "mocap", study=study, by=["action"])
    assert {trial.id for trial in result.trials} == set(TRIAL_IDS)
    assert result.value("position", "mpjpe", action="sit_to_stand") < 0.1
    assert set(result.to_frame()["action"].dropna()) == {"squat", "sit_to_stand"}


def test_study_accepts_windows_encoding_case_and_separators(study, saved):
    expected = get_metric_values(smadbench.compare("kinect", "mocap", study=study))
    (study / "kinect/s01_squat.csv").rename(study / "kinect/S01_Squat.CSV")
    saved("study.toml", "\ufeff# My study\r\n\r\n" + STUDY_TOML.title().replace("/", "\\\\").replace("\n", "\r\n\r\n"))
    actual = get_metric_values(smadbench.compare("Kinect", "mocap", study=study))
    assert actual == pytest.approx(expected, rel=1e-5, abs=1e-5)


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        ("My study\n" + STUDY_TOML, ["line 1", "# comment"]),
        (STUDY_TOML + "rate = 29,97\n", ["line 5", "decimal point"]),
        (STUDY_TOML + "rat = 30\n", ["line 5", "rat"]),
        (STUDY_TOML + 'rate = "fast"\n', ["line 5", "rate"]),
        ("version = 2\n" + STUDY_TOML, ["version 2", "upgrade"]),
        ("", ["needs a line"]),
        (STUDY_TOML.replace("vicon/{subject}", "vicon/{person}"), ["{person}", "same placeholders"]),
    ],
)
def test_invalid_study_file_is_refused(study, saved, cli, text, expected_words):
    saved("study.toml", text)
    cli("compare", "kinect", "mocap").assert_refused("study.toml", *expected_words)


def test_compare_continues_after_unreadable_file(study, saved, cli):
    saved("kinect/s01_squat.csv", "")
    (study / "vicon/s02_squat.c3d").unlink()
    saved("kinect/notes.csv", "hello")
    run = cli("compare", "kinect", "mocap")
    assert run.code == 0
    assert "4 recorded, 0 excluded, 2 failed, 2 analysed" in run.text
    for cause in ("s01_squat.csv is empty", "no mocap file", "notes.csv"):
        assert cause in run.text


@pytest.mark.parametrize("european", [False, True])
def test_trial_table_sets_windows_offsets_and_exclusions(study, saved, european):
    text = "subject,action,start,end,offset,exclude,shoes\ns01,squat,1.0,2.0,,,no\n"
    text += "s02,squat,,,0.5,,yes\ns02,sit_to_stand,,,,marker fell off,\ns03,squat,,,,,\n"
    if european:
        text = "\ufeffOur trials\r\n\r\n" + text.replace(",", ";").replace(".", ",").replace("subject", "Subject")
    saved("trials.csv", text)
    result = smadbench.compare("kinect", "mocap", study=study, by="shoes")
    trials = {trial.id: trial for trial in result.trials}
    assert trials["s01_squat"].frames == 30
    assert trials["s01_squat"].alignment.offset_s == pytest.approx(0.37, abs=1e-4)
    assert trials["s02_squat"].alignment.offset_s == 0.5
    assert "no file fits this row" in trials["s03_squat"].reason
    assert [(exclusion.id, exclusion.reason) for exclusion in result.excluded] == [
        ("s02_sit_to_stand", "marker fell off")
    ]
    assert result.value("position", "mpjpe", shoes="yes") > result.value("position", "mpjpe", shoes="no")
    count = result.counts["kinect"]
    assert (count.recorded, count.excluded, count.failed, count.analysed) == (5, 1, 1, 3)


def test_pattern_without_placeholder_serves_all_its_values(saved, tmp_path):
    for name in ("k/a_0.csv", "k/a_90.csv", "m/a.csv"):
        saved(name, "")
    saved("study.toml", '[sources.m]\nfiles = "m/{subject}.csv"\n[sources.k]\nfiles = "k/{subject}_{view}.csv"')
    assert [(trial.id, trial.files["m"].name) for trial in find_study(tmp_path).trials] == [
        ("a_0", "a.csv"),
        ("a_90", "a.csv"),
    ]


def test_joint_mapping_defines_joints_from_markers(saved, tmp_path):
    source, reference = build_motion_pair(4)
    offset = np.array([0, 0.05, 0])
    markers = np.concatenate([reference.positions + offset, reference.positions - offset], axis=1)
    saved("k.csv", source)
    saved("m.trc", build_motion(reference.times, markers, tuple(f"{side}{i}q" for side in "AB" for i in range(12))))
    text = '[sources.k]\nfiles = "k.csv"\n[sources.m]\nfiles = "m.trc"\n'
    saved("study.toml", text)
    with pytest.raises(InputError, match="no common joints"):
        smadbench.compare("k", "m", study=tmp_path)
    saved(
        "study.toml",
        text + "[sources.m.joints]\n" + "".join(f'{name} = ["A{i}q", "B{i}q"]\n' for i, name in enumerate(JOINT_NAMES)),
    )
    for order in (("k", "m"), ("m", "k")):
        assert smadbench.compare(*order, study=tmp_path).value("position", "mpjpe") < 0.5


def test_subject_measurements_enable_joint_centres(formats, saved, tmp_path):
    path = formats / "c3d/optitrack_pig39_tennis.c3d"
    saved("a/s1.c3d", path.read_bytes())
    saved("study.toml", '[sources.a]\nfiles = "a/{subject}.c3d"\n[sources.b]\nfiles = "a/{subject}.c3d"')
    assert "stands in" in smadbench.compare("a", "b", study=tmp_path).joint_origins["b"]["left_knee"]
    saved("subjects.csv", "subject,knee_width,leg_length_mm\ns1,10.5,900\n")
    assert "chord" in smadbench.compare("a", "b", study=tmp_path).joint_origins["b"]["left_knee"]
    saved("subjects.csv", "subject,knee_width_mm\ns1,10.5\n")
    with pytest.raises(InputError, match=r"line 2: 10\.5 is no human knee_width"):
        smadbench.compare("a", "b", study=tmp_path)


def test_stored_result_round_trips_without_absolute_paths(study, cli):
    run = cli("compare", "kinect", "mocap", "--study", study, "--out", "out", "--json")
    assert run.json["schema"] == 1
    assert str(study) not in run.out
    assert len(run.json["trials"][0]["inputs"]["kinect"]["sha256"]["kinect/s01_sit_to_stand.csv"]) == 64
    assert Result.load(study / "out/result.json").to_json() == run.out
    assert cli("compare", "kinect", "mocap", "--out", "out").code == 0


LAYOUTS = {
    "by source": ("kinect/{subject}_{action}.csv", "vicon/{subject}_{action}.c3d"),
    "one directory": ("{subject}_{action}.csv", "{subject}_{action}.c3d"),
    "by subject": ("{subject}/{action}_kinect.csv", "{subject}/{action}_vicon.csv"),
    "different field orders": ("depth/{action}-{subject}.csv", "lab/{subject}/{action}.trc"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_init_pairs_files_and_lists_unpaired(saved, cli, tmp_path, layout):
    source, reference = build_motion_pair(3)
    source_pattern, reference_pattern = LAYOUTS[layout]
    for subject in ("s01", "s02", "s03"):
        for action in ("squat", "walk"):
            saved(source_pattern.format(subject=subject, action=action), source)
            if (subject, action) != ("s03", "walk"):
                saved(reference_pattern.format(subject=subject, action=action), reference)
    run = cli("init")
    assert "5 trials" in run.text
    assert "Unpaired" in run.text
    drafted = find_study(tmp_path)
    assert sorted(trial.fields["subject"] + trial.fields["action"] for trial in drafted.trials)[:2] == [
        "s01squat",
        "s01walk",
    ]
    assert list(drafted.sources)[-1] == "mocap"
    assert "5 analysed" in cli("compare", *drafted.sources).text
    text = (tmp_path / "study.toml").read_text() + "# edited\n"
    saved("study.toml", text)
    assert cli("init").code == 0
    assert (tmp_path / "study.toml").read_text() == text


def test_init_does_not_split_actions_at_underscores(study, cli):
    (study / "study.toml").unlink()
    assert "4 trials" in cli("init", study).text
    assert {trial.fields["action"] for trial in find_study(study).trials} == {"squat", "sit_to_stand"}


def test_init_omits_unpairable_sources(small_study, cli, tmp_path):
    for source, extra_name in (("kinect", "take1.csv"), ("mocap", "take1.c3d")):
        shutil.copy(next(shutil.copytree(small_study / source, tmp_path / source).iterdir()), extra_name)
    run = cli("init")
    assert run.text.count("Left out") == 2
    assert "12 trials" in run.text
    assert "Next smadbench compare kinect mocap" in run.text


@pytest.mark.parametrize(("suffix", "expected_name"), [("c3d", "mocap"), ("trc", "mocap"), ("csv", "lab")])
def test_init_names_source_after_marker_format(saved, cli, tmp_path, suffix, expected_name):
    _, reference = build_motion_pair(3)
    saved(f"lab/s01.{suffix}", reference)
    assert cli("init").code == 0
    assert list(find_study(tmp_path).sources) == [expected_name]
