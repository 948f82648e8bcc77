"""Holding BLAS to one thread, and giving it back as it was.

Some libraries keep a limit for each thread, and that thread restores it. The others have one limit
for the whole process: the first fit to start lowers it, and the last to end restores it.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from threadpoolctl import LibController, ThreadpoolController

_lock = threading.RLock()
_holders: set[int] = set()
_process_limits: dict[LibController, int] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy brings a second BLAS)

    return ThreadpoolController().select(user_api="blas")


def _is_per_thread(library: LibController) -> bool:
    has_openmp = getattr(library, "threading_layer", None) == "openmp"
    return library.internal_api == "mkl" or (library.internal_api == "openblas" and has_openmp)


@contextmanager
def _changing_limits() -> Iterator[list[LibController]]:
    """A thread that sets OpenBLAS's limit shuts out all others, until it leaves a `limit` block.

    So changes are made in such a block, over no library, and any thread can make the next one.
    """
    controller = _controller()
    with _lock, controller.select(user_api=[]).limit():
        yield controller.lib_controllers


class _SingleBlas(threading.local):
    """Holds BLAS to one thread. Entering it again costs nothing."""

    depth = 0

    def __enter__(self) -> None:
        if self.depth == 0:
            self.thread_limits: dict[LibController, int] = {}
            try:
                self._lower()
            except BaseException:  # Ctrl-C, after which no `__exit__` comes
                self._restore()
                raise
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1
        if self.depth == 0:
            self._restore()

    def _lower(self) -> None:
        with _changing_limits() as libraries:
            _holders.add(threading.get_ident())
            for library in libraries:
                if (limit := library.num_threads or 1) > 1:
                    limits = self.thread_limits if _is_per_thread(library) else _process_limits
                    limits[library] = limit
                    library.set_num_threads(1)

    def _restore(self) -> None:
        with _changing_limits():
            _holders.discard(threading.get_ident())
            for limits in [self.thread_limits] + ([] if _holders else [_process_limits]):
                for library, limit in limits.items():
                    if library.num_threads == 1:  # any other number is the user's later choice
                        library.set_num_threads(limit)
                limits.clear()


single_blas = _SingleBlas()
