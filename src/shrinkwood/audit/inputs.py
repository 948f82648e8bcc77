"""The plain results that checks read, and the finding that they return."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from shrinkwood.audit.screening import SetAside
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table
from shrinkwood.design.sample import Sample

ROWS_EXAMINED = 5_000


class Finding(NamedTuple):
    """`terms` are names of the table's columns."""

    terms: list[str]
    message: str


class Classical(NamedTuple):
    """The plain linear model on the complete rows, or the reason why there is none.

    `imputation` is the plan by which the table keeps the other rows, if they are many.
    """

    model: Any = None
    sample: Any = None
    failure: str = ""
    is_skipped: bool = False
    imputation: Any = None

    def influence(self) -> pd.DataFrame:
        """Of each row. A finding and a figure both read it."""
        return self.sample.cached(
            "influence", lambda: self.model.protocol.influence_sample(self.sample)
        )

    def significant_columns(self) -> set[str]:
        """Those with a p-value under 2.5%, divided by the number of tests (Bonferroni)."""
        if self.model is None or self.model.separated_:
            return set()
        p_values = self.model.coef_table()["p_value"].dropna()
        p_values = p_values[p_values.index.get_level_values(-1) != "Intercept"]
        clear = p_values.index[p_values * len(p_values) < 0.025]
        return set(columns_behind(self.model.design_, clear.get_level_values(-1)))

    def shows_association(self) -> bool:
        """The test of all terms is too liberal on few rows, so it is held to 0.1%."""
        if self.model is None or self.model.separated_:
            return False
        stats = self.model.fit_stats()
        overall = stats.get("f_p_value", stats.get("chi2_p_value", 1))
        return bool(overall < 0.001 or self.significant_columns())


def columns_behind(design: Design, terms: Iterable[str]) -> list[str]:
    """The table's columns behind these terms, or behind these columns of the design."""
    by_term = design.term_sources()
    sources = dict(zip(design.term_names, by_term, strict=True))
    sources |= {name: by_term[t] for name, t in zip(design.names, design.term_of, strict=True)}
    return list(dict.fromkeys(column for term in terms for column in sources.get(term, [])))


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
        only_ranks: the recommended model beats the baseline by its AUC or concordance alone.
        losses: its weighted held-out losses, by position in the sample.
        plain: the plain linear model, as far as its separation and aliasing hold on all the rows.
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
    only_ranks: bool
    losses: pd.Series
    plain: Any
    featured: list[str]
    penalized: Any
    lasso: Any
    shortfall: Shortfall | None
    skipped: list[str]
    by: list[str]
    disparities: list[Disparity]
    is_task_given: bool
    seed: int
    n_jobs: int | None
