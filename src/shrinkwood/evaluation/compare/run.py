"""An honest comparison of models on rows that they have not seen."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from shrinkwood.audit.screening import SetAside
from shrinkwood.design.intake import training_sample
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import Survey
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator import registry
from shrinkwood.estimator.follow_up import check_scorable
from shrinkwood.estimator.warmup import TableKind, compile_ahead
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.cross_validation.all_rows import (
    with_fits_on_all_rows,
    without_added_rows_scored,
)
from shrinkwood.evaluation.cross_validation.candidates import (
    ComparisonProblem,
    formulas_of,
    make_candidates,
    named_candidate,
)
from shrinkwood.evaluation.cross_validation.cv_results import Refitted, cross_validate
from shrinkwood.evaluation.cross_validation.plan import make_plan
from shrinkwood.evaluation.cross_validation.recommendation import recommend
from shrinkwood.evaluation.cross_validation.related_rows import screen_related_rows
from shrinkwood.evaluation.cross_validation.subsample import table_to_analyse
from shrinkwood.language import deferred
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.folds import CV
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.runtime.progress import with_progress


@with_progress(deferred("Comparing models"))
def compare(
    formula: str,
    data: Any,
    *,
    models: Sequence[Any] | Mapping[str, Any] | None = None,
    task: Task | None = None,
    cv: CV = None,
    repeats: int = 1,
    groups: str | None = None,
    time: str | None = None,
    independent: bool = False,
    test_size: float | None = None,
    weights: str | None = None,
    survey: Survey | None = None,
    sample_size: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> Comparison:
    """Score models on the same held-out rows, repeating all learning and tuning inside each fold.

    Args:
        data: a table, a Dask table, or the path of a folder of Parquet or CSV files.
        models: names such as "lasso", or a dict from your own names to estimators, ours
            or scikit-learn's, simplest first. By default: a baseline, the plain linear model,
            lasso, ridge, an additive model, a pruned tree, a forest, boosting and an ensemble.
            Models of `log(price)` and of `price` may meet: all are then scored in prices.
        task: "regression", "classification", "count", or "proportion" for shares whose trials are
            the weights. By default, text or two values are classes.
        cv: folds. By default 10 up to 2,000 rows, 5 up to 100,000, then one split; fewer on
            a table of over 500 predictors.
        repeats: how many times to shuffle the folds.
        groups: a column whose groups stay on one side of every split. By default, the table's
            repeated unit, such as a patient or a firm, unless the formula names it as a factor.
        time: a column of dates or numbers; models then predict only later rows. By default,
            that of a series.
        independent: do not look for repeated units or a series.
        test_size: hold out this share of the rows once, in place of folds.
        weights: a column of weights, for fitting and scoring.
        survey: a `Survey`. Its weights serve likewise, and its primary units as the groups.
        sample_size: on a larger table, only the linear models are fitted on all rows, and the
            others on a random sample of so many. By default 400,000 (fewer beyond 60 columns),
            though a table in memory is used whole up to a million rows.

    >>> import shrinkwood as sw
    >>> result = sw.compare("lpsa ~ .", sw.datasets.load("prostate"), models=["baseline", "ols"])
    >>> result.recommended
    'ols'
    """
    if task is not None:
        check_choice("task", task, ("regression", "classification", "count", "proportion"))
    seed = as_seed(random_state)
    roles = Roles(weights=weights, groups=groups, time=time, survey=survey)
    table = table_to_analyse(
        formula, data, roles, sample_size, seed, n_jobs, task=task, cv=cv, independent=independent
    )
    formula, roles, set_aside, unit = screen_related_rows(
        formula, table, roles, cv=cv, independent=independent, model_formulas=formulas_of(models)
    )
    sample = training_sample(formula, table.frame, task=task, missing="impute", roles=roles)
    sample.check_response_varies()
    _refuse_hopeless(sample, set_aside)
    plan = make_plan(sample, cv, repeats, test_size, seed, roles)
    plan = without_added_rows_scored(plan, sample, table)

    candidates, problem = make_candidates(
        models, ComparisonProblem(formula, table, roles, sample, seed, n_jobs), plan
    )
    fitted = [name for name, candidate in candidates.items() if not candidate.obstacle]
    compile_ahead(fitted, TableKind.of(sample), n_jobs)
    candidates, fitters = with_fits_on_all_rows(candidates, problem, plan)
    # The baseline always runs, since "is any model better than none?" is always worth asking.
    baseline = {"baseline": named_candidate("baseline", problem)}
    with single_blas:  # scoring would wake its threads, which then spin
        results = cross_validate(baseline | candidates, problem.sample, plan, seed, n_jobs)
    working = [name for name in candidates if name in results.predictions]
    if not working:
        reason = results.table["failure"].dropna().iloc[0]
        raise ShrinkwoodError("No model could be fitted. {reason}", reason=reason)
    if set(working) <= set(by_simplicity := registry.predictors()):
        working.sort(key=by_simplicity.index)
    recommendation = recommend(results, working)
    state = ComparisonState(
        **vars(problem),
        set_aside=set_aside,
        unit=unit,
        is_task_given=task is not None,
        cv_results=results,
        models=Refitted(working, results, fitters),
        recommended=recommendation.name,
        most_accurate=min(working, key=results.table["gap"].get),
        beats_baseline=recommendation.beats_baseline,
        only_ranks=recommendation.only_ranks,
    )
    return Comparison(results.table.loc[list(candidates)], plan, state)


def _refuse_hopeless(sample: Sample, set_aside: list[SetAside]) -> None:
    response = sample.design.response_name
    for term in sample.design.formula.random:
        raise ShrinkwoodError(
            "Only Mixed takes the random term {term}; OLS and GLM take cluster={group!r}. To"
            " compare models, leave the term out and give groups={group!r}, which adds a mixed"
            " model.",
            term=term,
            group=sample.design.formula.sources_of(term.group[0])[0],
        )
    if sample.design.formula.absorbed or sample.design.formula.instruments:
        raise ShrinkwoodError(
            "Only OLS and GLM take fixed effects or instruments after a bar, so no line-up can"
            " share this formula. Fit it with OLS or `shrinkwood fit`. To compare such a model,"
            " give compare a formula without the bar, and the model its own."
        )
    if not sample.design.formula.terms:
        why = "".join(f" {column.describe()}" for column in set_aside[:1])
        raise ShrinkwoodError("The formula has no predictor to compare models on.{why}", why=why)
    if sample.task == "survival":
        check_scorable(sample)
    if sample.classes is None:
        return
    counts = np.bincount(sample.y)
    if len(counts) > max(20, sample.n // 4) or (counts > 1).sum() < 2:
        raise ShrinkwoodError(
            "The response {response!r} has {count:,} classes in {n:,} rows, and {rarest!s} has"
            " only {fewest}: too few rows per class to learn from some and test on others.",
            response=response,
            count=len(counts),
            n=sample.n,
            rarest=sample.classes[counts.argmin()],
            fewest=counts.min(),
        )
