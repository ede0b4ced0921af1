"""The provenance that changes a score, and that every written file therefore stores."""

from collections.abc import Mapping

from smadbench.io.recording import Recording
from smadbench.motion import Motion

MARK_NAMES = ("setup_frames", "assumed_clock", "pose_only")


def get_marks(motion: Motion) -> dict[str, int]:
    """Return the non-zero marks of ``motion``: the count of setup frames, and 1 for each flag that is set."""
    provenance = motion.provenance
    values = provenance.setup_frames, provenance.clock == "assumed", provenance.pose_only
    return {name: int(value) for name, value in zip(MARK_NAMES, values, strict=True) if value}


def restore_marks(recording: Recording, marks: Mapping[str, float]) -> None:
    """Set the ``marks`` that a file stores on ``recording``. Absent and NaN values count as 0."""
    if marks.get("setup_frames", 0) > 0:
        recording.setup_frames = int(min(marks["setup_frames"], len(recording.points)))
    recording.is_clock_assumed = bool(marks.get("assumed_clock", 0) > 0)
    recording.pose_only = bool(marks.get("pose_only", 0) > 0)
    if recording.pose_only:  # the body's size is arbitrary, so the unit must not be inferred from it
        recording.unit = recording.unit or "m"
