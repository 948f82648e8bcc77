"""The plain results that checks read, and the finding that they return."""

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from shrinkwood.audit.screening import SetAside
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table

ROWS_EXAMINED = 5_000


class Finding(NamedTuple):
    """`terms` are names of the table's columns."""

    terms: list[str]
    message: str


class Classical(NamedTuple):
    """The plain linear model on the complete rows, or the reason why there is none."""

    model: Any = None
    sample: Any = None
    failure: str = ""
    is_skipped: bool = False

    def influence(self) -> pd.DataFrame:
        """Of each row. A finding and a figure both read it."""
        return self.sample.cached("influence", lambda: self.model.influence_sample(self.sample))


class Disparity(NamedTuple):
    """A `measure` is `high` in the group `above`, and `low` in the group `below`."""

    measure: str
    above: str
    below: str
    high: float
    low: float


class Shortfall(NamedTuple):
    """A linear model, the flexible one that clearly beats it, and the columns that bend."""

    linear: str
    flexible: str
    curved: list[str]


@dataclass(frozen=True, eq=False)
class Analysis:
    """What any analysis has. `new` holds the rows that are to be predicted, if any."""

    table: Table
    sample: Sample
    set_aside: list[SetAside]
    new: Any
    classical: Classical = field(default_factory=Classical, kw_only=True)

    @property
    def response_columns(self) -> list[str]:
        response = self.sample.design.formula.response
        return response.columns() if response else []

    @cached_property
    def used(self) -> pd.DataFrame:
        """The analysed rows of the response's and the predictors' columns, as they were read."""
        names = list(dict.fromkeys([*self.response_columns, *self.sample.design.schema.sources()]))
        positions = [self.table.position(name) for name in names]
        return self.table.frame.iloc[self.sample.rows, positions].set_axis(names, axis=1)

    def numbers(self, among: Collection[str]) -> pd.DataFrame:
        numbers = self.used.select_dtypes("number", exclude="timedelta")
        return numbers.loc[:, numbers.columns.isin(among)]


@dataclass(frozen=True, eq=False)
class Clustering(Analysis):
    has_clusters: bool
    silhouette: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Results(Analysis):
    """Of a comparison of models.

    Attributes:
        scores: its table, with a row for the baseline.
        measure: the column that ranks the models; raised to `power`, it is a mean loss.
        featured: the recommended model and the plain linear one, if that was fitted.
        penalized: the recommended model's fit, if it is a classifier with a penalty path.
        lasso: the lasso of the first fold, if there is one.
        skipped: sentences on what was left out because of the table's shape.
        disparities: the clear gaps between the groups of the column `by`.
    """

    scores: pd.DataFrame
    measure: str
    power: int
    beats_baseline: bool
    featured: list[str]
    penalized: Any
    lasso: Any
    shortfall: Shortfall | None
    skipped: list[str]
    by: str | None
    disparities: list[Disparity]
    is_task_given: bool
    seed: int
    n_jobs: int | None
