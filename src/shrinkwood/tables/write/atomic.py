"""Replace a file only with a complete new one."""

import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary stream whose bytes become `path` when the block ends without an error.

    An existing file keeps its permissions, and a symbolic link keeps pointing at it.
    """
    given = Path(os.path.expanduser(path))
    try:
        if given.exists() and not given.is_file():
            # A pipe or a device such as /dev/stdout must be written to, never replaced.
            with given.open("wb") as stream:
                yield stream
        else:
            with _replacing(given.resolve()) as stream:
                yield stream
    except BrokenPipeError:
        raise
    except OSError as error:
        cause = error.strerror or str(error)
        if not given.parent.is_dir():
            cause = _("the folder {folder!r} does not exist", folder=str(given.parent))
        raise ShrinkwoodError(
            "Cannot write {path!r}: {cause}.", path=str(path), cause=cause
        ) from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    # Opened plainly rather than by tempfile, whose files ignore the umask.
    draft = target.with_name(f".{secrets.token_hex(8)}.part")

    def terminate(*_: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    # Unless the program handles it, SIGTERM ends Python without running any `finally`.
    is_main = threading.current_thread() is threading.main_thread()
    if guarded := is_main and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, terminate)
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
        if guarded:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    """Write `text` as UTF-8, atomically."""
    with atomic_write(path) as stream:
        stream.write(text.encode())
