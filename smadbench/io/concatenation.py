"""Selects one recording from a table that concatenates several."""

from collections.abc import Sequence

import numpy as np

from smadbench.errors import InputError, build_unknown_error, format_list, format_setting
from smadbench.io.recording import ReadOptions, Recording


def select_recording(
    file_name: str, recording: Recording, row_ids: Sequence[str], options: ReadOptions
) -> Sequence[int]:
    """Reduce ``recording`` to the rows whose id is ``options.recording``.

    Parameters
    ----------
    file_name
        For messages.
    recording
        All rows of the table. It is modified in place.
    row_ids
        The id of the recording that each row belongs to.
    options
        Without ``options.recording``, the table must hold one recording, or have one clock that never restarts.

    Returns
    -------
    Sequence[int]
        The indices of the retained rows.
    """
    ids = [row_id for row_id in dict.fromkeys(row_ids) if row_id]
    if options.recording is None:
        timestamps = recording.frames if recording.times is None else recording.times
        is_continuous = timestamps is not None and not (np.diff(timestamps) < 0).any()
        # An id that changes in every row labels frames, such as the name of each image.
        if 1 < len(ids) < len(row_ids) and not is_continuous:
            raise InputError(
                f"{file_name} holds {len(ids)} recordings ({format_list(ids, 6)}); "
                f"choose one with {format_setting('recording')}"
            )
        return range(len(row_ids))
    selected_id = str(options.recording)
    if selected_id not in ids:
        raise InputError(f"{file_name}: {build_unknown_error('recording', selected_id, ids)}")
    is_selected = np.array(row_ids) == selected_id
    rows: list[int] = np.flatnonzero(is_selected).tolist()
    recording.select_frames(is_selected)
    recording.recording_id = selected_id
    locate_row = recording.place
    if locate_row:
        recording.place = lambda row: locate_row(rows[row])
    return rows
