"""The process pool's ordering, reuse, bounded memory and cleanup."""

import os
import time
from dataclasses import replace
from multiprocessing import active_children
from pathlib import Path

import pytest

from smadbench import InputError, registry
from smadbench.evaluation.executor import Executor
from smadbench.io import disk_cache


def get_worker_state():
    return os.getpid(), Path.cwd(), disk_cache.get_location(), registry.list_plugin_files()


def create_closure(value):
    return lambda: value


def wait_for_workers_to_exit(previous_children):
    deadline = time.monotonic() + 10
    while set(active_children()) - previous_children:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_executor_reuses_workers_with_current_state(tmp_path, monkeypatch, plugin):
    previous_children = set(active_children())
    plugin_path = plugin("identity", "return kinect")
    location = replace(disk_cache.get_location(), enabled=False)
    with Executor(2) as executor:
        # As in the pipeline, zip stops before the generator is exhausted.
        list(zip(range(4), executor.run_tasks(get_worker_state, [()] * 4)))
        worker_ids = {process.pid for process in set(active_children()) - previous_children}
        monkeypatch.chdir(tmp_path)
        with disk_cache.use_location(location), registry.use_plugin_files([plugin_path]):
            states = list(executor.run_tasks(get_worker_state, [()] * 4))
        closures = executor.run_tasks(create_closure, [(index,) for index in range(50)])
        assert [closure() for closure in closures] == list(range(50))  # unpicklable, so computed in this process
    for process_id, *state in states:
        assert process_id in worker_ids
        assert state == [tmp_path, location, [plugin_path]]
    assert set(active_children()) <= previous_children


def test_executor_without_block_stops_workers_after_run():
    previous_children = set(active_children())
    executor = Executor(2)
    assert list(executor.run_tasks(abs, [(-index,) for index in range(100)])) == list(range(100))
    assert set(active_children()) <= previous_children


def test_executor_bounds_pending_tasks(tmp_path):
    results = Executor(2).run_tasks(Path.touch, [(tmp_path / str(index),) for index in range(1000)])
    next(results)
    time.sleep(0.5)  # enough for the workers to finish all tasks, if they had them
    assert len(list(tmp_path.iterdir())) < 100
    results.close()


def test_executor_kills_busy_workers_after_error():
    previous_children = set(active_children())
    with Executor(2) as executor:
        with pytest.raises(ValueError, match="non-negative"):
            list(executor.run_tasks(time.sleep, [(-1,), (60,), (60,)]))
        wait_for_workers_to_exit(previous_children)
        assert list(executor.run_tasks(abs, [(-1,), (-2,)])) == [1, 2]


def test_executor_reports_workers_that_die_repeatedly():
    with pytest.raises(InputError, match="--jobs 1"):
        list(Executor(2).run_tasks(os._exit, [(1,), (1,)]))
