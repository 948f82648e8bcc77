"""The summary tables of a report: the data as read, and the balance of an effect's arms."""

import numpy as np

from shrinkwood.causal.balance import predictors_of
from shrinkwood.causal.study import Study
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Factor, Table, as_factor
from shrinkwood.design.wording import distinct_labels
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.summary_layout import Characteristic, SummaryLayout
from shrinkwood.language import _
from shrinkwood.results.table import ResultTable

_MOST_LEVELS, _LONGEST_LEVEL = 8, 40


def columns_used(table: Table, design: Design) -> list[str]:
    """The response's columns, then the predictors' in the table's order."""
    response = design.formula.response.columns() if design.formula.response else []
    return list(dict.fromkeys([*response, *sorted(design.schema.sources(), key=table.position)]))


def data_as_read(table: Table, names: list[str], design: Design) -> ResultTable:
    texts = {name for text in design.schema.texts.values() for name in text.columns()}
    labels, described = distinct_labels(table.frame.attrs.get("labels", {})), []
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


def balance_table(study: Study, most: int) -> ResultTable:
    """The `most` predictors that differ most, by arm; for a dose, with their correlations."""
    contrast, gaps = study.dml.protocol.contrast(), study.balance[["before", "after"]]
    used = contrast.sampling.weights > 0
    predictors, weights = predictors_of(study.sample, used), contrast.sampling.weights[used]
    values = dict(zip(predictors.names, predictors.values, strict=True))
    described = [
        Characteristic(name, values[name][used], as_median=False, differences=(before, after))
        for name, before, after in gaps.iloc[:most].itertuples()
    ]
    arms, codes = study.labels or [], contrast.treatment[used] * bool(study.labels)
    rows = GroupedRows(codes.astype(np.intp), arms, len(arms), weights if np.ptp(weights) else None)
    titles = [_("Correlation as observed"), _("Correlation after adjustment")]
    if arms:
        titles = [_("Std. diff."), _("After weighting")]
    layout = SummaryLayout(rows, study.dml.protocol.treatment_name(), difference_titles=titles)
    return layout.table(described).without_rows(len(gaps) - len(described))
