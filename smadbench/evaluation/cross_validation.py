"""Trains the manifold and the estimators of each fold on the subjects outside it."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from smadbench.errors import InputError, format_count, format_list
from smadbench.evaluation.conditions import filter_trials
from smadbench.evaluation.config import EvaluationConfig, Fold, MetricModel
from smadbench.evaluation.estimator_fitting import TrainingJob, train_estimator
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.loader import TrialLoader
from smadbench.evaluation.manifold_fitting import adopt_manifold, fit_fold_manifold
from smadbench.evaluation.splits import get_subjects, list_seen_subjects
from smadbench.evaluation.training_settings import merge_training_settings, resolve_training_settings
from smadbench.hooks import Estimator
from smadbench.manifold import Manifold
from smadbench.study import Study
from smadbench.training import Model
from smadbench.training.estimators import load_estimator_model
from smadbench.training.model import ModelMetadata

log = logging.getLogger("smadbench")


def _find_model_subjects(model: Model, study: Study) -> set[str]:
    """Return the subjects that ``model`` was trained on.

    They are found by their files, and by name if the model comes from a real study of this name, whose files may have
    changed since.
    """
    is_same_study = model.metadata.study == study.name and not study.simulated
    named_subjects = set(model.metadata.subjects) if is_same_study else set()
    return list_seen_subjects(study, model.metadata.files) | (get_subjects(study) & named_subjects)


def _load_saved_models(
    study: Study, config: EvaluationConfig, requested_subjects: set[str]
) -> tuple[dict[str, Model], set[str]]:
    """Return the models that ``weights`` names, by source, and the subjects that any of them was trained on.

    A model that was trained on all subjects, or on any of the ``requested_subjects``, is refused.
    """
    models = {}
    training_subjects: set[str] = set()
    for name, estimator in config.get_dependencies().items():
        weights = config.get_settings(name).weights
        if not weights or (estimator and not estimator.fit):
            continue
        models[name] = load_estimator_model(estimator, Path(weights)) if estimator else Model.load(weights)
        subjects = _find_model_subjects(models[name], study)
        leaked = subjects if subjects >= get_subjects(study) else subjects & requested_subjects
        if leaked:
            description = format_list(sorted(leaked), 4) if all(leaked) else "these recordings"
            raise InputError(
                f"{Path(weights).name} was trained on {description}, and is not scored there; give it other subjects"
            )
        training_subjects |= subjects
    return models, training_subjects


def _build_job(study: Study, fold: Fold, estimator: Estimator, title: str) -> TrainingJob | str:
    """Return the training of ``estimator`` on ``fold``, or why there can be none."""
    config = fold.config
    settings = resolve_training_settings(estimator, merge_training_settings(estimator.name, config.training))
    fitted_manifold = config.metric_models.get("manifold") if estimator.manifold else None
    if fitted_manifold and not fitted_manifold.model:
        return fitted_manifold.note
    fullest_trial = max(fold.training_trials or study.trials, key=lambda trial: len(trial.files))
    try:
        TrialLoader(config, fullest_trial).list_file_inputs(estimator.name)
    except InputError as error:
        return f"{estimator.name} needs {' and '.join(estimator.inputs)}: {error}"
    manifold = fitted_manifold.model if fitted_manifold else None
    metadata = ModelMetadata(
        estimator=estimator.name,
        settings=settings,
        study=study.name,
        reference=config.reference,
        simulated=study.simulated,
        manifold=manifold and manifold.hash,
    )
    return TrainingJob(
        config=replace(config, joints=None, metric_models={}),  # neither bears on a model
        estimator=estimator.name,
        trials=fold.training_trials,
        metadata=metadata,
        manifold=manifold,
        title=title,
    )


def _announce_training(name: str, jobs: Sequence[TrainingJob], fold_count: int) -> None:
    if fold_count == 1:
        scope = f"on {format_count(len({trial.subject for trial in jobs[0].trials}), 'subject')}"
    else:
        scope = f"for {format_count(len(jobs), 'fold')}"
    log.warning("Training %s %s. This is done once, and resumes if it is stopped.", name, scope, extra={"plain": True})


def _run_jobs(jobs: Sequence[TrainingJob], executor: Executor) -> list[Model | str]:
    """Return each job's model, or why it has none, and warn of the trials that an estimator had to skip."""
    models: list[Model | str] = []
    skipped_trials: dict[str, dict[str, None]] = {}
    for job, result in zip(jobs, executor.run_tasks(train_estimator, [(job,) for job in jobs], long=True)):
        models.append(Model.from_bytes(result.content, job.title) if result.content else result.error)
        skipped_trials.setdefault(job.estimator, {}).update(dict.fromkeys(result.skipped_trials))
    for name, causes in skipped_trials.items():
        if causes:
            trial_count = format_count(len(causes), "trial")
            log.warning("%s did not learn from %s, such as %s", name, trial_count, next(iter(causes)))
    return models


