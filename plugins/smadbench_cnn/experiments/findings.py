"""Tests of the paper's findings, in three-valued logic: None means that a finding could not be tested."""

from collections.abc import Iterable, Mapping

from smadbench.report.table import Table

_OUTCOME_LABELS = {True: "repeats", False: "does not repeat", None: "not tested"}


def is_less(left: float | None, right: float | None) -> bool | None:
    """Return ``left < right``, or None if either is None."""
    return None if left is None or right is None else left < right


def are_all_true(outcomes: Iterable[bool | None]) -> bool | None:
    """Return ``all(outcomes)``, or None if there are no outcomes or any is None."""
    outcomes = list(outcomes)
    return None if not outcomes or None in outcomes else all(outcomes)


def build_findings_table(findings: Mapping[str, bool | None]) -> Table:
    """Tabulate which of the paper's findings repeat."""
    rows = [[finding, _OUTCOME_LABELS[outcome]] for finding, outcome in findings.items()]
    caption = "By the point estimates. The paper's own cell values are not known to us."
    return Table("findings", "The paper's findings", ["finding", "here"], rows, caption, label_column_count=2)
