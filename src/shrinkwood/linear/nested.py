"""Tests between nested models, and of one model's terms."""

from collections.abc import Callable
from functools import cache, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import null_space
from sklearn.base import clone

from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.formula.syntax import parse_syntax
from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.narrowing import takes_random_terms
from shrinkwood.estimator.registry import make_model, plain_model
from shrinkwood.families.cox import entry_of, episodes_of, outcomes_of
from shrinkwood.inference.covariance import FILLED_GAPS
from shrinkwood.inference.wald import Wald, joint_p_value
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import span_of
from shrinkwood.linear.cox.model import Cox
from shrinkwood.linear.cox.solver import informative_weights, within_strata
from shrinkwood.linear.fixed_effects.demeaning import Demeaner
from shrinkwood.linear.fixed_effects.within import factors_of, screening_of
from shrinkwood.linear.nesting import ModelPair
from shrinkwood.linear.ols import OLS
from shrinkwood.linear.regression import Regression, Submodels
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.qr import upper_of
from shrinkwood.runtime.progress import with_progress

_OUTSIDE_SPAN, _ABSORBED = 1e-6, 1e-8


class _Step(NamedTuple):
    """A model in a chain. `span` holds its columns in the coordinates of the largest."""

    label: str
    deviance: float
    span: np.ndarray
    n_absorbed: int


@with_progress(deferred("Fitting"))
def anova(*models: Any, data: Any, y: Any = None, type: int | str = 1) -> pd.DataFrame:
    """Test nested models against each other or, given one model, its terms in sequence.

    Models are `OLS`, `GLM` or `Cox` estimators in any order, or formulas for them. All are
    refitted on the `n` rows that all can use, and listed from the smallest. Each row tests what
    it adds to the one above: least squares by F, with the variance of the largest model, and a
    GLM by the likelihood ratio. If the largest model has robust or clustered errors, the tests
    are Wald's, on those errors, as they are with instruments. A model may add fixed effects to
    another only under classical errors.

    `Mixed` models are refitted by maximum likelihood, and may be set against an `OLS` or a `GLM`.
    The p-value allows for any variance that is tested at zero. The terms of a single one get Wald's
    tests, with Satterthwaite's degrees of freedom.

    With `type=2`, each term of one model is tested after all those that do not contain it, as in
    car's Anova, so that their order does not matter.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("wage")
    >>> table = sw.anova("wage ~ age", "wage ~ age + I(age^2)", data=data)
    >>> table[["df_resid", "df", "f"]].round(1)
                           df_resid   df      f
    model
    wage ~ age               2998.0  NaN    NaN
    wage ~ age + I(age^2)    2997.0  1.0  143.0
    """
    if not models:
        raise ShrinkwoodError("anova needs a model: anova('y ~ x', 'y ~ x + z', data=table).")
    check_choice("type", type, (1, 2, "I", "II"))
    is_sequential = type in (1, "I")
    if len(models) > 1 and not is_sequential:
        raise ShrinkwoodError("type=2 tests the terms of one model. Pass one, or leave type out.")
    estimators = _estimators(models)
    samples = [model.protocol.read_training(data, y) for model in estimators]
    shared = np.flatnonzero(np.bincount(np.concatenate([s.rows for s in samples])) == len(samples))
    if not len(shared):
        raise ShrinkwoodError("No row is complete for all the models.")
    n_dropped = samples[0].n_table - len(shared)
    samples = _informative([_at(sample, shared) for sample in samples])
    fits = [(model.protocol.fit_sample(s), s) for model, s in zip(estimators, samples, strict=True)]
    if any(model.design_.indicators for model, _sample in fits):
        raise ShrinkwoodError(FILLED_GAPS.worded())
    for model, _sample in fits:
        if takes_random_terms(model):
            table = model.protocol.nested_tests(fits, is_sequential)
            table["n"], table["n_dropped"] = samples[0].n, n_dropped
            return table
    fits.sort(key=lambda fit: fit[0].estimate_.basis.rank + _n_absorbed(fit[0]))
    submodels = fits[-1][0].protocol.submodels(fits[-1][1])
    if not is_sequential:
        table = _type_two(fits[0][0], submodels).rename_axis("term")
    elif len(fits) == 1:
        table = _tests(fits[0][0], _term_steps(fits[0][0], submodels)).iloc[1:].rename_axis("term")
    else:
        table = _tests(fits[-1][0], _model_steps(fits)).rename_axis("model")
    return table.assign(n=samples[0].n, n_dropped=n_dropped)


