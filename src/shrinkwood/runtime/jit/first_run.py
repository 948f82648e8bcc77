"""What callers may know of compiling, without importing the compiler."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_listener: ContextVar[Callable[[], None]] = ContextVar("listener", default=lambda: None)


@contextmanager
def before_compiling(listener: Callable[[], None]) -> Iterator[None]:
    """Within this block, call `listener` whenever a kernel turns out not to be in the cache."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce_compiling() -> None:
    _listener.get()()


class _NotCachedError(Exception):
    pass


def needs_compiling(task: Callable[[], object]) -> bool:
    """Run `task` as far as the first kernel that is not in the cache, if there is one."""

    def stop() -> None:
        raise _NotCachedError

    try:
        with before_compiling(stop):
            task()
    except _NotCachedError:
        return True
    return False


def seems_first_run() -> bool:
    """A quick guess: no kernel at all is in the usual place of the cache."""
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or Path(__file__).parents[2])
    # Unlike `rglob`, `walk` passes over a folder that it cannot read, whatever the cause.
    return not any(name.endswith(".nbi") for _, _, names in os.walk(folder) for name in names)
