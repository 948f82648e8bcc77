"""Parquet, Stata and SPSS files, whose columns come with their types."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables import text
from shrinkwood.tables.columns import Wanted
from shrinkwood.tables.options import Options
from shrinkwood.tables.reading import Reading
from shrinkwood.tables.sources import damaged, extra

FORMATS = ("parquet", "stata", "spss")
_NO_ANSWER = re.compile(
    r"missing|manquant|refus|don'?t know|do not know|ne sai[st] pas|no answer|not applicable"
    r"|sans (objet|réponse)|non[- ]réponse|unknown|inconnu|^(dk|nsp|n/?a)$"
)


def typed_frames(
    path: Path,
    kind: str,
    options: Options,
    reading: Reading,
    wanted: Mapping[str, Wanted],
    cells: int | None = None,
) -> Iterator[pd.DataFrame]:
    """The file whole, or in frames of about `cells` cells, indexed by row number."""
    if kind == "parquet":
        frames = _parquet(path, cells)
    else:
        frames = _labelled(path, kind, options, reading, wanted, cells)
    start = 1
    for frame in frames:
        frame.columns = pd.Index([text.tidy(str(name)) for name in frame.columns])
        if frame.columns.has_duplicates:
            name = frame.columns[frame.columns.duplicated()][0]
            raise ShrinkwoodError(f"the column name {name!r} is a duplicate. Rename one.")
        for name in frame.columns[[not _is_usual(dtype) for dtype in frame.dtypes]]:
            frame[name] = _usual(frame[name])
        frame.index = pd.RangeIndex(start, start + len(frame))
        frame.attrs = {}
        start += len(frame)
        yield frame


def _is_usual(dtype: Any) -> bool:
    return str(dtype) in ("float64", "int64", "bool", "str", "category", "datetime64[us]")


def _usual(column: pd.Series) -> pd.Series:
    """A column in one of the types that a CSV file would give."""
    holds = pd.api.types.infer_dtype(column)
    if holds in ("datetime64", "datetime", "date"):
        return pd.to_datetime(column, utc=True).dt.tz_localize(None).astype("datetime64[us]")
    if holds in ("timedelta64", "timedelta"):
        return pd.to_timedelta(column) / pd.Timedelta(hours=1)
    if holds == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if holds == "integer" and not column.hasnans and column.max() < 2**63:
        return column.astype(np.int64)
    if holds in ("integer", "floating", "decimal", "mixed-integer-float", "empty"):
        return column.astype(np.float64)
    return column.map(str, na_action="ignore").astype("str")


def _parquet(path: Path, cells: int | None) -> Iterator[pd.DataFrame]:
    parquet, arrow = extra("pyarrow.parquet", "parquet"), extra("pyarrow", "parquet")
    try:
        with parquet.ParquetFile(path, pre_buffer=cells is None) as file:
            width = max(len(file.schema_arrow), 1)
            for part in [file.read()] if cells is None else file.iter_batches(cells // width + 1):
                frame = part.to_pandas()
                yield frame.reset_index(drop=not any(frame.index.names))
    except arrow.ArrowException as error:
        raise damaged(error) from error


def _labelled(
    path: Path,
    kind: str,
    options: Options,
    reading: Reading,
    wanted: Mapping[str, Wanted],
    cells: int | None,
) -> Iterator[pd.DataFrame]:
    pyreadstat = extra("pyreadstat", kind)
    read = pyreadstat.read_dta if kind == "stata" else pyreadstat.read_sav
    try:
        _, meta = read(path, metadataonly=True, encoding=options.encoding)
        limit = 0 if cells is None else cells // max(meta.number_columns, 1) + 1
        offset, total = 0, meta.number_rows
        while True:
            frame, meta = read(path, row_offset=offset, row_limit=limit, encoding=options.encoding)
            titles = meta.column_names_to_labels.items()
            reading["variable_labels"] = {name: title for name, title in titles if title}
            for name, labels in meta.variable_value_labels.items():
                frame[name] = _with_labels(frame[name], labels, wanted.get(name), options, reading)
            if len(frame) or not offset:
                yield frame
            offset += len(frame)
            if not limit or len(frame) < limit or offset == total:
                return
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise damaged(error) from error


def _with_labels(
    codes: pd.Series, given: dict, wanted: Wanted, options: Options, reading: Reading
) -> Any:
    """A factor where most values have a label. An age whose 99 is "Refused" stays a number."""
    column = str(codes.name)
    # Stata's .a to .z have labels too, but their cells are already missing.
    is_text = pd.api.types.infer_dtype(codes) == "string"
    labels = {c: text.tidy(v) for c, v in given.items() if is_text or not isinstance(c, str)}
    declared = {text.as_text(value) for value in options.missing_values}
    dropped = [c for c, label in labels.items() if {text.as_text(c), label} & declared]
    codes = codes.mask(codes.isin([*dropped, ""]))
    seen = sorted(codes.dropna().unique().tolist())
    labelled = [code for code in seen if code in labels]
    unanswered = [c for c in labelled if _NO_ANSWER.search(text.spelling_key(labels[c]))]
    answers = len(seen) - len(unanswered)
    is_factor = is_text or 2 * (len(labelled) - len(unanswered)) > answers
    if wanted == "number" or (wanted is None and not is_factor):
        if unanswered:
            reading.note("missing", column=column, values=[labels[code] for code in unanswered])
        if others := [f"{text.as_text(c)} = {labels[c]}" for c in labelled if c not in unanswered]:
            reading.note("partly_labelled", column=column, values=others)
        return codes.mask(codes.isin(unanswered))
    uses = Counter(labels.values())
    names = {code: labels.get(code) or text.as_text(code) for code in seen}
    names = {c: f"{n} ({text.as_text(c)})" if uses[n] > 1 else n for c, n in names.items()}
    reading.note("value_labels", column=column)
    return pd.Categorical(codes.map(names), categories=list(dict.fromkeys(names.values())))
