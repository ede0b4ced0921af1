"""Reader of NTU RGB+D skeleton files: nested lists of frames, bodies and joints, each preceded by its length."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from smadbench.errors import InputError
from smadbench.io.cells import parse_number
from smadbench.io.people import Sighting, follow
from smadbench.io.recording import ReadOptions, Recording
from smadbench.io.sheet import Row, Sheet

_JOINT_CELL_COUNT = 12  # x, y, z, depth and colour pixels, a quaternion, and the tracking state
_TRACKED_STATE = 2  # 1 is inferred, and 0 is not tracked
_MAX_COUNT_DIGITS = 18  # fits int64


def read_ntu(path: Path, options: ReadOptions) -> Recording:
    """Read one person. A truncated file gives its complete frames.

    Parameters
    ----------
    path
        The .skeleton file.
    options
        ``person`` selects the body.

    Returns
    -------
    Recording
        Points of shape (frames, 25, 3) in metres, with the tracking states as confidence.
    """
    sheet = Sheet(path, delimiter=" ")
    rows = sheet.rows()
    declared_frame_count = 0
    bodies_by_frame: list[list[Sighting]] = []
    with suppress(EOFError):
        declared_frame_count = _read_count(sheet, rows, "frame")
        while True:
            body_count = _read_count(sheet, rows, "body")
            bodies_by_frame.append([_read_body(sheet, rows) for _ in range(body_count)])
    recording = follow(path, bodies_by_frame, options)
    recording.skeleton = "kinect-v2"
    recording.unit = "m"
    recording.check_frame_count(declared_frame_count)
    return recording


def _read_row(rows: Iterator[Row]) -> Row:
    """Return the next row, or raise ``EOFError``."""
    row = next(rows, None)
    if row is None:
        raise EOFError
    return row


def _read_count(sheet: Sheet, rows: Iterator[Row], item_name: str) -> int:
    """Read a row that holds the length of a list of ``item_name``."""
    row = _read_row(rows)
    text = " ".join(row.cells)
    if not text.isdecimal() or len(text) > _MAX_COUNT_DIGITS:
        raise InputError(f"{sheet.place(row)}: expected a {item_name} count, got {text[:40]!r}; download it again")
    return int(text)


def _read_body(sheet: Sheet, rows: Iterator[Row]) -> Sighting:
    """Read the row of a body's id, then its joints."""
    body_id = _read_row(rows).cells[0]  # as text, since the ids exceed the precision of a float
    positions = []
    states = []
    for _ in range(_read_count(sheet, rows, "joint")):
        row = _read_row(rows)
        if len(row.cells) != _JOINT_CELL_COUNT:
            _read_row(rows)  # raises EOFError if this is the last row of a truncated file
            raise InputError(
                f"{sheet.place(row)}: expected {_JOINT_CELL_COUNT} values for a joint, got {len(row.cells)}; "
                "download it again"
            )
        x, y, z, *_unused, state = row.cells
        positions.append((parse_number(x), parse_number(y), parse_number(z)))
        states.append(parse_number(state))
    return Sighting(np.array(positions).reshape(-1, 3), np.array(states) / _TRACKED_STATE, body_id)
