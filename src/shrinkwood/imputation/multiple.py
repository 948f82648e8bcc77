"""`impute`, and the filled tables that it returns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.complete_rows import NoRowsError
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import Table, as_frame, as_table, label
from shrinkwood.design.roles import Roles
from shrinkwood.design.survey import columns_set_aside
from shrinkwood.errors import ShrinkwoodError, check_integer, listed
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.imputation.chain import run_chain
from shrinkwood.imputation.pooled import Pooled
from shrinkwood.imputation.variables import ImputationModel, absorbed_columns
from shrinkwood.inference.model import HasMargins
from shrinkwood.inference.reported import Reportable
from shrinkwood.language import _, deferred, number, percent
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import PrintsSummary, Summary
from shrinkwood.runtime.parallel.threads import thread_map
from shrinkwood.runtime.progress import progress

_METHODS = {
    "matching": deferred("predictive mean matching"),
    "two classes": deferred("binary logit"),
    "ordered classes": deferred("adjacent-category logit"),
    "classes": deferred("multinomial logit"),
}
_IGNORES_CLUSTERS = deferred(
    "The gaps were filled without regard to the clusters of {column}, so the errors may be too"
    " small. Pass cluster={column!r} to impute."
)


@dataclass(frozen=True)
class _Settings:
    m: int
    iterations: int
    formulas: Sequence[str]
    cluster: str | None
    required: Sequence[str]
    seed: int
    n_jobs: int | None


def impute(
    data: Any,
    m: int = 20,
    iterations: int = 10,
    *,
    formula: str | Sequence[str] | None = None,
    cluster: str | None = None,
    required: str | Sequence[str] | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> "Imputations":
    """Fill a table's gaps `m` times by chained equations, so that estimates can be pooled.

    It assumes that values are missing at random: whether one is missing may depend on what is
    observed, but not on the value itself. Numbers are drawn by predictive mean matching, and
    classes from a logit. Every column takes part, the response too, but for identifiers and text.

    Args:
        iterations: the rounds of each chain.
        formula: one or several. Only their columns then take part, and are filled.
        cluster: a column of groups whose rows are alike, which get a random intercept. By default,
            the repeated units of an identifier, if there is one.
        required: columns, such as the response. Rows that lack one are left as they are.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> data.loc[::4, "lweight"] = None
    >>> pooled = sw.impute(data).fit(sw.OLS("lpsa ~ lcavol + lweight"))
    >>> pooled.coef_table()["estimate"].round(1)["lcavol"].item()
    0.7
    """
    check_integer("m", m, 2)
    check_integer("iterations", iterations, 1)
    if not (cluster is None or isinstance(cluster, str)):
        raise ShrinkwoodError("cluster must be the name of one column of the table.")
    frame = as_frame(data)
    frame = as_table(data).frame if frame is None else frame
    column = None if cluster is None else label(cluster)
    formulas, names = _as_list("formula", formula), [*map(label, _as_list("required", required))]
    settings = _Settings(m, iterations, formulas, column, names, as_seed(random_state), n_jobs)
    return Imputations(frame.copy(deep=False), settings)


def _as_list(name: str, texts: Any) -> list[str]:
    several = [] if texts is None else texts if isinstance(texts, list | tuple) else [texts]
    if not all(isinstance(text, str) for text in several):
        raise ShrinkwoodError("{name} must be a text, or a list of them.", name=name)
    return list(several)


class Imputations(PrintsSummary):
    """What `impute` returns.

    Attributes:
        data: the table with its gaps.
    """

    def __init__(self, data: pd.DataFrame, settings: _Settings) -> None:
        table = Table(data)
        self.data, self._table, self._settings = data, table, settings
        required = table.frame.iloc[:, [*map(table.position, settings.required)]]
        self._rows = np.flatnonzero(required.notna().all(axis=1))
        if not len(self._rows):
            raise NoRowsError(_("The table has no rows."))
        self._rows_used = Table(table.frame.iloc[self._rows])
        self._model = ImputationModel.of(self._rows_used, settings.formulas, settings.cluster)
        self._fills: list[dict[str, np.ndarray]] = [{}] * settings.m
        if self._model.incomplete:
            shared = self._model, settings.iterations, settings.seed
            with progress(_("Imputing")):
                self._fills = thread_map(
                    run_chain, range(settings.m), *shared, n_jobs=settings.n_jobs
                )

    @cached_property
    def tables(self) -> list[pd.DataFrame]:
        """The `m` filled tables, with the rows, columns and types of `data`."""
        return self._filled(())

    def _filled(self, except_for: Sequence[str]) -> list[pd.DataFrame]:
        tables = [self.data.copy(deep=False) for _fills in self._fills]
        for variable in self._model.incomplete:
            if variable.name not in except_for:
                position, rows = self._table.position(variable.name), np.arange(len(self.data))
                column = self.data.iloc[:, position]
                for table, fills in zip(tables, self._fills, strict=True):
                    donors = variable.rows_holding(fills[variable.name])
                    rows[self._rows[variable.gaps]] = self._rows[donors]
                    table.isetitem(position, column.take(rows).set_axis(column.index))
        return tables

    def fit(self, model: Supervised) -> Pooled:
        """Fit a copy of the model to each table, and pool the results.

        Derived terms, such as logarithms and interactions, are computed from the filled columns.
        Weights, clusters, a survey's design and fixed effects are taken as observed. If the formula
        has a column, fixed effects or a `Surv` that the imputation did not allow for, or the model
        a treatment, the gaps are first drawn again with them; the result's `tables` are those that
        were used.
        """
        formula, model = _checked_formula(model), clone(model)
        related = [formula, *_treatment_formulas(model.protocol.named_roles())]
        if not self._model.suits(related, self._rows_used):
            formulas = [*related, *(self._settings.formulas or ["~ ."])]
            return Imputations(self.data, replace(self._settings, formulas=formulas))._fit(model)
        return self._fit(model)

    def _fit(self, model: Supervised) -> Pooled:
        roles = model.protocol.named_roles()
        # A panel's treatment stays on once it starts, which draws for single rows ignore.
        treatment = None if roles.panel is None else roles.treatment
        structure = replace(roles, treatment=treatment, instrument=None).columns()
        structure += columns_set_aside(roles.survey, self._table.names)
        tables = self._filled([*structure, *absorbed_columns(str(model.formula), self._table)])
        models = []
        with progress(_("Fitting"), len(tables)) as advance:
            for table in tables:
                models.append(clone(model).fit(table))
                advance(1)
        clusters = roles.only("cluster").columns(self._table)
        is_ignored = self._model.incomplete and not any(map(self._model.has_levels_of, clusters))
        caveats = [Note(_IGNORES_CLUSTERS, column=name) for name in clusters[:1] if is_ignored]
        return Pooled(models, tables, self.data, caveats)

    def gaps(self) -> pd.DataFrame:
        """For each column that has gaps, `n_missing` and the `method` that filled them, if any."""
        methods = {
            variable.name: self._model.method(variable) for variable in self._model.incomplete
        }
        counts = pd.Series(
            self._rows_used.frame.isna().sum().to_numpy(),
            pd.Index(self._table.names, name="column"),
        )
        counts = counts[counts > 0]
        return pd.DataFrame({"n_missing": counts, "method": [*map(methods.get, counts.index)]})

    def summary(self) -> Summary:
        """What was filled and how, and what took no part."""
        model, gaps, n = self._model, self.gaps(), len(self._rows)
        heading = _(
            "{m} imputations of {n} rows, by {iterations} rounds of chained equations",
            m=self._settings.m,
            n=number(n),
            iterations=self._settings.iterations,
        )
        shown = {
            _("Missing"): gaps["n_missing"].map(number),
            _("Share"): (gaps["n_missing"] / n).map(percent),
            _("Filled by"): [
                _(_METHODS[m]) if m in _METHODS else _("not filled") for m in gaps["method"]
            ],
        }
        lines = [] if len(gaps) else [_("The table has no gap, so all its copies are the same.")]
        if unused := [name for name in self._table.names if name not in model.columns]:
            lines.append(_("These columns took no part: {names}.", names=listed(unused)))
        if model.cluster is not None:
            lines.append(_("The draws allow for the clusters of {name}.", name=model.cluster))
        if responses := [hazard.response for hazard in model.hazards]:
            lines.append(_("They use the cumulative hazard of {names}.", names=listed(responses)))
        lines.append(
            _(
                "This assumes that values are missing at random: whether one is missing may depend"
                " on the observed columns, but not on the value itself."
            )
        )
        return Summary(heading, [pd.DataFrame(shown), "\n".join(lines)])


def _treatment_formulas(roles: Roles) -> list[str]:
    """What a model of a treatment relates beside its formula. A panel has unit and time effects."""
    causes, effects = (
        " + ".join(map(quoted, roles.only(*names).columns()))
        for names in (["treatment", "instrument"], ["panel"])
    )
    return [f"~ {causes} | {effects}" if effects else f"~ {causes}"] if causes else []


def _checked_formula(model: object) -> str:
    if not isinstance(model, Supervised) or not (
        isinstance(model, HasMargins) or isinstance(model.protocol, Reportable)
    ):
        raise ShrinkwoodError(
            "Pooling takes a model with standard errors, such as OLS('y ~ x'), GLM, Cox or DML, and"
            " not a {name}. To predict from a table with gaps, use missing='impute'.",
            name=type(model).__name__,
        )
    if (formula := model.get_params()["formula"]) is None:
        raise ShrinkwoodError("Give the model a formula, such as OLS('y ~ x').")
    return str(formula)