def _at(sample: Sample, rows: np.ndarray) -> Sample:
    if sample.n == len(rows):
        return sample
    return sample.take(np.isin(sample.rows, rows).nonzero()[0]).relearned()


def _informative(samples: list[Sample]) -> list[Sample]:
    """Without the rows that any model's fixed effects would drop."""
    for sample in samples:
        kept = screening_of(sample, factors_of(sample)).kept if sample.design.absorbed else None
        if kept is not None and len(kept):
            return _informative([_at(other, sample.rows[kept]) for other in samples])
    return samples


def _n_absorbed(model: Regression) -> int:
    return int(model.statistics_.get("n_absorbed", 0))


def _estimators(models: tuple[Any, ...]) -> list[Any]:
    """Fresh estimators. A bare formula takes the settings of the first estimator given."""
    for model in models:
        if not (isinstance(model, str | Regression) or takes_random_terms(model)):
            raise ShrinkwoodError(
                "anova compares formulas, OLS, GLM, Cox or Mixed models, not a {name}.",
                name=type(model).__name__,
            )
    template = next((model for model in models if not isinstance(model, str)), None)
    if template is None:
        response = response_of(models[0])
        template = Cox() if response and response.operation == Survival.function else OLS()
    estimators = [
        _like(template, model) if isinstance(model, str) else clone(model) for model in models
    ]
    for model in estimators if len(models) > 1 else ():
        if takes_random_terms(model):  # restricted likelihoods of other terms cannot be compared
            model.set_params(reml=False)
    return estimators


def _like(template: Any, formula: str) -> Any:
    """With its settings; as a mixed model if the formula has random terms, and only then."""
    is_mixed = bool(parse_syntax(formula).random)
    if is_mixed == takes_random_terms(template):
        return clone(template).set_params(formula=formula)
    family = template.protocol.family_object
    name = "mixed" if is_mixed else plain_model(family.task, 2)
    shared = {"family": family.name, "weights": template.weights, "se": "classical"}
    return make_model(name, family.task, 2, formula=formula, **shared)


def _deviance(model: Regression) -> float:
    return model.statistics_["rss" if model.protocol.family_object.is_least_squares else "deviance"]


def _term_steps(model: Regression, submodels: Submodels) -> list[_Step]:
    design, basis = model.design_, model.estimate_.basis
    columns, identity = np.arange(len(design.names)), np.eye(basis.rank)
    stops, ranks = design.layout.starts, np.cumsum(basis.kept)[design.layout.starts]
    steps = []
    for label, stop, rank in zip(["", *design.term_names], stops, ranks, strict=True):
        span = identity[:, :rank]
        deviance = submodels.deviance(columns < stop, basis.leading(rank), span)
        steps.append(_Step(label, deviance, span, _n_absorbed(model)))
    return steps


def _type_two(model: Regression, submodels: Submodels) -> pd.DataFrame:
    design, step_of = model.design_, cache(_step_maker(model, submodels))
    terms = [*map(frozenset, design.formula.terms), *(frozenset([n]) for n in design.indicators)]
    n_written, wald = len(design.formula.terms), partial(_conjugate_wald, model)
    full_model = _tests(model, [step_of(tuple(range(len(terms))))])
    tests = []
    for t, name in enumerate(design.term_names):
        containing = {u for u in range(n_written) if t < n_written and terms[t] < terms[u]}
        larger = tuple(u for u in range(len(terms)) if u not in containing)
        steps = [step_of(tuple(u for u in larger if u != t)), step_of(larger)._replace(label=name)]
        tests.append(_tests(model, steps, wald).iloc[1:])
    table = pd.concat([full_model.iloc[:0], *tests]).assign(df_resid=full_model["df_resid"].iloc[0])
    return table.drop(columns=["rss", "deviance"], errors="ignore")


