"""Runs the evaluation pipeline over a study. Each stage returns its output and changes none of its inputs.

=  ====================  ======================================================
1  build the config      `config_builder.build_config`
2  load a trial          `loader.TrialLoader`
3  run the estimators    `loader.TrialLoader`
4  align                 `aligner.TrialAligner`
5  resample              `resampling`
6  compute the metrics   `scoring.compute_metrics`
7  aggregate             `aggregation.Aggregator`
8  write the report      `smadbench.report`
=  ====================  ======================================================

The config's protocol drives stages 2 to 5. Training (`cross_validation`) is an earlier pass of those stages over the
training subjects.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from smadbench.errors import InputError
from smadbench.evaluation.cache_keys import CacheKey
from smadbench.evaluation.conditions import filter_trials
from smadbench.evaluation.config import EvaluationConfig, Fold
from smadbench.evaluation.executor import Executor
from smadbench.evaluation.protocol import Task
from smadbench.evaluation.result_cache import CacheEntry, Computed
from smadbench.evaluation.scoring import TrialScore, compute_metrics, import_metrics
from smadbench.evaluation.serialization import encode_value
from smadbench.evaluation.splits import get_subjects, split_folds
from smadbench.study import Study, Trial

type Progress = Callable[[int, int], None]  # takes the steps done, and the steps in all


def prepare_folds(
    study: Study, config: EvaluationConfig, executor: Executor, fold_count: int | None, manifold_path: Path | None
) -> list[Fold]:
    """Return the folds of a comparison with their trained models; one fold of all subjects if nothing is trained."""
    with_weights = {name for name in config.get_dependencies() if config.get_settings(name).weights}
    untrained = [name for name in config.get_trainable_estimators() if name not in with_weights]
    if not (with_weights or untrained or manifold_path or "manifold" in config.metrics):
        return [Fold(config, get_subjects(study))]
    if untrained and len(get_subjects(study)) < 2:
        raise InputError(
            f"{untrained[0]} learns from some subjects and is scored on others, but {study.name} has one; "
            "put {subject} in its patterns, or give a model with --weights"
        )
    from smadbench.evaluation.cross_validation import fit_folds  # most comparisons do not need its imports

    is_explicit = fold_count is not None or study.test_subjects is not None
    splits = split_folds(study, fold_count)
    return fit_folds(study, config, splits, executor, is_split_explicit=is_explicit, manifold_path=manifold_path)


def list_recorded_trials(study: Study, folds: Sequence[Fold]) -> list[Trial]:
    """List the trials of the scored subjects that any of the sources has recorded, including the excluded ones."""
    config = folds[0].config
    unscored_subjects = get_subjects(study).difference(*(fold.test_subjects for fold in folds))
    systems = {*config.sources, config.reference}
    has_computed_source = config.motions or not systems <= study.sources.keys()  # it has no files to tell by
    selected_ids = {trial.id for trial in filter_trials(study, config.where, excluded=True)}
    return [
        replace(trial, other_views=[view for view in trial.other_views if view.id in selected_ids])
        for trial in study.trials
        if trial.id in selected_ids
        and trial.subject not in unscored_subjects
        and (has_computed_source or systems & {*trial.files, *trial.conflicts})
    ]


def _build_cache_key(config: EvaluationConfig) -> CacheKey:
    """Return the key of the scores under ``config``."""
    metric_models = {
        name: (fitted.metadata.get("sha256"), sorted(fitted.test_subjects), fitted.note)
        for name, fitted in config.metric_models.items()
    }
    directory = config.study_directory and config.study_directory.absolute()
    options = config.metrics, config.joints, config.clinical, config.with_details, config.with_series, directory
    protocol = type(config.protocol).__name__
    return CacheKey(config, config.sources, protocol, metric_models, options, metrics=config.metrics)


def _score_group(tasks: Sequence[Task]) -> list[list[TrialScore]]:
    """Run stages 2 to 6 on one group of trials, or take their scores from the cache. This is a worker's task."""
    config = tasks[0].config
    import_metrics(config.metrics)

    def compute_scores() -> Computed[list[list[TrialScore]]]:
        paired = config.protocol.pair_sources(tasks)
        scores = [compute_metrics(task.config, sources) for task, sources in zip(tasks, paired.value)]
        has_failure = any(score.has_metric_failure for trial_scores in scores for score in trial_scores)
        return Computed(scores, paired.files, is_cacheable=paired.is_cacheable and not has_failure)

    rig_fits = [encode_value(dict(task.rig_fits)) for task in tasks]
    entry = CacheEntry("trial", tasks[0].cache_key, config, [task.trial for task in tasks], rig_fits)
    return entry.load_or_compute(compute_scores)


def score_trials(
    folds: Sequence[Fold], trials: Sequence[Trial], executor: Executor, progress: Progress | None = None
) -> Iterator[tuple[Trial, TrialScore]]:
    """Yield each source's score in each of ``trials`` that is not excluded, in order, under its subject's fold."""
    folds_by_subject: dict[str, tuple[EvaluationConfig, CacheKey]] = {}
    for fold in folds:
        folds_by_subject |= dict.fromkeys(fold.test_subjects, (fold.config, _build_cache_key(fold.config)))
    tasks = []
    for trial in trials:
        if not trial.exclude:
            config, cache_key = folds_by_subject[trial.subject]
            tasks.append(Task(config, trial, cache_key))
    steps_done = count(1)
    step_count = len(tasks)

    def advance_progress(total: int) -> None:
        if progress:
            progress(next(steps_done), total)

    def advance_first_pass() -> None:
        nonlocal step_count
        step_count = 2 * len(tasks)
        advance_progress(step_count)

    groups = folds[0].config.protocol.group_tasks(tasks, executor, advance_first_pass)
    for group, group_scores in zip(groups, executor.run_tasks(_score_group, [(group,) for group in groups])):
        for task, trial_scores in zip(group, group_scores):
            yield from ((task.trial, score) for score in trial_scores)
            advance_progress(step_count)
