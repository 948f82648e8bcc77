"""Why a model gives a row its prediction: Shapley values, by variable."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from shrinkwood.design.frames.table import label
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.response.kinds import baseline_index, find_level
from shrinkwood.design.sample import Sample, bare_sample
from shrinkwood.ensembles.sklearn_adapter import check_predicts
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.narrowing import predicts_effects
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families.links import IDENTITY
from shrinkwood.interpretation.predictor import as_predictor, predictors_of, unscored_sample
from shrinkwood.interpretation.shapley.game import Game
from shrinkwood.interpretation.shapley.models import ShapleySolver
from shrinkwood.interpretation.shapley.sampled import ShapleyValues, any_values
from shrinkwood.interpretation.shapley.scales import EFFECT, LOG_HAZARD, Scale, by_output
from shrinkwood.language import deferred
from shrinkwood.numerics.seeds import RandomState, as_seed, stream
from shrinkwood.runtime.progress import with_progress

N_DRAWS = 400


@with_progress(deferred("Explaining"))
def explain(
    model: BaseEstimator,
    rows: Any,
    data: Any = None,
    *,
    scale: str | None = None,
    of: Any = None,
    n_draws: int = N_DRAWS,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Share out each row's prediction among the columns that a model reads.

    These are interventional Shapley values: the mean change in the prediction when a variable takes
    the row's value in place of a background row's, over all the orders in which variables can.
    They are exact where the output is a sum of terms or of trees, and otherwise sampled.

    Args:
        model: ours or scikit-learn's, fitted.
        data: the background, which the rows are compared with. By default, the rows themselves.
        scale: None is the scale on which the model is a sum, such as the log-odds. "response" is
            that of `predict`, or of `predict_proba`.
        of: the class explained. By default the positive one, or of several each row's likeliest.
        n_draws: the random orders for each row, where values are sampled.

    Returns:
        A row per row: `baseline`, the background's mean output; a column per variable; and their
        sum, `prediction`. With several classes, the index also has the `class` explained. `attrs`
        names the `scale` and any one `class`, and has each variable's largest `std_error`.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> list(sw.explain(sw.OLS("lpsa ~ lcavol * svi").fit(data), data[:3], data=data))
    ['baseline', 'lcavol', 'svi', 'prediction']
    """
    check_predicts(model, "explain")
    options: dict[str, Any] = {"scale": scale, "n_draws": n_draws, "seed": as_seed(random_state)}
    rows = rows.to_frame().T.infer_objects() if isinstance(rows, pd.Series) else rows
    table = RawRows.of(rows)
    if data is None and table.n < 2:
        raise ShrinkwoodError(
            "One row needs others to be compared with: call explain(model, row, data=table)."
        )
    index = table.data.index if isinstance(table.data, pd.DataFrame) else pd.RangeIndex(table.n)
    if isinstance(model, Supervised):
        sample = model.protocol.read_new(rows)
        background = sample
        if data is not None:
            background = unscored_sample(model, RawRows.of(data), "weights")
        explanation = explain_sample(model, sample, background, **options, n_jobs=n_jobs)
        return explanation.table(of, index, sample.rows)
    predictor = as_predictor(model, "explain")
    others = predictor.usable_rows(rows if data is None else data)[0]
    return _explain_any(predictor, table, others, **options).table(of, index)


@dataclass(frozen=True)
class Explanation:
    """Every array ends with an axis of outputs: one, or one per class."""

    variables: list[str]
    values: np.ndarray  # rows by variables
    errors: np.ndarray  # their standard errors; 0 where they are exact
    baseline: np.ndarray
    predictions: np.ndarray
    scale: str
    response: str
    classes: np.ndarray | None
    baseline_class: str | None

    def outputs_for(self, of: Any = None) -> np.ndarray:
        """The output to explain on each row: that of the class `of`, or else the usual one."""
        n, classes = len(self.values), self.classes
        if classes is None:
            if of is not None:
                raise ShrinkwoodError("This model predicts no classes. Leave out of=.")
            return np.zeros(n, np.intp)
        if of is not None:
            labels = [label(name) for name in classes.tolist()]
            return np.full(n, labels.index(find_level(of, labels, self.response)))
        if len(classes) == 2:
            return np.full(n, 1 - baseline_index(classes, self.baseline_class))
        return self.predictions.argmax(axis=1)

    def largest_errors(self, of: Any = None) -> list[float]:
        """For each variable, over the rows."""
        errors = self.errors[np.arange(len(self.values)), :, self.outputs_for(of)]
        return errors.max(axis=0, initial=0).tolist()

    def table(
        self, of: Any = None, index: pd.Index | None = None, places: np.ndarray | None = None
    ) -> pd.DataFrame:
        """As `explain` returns it. The rows go at `places` in `index`, and others are missing."""
        outputs, rows = self.outputs_for(of), np.arange(len(self.values))
        index = pd.RangeIndex(len(rows)) if index is None else index
        places = rows if places is None else places
        cells = np.full((len(index), len(self.variables) + 2), np.nan)
        cells[places] = np.column_stack(
            [self.baseline[outputs], self.values[rows, :, outputs], self.predictions[rows, outputs]]
        )
        names = [_apart(name, self.variables) for name in self.variables]
        attrs: dict[Any, Any] = {"scale": self.scale, "response": self.response}
        if self.classes is not None and len(self.classes) > 2 and of is None:
            explained = np.full(len(index), None, object)
            explained[places] = self.classes[outputs]
            levels = [index.get_level_values(k) for k in range(index.nlevels)]
            index = pd.MultiIndex.from_arrays([*levels, explained], names=[*index.names, "class"])
        elif self.classes is not None and len(outputs):
            attrs["class"] = self.classes.tolist()[outputs[0]]
        columns = pd.Index(["baseline", *names, "prediction"], name=self.scale)
        table = pd.DataFrame(cells, index, columns)
        table.attrs = attrs | {"std_error": dict(zip(names, self.largest_errors(of), strict=True))}
        return table


