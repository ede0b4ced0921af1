"""Verdicts as text. Each names the statistics that were compared with the tolerance."""

from collections import Counter
from collections.abc import Iterator, Sequence

from smadbench.errors import format_count, format_list
from smadbench.evaluation.result import Result, Verdict
from smadbench.evaluation.verdicts import MIN_COVERAGE_PERCENT
from smadbench.report.table import (
    ABSENT,
    Table,
    append_group,
    format_group,
    format_number,
    format_range,
    format_unit,
    format_words,
    select_digits,
)

MAX_VERDICT_ROWS = 500


def format_measure(name: str) -> str:
    """Format a measure's or a statistic's name for a reader."""
    return format_words(name).replace("mpjpe", "MPJPE").replace("rmse", "RMSE")


def format_status(verdict: Verdict) -> str:
    """Format the verdict alone."""
    if verdict.reason:
        return "not evaluated"
    return ("passes" if verdict.passed else "fails") + ("" if verdict.certain else " (inconclusive)")


def format_statistics(verdict: Verdict) -> str:
    """Format the statistics that were compared with the tolerance; empty if there are none."""
    unit = format_unit(verdict.unit)
    digits = select_digits(*verdict.statistics.values())
    limits = [value for stat, value in verdict.statistics.items() if stat.endswith(("loa_low", "loa_high"))]
    texts = [
        f"{format_measure(stat)} {format_number(value, digits)}{unit}"
        for stat, value in verdict.statistics.items()
        if not stat.endswith(("loa_low", "loa_high"))
    ]
    if limits:
        label = "LoA of cycle means" if "rmse" in verdict.statistics else "LoA"
        texts.append(f"{label} {format_range(min(limits), max(limits), digits)}{unit}")
    return ", ".join(texts)


def format_verdict(verdict: Verdict) -> str:
    """Format a verdict with its statistics and tolerance."""
    details = [
        verdict.reason or format_statistics(verdict),
        f"tolerance {verdict.tolerance:g}{format_unit(verdict.unit)}",
    ]
    return f"{format_status(verdict)}: {'; '.join(filter(None, details))}"


def _count_statuses(verdicts: Sequence[Verdict]) -> str:
    counts = Counter("not evaluated" if item.reason else "passed" if item.passed else "failed" for item in verdicts)
    return ", ".join(f"{counts[status]} {status}" for status in ("failed", "not evaluated", "passed") if counts[status])


def summarize_verdicts(result: Result, source: str) -> str:
    """Count all verdicts of ``source``, and name those that did not pass; empty without tolerances."""
    verdicts = [verdict for verdict in result.verdicts if verdict.source == source]
    overall = [verdict for verdict in verdicts if not verdict.group]
    grouped = [verdict for verdict in verdicts if verdict.group]
    sentences = []
    if overall:
        text = f"Of {format_count(len(overall), 'tolerance check')} on the whole study, {_count_statuses(overall)}"
        inconclusive_count = sum(verdict.passed and not verdict.certain for verdict in overall)
        if inconclusive_count:
            text += f" ({inconclusive_count} inconclusively)"
        sentences.append(f"{text}.")
    for label, has_reason in (("Failed", False), ("Not evaluated", True)):
        names = [verdict.measure for verdict in overall if not verdict.passed and bool(verdict.reason) == has_reason]
        if names:
            sentences.append(f"{label}: {format_list(dict.fromkeys(map(format_measure, names)), 4)}.")
    if grouped:
        field_names = dict.fromkeys(name for verdict in grouped for name in verdict.group)
        sentences.append(
            f"Of {format_count(len(grouped), 'check')} by {' or '.join(field_names)}, {_count_statuses(grouped)}."
        )
    unknown_names = result.settings.get("unknown_tolerances")
    if unknown_names:
        sentences.append(f"No measure is named {format_list(unknown_names)}, so that tolerance was not evaluated.")
    return " ".join(sentences)


def _build_table(title: str, verdicts: Sequence[Verdict], *, include_groups: bool) -> Table:
    """Build a table of ``verdicts``; with columns for source and group if ``include_groups``."""
    listed = verdicts[:MAX_VERDICT_ROWS]
    reasons = list(dict.fromkeys(verdict.reason for verdict in listed if verdict.reason))
    rows = []
    for verdict in listed:
        labels = [verdict.source, format_group(verdict.group) or "whole study"] if include_groups else []
        measure = format_measure(verdict.measure) + (" (repetitions)" if verdict.metric == "repetitions" else "")
        tolerance = f"{verdict.tolerance:g}{format_unit(verdict.unit)}"
        status = format_status(verdict) + (f" [{reasons.index(verdict.reason) + 1}]" if verdict.reason else "")
        rows.append([*labels, measure, format_statistics(verdict) or ABSENT, tolerance, status])
    sentences = [
        "A measure passes if each statistic shown lies within the tolerance, and coverage is at least "
        f"{MIN_COVERAGE_PERCENT}%. LoA: 95% limits of agreement of single cycles. Inconclusive: a 95% CI crosses the "
        "tolerance, or there is none.",
        *(f"[{number}] {reason}." for number, reason in enumerate(reasons, 1)),
    ]
    if len(verdicts) > len(listed):
        sentences.append(f"These are {len(listed)} of {len(verdicts)} verdicts; result.json has all.")
    headers = [*(["source", "group"] if include_groups else []), "measure", "statistic", "tolerance", "verdict"]
    return Table("verdicts", title, headers, rows, " ".join(sentences), label_column_count=len(headers))


def build_verdict_tables(result: Result) -> Iterator[Table]:
    """Build the table of every verdict, if the study declares tolerances. The whole study's come first."""
    verdicts = sorted(result.verdicts, key=lambda verdict: bool(verdict.group))
    if verdicts:
        yield _build_table("Against the study's tolerances", verdicts, include_groups=True)


def build_terminal_verdict_tables(result: Result) -> Iterator[Table]:
    """Build a table for 80 columns for each source's whole study, and for each group of ``--by``."""
    groups: dict[tuple[str, str], list[Verdict]] = {}
    for verdict in result.verdicts:
        if list(verdict.group) in ([], result.settings["by"]):
            groups.setdefault((verdict.source, format_group(verdict.group)), []).append(verdict)
    for (source, group), verdicts in groups.items():
        title = append_group(f"{source} against the study's tolerances", group)
        yield _build_table(title, verdicts, include_groups=False)