def _train_side_by_side(
    study: Study, folds: list[Fold], estimators: Mapping[str, Estimator], executor: Executor
) -> list[Fold]:
    """Return ``folds`` with the models of ``estimators``, none of which depends on another."""
    models = [dict(fold.config.models) for fold in folds]
    pending: list[tuple[int, TrainingJob]] = []
    for name, estimator in estimators.items():
        for index, fold in enumerate(folds):
            job = _build_job(study, fold, estimator, f"{name} (fold {index + 1})" if len(folds) > 1 else name)
            if isinstance(job, str):
                models[index][name] = job
            elif cached_model := job.load_cached_model():
                models[index][name] = cached_model
            else:
                pending.append((index, job))
        if jobs := [job for _, job in pending if job.estimator == name]:
            _announce_training(name, jobs, len(folds))
    for (index, job), model in zip(pending, _run_jobs([job for _, job in pending], executor)):
        models[index][job.estimator] = model
    return [replace(fold, config=replace(fold.config, models=trained)) for fold, trained in zip(folds, models)]


def _train_estimators(
    study: Study, folds: list[Fold], estimators: Mapping[str, Estimator], executor: Executor
) -> list[Fold]:
    """Return ``folds`` with the models of ``estimators``. Each waits for the models of its inputs."""
    config = folds[0].config
    remaining = dict(estimators)
    while remaining:
        ready = [name for name in remaining if remaining.keys() & config.get_dependencies(name) == {name}]
        folds = _train_side_by_side(study, folds, {name: remaining.pop(name) for name in ready}, executor)
    return folds


def fit_folds(
    study: Study,
    config: EvaluationConfig,
    splits: Sequence[set[str]],
    executor: Executor,
    *,
    is_split_explicit: bool = False,
    manifold_path: Path | None = None,
) -> list[Fold]:
    """Fit the manifold and train the estimators of each fold, unless the cache has them.

    Parameters
    ----------
    study, config
        What to train, and on which trials.
    splits
        The test subjects of each fold.
    executor
        Runs the trainings.
    is_split_explicit
        Whether the user chose the test subjects, so that a saved model must not have seen any of them.
    manifold_path
        A saved manifold to use in every fold.
    """
    trainable = config.get_trainable_estimators()
    requested_subjects = set().union(*splits) if is_split_explicit else set()
    saved_models, seen_subjects = _load_saved_models(study, config, requested_subjects)
    untrained = {name: estimator for name, estimator in trainable.items() if name not in saved_models}
    saved_manifolds = [model.manifold for model in saved_models.values() if model.manifold]
    uses_manifold = bool(saved_manifolds) or any(estimator.manifold for estimator in trainable.values())
    if manifold_path or (uses_manifold and not config.has_explicit_metrics):
        config = replace(config, metrics=list(dict.fromkeys([*config.metrics, "manifold"])))
    config = replace(config, models={name: saved_models[name] for name in trainable if name in saved_models})
    saved_manifold = Manifold.load(manifold_path) if manifold_path else next(iter(saved_manifolds), None)

    def fit_metric_models(test_subjects: set[str]) -> dict[str, MetricModel]:
        if "manifold" not in config.metrics and not any(estimator.manifold for estimator in untrained.values()):
            return {}
        if saved_manifold:
            name = manifold_path.name if manifold_path else "the manifold"
            return {"manifold": adopt_manifold(study, config, saved_manifold, name)}
        return {"manifold": fit_fold_manifold(study, config, test_subjects)}

    trials = filter_trials(study, config.train_on)
    scores_test_subjects_only = untrained or len(splits) > 1 or (saved_models and is_split_explicit)
    folds = [
        Fold(
            config=replace(config, metric_models=fit_metric_models(test_subjects)),
            test_subjects=(test_subjects if scores_test_subjects_only else get_subjects(study)) - seen_subjects,
            training_trials=[trial for trial in trials if trial.subject not in test_subjects],
            has_trained_source=bool(trainable or saved_models),
        )
        for test_subjects in splits
    ]
    return _train_estimators(study, folds, untrained, executor)
