"""What a summary or a paper's table shows of one fit, as plain data."""

from dataclasses import dataclass

import pandas as pd

from shrinkwood.design.design import Design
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
    """

    method: str
    estimates: Estimates
    statistics: pd.Series
    design: Design
    ratio_name: str | None = None
    weights: object = None
    cutpoints: Estimates | None = None
