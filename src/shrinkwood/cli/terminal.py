"""Writing to the terminal, where a user's text must stay text."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Control characters spelt out, so that a cell cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def console() -> "Console":
    from rich.console import Console

    width = None if sys.stdout.isatty() else 100
    return Console(markup=False, emoji=False, highlight=False, width=width)


def tell(message: str) -> None:
    """A line on standard error, which leaves standard output to results."""
    print(printable(message), file=sys.stderr)


@contextmanager
def announcing_compilation() -> Iterator[None]:
    """Explain the wait, once, if a kernel turns out not to be in the cache."""
    from numba.core import event

    class Announcer(event.Listener):
        has_spoken = False

        def on_start(self, started: Any) -> None:
            if not self.has_spoken:
                self.has_spoken = True
                tell(
                    "Compiling for this machine. This happens once, and takes up to half a minute."
                )

        def on_end(self, ended: Any) -> None:
            """Nothing to add."""

    with event.install_listener("numba:compile", Announcer()):
        yield
