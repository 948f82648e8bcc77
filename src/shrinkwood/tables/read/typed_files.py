"""Parquet, Stata, SPSS and SAS files, whose columns come with their types."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shrinkwood.tables import text
from shrinkwood.tables.options import ARROW_FACTOR, Options, Request
from shrinkwood.tables.read.declarations import declared_column, sas_format
from shrinkwood.tables.read.layout import numbered
from shrinkwood.tables.read.reading import Reading, Record
from shrinkwood.tables.read.sources import damaged, extra

# The extra that installs pyreadstat, and its function.
_READERS = {
    "stata": ("stata", "read_dta"),
    "spss": ("spss", "read_sav"),
    "por": ("spss", "read_por"),
    "sas": ("sas", "read_sas7bdat"),
    "xpt": ("sas", "read_xport"),
}
FORMATS = ("parquet", *_READERS)
# By default, Arrow makes floats of integers that have gaps.
EXACT_INTEGERS = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}


def typed_frames(
    path: Path, options: Options, reading: Reading, request: Request
) -> Iterator[pd.DataFrame]:
    """The file whole, or in frames of the size requested, indexed by row number."""
    if reading["format"] == "parquet":
        frames = _parquet(path, request)
    else:
        frames = _labelled(path, options, reading, request)
    start = 1
    for frame in frames:
        frame.columns = pd.Index(numbered([text.tidy(str(name)) for name in frame], reading))
        frame.attrs = {}
        yield usual_types(frame, start)
        start += len(frame)


def usual_types(frame: pd.DataFrame, start: int = 1) -> pd.DataFrame:
    """The frame in the types that a CSV file would give, its rows numbered from `start`."""
    frame = frame.set_axis(pd.RangeIndex(start, start + len(frame)))
    for name in frame.columns[[not _is_usual(dtype) for dtype in frame.dtypes]]:
        frame[name] = _usual(frame[name])
    return frame


def _is_usual(dtype: Any) -> bool:
    return str(dtype) in ("float64", "int64", "bool", "str", "category", "datetime64[us]")


def _usual(column: pd.Series) -> pd.Series:
    holds = pd.api.types.infer_dtype(column)
    if holds in ("datetime64", "datetime", "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    if holds in ("timedelta64", "timedelta", "time"):
        spans = column.map(str, na_action="ignore") if holds == "time" else column
        return pd.to_timedelta(spans) / pd.Timedelta(hours=1)
    if holds == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if holds == "integer" and not column.hasnans and column.max() < 2**63:
        return column.astype(np.int64)
    if holds in ("integer", "floating", "decimal", "mixed-integer-float", "empty"):
        numbers = column.astype(np.float64)
        are_integers = holds == "integer" or (holds == "decimal" and not (numbers % 1).any())
        # Floats would merge long identifiers, so these are text, as they are in a CSV file.
        if not (are_integers and numbers.abs().max() >= 2**53):
            return numbers
    return column.astype(object).map(str, na_action="ignore").astype("str")


def _parquet(path: Path, request: Request) -> Iterator[pd.DataFrame]:
    from pyarrow import ArrowException, default_memory_pool, parquet

    try:
        # Spark's timestamps would overflow nanoseconds after the year 2262.
        with parquet.ParquetFile(path, pre_buffer=False, coerce_int96_timestamp_unit="us") as file:
            width = max(len(file.schema_arrow), 1)
            cells = request.cells and request.cells * ARROW_FACTOR
            for part in file.iter_batches(cells // width + 1) if cells else [file.read()]:
                request.advance(len(part) / max(file.metadata.num_rows, 1))
                # Arrow keeps the memory that it has freed, which a fit will need.
                default_memory_pool().release_unused()
                has_gaps = any(c.null_count and c.type in EXACT_INTEGERS for c in part.columns)
                exact = EXACT_INTEGERS.get if has_gaps else None
                frame = part.to_pandas(self_destruct=not cells, types_mapper=exact)
                default_memory_pool().release_unused()
                yield frame.reset_index(drop=not any(frame.index.names))
    except ArrowException as error:
        raise damaged(error) from error


def _labelled(
    path: Path, options: Options, reading: Reading, request: Request
) -> Iterator[pd.DataFrame]:
    software, function = _READERS[reading["format"]]
    pyreadstat = extra("pyreadstat", software)
    encoding = {"encoding": options.encoding} if options.encoding else {}

    def read(**part: Any) -> tuple[pd.DataFrame, Any]:
        reader = getattr(pyreadstat, function)
        # Given a path, pyreadstat would hold Python's lock throughout, and freeze the progress.
        with path.open("rb") as stream:
            return reader(stream, disable_datetime_conversion=True, **encoding, **part)

    try:
        _, meta = read(metadataonly=True)
        titles = meta.column_names_to_labels.items()
        reading["variable_labels"] = Record({text.tidy(n): title for n, title in titles if title})
        rows = request.cells and request.cells * ARROW_FACTOR // max(meta.number_columns, 1) + 1
        if meta.number_rows and options.encoding is None and _is_unicode_stata(path):
            frames = _by_pandas(path, rows or meta.number_rows)
        else:
            frames = _by_readstat(read, rows or 0)
        for frame in frames:
            for name, column in frame.items():
                labels = meta.variable_value_labels.get(name, {})
                shown_as = meta.original_variable_types.get(name) or ""
                shown_as = sas_format(shown_as) if software == "sas" else shown_as
                wanted = request.wanted.get(name)
                read_as = declared_column(column, labels, shown_as, wanted, options, reading)
                if read_as is not column:
                    frame[name] = read_as
            request.advance(len(frame) / (meta.number_rows or np.inf))
            yield frame
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise damaged(error) from error


def _is_unicode_stata(path: Path) -> bool:
    with path.open("rb") as stream:
        return stream.read(31) in (b"<stata_dta><header><release>%d" % v for v in (118, 119))


def _by_pandas(path: Path, rows: int) -> Iterator[pd.DataFrame]:
    """Three times as fast, but it takes the text of files before Stata 14 for Latin-1."""
    try:
        with pd.read_stata(
            path,
            convert_dates=False,
            convert_categoricals=False,
            preserve_dtypes=False,
            chunksize=rows,
            compression=None,
        ) as frames:
            yield from frames
    except (ValueError, KeyError, struct.error) as error:
        raise damaged(error) from error


def _by_readstat(read: Callable[..., Any], rows: int) -> Iterator[pd.DataFrame]:
    """Each call may have to unpack the earlier rows again, so later frames are longer."""
    offset = 0
    while True:
        limit = rows and max(rows, offset // 4)
        frame, _ = read(row_offset=offset, row_limit=limit)
        offset += (count := len(frame))
        if count or not offset:
            yield frame
        if not limit or count < limit:
            return
