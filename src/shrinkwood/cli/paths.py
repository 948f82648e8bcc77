"""The files that a command names: each is expanded once, and outputs are checked before work."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from shrinkwood.errors import ShrinkwoodError


def expanded(name: Any) -> Any:
    """A path with its ~ replaced, which quotes or Windows may have kept from the shell."""
    if name is None or not str(Path(name)).startswith("~"):
        return name
    return type(name)(os.path.expanduser(Path(name)))


def check_outputs(outputs: dict[str, Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Refuse an output, given by its option, that cannot be written or would replace other work."""
    targets = {flag: path for flag, path in outputs.items() if path is not None}
    sources = [source for source in inputs if source is not None]
    for flag, path in targets.items():
        if path == Path("-"):
            raise ShrinkwoodError("{flag} cannot go to standard output. Name a file.", flag=flag)
        try:
            if path.is_file() and any(_is_same_file(path, source) for source in sources):
                raise ShrinkwoodError(
                    "{path!r} is an input, and would be overwritten. Choose another name.",
                    path=str(path),
                )
            _try_writing(path)
        except OSError as error:
            raise ShrinkwoodError(
                "Cannot write {path!r}: {cause}.", path=str(path), cause=error.strerror
            ) from error
    # On Windows and macOS, names that differ only by case are one file.
    if len({str(path.resolve()).casefold() for path in targets.values()}) < len(targets):
        raise ShrinkwoodError("{names} must name different files.", names=", ".join(targets))


def _is_same_file(output: Path, source: str | Path) -> bool:
    try:
        source_stat = os.fstat(0) if source == "-" else Path(source).stat()
    except OSError:
        return False
    return os.path.samestat(output.stat(), source_stat)


def _try_writing(path: Path) -> None:
    if path.is_dir():
        raise ShrinkwoodError("Cannot write {path!r}: it is a folder.", path=str(path))
    if not path.parent.is_dir():
        raise ShrinkwoodError(
            "Cannot write {path!r}: the folder {parent!r} does not exist.",
            path=str(path),
            parent=str(path.parent),
        )
    if path.is_file():
        path.open("ab").close()  # read-only, or open in Excel
    elif path.exists():
        return  # a pipe or a device
    trial = path.resolve().with_name(f".{secrets.token_hex(8)}.part")
    try:
        trial.touch()
    finally:
        trial.unlink(missing_ok=True)
