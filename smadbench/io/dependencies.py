"""Finds and hashes the files that a cached value depends on."""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from smadbench.io.files import hash_content

ABSENT = "absent"  # in place of the hash of a file that does not exist
SIDECAR_SUFFIXES = (".json", ".toml", ".yaml", ".yml", ".xml", ".txt", ".csv", ".mp")  # formats of metadata files
_CODE_SUFFIXES = (".py", ".pyc")  # covered by `registry.hash_code_version`
_VIRTUAL_FILE_SYSTEMS = ("/proc/", "/sys/", "/dev/")

_opened_paths: ContextVar[set[str] | None] = ContextVar("opened_paths", default=None)


def hash_dependency(path: Path) -> str:
    """Return a hash of everything that a reader can see in a file or directory, or ``ABSENT``.

    Unlike ``hash_content``, whose values are stored in results, it covers the names of a directory's files, which
    hold frame numbers and timestamps, and follows symbolic links to subdirectories.
    """
    if not path.is_dir():
        return hash_content(path) if path.is_file() else ABSENT
    digest = hashlib.sha256(hash_content(path).encode())
    for member in sorted(path.rglob("*")):
        digest.update(os.fsencode(member.relative_to(path)) + b"\0")
        if member.is_symlink() and member.is_dir() and not path.resolve().is_relative_to(member.resolve()):
            digest.update(hash_dependency(member).encode())
    return digest.hexdigest()


def _record_open(event: str, arguments: tuple[Any, ...]) -> None:
    if event != "open":
        return
    paths = _opened_paths.get()
    path, _, flags = arguments
    if paths is not None and not isinstance(path, int) and not flags & (os.O_WRONLY | os.O_RDWR):
        paths.add(str(Path(os.fsdecode(path)).absolute()))


@cache
def _install_audit_hook() -> None:
    sys.addaudithook(_record_open)


@contextmanager
def track_reads(*excluded_directories: Path) -> Iterator[set[Path]]:
    """Collect the data files that Python code in the block opens for reading, or tries to.

    This finds the sidecar files that a reader or an estimator does not declare. Files that a C library opens are not
    seen. The set is filled when the block ends. Blocks may nest: an enclosing block collects the same files.

    Parameters
    ----------
    excluded_directories
        Absolute paths whose files are not collected.
    """
    _install_audit_hook()
    excluded_prefixes = (*_VIRTUAL_FILE_SYSTEMS, *(f"{path}{os.sep}" for path in excluded_directories))
    opened_paths: set[str] = set()
    dependencies: set[Path] = set()
    token = _opened_paths.set(opened_paths)
    try:
        yield dependencies
    finally:
        _opened_paths.reset(token)
        enclosing_paths = _opened_paths.get()
        if enclosing_paths is not None:
            enclosing_paths.update(opened_paths)
    for path in opened_paths:
        is_code = ".pyc." in path or path.endswith(_CODE_SUFFIXES) or "site-packages" in path
        if not is_code and not path.startswith(excluded_prefixes) and not Path(path).is_dir():
            dependencies.add(Path(path))


def list_sidecars(path: Path) -> list[str]:
    """Return the names of the existing files that a reader would probe for beside ``path``.

    These are ``path`` with a suffix of ``SIDECAR_SUFFIXES``, appended or in place of its own. One that appears later
    was never opened, so ``track_reads`` cannot have seen it.
    """
    candidates = (path.parent / (stem + suffix) for stem in (path.stem, path.name) for suffix in SIDECAR_SUFFIXES)
    return [candidate.name for candidate in candidates if candidate.exists()]