def _step_maker(model: Regression, submodels: Submodels) -> Callable[[tuple[int, ...]], _Step]:
    """The function that fits only the terms at some positions."""
    qr = submodels.qr()

    def step_of(terms: tuple[int, ...]) -> _Step:
        mask = np.isin(model.design_.term_of, terms)
        basis, span = span_of(qr, model.estimate_.basis, mask)
        return _Step("", submodels.deviance(mask, basis, span), span, _n_absorbed(model))

    return step_of


def _conjugate_wald(model: Regression, smaller: np.ndarray, larger: np.ndarray) -> Wald:
    """As in car, what is tested is uncorrelated with the terms that lie beyond `larger`."""
    estimate = model.estimate_
    # A covariance from few clusters is too noisy to say what is uncorrelated.
    if (
        estimate.covariance.corrects_tests
        or estimate.family.per_class
        or smaller.shape == larger.shape
    ):
        return estimate.wald(smaller, larger)
    added, beyond = (larger @ null_space(smaller.T @ larger)).T, null_space(larger.T).T
    shared = beyond @ estimate.covariance.matrix
    contrasts = added - np.linalg.lstsq(shared @ beyond.T, shared @ added.T)[0].T @ beyond
    return estimate.covariance.joint_test(contrasts, contrasts @ estimate.theta.ravel())


def _model_steps(fits: list[tuple[Regression, Sample]]) -> list[_Step]:
    largest = fits[-1][0]
    span = np.eye(largest.estimate_.basis.rank)
    steps = [_Step(str(largest.formula), _deviance(largest), span, _n_absorbed(largest))]
    for larger, (model, sample) in pairwise(reversed(fits)):
        span, deviance = span @ _embedding(model, sample, *larger), _deviance(model)
        if model.estimate_.family != largest.estimate_.family:
            # Each fitted its own parameter, so only their likelihoods are on one scale.
            gain = largest.statistics_["loglik"] - model.statistics_["loglik"]
            deviance = _deviance(largest) + 2 * gain
        steps.append(_Step(str(model.formula), deviance, span, _n_absorbed(model)))
    return steps[::-1]


