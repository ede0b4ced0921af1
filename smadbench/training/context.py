"""The argument of an estimator's ``fit``."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from smadbench.io import disk_cache
from smadbench.io.model_files import Arrays
from smadbench.motion import Motion
from smadbench.training.model import decode_safetensors, encode_safetensors

if TYPE_CHECKING:
    from smadbench.manifold import Manifold

MAX_PROGRESS_LINES = 10  # per training run
_CURVE_ARRAY = "smadbench.curve"  # holds the learning curve in a checkpoint

log = logging.getLogger("smadbench")


@dataclass(frozen=True)
class Example:
    """One trial of a training subject.

    Attributes
    ----------
    inputs
        The arguments that ``estimate`` receives for this trial.
    target
        The reference's joints at each frame of the first input, in metres; NaN outside the trial's window. If that
        input is a skeleton, the target has its axes and its left and right sides.
    subject
        The subject's identifier.
    fields
        The trial's fields, such as ``action`` and ``view``.
    """

    inputs: tuple[Any, ...]
    target: Motion
    subject: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)


@dataclass
class Training:
    """The data and settings of one training run.

    Attributes
    ----------
    examples
        The trials of the training subjects.
    settings
        The estimator's default settings, with the user's overrides.
    manifold
        The pose manifold, if the estimator requires one.
    title
        The prefix of progress messages.
    key
        The cache key of checkpoints; None disables them.
    refitted
        Whether each trial's estimate is aligned by a separate rigid fit before it is scored.
    curve
        The loss in each completed epoch.
    """

    examples: Sequence[Example]
    settings: Mapping[str, Any] = field(default_factory=dict)
    manifold: Manifold | None = None
    title: str = "training"
    key: str | None = None
    refitted: bool = True
    curve: list[float] = field(default_factory=list)

    def report(self, loss: float, epochs: int) -> None:
        """Append one epoch's ``loss`` to the learning curve, and log the progress toward ``epochs`` in total."""
        self.curve.append(round(float(loss), 6))
        if MAX_PROGRESS_LINES * len(self.curve) % epochs < MAX_PROGRESS_LINES:
            log.info("%s: epoch %d of %d, loss %.4f", self.title, len(self.curve), epochs, loss)

    def checkpoint(self, state: Arrays) -> None:
        """Cache the arrays ``state``, which ``resume`` returns if the run is interrupted and restarted."""
        if self.key:
            content = encode_safetensors({**state, _CURVE_ARRAY: np.array(self.curve)})
            disk_cache.save_entry("checkpoint", self.key, content)

    def resume(self) -> Arrays | None:
        """Restore the learning curve and return the arrays of the last checkpoint; None if there is none."""
        content = disk_cache.load_entry("checkpoint", self.key) if self.key else None
        if content is None:
            return None
        state, _ = decode_safetensors(content)
        self.curve = state.pop(_CURVE_ARRAY).tolist()
        log.info("%s: resuming after %d epochs", self.title, len(self.curve))
        return state
