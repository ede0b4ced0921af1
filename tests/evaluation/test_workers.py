"""Results do not depend on the workers or on math threads, and a faulty cluster is refused."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import smadbench
from paths import RELEASED
from smadbench import InputError, registry
from smadbench.evaluation import pipeline
from smadbench.evaluation.executor import Executor
from smadbench.numerics.threads import THREAD_VARIABLES, limit_math_threads

STUDY = RELEASED / "study"

# The model is a BLAS dot product, whose last digits depend on the thread count.
FIT_FUNCTION = """
def fit(training):
    from scipy.linalg.blas import ddot
    values = np.random.default_rng(0).normal(size=(8, 200_000))
    return {"products": np.array([[row @ row, ddot(row, row)] for row in values])}
"""


def run_cli(thread_count, *arguments):
    """Run a command in a new process whose math libraries start with ``thread_count`` threads."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(thread_count))
    command = [sys.executable, "-m", "smadbench", *map(str, arguments)]
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE).stdout


@pytest.mark.extras
def test_model_hashes_do_not_depend_on_workers_or_threads(plugin, cluster):
    path = plugin("summing", "return kinect", FIT_FUNCTION, fit="fit")
    command = ["compare", "summing", "kinect-calibrated", "mocap", "--study", STUDY, "--plugin", path, "--folds", 2]
    command += ["--metric", "position", "--metric", "manifold", "--no-cache", "--json"]
    results = [
        json.loads(run_cli(thread_count, *command, *option)) | {"frames_per_second": None}
        for thread_count, option in [(2, ["--jobs", 1]), (1, ["--jobs", 2]), (2, ["--scheduler", cluster])]
    ]
    assert len(results[0]["estimators"]["summing"]) == 2
    assert results[1] == results[0]
    assert results[2] == results[0]


@pytest.mark.parametrize("kind", ["manifold", "quality"])
def test_fitted_file_does_not_depend_on_threads(cli, kind):
    import scipy.linalg  # noqa: F401  # loads SciPy's BLAS, so that the limits below reach it

    for thread_count in (1, 2):
        with threadpool_limits(thread_count):
            assert cli(kind, "fit", *sorted(STUDY.glob("mocap/*")), "--out", f"{thread_count}.npz").code == 0
    assert Path("1.npz").read_bytes() == Path("2.npz").read_bytes()


def test_thread_limit_restores_caller_settings(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with threadpool_limits(2):
        expected = threadpool_info()
        with limit_math_threads():
            with limit_math_threads():
                pass
            assert {library["num_threads"] for library in threadpool_info()} == {1}
        assert threadpool_info() == expected
    assert os.environ["OMP_NUM_THREADS"] == "3"


def test_worker_processes_compute_the_serial_result(monkeypatch):
    options = {"study": STUDY, "rig": "subject", "cache": False}
    expected = smadbench.compare("kinect", "mocap", jobs=1, **options)
    monkeypatch.setattr(pipeline, "compute_metrics", None)  # so that only a worker process can score
    assert smadbench.compare("kinect", "mocap", jobs=2, **options).to_json() == expected.to_json()


@pytest.fixture
def client():
    """A client of a loopback cluster with one worker process."""
    dask = pytest.importorskip("distributed")
    with (
        dask.LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        dask.Client(cluster) as client,
    ):
        yield client


def test_late_worker_with_another_version_is_refused(client):
    def change_version():
        registry.load_installed_plugins()[0].version = "0.0.1"

    results = Executor(scheduler=client.scheduler.address).run_tasks(abs, [(-index,) for index in range(40)])
    assert next(results) == 0
    [first_worker] = client.nthreads()
    client.cluster.scale(2)
    client.wait_for_workers(2)
    [late_worker] = client.nthreads().keys() - {first_worker}
    client.run(change_version, workers=[late_worker])
    client.retire_workers([first_worker], close_workers=True)
    with pytest.raises(InputError, match=f"{late_worker} has another version of core"):
        list(results)


def test_second_run_does_not_block_busy_worker_event_loop(client, tmp_path):
    def wait_for_release(directory):
        (directory / "started").touch()
        while not (directory / "released").exists():
            time.sleep(0.01)

    def start_run(function, argument):
        executor = Executor(scheduler=client.scheduler.address)
        thread = threading.Thread(target=lambda: list(executor.run_tasks(function, [(argument,)])), daemon=True)
        thread.start()
        return thread

    threads = [start_run(wait_for_release, tmp_path)]
    while threads[0].is_alive() and not (tmp_path / "started").exists():
        time.sleep(0.01)
    threads.append(start_run(abs, 1))
    try:
        time.sleep(1.5)  # for the second run to reach the worker
        assert client.run(os.getpid, callback_timeout=10)
        assert threads[0].is_alive()
    finally:
        (tmp_path / "released").touch()
        for thread in threads:
            thread.join(30)


def test_run_fails_after_all_workers_are_gone(client, monkeypatch):
    monkeypatch.setattr("smadbench.evaluation.executor.cluster.WORKER_TIMEOUT_S", 0.5)
    results = Executor(scheduler=client.scheduler.address).run_tasks(abs, [(-index,) for index in range(40)])
    assert next(results) == 0
    client.cluster.scale(0)
    while client.nthreads():
        time.sleep(0.05)
    with pytest.raises(InputError, match="has had no worker"):
        list(results)
