"""Connecting to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import joblib

from shrinkwood.errors import ShrinkwoodError

_CONNECT_SECONDS = 4
_WORKER_SECONDS = 30


def distributed_module() -> ModuleType:
    try:
        import distributed
    except ImportError:
        raise ShrinkwoodError(
            "This needs Dask. Install it with: pip install 'shrinkwood[dask]'"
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
            f"No Dask scheduler answers at {address!r}. Check the address (tcp://HOST:PORT), or"
            " start one with: dask scheduler"
        ) from error
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ShrinkwoodError(
                f"The scheduler at {address!r} has no worker. Start one with: dask worker {address}"
            ) from None
        with joblib.parallel_config(backend="dask"):
            yield
