"""Parses the cells of trials.csv and subjects.csv, and matches their keys with a study's names."""

import math
from collections.abc import Iterable

from smadbench.errors import InputError
from smadbench.io.cells import parse_number
from smadbench.study.records import Record

# What pandas, R and spreadsheets write for an empty cell.
MISSING_VALUES = frozenset(("", "-", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "none", "null"))
# Spreadsheets export a boolean in the language of their user interface.
TRUE_VALUES = frozenset(("yes", "y", "true", "t", "x", "✓", "✔", "ja", "oui", "wahr", "vrai", "verdadero", "vero"))
FALSE_VALUES = frozenset(("no", "n", "false", "f", "nein", "nee", "non", "falsch", "faux", "falso", "onwaar"))
# Text in the column `exclude` is a reason to exclude, except for these.
RETAIN_VALUES = frozenset(("ok", "okay", "keep", "include", "included", "good", "valid", "not excluded"))
UNDECIDED_VALUES = frozenset(("maybe", "perhaps", "unsure", "tbd"))
EXCLUDE_COLUMNS = ("exclude", "excluded")
REASON_COLUMNS = ("reason", "exclude_reason", "exclusion_reason")
MAX_MAGNITUDE = 1e12  # as for the numbers of study.toml


def is_missing(cell: str) -> bool:
    """Return whether ``cell`` is empty or a missing-value marker such as ``NA``."""
    return cell.lower() in MISSING_VALUES


def parse_numeric_cell(record: Record, column: str) -> float:
    """Parse a cell as a finite number with either decimal mark."""
    cell = record.cells[column]
    value = parse_number(cell)
    if not abs(value) < MAX_MAGNITUDE:
        raise InputError(f"{record.location}: the {column} '{cell[:40]}' is not a number; correct or empty it")
    return value


def _to_boolean(cell: str) -> bool | None:
    word = cell.lower().rstrip(".!")
    if word in TRUE_VALUES or parse_number(cell) == 1:
        return True
    if word in FALSE_VALUES or parse_number(cell) == 0:
        return False
    return None


def parse_boolean(record: Record, column: str) -> bool:
    """Parse a cell such as ``yes``, ``FALSE`` or ``1.0``."""
    value = _to_boolean(record.cells[column])
    if value is None:
        raise InputError(f"{record.location}: {column} must be yes or no, got '{record.cells[column][:40]}'")
    return value


def parse_exclusion(record: Record) -> str | None:
    """Parse a record's ``EXCLUDE_COLUMNS`` and ``REASON_COLUMNS``.

    Returns
    -------
    str or None
        The reason to exclude; an empty string if the record says not to exclude; None if it says neither.
    """
    cells = {column: cell for column, cell in record.cells.items() if not is_missing(cell)}
    reasons = [cells[column] for column in REASON_COLUMNS if column in cells]
    cell = next((cells[column] for column in EXCLUDE_COLUMNS if column in cells), None)
    if cell is None:
        if reasons:
            raise InputError(f"{record.location} gives a reason, but exclude is empty; write yes or no under exclude")
        return None
    is_excluded = _to_boolean(cell)
    if is_excluded is False or cell.lower() in RETAIN_VALUES:
        return ""
    if is_excluded:
        return "; ".join(reasons) or "no reason given"
    is_spreadsheet_error = cell.startswith("#") and cell.isupper()  # such as #REF!
    if is_spreadsheet_error or cell.lower().rstrip("?") in UNDECIDED_VALUES or not any(map(str.isalpha, cell)):
        raise InputError(f"{record.location}: exclude must be yes, no or a reason in words, got '{cell[:40]}'")
    return "; ".join([cell, *reasons])


class NameIndex:
    """Looks names up in any letter case, also after a spreadsheet has turned ``007`` into ``7``."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names: dict[str | float, set[str]] = {}
        for name in names:
            self._names.setdefault(name.casefold(), set()).add(name)
            value = parse_number(name)
            if not math.isnan(value):
                self._names.setdefault(value, set()).add(name)

    def find_names(self, cell: str) -> set[str]:
        """Return the names that equal ``cell`` as text or, if there is none, as a number."""
        return self._names.get(cell.casefold()) or self._names.get(parse_number(cell), set())
