"""Runs tasks on a dask cluster, whose scheduler reassigns the batches of a lost worker."""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from smadbench import registry
from smadbench.errors import InputError, import_extra
from smadbench.evaluation.executor.batches import Tasks, WorkerContext, run_batch, split_tasks, unpack_results

CONNECT_TIMEOUT_S = 10
WORKER_TIMEOUT_S = 60.0  # how long a cluster may have no worker; enough for one to restart
POLL_INTERVAL_S = 1.0


def _get_code_versions() -> dict[str, str]:
    """Return the version and code hash of each plugin, by name. That of ``core`` also covers the readers and NumPy."""
    plugins = registry.list_plugins()
    registry.hash_code_version(plugins)  # fills in each plugin's code hash
    versions = {plugin.name: f"{plugin.version} {plugin.source_hash}" for plugin in plugins}
    return versions | {"core": registry.hash_code_version() or ""}


def _check_code_versions(expected: dict[str, str]) -> None:
    """Raise ``InputError`` on a dask worker whose code differs from the client's."""
    from distributed import get_worker

    actual = _get_code_versions()
    for name, version in expected.items():
        if actual.get(name) != version:
            raise InputError(
                f"the worker {get_worker().address} has another version of {name}; "
                "install the client's version and restart it"
            )


def _wait_for_result(client: Any, future: Any) -> Any:
    """Return the result of a dask future; raise ``InputError`` after ``WORKER_TIMEOUT_S`` without any worker."""
    from distributed import wait

    deadline = time.monotonic() + WORKER_TIMEOUT_S
    while True:
        with suppress(TimeoutError), client.as_current():
            wait([future], timeout=POLL_INTERVAL_S)  # type: ignore[no-untyped-call]
        if future.done():
            return future.result()
        if client.nthreads():
            deadline = time.monotonic() + WORKER_TIMEOUT_S
        elif time.monotonic() > deadline:
            raise InputError(
                f"the cluster at {client.scheduler.address} has had no worker for {WORKER_TIMEOUT_S:g} s; start "
                "workers, and run again to resume"
            )


def _map_batches(
    client: Any, function: Callable[..., Any], batches: Iterable[Tasks], max_pending: int
) -> Iterator[bytes | None]:
    """Yield the output of ``run_batch`` for each batch. At most ``max_pending`` are submitted ahead."""
    context = WorkerContext.from_current_process()
    check_worker = partial(_check_code_versions, _get_code_versions())  # per batch: a worker can join at any time
    run_on_worker = partial(run_batch, function, context=context, check_worker=check_worker)
    futures = deque[Any]()
    for batch in batches:
        futures.append(client.submit(partial(run_on_worker, batch), pure=False))
        if len(futures) >= max_pending:
            yield _wait_for_result(client, futures.popleft())
    while futures:
        yield _wait_for_result(client, futures.popleft())


def run_on_cluster[Result](
    function: Callable[..., Result], tasks: Tasks, address: str, *, long: bool
) -> Iterator[Result]:
    """Yield the results as ``Executor.run_tasks`` does, using the dask scheduler at ``address``."""
    distributed = import_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"no dask scheduler answers at {address} ({str(error)[:80]}); check the address") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_S)
            batches, max_pending = split_tasks(tasks, len(client.nthreads()) or 1, long=long)
            yield from unpack_results(function, batches, _map_batches(client, function, batches, max_pending))
        except InputError:
            raise
        except Exception as error:
            raise InputError(
                f"the cluster at {address} failed ({type(error).__name__}: {str(error)[:120]}); check that it has "
                "workers with smadbench installed, and run again to resume"
            ) from error
