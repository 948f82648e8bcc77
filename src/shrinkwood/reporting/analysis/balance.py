"""The balance of an effect's arms, as a summary table."""

import numpy as np

from shrinkwood.causal.balance import predictors_of
from shrinkwood.causal.study import Study
from shrinkwood.inference.descriptive import GroupedRows
from shrinkwood.inference.summary_layout import Characteristic, SummaryLayout
from shrinkwood.language import _
from shrinkwood.results.table import ResultTable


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
