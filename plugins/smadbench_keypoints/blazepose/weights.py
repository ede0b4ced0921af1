"""Locates, downloads and verifies Google's release of the BlazePose weights."""

import hashlib
import io
import os
import sys
import tarfile
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from platformdirs import user_data_path

from smadbench.errors import InputError, sanitize_text
from smadbench.io import progress
from smadbench.io.files import write_atomically

PATH_VARIABLE = "SMADBENCH_MEDIAPIPE_WEIGHTS"
RELEASE = "@mediapipe/pose 0.5.1675469404"
ARCHIVE_NAME = "pose-0.5.1675469404.tgz"
ARCHIVE_URL = f"https://registry.npmjs.org/@mediapipe/pose/-/{ARCHIVE_NAME}"
ARCHIVE_SHA256 = "8bb349a7b3a3ba699df23be804ddd3b3eab810b50b15406894be257859388a84"
ARCHIVE_BYTES = 40_985_403
DETECTOR_MEMBER = "package/pose_solution_packed_assets.data"  # a plain .tflite file, despite its suffix
LANDMARK_MEMBER = "package/pose_landmark_full.tflite"
SOCKET_TIMEOUT_S = 20
CHUNK_BYTES = 1_000_000  # the progress bar counts megabytes


def get_default_path() -> Path:
    """Return where the archive is kept. It is outside the cache, since an offline user cannot download it again."""
    return user_data_path("smadbench") / ARCHIVE_NAME


def _has_expected_checksum(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == ARCHIVE_SHA256


def _fetch_archive(path: Path) -> bytes:
    """Return the content at ``ARCHIVE_URL``, up to ``ARCHIVE_BYTES``. ``path`` is named in the announcement."""
    chunk_count = -(-ARCHIVE_BYTES // CHUNK_BYTES)
    chunks = []
    with urlopen(ARCHIVE_URL, timeout=SOCKET_TIMEOUT_S) as response:
        announcement = f"Downloading Google's MediaPipe Pose weights ({chunk_count} MB, once) from {ARCHIVE_URL}"
        print(sanitize_text(f"{announcement} to {path}"), file=sys.stderr, flush=True)
        with progress.show_progress("MediaPipe Pose weights (MB)") as show_progress:
            for index in range(chunk_count):
                chunks.append(response.read(CHUNK_BYTES))
                show_progress(index + 1, chunk_count)
    return b"".join(chunks)


def _download_archive(path: Path) -> None:
    """Download the archive to ``path``, unless another process does so first."""
    from filelock import FileLock

    remedy = f"download {ARCHIVE_URL} and save it as {path}, or set {PATH_VARIABLE} to its path"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")):
            if path.exists():
                return
            content = _fetch_archive(path)
            if not _has_expected_checksum(content):
                raise InputError(f"the download of the MediaPipe Pose weights has the wrong SHA-256; {remedy}")
            write_atomically(path, content)
    except (OSError, HTTPException) as error:
        cause = sanitize_text(str(getattr(error, "reason", error)))
        raise InputError(f"the MediaPipe Pose weights cannot be downloaded ({cause}); {remedy}") from None


def _locate_archive() -> Path:
    """Return the file that ``PATH_VARIABLE`` names, or else the default one, which is downloaded if it is absent."""
    if configured_path := os.environ.get(PATH_VARIABLE):
        path = Path(configured_path).expanduser()
        if not path.is_file():
            raise InputError(f"{PATH_VARIABLE} is {path}, which is not a file; set it to a copy of {ARCHIVE_URL}")
        return path
    path = get_default_path()
    if not path.exists():
        _download_archive(path)
    return path


def load_models() -> tuple[bytes, bytes]:
    """Return the ``.tflite`` contents of the detector and of the landmark network.

    Raises
    ------
    InputError
        If the archive is absent and cannot be downloaded, or its SHA-256 is not ``ARCHIVE_SHA256``.
    """
    path = _locate_archive()
    try:
        with path.open("rb") as archive_file:
            content = archive_file.read(ARCHIVE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check its permissions") from None
    if not _has_expected_checksum(content):
        raise InputError(f"{path} does not have the SHA-256 of Google's {RELEASE}; replace it with {ARCHIVE_URL}")
    models: dict[str, bytes] = {}
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        for member in archive:
            if member.name in (DETECTOR_MEMBER, LANDMARK_MEMBER) and (file := archive.extractfile(member)):
                models[member.name] = file.read()
            if len(models) == 2:
                break  # the remaining 40 MB need not be decompressed
    return models[DETECTOR_MEMBER], models[LANDMARK_MEMBER]
