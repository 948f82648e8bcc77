"""A folder or a pattern of files, as one table in partitions."""

import warnings
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from shrinkwood.design.partitioned.folder_files import PARQUET, Folder, files_of, is_hidden
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.tables.options import Options
    from shrinkwood.tables.read.reading import Reading


def opened(data: Any) -> Any:
    """The Dask table of a folder or pattern; anything else as it is."""
    if isinstance(data, str | PathLike) and (folder := files_of(str(Path(data).expanduser()))):
        from shrinkwood.design.new_levels import user_level
        from shrinkwood.tables.options import Options

        if visible := [name.as_posix() for name in folder.passed_over if not is_hidden(name)]:
            warnings.warn(
                _(
                    "In {data}, the table is made of {names}, without {visible}.",
                    data=data,
                    visible=listed(visible),
                    names=listed(map(Path.as_posix, folder.names)),
                ),
                stacklevel=user_level(),
            )
        return load_partitions(folder, Options())[0]
    return data


def load_partitions(folder: Folder, options: "Options") -> tuple[Any, "pd.DataFrame"]:
    """The Dask table, and an example of its columns that says how the files were read.

    Parquet is split by row group. Any other file is one partition.
    """
    from shrinkwood.runtime.parallel.cluster import distributed_module
    from shrinkwood.tables.read.columns import type_of
    from shrinkwood.tables.read.reading import Reading

    distributed_module()
    are_parquet = {name.suffix.lower() in PARQUET for name in folder.names}
    if len(are_parquet) > 1:
        raise ShrinkwoodError(
            "These files mix Parquet and text. Choose with a pattern: 'data/*.csv'."
        )
    reading = Reading(notes=[], files={})
    table = (_parquet if True in are_parquet else _text)(folder, options, reading)
    names = [name.as_posix() for name in folder.names]
    notes, reading["notes"] = reading["notes"], []
    reading.note("files", count=len(names), values=names)
    if passed_over := [name.as_posix() for name in sorted(folder.passed_over, key=is_hidden)]:
        reading.note("passed_over", count=len(passed_over), values=passed_over)
    if empty := [name for name in names if name not in reading["files"]]:
        reading.note("empty_files", values=empty)
    reading["notes"] += notes
    reading["types"] = {name: type_of(dtype) for name, dtype in table._meta.dtypes.items()}
    table._meta.attrs = {"reading": reading}
    return table, table._meta


def _parquet(folder: Folder, options: "Options", reading: "Reading") -> Any:
    from pyarrow.parquet import read_metadata

    from shrinkwood.design.partitioned.folder_parquet import parquet_table
    from shrinkwood.tables.read.files import with_options

    try:
        footers = {name: read_metadata(folder.root / name) for name in folder.names}
        footers = {name: footer for name, footer in footers.items() if footer.num_rows}
        _check_columns(folder, {n: f.schema.to_arrow_schema().names for n, f in footers.items()})
        table = parquet_table({folder.root / name: footer for name, footer in footers.items()})
    except ShrinkwoodError:
        raise
    except (OSError, ValueError) as error:
        raise ShrinkwoodError("Cannot read these Parquet files: {error}", error=error) from error
    reading["files"] = {name.as_posix(): footer.num_rows for name, footer in footers.items()}
    example = with_options(table._meta, options)
    if options.types or options.missing_values:
        read = partial(with_options, options=options)
        return table.map_partitions(read, meta=example, enforce_metadata=False)
    return table


def _text(folder: Folder, options: "Options", reading: "Reading") -> Any:
    import dask.dataframe as dd

    from shrinkwood.design.partitioned.folder_types import settled_reader

    reader, summaries = settled_reader(folder, options)
    filled = {name: s for name, s in zip(folder.names, summaries, strict=True) if s is not None}
    _check_columns(folder, {name: [*summary.example] for name, summary in filled.items()}, True)
    for name, summary in filled.items():
        reading["files"][name.as_posix()] = summary.reading["rows"]
        for note in summary.reading["notes"]:
            if note["kind"] != "encoding" or len(reading["files"]) == 1:
                reading.note(**note, **({"file": name.as_posix()} if "row" in note else {}))
    files = [str(folder.root / name) for name in filled]
    return dd.from_map(reader.read, files, meta=reader.example, enforce_metadata=False)


def _check_columns(folder: Folder, names: dict[Path, list[str]], exactly: bool = False) -> None:
    if not names:
        raise ShrinkwoodError("{data}: none of these files has a row.", data=folder.root)
    first = {name for name in next(iter(names.values())) if not name.startswith("__index_level_")}
    for file, columns in names.items():
        if lacking := first.difference(columns):
            raise ShrinkwoodError(
                "{file} lacks columns of the first file: {lacking}. Give all files the same"
                " columns.",
                file=folder.root / file,
                lacking=listed(sorted(lacking)),
            )
        if exactly and (extra := [name for name in columns if name not in first]):
            raise ShrinkwoodError(
                "{file} has columns that the first file lacks: {extra}.",
                file=folder.root / file,
                extra=listed(extra),
            )


def response_values(formula: str, table: Any) -> tuple[str, "pd.DataFrame"]:
    """The formula without predictors, and enough of the response's values to tell its task."""
    from shrinkwood.design.formula.algebra import response_of
    from shrinkwood.design.formula.syntax import quoted
    from shrinkwood.design.frames.table import Table
    from shrinkwood.runtime.parallel.cluster import computed

    response = response_of(formula)
    assert response is not None
    header = Table(table._meta)
    names = [header.series(name).name for name in response.columns()]
    few = table[names].map_partitions(lambda rows: rows.dropna().drop_duplicates().head(3))
    left = quoted(response.name) if response.operation == "column" else response.name
    return f"{left} ~ 1", computed(few)[0]
