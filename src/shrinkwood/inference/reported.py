"""What a summary or a paper's table shows of one fit, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.wording import Coefficient
from shrinkwood.inference.estimates import Estimates


@dataclass(frozen=True, eq=False, kw_only=True)
class ReportedFit:
    """It is made when it is shown, so `method` is in the current language.

    Attributes:
        method: a short name, such as "2SLS".
        statistics: as `fit_stats` gives them.
        ratio_name: what the exponential of an estimate is, where it is anything.
        weights: the setting, which is a column's name or its values.
        cutpoints: those of an ordered logit.
        coefficients: by name, what each estimate multiplies, if not a column of `design`.
        variances: by its row's title, each figure that goes under the coefficients, such as a
            random effect's standard deviation.
        details: by its row's title, each count or text that goes under the number of rows.
    """

    method: str
    estimates: Estimates
    statistics: pd.Series
    design: Design
    ratio_name: str | None = None
    weights: object = None
    cutpoints: Estimates | None = None
    coefficients: Mapping[str, Coefficient] | None = None
    variances: Mapping[str, float] = field(default_factory=dict)
    details: Mapping[str, float | str] = field(default_factory=dict)


@runtime_checkable
class Reportable(Protocol):
    """A column of `regression_table`: a model's protocol, or a result that is no model."""

    def reported(self) -> ReportedFit: ...


@runtime_checkable
class Tabulated(Protocol):
    """A result that holds a table of estimates, as a bootstrap does."""

    @property
    def table(self) -> pd.DataFrame: ...
