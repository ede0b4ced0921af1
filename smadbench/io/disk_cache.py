"""The disk cache: a file per entry, named by a key that covers everything that the entry depends on.

An entry also stores a checksum of its key and content, and the hashes of further files that it was computed from.
An entry that fails either check is a cache miss.
"""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import msgspec

from smadbench.errors import InputError
from smadbench.io.dependencies import hash_dependency
from smadbench.io.files import write_atomically

KINDS = ("trial", "alignment", "pictures", "manifold", "checkpoint", "model")  # subdirectories, in eviction order
DEFAULT_LIMIT_GB = 5.0
MAX_ENTRY_FRACTION = 0.5  # of the limit; a larger entry would evict most of the others
# After an eviction, a process writes up to 1/50 of the limit before it measures the cache again. Eviction stops at
# 85% of the limit, which leaves the same budget for several concurrent processes.
WRITE_BUDGET_DIVISOR = 50
EVICTION_TARGET_FRACTION = 0.85
STALE_AGE_S = 7 * 86400  # entries that were unused for longer are evicted first, except models
CHECKSUM_BYTES = 32
_ENTRY_NAME = re.compile(r"[0-9a-f]{64}|\.[0-9a-f]{64}\.\d+\.tmp")  # no other file is ever deleted


@dataclass(frozen=True)
class CacheLocation:
    """The cache's directory, its size limit in bytes, and whether it is used."""

    directory: Path
    limit: float
    enabled: bool = True


class EntryMetadata(NamedTuple):
    """An entry's time of last use as a POSIX timestamp, its size in bytes, and its key."""

    last_used_s: float
    size: int
    key: str


_location_override: ContextVar[CacheLocation | None] = ContextVar("cache_location", default=None)
_write_budgets: dict[Path, float] = {}  # by cache directory: the bytes left until this process measures it again


def get_location() -> CacheLocation:
    """Return the location set by ``use_location``, or else by SMADBENCH_CACHE and SMADBENCH_CACHE_GB."""
    override = _location_override.get()
    if override:
        return override
    from platformdirs import user_cache_path

    limit_gb = os.environ.get("SMADBENCH_CACHE_GB") or str(DEFAULT_LIMIT_GB)
    if not re.fullmatch(r"\d+([.,]\d+)?", limit_gb):
        raise InputError(f"SMADBENCH_CACHE_GB must be a number of gigabytes, got '{limit_gb[:20]}'")
    directory = Path(os.environ.get("SMADBENCH_CACHE") or user_cache_path("smadbench")).absolute()
    return CacheLocation(directory, 1e9 * float(limit_gb.replace(",", ".")))


@contextmanager
def use_location(location: CacheLocation) -> Iterator[None]:
    """Make ``get_location`` return ``location`` within the block."""
    token = _location_override.set(location)
    try:
        yield
    finally:
        _location_override.reset(token)


def make_key(*parts: object) -> str:
    """Return the hexadecimal SHA-256 of ``parts``, which are paths or anything that msgspec can encode."""
    return hashlib.sha256(msgspec.msgpack.encode(parts, enc_hook=os.fsencode, order="deterministic")).hexdigest()


def _compute_checksum(key: str, body: bytes | memoryview) -> bytes:
    digest = hashlib.sha256(key.encode())
    digest.update(body)
    return digest.digest()


def load_entry(kind: str, key: str) -> bytes | None:
    """Return an entry's content; None if it is missing or corrupt, or if one of its dependencies has changed."""
    location = get_location()
    if not location.enabled:
        return None
    path = location.directory / kind / key
    try:
        data = memoryview(path.read_bytes())
        body = data[CHECKSUM_BYTES:]
        if data[:CHECKSUM_BYTES] != _compute_checksum(key, body):
            return None
        dependency_hashes, content = msgspec.msgpack.decode(body, type=tuple[dict[bytes, str], bytes])
        for encoded_path, expected_hash in dependency_hashes.items():
            if hash_dependency(Path(os.fsdecode(encoded_path))) != expected_hash:
                return None
    except OSError, msgspec.DecodeError:
        return None
    with suppress(OSError):
        os.utime(path)  # the modification time records the last use
    return content


def save_entry(kind: str, key: str, content: bytes, dependencies: Iterable[Path] = ()) -> None:
    """Save an entry, evicting others if necessary. Write errors are ignored, since they cost only time.

    Parameters
    ----------
    kind
        One of ``KINDS``.
    key
        The output of ``make_key``.
    content
        The value to store.
    dependencies
        Files that ``key`` does not cover. A change to one invalidates the entry.
    """
    location = get_location()
    if not location.enabled or len(content) > MAX_ENTRY_FRACTION * location.limit:
        return
    with suppress(InputError, OSError):
        dependency_hashes = {os.fsencode(path.absolute()): hash_dependency(path) for path in dependencies}
        body = msgspec.msgpack.encode((dependency_hashes, content))
        directory = location.directory
        if _write_budgets.get(directory, 0) < len(body):
            _write_budgets[directory] = max(location.limit / WRITE_BUDGET_DIVISOR, len(body))
            _evict_entries(EVICTION_TARGET_FRACTION * location.limit - _write_budgets[directory])
        _write_budgets[directory] -= len(body)
        directory.mkdir(parents=True, exist_ok=True)
        (directory / kind).mkdir(0o700, exist_ok=True)  # private, since entries contain parts of recordings
        write_atomically(directory / kind / key, _compute_checksum(key, body) + body, durable=False)


def delete_entry(kind: str, key: str) -> None:
    """Delete an entry, if it exists."""
    with suppress(OSError):
        (get_location().directory / kind / key).unlink()


def list_entries(kind: str) -> list[EntryMetadata]:
    """List the entries of one of ``KINDS``, least recently used first."""
    entries = []
    with suppress(OSError), os.scandir(get_location().directory / kind) as files:
        for file in files:
            with suppress(OSError):  # another process may have evicted it
                if _ENTRY_NAME.fullmatch(file.name):
                    entries.append(EntryMetadata(file.stat().st_mtime, file.stat().st_size, file.name))
    return sorted(entries)


def _evict_entries(max_total_bytes: float) -> None:
    """Delete entries until at most ``max_total_bytes`` remain: stale ones first, then in the order of ``KINDS``."""
    stale_before_s = time.time() - STALE_AGE_S
    entries = [(kind, entry) for kind in KINDS for entry in list_entries(kind)]
    total_bytes = sum(entry.size for _, entry in entries)

    def is_evicted_late(item: tuple[str, EntryMetadata]) -> bool:
        kind, entry = item
        return kind == "model" or entry.last_used_s > stale_before_s

    for kind, entry in sorted(entries, key=is_evicted_late):
        if total_bytes <= max_total_bytes:
            break
        delete_entry(kind, entry.key)
        total_bytes -= entry.size
