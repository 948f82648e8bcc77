"""The `--scheduler` option."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer

Scheduler = Annotated[
    str | None,
    typer.Option(
        metavar="ADDRESS", help="Work on the Dask cluster at this address: tcp://HOST:8786."
    ),
]


@contextmanager
def on_cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    from shrinkwood.core.cluster import connected

    with connected(address):
        yield
