"""Splits tasks into batches, and runs a batch on a worker. The process pool and the cluster share this."""

import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, Self

from smadbench import registry
from smadbench.errors import InputError
from smadbench.io import disk_cache
from smadbench.numerics.threads import limit_math_threads

Tasks = Sequence[tuple[Any, ...]]

# Batches save round trips, but each worker needs many for the load to balance.
TARGET_BATCHES_PER_WORKER = 16
MAX_BATCH_SIZE = 8
PENDING_BATCHES_PER_WORKER = 4  # keeps the workers busy, and bounds the memory of results that are not yet consumed

_context_lock = threading.Lock()  # a dask worker may have several threads, but it has one working directory


@dataclass(frozen=True)
class WorkerContext:
    """The state of the main process that a worker adopts for each batch."""

    working_directory: Path
    cache_location: disk_cache.CacheLocation
    plugin_files: list[Path]

    @classmethod
    def from_current_process(cls) -> Self:
        """Return the state of the calling process."""
        return cls(Path.cwd(), disk_cache.get_location(), registry.list_plugin_files())

    @contextmanager
    def adopt_state(self) -> Iterator[None]:
        """Adopt the state within the block."""
        if not self.working_directory.is_dir():
            raise InputError(
                f"a worker cannot access {self.working_directory}; give the cluster the same files at the same paths"
            )
        with (
            _context_lock,
            chdir(self.working_directory),
            disk_cache.use_location(self.cache_location),
            registry.use_plugin_files(self.plugin_files),
        ):
            yield


def split_tasks(tasks: Tasks, worker_count: int, *, long: bool) -> tuple[list[Tasks], int]:
    """Return the batches, and how many may be pending at a time. Each ``long`` task is a batch, with no limit."""
    if long:
        return [[task] for task in tasks], len(tasks)
    batch_size = min(1 + len(tasks) // (TARGET_BATCHES_PER_WORKER * worker_count), MAX_BATCH_SIZE)
    return list(batched(tasks, batch_size, strict=False)), PENDING_BATCHES_PER_WORKER * worker_count


def run_task[Result](function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
    """Call ``function`` with one math thread."""
    with limit_math_threads():
        return function(*arguments)


def run_batch(
    function: Callable[..., Any],
    batch: Tasks,
    *,
    context: WorkerContext,
    check_worker: Callable[[], None] | None = None,
) -> bytes | None:
    """Run a batch on a worker.

    Parameters
    ----------
    function, batch
        The function, and the arguments of each call.
    context
        The state of the main process.
    check_worker
        Called first, with the plugin files loaded. It raises to refuse the worker.

    Returns
    -------
    bytes or None
        The pickled list of results; None if it cannot be pickled, as when a plugin's tally contains a lambda.
    """
    with context.adopt_state():
        if check_worker:
            check_worker()
        results = [run_task(function, task) for task in batch]
        try:
            return pickle.dumps(results, pickle.HIGHEST_PROTOCOL)
        except pickle.PicklingError, AttributeError, TypeError:
            return None


def unpack_results[Result](
    function: Callable[..., Result], batches: Iterable[Tasks], payloads: Iterable[bytes | None]
) -> Iterator[Result]:
    """Yield the results in each output of ``run_batch``. A batch with unpicklable results is rerun in this process."""
    for batch, payload in zip(batches, payloads, strict=True):
        if payload is None:
            yield from (run_task(function, task) for task in batch)
        else:
            yield from pickle.loads(payload)
