"""A `Survey` read from a table: its weights, units and strata, counted over all the rows."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from shrinkwood.design.formula.comparisons import check_compared
from shrinkwood.design.formula.transforms import evaluate
from shrinkwood.design.frames.table import Factor, Table, as_factor, label
from shrinkwood.design.frames.vectors import as_floats
from shrinkwood.design.replicate_weights import Replicates
from shrinkwood.design.survey import Survey, domain_condition, matched
from shrinkwood.errors import ShrinkwoodError


@dataclass(frozen=True, eq=False, kw_only=True)
class SurveyDesign:
    """Its rows are those of the user's table, among which `Sample.rows` gives a sample's places.

    Attributes:
        weights: by row; 0 outside the domain.
        units: each row's primary unit, numbered from 0 across the strata.
        stratum_of: each unit's position in `stratum_labels`.
        sampled_shares: by stratum, the share of its units that was drawn; 0 if it is not known.
    """

    survey: Survey
    weights: np.ndarray
    units: np.ndarray
    stratum_of: np.ndarray
    stratum_labels: list[str]
    sampled_shares: np.ndarray
    replicates: Replicates | None = None

    @classmethod
    def of(cls, survey: Survey, table: Table) -> "SurveyDesign":
        survey, n = matched(survey, table.names), len(table.frame)
        strata, labels = _levels(survey.strata, table) or (np.zeros(n, np.intp), [""])
        units = np.arange(n)
        if psu := _levels(survey.psu, table):
            units = pd.factorize(strata * len(psu.levels) + psu.codes)[0]
        stratum_of = np.empty(units.max() + 1, np.intp)
        stratum_of[units] = strata
        shares = np.zeros(len(labels))
        if survey.fpc is not None:
            shares = _sampled_shares(survey.fpc, table, Factor(strata, labels), stratum_of)
        if survey.weights is not None:
            weights = _non_negative(survey.weights, table)
        else:
            weights = 1 / np.where(shares > 0, shares, 1.0)[strata]
        in_domain = True if survey.domain is None else _in_domain(survey.domain, table)
        replicates = None
        if survey.replicates is not None:
            columns = [_non_negative(name, table) for name in survey.replicates]
            replicates = Replicates.of(survey, weights, columns, weights * in_domain > 0)
        return cls(
            survey=survey,
            weights=weights * in_domain,
            units=units,
            stratum_of=stratum_of,
            stratum_labels=labels,
            sampled_shares=shares,
            replicates=replicates,
        )

    def relative_weights(self, rows: np.ndarray) -> np.ndarray:
        """Of mean 1 over these rows, so that a residual variance is that of one person."""
        weights = self.weights[rows]
        return weights / weights.mean() if len(weights) else weights

    def with_domain(self, table: Table) -> Table:
        """The domain as a column that bears its name, so that no change to the others moves it."""
        domain = self.survey.domain
        return table.with_columns({} if domain is None else {label(domain): self.weights > 0})

    def roles_of(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """So that whatever knows nothing of surveys weighs these rows, and keeps units whole."""
        roles = {"weights": self.relative_weights(rows)}
        if self.survey.psu is not None:
            roles["groups"] = roles["cluster"] = pd.factorize(self.units[rows])[0]
        return roles


def _complete(name: str, table: Table) -> pd.Series:
    values = table.series(label(name))
    if count := int(values.isna().sum()):
        raise ShrinkwoodError(
            "The survey's column {name!r} is missing in {count:,} rows, such as row {row:,}. Every"
            " row counts in the design: fill these in, with a weight of 0 for a row that stands"
            " for nobody, or remove them if they are no part of the sample.",
            name=name,
            count=count,
            row=table.row_numbers(values.isna().argmax()),
        )
    return values


def _levels(name: str | None, table: Table) -> Factor | None:
    """Only those that some row has."""
    if name is None:
        return None
    codes, levels = as_factor(_complete(name, table))
    present, codes = np.unique(codes, return_inverse=True)
    return Factor(codes, [levels[code] for code in present])


def _non_negative(name: str, table: Table) -> np.ndarray:
    _complete(name, table)
    values = as_floats(table.numbers([label(name)])[:, 0], name)
    if values.min() < 0:
        raise ShrinkwoodError(
            "The survey's column {name!r} cannot be negative, but row {row:,} holds {value:g}.",
            name=name,
            row=table.row_numbers(values.argmin()),
            value=values.min(),
        )
    return values


def _sampled_shares(name: str, table: Table, strata: Factor, stratum_of: np.ndarray) -> np.ndarray:
    """As in R, the column holds shares if none of its values is above 1."""
    values, n_units = _non_negative(name, table), np.bincount(stratum_of)
    by_stratum = np.empty(len(n_units))
    by_stratum[strata.codes] = values
    if not np.allclose(by_stratum[strata.codes], values, 1e-6, 0):
        raise ShrinkwoodError(
            "fpc is the number of primary units in a stratum's population, so {name!r} cannot vary"
            " within a stratum. Check fpc and strata.",
            name=name,
        )
    if values.max() <= 1:
        return by_stratum
    if (by_stratum < n_units).any():
        worst = np.argmin(by_stratum - n_units)
        raise ShrinkwoodError(
            "The correction {name!r} gives a population of {size:g}{where}, below the sample's"
            " {count:,} primary units. Give fpc the size of the population, and psu the units that"
            " it counts.",
            name=name,
            size=by_stratum[worst],
            where=f" ({strata.levels[worst]})" if len(n_units) > 1 else "",
            count=n_units[worst],
        )
    return n_units / by_stratum


def _in_domain(domain: str, table: Table) -> np.ndarray:
    """As in R's subset, a row for which the condition is missing lies outside."""
    condition = domain_condition(domain, table.names)
    check_compared(condition.walk(), table)
    is_text = condition.operation == "column" and table.kind(condition.value) == "factor"
    values = None if is_text or condition.gives_labels else evaluate(condition, table.values, {})
    if values is None or not np.isin(np.nan_to_num(values), (0, 1)).all():
        raise ShrinkwoodError(
            "domain={domain!r} is not true or false for each row. Write a condition, such as"
            ' "age >= 18" or "sex == \'F\'".',
            domain=domain,
        )
    if not np.any(values == 1):
        raise ShrinkwoodError("No row is in the domain {domain!r}.", domain=domain)
    return values == 1
