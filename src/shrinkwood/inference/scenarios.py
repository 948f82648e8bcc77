"""The rows that marginal effects are averaged over: groups, and columns held at given values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.intake import as_table
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import label
from shrinkwood.errors import ShrinkwoodError, suggestion

_MOST_GROUPS = 500


def held_at(data: Any, at: Mapping[str, Any], design: Design) -> Iterator[tuple[tuple, Any]]:
    """Each combination of the values, with the table in which every row has it."""
    if not isinstance(at, Mapping):
        raise ShrinkwoodError("at must be a dict, such as {'age': [30, 50]}.")
    table, read = as_table(data), design.schema.sources()
    grid = []
    for name, given in at.items():
        if label(name) not in read:
            raise ShrinkwoodError(
                "at names {name!r}, which the model does not read. {hint}",
                name=name,
                hint=suggestion(label(name), read),
            )
        values = list(dict.fromkeys(given)) if pd.api.types.is_list_like(given) else [given]
        if not values or pd.isna(values).any():
            raise ShrinkwoodError(
                "at needs values for {name!r}, and none may be missing.", name=name
            )
        grid.append(pd.to_datetime(values) if name in design.schema.dates else values)
    for point in product(*grid):
        held = {label(name): [v] * len(table.frame) for name, v in zip(at, point, strict=True)}
        yield point, table.with_columns(held).frame


def groups_of(data: Any, by: Sequence[str], sample: Sample) -> Iterator[tuple[tuple, Sample]]:
    """Each group's labels and rows, in sorted order. A row without a label is in none."""
    table = as_table(data)
    labels = pd.DataFrame({name: table.series(name).array[sample.rows] for name in by})
    groups = labels.groupby(list(by), observed=True)
    if not 0 < groups.ngroups <= _MOST_GROUPS:
        raise ShrinkwoodError(
            "by gives {count:,} groups; it takes 1 to {most_groups}. For a number, cut it into"
            " classes or use at=.",
            count=groups.ngroups,
            most_groups=_MOST_GROUPS,
        )
    for key, rows in groups:
        yield key, sample.take(np.asarray(rows.index))
