"""A folder or a pattern of files, as one table in partitions."""

import glob
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shrinkwood.errors import ShrinkwoodError, listed

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.tables.options import Options

_PARQUET = {".parquet", ".parq", ".pq"}
_TEXT = {".csv", ".tsv"}


def files_of(data: str) -> list[str] | None:
    """The files that a folder or pattern names, in order; None for a single table."""
    path = Path(data)
    if path.is_dir():
        found = [str(file) for file in path.rglob("*") if (_PARQUET | _TEXT) & set(file.suffixes)]
    elif not path.exists() and any(sign in data for sign in "*?["):
        found = glob.glob(data, recursive=True)
    else:
        return None
    # Spark and others leave checksums and logs beside the data.
    files = sorted(
        f for f in found if Path(f).is_file() and not Path(f).name.startswith((".", "_"))
    )
    if not files:
        raise ShrinkwoodError("{data}: no Parquet or CSV file is there.", data=data)
    return [str(Path(file).resolve()) for file in files]


def opened(data: Any) -> Any:
    """The Dask table of a folder or pattern; anything else as it is."""
    if isinstance(data, str | PathLike) and (files := files_of(str(Path(data).expanduser()))):
        from shrinkwood.tables.options import Options

        return load_partitions(files, Options())[0]
    return data


def load_partitions(files: list[str], reading: "Options") -> tuple[Any, "pd.DataFrame"]:
    """The Dask table, and an example of its columns that says how they were read.

    Parquet is split by row group. A text file is one partition, typed as the first one is.
    """
    from shrinkwood.runtime.cluster import distributed_module
    from shrinkwood.tables.read import read_with, with_options

    distributed_module()
    import dask.dataframe as dd
    from pyarrow.parquet import read_schema

    are_parquet = {Path(file).suffix in _PARQUET for file in files}
    if len(are_parquet) > 1:
        raise ShrinkwoodError(
            "These files mix Parquet and text. Choose with a pattern: 'data/*.csv'."
        )
    if True in are_parquet:
        try:
            table, held = dd.read_parquet(files), [{*read_schema(file).names} for file in files]
        except (OSError, ValueError) as error:
            raise ShrinkwoodError(
                "Cannot read these Parquet files: {error}", error=error
            ) from error
        for file, names in zip(files, held, strict=True):
            if lacking := (held[0] - names) & {*table.columns}:
                raise ShrinkwoodError(
                    "{file} lacks columns of the first file: {lacking}. Give all files the same"
                    " columns.",
                    file=file,
                    lacking=listed(sorted(lacking)),
                )
        example = with_options(table._meta, reading)
        if reading.types or reading.missing_values:
            read = partial(with_options, options=reading)
            table = table.map_partitions(read, meta=example, enforce_metadata=False)
        return table, example
    first = read_with(files[0], reading)
    decided = first.attrs["reading"]
    orders = {note["kind"] for note in decided["notes"]} & {"dmy", "mdy"}
    order = orders.pop() if len(orders) == 1 else reading.date_order
    alike = replace(reading, decimal=decided.get("decimal"), date_order=order)
    types, example = {**decided["types"], **reading.types}, first.iloc[:0]
    # A column that is empty so far, such as a question added later, does not show its type.
    blank = {name for name in first if name not in reading.types and first[name].isna().all()}
    for file in files[1:]:
        if not blank:
            break
        later = read_with(file, replace(alike, types={n: types[n] for n in types.keys() - blank}))
        for name in blank & {*later.dropna(axis=1, how="all")}:
            types[name] = later.attrs["reading"]["types"][name]
            example[name] = later[name].array[:0]
            blank.remove(name)
    read = partial(_read_alike, replace(alike, types=types))
    return dd.from_map(read, files, meta=example, enforce_metadata=False), example


def response_values(formula: str, table: Any) -> tuple[str, "pd.DataFrame"]:
    """The formula without predictors, and enough of the response's values to tell its task."""
    from shrinkwood.design.formula import response_of
    from shrinkwood.design.syntax import quoted
    from shrinkwood.design.table import Table
    from shrinkwood.runtime.cluster import computed

    response = response_of(formula)
    assert response is not None
    known = Table(table._meta)
    names = [known.series(name).name for name in response.columns()]
    few = table[names].map_partitions(lambda rows: rows.dropna().drop_duplicates().head(3))
    left = quoted(response.name) if response.operation == "column" else response.name
    return f"{left} ~ 1", computed(few)[0]


def _read_alike(reading: "Options", file: str) -> "pd.DataFrame":
    from shrinkwood.tables.read import read_with

    table = read_with(file, reading)
    if extra := [name for name in table if name not in reading.types]:
        raise ShrinkwoodError(
            "{file} has columns that the first file lacks: {extra}.", file=file, extra=listed(extra)
        )
    return table[list(reading.types)]
