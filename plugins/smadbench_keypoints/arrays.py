"""Reader of keypoints in NumPy files. It never unpickles, and validates each header's shape."""

from pathlib import Path

import numpy as np

from smadbench.errors import InputError, build_unknown_error, format_list, format_setting
from smadbench.io.archives import parse_npy, read_zip_members
from smadbench.io.confidence import normalize_scores
from smadbench.io.files import check_size, read_bytes
from smadbench.io.recording import ReadOptions, Recording
from smadbench.io.units import detect_image_unit
from smadbench.numerics.arrays import Floats
from smadbench_keypoints.coordinates import MAX_NORMALIZED_COORDINATE

_RATE_ARRAY_NAMES = ("fps", "rate", "frame_rate", "mocap_framerate")
_TIME_ARRAY_NAMES = ("time", "times", "timestamps")
_UNIT_SAMPLE_FRAME_COUNT = 200  # enough to distinguish pixels from lengths


def read_numpy(path: Path, options: ReadOptions) -> Recording:
    """Read one person's keypoints from an .npy or .npz file.

    Parameters
    ----------
    path
        A file with an array of shape (frames, joints, 2 to 4), or with an additional axis of people before or after
        the frames. The last axis is x, y, optionally z, and optionally a score.
    options
        ``array`` selects a member of an archive, and ``person`` a person by one-based index.

    Returns
    -------
    Recording
        Points of shape (frames, joints, 3), with z = 0 for image coordinates.
    """
    arrays = _load_numeric_arrays(path)
    array_name, notes = _select_keypoint_array(path, arrays, options.array)
    keypoints_by_person = _split_people(arrays[array_name])
    person_names = tuple(str(number) for number in range(1, len(keypoints_by_person) + 1))
    person_name = str(options.person or 1)
    if person_name not in person_names:
        raise InputError(f"{path.name}: {build_unknown_error('person', person_name, person_names)}")
    keypoints = keypoints_by_person[person_names.index(person_name)]
    frame_count, joint_count, channel_count = keypoints.shape
    check_size(path, frame_count, joint_count)

    image_unit = _detect_keypoint_image_unit(keypoints)
    dimension_count = 2 if image_unit else 3
    points = np.pad(keypoints[..., :dimension_count], ((0, 0), (0, 0), (0, 3 - dimension_count)))
    recording = Recording(points, unit=image_unit, people=person_names, notes=notes)
    if channel_count > dimension_count:
        recording.confidence = normalize_scores(keypoints[..., dimension_count])
    if options.person or len(person_names) == 1:
        recording.person = person_name
    for name, array in arrays.items():
        if name.lower() in _RATE_ARRAY_NAMES and array.size == 1:
            recording.rate = array.item()
        elif name.lower() in _TIME_ARRAY_NAMES and array.shape == (frame_count,):
            recording.times = array
    return recording


def _load_numeric_arrays(path: Path) -> dict[str, Floats]:
    """Return the numeric arrays by name; the array of an .npy file has the empty name."""
    data = read_bytes(path)
    members = read_zip_members(path, data) if data.startswith(b"PK") else {".npy": data}
    arrays = {}
    for member_name, content in members.items():
        array = parse_npy(path, content) if member_name.endswith(".npy") else None
        if array is not None:
            arrays[member_name.removesuffix(".npy")] = array.astype(float)
    if not arrays:
        raise InputError(f"{path.name} holds Python objects or text, which are never loaded; save plain numbers")
    return arrays


def _select_keypoint_array(path: Path, arrays: dict[str, Floats], requested_name: str | None) -> tuple[str, list[str]]:
    """Return the name of the requested array, or else of the only (3D) keypoint array, and notes on the selection."""
    names = [
        name for name, array in arrays.items() if array.ndim in (3, 4) and 2 <= array.shape[-1] <= 4 and array.size
    ]
    if requested_name is not None:
        if requested_name not in names:
            raise InputError(f"{path.name}: {build_unknown_error('array of keypoints', requested_name, names)}")
        return requested_name, []
    if not names:
        shapes = format_list(array.shape for array in arrays.values())
        raise InputError(f"{path.name}: expected the shape (frames, joints, 3), got {shapes}; reshape the keypoints")
    if len(names) == 1:
        return names[0], []
    names_3d = [name for name in names if _detect_keypoint_image_unit(arrays[name]) is None]
    if len(names_3d) != 1:
        raise InputError(
            f"{path.name} holds several arrays of keypoints ({format_list(names)}); "
            f"choose with {format_setting('array')}"
        )
    return names_3d[0], [f"of the arrays {format_list(names)}, only {names_3d[0]} is in three dimensions"]


def _split_people(array: Floats) -> Floats:
    """Return ``array`` as (people, frames, joints, channels). Of the two leading axes, the shorter is the people."""
    if array.ndim == 3:
        return array[None]
    return array.swapaxes(0, 1) if array.shape[0] > array.shape[1] else array


def _detect_keypoint_image_unit(array: Floats) -> str | None:
    """Return ``px`` or ``image`` if ``array`` (..., joints, channels) holds image coordinates; None if it is 3D."""
    sample = array.reshape(-1, *array.shape[-2:])[:_UNIT_SAMPLE_FRAME_COUNT]
    channel_count = sample.shape[2]
    if channel_count == 2:
        return "px" if (abs(sample) > MAX_NORMALIZED_COORDINATE).any() else "image"
    return detect_image_unit(sample, {}) if channel_count == 3 else None
