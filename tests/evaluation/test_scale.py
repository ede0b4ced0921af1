"""Workers, the cluster and the cache give the same results, and an interruption loses nothing."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from itertools import count
from pathlib import Path

import pytest

import smadbench
from smadbench.evaluation import pipeline
from smadbench.io import disk_cache

# Kills its process once, in one trial, as the out-of-memory killer would.
CRASH_ONCE_SOURCE = """
import os, pathlib
def crash_once(kinect):
    marker = pathlib.Path(__file__).with_suffix(".died")
    if "s04_knee" in kinect.provenance.name and not marker.exists():
        marker.touch()
        os.kill(os.getpid(), 9)
    return kinect
"""


def get_result(run):
    """Return the JSON result without the measured speeds."""
    assert run.code == 0, run.text
    return run.json | {"frames_per_second": None}


@pytest.fixture
def study(small_study, tmp_path, cli, empty_cache):
    shutil.copytree(small_study, tmp_path, dirs_exist_ok=True)
    return tmp_path


@pytest.fixture
def scored_ids(monkeypatch):
    """The ids of the trials that were cache misses."""
    trial_ids = []
    compute_metrics = pipeline.compute_metrics

    def record_and_score(config, sources):
        trial_ids.append(sources[0].score.result.id)
        return compute_metrics(config, sources)

    monkeypatch.setattr(pipeline, "compute_metrics", record_and_score)
    return trial_ids


def test_compare_gives_serial_result_after_worker_dies(study, cli, plugin, cluster):
    path = plugin("crashing", "return crash_once(kinect)", CRASH_ONCE_SOURCE)
    command = "compare", "crashing", "constant-offset", "mocap", "--plugin", path, "--folds", 2, "--no-cache", "--json"
    path.with_suffix(".died").touch()
    serial = get_result(cli(*command, "--jobs", 1))
    for option in (("--jobs", 2), ("--scheduler", cluster)):
        path.with_suffix(".died").unlink()
        assert get_result(cli(*command, *option)) == serial
        assert path.with_suffix(".died").exists()


def test_cache_rescores_only_changed_trials(study, cli, plugin, scored_ids):
    def run_compare(*options):
        scored_ids.clear()
        return get_result(cli("compare", "custom", "mocap", "--plugin", path, "--jobs", 1, "--json", *options))

    path = plugin("custom", "return kinect")
    first = run_compare()
    assert run_compare() == first
    assert not scored_ids
    edited_path = study / "kinect/s01_knee-lift_30.csv"
    original_stat = edited_path.stat()
    edited_path.write_bytes(edited_path.read_bytes().replace(b",0.1", b",0.2", 9))
    os.utime(edited_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    (study / "kinect/s02_knee-lift_30.csv").touch()
    assert run_compare() != first
    assert scored_ids == ["s01_knee-lift_30"]
    (study / "trials.csv").write_text(
        (study / "trials.csv").read_text().replace("s03_knee-lift_30,1.1", "s03_knee-lift_30,2")
    )
    changed = run_compare()
    assert scored_ids == ["s03_knee-lift_30"]
    assert changed == run_compare("--no-cache")
    run_compare("--no-drift")
    assert len(scored_ids) == 12
    plugin("custom", "return replace(kinect, positions=1.01 * kinect.positions)")
    assert run_compare()["metrics"] != changed["metrics"]


def test_cache_ignores_corrupt_entries(study, cli, scored_ids, empty_cache):
    first = get_result(cli("compare", "kinect", "mocap", "--jobs", 1, "--json"))
    flipped, truncated, swapped, intact, *_ = sorted(empty_cache.glob("trial/*"))
    content = bytearray(flipped.read_bytes())
    content[len(content) // 2] ^= 1
    flipped.write_bytes(content)
    truncated.write_bytes(truncated.read_bytes()[:-9])
    shutil.copy(intact, swapped)
    scored_ids.clear()
    assert get_result(cli("compare", "kinect", "mocap", "--jobs", 1, "--json")) == first
    assert len(scored_ids) == 3


def test_cache_respects_limit_and_can_be_cleared(cli, empty_cache, monkeypatch):
    monkeypatch.setenv("SMADBENCH_CACHE_GB", "0,001")
    model_key = disk_cache.make_key("model")
    disk_cache.save_entry("model", model_key, bytes(100_000))
    for number in range(300):
        disk_cache.save_entry("trial", disk_cache.make_key(number), bytes(10_000))
        assert sum(path.stat().st_size for path in empty_cache.glob("*/*")) <= 1e6
    assert disk_cache.load_entry("model", model_key)
    (empty_cache / "trial/notes.txt").write_text("user file")
    assert "0.1 MB of at most" in cli("cache", "clear", "--keep-models").out
    cli("cache", "clear")
    assert [path.name for path in empty_cache.glob("*/*")] == ["notes.txt"]


def test_compare_resumes_after_kill(study, cli, plugin, scored_ids):
    command = [
        "compare",
        "crashing",
        "mocap",
        "--plugin",
        plugin("crashing", "return crash_once(kinect)", CRASH_ONCE_SOURCE),
        "--jobs",
        "1",
    ]
    assert subprocess.run([sys.executable, "-m", "smadbench", *command]).returncode == -signal.SIGKILL
    assert cli(*command).code == 0
    assert (scored_ids[0], len(scored_ids)) == ("s04_knee-lift_30", 5)


def read_visible_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path: (directory / path).read_bytes() for path in paths if not any(part[0] == "." for part in path.parts)}


def test_compare_retains_previous_result_on_full_disk(study, cli, monkeypatch):
    command = "compare", "kinect", "mocap", "--metric", "position", "--out", "out", "--jobs", 1
    cli(*command)
    expected = read_visible_files(study / "out")
    open_file = Path.open
    for failure_index in (0, 3, len(expected) - 1):
        counter = count()

        def open_or_fail(path, mode="r", *arguments, counter=counter, failure_index=failure_index, **options):
            file = open_file(path, mode, *arguments, **options)
            if "w" in mode and "out" in path.parts and next(counter) >= failure_index:
                file.close()
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return file

        with monkeypatch.context() as patch:
            patch.setattr(Path, "open", open_or_fail)
            cli(*command, "--joints", "knee,hip").assert_refused("No space left")
        assert read_visible_files(study / "out") == expected
        assert not list((study / "out").rglob("*.tmp"))


def test_compare_killed_while_writing_leaves_no_partial_file(study, cli):
    command = ["compare", "kinect", "mocap", "--metric", "position", "--out", "out", "--jobs", "1"]
    cli(*command, "--joints", "knee,hip")
    later = read_visible_files(study / "out")
    cli(*command)
    earlier = read_visible_files(study / "out")
    process = subprocess.Popen([sys.executable, "-m", "smadbench", *command, "--joints", "knee,hip"])
    while process.poll() is None and not any((study / "out").rglob("*.tmp")):
        time.sleep(0.001)
    process.kill()
    process.wait()
    assert all(
        content in (earlier.get(name), later.get(name)) for name, content in read_visible_files(study / "out").items()
    )
    assert json.loads((study / "out/result.json").read_text())["metrics"]
    assert cli(*command).code == 0
    assert read_visible_files(study / "out") == earlier
    assert not list((study / "out").rglob("*.tmp"))


def test_compare_succeeds_with_unwritable_cache(study, monkeypatch):
    monkeypatch.setenv("SMADBENCH_CACHE", str(study / "study.toml/cache"))
    assert smadbench.compare("kinect", "mocap").counts["kinect"].analysed == 12
