"""The checks of an estimator."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from smadbench.errors import InputError
from smadbench.evaluation.aligner import TrialAligner
from smadbench.evaluation.config import EvaluationConfig
from smadbench.evaluation.config_builder import build_source_config
from smadbench.evaluation.cross_validation import fit_folds
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.splits import get_subjects
from smadbench.hooks import Estimator
from smadbench.motion import Motion
from smadbench.numerics.arrays import is_present, vector_norm
from smadbench.numerics.clock import find_nearest
from smadbench.study import Study
from smadbench.testing.assertions import are_equal, assert_plugin, check_joints, insert_gaps
from smadbench.training import Model
from smadbench.training.estimators import EstimatorInput, run_estimator

TRAINING_SUBJECT_COUNT = 2
TIME_TOLERANCE_S = 0.1
MAX_GAP_FRACTION = 0.3  # of a joint's frames that a gap of a few frames may cost
CAUSAL_TOLERANCE_M = 1e-4


def _train_briefly(study: Study, config: EvaluationConfig, test_subject: str) -> EvaluationConfig:
    """Return ``config`` with models that are trained on a few other subjects, if it needs any."""
    if not config.get_trainable_estimators():
        return config
    subjects = [*sorted(get_subjects(study) - {test_subject})[:TRAINING_SUBJECT_COUNT], test_subject]
    small_study = replace(study, trials=[trial for trial in study.trials if trial.subject in subjects])
    trained = fit_folds(small_study, config, [{test_subject}], Executor())[0].config
    for model in trained.models.values():
        if isinstance(model, str):
            raise InputError(model)
    return trained


def _map_motions(inputs: list[EstimatorInput], function: Callable[[Motion], Motion]) -> list[EstimatorInput]:
    """Apply ``function`` to every motion among an estimator's ``inputs``."""

    def map_input(estimator_input: EstimatorInput) -> EstimatorInput:
        if isinstance(estimator_input, list):
            return list(map(function, estimator_input))
        return function(estimator_input) if isinstance(estimator_input, Motion) else estimator_input

    return list(map(map_input, inputs))


def _check_gaps(name: str, complete: Motion, with_gaps: Motion) -> None:
    """Compare the estimates from complete inputs and from inputs with short gaps."""
    if with_gaps.names != complete.names:
        return
    expected = complete.positions[find_nearest(complete.times, with_gaps.times)]
    lost_fraction = (is_present(expected) & ~is_present(with_gaps.positions)).mean(axis=0).max()
    fault = "lets a short gap spread over the trial; leave NaN out of filters and means"
    assert_plugin(lost_fraction < MAX_GAP_FRACTION, name, fault)
    distances_from_origin = vector_norm(expected)
    is_pulled = (vector_norm(with_gaps.positions - expected) > 0.5 * distances_from_origin) & (
        distances_from_origin > 1
    )
    fault = "pulls joints toward the origin at a gap; a missing sample is NaN, never zero"
    assert_plugin(not is_pulled.any(), name, fault)


def _count_frames_until(motion: Motion, end: float) -> int:
    return int(np.searchsorted(motion.times, end, "right"))


def check_estimator(estimator: Estimator, study_path: Path, settings: Mapping[str, Any]) -> None:
    """Check ``estimator`` on the study's first trial. ``settings`` are those of any training."""
    name = estimator.name
    study, config = build_source_config([name], study_path)
    trial = next(trial for trial in study.trials if not trial.exclude)
    config = replace(config, metrics=[], training={key: dict(settings) for key in config.get_trainable_estimators()})
    configs = [_train_briefly(study, config, trial.subject) for _ in range(2)]
    models = [model for trained in configs if isinstance(model := trained.models.get(name), Model)]
    assert_plugin(
        len({model.hash for model in models}) <= 1, name, "learns another model the second time; use its seed"
    )
    loader = TrialAligner(configs[0], trial).loader
    inputs = loader.load_inputs(estimator)
    frame_times = loader.load_frame_times(loader.list_file_inputs(name)[0])

    def estimate_joints(estimator_inputs: list[EstimatorInput]) -> Motion:
        return check_joints(run_estimator(estimator, estimator_inputs, models[0] if models else None), name)

    complete = estimate_joints(inputs)
    is_repeatable = are_equal(complete.positions, estimate_joints(inputs).positions)
    assert_plugin(is_repeatable, name, "gives other joints the second time; seed what is random")
    if estimator.same_clock:
        keeps_times = frame_times[0] - TIME_TOLERANCE_S < complete.times[0]
        keeps_times &= complete.times[-1] < frame_times[-1] + TIME_TOLERANCE_S
        assert_plugin(keeps_times, name, "leaves its input's times; keep them, or leave out same_clock")
    _check_gaps(name, complete, estimate_joints(_map_motions(inputs, insert_gaps)))
    if estimator.future_frames is False:
        end = frame_times[len(frame_times) // 2]
        early = estimate_joints(
            _map_motions(inputs, lambda motion: motion.frames(slice(_count_frames_until(motion, end))))
        )
        count = min(len(early), _count_frames_until(complete, end))
        is_causal = are_equal(early.positions[:count], complete.positions[:count], CAUSAL_TOLERANCE_M)
        assert_plugin(is_causal, name, "uses later frames, though it says future_frames=False; correct one of the two")
