"""Where a line of progress can be drawn, then taken back without a trace."""

import html
import os
import sys
from typing import Any, Protocol

_BAR_COLUMNS = 20


class Screen(Protocol):
    def show(self, description: str, share: float | None, figures: str) -> None:
        """Without the `share` that is done, the bar only shows that the work is alive."""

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
    """Rich's live display, which moves a warning or a `print` above the line."""

    def __init__(self) -> None:
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, soft_wrap=True, markup=False, emoji=False, highlight=False)
        # Rich would send standard output to the terminal even if it was meant for a file.
        is_shared = _is_terminal(sys.stdout)
        self.live = Live(
            console=console, auto_refresh=False, transient=True, redirect_stdout=is_shared
        )
        self.live.start()
        console.show_cursor()  # a killed process would leave it hidden

    def show(self, description: str, share: float | None, figures: str) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Column, Table

        line = Table.grid(Column(no_wrap=True), Column(), Column(no_wrap=True), padding=(0, 1))
        bar = ProgressBar(None if share is None else 1, share or 0, _BAR_COLUMNS)
        line.add_row(description, bar, figures)
        self.live.update(line, refresh=True)

    def close(self) -> None:
        self.live.stop()


class Notebook:
    """A display that is updated in place. Rich's would need widgets, which may not be installed."""

    def __init__(self) -> None:
        from IPython.display import display

        self.handle = display({"text/plain": ""}, raw=True, display_id=True)

    def show(self, description: str, share: float | None, figures: str) -> None:
        bar = "<progress></progress>" if share is None else f'<progress value="{share}"></progress>'
        line = f"{html.escape(description)} {bar} {figures}"
        self.handle.update({"text/plain": f"{description} {figures}", "text/html": line}, raw=True)

    def close(self) -> None:
        self.handle.update({"text/plain": "", "text/html": ""}, raw=True)
