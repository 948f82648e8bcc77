"""How a command's process ends: a signal or a failure leaves one line and no partial file."""

import gc
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from shrinkwood.cli.terminal import printable, tell
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

_FAILED = 2
_INTERRUPTED, _TERMINATED = 128 + signal.SIGINT, 128 + signal.SIGTERM


def run_to_the_end(command: Callable[[], Any]) -> None:
    # As an exception, the signal removes drafts and temporary files on its way out.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(_TERMINATED))
    try:
        try:
            command()
        finally:
            sys.stdout.flush()
    except ShrinkwoodError as error:
        _fail(str(error))
        sys.exit(_FAILED)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        _fail(f"{where}{error.strerror or error}.")
        _end_now(_FAILED)
    except KeyboardInterrupt:
        _end_now(_INTERRUPTED)
    except SystemExit as ending:
        if ending.code in (_INTERRUPTED, _TERMINATED):
            _end_now(ending.code)
        raise
    finally:
        gc.freeze()  # on its way out, Python would scan every object of every library, thrice


def _fail(message: str) -> None:
    with suppress(OSError):
        tell(_("Error: {message}", message=" ".join(printable(message).splitlines())))


def _end_now(status: Any) -> NoReturn:
    """An orderly exit would wait for busy threads, and write again to a full disk."""
    os._exit(status)