def explain_sample(
    model: Supervised,
    rows: Sample,
    background: Sample,
    *,
    scale: str | None = None,
    n_draws: int = N_DRAWS,
    seed: int = 0,
    n_jobs: int | None = -1,
) -> Explanation:
    """`explain` on coded rows, such as a fold's. `.table(index=rows.labels)` gives its table."""
    _check(scale, n_draws)
    if not background.n:
        raise ShrinkwoodError("The background needs at least one row that the model can predict.")
    design, parts = model.design_, model.protocol.as_sum()
    link = IDENTITY if parts is None or scale is not None else parts.link
    output_scale = Scale(link, model.classes_ if model.protocol.is_classifier() else None)
    variables = _variables(model)
    weights = background.weights_or_ones
    bare_rows, bare_background = (bare_sample(design, side.columns) for side in (rows, background))
    game = Game(variables, bare_rows, bare_background, weights / weights.sum())
    solve = partial(ShapleySolver(output_scale, n_draws, stream(seed), n_jobs).values, model)
    name = EFFECT if predicts_effects(model) else output_scale.name
    name = LOG_HAZARD if model.protocol.response_task == "survival" else name
    solution = _solved(game, partial(output_scale.outputs, model), solve)
    return Explanation(
        variables, *solution, name, design.response_name, output_scale.classes, design.baseline
    )


def _variables(model: Model) -> list[str]:
    """The predictors, and the columns of offsets and fixed effects. A lag counts for its column."""
    schema = model.design_.schema
    coded = (source for name in schema.predictors() for source in schema.sources_of(name))
    absorbed = (name for factor in schema.absorbed for name in factor.columns())
    return list(dict.fromkeys([*predictors_of(model), *coded, *absorbed]))


def _explain_any(
    predictor: Any, rows: RawRows, background: RawRows, scale: Any, n_draws: int, seed: int
) -> Explanation:
    _check(scale, n_draws)
    if list(rows.position) != list(background.position):
        raise ShrinkwoodError("The rows and data must have the same columns, in the same order.")

    def output(mix: RawRows) -> np.ndarray:
        return by_output(predictor.predict(mix))

    game = Game(list(rows.position), rows, background, np.full(background.n, 1 / background.n))
    solution = _solved(
        game, output, lambda subgame: any_values(subgame, output, n_draws, stream(seed))
    )
    name = Scale(IDENTITY, predictor.classes).name
    return Explanation(game.variables, *solution, name, "y", predictor.classes, None)


def _check(scale: Any, n_draws: int) -> None:
    check_choice("scale", scale, (None, "response"))
    check_integer("n_draws", n_draws, 20)


def _solved(
    game: Game, output: Callable[[Any], np.ndarray], solve: Callable[[Game], ShapleyValues]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The values, their errors, the baseline and the predictions."""
    baseline = game.weights @ output(game.background)
    if not (game.rows.n and game.variables):
        values = np.zeros((game.rows.n, len(game.variables), len(baseline)))
        return values, values, baseline, np.tile(baseline, (game.rows.n, 1))
    values, variances = solve(game)
    if not np.isfinite(values).all():
        raise ShrinkwoodError(
            "The model has no answer for some mixes of these rows and the background, as when"
            " log(a - b) meets a b above a. Compute that term as a column of the table."
        )
    return values, np.sqrt(variances), baseline, output(game.rows)


def _apart(name: str, variables: list[str]) -> str:
    """A variable named like one of the table's own two columns is numbered: baseline_2."""
    if name not in ("baseline", "prediction"):
        return name
    return next(n for k in range(2, len(variables) + 3) if (n := f"{name}_{k}") not in variables)
