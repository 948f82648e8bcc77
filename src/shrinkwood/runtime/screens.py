"""Where a line of progress can be drawn, then taken back without a trace."""

import os
import sys
import threading
from typing import Any, Protocol, TextIO


class Screen(Protocol):
    def show(self, text: str) -> None: ...

    def close(self) -> None: ...


def screen_kind() -> type[Screen] | None:
    """None in a pipe or a log, and in a worker process, which shares its parent's terminal."""
    kind: type[Screen]
    ipython, processes = sys.modules.get("IPython"), sys.modules.get("multiprocessing")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        kind = Notebook
    elif _is_terminal(sys.stderr) and os.environ.get("TERM") != "dumb":
        kind = Terminal
    else:
        return None
    return None if processes and processes.parent_process() else kind


def _is_terminal(stream: Any) -> bool:
    try:
        # IDLE's streams claim to be terminals, but have no descriptor.
        return bool(stream.isatty()) and stream.fileno() >= 0
    except (AttributeError, ValueError):  # none, closed, or a logger that can only write
        return False


class Terminal:
    """Needs only a carriage return, and never hides the cursor: a killed process harms nothing."""

    def __init__(self) -> None:
        self.stream, self.lock = sys.stderr, threading.RLock()
        self.drawn = 0
        self.is_mid_line = False
        # What goes into a pipe may reach this terminal too, by way of tee or head.
        names = [name for name in ("stdout", "stderr") if getattr(sys, name)]
        self.proxies = {name: _ErasingFirst(getattr(sys, name), self) for name in names}
        for name, proxy in self.proxies.items():
            setattr(sys, name, proxy)

    def show(self, text: str) -> None:
        # A line that wrapped could not be erased. Two columns are for the echo of Ctrl-C.
        text = text[: (os.get_terminal_size(self.stream.fileno()).columns or 80) - 3]
        with self.lock:
            if not self.is_mid_line:
                self.drawn = max(self.drawn, len(text))
                print("\r" + text.ljust(self.drawn), end="", file=self.stream, flush=True)

    def erase(self) -> None:
        if self.drawn:
            print("\r" + " " * (self.drawn + 2), end="\r", file=self.stream, flush=True)
            self.drawn = 0

    def close(self) -> None:
        for name, proxy in self.proxies.items():
            if getattr(sys, name) is proxy:
                setattr(sys, name, proxy.stream)
        with self.lock:
            self.erase()


class _ErasingFirst:
    """Stands for a stream while the line is shown, so that a warning does not run into it."""

    def __init__(self, stream: TextIO, terminal: Terminal) -> None:
        self.stream, self.terminal = stream, terminal

    def write(self, text: str) -> int:
        with self.terminal.lock:
            self.terminal.erase()
            count = self.stream.write(text)
            if text and _is_terminal(self.stream):
                self.terminal.is_mid_line = not text.endswith("\n")
            return count

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


class Notebook:
    """A display that is updated in place, which Jupyter and Colab show without any widget."""

    def __init__(self) -> None:
        from IPython.display import display

        self.handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, text: str) -> None:
        self.handle.update({"text/plain": text}, raw=True)

    def close(self) -> None:
        self.handle.update({"text/plain": "", "text/html": ""}, raw=True)
