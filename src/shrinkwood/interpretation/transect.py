"""Rows that run along one numeric column while the others stay at typical values."""

from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.intake import as_table
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table, as_numbers
from shrinkwood.errors import ShrinkwoodError, check_choice


def transect(
    model: Any, data: Any, sample: Sample, x: str | None
) -> tuple[pd.Series, pd.DataFrame]:
    """The column `x` of the rows of `sample`, and 200 new rows over its range.

    By default, `x` is the first column that is more than a dummy.
    """
    schema = model.design_.schema
    if not schema.numbers:
        raise ShrinkwoodError("The model has no numeric column to draw along.")
    if x is None:
        spans = [len(np.unique(values[:1000])) > 2 for values in sample.columns.numbers.T]
        x = schema.numbers[int(np.argmax(spans))]
    check_choice("x", x, schema.numbers)
    table = Table(as_table(data).frame.iloc[sample.rows])
    held = {name: _typical(table, name, name in schema.numbers) for name in schema.sources()}
    if isinstance(model.weights, str):
        held.setdefault(model.weights, _typical(table, model.weights, True))
    values = (
        pd.to_datetime(table.series(x)) if x in schema.dates else as_numbers(table.series(x), x)
    )
    along = pd.Series(values, name=x)
    steps = along.min() + (along.max() - along.min()) * np.linspace(0, 1, 200)
    return along, pd.DataFrame(held | {x: steps})


def _typical(table: Table, name: str, is_number: bool) -> Any:
    series = table.series(name)
    if not is_number:
        return series.mode().iloc[0]
    return (pd.to_datetime(series) if table.kind(name) == "date" else series).mean()
