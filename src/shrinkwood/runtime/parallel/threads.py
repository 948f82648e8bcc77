"""The one way to run work in parallel: local threads, or a cluster where joblib names one."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from typing import Any, TypeVar

import joblib

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.parallel.blas import single_blas
from shrinkwood.runtime.parallel.cluster import explaining_losses, gathered
from shrinkwood.runtime.progress import progress

T = TypeVar("T")

# Set inside a task. Nested maps then run in place, and give up once the event is set.
_stop: ContextVar[threading.Event | None] = ContextVar("stop", default=None)


@cache
def _cores() -> int:
    return int(joblib.cpu_count())


@cache
def _pool() -> ThreadPoolExecutor:
    # Kept between calls: joblib's threads take 10 ms to start and poll, more than a small fit.
    return ThreadPoolExecutor(max(32, 2 * _cores()), thread_name_prefix="shrinkwood")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count(n_jobs: int | None) -> int:
    """The threads that a map started here would use: -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, Integral) or n_jobs == 0:
        raise ShrinkwoodError(
            "n_jobs={n_jobs!r} must be a number of threads, or -1 for all.", n_jobs=n_jobs
        )
    if _stop.get() is not None:
        return 1
    return int(n_jobs) if n_jobs > 0 else max(1, _cores() + 1 + int(n_jobs))


def raise_if_stopped() -> None:
    """End a long task early once Ctrl-C or another task's error has ended its map."""
    stop = _stop.get()
    if stop is not None and stop.is_set():
        raise CancelledError


@contextmanager
def _inside_task(stop: threading.Event) -> Iterator[None]:
    token = _stop.set(stop)
    try:
        with single_blas:
            yield
    finally:
        _stop.reset(token)


def thread_map(
    task: Callable[..., T], items: Iterable[Any], *shared: Any, n_jobs: int | None
) -> list[T]:
    """`[task(*shared, item) for item in items]`, on this machine's threads.

    BLAS is held to one thread however many run, so that results have the same bits. The caller
    works too, and sees Ctrl-C as soon as the tasks under way return or call `raise_if_stopped`.
    """
    items = list(items)
    threads = min(thread_count(n_jobs), len(items))
    if _stop.get() is not None or len(items) == 1:
        with single_blas:
            return [_unless_stopped(task, shared, item) for item in items]

    results: list[Any] = [None] * len(items)
    errors: dict[int, BaseException] = {}
    waiting = iter(range(len(items)))
    stop, step = threading.Event(), progress(total=len(items))

    def work() -> None:
        with _inside_task(stop):
            for index in waiting:
                try:
                    results[index] = _unless_stopped(task, shared, items[index])
                    step.advance(1)
                except CancelledError:
                    return
                except BaseException as error:
                    errors[index] = error
                    stop.set()

    with single_blas, step:
        others = [_pool().submit(copy_context().run, work) for _ in range(threads - 1)]
        try:
            work()
            wait([other for other in others if not other.cancel()])
        except KeyboardInterrupt:
            stop.set()
            wait(others)
            raise
    if errors:
        raise errors[min(errors)]
    return results


def _unless_stopped(task: Callable[..., T], shared: tuple[Any, ...], item: Any) -> T:
    raise_if_stopped()
    return task(*shared, item)


def parallel_map(
    task: Callable[..., T],
    items: Iterable[Any],
    *shared: Any,
    n_jobs: int | None,
    advance: Callable[[float], None] = lambda amount: None,
) -> list[T]:
    """`thread_map`, or the same on a cluster under `joblib.parallel_config(backend="dask")`.

    `task` is a module-level function that changes none of its arguments. `advance(1)` is called
    here as each one ends.
    """
    items = list(items)
    client = cluster_client()
    if client is not None and len(items) > 1:
        return _cluster_map(client, _SharedTask(task, shared), items, advance)

    def counted(item: Any) -> T:
        result = task(*shared, item)
        advance(1)
        return result

    return thread_map(counted, items, n_jobs=n_jobs)


def cluster_client() -> Any:
    """The Dask client that a map started here would use, or None."""
    if _stop.get() is not None:
        return None
    return getattr(joblib.parallel.get_active_backend()[0], "client", None)


@dataclass(frozen=True)
class _SharedTask:
    """A task with its data, in a shape that Dask sends whole."""

    task: Callable[..., Any]
    shared: tuple[Any, ...]


def on_worker() -> AbstractContextManager[None]:
    """For a task that Dask runs: it has one thread, since its neighbours have the others."""
    return _inside_task(threading.Event())


def _run_task(shared_task: _SharedTask, item: Callable[[], Any]) -> Any:
    with on_worker():
        return shared_task.task(*shared_task.shared, item())


def _cluster_map(
    client: Any, shared_task: _SharedTask, items: list[Any], advance: Callable[[float], None]
) -> list[Any]:
    with explaining_losses():
        # joblib would send the data with every batch: it cannot tell how large our objects are.
        sent = client.scatter(shared_task, broadcast=True, hash=False)
        # Dask looks inside tuples and lists for keys and tasks; it leaves a function alone.
        futures = [
            client.submit(_run_task, sent, lambda item=item: item, pure=False) for item in items
        ]
        try:
            return gathered(client, futures, advance)
        finally:
            client.cancel(sent)


def row_blocks(n_rows: int, size: int) -> list[slice]:
    """Consecutive slices of at most `size` rows. Keep `size` independent of the thread count."""
    return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]
