"""Which variables a model relies on."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from shrinkwood.design.sample import Sample
from shrinkwood.ensembles.sklearn_adapter import check_predicts
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.narrowing import has_split_importance
from shrinkwood.interpretation.correlated import Together
from shrinkwood.interpretation.permutation import (
    Importances,
    LabelledRows,
    PermutationOptions,
    ScoringSet,
    ScoringSets,
    ranked,
    scored_output,
    shuffled_importances,
)
from shrinkwood.interpretation.predictor import predictors_of
from shrinkwood.interpretation.unseen_rows import unseen_rows
from shrinkwood.language import deferred
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.progress import with_progress

_MAX_ROWS = 10_000
_MAX_VARIABLES = 200


@with_progress(deferred("Explaining"))
def importance(
    model: BaseEstimator,
    data: Any = None,
    y: Any = None,
    *,
    kind: str = "permutation",
    together: Together = False,
    held_out: bool | None = None,
    cv: CV = 10,
    n_shuffles: int | None = None,
    max_rows: int = _MAX_ROWS,
    max_variables: int | None = _MAX_VARIABLES,
    sample_weight: Any = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """How much each column of the table matters to a model, ours or scikit-learn's.

    A factor, a text, or a column that enters several terms counts as one variable.

    Args:
        kind: "permutation" is the rise in loss on unseen rows when the variable is shuffled:
            squared error, Poisson deviance for counts, the Brier score for classes and, integrated,
            for censored times. Tree models also offer,
            per tree and without `data`, the fall in training "loss" and the number of
            "splits"; both favour columns with many values.
        together: variables to shuffle as one, so that none stands in for another. True groups the
            numbers whose rank correlations average 0.8 in size, and a number sets that level.
            Or give the groups: lists of columns, or a dict of such lists by name.
        held_out: whether the model never saw these rows. Our models know: given their training
            table, forests and bagging use out-of-bag predictions. Other models, and any that is
            given a part of that table, are refitted by `cv`. Other estimators are refitted unless
            this is True.
        n_shuffles: by default from 20 on a small table down to 1 on a large one.
        max_rows: more rows than this are sampled.
        sample_weight: how often each row stands. On its training rows, a model needs its own again.
        max_variables: of more variables, only those that move the predictions most are listed.

    Returns:
        By variable, the most important first: `importance` and `std_error`.
        `attrs["n_variables"]` counts the variables, listed or not, and `attrs["groups"]` has the
        members of any groups.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> sw.importance(sw.OLS("lpsa ~ .").fit(data), data).index[0]
    'lcavol'
    """
    check_choice("kind", kind, ("permutation", "loss", "splits"))
    check_predicts(model, "importance")
    if kind != "permutation":
        if sample_weight is not None:
            raise ShrinkwoodError(
                "kind={kind!r} reads the fitted trees, so it takes no sample_weight. Give it to"
                " fit.",
                kind=kind,
            )
        if together is not False:
            raise ShrinkwoodError("kind={kind!r} shuffles nothing. Leave out together.", kind=kind)
        return _split_importance(model, kind)
    check_choice("held_out", held_out, (None, True, False))
    check_integer("n_shuffles", n_shuffles, optional=True)
    check_integer("max_rows", max_rows, 2)
    check_integer("max_variables", max_variables, optional=True)
    if data is None:
        raise ShrinkwoodError("Permutation importance needs rows: call importance(model, data).")
    seed = as_seed(random_state)
    options = PermutationOptions(seed, n_jobs, max_rows, max_variables, n_shuffles, cv, together)
    tests = unseen_rows(model, data, y, sample_weight, held_out, options)
    if tests.donors.truth.n < 2:
        raise ShrinkwoodError("Shuffling needs at least two complete rows.")
    return shuffled_importances(tests, options).table()


def permutation_importance(
    pairs: Sequence[tuple[Any, Sample]],
    full_sample: Sample,
    *,
    among: list[str] | None = None,
    together: Together = False,
    seed: int = 0,
    max_rows: int = _MAX_ROWS,
    max_variables: int | None = _MAX_VARIABLES,
    n_jobs: int | None = -1,
) -> Importances:
    """`importance` from fitted models, each with the rows of `full_sample` that it never saw.

    `among` names the only variables to shuffle.
    """
    unseen = [
        ScoringSet.of(scored_output(model, full_sample), LabelledRows(sample, sample))
        for model, sample in pairs
    ]
    variables = predictors_of(pairs[0][0])
    tests = ScoringSets(
        unseen, LabelledRows(full_sample, full_sample), among or variables, "held out"
    )
    options = PermutationOptions(seed, n_jobs, max_rows, max_variables, together=together)
    result = shuffled_importances(tests, options)
    return result._replace(n_variables=result.n_variables + len(variables) - len(tests.variables))


def _split_importance(model: object, kind: str) -> pd.DataFrame:
    """The mean over a model's trees, with its standard error across them."""
    if not has_split_importance(model):
        raise ShrinkwoodError(
            "kind={kind!r} needs one of shrinkwood's tree models, not {name}. Use"
            " kind='permutation'.",
            kind=kind,
            name=type(model).__name__,
        )
    model.protocol.check_fitted()
    position = {name: j for j, name in enumerate(predictors_of(model))}
    by_feature, design = model.protocol.split_importance(kind), model.design_
    by_variable = np.zeros((len(by_feature), len(position)))
    for values, feature in zip(by_feature.T, design.feature_list(), strict=True):
        sources = design.formula.sources_of(feature.variable)
        by_variable[:, [position[name] for name in sources]] += values[:, None] / len(sources)
    trees = pd.DataFrame(by_variable)
    attrs = {"kind": kind, "rows": "training", "n_variables": len(position)}
    table = ranked(list(position), trees.mean().to_numpy(), trees.sem().to_numpy())
    table.attrs = attrs
    return table
