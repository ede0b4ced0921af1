"""Checks of an output path that run before any work is done."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from smadbench.errors import InputError
from smadbench.io.files import report_write_errors, resolve_output_file


def check_writable(directory: Path) -> None:
    """Raise ``InputError`` unless files can be created in ``directory``. A missing directory is not created."""
    resolved = Path(os.path.realpath(directory))
    ancestor = next(path for path in (resolved, *resolved.parents) if os.path.lexists(path))
    with report_write_errors(directory), tempfile.TemporaryFile(dir=ancestor):
        pass


def check_new_file(path: Path) -> Path:
    """Return the resolved ``path``; raise ``InputError`` if it exists or cannot be created."""
    resolved = resolve_output_file(path)
    if os.path.lexists(resolved):
        raise InputError(f"{path} exists and is never overwritten; choose another name")
    check_writable(path.parent)
    return resolved


def check_model_file(path: Path, kind: str, load_model: Callable[[Path], object]) -> bool:
    """Check that a model may be written to ``path``.

    Parameters
    ----------
    path
        The output file.
    kind
        The kind of model, for the error message.
    load_model
        Raises ``InputError`` for a file that is not a model of that kind.

    Returns
    -------
    bool
        Whether ``path`` holds an earlier model, which may be replaced.
    """
    resolved = resolve_output_file(path)
    exists = os.path.lexists(resolved)
    if exists:
        try:
            load_model(resolved)
        except InputError:
            raise InputError(f"{path} exists and is no {kind}, so it is not overwritten; choose another name") from None
    check_writable(path.parent)
    return exists


@contextmanager
def lock_output(path: Path) -> Iterator[None]:
    """Reserve ``path`` for a long write; raise ``InputError`` if another process on this machine has reserved it."""
    from filelock import FileLock, Timeout

    # The lock file outlives the lock, so it is kept out of the user's directories.
    digest = hashlib.sha256(os.fsencode(os.path.realpath(path).casefold())).hexdigest()
    lock = FileLock(Path(tempfile.gettempdir(), f"smadbench-{digest[:32]}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"another run is writing {path}; choose another name") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def claim_empty_directory(path: Path) -> Iterator[Path]:
    """Reserve a new or empty directory, and yield its resolved path."""
    resolved = Path(os.path.realpath(path))
    with lock_output(path):
        if os.path.lexists(resolved) and (not resolved.is_dir() or any(resolved.iterdir())):
            raise InputError(f"{path} is not an empty directory, and nothing is overwritten; give a new path")
        check_writable(path)
        yield resolved
