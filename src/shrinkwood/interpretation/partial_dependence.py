"""How a model's prediction moves with one or two variables."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.base import BaseEstimator

from shrinkwood.design.frames.containers import plain_series
from shrinkwood.design.frames.table import kind_of, label, one_or_several
from shrinkwood.design.raw_rows import RawRows, matrix_column
from shrinkwood.design.response.kinds import baseline_index
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, suggestion
from shrinkwood.inference.counterfactuals import CELLS_PER_CALL, Axis, CounterfactualGrid, grid_of
from shrinkwood.interpretation.predictor import ModelPredictor, as_predictor
from shrinkwood.language import deferred
from shrinkwood.numerics.seeds import RandomState, as_seed, random_rows
from shrinkwood.runtime.progress import with_progress

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

_POINTS = 30
_POINTS_EACH_OF_TWO = 15
_MAX_ROWS, _MAX_CODED_ROWS = 1_000, 300
_TAIL = 0.01  # of the rows at each end, where a model has too little to go on


class Dependence(NamedTuple):
    means: pd.DataFrame
    response: str
    positive: str | None  # of two classes, the one whose probability it is
    is_effect: bool
    factors: list[str]  # among the variables
    label: str | None = None  # of a figure's axis, if the response's name will not do

    def table(self) -> pd.DataFrame:
        """As users and figures get it."""
        table = self.means.copy()
        table.attrs = {
            "response": self.response,
            "positive": self.positive,
            "is_effect": self.is_effect,
            "factors": self.factors,
        }
        if self.label is not None:
            table.attrs["label"] = self.label
        return table


@with_progress(deferred("Explaining"))
def partial_dependence(
    model: BaseEstimator,
    data: Any,
    variables: str | int | Sequence[str | int],
    *,
    grid: Any = None,
    max_rows: int = _MAX_ROWS,
    random_state: RandomState = 0,
) -> pd.DataFrame:
    """The mean prediction when every row is given the same value of a variable (Friedman 2001).

    Args:
        model: fitted, ours or scikit-learn's.
        variables: a column's name or position, or two of them.
        grid: the values to try, a dict of them by variable, or how many: 30 by default, or 15 each
            for two variables. A number's are observed values from its 1st to its 99th percentile.
            A factor's are its commonest levels.
        max_rows: more rows than this are sampled.

    Returns:
        By value, or pair of values: `prediction`, which for two classes is the probability of
        the positive class, named in `attrs["positive"]`. More classes get a column each.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("wage")
    >>> model = sw.OLS("wage ~ age + I(age^2) + education").fit(data)
    >>> sw.partial_dependence(model, data, "age", grid=[25, 50, 75])["prediction"].idxmax()
    np.int64(50)
    """
    check_integer("max_rows", max_rows)
    predictor = as_predictor(model, "partial_dependence")
    rows, weights = predictor.usable_rows(data)
    names = variables_named(variables, predictor.variables(rows), rows)
    default = _POINTS if len(names) == 1 else _POINTS_EACH_OF_TWO
    if isinstance(grid, Mapping):
        grids = {variables_named(key, names, rows)[0]: values for key, values in grid.items()}
    elif len(names) > 1 and not (grid is None or isinstance(grid, Integral)):
        raise ShrinkwoodError(
            "For two variables, grid is a number or a dict of values by variable."
        )
    else:
        grids = dict.fromkeys(names, grid)
    axes = {name: _axis(rows, name, grids.get(name), default) for name in names}
    for name in names:
        if types.is_list_like(grids.get(name)):  # a grid may hold levels of its own
            first = rows.take(np.zeros(1, np.intp))
            predictor.check_levels(grid_of({name: axes[name]}).applied(first))
    chosen, points = random_rows(rows.n, max_rows, as_seed(random_state)), grid_of(axes)
    weights = None if weights is None else weights[chosen]
    means = points.mean_predictions(predictor.predict, rows.take(chosen), weights)
    factors = [n for n in names if predictor.is_factor(n, rows.column(n))]
    table = _dependence_of(predictor, means, points.index(), factors).table()
    if predictor.predicts_hazards:
        table.attrs["scale"] = "log hazard"
    return table


def dependence(
    model: "Supervised",
    sample: Sample,
    variables: Sequence[str],
    *,
    along: Sequence[str] = (),
    seed: int = 0,
    most_rows: int = _MAX_CODED_ROWS,
) -> Dependence:
    """`partial_dependence` on rows that are already coded. Texts have none.

    The columns `along` follow the first variable, rank for rank.
    """
    grid = CounterfactualGrid(
        {v: _coded_axis(sample, v, () if k else along) for k, v in enumerate(variables)}
    )
    width = 1 + len(sample.design.schema.numbers)
    count = min(most_rows, max(20, CELLS_PER_CALL // width // 10))
    rows = sample.take(random_rows(sample.n, count, seed))
    means = grid.mean_predictions(model.protocol.predict_sample, rows, rows.weights)
    factors = [n for n in variables if kind_of(grid.axes[n].values, n) == "factor"]
    return _dependence_of(as_predictor(model, "dependence"), means, grid.index(), factors)


def _coded_axis(sample: Sample, name: str, along: Sequence[str]) -> Axis[Sample]:
    values = coded_column(sample, name)
    at = grid_rows(values, name, _POINTS)
    donors = leaders = sample.take(at)
    for follower in along:
        ranked = sample.take(_at_same_ranks(coded_column(sample, follower), values, at))
        # A factor that reads both columns follows the leader.
        donors = donors.with_columns_from(ranked, [follower]).with_columns_from(leaders, [name])
    return Axis(values.take(at), donors, [name, *along])


def _at_same_ranks(follower: pd.Series, leader: pd.Series, at: np.ndarray) -> np.ndarray:
    """The rows where `follower` ranks as `leader` does `at`; in reverse, if they are opposed."""
    codes = (pd.Series(pd.factorize(values, sort=True)[0]) for values in (follower, leader))
    follower_ranks, leader_ranks = (code.where(code >= 0).rank(pct=True) for code in codes)
    wanted = (
        leader_ranks.to_numpy()[at]
        if follower_ranks.corr(leader_ranks) >= 0
        else 1 - leader_ranks.to_numpy()[at]
    )
    order = follower_ranks.dropna().sort_values(kind="stable").index.to_numpy()
    return order[np.round(wanted * (len(order) - 1)).astype(int)]


def variables_named(variables: Any, predictors: list[str], rows: RawRows) -> list[str]:
    given = one_or_several(variables)
    in_order = list(rows.position)
    names = []
    for variable in given:
        name = label(variable)
        if (
            isinstance(variable, Integral)
            and name not in predictors
            and 0 <= int(variable) < len(in_order)
        ):
            name = in_order[int(variable)]
        if name not in predictors:
            raise ShrinkwoodError(
                "{name!r} is not among the predictors. {hint}",
                name=name,
                hint=suggestion(name, predictors),
            )
        names.append(name)
    if not 1 <= len(set(names)) == len(names) <= 2:
        raise ShrinkwoodError(
            "Name one variable or two different ones, not {variables!r:.60}.", variables=variables
        )
    return names


def _axis(rows: RawRows, name: str, grid: Any, default: int) -> pd.Series:
    values = rows.column(name)
    if grid is None or not types.is_list_like(grid):
        check_integer("grid", grid, 2, optional=True)
        return values.take(grid_rows(values, name, grid or default))
    axis = plain_series(pd.Series(list(grid)))
    if axis.empty:
        raise ShrinkwoodError("The grid of {name!r} has no value.", name=name)
    if isinstance(values.dtype, pd.CategoricalDtype) and axis.isin(values.cat.categories).all():
        return axis.astype(values.dtype)
    return axis


def grid_rows(values: pd.Series, name: str, n_points: int) -> np.ndarray:
    """The position of one row for each value of the grid, in the order of the values."""
    codes, distinct = pd.factorize(values, sort=True)
    present = np.flatnonzero(codes >= 0)
    if not len(present):
        raise ShrinkwoodError("{name!r} is missing in every row.", name=name)
    counts, a_row = np.bincount(codes[present]), np.empty(len(distinct), np.intp)
    a_row[codes[present]] = present
    if len(distinct) <= n_points:
        return a_row
    if kind_of(values, name) == "factor":
        return a_row[np.sort(np.argsort(-counts, kind="stable")[:n_points])]
    # A value that most rows share, such as zero, must not take up most of the grid.
    mass = np.cumsum(np.minimum(counts, len(present) / n_points))
    return a_row[
        np.unique(np.searchsorted(mass, mass[-1] * np.linspace(_TAIL, 1 - _TAIL, n_points)))
    ]


def coded_column(sample: Sample, name: str) -> pd.Series:
    schema, columns = sample.design.schema, sample.columns
    if name in schema.numbers:
        numbers = matrix_column(columns.numbers, schema.numbers.index(name))
        return pd.to_datetime(numbers, unit="D") if name in schema.dates else numbers
    for variable, factor in schema.factors.items():
        if name in factor.columns():
            return pd.Series(
                pd.Categorical.from_codes(columns.codes[variable], schema.levels[variable])
            )
    raise ShrinkwoodError("{name!r} is not a number or a factor of the model.", name=name)


def _dependence_of(
    predictor: ModelPredictor, means: np.ndarray, index: pd.Index, factors: list[str]
) -> Dependence:
    mean, classes, positive = means.reshape(len(index), -1), predictor.classes, None
    if classes is not None and len(classes) == 2:
        column = 1 - baseline_index(classes, predictor.baseline)
        mean, positive = mean[:, [column]], label(classes[column])
        classes = None
    table = pd.DataFrame(mean, index, ["prediction"] if classes is None else [*map(label, classes)])
    return Dependence(table, predictor.response_name, positive, predictor.predicts_effects, factors)
