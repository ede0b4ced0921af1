"""The experiments of the CNN plugin, on the baselines, which do not need torch."""

import json

import pytest

from smadbench import InputError
from smadbench.api.experiments import ExperimentOptions
from smadbench_cnn.experiments.sources import BASELINES, select_sources

EXPERIMENT_NAMES = ["inputs", "views", "quality"]


def assign_seed(study_path, estimator):
    options = ExperimentOptions(study_path=study_path, estimators=[estimator], training={"seed": 3})
    return options.assign_training_settings(select_sources(options, ()), BASELINES)


@pytest.mark.parametrize("name", EXPERIMENT_NAMES)
def test_experiment_writes_tables_and_figure(cli, filmed_study, tmp_path, name):
    run = cli("experiment", name, "--study", filmed_study, "--estimator", "keypoint-ridge", "--out", "out")
    for expected_text in ("Table", "mean-pose", "The paper's findings", "SIMULATED"):
        assert expected_text in run.text
    document = json.loads((tmp_path / "out/experiment.json").read_text())
    assert document["experiment"] == name
    assert document["rows"]
    assert (tmp_path / f"out/figures/{name}.pdf").exists()


def test_help_and_unknown_name_list_registered_experiments(cli):
    help_text = cli("experiment", "--help").text
    run = cli("experiment", "input")
    assert run.code == 2
    for name in EXPERIMENT_NAMES:
        assert f"{name} Sardari" in help_text
        assert f"'{name}'" in run.err


@pytest.mark.parametrize(
    ("estimator", "expected_target"), [("fused@rgb-cnn", "rgb-cnn"), ("kinect-calibrated", "kinect-calibrated")]
)
def test_training_settings_reach_trainable_estimator(filmed_study, estimator, expected_target):
    assert assign_seed(filmed_study, estimator) == {expected_target: {"seed": 3}}


def test_training_settings_without_trainable_estimator_are_rejected(filmed_study):
    with pytest.raises(InputError, match="none of kinect takes seed"):
        assign_seed(filmed_study, "kinect")
