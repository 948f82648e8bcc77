"""Parquet files as one Dask table, in which codes and long identifiers keep their values."""

import glob
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import dask.dataframe as dd
import pandas as pd
import pyarrow as pa

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.tables.read.typed_files import EXACT_INTEGERS

_TEXT = {"str", "string", "unicode"}
_INTEGER = re.compile(r"0|-?[1-9]\d*")


def parquet_table(footers: dict[Path, Any]) -> Any:
    """`footers` has the metadata of each file."""
    _refuse_text_among_numbers(footers)
    written = next(iter(footers.values())).schema.to_arrow_schema().pandas_metadata or {}
    kinds = {c["name"]: {c["pandas_type"], c["numpy_type"]} for c in written.get("columns", [])}
    keys = _keys(footers)
    texts = {
        key
        for key, values in keys.items()
        if kinds.get(key, set()) & _TEXT or not all(map(_INTEGER.fullmatch, values))
    }
    settings: dict[str, Any] = {}
    if texts:  # Dask would take dep=01 for 1, and then for a missing value
        schema = pa.schema({key: pa.string() if key in texts else pa.int64() for key in keys})
        settings["dataset"] = {"partitioning": {"flavor": "hive", "schema": schema}}
        settings["categories"] = [n for n in kinds if "categorical" in kinds[n] and n not in keys]
    if any(map(_has_long_integers, footers.values())):
        settings["arrow_to_pandas"] = {"types_mapper": EXACT_INTEGERS.get}
    patterns = [glob.escape(str(file)) for file in footers]
    table = dd.read_parquet(patterns, parquet_file_extension=None, **settings)
    numeric = keys.keys() - texts if texts else ()
    levels = {key: pd.CategoricalDtype(sorted(map(int, keys[key]))) for key in numeric}
    return table.astype(levels) if levels else table


def _keys(files: Iterable[Path]) -> dict[str, set[str]]:
    """The values of each key in folders such as year=2024."""
    keys = defaultdict(set)
    for file in files:
        for key, value in (part.split("=", 1) for part in file.parent.parts if "=" in part):
            keys[key].add(value)
    return keys


def _refuse_text_among_numbers(footers: dict[Path, Any]) -> None:
    """Arrow would convert a later file's "01" to the first file's type."""
    numbers: set[str] = set()
    for file, footer in footers.items():
        for field in footer.schema.to_arrow_schema():
            if pa.types.is_integer(field.type) or pa.types.is_floating(field.type):
                numbers.add(field.name)
            elif field.name in numbers and "string" in str(field.type):
                raise ShrinkwoodError(
                    "{file} has text in {name!r}, where an earlier file has numbers. Save the"
                    " column with one type in all files.",
                    file=file,
                    name=field.name,
                )


def _has_long_integers(footer: Any) -> bool:
    """Whether a Parquet file has identifiers that floats would merge."""
    columns = [j for j, column in enumerate(footer.schema) if column.physical_type == "INT64"]
    groups = map(footer.row_group, range(footer.num_row_groups))
    summaries = (group.column(j).statistics for group in groups for j in columns)
    ends = (end for summary in filter(None, summaries) for end in (summary.min, summary.max))
    return any(isinstance(end, int) and abs(end) > 2**53 for end in ends)
