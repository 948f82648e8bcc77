"""The data as a report read them, as a summary table."""

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Factor, Table, as_factor
from shrinkwood.design.wording import distinct_labels
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.summary_layout import Characteristic, SummaryLayout
from shrinkwood.results.table import ResultTable

_MOST_LEVELS, _LONGEST_LEVEL = 8, 40


def columns_used(table: Table, design: Design) -> list[str]:
    """The response's columns, then the predictors' in the table's order."""
    response = design.formula.response.columns() if design.formula.response else []
    return list(dict.fromkeys([*response, *sorted(design.schema.sources(), key=table.position)]))


def data_as_read(table: Table, names: list[str], design: Design) -> ResultTable:
    texts = {name for text in design.schema.texts.values() for name in text.columns()}
    labels, described = distinct_labels(table.variable_labels), []
    for name in names:
        is_text = name in texts
        values = as_factor(table.series(name).astype("string")) if is_text else table.values(name)
        if isinstance(values, Factor):
            values = Factor(values.codes, [level[:_LONGEST_LEVEL] for level in values.levels])
        title = f"{name} ({labels[name]})" if name in labels else name
        is_date = not is_text and table.kind(name) == "date"
        described.append(Characteristic(title, values, is_date, most_levels=_MOST_LEVELS))
    rows = GroupedRows(np.zeros(len(table.frame), np.intp), [], 0)
    return SummaryLayout(rows, ranges=True).table(described)
