"""Caches the results of work on trials: scores, alignments, manifolds and trained models.

`cache_keys` says what a result depends on, and `smadbench.io.disk_cache` stores the bytes.
"""

import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from smadbench.evaluation.cache_keys import CacheKey
from smadbench.evaluation.config import EvaluationConfig
from smadbench.evaluation.serialization import MissingFunctionError, UnsupportedValueError, decode_value, encode_value
from smadbench.io import disk_cache
from smadbench.io.dependencies import track_reads
from smadbench.study import Trial

MAX_COMPRESSED_BYTES = 1 << 20  # larger entries are long curves, which hardly shrink


@dataclass(frozen=True)
class Computed[Value]:
    """The result of some work, and what the cache needs to know about it."""

    value: Value
    files: Collection[Path] = ()  # that the work read
    is_cacheable: bool = True  # False if the work met a failure, which may be temporary


@dataclass(frozen=True)
class CacheEntry:
    """The place in the cache of one result that depends on ``trials``."""

    kind: str  # one of `disk_cache.KINDS`
    cache_key: CacheKey
    config: EvaluationConfig
    trials: Sequence[Trial]
    parts: Sequence[object] = ()  # anything else that the result depends on

    def compute_key(self) -> str | None:
        """Return the key for the trials' files as they are now; None if nothing may be cached."""
        return self.cache_key.for_trials(self.config, self.trials, *self.parts)

    def load_bytes(self) -> bytes | None:
        """Return the cached content, if there is any."""
        key = self.compute_key()
        return disk_cache.load_entry(self.kind, key) if key else None

    def compute_and_save[Value](
        self, compute: Callable[[], Computed[Value]], encode: Callable[[Value], bytes | None]
    ) -> Value:
        """Call ``compute``, and cache what ``encode`` makes of its value unless a file has changed meanwhile.

        Files that the work opened and the key does not cover, such as sidecars, become dependencies of the entry.
        """
        key = self.compute_key()
        with track_reads(disk_cache.get_location().directory) as opened_files:
            computed = compute()
        if not (key and computed.is_cacheable and key == self.compute_key()):
            return computed.value
        if (content := encode(computed.value)) is not None:
            trial_files = (self.cache_key.list_files(self.config, trial).values() for trial in self.trials)
            keyed_paths = {path.absolute() for paths in trial_files for path in paths}
            read_paths = {path.absolute() for path in (*computed.files, *opened_files)}
            dependencies = [path for path in read_paths if keyed_paths.isdisjoint((path, *path.parents))]
            disk_cache.save_entry(self.kind, key, content, dependencies)
        return computed.value

    def load_or_compute[Value](self, compute: Callable[[], Computed[Value]]) -> Value:
        """Return the cached value, or else compute it and cache it as plain data."""
        if content := self.load_bytes():
            try:
                return decode_value(zlib.decompress(content))
            except MissingFunctionError:
                pass
        return self.compute_and_save(compute, _compress_value)


def _compress_value(value: object) -> bytes | None:
    try:
        content = encode_value(value)
    except UnsupportedValueError:  # such as a tally that is reduced by a lambda
        return None
    return zlib.compress(content, level=1 if len(content) < MAX_COMPRESSED_BYTES else 0)
