"""Files that release 0.2.0 stored, from a simulated study, open without loss and are usable."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import smadbench
from paths import RELEASED
from smadbench import leaderboard
from smadbench.io.files import hash_content
from smadbench.leaderboard.schema import Board
from smadbench.manifold import Manifold
from smadbench.training import Model

STUDY = RELEASED / "study"
ENTRY_NAMES = ["constant-offset", "frozen-pose", "kinect"]


def assert_contains(actual, expected, location="$"):
    """Assert that every value of ``expected`` is in ``actual``, whose dictionaries may have more keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert key in actual, f"{location}.{key} is lost"
            assert_contains(actual[key], value, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, f"{location}[{index}]")
    else:
        assert actual == expected, location


@pytest.fixture
def reports(tmp_path):
    """A writable copy of the stored board."""
    return shutil.copytree(RELEASED / "reports", tmp_path / "reports")


def test_result_loads_every_stored_value():
    result = smadbench.Result.load(RELEASED / "result.json")
    assert_contains(json.loads(result.to_json()), json.loads((RELEASED / "result.json").read_bytes()))
    assert len(result.records()) == len(result.metrics)


def test_study_reproduces_stored_position_error_and_input_hashes():
    stored = smadbench.Result.load(RELEASED / "result.json")
    result = smadbench.compare("kinect", "mocap", study=STUDY, metrics=["position"], jobs=1)
    assert result.counts["kinect"].analysed == 3
    assert result.value("position", "mpjpe") == pytest.approx(stored.value("position", "mpjpe"), rel=0.02)
    for trial, stored_trial in zip(result.trials, stored.trials, strict=True):
        for name, stored_input in stored_trial.inputs.items():
            assert trial.inputs[name].sha256 == stored_input.sha256


def test_manifold_scores_another_recording(cli):
    manifold = Manifold.load(RELEASED / "manifold.npz")
    assert manifold.archive.to_bytes() == (RELEASED / "manifold.npz").read_bytes()
    smadbench.simulate("other", subjects=1, actions=["knee-lift"], views=[0], seconds=4, seed=11)
    files = [next(Path("other", name).iterdir()) for name in ("kinect", "mocap")]
    result = smadbench.compare(*files, metrics=["manifold"], manifold=RELEASED / "manifold.npz")
    assert result.models["manifold"]["sha256"] == manifold.hash
    assert 0 < result.value("manifold", "relative_mse") < 1


def test_quality_model_scores_a_recording(cli):
    run = cli("quality", "score", RELEASED / "quality.npz", STUDY / "mocap/s01_knee-lift_0.c3d", "--json")
    assert run.code == 0, run.text
    [sequence] = run.json["sequences"]
    assert sequence["score"] == pytest.approx(-2.3275, abs=0.05)  # as 0.2.0 scored it
    assert not sequence["abnormal"]


def test_estimator_model_corrects_its_training_recording():
    path = RELEASED / "calibrated.safetensors"
    model = Model.load(path)
    assert set(model.metadata.files) <= {hash_content(file) for file in STUDY.glob("*/*")}
    assert Model.from_bytes(model.to_bytes(), path.name).hash == model.hash
    recording = STUDY / f"kinect/{model.metadata.subjects[0]}_knee-lift_0.csv"
    corrected = smadbench.read(recording, estimator="kinect-calibrated", weights=str(path))
    reference = STUDY / f"mocap/{model.metadata.subjects[0]}_knee-lift_0.c3d"
    errors = [
        smadbench.compare(source, reference, metrics=["position"]).value("position", "mpjpe")
        for source in (corrected, recording)
    ]
    assert np.isfinite(errors).all()
    assert errors[0] < errors[1]


def test_board_opens_with_valid_checksums():
    board = Board(RELEASED / "reports/simulated-study")
    assert [path.stem for path in board.list_entry_paths()] == ENTRY_NAMES
    for path in board.list_entry_paths():
        assert board.load_entry(path).compute_checksum() == json.loads(path.read_bytes())["checksum"]


def test_board_builds_with_every_stored_value(reports, tmp_path):
    leaderboard.build(tmp_path / "site", reports=reports)
    [published] = json.loads((tmp_path / "site/leaderboard.json").read_bytes())["boards"]
    for name in ENTRY_NAMES:
        stored = json.loads((reports / f"simulated-study/entries/{name}.json").read_bytes())
        assert_contains(published["entries"][name], stored)
    assert [row["entry"] for row in published["rankings"]["position"]] == ["constant-offset", "kinect", "frozen-pose"]


def test_board_verifies_against_its_study(reports):
    findings = leaderboard.verify(reports=reports, study=STUDY)
    assert [finding.entry for finding in findings] == ENTRY_NAMES
    assert [finding for finding in findings if finding.how in ("failed", "schema")] == []
