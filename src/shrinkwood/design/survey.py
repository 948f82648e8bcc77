"""How a table's rows were sampled, as the user states it."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.frames.table import label
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number, listed
from shrinkwood.runtime.records import saved

METHODS = ("jackknife", "brr", "fay", "bootstrap", "sdr")


@saved("Survey")
@dataclass(frozen=True, kw_only=True, repr=False)
class Survey:
    """A sampling design, to give as `survey=`. Errors are then those of R's survey package.

    Give the whole table to `fit`: rows that are incomplete or outside `domain` still count in
    the design.

    Args:
        weights: the column of how many people each row stands for. Without it, `fpc` sets them.
        strata: the column of the strata. One with a single unit is centred on the grand mean.
        psu: the column of the primary sampling units, which may be numbered anew in each stratum.
            Without it, each row is a unit.
        fpc: the column of the number of primary units in each stratum's population, or of the
            share of them that was sampled.
        replicates: in the place of those three, the columns of replicate weights: a list, or a
            pattern such as "wt[0-9]+" or "wt*".
        scale: what multiplies the replicates' squared deviations: "jackknife", "brr", "fay",
            "bootstrap", "sdr" (successive differences), a number, or a number for each. None
            recognises the first three, if the weights were not adjusted afterwards.
        rho: Fay's coefficient, such as 0.5.
        domain: the rows to study: a true/false column, or a condition such as "age >= 18".

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("wage")
    >>> survey = sw.Survey(strata="year", domain="age >= 30")
    >>> sw.OLS("wage ~ age", survey=survey).fit(data).errors_used
    'survey'
    """

    weights: str | None = None
    strata: str | None = None
    psu: str | None = None
    fpc: str | None = None
    replicates: str | Sequence[str] | None = None
    scale: str | float | Sequence[float] | None = None
    rho: float | None = None
    domain: str | None = None

    def __post_init__(self) -> None:
        for name in ("replicates", "scale"):  # as tuples, which compare, hash and are saved
            if isinstance(value := getattr(self, name), list | np.ndarray | pd.Index | pd.Series):
                object.__setattr__(self, name, tuple(np.asarray(value).tolist()))
        if isinstance(self.scale, str):
            object.__setattr__(self, "scale", self.scale.lower())
        for name in ("weights", "strata", "psu", "fpc"):
            if not isinstance(getattr(self, name), str | None):
                raise ShrinkwoodError(
                    "In a Survey, {name} is the name of one column of the table.", name=name
                )
        if not isinstance(self.domain, str | None):
            raise ShrinkwoodError(
                "In a Survey, domain is the name of a true/false column, or a condition between"
                " quotes such as 'age >= 18'."
            )
        self._check_replicates()

    def _check_replicates(self) -> None:
        if self.replicates is None:
            if self.scale is not None or self.rho is not None:
                raise ShrinkwoodError("scale and rho describe replicate weights. Give replicates.")
            return
        if self.weights is None or self.strata or self.psu or self.fpc:
            raise ShrinkwoodError(
                "Replicate weights go with weights, and take the place of strata, psu and fpc."
                " Write Survey(weights=..., replicates=...)."
            )
        if not isinstance(self.replicates, str | tuple):
            raise ShrinkwoodError("replicates is a list of columns, or a pattern such as 'wt*'.")
        if isinstance(self.scale, str):
            check_choice("scale", self.scale, METHODS)
        elif self.scale is not None:
            for value in self.scale if isinstance(self.scale, tuple) else [self.scale]:
                check_number("scale", value)
        check_number("rho", self.rho, 0, 1, strict=True, optional=True)
        if self.rho is not None and self.scale not in (None, "fay"):
            raise ShrinkwoodError("rho is Fay's coefficient, so it goes with scale='fay'.")

    def __repr__(self) -> str:
        settings = ((field.name, getattr(self, field.name)) for field in fields(self))
        return f"Survey({', '.join(f'{k}={v!r}' for k, v in settings if v is not None)})"


def check_survey(survey: Any) -> None:
    if not isinstance(survey, Survey | None):
        raise ShrinkwoodError(
            "survey takes a design, as in survey=Survey(weights='w', strata='s', psu='u')."
        )


def design_columns(survey: Survey) -> list[str]:
    """Those that describe the sampling alone. A pattern of replicates names none until `matched`,
    and a condition reads columns that may also be predictors."""
    replicates = survey.replicates if isinstance(survey.replicates, tuple) else ()
    names = [survey.weights, survey.strata, survey.psu, survey.fpc, *replicates]
    return list(dict.fromkeys(label(name) for name in names if name is not None))


def domain_condition(domain: str, columns: Collection[str]) -> Expression:
    """A column's name needs no backticks here."""
    if label(domain) in columns:
        return Expression("column", label(domain), value=label(domain))
    condition = response_of(f"I({domain}) ~ 1")
    assert condition is not None
    return condition.arguments[0]


def columns_set_aside(survey: Survey | None, columns: Collection[str]) -> list[str]:
    """Those of a table's `columns` that a formula's dot leaves out."""
    check_survey(survey)
    if survey is None:
        return []
    return [*design_columns(matched(survey, columns)), *{label(survey.domain)} & {*columns}]


def matched(survey: Survey, columns: Collection[str]) -> Survey:
    """With the list of the `columns` that its pattern of replicates stands for."""
    if not isinstance(pattern := survey.replicates, str):
        return survey
    candidates = [name for name in columns if name != label(survey.weights)]
    # As a regular expression, then with * for any text, then as the start of numbered names.
    escaped = re.escape(pattern)
    for expression in (pattern, escaped.replace(r"\*", ".*"), escaped + r"\d+"):
        try:
            names = tuple(filter(re.compile(expression).fullmatch, candidates))
        except re.error:
            continue
        if len(names) > 1:
            return replace(survey, replicates=names)
    raise ShrinkwoodError(
        "replicates={pattern!r} must match two columns or more, but the table has {columns}.",
        pattern=pattern,
        columns=listed(columns),
    )


def survey_within(survey: Survey, columns: Collection[str]) -> Survey:
    """What new rows with these `columns` show of it: whom they stand for, and their units."""

    def kept(name: str | None) -> str | None:
        return name if name is not None and label(name) in columns else None

    domain = None
    with suppress(ShrinkwoodError):  # the name of a column that is not there need not parse
        if survey.domain and {*domain_condition(survey.domain, columns).columns()} <= {*columns}:
            domain = survey.domain
    strata, psu = kept(survey.strata), kept(survey.psu)
    sets_weights = survey.weights is None and (strata, psu) == (survey.strata, survey.psu)
    fpc = kept(survey.fpc) if sets_weights else None
    return Survey(weights=kept(survey.weights), strata=strata, psu=psu, fpc=fpc, domain=domain)
