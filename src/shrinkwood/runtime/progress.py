"""One line that shows long work, on a terminal or in a notebook, and nowhere else.

Steps only keep count. A thread of its own draws them, so the line moves during a native call and
a quick step draws nothing.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from functools import wraps
from typing import Any, TypeVar, cast

from shrinkwood.language import _, percent
from shrinkwood.runtime.screens import Screen, screen_kind

Function = TypeVar("Function", bound=Callable[..., Any])

_QUIET_SECONDS, _TICK_SECONDS = 1.0, 0.2
# An inner step is named once it has lasted this long, so that the line does not flicker.
_SETTLED_SECONDS = 0.5


class progress:
    """`with progress(description, total) as advance`, where any thread may call `advance(amount)`.

    Without a `total`, the step only shows that it is alive. Steps nest: the line belongs to the
    outermost, and ends with it. `description` may be a `deferred` message; without one, the step
    is a part of the one around it.
    """

    def __init__(self, description: str = "", total: float | None = None) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.line: _Line | None = None

    def advance(self, amount: float) -> None:
        self.done += amount

    def __enter__(self) -> Callable[[float], None]:
        if (kind := _ticker.line.kind if _ticker.line else screen_kind()) is not None:
            self.started = time.monotonic()
            self.line = _ticker.add(self, kind)
        return self.advance

    def __exit__(self, *exception: object) -> None:
        if self.line is not None:
            _ticker.remove(self, self.line)


def with_progress(description: str) -> Callable[[Function], Function]:
    """Make each call of a function a step, under a `deferred` description."""

    def decorate(function: Function) -> Function:
        @wraps(function)
        def step(*arguments: Any, **options: Any) -> Any:
            with progress(description):
                return function(*arguments, **options)

        return cast(Function, step)

    return decorate


@contextmanager
def progress_hidden() -> Iterator[None]:
    """For output that the line cannot see coming: another Rich console's, or that of a pipe."""
    with _ticker.lock:
        if _ticker.line is not None:
            _ticker.line.erase()
        yield


class _Line:
    def __init__(self, kind: type[Screen]) -> None:
        self.kind, self.context = kind, copy_context()
        self.steps: list[progress] = []
        self.screen: Screen | None = None

    def draw(self) -> None:
        now = time.monotonic()
        seconds = now - self.steps[0].started
        if seconds > _QUIET_SECONDS:
            settled = [step for step in self.steps if now - step.started > _SETTLED_SECONDS]
            step = next((step for step in settled if step.total and step.done), settled[-1])
            named = [s.description for s in settled[: settled.index(step) + 1] if s.description]
            share = min(step.done / step.total, 1) if step.total and step.done else None
            figures = "{}:{:02}".format(*divmod(int(seconds), 60))
            if share is not None:
                figures = f"{percent(int(100 * share) / 100, 0)} {figures}"
            self.screen = self.screen or self.kind()
            self.screen.show(_(named[-1]) if named else _("Working"), share, figures)

    def erase(self) -> None:
        screen, self.screen = self.screen, None
        if screen is not None:
            with suppress(OSError):
                screen.close()


class _Ticker:
    """The thread outlives a line by one tick, so that a loop of quick steps starts few threads."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.line: _Line | None = None
        self.is_running = False

    def add(self, step: progress, kind: type[Screen]) -> _Line:
        with self.lock:
            if not self.is_running:
                threading.Thread(target=self._run, name="shrinkwood-progress", daemon=True).start()
                self.is_running = True
            line = self.line or _Line(kind)
            line.steps.append(step)
            self.line = line
            return line

    def remove(self, step: progress, line: _Line) -> None:
        with self.lock:
            if step is not line.steps[0]:
                line.steps.remove(step)
                return
            # After Ctrl-C, the inner steps of an abandoned thread may never end.
            self.line = None
            line.erase()

    def _run(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self.lock:
                if self.line is None:
                    self.is_running = False
                    return
                with suppress(OSError):  # the terminal may be gone, and the work goes on
                    self.line.context.run(self.line.draw)


_ticker = _Ticker()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Ticker.__init__(_ticker))
