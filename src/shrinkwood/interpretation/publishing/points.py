"""A model as whole points to add by hand, and how far their total strays from the model.

Each predictor is cut into bands. Least squares finds the sum of one value per band that is nearest
to the linear predictor, and those values are rounded to a common unit (Sullivan and others 2004).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse, special

from shrinkwood.design.formula.expressions import column, without_factor
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.links import LOGIT, PROBIT
from shrinkwood.interpretation.publishing.linear_form import LinearForm
from shrinkwood.interpretation.publishing.notation import numeral
from shrinkwood.language import _, number, percent
from shrinkwood.numerics.distances import as_dense
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.results.table import ResultTable

_OUTER_CUT = 1.75  # normal scores: the first and the last band each hold 4% of the rows
_MOST_BANDS = 1000
_TOTALS_ACROSS = 4
_MISSING = "NA"


class _Bands(NamedTuple):
    """A predictor's bands, and each row's. Those of a number lie between `edges`."""

    name: str
    labels: list[str]
    codes: np.ndarray
    edges: list[str] | None = None


@dataclass(frozen=True, repr=False)
class Points(PrintsSummary):
    """What `points_table` returns.

    Attributes:
        table: the `points` of each `predictor` and `value`. A band `[40, 50)` holds 40, not 50.
        totals: by total, the prediction; a column for each stratum of a stratified model.
        rows: each row's `total`, and its prediction `by_points` and `by_model`.
        errors: the `mean`, the 95th percentile `q95` and the `largest` of the absolute
            differences between those two predictions.
    """

    table: pd.DataFrame
    totals: pd.DataFrame
    rows: pd.DataFrame
    errors: pd.Series
    _form: LinearForm
    _time: float | None

    def summary(self) -> Summary:
        """The points, what each total predicts, and how far that strays from the model."""
        form, title = self._form, self._form.predicted_words()
        is_risk = form.baseline is not None or form.parts.link in (LOGIT, PROBIT)
        if self._time is not None:
            title += ", " + _("by {name} = {time:g}", name=form.design.time_name, time=self._time)
        table = self.table.reset_index()
        table["predictor"] = table["predictor"].mask(table["predictor"].duplicated(), "")
        headers = [_("Predictor"), _("Value"), _("Points")]
        points = ResultTable(table.set_axis(headers, axis=1), "llr", n_names=2)
        totals = self.totals.map(lambda value: percent(value, 1) if is_risk else number(value))
        names = [_("Risk") if is_risk else _("Prediction")] if totals.shape[1] == 1 else [*totals]
        cells = [[str(total), *row] for total, *row in totals.itertuples()]
        across = min(len(cells), max(1, _TOTALS_ACROSS // len(names)))
        height = -(-len(cells) // across)
        cells += [[""] * (1 + len(names))] * (across * height - len(cells))
        lines = [[cell for row in cells[k::height] for cell in row] for k in range(height)]
        about_errors = _(
            "On these {count:,} rows, the points stray from the model by {mean} on average, by"
            " under {q95} for 95% of them, and by {largest} at most.",
            count=len(self.rows),
            **{key: number(100 * e if is_risk else e, 2) for key, e in self.errors.items()},
        )
        if is_risk:
            about_errors += " " + _("These are percentage points.")
        by_total = ResultTable.from_rows([_("Total"), *names] * across, lines)
        return Summary(title, [points, by_total, about_errors])


def points_table(
    model: Supervised,
    data: Any,
    *,
    time: float | None = None,
    max_points: int = 20,
    n_bands: int = 8,
) -> Points:
    """A linear, generalised linear or Cox model as points to add by hand, with how far they stray.

    Args:
        data: the rows that the points are to serve, such as the training table.
        time: for censored times, that by which the risk is wanted.
        max_points: those of the strongest predictor. More points and more bands stray less.
        n_bands: at most so many for each number.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> score = sw.points_table(sw.GLM("arrest ~ fin + age + prio").fit(data), data)
    >>> int(score.table["points"].max()), bool(score.errors["mean"] < 0.02)
    (20, True)
    """
    check_integer("max_points", max_points, 1)
    check_integer("n_bands", n_bands, 2)
    check_number("time", time, strict=True, optional=True)
    form = LinearForm.of(model, "points_table")
    if time is None and form.baseline is not None:
        raise ShrinkwoodError(
            "A risk needs a time by which the event comes. Give time, in the unit of {name}.",
            name=form.design.time_name,
        )
    times = None if time is None else form.checked_times(time)
    sample = model.protocol.read_new(data)
    bands = [b for b in _bands(form, sample, n_bands) if len(b.labels) > 1] if sample.n else []
    if not bands:
        raise ShrinkwoodError(
            "No predictor of this model varies in these rows, so none has points."
        )
    lp = form.linear_predictor(sample)
    effects = _band_effects(bands, lp)
    unit = max(effect.max() for effect in effects) / max_points or 1.0
    points = [np.rint(effect / unit).astype(int) for effect in effects]
    total = sum(p[b.codes] for b, p in zip(bands, points, strict=True))
    at_zero = np.mean(lp - unit * total)

    def predicted(lp: np.ndarray, strata: np.ndarray | None) -> np.ndarray:
        if form.baseline is None or times is None:
            return form.parts.link.inverse(lp)
        return -np.expm1(-form.baseline.cumulative(lp, times, strata)[:, 0])

    possible = pd.RangeIndex(sum(p.max() for p in points) + 1, name="total")
    lp_by_total, strata = at_zero + unit * possible.to_numpy(), sample.cox_strata
    by_total = {"prediction": predicted(lp_by_total, None)}
    if strata is not None:
        labels = form.design.stratum_labels
        by_total = {labels[k]: predicted(lp_by_total, np.array([k])) for k in np.unique(strata)}
    rows = {
        "total": total,
        "by_points": predicted(at_zero + unit * total, strata),
        "by_model": predicted(lp, strata),
    }
    errors = np.abs(rows["by_points"] - rows["by_model"])
    lines = [line for b, p in zip(bands, points, strict=True) for line in _lines(b, p)]
    return Points(
        pd.DataFrame(lines, columns=["predictor", "value", "points"]).set_index(
            ["predictor", "value"]
        ),
        pd.DataFrame(by_total, possible),
        pd.DataFrame(rows, sample.labels),
        pd.Series(
            {"mean": errors.mean(), "q95": np.quantile(errors, 0.95), "largest": errors.max()}
        ),
        form,
        time,
    )


def _bands(form: LinearForm, sample: Sample, n_bands: int) -> Iterator[_Bands]:
    """Of each column that has a coefficient. A test such as I(age > 65) is kept as it is."""
    design, schema = form.design, form.design.schema
    terms = [*design.formula.terms, *((name,) for name in design.indicators)]
    used = [v for t in np.unique(design.term_of[form.coefficients != 0]) for v in terms[t]]
    nodes = {v: design.formula.expressions.get(v) or column(v) for v in used}
    inputs: dict[str, np.ndarray | None] = {}
    for name, node in [*nodes.items(), *((o.name, o) for o in design.formula.offsets)]:
        if name in schema.levels:
            inputs[name] = None
            continue
        computed = design.evaluated(node, design.state, sample.columns)
        if node.operation == "I" and np.isin(computed, (0, 1)).all():
            inputs[node.arguments[0].name] = computed
        else:
            inputs |= dict.fromkeys(node.inputs())
    for name, values in inputs.items():
        if name in schema.levels:
            shown = without_factor(schema.factors[name]).name
            yield _present(shown, schema.levels[name], sample.columns.codes[name])
            continue
        if values is None:
            values = as_dense(sample.columns.numbers[:, [schema.numbers.index(name)]])[:, 0]
        yield _number_bands(name, values, n_bands, is_date=name in schema.dates)


def _present(name: str, labels: list[str], codes: np.ndarray) -> _Bands:
    """Without the bands that no row is in. A code of -1 is a gap, which comes last."""
    present, codes = np.unique(codes % (len(labels) + 1), return_inverse=True)
    return _Bands(name, [[*labels, _MISSING][k] for k in present], codes)


def _number_bands(name: str, values: np.ndarray, n_bands: int, *, is_date: bool) -> _Bands:
    def text(value: float) -> str:
        return str(np.datetime64(int(value), "D")) if is_date else numeral(value)

    is_gap = np.isnan(values)
    distinct = np.unique(values[~is_gap])
    if len(distinct) <= n_bands:
        codes = np.where(is_gap, -1, np.searchsorted(distinct, values))
        return _present(name, [*map(text, distinct)], codes)
    scores = np.linspace(-_OUTER_CUT, _OUTER_CUT, n_bands - 1) if n_bands > 2 else np.zeros(1)
    cuts = np.unique(np.quantile(values[~is_gap], special.ndtr(scores), method="higher"))
    cuts = np.union1d(cuts[cuts > distinct[0]], distinct[1:2] if cuts[0] == distinct[0] else [])
    widths = np.diff(np.r_[distinct[0], cuts])
    cuts = np.array(
        [round(c, -int(np.floor(np.log10(w)))) for c, w in zip(cuts, widths, strict=True)]
    )
    cuts = np.unique(cuts)
    bands = np.searchsorted(cuts, values, "right")
    cuts = cuts[np.unique(bands[~is_gap])[1:] - 1]  # an empty band joins the one below it
    edges = ["", *map(text, cuts), ""]
    codes = np.where(is_gap, -1, np.searchsorted(cuts, values, "right"))
    return _present(name, [_interval(*ends) for ends in pairwise(edges)], codes)._replace(
        edges=edges
    )


def _interval(low: str, high: str) -> str:
    return f"[{low}, {high})" if low and high else f"≥ {low}" if low else f"< {high}"


def _band_effects(bands: list[_Bands], lp: np.ndarray) -> list[np.ndarray]:
    """For each predictor, what each band adds to `lp` beyond its lowest."""
    starts = np.cumsum([0, *(len(b.labels) for b in bands)])
    if starts[-1] > _MOST_BANDS:
        raise ShrinkwoodError(
            "This table would have {count:,} lines, too many to use by hand. Fit fewer terms, or a"
            " Lasso.",
            count=starts[-1],
        )
    cells = np.column_stack([b.codes for b in bands]) + starts[:-1]
    row_starts = len(bands) * np.arange(len(lp) + 1)
    dummies = sparse.csr_array((np.ones(cells.size), cells.ravel(), row_starts))
    gram, moments = (dummies.T @ dummies).toarray(), dummies.T @ (lp - lp.mean())
    effects = np.linalg.lstsq(gram, moments, rcond=1e-10)[0]
    return [effect - effect.min() for effect in np.split(effects, starts[1:-1])]


def _lines(bands: _Bands, points: np.ndarray) -> Iterator[tuple[str, str, int]]:
    """Neighbouring bands that earn the same points share a line."""
    if not points.any():
        return
    n_intervals = 0
    if edges := bands.edges:
        n_intervals = len(edges) - 1
        firsts = [0, *(np.flatnonzero(np.diff(points[:n_intervals])) + 1), n_intervals]
        for first, end in pairwise(firsts):
            label = _interval(edges[first], edges[end]) if len(firsts) > 2 else f"≠ {_MISSING}"
            yield bands.name, label, int(points[first])
    for label, earned in zip(bands.labels[n_intervals:], points[n_intervals:], strict=True):
        yield bands.name, label, int(earned)
