"""The columns that have a meaning in trials.csv and subjects.csv. A column that only resembles one is refused."""

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from smadbench.errors import InputError, build_unknown_error
from smadbench.io.units import parse_length_unit
from smadbench.study.cells import EXCLUDE_COLUMNS, REASON_COLUMNS
from smadbench.study.spelling import find_intended_name, normalize_name

# A nominal size in metres for each measurement. It determines the unit of a column that names none.
NOMINAL_SIZES_M = {
    "leg_length": 0.85,
    "knee_width": 0.1,
    "ankle_width": 0.07,
    "elbow_width": 0.08,
    "wrist_width": 0.045,
    "shoulder_offset": 0.04,
    "marker_diameter": 0.014,
    "upper_arm": 0.29,
    "forearm": 0.25,
    "thigh": 0.41,
    "shank": 0.41,
}
ID_COLUMNS = ("id", "trial", "trial_id")
TIME_COLUMNS = ("start", "end", "offset")
BELT_COLUMNS = ("belt_speed", "belt_speed_m_s", "belt_speed_kmh", "belt_speed_km_h")
_EXCLUDE_SYNONYMS = ("include", "included", "exclusion", "excl", "skip", "omit", "ignore", "discard")
_TIME_SYNONYMS = {"begin": "start", "stop": "end", "finish": "end"}
_TIME_QUALIFIERS = frozenset(("t", "time", "s", "sec", "secs", "seconds", "ms", "min", "frame", "frames", "window"))
_SIDES = {"left": "left_", "l": "left_", "right": "right_", "r": "right_"}


def strip_seconds_suffix(column: str) -> str:
    """Convert ``start_s`` to ``start``."""
    return re.sub(r"_(s|sec|seconds)$", "", column)


def get_offset_columns(source_names: Collection[str]) -> dict[str, str]:
    """Map each offset column to the source that it is for; ``offset`` maps to the empty string."""
    return {"offset": ""} | {f"offset_{normalize_name(name)}": name for name in source_names}


def parse_measurement_column(column: str) -> tuple[str, str | None, float] | None:
    """Split a column such as ``left_thigh_length_cm`` into measurement name, unit and nominal size in metres."""
    stem, _, suffix = column.rpartition("_")
    unit = parse_length_unit(suffix)
    name = stem if unit else column
    if not name.endswith("leg_length"):
        name = name.removesuffix("_length")
    nominal_size_m = NOMINAL_SIZES_M.get(re.sub("^(left|right)_", "", name))
    return (name, unit, nominal_size_m) if nominal_size_m else None


def _suggest_exclude_column(column: str) -> str | None:
    if column in _EXCLUDE_SYNONYMS or any(find_intended_name(word, EXCLUDE_COLUMNS) for word in column.split("_")):
        return "exclude"
    return None


def _suggest_time_column(column: str, source_names: Collection[str]) -> str | None:
    source_words = {word for name in source_names for word in normalize_name(name).split("_")}
    words = [word for word in column.split("_") if word not in _TIME_QUALIFIERS and word not in source_words]
    if len(words) != 1:
        return None
    word = re.sub("^t(?=start|end)|(time|frame)$", "", words[0])
    return _TIME_SYNONYMS.get(word) or find_intended_name(word, TIME_COLUMNS)


def _suggest_belt_column(column: str) -> str | None:
    if re.match("(belt|treadmill)_?speed", column) or find_intended_name(column, BELT_COLUMNS):
        return "belt_speed"
    return None


def _suggest_measurement_column(column: str) -> str | None:
    words = column.split("_")
    side = next((_SIDES[word] for word in words if word in _SIDES), "")
    name = "_".join(word for word in words if word not in _SIDES and not parse_length_unit(word))
    intended = find_intended_name(name, [*NOMINAL_SIZES_M, *(f"{bone}_length" for bone in NOMINAL_SIZES_M)])
    return side + intended if intended else None


def _build_misspelling_error(path: Path, column: str, intended: str) -> InputError:
    unit = (dict.fromkeys(TIME_COLUMNS, ", in seconds") | {"belt_speed": ", in m/s"}).get(intended, "")
    return InputError(
        f"{path.name}: the column '{column}' is not understood; did you mean '{intended}'{unit}? "
        "If it is a field of your own, give it a more distinct name"
    )


def _check_distinct(path: Path, meanings: Mapping[str, str]) -> None:
    columns_by_meaning: dict[str, str] = {}
    for column, meaning in meanings.items():
        first_column = columns_by_meaning.setdefault(meaning, column)
        if first_column != column:
            raise InputError(f"{path.name}: the columns '{first_column}' and '{column}' both give {meaning}; keep one")


def check_trial_columns(
    path: Path, columns: Sequence[str], key_fields: Collection[str], source_names: Collection[str]
) -> None:
    """Refuse columns of trials.csv that are misspelt, duplicated or in the wrong table.

    Parameters
    ----------
    path
        The table, for error messages.
    columns
        Its normalised column names.
    key_fields
        The fields of the study's file patterns.
    source_names
        The study's sources.
    """
    offset_columns = get_offset_columns(source_names)
    meanings = {}
    for column in columns:
        name = strip_seconds_suffix(column)
        if column in (*key_fields, *ID_COLUMNS, *REASON_COLUMNS, "paired"):
            continue
        if name in TIME_COLUMNS or name in offset_columns:
            meanings[column] = name
        elif column in EXCLUDE_COLUMNS:
            meanings[column] = "exclude"
        elif column in BELT_COLUMNS:
            meanings[column] = "belt_speed"
        elif parse_measurement_column(column):
            raise InputError(f"{path.name}: the column '{column}' is a subject's measurement; move it to subjects.csv")
        elif name.startswith("offset_") and not set(name.split("_")[1:]) <= _TIME_QUALIFIERS:
            raise InputError(f"{path.name}: {build_unknown_error('column', column, offset_columns)}")
        elif intended := (
            _suggest_belt_column(column)
            or find_intended_name(name, [*key_fields, *offset_columns, *REASON_COLUMNS, "paired"])
            or _suggest_exclude_column(column)
            or _suggest_time_column(column, source_names)
        ):
            raise _build_misspelling_error(path, column, intended)
    _check_distinct(path, meanings)


def check_subject_columns(path: Path, columns: Sequence[str], source_names: Collection[str]) -> None:
    """Refuse columns of subjects.csv that are misspelt, duplicated or in the wrong table."""
    trial_columns = (*TIME_COLUMNS, *get_offset_columns(source_names), "paired")
    meanings = {}
    for column in columns:
        if measurement := parse_measurement_column(column):
            meanings[column] = measurement[0]
        elif column in EXCLUDE_COLUMNS:
            meanings[column] = "exclude"
        elif strip_seconds_suffix(column) in trial_columns:
            raise InputError(f"{path.name}: the column '{column}' is read from trials.csv; move it there, or rename it")
        elif column not in REASON_COLUMNS and (
            intended := _suggest_measurement_column(column) or _suggest_exclude_column(column)
        ):
            raise _build_misspelling_error(path, column, intended)
    _check_distinct(path, meanings)
