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

    are_parquet = {Path(file).suffix in _PARQUET for file in files}
    if len(are_parquet) > 1:
        raise ShrinkwoodError(
            "These files mix Parquet and text. Choose with a pattern: 'data/*.csv'."
        )
    if True in are_parquet:
        try:
            table = dd.read_parquet(files)
        except (OSError, ValueError) as error:
            raise ShrinkwoodError(
                "Cannot read these Parquet files: {error}", error=error
            ) from error
        example = with_options(table._meta, reading)
        if reading.types or reading.missing_values:
            read = partial(with_options, options=reading)
            table = table.map_partitions(read, meta=example, enforce_metadata=False)
        return table, example
    first = read_with(files[0], reading)
    decided = first.attrs["reading"]
    types = {**decided["types"], **reading.types}
    alike = replace(reading, types=types, decimal=decided.get("decimal"))
    example = first.iloc[:0]
    read = partial(_read_alike, alike)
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
