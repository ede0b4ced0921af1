"""A real phone video is scored end to end under strace, in a network namespace without a network."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from detector_support import require_detector
from smadbench_keypoints.blazepose import weights

NETWORK_SYSCALLS = ("connect", "sendto", "sendmsg", "sendmmsg")


@pytest.fixture
def run_traced(tmp_path):
    """Return a function that runs Python with arguments, and returns its stdout and its network system calls."""
    for program in ("unshare", "strace"):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
    trace_path = tmp_path / "syscalls.txt"
    prefix = ["unshare", "--map-root-user", "--net", "strace", "--follow-forks", "--seccomp-bpf"]
    prefix += [f"--trace={','.join(NETWORK_SYSCALLS)}", f"--output={trace_path}"]
    probe = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"strace cannot run in a network namespace: {probe.stderr.strip()}")

    def run_python(*arguments):
        # An empty cache forces inference to run.
        environment = os.environ | {"SMADBENCH_CACHE": str(tmp_path / "cache")}
        process = subprocess.run([*prefix, sys.executable, *arguments], env=environment, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        lines = trace_path.read_text().splitlines()
        return process.stdout, [line for line in lines if any(f"{name}(" in line for name in NETWORK_SYSCALLS)]

    return run_python


@pytest.mark.parametrize(
    ("syscall", "statement"),
    [
        ("connect", "socket.socket().connect_ex(('127.0.0.1', 9))"),
        ("sendto", "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', 9))"),
    ],
)
def test_trace_records_a_loopback_attempt_in_a_thread(run_traced, syscall, statement):
    _, syscalls = run_traced("-c", f"import socket, threading; threading.Thread(target=lambda: {statement}).start()")
    assert any(f"{syscall}(" in line and "127.0.0.1" in line for line in syscalls)


@pytest.mark.extras
def test_phone_video_is_scored_without_network_syscalls(run_traced, data, monkeypatch):
    monkeypatch.setenv(weights.PATH_VARIABLE, str(require_detector()))
    directory = data / "recordings/opencap-phone"
    paths = [directory / "video/s1_squat.mp4", directory / "mocap/s1_squat.csv"]
    stdout, syscalls = run_traced("-m", "smadbench", "compare", *paths, "--json")
    assert syscalls == []
    result = json.loads(stdout)
    [trial] = result["trials"]
    assert trial["alignment"]["offset_s"] == pytest.approx(-0.03, abs=0.05)
    scores = {(row["stat"], row["part"]): row["value"] for row in result["metrics"] if row["metric"] == "position"}
    assert scores["pa_mpjpe", "all"] <= 65  # MediaPipe's own implementation scores 60 mm
    assert weights.ARCHIVE_SHA256 in stdout
