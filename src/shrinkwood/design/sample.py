"""Coded rows with their design: what every estimator fits and predicts from."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.design.columns import Columns
from shrinkwood.design.design import Design
from shrinkwood.design.new_levels import NewLevels
from shrinkwood.design.response.kinds import Classes, Response, Task, baseline_index
from shrinkwood.design.roles import NO_ROLES, Roles
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.errors import ShrinkwoodError

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Sample:
    """Arrays hold one entry per row used, and are never written to.

    Attributes:
        rows: each row's position in the user's table, which has `n_table` rows.
        positions: its position among the `n_complete` rows that a listed fold numbers.
        counts: `sample_weight` or a resample's counts, all positive: the row stands that often.
        periods: each row's time, for the errors. It stays when a tool drops the role `time`.
        treatment_labels: of a treatment with arms, the baseline and then the others.
        mean_weight: of the whole table's prior weights, where this is one partition of it.
        survey: the design of the whole table, with the rows that are not used.
        dropped: for each column, how many rows it made incomplete.
        new_levels: of new rows, the levels that the fit never saw among the complete ones.
        has_new_level: a flag for each row of the user's table; None if no row has one.
    """

    design: Design
    columns: Columns
    rows: np.ndarray
    positions: np.ndarray
    n_table: int
    n_complete: int
    index: pd.Index | None = None
    response: Response = field(default_factory=Response)
    roles: Roles = NO_ROLES
    counts: np.ndarray | None = None
    periods: np.ndarray | None = None
    treatment_labels: list[str] | None = None
    mean_weight: float | None = None
    survey: SurveyDesign | None = None
    dropped: dict[str, int] = field(default_factory=dict)
    new_levels: NewLevels = field(default_factory=NewLevels)
    has_new_level: np.ndarray | None = None
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def n(self) -> int:
        return len(self.rows)

    @property
    def n_dropped(self) -> int:
        return self.n_table - self.n_complete

    @property
    def y(self) -> np.ndarray:
        return self.response.y

    @property
    def task(self) -> Task:
        return self.response.task

    @property
    def classes(self) -> np.ndarray | None:
        return self.response.classes

    @property
    def prior_weights(self) -> np.ndarray | None:
        """The `weights` column, times any trials."""
        given, intrinsic = self.roles.weights, self.response.intrinsic_weights
        return given if intrinsic is None else intrinsic if given is None else given * intrinsic

    @property
    def row_weights(self) -> np.ndarray | None:
        """Counts times prior weights, as given: rescaled, they would change a deviance."""
        if self.prior_weights is None or self.counts is None:
            return self.counts if self.prior_weights is None else self.prior_weights
        return self.prior_weights * self.counts

    @property
    def groups(self) -> np.ndarray | None:
        return self.roles.groups

    @property
    def cluster(self) -> np.ndarray | None:
        """One code per row. Whatever honours several ways of clustering reads `clusters`."""
        if self.roles.cluster is not None and self.roles.cluster.ndim > 1:
            raise ShrinkwoodError(
                "Only the standard errors of OLS and GLM can cluster in several ways. Here, give"
                " cluster one column."
            )
        return self.roles.cluster

    @property
    def clusters(self) -> np.ndarray | None:
        """A column of codes for each way of clustering."""
        codes = self.roles.cluster
        return codes[:, None] if codes is not None and codes.ndim == 1 else codes

    @property
    def absorbed(self) -> tuple[np.ndarray, ...]:
        """The codes of each of `design.absorbed`."""
        return self.columns.absorbed

    @property
    def cox_strata(self) -> np.ndarray | None:
        """Each row's position in `design.stratum_labels`, or -1; None without `strata()`."""
        if not (names := self.design.formula.strata):
            return None
        shape = [len(self.design.schema.levels[name]) for name in names]
        codes = [self.columns.codes[name] for name in names]
        return np.where(np.min(codes, axis=0) < 0, -1, np.ravel_multi_index(codes, shape, "clip"))

    @property
    def time(self) -> np.ndarray | None:
        return self.roles.time

    @property
    def treatment(self) -> np.ndarray | None:
        return self.roles.treatment

    @property
    def n_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def baseline(self) -> int:
        """The position in `classes` of the class that the others are measured against."""
        return 0 if self.classes is None else baseline_index(self.classes, self.response.baseline)

    @property
    def positive(self) -> int:
        """Of two classes, the position of the one that is not the baseline."""
        return 1 - self.baseline

    @property
    def stratify_by(self) -> np.ndarray | None:
        """Codes whose shares each fold should keep: classes, or events."""
        return self.response.stratify_by

    @property
    def labels(self) -> pd.Index:
        """The user's index of these rows, for per-row results."""
        return pd.Index(self.rows) if self.index is None else self.index[self.rows]

    @property
    def weights(self) -> np.ndarray | None:
        """Loss weights: counts times prior weights of mean 1. None if every row weighs 1."""
        if self.prior_weights is None:
            return self.counts
        relative = self.prior_weights / (
            self.mean_weight or np.average(self.prior_weights, weights=self.counts)
        )
        return relative if self.counts is None else relative * self.counts

    @property
    def weights_or_ones(self) -> np.ndarray:
        return np.ones(self.n) if (weights := self.weights) is None else weights

    @property
    def n_repeated(self) -> float:
        """The rows, each as often as it stands."""
        return float(self.n if self.counts is None else self.counts.sum())

    def total_weight(self, rows: np.ndarray | slice = slice(None)) -> float:
        weights = self.weights
        return float(len(self.rows[rows]) if weights is None else weights[rows].sum())

    @property
    def offset(self) -> np.ndarray | None:
        return self.cached("offset", lambda: self.design.offset(self.columns))

    def cached(self, key: Hashable, make: Callable[[], T]) -> T:
        """Work on these rows that several models can share, such as a matrix or its coding."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    def matrix(self) -> Any:
        """Dense (in either memory order) or CSR, with the columns `design.names`."""
        return self.cached("matrix", lambda: self.design.matrix(self.columns))

    def dense(self) -> np.ndarray:
        """`matrix` for methods that cannot work on a sparse one; refused if it is too large."""
        if isinstance(self._cache.get("matrix"), np.ndarray):
            return self._cache["matrix"]
        return self.cached("dense", lambda: self.design.matrix(self.columns, dense=True))

    def instrument_matrix(self) -> np.ndarray:
        """Dense, with the columns `design.instruments.names`."""
        design, columns = self.design.instruments, self.columns.instruments
        if design is None or columns is None:
            raise ShrinkwoodError("These rows have no instruments. Pass a table that holds them.")
        return self.cached("instruments", lambda: design.matrix(columns, dense=True))

    def features(self) -> Any:
        """For trees: dense or CSR, with the columns `design.feature_list()`."""
        return self.cached("features", lambda: self.design.features(self.columns))

    def take(self, rows: np.ndarray | slice) -> "Sample":
        """The rows at these positions, under the same design."""
        return replace(
            self,
            columns=self.columns.take(rows),
            rows=self.rows[rows],
            positions=self.positions[rows],
            response=self.response.take(rows),
            roles=self.roles.take(rows),
            counts=None if self.counts is None else self.counts[rows],
            periods=None if self.periods is None else self.periods[rows],
        )

    def with_response(self, response: Response) -> "Sample":
        return self if response is self.response else replace(self, response=response)

    def with_classes(self, classes: np.ndarray | None, y: np.ndarray | None = None) -> "Sample":
        """With other classes, in which `y` gives each row's position; new rows have no `y`."""
        if classes is None:
            return self
        return self.with_response(
            Classes(self.y if y is None else y, classes, self.design.baseline)
        )

    def with_roles(self, **roles: np.ndarray | None) -> "Sample":
        return replace(self, roles=replace(self.roles, **roles))

    def with_design(self, design: Design) -> "Sample":
        return self if design is self.design else replace(self, design=design)

    def without_smooths(self) -> "Sample":
        """These rows with x in the place of each s(x)."""
        if not self.design.formula.smooths:
            return self
        formula = self.design.formula.without_smooths()
        return self.with_design(replace(self.design, formula=formula).laid_out())

    def relearned(self) -> "Sample":
        """These rows under a design that learned from them alone; the levels stay shared."""
        rows = self
        if self.survey is not None and self.roles.weights is not None:
            rows = self.with_roles(weights=self.survey.relative_weights(self.rows))
        if not self.design.learns:
            return rows
        return rows.with_design(self.design.learned(self.columns, self.counts))

    def split(self, train: np.ndarray, test: np.ndarray) -> tuple["Sample", "Sample"]:
        """Training and held-out rows, both under what the training rows alone teach."""
        training = self.take(train).relearned()
        return training, self.take(test).with_design(training.design)

    def repeated(self, times: np.ndarray) -> "Sample":
        """A resample under the same design: each row stands `times[row]` times in all."""
        drawn = np.flatnonzero(times)
        return replace(self.take(drawn), counts=times[drawn].astype(np.float64))

    def with_columns_from(self, donor: "Sample", sources: Collection[str]) -> "Sample":
        """These rows, with some columns of the table taken from as many rows of `donor`."""
        schema, original, donated = self.design.schema, self.columns, donor.columns
        sources = set(sources)
        sources |= {name for name, lag in schema.lags.items() if sources & set(lag.columns())}
        taken = np.array([name in sources for name in schema.numbers], bool)
        numbers = original.numbers
        if taken.any() and sparse.issparse(numbers):
            numbers = sparse.csr_array(numbers * ~taken + donated.numbers * taken)
            numbers.eliminate_zeros()
        elif taken.any():
            numbers = numbers.copy(order="K")
            numbers[:, taken] = donated.numbers[:, taken]
        origins = {
            name: donated if sources & set(factor.columns()) else original
            for name, factor in schema.factors.items()
        }
        codes = {name: origin.codes[name] for name, origin in origins.items()}
        unknown = {name: o.unknown[name] for name, o in origins.items() if name in o.unknown}
        documents = {
            name: (donated if sources & set(text.columns()) else original).documents[name]
            for name, text in schema.texts.items()
        }
        absorbed = tuple(
            (donated if sources & set(fixed.columns()) else original).absorbed[k]
            for k, fixed in enumerate(schema.absorbed)
        )
        columns = Columns(numbers, codes, documents, unknown, absorbed, original.instruments)
        return replace(self, columns=columns)

    def with_classes_present(self) -> "Sample":
        """Without the classes that a fold or a resample lacks."""
        return self.with_response(self.response.as_fitted(self.design.response_name))

    def check_response_varies(self) -> None:
        self.response.check_varies(self.design.response_name)

    def expand_to_table(self, values: np.ndarray) -> np.ndarray:
        """Results of these rows, among all rows of the user's table; the others are missing."""
        if self.n == self.n_table:
            return values
        shape, is_number = (self.n_table, *values.shape[1:]), values.dtype.kind in "iuf"
        expanded = np.full(shape, np.nan) if is_number else np.full(shape, None, object)
        expanded[self.rows] = values
        return expanded

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_cache": {}}


def bare_sample(design: Design, columns: Columns) -> Sample:
    """Made-up rows, which have no response and no roles."""
    rows = np.arange(columns.n)
    return Sample(design, columns, rows, rows, columns.n, columns.n)
