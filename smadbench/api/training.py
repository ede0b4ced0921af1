"""Trains an estimator on a study's training subjects."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from smadbench import registry
from smadbench.errors import InputError, format_list
from smadbench.evaluation.config_builder import build_source_config
from smadbench.evaluation.consistency import mark_inconsistent_trials
from smadbench.evaluation.cross_validation import fit_folds
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.splits import get_test_subjects
from smadbench.evaluation.training_settings import merge_training_tables
from smadbench.hooks import Estimator
from smadbench.training.model import Model


def train(
    estimator: str,
    *,
    study: str | PathLike[str] | None = None,
    out: str | PathLike[str] | None = None,
    where: Sequence[str] = (),
    all_subjects: bool = False,
    manifold: str | PathLike[str] | None = None,
    **settings: Any,
) -> Model:
    """Train an estimator against the study's reference, as ``smadbench train`` does.

    Parameters
    ----------
    estimator
        Its name, optionally as ``NAME@SOURCE``.
    study
        A study.toml or its directory; by default as in ``smadbench compare``.
    out
        Where to save the model.
    where
        ``FIELD=VALUE`` conditions on the training trials.
    all_subjects
        Whether to train on the study's test subjects too.
    manifold
        A saved manifold, in place of one that is fitted.
    **settings
        The estimator's, which may name a ``preset``. They are merged with the study's.
    """
    if out is not None:
        Model.check_output_path(Path(out))
    loaded_study, config = build_source_config([estimator], None if study is None else Path(study))
    name = config.sources[0]
    if name not in config.get_trainable_estimators(name):
        trainable = format_list((other.name for other in registry.get_all(Estimator).values() if other.fit), 20)
        raise InputError(f"{name} learns nothing; these do: {trainable}")
    config = replace(
        config,
        metrics=[],
        settings={source: source_settings for source, source_settings in config.settings.items() if source != name},
        training=merge_training_tables(config.training, {name: settings}),
        train_on=[where] if isinstance(where, str) else list(where),
    )
    test_subjects = set() if all_subjects else get_test_subjects(loaded_study)
    manifold_path = None if manifold is None else Path(manifold)
    loaded_study = mark_inconsistent_trials(loaded_study, config, Executor())
    (fold,) = fit_folds(loaded_study, config, [test_subjects], Executor(), manifold_path=manifold_path)
    model = fold.config.models[name]
    if isinstance(model, str):
        raise InputError(model)
    if out is not None:
        model.save(out)
    return model
