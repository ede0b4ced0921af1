"""Limits math libraries to one thread.

A parallel sum depends on how it is split between threads, so the last digits of a model, and with them its hash,
would depend on the number of cores and of worker processes.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from typing import Any

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)

_lock = threading.Lock()
_restore_stack = ExitStack()
_active_count = 0


@lru_cache(maxsize=1)
def _get_libraries(module_count: int) -> list[Any]:
    """Return the loaded thread pools. The scan is slow, so it is repeated only when ``module_count`` changes."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)


@contextmanager
def _override_environment() -> Iterator[None]:
    """Set the variables that a library reads when it is loaded."""
    original_values = {name: os.environ.get(name) for name in THREAD_VARIABLES}
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))
    try:
        yield
    finally:
        for name, value in original_values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _limit_libraries() -> Iterator[None]:
    """Limit the loaded libraries. On exit, one that was loaded meanwhile gets the thread count of the others."""
    torch = sys.modules.get("torch")  # has its own thread count, which overrides that of OpenMP
    torch_thread_count = torch.get_num_threads() if torch else 1
    libraries = _get_libraries(len(sys.modules))
    thread_counts = {library.filepath: library.num_threads for library in libraries}
    default_count = max(thread_counts.values(), default=1)
    for library in libraries:
        library.set_num_threads(1)
    if torch:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if torch:
            torch.set_num_threads(torch_thread_count)
        if default_count > 1:
            for library in _get_libraries(len(sys.modules)):
                library.set_num_threads(thread_counts.get(library.filepath, default_count))


@contextmanager
def limit_math_threads() -> Iterator[None]:
    """Run a block, or a decorated function, with one thread in BLAS, OpenMP and PyTorch.

    The limit also applies to libraries that the block imports. Blocks may nest, and may overlap between threads:
    the caller's settings are restored when the last one ends.
    """
    global _active_count
    with _lock:
        if not _active_count:
            _restore_stack.enter_context(_limit_libraries())
            _restore_stack.enter_context(_override_environment())
        _active_count += 1
    try:
        yield
    finally:
        with _lock:
            _active_count -= 1
            if not _active_count:
                _restore_stack.close()
