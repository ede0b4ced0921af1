"""Sums the tallies of trials by group and subject, and converts the sums into result rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import compress, islice
from math import isfinite
from typing import NamedTuple

import numpy as np

from smadbench.evaluation.deferred import DeferredSums
from smadbench.evaluation.result import Row
from smadbench.numerics.arrays import Bools, Floats
from smadbench.stats.intervals import MAX_FOLDS, compute_jackknife_sums, compute_studentised_interval, restrict_to_range
from smadbench.tally import Skipped, Stat, Sums

Group = tuple[tuple[str, str], ...]  # pairs of a trial field and its value
_MAX_BUCKETS = 2 * MAX_FOLDS  # the jackknife groups subjects anyway, so the sums need not grow with their number


class RowKey(NamedTuple):
    """The fields that the rows of one metric in one group share."""

    source: str
    group: Group
    metric: str


class _PartEstimate(NamedTuple):
    """The statistics of one part, such as a joint."""

    part: str
    subject_count: int
    values: Floats  # (stats,)
    intervals: Floats  # (stats, 2)


def get_natural_key(text: str) -> list[tuple[int, str]]:
    """Get a sort key that orders the numbers in ``text`` by value, so that 2 precedes 10."""
    return [(len(token.lstrip("0")) if token.isdigit() else 0, token.lstrip("0")) for token in re.split(r"(\d+)", text)]


def get_group(fields: Mapping[str, str], by: Sequence[str]) -> Group:
    """Get the group of a trial with ``fields``, when trials are grouped by the field names in ``by``."""
    return tuple((name, fields.get(name, "")) for name in by)


@dataclass
class _Accumulator:
    """The sums of one kind of tally in one group, by subject.

    Trials may have different parts, so ``sums`` and ``has_samples`` are keyed by the tuple of parts first.
    """

    prototype: Sums  # the first tally, which supplies the statistics, their reduction and the reason for NaN
    buckets: dict[str, str] = field(default_factory=dict)  # by subject: the first subject of its bucket
    sums: dict[tuple[str, ...], dict[str, Floats]] = field(default_factory=dict)  # by parts and bucket
    has_samples: dict[tuple[str, ...], dict[str, Bools]] = field(default_factory=dict)  # by parts and subject

    def add(self, tally: Sums, subject: str) -> None:
        """Add one trial's ``tally`` to the sums of ``subject``."""
        if subject not in self.buckets:
            self.buckets[subject] = self._select_bucket(subject)
        bucket = self.buckets[subject]
        parts = tuple(tally.parts)
        sums = self.sums.setdefault(parts, {})
        if bucket in sums:
            sums[bucket] += tally.sums
        else:
            sums[bucket] = np.array(tally.sums, float)
        has_samples = self.has_samples.setdefault(parts, {})
        previous = has_samples.get(subject)
        if previous is None or not previous.all():
            is_nonzero = np.asarray(np.any(tally.sums, axis=tuple(range(1, np.ndim(tally.sums)))))
            has_samples[subject] = is_nonzero if previous is None else is_nonzero | previous

    def _select_bucket(self, subject: str) -> str:
        """Select a new bucket for a new ``subject``, or an existing one in rotation after ``_MAX_BUCKETS``."""
        if len(self.buckets) < _MAX_BUCKETS:
            return subject
        return next(islice(self.buckets, len(self.buckets) % _MAX_BUCKETS, None))

    def stack_by_part(self) -> dict[str, Floats]:
        """Stack each part's sums as (buckets, ...), sorted by subject name."""
        part_sums: dict[str, dict[str, Floats]] = {}
        for parts, bucket_rows in self.sums.items():
            for bucket, rows in bucket_rows.items():
                for part, row in zip(parts, rows):
                    sums = part_sums.setdefault(part, {})
                    sums[bucket] = sums[bucket] + row if bucket in sums else row
        return {part: np.stack([sums[bucket] for bucket in sorted(sums)]) for part, sums in part_sums.items()}

    def _count_subjects(self) -> dict[str, int]:
        """Count the subjects that have samples of each part."""
        subjects: dict[str, set[str]] = {}
        for parts, has_samples in self.has_samples.items():
            for part, flags in zip(parts, np.transpose(list(has_samples.values())).tolist()):
                subjects.setdefault(part, set()).update(compress(has_samples, flags))
        return {part: len(names) for part, names in subjects.items()}

    def _compute_intervals(self, values: Floats) -> Floats:
        """Compute the CIs (stats, 2) from the estimates and their jackknife values, (1 + folds, stats)."""
        if len(values) == 1:
            return np.full((values.shape[1], 2), np.nan)
        intervals = compute_studentised_interval(values[0], values[1:])
        for index, stat in enumerate(self.prototype.stats):
            intervals[index] = restrict_to_range(intervals[index], values[:, index], stat.low, stat.high)
        return intervals

    def estimate_parts(self) -> Iterator[_PartEstimate]:
        """Estimate the statistics of every part, with a single call of the tally's ``reduce``."""
        part_sums = self.stack_by_part()
        if not part_sums:
            return
        jackknife_sums = []
        for sums in part_sums.values():
            nonzero_sums = sums[sums.reshape(len(sums), -1).any(axis=1)]
            jackknife_sums.append(compute_jackknife_sums(nonzero_sums if len(nonzero_sums) else sums[:1]))
        all_values = self.prototype.reduce(np.concatenate(jackknife_sums))
        boundaries = np.cumsum([len(sums) for sums in jackknife_sums])[:-1]
        subject_counts = self._count_subjects()
        for part, values in zip(part_sums, np.split(all_values, boundaries)):
            yield _PartEstimate(part, subject_counts[part], values[0], self._compute_intervals(values))

    def build_rows(self, key: RowKey) -> Iterator[Row]:
        """Build a row for each part and statistic, with the part ``all`` last."""
        for estimate in sorted(self.estimate_parts(), key=lambda estimate: estimate.part == "all"):
            for stat, value, interval in zip(self.prototype.stats, estimate.values, estimate.intervals):
                yield build_row(
                    key,
                    stat,
                    estimate.part,
                    value,
                    interval=interval,
                    subject_count=estimate.subject_count,
                    reason=self.prototype.reason,
                )


