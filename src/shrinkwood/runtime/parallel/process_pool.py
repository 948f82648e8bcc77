"""Other processes for the work that holds Python's lock: compiling kernels and drawing figures.

The caller works too, and does whatever no other process has taken. So a process that starts late
or fails costs no result and little time.
"""

import os
import pickle
import queue
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from shrinkwood.runtime.parallel.startup import imports_are_done, start_lightly

_MOST_PROCESSES = 3  # beside the caller; there are seldom more jobs, and each holds its own imports
_POLL_SECONDS = 0.1
_START = f"import sys; sys.path[:] = sys.argv[2:]; import {__name__} as m; m.serve(sys.argv[1])"
_current: ContextVar["ProcessPool | None"] = ContextVar("pool", default=None)


class _Job(NamedTuple):
    task: Callable[[], Any]
    deliver: Callable[[Any], None]


class ProcessPool:
    """`preload` names the modules that each process imports before it takes a job."""

    def __init__(self, size: int, preload: tuple[str, ...] = ()) -> None:
        self.names: set[str] = set()
        self._waiting: deque[_Job] = deque()
        self._taken = 0
        self._changed = threading.Condition()
        self._is_terminated = False
        self._processes: list[subprocess.Popen[bytes]] = []
        # In a frozen or embedded Python, the executable is the application itself.
        if Path(sys.executable or "").name.lower().startswith("python"):
            with suppress(OSError):
                for _ in range(min(size, _MOST_PROCESSES)):
                    self._spawn(preload)

    @property
    def is_serial(self) -> bool:
        return not self._processes

    def add(
        self,
        task: Callable[[], Any],
        deliver: Callable[[Any], None] = lambda result: None,
        *,
        name: str | None = None,
    ) -> None:
        """Have `deliver(task())` done by the end of `finish`. A `name` is done only once."""
        if name in self.names:
            return
        if name is not None:
            self.names.add(name)
        with self._changed:
            self._waiting.append(_Job(task, deliver))
            self._changed.notify_all()

    def finish(self) -> None:
        while True:
            with self._changed:
                while self._taken and not self._waiting:
                    self._changed.wait(_POLL_SECONDS)  # on Windows, else deaf to Ctrl-C
                if not self._waiting:
                    return
                job = self._waiting.popleft()
            job.deliver(job.task())

    def terminate(self) -> None:
        with self._changed:
            self._is_terminated = True
            self._changed.notify_all()
        for process in self._processes:
            process.kill()

    def _spawn(self, preload: tuple[str, ...]) -> None:
        # Python runs a sitecustomize.py that it finds on PYTHONPATH, so the path is set after that.
        settings = {"PYTHONPATH": "", "OPENBLAS_NUM_THREADS": "1"}
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, " ".join(preload), *_import_path()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | settings,
        )
        self._processes.append(process)
        threading.Thread(target=self._feed, args=[process], daemon=True).start()

    def _feed(self, process: Any) -> None:
        # After any failure the job goes back to the caller, where a true error shows its cause.
        with suppress(Exception), process:
            if not process.stdout.read(1):
                return
            while (job := self._take()) is not None:
                is_done = False
                try:
                    pickle.dump(cloudpickle.dumps(job.task), process.stdin)
                    process.stdin.flush()
                    job.deliver(pickle.load(process.stdout))  # noqa: S301  (from our own process)
                    is_done = True
                finally:
                    with self._changed:
                        self._taken -= 1
                        self._waiting.extendleft([] if is_done else [job])
                        self._changed.notify_all()

    def _take(self) -> _Job | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_terminated)
            if self._is_terminated:
                return None
            self._taken += 1
            return self._waiting.popleft()


@contextmanager
def process_pool(size: int = 0, preload: tuple[str, ...] = ()) -> Iterator[ProcessPool]:
    """The pool of an enclosing block, or else a new one of `size` processes beside the caller."""
    if (enclosing := _current.get()) is not None:
        yield enclosing
        return
    pool = ProcessPool(size, preload)
    token = _current.set(pool)
    try:
        yield pool
    finally:
        _current.reset(token)
        pool.terminate()


def _import_path() -> list[str]:
    """The caller's, without the current folder unless this package lies there."""
    current, package_root = Path.cwd().resolve(), Path(__file__).parents[3].resolve()
    # Links stay as they are, since Numba names a cache after the path of its source.
    folders = [os.path.abspath(entry) for entry in sys.path if isinstance(entry, str)]
    return [
        folder for folder in folders if current == package_root or Path(folder).resolve() != current
    ]


def serve(preload: str) -> None:
    """Do jobs until the caller closes the pipe or ends, even in the middle of one."""
    # The pipes leave the standard streams: a library may print, and on Windows loading one waits
    # for any read of standard input.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for number in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), number)
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                tasks.put(pickle.load(requests))  # noqa: S301
        finally:
            os._exit(1)

    threading.Thread(target=listen, daemon=True).start()
    try:
        start_lightly()
        for module in preload.split():
            import_module(module)
        imports_are_done()
        answers.write(b"!")
        while True:
            answers.flush()
            pickle.dump(pickle.loads(tasks.get())(), answers)  # noqa: S301
    finally:
        os._exit(1)  # an orderly exit would wait for the listener's stream
