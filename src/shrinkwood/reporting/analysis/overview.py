"""A first look at each column that an analysis uses."""

from typing import Any, NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table, as_factor, as_numbers


class ColumnOverview(NamedTuple):
    """`range_summary`: the minimum, median or commonest value, and maximum; "" where absent."""

    kind: str
    n_missing: int
    n_values: int
    range_summary: tuple[Any, ...] = ("", "", "")


def columns_used(table: Table, design: Design) -> list[str]:
    """The response's columns, then the predictors' in the table's order."""
    response = design.formula.response.columns() if design.formula.response else []
    return list(dict.fromkeys([*response, *sorted(design.schema.sources(), key=table.position)]))


def column_overview(table: Table, names: list[str], design: Design) -> dict[str, ColumnOverview]:
    texts = {name for text in design.schema.texts.values() for name in text.columns()}
    return {name: _overview(table, name, name in texts) for name in names}


def _overview(table: Table, name: str, is_text: bool) -> ColumnOverview:
    series, kind = table.series(name), "text" if is_text else table.kind(name)
    counts = ColumnOverview(kind, int(series.isna().sum()), int(series.nunique()))
    if is_text or not counts.n_values:
        return counts
    if kind == "factor":
        codes, levels = as_factor(series)
        return counts._replace(
            range_summary=("", levels[np.bincount(codes[codes >= 0]).argmax()][:40], "")
        )
    values = np.nanquantile(as_numbers(series, name), [0, 0.5, 1]).tolist()
    if kind == "date":
        values = [str(np.datetime64(int(np.floor(day)), "D")) for day in values]
    return counts._replace(range_summary=tuple(values))
