"""Trains one estimator on one fold, and caches its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from smadbench.errors import InputError
from smadbench.evaluation.cache_keys import CacheKey
from smadbench.evaluation.config import EvaluationConfig
from smadbench.evaluation.result_cache import CacheEntry, Computed
from smadbench.evaluation.training_data import TrainingSet, collect_examples
from smadbench.hooks import Estimator, load_implementation
from smadbench.io import disk_cache
from smadbench.io.files import hash_content
from smadbench.manifold import Manifold
from smadbench.numerics.arrays import is_present
from smadbench.study import Trial
from smadbench.training import Model, Training
from smadbench.training.estimators import isolate_plugin
from smadbench.training.model import ModelMetadata


@dataclass(frozen=True, kw_only=True)
class TrainingJob:
    """One training. Its config holds the models of the estimator's inputs, and nothing of the test subjects."""

    config: EvaluationConfig
    estimator: str
    trials: Sequence[Trial]
    metadata: ModelMetadata
    manifold: Manifold | None
    title: str

    @property
    def cache_entry(self) -> CacheEntry:
        """Where the model is cached."""
        return CacheEntry("model", CacheKey(self.config, [self.estimator], self.metadata), self.config, self.trials)

    def load_cached_model(self) -> Model | None:
        """Return the model, if it was trained before."""
        content = self.cache_entry.load_bytes()
        return Model.from_bytes(content, self.estimator) if content else None


@dataclass(frozen=True)
class TrainingResult:
    """What a worker returns from a training."""

    content: bytes | None  # the model's file
    error: str = ""  # why there is no model
    skipped_trials: Sequence[str] = ()  # each with its cause


def _is_refitted(config: EvaluationConfig, name: str) -> bool:
    """Return whether the estimate of ``name`` gets a rigid fit of its own in each trial when it is scored."""
    is_calibrated = any(config.get_settings(source).calibration for source in config.get_dependencies(name))
    return config.alignment.rig is None and config.alignment.mode in ("both", "space") and not is_calibrated


def _fit_model(job: TrainingJob, estimator: Estimator, data: TrainingSet, checkpoint_key: str | None) -> bytes:
    """Call the estimator's ``fit``, and return the model's file."""
    assert estimator.fit
    training = Training(
        data.examples,
        settings=job.metadata.settings,
        manifold=job.manifold,
        title=job.title,
        key=checkpoint_key,
        refitted=_is_refitted(job.config, estimator.name),
    )
    with isolate_plugin(f"the training of {estimator.name}"):
        arrays = load_implementation(estimator.fit)(training)
        if not isinstance(arrays, Mapping):
            raise TypeError(f"fit returned {type(arrays).__name__}, not arrays by name")
        metadata = msgspec.structs.replace(
            job.metadata,
            subjects=sorted({example.subject for example in data.examples}),
            files=sorted({hash_content(path) for path in data.files}),
            frames=sum(int(is_present(example.target.positions).any(axis=1).sum()) for example in data.examples),
            curve=training.curve,
        )
        contiguous = {name: np.require(array, None, "C") for name, array in arrays.items()}
        return Model(contiguous, metadata, job.manifold).to_bytes()


def train_estimator(job: TrainingJob) -> TrainingResult:
    """Collect the examples, fit the model and cache it. This is a worker's task."""
    estimator = job.config.get_estimator(job.estimator)
    assert estimator
    entry = job.cache_entry
    key = entry.compute_key()

    def compute_model() -> Computed[TrainingResult]:
        data = collect_examples(job.config, estimator, job.trials)
        if not data.examples:
            cause = f" ({data.failures[0]})" if data.failures else ""
            return Computed(TrainingResult(None, f"{estimator.name} has no trial to learn from{cause}"))
        try:
            content = _fit_model(job, estimator, data, key)
        except InputError as error:
            return Computed(TrainingResult(None, str(error), data.failures))
        return Computed(TrainingResult(content, skipped_trials=data.failures), data.files)

    result = entry.compute_and_save(compute_model, lambda trained: trained.content)
    if key and result.content:
        disk_cache.delete_entry("checkpoint", key)
    return result
