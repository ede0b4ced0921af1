"""Cross-validated recordings: each fold's estimators, trained without its test subjects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

from smadbench.evaluation.conditions import filter_trials
from smadbench.evaluation.config import EvaluationConfig
from smadbench.evaluation.config_builder import build_source_config
from smadbench.evaluation.cross_validation import fit_folds
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.handles import RecordingHandle, list_recordings
from smadbench.evaluation.splits import split_folds
from smadbench.evaluation.training_settings import TrainingTables
from smadbench.study import Study


@dataclass(frozen=True)
class TrainedFold:
    """A study with the models of one fold."""

    study: Study
    test_subjects: set[str]
    config: EvaluationConfig

    @property
    def sources(self) -> list[str]:
        """The sources, as the study and the plugins spell them."""
        return self.config.sources

    @property
    def reference(self) -> str:
        """The study's reference."""
        return self.config.reference

    def list_recordings(self, source: str) -> list[RecordingHandle]:
        """List the recordings of ``source`` in all trials that are not excluded, computed with this fold's models."""
        return list_recordings(self.study, self.config, source)


def train_folds(
    sources: Sequence[str],
    *,
    study: str | PathLike[str] | None = None,
    folds: int | None = None,
    train_on: Sequence[str] = (),
    training: TrainingTables | None = None,
    jobs: int | None = 1,
    scheduler: str | None = None,
) -> list[TrainedFold]:
    """Train the estimators among ``sources``, and any manifold that they need, once for each fold.

    Parameters
    ----------
    sources
        Names of the study's sources or of estimators.
    study
        A study.toml or its directory; by default as in ``smadbench compare``.
    folds
        The number of folds by subject; None for the study's one split.
    train_on
        ``FIELD=VALUE`` conditions on the trials that estimators and manifolds are fitted on.
    training
        Settings by estimator, which are merged with the study's.
    jobs, scheduler
        Where the work is done, as in ``smadbench.compare``.
    """
    loaded_study, config = build_source_config(sources, None if study is None else Path(study), training=training)
    test_subjects = split_folds(loaded_study, folds)
    training_study = replace(loaded_study, trials=filter_trials(loaded_study, train_on))
    with Executor(jobs, scheduler) as executor:
        trained = fit_folds(training_study, config, test_subjects, executor, is_split_explicit=True)
    return [TrainedFold(loaded_study, subjects, fold.config) for fold, subjects in zip(trained, test_subjects)]
