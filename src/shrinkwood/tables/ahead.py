"""Work on the next pieces of a file while the caller is busy with this one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8


def ahead(
    work: Callable[[Item], Result], items: Iterable[Item], lead: int | None = None
) -> Iterator[Result]:
    """`map(work, items)` on threads, `lead` items in advance. Arrow frees Python's lock."""
    threads = min(pa.cpu_count(), _MOST_THREADS)
    pool, started = ThreadPoolExecutor(threads), deque[Future[Result]]()
    try:
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > (lead or 2 * threads):
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
