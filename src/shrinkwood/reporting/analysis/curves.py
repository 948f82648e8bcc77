"""How far to trust a partial dependence: how the folds vary it, and where rows are lacking."""

import numpy as np

from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.metrics.censored import as_event_probability
from shrinkwood.inference.wald import critical_value
from shrinkwood.interpretation.partial_dependence import coded_column, dependence
from shrinkwood.reporting.analysis.error_quantiles import Units
from shrinkwood.reporting.analysis.leading_predictors import DependenceSummary

_LEAST_FITS = 3
_ROWS = 60  # the same for each fit, so few will do
_WIDE_GAP, _LEAST_POINTS = 0.2, 8


def fold_margins(state: ComparisonState, summary: DependenceSummary) -> np.ndarray | None:
    """Half the width of a 95% band, by the jackknife over the folds; None if they do not allow it.

    Folds that run forward in time are not each the whole less a part.
    """
    results, name = state.cv_results, state.recommended
    fits, sample = results.fitted[name], results.candidates[name].sample
    if len(fits) < _LEAST_FITS or sample.time is not None:
        return None
    settings = {"along": summary.companions, "seed": state.seed, "most_rows": _ROWS}
    curves = [
        dependence(as_event_probability(fit, state.sample), sample, [summary.variable], **settings)  # type: ignore[arg-type]
        for fit in fits
    ]
    heights = np.array([Units.of(sample).original(curve.means.to_numpy()) for curve in curves])
    n_folds = len(np.unique(results.scorer.fold))
    errors = heights.std(axis=0, ddof=1) * (n_folds - 1) / np.sqrt(n_folds)
    return np.asarray(critical_value(0.95, len(fits) - 1) * errors)


def empty_stretches(state: ComparisonState, summary: DependenceSummary) -> list[int]:
    """The points of a number's curve that follow a fifth of its range, or more, with no row."""
    if summary.curve is None or summary.is_factor or len(summary.curve.means) < _LEAST_POINTS:
        return []
    sample, grid = state.cv_results.candidates[state.recommended].sample, summary.curve.means.index
    values = np.unique(coded_column(sample, summary.variable).dropna())
    values = values[(values >= grid[0]) & (values <= grid[-1])]
    is_wide = np.diff(values) > _WIDE_GAP * (values[-1] - values[0])
    return np.unique(np.searchsorted(grid.to_numpy(), values[1:][is_wide])).tolist()
