"""Downloading and verifying the weights, against a loopback server that serves a small generated archive."""

import hashlib
import io
import os
import random
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from footage import encode_oni, generate_colour_images
from smadbench.errors import InputError
from smadbench_keypoints import detection
from smadbench_keypoints.blazepose import weights

EXPECTED_MODELS = (b"detector", random.Random(0).randbytes(1_500_000))  # the archive spans two chunks


def build_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in zip((weights.DETECTOR_MEMBER, weights.LANDMARK_MEMBER), EXPECTED_MODELS):
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


class ArchiveHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.request_count += 1
        self.send_response(self.server.status_code)
        self.send_header("Content-Length", str(weights.ARCHIVE_BYTES))
        self.end_headers()
        if self.server.status_code == 200:
            self.wfile.write(self.server.body)

    def log_message(self, *arguments):
        """Keep the access log out of the captured stderr."""


@pytest.fixture
def server(tmp_path, monkeypatch):
    pytest.importorskip("filelock", reason="the extra `mediapipe` is not installed")
    with ThreadingHTTPServer(("127.0.0.1", 0), ArchiveHandler) as server:
        server.body = build_archive()
        server.status_code = 200
        server.request_count = 0
        monkeypatch.delenv(weights.PATH_VARIABLE, raising=False)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(weights, "user_data_path", lambda name: tmp_path / "data" / name)
        monkeypatch.setattr(weights, "ARCHIVE_URL", f"http://127.0.0.1:{server.server_port}/pose.tgz")
        monkeypatch.setattr(weights, "ARCHIVE_SHA256", hashlib.sha256(server.body).hexdigest())
        monkeypatch.setattr(weights, "ARCHIVE_BYTES", len(server.body))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_concurrent_workers_download_and_announce_once(server, capsys):
    with ThreadPoolExecutor(4) as executor:
        futures = [executor.submit(weights.load_models) for _ in range(4)]
    assert [future.result() for future in futures] == [EXPECTED_MODELS] * 4
    assert server.request_count == 1
    output = capsys.readouterr()
    assert output.out == ""
    [announcement] = output.err.splitlines()
    assert weights.ARCHIVE_URL in announcement
    assert str(weights.get_default_path()) in announcement


def test_cache_clear_keeps_the_weights(server, cli, empty_cache):
    weights.load_models()
    assert cli("cache", "clear").code == 0
    assert weights.load_models() == EXPECTED_MODELS
    assert server.request_count == 1


@pytest.mark.parametrize("fault", ["truncated", "altered", "status 404"])
def test_failed_download_is_not_saved_and_is_retried(server, fault):
    archive = server.body
    server.body = archive[:1000] if fault == "truncated" else archive[::-1]
    server.status_code = 404 if fault == "status 404" else 200
    with pytest.raises(InputError, match="save it as"):
        weights.load_models()
    assert {path.suffix for path in weights.get_default_path().parent.iterdir()} <= {".lock"}
    server.body = archive
    server.status_code = 200
    assert weights.load_models() == EXPECTED_MODELS


def test_offline_error_names_the_url_and_a_path_that_is_then_used(server, cli, saved, empty_cache):
    for module in detection.RUNTIME_MODULES:
        pytest.importorskip(module, reason="the extra `mediapipe` is not installed")
    server.shutdown()
    server.server_close()
    detection.load_model.cache_clear()
    recording = saved("a.oni", encode_oni((), generate_colour_images(2), ("NONE", "NONE")))
    path = weights.get_default_path()
    cli("convert", recording, "a.csv", "--estimator", "mediapipe").assert_refused(weights.ARCHIVE_URL, str(path))
    path.write_bytes(server.body)
    assert weights.load_models() == EXPECTED_MODELS


@pytest.mark.parametrize("use_variable", [False, True])
def test_local_file_is_verified_and_never_replaced(server, tmp_path, monkeypatch, use_variable):
    path = tmp_path / "renamed.tar.gz" if use_variable else weights.get_default_path()
    if use_variable:
        monkeypatch.setenv(weights.PATH_VARIABLE, os.fspath(path))
        with pytest.raises(InputError, match="is not a file"):
            weights.load_models()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(server.body)
    assert weights.load_models() == EXPECTED_MODELS
    path.write_bytes(server.body + b"\0")
    with pytest.raises(InputError, match="SHA-256"):
        weights.load_models()
    assert server.request_count == 0
