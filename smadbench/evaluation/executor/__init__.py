"""Runs a function over tasks, in order: in this process, in a process pool, or on a dask cluster."""

import os
import time
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Self

from smadbench.evaluation.executor.batches import Tasks, run_task
from smadbench.evaluation.executor.cluster import run_on_cluster
from smadbench.evaluation.executor.processes import ProcessPool

MAX_DEFAULT_JOBS = 16  # bounds the memory that the workers use on a large machine
POOL_STARTUP_S = 1.5  # less remaining work than this is finished before new workers have imported their modules
MIN_PARALLEL_TASK_S = 0.004  # a shorter task, such as a cache hit, costs less than its transfer to a worker
MIN_TIMED_TASKS = 2  # the first task's duration includes imports
MAX_TIMED_TASKS = 3


@dataclass
class Executor:
    """Runs tasks with one math thread each, so that results do not depend on where they run.

    Within a ``with`` block, all calls of ``run_tasks`` share one process pool, which ends with the block.
    Otherwise each call starts and ends a pool.

    Attributes
    ----------
    jobs
        The number of processes. None uses all processors once the measured task durations justify a pool.
    scheduler
        The address of a dask scheduler, which overrides ``jobs``.
    """

    jobs: int | None = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        """Create the pool, which starts no process yet."""
        self._pool = ProcessPool(self.jobs or min(os.process_cpu_count() or 1, MAX_DEFAULT_JOBS))
        self._is_pool_shared = False

    def __enter__(self) -> Self:
        """Start sharing the pool between calls of ``run_tasks``."""
        self._is_pool_shared = True
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the workers, and wait for them to exit."""
        self._is_pool_shared = False
        self._pool.close()

    def run_tasks[Result](
        self, function: Callable[..., Result], tasks: Tasks, *, long: bool = False
    ) -> Generator[Result]:
        """Yield ``function(*task)`` for each task, in the order of ``tasks``.

        Parameters
        ----------
        function
            A picklable function. It may be called again for a task whose worker died.
        tasks
            The picklable arguments of each call.
        long
            Whether each task is known to outlast a worker's startup, as training does. Such tasks are not batched.
        """
        if self.scheduler and tasks:
            yield from run_on_cluster(function, tasks, self.scheduler, long=long)
            return
        durations_s = deque[float](maxlen=MAX_TIMED_TASKS)
        for index, task in enumerate(tasks):
            if self._should_use_pool(len(tasks) - index, durations_s, long=long):
                try:
                    yield from self._pool.run_tasks(function, tasks[index:], long=long)
                finally:
                    if not self._is_pool_shared:
                        self._pool.close()
                return
            start_s = time.perf_counter()
            result = run_task(function, task)
            durations_s.append(time.perf_counter() - start_s)
            yield result

    def _should_use_pool(self, remaining_count: int, durations_s: deque[float], *, long: bool) -> bool:
        if self._pool.worker_count < 2 or remaining_count < 2:
            return False
        if self.jobs or long:
            return True
        if len(durations_s) < MIN_TIMED_TASKS or min(durations_s) <= MIN_PARALLEL_TASK_S:
            return False
        return self._pool.is_running or min(durations_s) * remaining_count > POOL_STARTUP_S
