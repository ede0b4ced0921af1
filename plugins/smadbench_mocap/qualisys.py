"""Reader of Qualisys Track Manager's 3D TSV export."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from smadbench.errors import InputError
from smadbench.io.cells import parse_number
from smadbench.io.columns import parse_header, read_columns
from smadbench.io.recording import ReadOptions, Recording
from smadbench.io.sheet import Row, Sheet
from smadbench.motion import Event
from smadbench_mocap.gait_model import build_event


class _Preamble(NamedTuple):
    """The rows that precede the samples."""

    metadata: dict[str, list[str]]  # the cells of each row, by its keyword
    events: list[Event]
    last_row: Row  # the column header, if the export has one
    first_data_row: Row

    def get_number(self, keyword: str) -> float:
        """Return the number that follows ``keyword``; NaN if there is none."""
        cells = self.metadata.get(keyword)
        return parse_number(cells[0] if cells else "")


def read_qualisys_tsv(path: Path, options: ReadOptions) -> Recording:
    """Read an export, with or without its column header, frame numbers and times.

    Parameters
    ----------
    path
        The export, in which a gap is a point at (0, 0, 0).
    options
        The user's settings for the table.

    Returns
    -------
    Recording
        Points of shape (frames, markers, 3), by default in millimetres, and the events.
    """
    sheet = Sheet(path)
    preamble = _parse_preamble(sheet)
    marker_names = preamble.metadata["MARKER_NAMES"]
    labels = preamble.last_row.cells[: preamble.last_row.width]
    if len(parse_header(labels).points) != len(marker_names):
        labels = _infer_column_labels(sheet, preamble.first_data_row, marker_names)
    header = parse_header(labels)
    header.special.pop("time", None)  # the times are rounded, while the frame numbers are exact
    recording = read_columns(sheet, header, preamble.first_data_row, len(labels), options=options, ragged=True)
    recording.points[~recording.points.any(axis=2)] = np.nan
    if recording.frames is not None:
        recording.frames = recording.frames - 1
    recording.rate = preamble.get_number("FREQUENCY")
    recording.usual_unit = "mm"
    recording.events = preamble.events
    recording.check_frame_count(preamble.get_number("NO_OF_FRAMES"))
    return recording


def _parse_preamble(sheet: Sheet) -> _Preamble:
    """Parse the rows up to the first row of numbers after MARKER_NAMES."""
    metadata: dict[str, list[str]] = {}
    events = []
    last_row = None
    for row in sheet.rows():
        if last_row and metadata.get("MARKER_NAMES") and row.is_data and not row.cells[0][:1].isalpha():
            return _Preamble(metadata, events, last_row, row)
        if not row.width:
            continue
        keyword, *cells = row.cells[: row.width]
        metadata[keyword.upper()] = cells
        last_row = row
        if keyword.upper() == "EVENT" and len(cells) >= 3:
            label, _frame_number, time_text = cells[:3]
            events.append(build_event(parse_number(time_text), label))
    raise InputError(
        f"{sheet.path.name}: expected MARKER_NAMES followed by rows of numbers; export it as 3D data with a header"
    )


def _infer_column_labels(sheet: Sheet, first_data_row: Row, marker_names: list[str]) -> list[str]:
    """Infer an omitted column header from the column count. Frame and time, and the residuals, are optional."""
    column_count = max(row.width for row in sheet.head(first_data_row))
    for roles in (("x", "y", "z"), ("x", "y", "z", "residual")):
        for clock_labels in ([], ["frame", "time"]):
            if len(clock_labels) + len(roles) * len(marker_names) == column_count:
                return [*clock_labels, *(f"{name} {role}" for name in marker_names for role in roles)]
    raise InputError(
        f"{sheet.place(first_data_row)}: expected 3 or 4 columns for each of {len(marker_names)} markers, "
        f"got {column_count} columns; export it with the column header"
    )
