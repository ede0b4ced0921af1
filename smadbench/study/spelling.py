"""Detects a misspelling of a column name or file name that has a meaning in a study."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher

# One letter added to or dropped from five scores 0.89; distinct words such as impaired and paired score up to 0.86.
MIN_SIMILARITY = 0.88
# In shorter words, one substituted letter usually gives another word, as with side and size.
MIN_SUBSTITUTION_LENGTH = 5


def normalize_name(text: str) -> str:
    """Convert a header or source name to lower case with underscores: ``Shank (cm)`` gives ``shank_cm``."""
    return re.sub(r"[\W_]+", "_", text.lower()).strip("_")


def _collapse_repeats(name: str) -> str:
    return re.sub(r"(.)\1+", r"\1", name)


def _is_misspelling(name: str, expected: str) -> bool:
    if _collapse_repeats(name) == _collapse_repeats(expected):
        return True
    if len(name) == len(expected):
        differences = [index for index, letter in enumerate(name) if letter != expected[index]]
        if len(differences) == 1 and len(name) >= MIN_SUBSTITUTION_LENGTH:
            return True
        if len(differences) == 2 and differences[1] - differences[0] == 1 and sorted(name) == sorted(expected):
            return True
    return SequenceMatcher(None, name, expected).ratio() >= MIN_SIMILARITY


def find_intended_name(name: str, expected_names: Iterable[str]) -> str | None:
    """Return the first of ``expected_names`` that ``name`` equals or misspells, or None."""
    return next((expected for expected in expected_names if _is_misspelling(name, expected)), None)
