"""Runs tasks in a pool of worker processes on this machine."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from smadbench.errors import InputError
from smadbench.evaluation.executor.batches import Tasks, WorkerContext, run_batch, split_tasks, unpack_results
from smadbench.numerics.threads import limit_math_threads

if TYPE_CHECKING:
    from concurrent.futures import ProcessPoolExecutor


def _exit_with_parent() -> None:
    """Wait for the main process to end, even by SIGKILL, and then end this worker."""
    from multiprocessing import parent_process

    parent = parent_process()
    if parent:
        parent.join()
        os._exit(1)


def _initialize_worker(log_level: int) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(lambda record: record.levelno == logging.INFO)  # warnings are returned in the results
    logger = logging.getLogger("smadbench")
    logger.addHandler(handler)
    logger.setLevel(log_level)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the main process handles Ctrl-C, and kills the workers
    threading.Thread(target=_exit_with_parent, daemon=True).start()


class ProcessPool:
    """Up to ``worker_count`` processes, which start on demand and are replaced if one dies."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._executor: ProcessPoolExecutor | None = None

    @property
    def is_running(self) -> bool:
        """Whether workers have been started."""
        return self._executor is not None

    def run_tasks[Result](self, function: Callable[..., Result], tasks: Tasks, *, long: bool) -> Iterator[Result]:
        """Yield the results as ``Executor.run_tasks`` does. An exception, or an early close, kills the workers.

        Raises
        ------
        InputError
            If workers die twice with no result in between.
        """
        from concurrent.futures import BrokenExecutor

        completed_count = 0
        count_at_last_failure = None
        while completed_count < len(tasks):
            try:
                for result in self._submit_tasks(function, tasks[completed_count:], long=long):
                    completed_count += 1
                    yield result
            except BrokenExecutor:
                if completed_count == count_at_last_failure:
                    raise InputError(
                        "the worker processes die repeatedly, for lack of memory or in a plugin; "
                        "run again with --jobs 1"
                    ) from None
                count_at_last_failure = completed_count
            finally:
                if completed_count < len(tasks):
                    self._kill_workers()

    def close(self) -> None:
        """Stop the workers, and wait for them to exit. A later ``run_tasks`` starts new ones."""
        if self._executor:
            self._executor.shutdown(cancel_futures=True)
            self._executor = None

    def _kill_workers(self) -> None:
        if self._executor:
            self._executor.kill_workers()
            self._executor = None

    def _submit_tasks[Result](self, function: Callable[..., Result], tasks: Tasks, *, long: bool) -> Iterator[Result]:
        from concurrent.futures import ProcessPoolExecutor
        from multiprocessing import get_context

        if self._executor is None:
            log_level = logging.getLogger("smadbench").getEffectiveLevel()
            self._executor = ProcessPoolExecutor(
                self.worker_count, get_context("spawn"), _initialize_worker, (log_level,)
            )
        batches, max_pending = split_tasks(tasks, self.worker_count, long=long)
        run_on_worker = partial(run_batch, function, context=WorkerContext.from_current_process())
        with limit_math_threads():  # a worker that starts now inherits the limit, and creates no idle threads
            payloads = self._executor.map(run_on_worker, batches, buffersize=max_pending)
        return unpack_results(function, batches, payloads)
