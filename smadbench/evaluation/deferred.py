"""Buffers the tallies that depend on the study's model offsets until all trials are known."""

import pickle
from array import array
from collections.abc import Callable, Mapping
from dataclasses import replace
from tempfile import SpooledTemporaryFile
from weakref import finalize

import numpy as np

from smadbench.numerics.arrays import Floats
from smadbench.stats.location import estimate_study_offset
from smadbench.tally import ModelOffsets, Sums

Consumer = Callable[[str, Mapping[str, str], str, Sums], None]  # takes source, trial fields, metric and tally
_MAX_BUFFER_BYTES = 1 << 20  # beyond this the samples go to a temporary file, so memory does not grow with the study


class DeferredSums:
    """A queue of tallies that have ``samples``. Only three numbers per joint and tally stay in memory."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_MAX_BUFFER_BYTES)  # noqa: SIM115 - closed with this object
        finalize(self, self._file.close)
        self._consumers: list[Consumer] = []
        self._tally_count = 0
        self._trial_offsets: dict[tuple[str, str, str], array[float]] = {}  # by source, metric and joint

    def add(self, source: str, fields: Mapping[str, str], metric: str, tally: Sums, consumers: list[Consumer]) -> None:
        """Queue one trial's ``tally``; ``flush`` passes its final sums to each of ``consumers``."""
        self._consumers += [consumer for consumer in consumers if consumer not in self._consumers]
        indices = [self._consumers.index(consumer) for consumer in consumers]
        pickle.dump((source, dict(fields), metric, tally, indices), self._file, pickle.HIGHEST_PROTOCOL)
        self._tally_count += 1
        for joint, offset in zip(tally.samples["joints"], tally.samples["trial_offsets"]):
            if not np.isnan(offset).any():
                self._trial_offsets.setdefault((source, metric, joint), array("d")).extend(offset)

    def finalize_tallies(self) -> None:
        """Estimate the model offsets, finalize the queued tallies one at a time, and empty the queue."""
        offsets: dict[tuple[str, str, str], Floats] = {}
        weights = {}
        for key, values in self._trial_offsets.items():
            offsets[key], trial_weights = estimate_study_offset(np.reshape(values, (-1, 3)))
            weights[key] = iter(trial_weights)
        self._file.seek(0)
        for _ in range(self._tally_count):
            source, fields, metric, tally, indices = pickle.load(self._file)  # written by `add` in this process
            joints = tally.samples["joints"]
            model = ModelOffsets(np.full((len(joints), 3), np.nan), np.zeros(len(joints)))
            for index in np.flatnonzero(~np.isnan(tally.samples["trial_offsets"]).any(axis=1)):
                model.offsets[index] = offsets[source, metric, joints[index]]
                model.trial_weights[index] = next(weights[source, metric, joints[index]])
            final = replace(tally, sums=tally.finalize(tally.samples, model), samples={}, finalize=None)
            for index in indices:
                self._consumers[index](source, fields, metric, final)
        self._file.seek(0)
        self._file.truncate()
        self._tally_count = 0
        self._trial_offsets.clear()