def _embedding(
    small: Regression, small_rows: Sample, large: Regression, large_rows: Sample
) -> np.ndarray:
    """The small model's coordinates in terms of the large one's, if the two are nested."""
    pair = ModelPair(small, small_rows, large, large_rows)
    differences = {_("instruments"): _instrumentation(small) != _instrumentation(large)}
    if isinstance(small, Cox) and isinstance(large, Cox):
        small_outcomes, large_outcomes = outcomes_of(small_rows), outcomes_of(large_rows)
        differences[_("events")] = not np.array_equal(
            small_outcomes["event"], large_outcomes["event"]
        )
        differences[_("strata")] = not np.array_equal(
            *(pd.factorize(o["stratum"])[0] for o in (small_outcomes, large_outcomes))
        )
        differences[_("rules for ties")] = small.ties != large.ties
        differences[_("times of entry")] = not np.array_equal(
            np.asarray(entry_of(small_rows)), np.asarray(entry_of(large_rows))
        )
    if large.protocol.family_object.conditions_on_sets:
        differences[_("matched sets")] = small.absorbed_factors != large.absorbed_factors
    pair.check_comparable(differences)
    if isinstance(large, Cox):
        small_rows = episodes_of(small_rows, large.design_.formula.cuts)
        large_rows = episodes_of(large_rows, small.design_.formula.cuts)
    offset_difference = ModelPair(small, small_rows, large, large_rows).offset_difference()
    inner, outer = small.estimate_.basis, large.estimate_.basis
    columns = [outer.of(dense(large_rows)), inner.of(dense(small_rows)), offset_difference]
    matrix, holds_effects = np.column_stack(columns), True
    if isinstance(large, Cox):
        matrix = within_strata(large_rows, matrix)[informative_weights(large_rows) > 0]
    if large.absorbed_factors:
        demeaned, factors = np.ascontiguousarray(matrix.T), factors_of(large_rows)
        Demeaner(factors, large.n_jobs).demean(demeaned)
        # What the effects absorb of a column is inside the large model.
        is_absorbed = np.linalg.norm(demeaned, axis=1) < _ABSORBED * np.linalg.norm(matrix, axis=0)
        matrix = demeaned.T * ~is_absorbed
    for codes in small_rows.absorbed:
        holds_effects &= bool(large.absorbed_factors) and any(
            factors.is_nested(f, codes) for f in range(len(factors))
        )
    upper = upper_of(matrix)
    inside, outside = upper[: outer.rank, outer.rank :], upper[outer.rank :, outer.rank :]
    is_outside = np.linalg.norm(outside, axis=0) > _OUTSIDE_SPAN * np.linalg.norm(inside, axis=0)
    if is_outside.any() or not holds_effects:
        raise pair.not_nested_error()
    if _n_absorbed(small) != _n_absorbed(large) and _needs_wald(large):
        raise ShrinkwoodError(
            "{pair} absorb different fixed effects, which only classical errors and no"
            " instruments can test. Pass models with se='classical', or give both the same"
            " effects.",
            pair=pair,
        )
    if inner.rank + _n_absorbed(small) == outer.rank + _n_absorbed(large):
        raise pair.same_model_error()
    if offset_difference.any() and _needs_wald(large):
        raise ShrinkwoodError("For a robust test, {pair} must have the same offset.", pair=pair)
    return np.linalg.solve(upper[: outer.rank, : outer.rank], inside[:, :-1])


def _instrumentation(model: Regression) -> set[tuple[str, ...]]:
    return set(model.design_.formula.instruments)


def _needs_wald(model: Regression) -> bool:
    return not model.estimate_.covariance.is_classical or bool(_instrumentation(model))


def _tests(
    largest: Regression, steps: list[_Step], wald: Callable[..., Wald] | None = None
) -> pd.DataFrame:
    estimate = largest.estimate_
    ranks = np.array([step.span.shape[1] + step.n_absorbed for step in steps])
    df_resid = estimate.residual_df(largest.statistics_["n"], ranks)
    deviance = np.array([step.deviance for step in steps])
    df = np.append(np.nan, df_resid[:-1] - df_resid[1:])
    reduction = np.append(np.nan, np.maximum(deviance[:-1] - deviance[1:], 0.0))
    with np.errstate(all="ignore"):
        chi2 = np.where(df > 0, reduction / estimate.dispersion, np.nan)
        f = chi2 / df
    p = joint_p_value(chi2, df, estimate.covariance.df)
    if _needs_wald(largest):
        for k, (smaller, larger) in enumerate(pairwise(steps), 1):
            chi2[k], p[k] = (wald or estimate.wald)(smaller.span, larger.span)
            f[k] = chi2[k] / max(df[k], 1)
    columns = {"df_resid": df_resid, "deviance": deviance, "df": df, "chi2": chi2}
    if _instrumentation(largest):  # two stages do not minimise the sum of squares
        columns = {"df_resid": df_resid, "df": df, "f": f}
    elif largest.protocol.family_object.is_least_squares:
        columns = {"df_resid": df_resid, "rss": deviance, "df": df, "ss": reduction, "f": f}
    elif estimate.family.estimates_dispersion:
        columns = {"df_resid": df_resid, "deviance": deviance, "df": df, "f": f}
    return pd.DataFrame(columns | {"p_value": p}, [step.label for step in steps])
