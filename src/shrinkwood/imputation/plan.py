"""The imputation that the reports and the command line choose for the models at hand."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import Table
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.imputation.variables import absorbed_columns, columns_needed

if TYPE_CHECKING:
    from shrinkwood.imputation.pooled import Pooled

_TOLERATED_LOSS = 0.1
_TABLES = (20_000, 20), (100_000, 10), (float("inf"), 5)  # up to so many rows, so many tables
_ITERATIONS = 5


class ImputationPlan(NamedTuple):
    """The `settings` of `impute`, which fill `columns` and so keep `n_rows` rows."""

    settings: dict[str, Any]
    columns: list[str]
    n_rows: int

    def fit(self, model: Supervised, table: Table, n_jobs: int | None) -> "Pooled":
        from shrinkwood.imputation.multiple import impute  # most reports never need it

        return impute(table.frame, **self.settings, n_jobs=n_jobs).fit(model)


def settings_for(models: Sequence[Supervised], table: Table) -> dict[str, Any]:
    """Those of `impute` by which the models' columns take part, with the roles that they share."""
    roles = models[0].protocol.named_roles()
    terms = [*map(quoted, roles.only("weights", "treatment", "instrument").columns())]
    if (survey := roles.survey) is not None:
        terms += [quoted(survey.weights)] if survey.weights else []
        terms += [f"C({quoted(survey.strata)})"] if survey.strata else []
    formulas = [str(model.formula) for model in models] + ["~ " + " + ".join(terms)] * bool(terms)
    return {
        "formula": formulas if len(formulas) > 1 else formulas[0],
        "cluster": next(iter(roles.only("cluster").columns(table)), None),
    }


def plan_for(model: Supervised, table: Table, seed: int) -> ImputationPlan | None:
    """None unless gaps in the predictors would lose over a tenth of the rows that have a response.

    Nor is there one under lags, of which the equations know nothing.
    """
    gaps, formula = table.frame.isna().set_axis(table.names, axis=1), str(model.formula)
    if not gaps.any(axis=None):
        return None
    terms = read_formula(formula, table.names)
    never_filled = [
        *(terms.response.columns() if terms.response else ()),
        *model.protocol.named_roles().columns(table),
        *absorbed_columns(formula, table),
    ]
    required = [name for name in dict.fromkeys(never_filled) if gaps[name].any()]
    gaps = gaps.loc[
        ~gaps[required].any(axis=1), list(dict.fromkeys(columns_needed(formula, table)))
    ]
    if terms.lags() or not gaps.any(axis=1).mean() > _TOLERATED_LOSS:
        return None
    m = next(m for most, m in _TABLES if len(gaps) <= most)
    settings = {"m": m, "iterations": _ITERATIONS} | settings_for([model], table)
    settings |= {"required": required or None, "random_state": seed}
    return ImputationPlan(settings, list(gaps.columns[gaps.any()]), len(gaps))