class Pool:
    """The running sums of a study. Its size is independent of the number of frames.

    Parameters
    ----------
    by
        The trial fields to group by; empty for the study as one group.
    """

    def __init__(self, by: Sequence[str] = ()) -> None:
        self.by = by
        self._deferred = DeferredSums()
        # By source, group and metric, then by statistics. A string is the reason why every trial was skipped.
        self._entries: dict[tuple[str, Group, str], dict[tuple[Stat, ...], _Accumulator | str]] = {}

    def add(self, source: str, fields: Mapping[str, str], metric: str, tally: Sums | Skipped) -> None:
        """Add one trial's ``tally`` to the group and subject that its ``fields`` name."""
        group = get_group(fields, self.by) if self.by else ()
        entries = self._entries.setdefault((source, group, metric), {})
        if isinstance(tally, Skipped):
            entries.setdefault(tally.stats, tally.reason)
            return
        if tally.finalize:
            self._deferred.add(source, fields, metric, tally, [self.add])
            return
        accumulator = entries.get(tally.stats)
        if not isinstance(accumulator, _Accumulator):
            accumulator = _Accumulator(tally)
            entries[tally.stats] = accumulator
        accumulator.add(tally, fields.get("subject", ""))

    def compute_totals(self, source: str, metric: str) -> dict[str, Floats]:
        """Compute each part's total of the first tally of ``metric``, in an ungrouped pool."""
        for entry in self._entries.get((source, (), metric), {}).values():
            if isinstance(entry, _Accumulator):
                return {part: sums.sum(axis=0) for part, sums in entry.stack_by_part().items()}
        return {}

    def build_rows(self) -> Iterator[Row]:
        """Build the rows of each source and group. A statistic that every trial skipped gets a row with the reason."""
        self._deferred.finalize_tallies()
        for key, entries in self._entries.items():
            yield from _build_metric_rows(RowKey(*key), entries)


def _build_metric_rows(key: RowKey, entries: Mapping[tuple[Stat, ...], _Accumulator | str]) -> Iterator[Row]:
    """Build one metric's rows. An unnamed statistic stands for the entire metric, and is reported as ``any``."""
    reported = {stat for stats, entry in entries.items() if isinstance(entry, _Accumulator) for stat in stats}
    for stats, entry in entries.items():
        if isinstance(entry, _Accumulator):
            yield from entry.build_rows(key)
            continue
        for stat in stats:
            if stat not in reported and (stat.name or not reported):
                reported.add(stat)
                yield build_row(key, stat._replace(name=stat.name or "any"), "all", np.nan, reason=entry)


def round_value(value: float) -> float:
    """Round ``value`` to 10 significant digits, beyond which machines differ."""
    return float(f"{value:.10g}") + 0.0  # the addition turns -0.0 into 0.0


def build_row(
    key: RowKey,
    stat: Stat,
    part: str,
    value: float,
    *,
    interval: Floats | None = None,
    subject_count: int = 0,
    reason: str | None = None,
) -> Row:
    """Build a row with the rounded ``value`` and ``interval``, or with ``reason`` if ``value`` is not finite."""
    row = Row(
        source=key.source,
        metric=key.metric,
        stat=stat.name,
        part=part,
        group=dict(key.group),
        value=None,
        unit=stat.unit,
    )
    row.subjects = subject_count
    if not isfinite(value):
        row.reason = reason
        return row
    row.value = round_value(value)
    if stat.sampled and interval is not None and isfinite(interval[0] + interval[1]):
        row.ci = (round_value(max(interval[0], stat.low)), round_value(min(interval[1], stat.high)))
    return row
