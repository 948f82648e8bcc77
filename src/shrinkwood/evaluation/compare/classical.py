"""The plain model of a comparison, on its complete rows, for the classical table."""

from typing import Any

import numpy as np

from shrinkwood.audit.inputs import Classical
from shrinkwood.design.complete_rows import NoRowsError
from shrinkwood.design.formula.syntax import named_columns, quoted
from shrinkwood.design.frames.table import Table
from shrinkwood.design.intake import training_sample
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.cross_validation.absorbing import absorbing_formula
from shrinkwood.evaluation.cross_validation.all_rows import classical_fitter
from shrinkwood.evaluation.cross_validation.candidates import ComparisonProblem
from shrinkwood.evaluation.cross_validation.limits import (
    factors_to_absorb,
    plain_fit_obstacle,
    why_skip_plain,
)
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.imputation.plan import plan_for
from shrinkwood.language import _, number

_HC3_UP_TO = 250  # Long and Ervin (2000): on fewer rows, HC1 rejects too often


def classical_fit(problem: ComparisonProblem, se: str | None, cluster: Any) -> Classical:
    """The fit, or why there is none. A wide table's factors of many levels are absorbed."""
    sample = problem.sample
    if obstacle := plain_fit_obstacle(sample):
        return Classical(failure=obstacle)
    factors = factors_to_absorb(sample) if len(sample.design.names) > SIZES.wide_columns else []
    if not factors and (reason := why_skip_plain(sample)):
        return Classical(failure=reason, is_skipped=True)
    time, survey = problem.roles.time if se == "hac" else None, problem.roles.survey
    model = problem.make_model(problem.plain_name, cluster=cluster, se=se, time=time, survey=survey)
    formula = _with_complete_rows(model.formula, problem.table, sample)
    model.formula = absorbing_formula(formula, sample, factors) if factors else formula
    roles = Roles(weights=problem.roles.weights, cluster=cluster, time=time, survey=survey)
    try:
        return _fit_to_complete_rows(model, problem, roles, se)
    except NoRowsError:
        return Classical(failure=_("No row is complete."))
    except ShrinkwoodError as error:
        return Classical(failure=str(error))


def _fit_to_complete_rows(
    model: Any, problem: ComparisonProblem, roles: Roles, se: str | None
) -> Classical:
    """With no stated errors, least squares takes HC1 or HC3 under weights or unequal variances."""
    table, rescales = problem.table, se != "classical"
    sample = training_sample(model.formula, table.frame, task=problem.sample.task, roles=roles)
    absorbs = bool(sample.design.formula.absorbed)
    if len(sample.design.names) + sample.design.intercept > sample.n:
        return Classical(failure=_("Too few rows are complete: {count}.", count=number(sample.n)))
    if absorbs and (reason := why_skip_plain(sample)):
        return Classical(failure=reason, is_skipped=True)
    if rescales and (given := sample.roles.weights) is not None:
        sample = sample.with_roles(weights=given / given.mean())  # so that no unit shows
    fit, sample = classical_fitter(model, sample, table, roles, rescales=rescales)
    fit()
    # Fixed effects choose their own errors.
    is_stated = se or roles.cluster or roles.survey or absorbs
    if (
        not is_stated
        and model.protocol.family_object.is_least_squares
        and (roles.weights is not None or model.protocol.unequal_variances(sample) < 0.05)
    ):
        model.set_params(se="hc3" if model.n_rows_ <= _HC3_UP_TO else "hc1")
        fit()
    return Classical(model, sample, imputation=plan_for(model, table, problem.seed))


def _with_complete_rows(formula: str, table: Table, sample: Sample) -> str:
    """The formula, less the terms whose gaps leave too few complete rows."""
    at_fault = set(_columns_at_fault(table, sample, named_columns(formula)))
    terms = sample.design.formula
    for term in terms.terms:
        if any(at_fault.intersection(terms.sources_of(variable)) for variable in term):
            formula += " - " + ":".join(v if v in terms.expressions else quoted(v) for v in term)
    return formula


def _columns_at_fault(table: Table, sample: Sample, named: set[str]) -> list[str]:
    """Mostly empty columns that only a dot brought in. Then, if too few rows are complete, the
    emptiest of the others, until half of the rows are."""
    design = sample.design
    n_coefficients = len(design.names) - len(design.indicators) + design.intercept
    gaps = {
        name: table.series(name).isna().to_numpy()[sample.rows] for name in design.schema.sources()
    }
    mostly_empty = [name for name in gaps if name not in named and gaps[name].mean() > 0.5]
    if len(mostly_empty) == len(gaps):
        mostly_empty = []
    gaps = {name: is_gap for name, is_gap in gaps.items() if name not in mostly_empty}
    n_gaps = sum(gaps.values(), np.zeros(sample.n, int))
    if (n_gaps == 0).sum() > n_coefficients:
        return mostly_empty
    at_fault = list(mostly_empty)
    for name in sorted(gaps, key=lambda name: -gaps[name].sum()):
        if (n_gaps == 0).sum() >= min(max(sample.n / 2, n_coefficients + 1), sample.n):
            return at_fault
        at_fault.append(name)
        n_gaps -= gaps[name]
    return mostly_empty
