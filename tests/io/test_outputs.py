"""No output replaces a recording, and concurrent or killed writers do not corrupt one."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest

from paths import RELEASED
from smadbench import InputError
from smadbench.io.files import write_atomically
from smadbench.io.outputs import claim_empty_directory, lock_output
from smadbench.report.output_directory import OutputDirectory

TOP_LEVEL_NAMES = ["result.json", "report.html"]
OLD_RESULT = dict.fromkeys([*TOP_LEVEL_NAMES, "tables/both.csv", "tables/old.csv"], "old")
NEW_RESULT = dict.fromkeys([*TOP_LEVEL_NAMES, "tables/both.csv", "figures/new.svg"], "new")
USER_FILES = {"notes.txt": "user", "tables/mine.csv": "user"}

# Commits NEW_RESULT in a forked process for each rename index, and kills it at that rename.
KILL_SCRIPT = f"""
import itertools, os, pathlib, shutil, signal
from smadbench.report.output_directory import OutputDirectory
for kill_index in itertools.count():
    directory = shutil.copytree("out", f"killed-{{kill_index}}")
    if not os.fork():
        rename, counter = os.replace, itertools.count()
        os.replace = lambda *paths: os.kill(os.getpid(), 9) if next(counter) == kill_index else rename(*paths)
        with OutputDirectory(pathlib.Path(directory), {TOP_LEVEL_NAMES}).replace_files() as output:
            for name, content in {NEW_RESULT}.items():
                output.write(name, content)
        os._exit(0)
    if os.wait()[1] != signal.SIGKILL:
        break
