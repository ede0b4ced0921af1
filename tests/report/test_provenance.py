"""The overview and the methods depend on typed fields, and not on the wording of messages."""

import json
from dataclasses import replace

import pytest

import smadbench
from paths import ROOT
from scenes import build_motion, build_motion_pair
from smadbench.evaluation.result import JointOrigin
from smadbench.report import provenance
from smadbench.report.methods import format_methods


def compare_with_provenance(**fields):
    """Compare a source whose provenance has ``fields``."""
    source, reference = build_motion_pair(3)
    source = replace(source, provenance=replace(source.provenance, **fields))
    return smadbench.compare(source, reference, metrics="position", offset=0.37)


@pytest.mark.parametrize(
    ("fields", "misleading_text", "phrase"),
    [
        ({"clock": "assumed"}, {"notes": ("30 Hz is assumed",)}, "state no rate; 30 Hz was assumed"),
        ({"estimator": "lifter"}, {"format": "estimated by lifter"}, "were estimated by lifter."),
    ],
)
def test_methods_follow_typed_fields(fields, misleading_text, phrase):
    assert phrase in format_methods(compare_with_provenance(**fields), "source")
    assert phrase not in format_methods(compare_with_provenance(**misleading_text), "source")


def test_result_names_estimator():
    study = ROOT / "tests/data/released/0.2.0/study"
    result = smadbench.compare("kinect-anthropometric", "mocap", study=study, metrics="position")
    assert [item.estimator for item in result.trials[0].inputs.values()] == ["kinect-anthropometric", None]


def test_load_migrates_inputs_of_released_result(saved):
    content = json.loads((ROOT / "tests/data/released/0.2.0/result.json").read_bytes())
    content["trials"][0]["inputs"]["kinect"] |= {
        "format": "estimated by lifter",
        "notes": ["no times or rate in the file: the usual 30 Hz is assumed"],
    }
    inputs = smadbench.Result.load(saved("result.json", json.dumps(content))).trials[0].inputs
    assert [(item.clock, item.estimator) for item in inputs.values()] == [("assumed", "lifter"), (None, None)]


def test_joint_origins_follow_kind_and_method():
    result = compare_with_provenance()
    result.joint_origin_details += [
        JointOrigin(text="a", kind="stand-in", method="Harrington regression"),
        JointOrigin(text="b", kind="stand-in", method=""),
        JointOrigin(text="c", kind="derived", method="Plug-in Gait chord"),
        JointOrigin(text="Harrington stands in", kind="centre", method=""),
    ]
    result.joint_origin_counts["source"]["reference"] |= {
        "left_hip": {"a": 3},
        "right_hip": {"a": 3},
        "left_knee": {"b": 1, "c": 2},
        "left_ankle": {"Harrington stands in": 3},
    }
    assert list(provenance.describe_joint_origins(result, "source", "reference")) == [
        "the hip centres were estimated by Harrington's regression",
        "the left knee centres were derived from markers and body measurements as in Plug-in Gait in 2 trials, "
        "and represented by a surface marker or a neighbouring point in 1 trial",
    ]


def test_methods_name_regression_of_marker_file(saved):
    _, reference = build_motion_pair(3)
    hips = reference.positions[:, [6, 7, 6, 7]] + [[0.08, 0, 0.08], [0.08, 0, 0.08], [-0.1, 0, 0.1], [-0.1, 0, 0.1]]
    positions = reference.positions.copy()
    positions[:, :4] = hips
    names = "LASI RASI LPSI RPSI LWJC RWJC LSHO RSHO LKJC RKJC LAJC RAJC".split()
    positions[:, 6:8] = reference.positions[:, :2]
    path = saved("markers.trc", build_motion(reference.times, positions, tuple(names)))
    result = smadbench.compare(reference, path, metrics="position", align="none")
    assert "the hip centres were estimated by Harrington's regression" in format_methods(result, "source")


def test_notes_sum_zero_samples_over_trials(saved):
    _, reference = build_motion_pair(3)
    for index, zero_count in enumerate((1, 0, 12)):
        positions = reference.positions.copy()
        positions[5 : 5 + zero_count, 4] = 0
        saved(f"k/s{index}.csv", build_motion(reference.times, positions))
        saved(f"m/s{index}.csv", reference)
    study_file = saved("study.toml", '[sources.k]\nfiles = "k/{subject}.csv"\n[sources.m]\nfiles = "m/{subject}.csv"')
    result = smadbench.compare("k", "m", study=study_file.parent, align="none", metrics="position")
    (note,) = (note for note in provenance.summarize_notes(result.trials, "k") if "missing" in note)
    assert note.startswith("13 samples ")
    assert note.endswith("(total, in 2 of 3 trials)")
