"""Handles to single recordings, which are read only when they are trained on or assessed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from smadbench.errors import InputError
from smadbench.evaluation.aligner import TrialAligner
from smadbench.evaluation.config import EvaluationConfig
from smadbench.evaluation.windows import find_window_rows, get_reference_window
from smadbench.io.files import hash_content
from smadbench.motion import Motion
from smadbench.study import Study, Trial


@dataclass(frozen=True)
class RecordingHandle:
    """One recording, not yet read."""

    name: str  # its trial's id, or its path
    subject: str
    open: Callable[[], Motion]
    path: Path | None = None
    source: str = ""
    fields: Mapping[str, str] = field(default_factory=dict)

    def compute_hash(self) -> str:
        """Return the SHA-256 of its file, by which a model records what it was fitted on; empty without a file."""
        return hash_content(self.path) if self.path and self.path.exists() else ""


def _load_recording(config: EvaluationConfig, trial: Trial, source: str, *, is_cropped: bool) -> Motion:
    aligner = TrialAligner(config, trial)
    motion = aligner.loader.load_motion(source)
    if not is_cropped:
        return motion
    rows = find_window_rows(motion.times, get_reference_window(aligner), motion.provenance.setup_frames)
    if rows.start >= rows.stop:
        raise InputError(f"{motion.provenance.name} has no frame between start and end; correct trials.csv")
    return motion.frames(rows)


def list_recordings(study: Study, config: EvaluationConfig, source: str) -> list[RecordingHandle]:
    """List the recordings of ``source`` in the trials that are not excluded.

    Those of the reference, whose clock the trials' windows are on, are cropped to them.
    """
    is_computed = source not in study.sources or bool(config.motions)
    return [
        RecordingHandle(
            name=trial.id,
            subject=trial.subject,
            open=partial(_load_recording, config, trial, source, is_cropped=source == config.reference),
            path=trial.files.get(source),
            source=source,
            fields=trial.labels,
        )
        for trial in study.trials
        if not trial.exclude and (is_computed or source in trial.files)
    ]
