"""Connecting to a Dask cluster, and waiting for its results."""

import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from types import ModuleType
from typing import Any

import joblib

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 30
_POLL_SECONDS = 0.5


def distributed_module() -> ModuleType:
    try:
        import distributed
    except ImportError:
        raise ShrinkwoodError(
            'This needs Dask. Install it with: pip install "shrinkwood[dask]"'
        ) from None
    return distributed


@contextmanager
def connected(address: str) -> Iterator[None]:
    """Send parallel work and Dask tables to the scheduler at `address` inside the block."""
    distributed = distributed_module()
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError, TimeoutError) as error:
        raise ShrinkwoodError(
            "No Dask scheduler answers at {address!r}. Check the address (tcp://HOST:PORT), or"
            " start one with: dask scheduler",
            address=address,
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ShrinkwoodError(
                "The scheduler at {address!r} has no worker. Start one with: dask worker {address}",
                address=address,
            ) from None
        with joblib.parallel_config(backend="dask"):
            yield


def computed(*collections: Any, threads: int | None = None) -> list[Any]:
    """`dask.compute`, which on a cluster would wait for ever once the last worker is lost.

    Without a cluster, it uses `threads` unless Dask's own settings give a number.
    """
    import dask
    from dask.base import get_scheduler

    client: Any = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "gather"):
        # Off the main thread, Dask would start four more than the cores, each with its partition.
        threads = dask.config.get("num_workers", None) or threads or joblib.cpu_count()
        return list(dask.compute(*collections, num_workers=threads))
    with explaining_losses():
        with warnings.catch_warnings():  # stratified folds are a byte a row, and cannot be less
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = client.compute(list(collections))
        return gathered(client, futures)


def gathered(
    client: Any, futures: list[Any], advance: Callable[[float], None] = lambda amount: None
) -> list[Any]:
    """The results of `futures`, with `advance` told how many more have ended."""
    from distributed import wait

    pending, last_worker_seen = set(futures), time.monotonic()
    # A cluster that grows on demand may start empty, and take long to get its first worker.
    had_worker = bool(client.nthreads())
    try:
        while pending:
            try:
                done, pending = wait(pending, _POLL_SECONDS, "FIRST_COMPLETED")
            except TimeoutError:
                if client.nthreads():
                    had_worker, last_worker_seen = True, time.monotonic()
                elif had_worker and time.monotonic() - last_worker_seen > _WORKER_SECONDS:
                    raise ConnectionError(_("no worker is left")) from None
                continue
            for future in done:
                if future.status != "finished":
                    future.result()
            advance(len(done))
        return list(client.gather(futures))
    finally:
        client.cancel(futures)


@contextmanager
def explaining_losses() -> Iterator[None]:
    """Dask does a lost worker's tasks again where it can. Where it cannot, say so plainly."""
    from distributed import KilledWorker
    from distributed.comm import CommClosedError

    try:
        yield
    except (KilledWorker, CancelledError, CommClosedError, ConnectionError) as error:
        raise ShrinkwoodError(
            "The Dask cluster lost a worker or its scheduler, and could not finish. Workers most"
            " often die for lack of memory: read their logs, start them again and retry."
        ) from error
