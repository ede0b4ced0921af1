"""Rebuilds a report from the files of a result directory."""

import logging
import os
from os import PathLike
from pathlib import Path
from typing import Any

import msgspec

from smadbench.errors import InputError
from smadbench.evaluation.report_data import load_report_data
from smadbench.evaluation.result import Result
from smadbench.io.files import read_bytes
from smadbench.report.output_directory import OutputDirectory
from smadbench.report.rendering import (
    ORIGINAL_PAGE_FILE,
    PAGE_FILE,
    REPORT_DATA_FILE,
    RESULT_FILE,
    TOP_LEVEL_FILES,
    list_limitations,
    render_report,
)

_LOGGER = logging.getLogger("smadbench")


def rebuild_report(result_directory: str | PathLike[str]) -> Path:
    """Rebuild report.html, methods.md, the tables and the figures, as ``smadbench report`` does.

    No recording is read. Without report-data.npz the report is partial: existing tables and figures are then left
    as they are, and the existing page is saved as report-original.html.

    Parameters
    ----------
    result_directory
        A directory with a result.json, such as the ``out`` of `compare`.

    Returns
    -------
    pathlib.Path
        The path of report.html.

    Raises
    ------
    InputError
        If a stored file is damaged or from a newer release, or a user's file would be replaced. Nothing is written.
    """
    directory = Path(result_directory)
    result_path = directory / RESULT_FILE
    if not result_path.is_file():
        raise InputError(
            f"expected a directory with a {RESULT_FILE}, got {directory}; give the --out of `smadbench compare`"
        )
    result_content = read_bytes(result_path)
    result = Result.load(result_path)
    _validate_result(result)
    data_path = directory / REPORT_DATA_FILE
    data = load_report_data(data_path, result) if os.path.lexists(data_path) else None
    output = OutputDirectory(directory, TOP_LEVEL_FILES, is_update=True)

    def check_result_unchanged() -> None:
        if read_bytes(result_path) != result_content:
            raise InputError(f"{result_path} was replaced by another run; repeat the command")

    files = render_report(result, data)
    if data is None:
        files = {name: files[name] for name in files if name == PAGE_FILE or not os.path.lexists(directory / name)}
    files = {name: content for name, content in files.items() if not _has_content(directory / name, content)}
    for name in files:
        output.check_replaceable(name)
    if data is None and PAGE_FILE in files:
        _save_original_page(directory)
    with output.replace_files(precondition=check_result_unchanged):
        for name, content in files.items():
            output.write(name, content)
    for limitation in list_limitations(result, data):
        _LOGGER.warning("%s", limitation)
    return directory / PAGE_FILE


def _has_content(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and read_bytes(path) == content


def _save_original_page(directory: Path) -> None:
    """Copy the existing page, whose clips and figures cannot be rebuilt, in a separate, earlier commit."""
    if not (directory / PAGE_FILE).is_file() or (directory / ORIGINAL_PAGE_FILE).exists():
        return
    with OutputDirectory(directory, TOP_LEVEL_FILES, is_update=True).replace_files() as output:
        output.write(ORIGINAL_PAGE_FILE, read_bytes(directory / PAGE_FILE))
    _LOGGER.info("Saved the previous page as %s", directory / ORIGINAL_PAGE_FILE)


class _RequiredAlignmentSettings(msgspec.Struct):
    rig: list[str] | None
    joints: list[str] | None
    repair_swaps: bool


class _RequiredSettings(msgspec.Struct):
    """The keys of the untyped ``Result.settings`` that every report reads."""

    metrics: list[str]
    by: list[str]
    alignment: _RequiredAlignmentSettings
    sources: dict[str, dict[str, Any]]


def _validate_result(result: Result) -> None:
    """Raise ``InputError`` if an entry that the report looks up is missing."""
    remedy = "restore the file, or run `smadbench compare` again"
    try:
        settings = msgspec.convert(result.settings, _RequiredSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"{RESULT_FILE}, settings: {error}; {remedy}") from None
    required_keys: list[tuple[str, Any, list[str]]] = [
        ("counts", result.counts, result.sources),
        ("pooled_joints", result.pooled_joints, result.sources),
        ("versions", result.versions, ["smadbench"]),
        ("settings.sources", settings.sources, [*result.sources, result.reference]),
    ]
    analysed = [trial for trial in result.trials if trial.status == "ok"]
    required_keys += [(f"inputs of {trial.id}", trial.inputs, [trial.source, result.reference]) for trial in analysed]
    for location, mapping, keys in required_keys:
        for key in keys:
            if key not in mapping:
                raise InputError(f"{RESULT_FILE}, {location}: expected an entry {key!r}, got none; {remedy}")
    for source in result.sources:
        expected_count = result.counts[source].analysed
        actual_count = sum(trial.source == source and trial.alignment is not None for trial in analysed)
        if actual_count != expected_count:
            raise InputError(
                f"{RESULT_FILE}, trials: expected {expected_count} aligned for {source}, got {actual_count}; {remedy}"
            )