"""


def read_visible_files(directory, read=Path.read_text):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {path.as_posix(): read(directory / path) for path in paths if not path.parts[0].startswith(".")}


def write_result(directory, files):
    with OutputDirectory(directory, TOP_LEVEL_NAMES).replace_files() as output:
        for name, content in files.items():
            output.write(name, content)


@pytest.fixture
def output_directory(tmp_path):
    write_result(tmp_path / "out", OLD_RESULT)
    for name, content in USER_FILES.items():
        (tmp_path / "out" / name).write_text(content)
    return tmp_path / "out"


@pytest.mark.parametrize("prefix", ["new/../data", "link", "link/new/..", "new/../link"])
@pytest.mark.parametrize(
    "command",
    [
        "convert data/a.csv {}/a.csv",
        "compare kinect mocap --study study --out {}",
        "compare kinect mocap --study study --out {}/a.csv",
        "manifold fit --study study --out {}/a.csv",
        "quality fit --study study --out {}/a.csv",
        "quality score quality.npz data/a.csv --out {}",
        "train constant-offset --study study --out {}/a.csv",
        "experiment inputs --study study --out {}/a.csv",
        "simulate {} --subjects 1 --action knee-lift --view 0",
        "leaderboard build --out {}",
        "leaderboard add kinect --study study --keep {}",
        "record kinect --out {}/a.csv",
    ],
)
def test_output_never_replaces_recording(cli, tmp_path, command, prefix):
    shutil.copytree(RELEASED, tmp_path, dirs_exist_ok=True)
    Path("data").mkdir()
    for name in ("a.csv", "metrics.csv", "frames.csv", "index.html"):
        shutil.copy("study/kinect/s01_knee-lift_0.csv", f"data/{name}")
    Path("link").symlink_to("data")
    expected = read_visible_files(tmp_path, Path.read_bytes)
    cli(*command.format(prefix).split()).assert_refused(prefix)
    assert read_visible_files(tmp_path, Path.read_bytes) == expected
    assert not Path("new").exists()


def test_dangling_symlink_is_not_followed(tmp_path):
    (tmp_path / "link.csv").symlink_to("target.csv")
    with pytest.raises(InputError, match="exists"):
        write_atomically(tmp_path / "link.csv", "new", replace=False)
    assert not (tmp_path / "target.csv").exists()


@pytest.mark.parametrize("has_hard_links", [True, False])
def test_exactly_one_concurrent_writer_succeeds(tmp_path, monkeypatch, has_hard_links):
    writer_count = 4
    barrier = threading.Barrier(writer_count, timeout=30)
    create_link = os.link

    def link_after_barrier(*paths):
        barrier.wait()  # every writer has now seen that the file does not exist
        if not has_hard_links:
            raise OSError(errno.EPERM, os.strerror(errno.EPERM))
        create_link(*paths)

    monkeypatch.setattr(os, "link", link_after_barrier)
    with ThreadPoolExecutor(writer_count) as pool:
        futures = [
            pool.submit(write_atomically, tmp_path / "a.csv", str(index), replace=False)
            for index in range(writer_count)
        ]
    [winner] = [index for index, future in enumerate(futures) if future.exception() is None]
    assert sum(isinstance(future.exception(), InputError) for future in futures) == writer_count - 1
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a.csv": str(winner)}


def test_reserved_output_refuses_second_run(cli, tmp_path):
    with lock_output(tmp_path / "take.mkv"):
        cli("record", "kinect", "--out", "new/../TAKE.mkv").assert_refused("another run is writing")
    with claim_empty_directory(tmp_path / "study"):
        cli("simulate", "study", "--subjects", 1, "--view", 0).assert_refused("another run is writing")


def test_overlapping_runs_both_commit_complete_results(output_directory):
    slow_result = dict.fromkeys([*TOP_LEVEL_NAMES, "series/slow.csv"], "slow")
    with OutputDirectory(output_directory, TOP_LEVEL_NAMES).replace_files() as slow_run:
        for name, content in slow_result.items():
            slow_run.write(name, content)
        write_result(output_directory, NEW_RESULT)
        assert read_visible_files(output_directory) == NEW_RESULT | USER_FILES
    assert read_visible_files(output_directory) == slow_result | USER_FILES
    assert not list(output_directory.rglob("*.tmp"))


def test_user_file_created_during_run_is_not_replaced(output_directory):
    output = OutputDirectory(output_directory, TOP_LEVEL_NAMES)
    output.write("tables/late.csv", "new")
    (output_directory / "tables/late.csv").write_text("user")
    with pytest.raises(InputError, match="not overwritten"), output.replace_files():
        pass
    assert read_visible_files(output_directory) == OLD_RESULT | USER_FILES | {"tables/late.csv": "user"}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_kill_at_any_rename_does_not_mix_results(output_directory, tmp_path):
    subprocess.run([sys.executable, "-c", KILL_SCRIPT], cwd=tmp_path, check=True)
    directories = list(tmp_path.glob("killed-*"))
    assert len(directories) > len(OLD_RESULT) + len(NEW_RESULT)
    for directory in directories:
        files = read_visible_files(directory)
        assert USER_FILES.items() <= files.items()
        assert not {"old", "new"} <= set(files.values())
        if "result.json" in files:
            assert files in (OLD_RESULT | USER_FILES, NEW_RESULT | USER_FILES)
        write_result(directory, OLD_RESULT)
        assert read_visible_files(directory) == OLD_RESULT | USER_FILES
        assert not (directory / ".smadbench-drafts").exists()


def test_interrupt_at_any_rename_restores_previous_result(output_directory, monkeypatch):
    rename = os.replace
    for failure_index in range(1 + len(OLD_RESULT) + len(NEW_RESULT)):
        counter = count()

        def rename_or_interrupt(*paths, counter=counter, failure_index=failure_index):
            if next(counter) == failure_index:
                raise KeyboardInterrupt
            rename(*paths)

        monkeypatch.setattr(os, "replace", rename_or_interrupt)
        with pytest.raises(KeyboardInterrupt):
            write_result(output_directory, NEW_RESULT)
        assert read_visible_files(output_directory) == OLD_RESULT | USER_FILES


@pytest.mark.parametrize("command", ["compare kinect mocap", "train constant-offset", "manifold fit", "quality fit"])
def test_unwritable_output_is_refused_before_work(cli, empty_cache, command):
    Path("file").touch()
    cli(*command.split(), "--study", RELEASED / "study", "--out", "file/sub/out").assert_refused("cannot be written")
    assert not empty_cache.exists()
