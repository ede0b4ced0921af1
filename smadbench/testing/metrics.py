"""The checks of a metric."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from smadbench.errors import InputError
from smadbench.evaluation.protocol import pair_source
from smadbench.evaluation.scoring import run_metric
from smadbench.hooks import Metric
from smadbench.numerics.arrays import Floats
from smadbench.pair import Pair
from smadbench.tally import Outcomes, Sums
from smadbench.testing.assertions import are_equal, assert_plugin, insert_gaps, open_first_trial
from smadbench.training.estimators import isolate_plugin

RANGE_TOLERANCE = 1e-9


def _reduce_sums(name: str, tally: Sums) -> Floats:
    """Return the statistics (parts, stats) of one trial's ``tally``, if they are complete and within their range."""
    assert_plugin(np.isfinite(tally.sums).all(), name, "has NaN in its sums; leave missing samples out")
    with isolate_plugin(f"the metric {name}"):
        values = tally.reduce(tally.sums)
    assert_plugin(values.shape == (len(tally.parts), len(tally.stats)), name, "must give each of its statistics")
    for stat, column in zip(tally.stats, values.T):
        is_outside = (column < stat.low - RANGE_TOLERANCE) | (column > stat.high + RANGE_TOLERANCE)
        assert_plugin(not is_outside.any(), name, f"gives a {stat.name} outside the range of its unit")
    return values


def _compute_values(name: str, pair: Pair) -> list[Floats]:
    """Return all the numbers that the metric ``name`` gives for ``pair``, computed afresh."""
    try:
        tallies = run_metric(name, replace(pair, _cache={}))
    except InputError as error:
        raise AssertionError(f"{name} does not work: {error}") from error
    assert_plugin(tallies, name, "yields nothing")
    values = []
    for tally in tallies:
        if isinstance(tally, Outcomes):
            values += [tally.source, tally.reference]
        elif isinstance(tally, Sums):
            values.append(_reduce_sums(name, tally))
    return values


def check_metric(metric: Metric, study_path: Path) -> None:
    """Check ``metric`` on the first trial of the study's first source, with and without gaps."""
    aligner = open_first_trial(study_path)
    paired = pair_source(aligner, aligner.config.sources[0])
    pair = paired.pair
    if pair is None:
        raise InputError(paired.score.result.reason)
    repeats = zip(_compute_values(metric.name, pair), _compute_values(metric.name, pair))
    is_repeatable = all(are_equal(first, second) for first, second in repeats)
    assert_plugin(is_repeatable, metric.name, "gives other numbers the second time; seed what is random")
    source = insert_gaps(pair.source)
    measured = np.stack([source[joint] for joint in pair.names], axis=1)
    _compute_values(metric.name, replace(pair, source=source, measured=measured))
