"""Progress of long work, drawn on a terminal and silent anywhere else."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 1.0
_bar_shown = threading.Lock()


@contextmanager
def progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield `advance(amount)`, which any thread may call. Only the outermost work has a bar."""
    if not sys.stderr.isatty() or not _bar_shown.acquire(blocking=False):
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), transient=True)
    task = bar.add_task(description, total=total)
    started = time.monotonic()

    def advance(amount: float) -> None:
        bar.advance(task, amount)
        if not bar.live.is_started and time.monotonic() - started > _QUIET_SECONDS:
            bar.start()
            # After Ctrl-C the process may end before the bar does, and leave the cursor hidden.
            bar.console.show_cursor()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
        _bar_shown.release()
