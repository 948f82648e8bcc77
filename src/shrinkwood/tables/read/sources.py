"""From a path or a stream, compressed or not, to a plain file and its format."""

import bz2
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _
from shrinkwood.tables.read.reading import Reading

Source = str | os.PathLike[str] | IO[Any]

# Files are known by their first bytes: standard input has no name, and many an ".xls" is a CSV.
_SIGNATURES = {
    "gzip": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zip": rb"PK\x03\x04",
    "xls": rb"\xd0\xcf\x11\xe0",
    "parquet": rb"PAR1\x15",
    "stata": rb"<stata_dta>",
    "spss": rb"\$FL[23]",
    "por": rb".{456,470}SPSSPORT",
    "sas": rb"\0{12}\xc2\xea\x81\x60",
    "xpt": rb"HEADER RECORD\*{7}LIB",
}
_UNREAD_FORMATS = {
    "R (.rds, .RData)": rb"RD[ABX][23]\r?\n|[BX]\n\0*[\x02\x03]\0|A\r?\n[23]\r?\n\d{6}\r?\n1",
    "Arrow (.feather)": rb"ARROW1\0|FEA1\0",
    "pickle": rb"\x80[\x02-\x05]",
    "NumPy": rb"\x93NUMPY",
    "HDF5": rb"\x89HDF",
    "MATLAB": rb"MATLAB \d\.\d MAT-file",
    "SQLite": rb"SQLite format 3\0",
    "Access": rb".{4}Standard (Jet|ACE) DB",
    "SAS CPORT": rb"\*\*COMPRESSED\*\*",
    "JSON": rb'(\xef\xbb\xbf)?[\s\[]*\{\s*"[^"]*"\s*:',
    "PDF": rb"%PDF-",
    "Zstandard": rb"\x28\xb5\x2f\xfd",
    "7z": rb"7z\xbc\xaf",
    "RAR": rb"Rar!\x1a",
}
_SUFFIXES = {".dta": "stata", ".parquet": "parquet", ".sav": "spss", ".bz2": "bz2"}
_ZIP_MEMBERS = {"workbook.xml": "xlsx", "workbook.bin": "xlsb", "content.xml": "ods"}
_ABOUT_THE_DATA = re.compile(r"(?i)(.*/)?(meta(data|donn|_)|caract|read.?me|lisez|varmod_)")
_OPENERS: dict[str, Any] = {"gzip": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_DAMAGE = (EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, gzip.BadGzipFile)


class EmptyTableError(ShrinkwoodError):
    """A file has no rows, which is no fault in one of the files of a folder."""


def name_of(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return _("standard input") if source == "-" else os.fspath(source)
    return str(getattr(source, "name", _("the stream")))


@contextmanager
def plain_file(source: Source) -> Iterator[tuple[Path, Reading]]:
    """Yield a path that can be read more than once, and a record that gives its format.

    Errors raised inside the block get the source's name in front.
    """
    reading = Reading(file=name_of(source), notes=[])
    try:
        with tempfile.TemporaryDirectory(prefix="shrinkwood-") as folder:
            path = _on_disk(source, Path(folder, "copy"))
            kind = _format(path)
            if kind == "zip" or kind in _OPENERS:
                path = _unpacked(path, kind, Path(folder), reading)
                kind = _format(path)
            if kind == "zip" or kind in _OPENERS:
                raise ShrinkwoodError("the file is compressed twice. Unpack it first.")
            reading["format"] = kind
            yield path, reading
    except ShrinkwoodError as error:
        kind_of_error = EmptyTableError if isinstance(error, EmptyTableError) else ShrinkwoodError
        raise kind_of_error("{name}: {value}", name=name_of(source), value=error) from None
    except _DAMAGE as error:
        raise ShrinkwoodError(
            "{name}: {value}", name=name_of(source), value=damaged(error)
        ) from error
    except OSError as error:
        cause = (
            _("there is no such file") if isinstance(error, FileNotFoundError) else error.strerror
        )
        raise ShrinkwoodError(
            "{name}: {value}", name=name_of(source), value=f"{cause or error}."
        ) from error


def damaged(error: BaseException) -> ShrinkwoodError:
    return ShrinkwoodError(
        "the file is damaged or incomplete ({error}). Save or copy it again.", error=error
    )


def extra(module: str, name: str) -> ModuleType:
    """Import a module that only the extra called `name` installs."""
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise ShrinkwoodError(
            'this format needs {package}. Install it with: pip install "shrinkwood[{name}]"',
            package=package,
            name=name,
        ) from None


def _on_disk(source: Source, copy: Path) -> Path:
    if isinstance(source, str | os.PathLike) and source != "-":
        path = Path(os.path.expanduser(source))
        if path.is_file():
            return path
        with path.open("rb") as pipe:
            return _copied(pipe, copy)
    stream: Any = sys.stdin.buffer if source == "-" else source
    if not hasattr(stream, "read"):
        raise ShrinkwoodError(
            "expected a path or an open file, not a {name}.", name=type(source).__name__
        )
    if isinstance(stream, io.TextIOBase):
        stream = io.BytesIO(stream.read().encode())
    return _copied(stream, copy)


def _copied(stream: IO[bytes], copy: Path) -> Path:
    with copy.open("wb") as target:
        shutil.copyfileobj(stream, target)
    return copy


def _format(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(512)
    if not start:
        raise EmptyTableError(_("the file is empty."))
    signatures = (_SIGNATURES | _UNREAD_FORMATS).items()
    kind = next((kind for kind, magic in signatures if re.match(magic, start, re.DOTALL)), None)
    if kind in _UNREAD_FORMATS:
        raise ShrinkwoodError(
            "this file is in the {name} format, which cannot be read. Save its table as CSV or"
            " Parquet.",
            name=kind,
        )
    if kind == "zip":
        with zipfile.ZipFile(path) as archive:
            names = (name.removeprefix("xl/") for name in archive.namelist())
            return next((_ZIP_MEMBERS[name] for name in names if name in _ZIP_MEMBERS), kind)
    return kind or _SUFFIXES.get(path.suffix.lower(), "text")


def _unpacked(path: Path, kind: str, folder: Path, reading: Reading) -> Path:
    if kind in _OPENERS:
        with _OPENERS[kind](path) as stream:
            return _copied(stream, folder / f"unpacked{Path(path.stem).suffix}")
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if 0 < len(about := list(filter(_ABOUT_THE_DATA.match, names))) < len(names):
            reading.note("other_files", values=about)
            names = [name for name in names if name not in about]
        if len(names) != 1:
            raise ShrinkwoodError(
                "the archive must hold one table, but holds {names}.", names=listed(names)
            )
        try:
            member = archive.open(names[0])
        except RuntimeError as error:
            raise ShrinkwoodError(
                "the archive cannot be opened ({error}). Unpack it.", error=error
            ) from None
        with member:
            return _copied(member, folder / f"unpacked{Path(names[0]).suffix}")
