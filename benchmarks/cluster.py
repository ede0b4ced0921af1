"""Scores 2,016 simulated trials serially, in two processes and on a local dask cluster, and compares the runs.

pip install -e ".[bench,cluster]" && python benchmarks/cluster.py
"""

import hashlib
import logging
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from distributed import Client, LocalCluster

import smadbench

SUBJECT_COUNT = 72  # each has 28 trials
KILL_AFTER_TRIAL_COUNT = 672  # a third of the trials
POLL_INTERVAL_S = 0.05
CACHE_POLL_INTERVAL_S = 0.2  # listing the cache takes CPU time from the workers


def benchmark_comparison(
    title: str, study_path: Path, cache_path: Path, *options: str, worker_to_kill: psutil.Process | None = None
) -> None:
    """Run ``compare`` with ``options``, and print its duration, its peak memory and the hash of its result."""
    command = [sys.executable, "-m", "smadbench", "compare", "kinect", "mocap", "--json", *options]
    environment = os.environ | {"SMADBENCH_CACHE": str(cache_path)}
    result_path = study_path.with_name("result.json")
    peak_bytes = 0
    with result_path.open("wb") as result_file:
        start = time.perf_counter()
        process = psutil.Popen(command, cwd=study_path, env=environment, stdout=result_file, stderr=subprocess.DEVNULL)
        while process.poll() is None:
            peak_bytes = max(peak_bytes, process.memory_info().rss)
            if worker_to_kill and len(list(cache_path.glob("trial/*"))) > KILL_AFTER_TRIAL_COUNT:
                worker_to_kill.kill()
                worker_to_kill = None
            time.sleep(CACHE_POLL_INTERVAL_S if worker_to_kill else POLL_INTERVAL_S)
    assert process.returncode == 0
    assert worker_to_kill is None, "the run ended before the worker was killed"
    digest = hashlib.sha256(result_path.read_bytes()).hexdigest()[:8]
    print(f"| {title} | {time.perf_counter() - start:.1f} | {peak_bytes / 1e6:.0f} | {digest} |", flush=True)


def main(directory: Path) -> None:
    """Print the table, with the study and the caches in ``directory``."""
    study_path = directory / "study"
    smadbench.simulate(study_path, subjects=SUBJECT_COUNT, jobs=None)
    print("| Run | Seconds | Main process (MB) | SHA-256 of the result |\n|---|--:|--:|---|")
    benchmark_comparison("`--jobs 1`", study_path, directory / "serial-cache", "--jobs", "1")
    benchmark_comparison("`--jobs 2`", study_path, directory / "parallel-cache", "--jobs", "2")
    benchmark_comparison("Unchanged rerun", study_path, directory / "parallel-cache")
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL
        ) as cluster,
        Client(cluster) as client,
    ):
        options = ("--scheduler", cluster.scheduler_address)
        worker = psutil.Process(min(client.run(os.getpid).values()))
        benchmark_comparison("dask, two workers", study_path, directory / "dask-cache", *options)
        benchmark_comparison(
            "dask, a worker killed midway", study_path, directory / "kill-cache", *options, worker_to_kill=worker
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
