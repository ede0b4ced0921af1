"""Determines the path of a new recording in a study."""

import re
from collections.abc import Sequence
from pathlib import Path

from smadbench.errors import InputError, format_list
from smadbench.hooks import Device
from smadbench.study import Study
from smadbench.study.loading import find_study_file, load_study
from smadbench.study.patterns import list_placeholders

_FIELD_VALUE = re.compile(r"\w[\w .+-]*")  # a portable file name, which cannot leave the study's directory


def _parse_fields(assignments: Sequence[str]) -> dict[str, str]:
    fields = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        fields[name.strip().lower()] = value.strip()
    if not fields or not all(map(_FIELD_VALUE.fullmatch, fields.values())):
        raise InputError("expected FIELD=VALUE pairs of plain words, as in subject=s01 action=walk, or --out FILE")
    return fields


def _find_device_pattern(study: Study, device: Device) -> str | None:
    """Return the file pattern of the source that has the device's suffix; of several, the one with its name."""
    patterns = {
        name: source.files
        for name, source in study.sources.items()
        if source.files and source.files.lower().endswith(device.suffix)
    }
    if not patterns:
        return None
    pattern = patterns.get(device.name) or next(iter(patterns.values()))
    if "*" in pattern or (len(patterns) > 1 and device.name not in patterns):
        raise InputError(f"study.toml does not determine one path ({format_list(patterns.values())}); give --out FILE")
    return pattern


def resolve_recording_path(device: Device, study_path: Path, assignments: Sequence[str]) -> Path:
    """Return the path for a new recording.

    Parameters
    ----------
    device
        The sensor that records.
    study_path
        A study.toml, or a directory, which need not contain one.
    assignments
        ``FIELD=VALUE`` for each placeholder of the study's pattern for the device's files.

    Returns
    -------
    Path
        The pattern with its placeholders filled in. Without a pattern, the joined values in a subdirectory with the
        device's name.
    """
    fields = _parse_fields(assignments)
    default_path = Path(device.name, "_".join(fields.values()) + device.suffix)
    has_study = study_path.is_file() or (study_path.is_dir() and find_study_file(study_path))
    if not has_study:
        return study_path / default_path
    study = load_study(study_path, is_complete=False)
    pattern = _find_device_pattern(study, device)
    if pattern is None:
        return study.folder / default_path
    placeholders = list_placeholders(pattern)
    if set(fields) != set(placeholders):
        raise InputError(f"study.toml saves to {pattern}; give {' '.join(f'{name}=...' for name in placeholders)}")
    return study.folder / re.sub(r"\{(\w+)\}", lambda match: fields[match[1].lower()], pattern)
