"""The model file: a zip archive of model.json and arrays/N.npy."""

import json
import math
import os
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from shrinkwood import __version__
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.declared import Declared
from shrinkwood.language import _, deferred
from shrinkwood.runtime.progress import with_progress
from shrinkwood.storage.catalogue import entry_of
from shrinkwood.storage.decoding import Decoder, UnknownClassError
from shrinkwood.storage.encoding import Encoder
from shrinkwood.storage.migrations import current_version, steps_from
from shrinkwood.tables.write.atomic import atomic_write

FORMAT = "shrinkwood model"
MAX_UNPACKED_BYTES = 4 << 30
# Parsed JSON takes many times its size in memory, so it has a limit of its own.
MAX_JSON_BYTES = 64 << 20
_DOCUMENT = "model.json"
# A zip archive starts with the header of its first member, whose name follows at this offset.
_ZIP_START, _FIRST_NAME = b"PK\x03\x04", 30


@with_progress(deferred("Writing"))
def save(model: Declared, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as one file of JSON and arrays, which later releases can open.

    The file holds no code. It replaces an existing one only once it is complete.

    >>> import shrinkwood as sw
    >>> prostate = sw.datasets.load("prostate")
    >>> sw.save(sw.OLS("lpsa ~ lcavol + svi").fit(prostate), "psa.swm")
    """
    if not _is_saveable_model(model):
        raise ShrinkwoodError(
            "save(model, path) needs a shrinkwood model, not a {name}. Use pickle for other"
            " objects.",
            name=type(model).__name__,
        )
    if not model.protocol.fitted_state():
        raise ShrinkwoodError(
            "This {name} is not fitted yet. Call fit first.", name=type(model).__name__
        )
    encoder = Encoder()
    document = {"format": FORMAT, "version": current_version(), "written_by": __version__}
    text = json.dumps(document | {"model": encoder.encode(model)}, allow_nan=False)
    if len(text) > MAX_JSON_BYTES:
        raise ShrinkwoodError(
            "The model's names and settings take {count:,} bytes; a model file holds"
            " {most:,}. Use fewer levels, words or members, or use pickle.",
            count=len(text),
            most=MAX_JSON_BYTES,
        )
    with (
        atomic_write(path) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        # Members opened by name carry no date, so that one model always gives the same bytes.
        with archive.open(_DOCUMENT, "w") as member:
            member.write(text.encode())
        for number, array in enumerate(encoder.arrays):
            with archive.open(_member(number), "w", force_zip64=array.nbytes > 1 << 30) as member:
                npy.write_array(member, array, version=(1, 0), allow_pickle=False)


@with_progress(deferred("Reading"))
def load(path: str | os.PathLike[str], *, max_bytes: int = MAX_UNPACKED_BYTES) -> Any:
    """Open a file written by `save`. Nothing in it is run, and its indices are checked.

    A file that would unpack to more than `max_bytes` (4 GiB) is refused.

    >>> import shrinkwood as sw
    >>> prostate = sw.datasets.load("prostate")
    >>> model = sw.OLS("lpsa ~ lcavol + svi").fit(prostate)
    >>> sw.save(model, "psa.swm")
    >>> bool((sw.load("psa.swm").predict(prostate) == model.predict(prostate)).all())
    True
    """
    check_integer("max_bytes", max_bytes)
    name = os.fspath(path)
    try:
        stream = Path(path).expanduser().open("rb")
    except OSError as error:
        cause = (
            _("there is no such file") if isinstance(error, FileNotFoundError) else error.strerror
        )
        raise ShrinkwoodError(f"{name}: {cause}.") from error
    try:
        with stream, _opened(stream) as archive:
            return _model(archive, max_bytes)
    except _RefusalError as refusal:
        raise ShrinkwoodError(f"{name} {refusal}") from None
    except UnknownClassError as error:
        raise ShrinkwoodError(
            "{name} holds a {error}, which shrinkwood {version} does not know. It may come from a"
            " newer release: upgrade shrinkwood.",
            name=name,
            error=error,
            version=__version__,
        ) from None
    except ImportError:
        raise
    except Exception as error:
        # Damaged data can fail a constructor or a check in any way.
        cause = str(error) if isinstance(error, ValueError) else repr(error)
        raise ShrinkwoodError(
            "{name} is damaged ({cause}). Copy it again, or refit the model.",
            name=name,
            cause=cause[:200].rstrip("."),
        ) from error


class _RefusalError(Exception):
    """What is wrong with the file, worded to follow its name."""


_FOREIGN = deferred(
    "is not a shrinkwood model file. Such files come from sw.save or shrinkwood fit --save."
)


def _is_saveable_model(model: object) -> bool:
    entry = entry_of(type(model))
    return entry is not None and entry[0] == "estimator"


def _member(number: int) -> str:
    return f"arrays/{number}.npy"


def _opened(stream: IO[bytes]) -> zipfile.ZipFile:
    start = stream.read(_FIRST_NAME + len(_DOCUMENT))
    try:
        return zipfile.ZipFile(stream)
    except (zipfile.BadZipFile, OSError):
        expected = _ZIP_START + start[len(_ZIP_START) : _FIRST_NAME] + _DOCUMENT.encode()
        if not expected.startswith(start):
            raise _RefusalError(_(_FOREIGN)) from None
        state = (
            _("is truncated: its end is missing") if start else _("is empty, so it was truncated")
        )
        raise _RefusalError(_("{state}. Copy it again, or refit the model.", state=state)) from None


def _model(archive: zipfile.ZipFile, max_bytes: int) -> Any:
    if _DOCUMENT not in archive.namelist():
        raise _RefusalError(_(_FOREIGN))
    members = archive.infolist()
    # Other methods of compression cannot be stopped at the size that a member declares.
    if any(m.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for m in members):
        raise ValueError("it uses another compression than deflate")
    if (unpacked := sum(member.file_size for member in members)) > max_bytes:
        raise _RefusalError(
            _(
                "is too large: it would unpack to {unpacked:,} bytes, and the limit is"
                " {max_bytes:,}. If you trust it, raise max_bytes (--max-bytes).",
                unpacked=unpacked,
                max_bytes=max_bytes,
            )
        )
    document = _document(archive)
    unread = set(archive.namelist())

    def read_array(number: int, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        unread.remove(_member(number))  # read twice, a member would count once toward the limit
        return _array(archive, _member(number), dtype, shape)

    model = Decoder(read_array, steps_from(document["version"])).decode(document["model"])
    if not (_is_saveable_model(model) and model.protocol.fitted_state()):
        raise ValueError("it holds no fitted model")
    return model


def _document(archive: zipfile.ZipFile) -> dict[str, Any]:
    size = archive.getinfo(_DOCUMENT).file_size
    if size > MAX_JSON_BYTES:
        raise _RefusalError(
            _(
                "is too large: its JSON would unpack to {size:,} bytes, and the limit is {most:,}.",
                size=size,
                most=MAX_JSON_BYTES,
            )
        )
    with archive.open(_DOCUMENT) as member:
        document = json.loads(member.read(size))
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise _RefusalError(_(_FOREIGN))
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise ValueError(f"its format version, {version!r}, is unknown")
    if version > current_version():
        raise _RefusalError(
            _(
                "is in a newer format (version {version}, from shrinkwood {release}); this release"
                " reads up to version {current_version}. Upgrade shrinkwood.",
                version=version,
                release=document.get("written_by"),
                current_version=current_version(),
            )
        )
    return document


def _array(
    archive: zipfile.ZipFile, name: str, dtype: np.dtype, shape: tuple[int, ...]
) -> np.ndarray:
    """NumPy allocates what a header declares, so the header is checked against the member first."""
    spare = archive.getinfo(name).file_size - math.prod(map(int, shape)) * dtype.itemsize
    with archive.open(name) as member:
        if npy.read_magic(member) != (1, 0):
            raise ValueError(f"{name} is not in version 1 of NumPy's format")
        stored_shape, _order, stored_dtype = npy.read_array_header_1_0(member)
        if (stored_shape, stored_dtype, spare) != (shape, dtype, member.tell()):
            raise ValueError(f"{name} does not have the type and shape that the model declares")
        member.seek(0)
        array = npy.read_array(member, allow_pickle=False)
    return array.astype(dtype.newbyteorder("="), copy=False)
