"""Ctrl-C during native code, which Python would otherwise see only when that code returns."""

import ctypes
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import nullcontext
from contextvars import copy_context
from typing import TypeVar

from shrinkwood.runtime.parallel.threads import raise_if_stopped, single_blas
from shrinkwood.runtime.progress import progress

T = TypeVar("T")

_BRIEF_OPERATIONS = 1e8
_POLL_SECONDS = 0.1


def interruptible(call: Callable[[], T], operations: float = math.inf) -> T:
    """`call()`, on a thread that is abandoned at Ctrl-C, or when another task's error ends a map.

    That thread stops as soon as it is back in Python, and never delays the process's exit. So
    `call` must change nothing that outlives it. `operations` is a rough count of its
    multiplications: brief work is spared the thread.
    """
    if operations < _BRIEF_OPERATIONS:
        return call()
    outcome: Future[T] = Future()
    # Some builds of BLAS keep a limit for each thread.
    limit = single_blas if single_blas.depth else nullcontext()

    def run() -> None:
        try:
            with limit:
                result = call()
            outcome.set_result(result)
        except BaseException as error:
            if not outcome.done():
                outcome.set_exception(error)

    thread = threading.Thread(target=copy_context().run, args=[run], daemon=True)
    try:
        with progress():
            thread.start()
            # On Windows, a wait without a timeout is deaf to Ctrl-C.
            while not wait([outcome], _POLL_SECONDS).done:
                raise_if_stopped()
    finally:
        if not outcome.done():
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(KeyboardInterrupt)
            )
    return outcome.result()
