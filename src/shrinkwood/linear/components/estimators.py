"""`PCR` and `PLS`: the number of components is tuned with the scaling inside the folds."""

from collections.abc import Callable, Iterator, Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Regressor
from shrinkwood.language import _, deferred
from shrinkwood.linear.components.directions import (
    Directions,
    Standardised,
    partial_least_squares,
    principal_directions,
)
from shrinkwood.linear.model import Linear
from shrinkwood.numerics.moments import Moments, complement, joint_moments, merged
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.folds import CV, Fold, as_partition, make_folds
from shrinkwood.resampling.tuning import RULES, choose, cv_curve
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas, thread_map

_MOST_TRIED = 100
_MOST_HELD_CELLS = 50_000_000  # of the folds' cross-products, all at once
_THREADED_FROM_CELLS = 50_000


class ComponentRegression(Linear, Regressor):
    """A subclass gives `_directions` and `_title`."""

    n_components: int | Sequence[int] | None = None
    cv: CV = 10
    rule: str = "min"
    standardize: bool = True
    weights: str | None = None
    groups: str | None = None
    missing: str = "drop"
    random_state: RandomState = 0
    n_jobs: int | None = -1

    n_components_: int = fitted()
    tuning_: pd.DataFrame | None = fitted()
    loadings_: pd.DataFrame = fitted()
    variance_: pd.DataFrame = fitted()
    _projection_: np.ndarray = fitted("columns, components")
    _mean_: np.ndarray = fitted("columns")

    _title: ClassVar[str]
    _directions: ClassVar[Callable[[Standardised, int], Directions]]
    _holding_out = deferred("Fit it again with n_components=None, or with a list to choose from.")
    _expected_failed_checks: ClassVar[dict[str, str]] = {}

    @property
    def _answers_new_levels(self) -> bool:
        return True

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return ("cv", "rule") if isinstance(self.n_components, Integral) else ()

    def _fit(self, sample: Sample) -> None:
        check_choice("rule", self.rule, RULES)
        check_choice("standardize", self.standardize, (True, False, np.True_, np.False_))
        if not sample.design.intercept:
            raise ShrinkwoodError(
                "Components are those of centred columns, so the model needs an intercept. Leave"
                " out the - 1."
            )
        if sample.n < 2:
            raise ShrinkwoodError("Components need at least two rows, but there is 1 sample.")
        counts = self._counts(sample)
        folds = make_folds(self.cv, sample, self._seed()) if len(counts) > 1 else []
        with single_blas:
            columns, training_of = self._standardised(sample, folds)
            directions = type(self)._directions(columns, int(counts[-1]))
            counts = self._within_rank(counts, columns, len(directions.slopes))
            self.tuning_, self.n_components_ = None, int(counts[0])
            if folds:
                self._tune(sample, folds, counts, training_of)
            self._keep(columns, directions)

    def _jobs_for(self, sample: Sample) -> int | None:
        return self.n_jobs if sample.n * len(sample.design.names) >= _THREADED_FROM_CELLS else 1

    def _counts(self, sample: Sample) -> np.ndarray:
        """The numbers of components to try, in rising order."""
        if self.n_components is None:
            return np.arange(min(len(sample.design.names), sample.n, _MOST_TRIED) + 1)
        given: Any = self.n_components
        counts = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
        for count in counts or [given]:
            check_integer("n_components", count, 0)
        if max(counts) > len(sample.design.names):
            raise _too_many(max(counts), len(sample.design.names))
        return np.unique(counts)

    def _within_rank(self, counts: np.ndarray, columns: Standardised, n_found: int) -> np.ndarray:
        if self.n_components is None:
            return counts[counts <= n_found]
        # Partial least squares may fit the response in full before the columns run out.
        if counts[-1] > n_found:
            rank = len(principal_directions(columns, int(counts[-1])).slopes)
            if counts[-1] > rank:
                raise _too_many(counts[-1], rank)
        return counts

    def _standardised(
        self, sample: Sample, folds: list[Fold]
    ) -> tuple[Standardised, Callable[[int], tuple[Standardised, Sample]]]:
        """All the rows; and for each fold, its training rows and its held-out ones."""

        def of_sample(rows: Sample, weights: np.ndarray) -> Standardised:
            matrix, y = rows.matrix(), _target(rows)
            if matrix.shape[1] > sample.n:
                return Standardised.of_rows(matrix, y, weights, self.standardize)
            return Standardised.of_moments(joint_moments(matrix, y, weights), self.standardize)

        def relearned(k: int) -> tuple[Standardised, Sample]:
            training, test = sample.split(*folds[k])
            return of_sample(training, sample.weights_or_ones[folds[k][0]]), test

        parts = _moments_by_fold(sample, folds, self._jobs_for(sample))
        if parts is None:
            return of_sample(sample, sample.weights_or_ones), relearned
        total = merged(parts)
        return Standardised.of_moments(total, self.standardize), lambda k: (
            Standardised.of_moments(complement(total, parts, k), self.standardize),
            sample.take(folds[k][1]),
        )

    def _tune(
        self,
        sample: Sample,
        folds: list[Fold],
        counts: np.ndarray,
        training_of: Callable[[int], tuple[Standardised, Sample]],
    ) -> None:
        def held_out_residuals(k: int) -> np.ndarray:
            columns, test = training_of(k)
            directions = type(self)._directions(columns, int(counts[-1]))
            slopes = directions.coefficients(columns, counts)
            intercepts = columns.mean_response - columns.mean @ slopes
            return _target(test)[:, None] - (test.matrix() @ slopes + intercepts)

        residuals = thread_map(held_out_residuals, range(len(folds)), n_jobs=self._jobs_for(sample))
        weights = [sample.weights_or_ones[test] for _train, test in folds]
        losses = [w @ fold**2 / w.sum() for w, fold in zip(weights, residuals, strict=True)]
        mean, error = cv_curve(np.array(losses), np.array([w.sum() for w in weights]))
        index = pd.Index(counts, name="n_components")
        self.tuning_ = pd.DataFrame({"cv_mean": mean, "cv_se": error}, index)
        best = choose(mean, error, self.rule)
        self.n_components_ = int(counts[best])
        rows = np.concatenate([test for _train, test in folds])
        self._hold_out(sample, sample.y[rows] - np.vstack(residuals)[:, best], rows)

    def _keep(self, columns: Standardised, directions: Directions) -> None:
        count = self.n_components_
        self.coef_ = directions.coefficients(columns, np.array([count]))[:, 0]
        self.intercept_ = float(columns.mean_response - columns.mean @ self.coef_)
        projection, loadings, squares, slopes = (part[..., :count] for part in directions)
        self._projection_, self._mean_ = projection * columns.scale[:, None], columns.mean
        index = pd.RangeIndex(1, len(slopes) + 1, name="component")
        self.loadings_ = pd.DataFrame(loadings, pd.Index(self.design_.names, name="term"), index)
        explained = {
            "predictors": np.cumsum(squares * np.sum(loadings**2, axis=0)) / columns.trace,
            "response": np.cumsum(squares * slopes**2) / (columns.total or 1.0),
        }
        self.variance_ = pd.DataFrame(explained, index)

    def coef_table(self) -> pd.DataFrame:
        """Each `estimate`, in the original units. P-values would ignore the shrinkage."""
        self._check_fitted()
        values = np.append(self.intercept_, self.coef_)
        return pd.DataFrame({"estimate": values}, self._term_index())

    def scores(self, X: Any) -> pd.DataFrame:
        """Each row's score on each component; missing where it has a gap or a new level."""
        sample = self.protocol.read_new(X)
        scores = sample.matrix() @ self._projection_ - self._mean_ @ self._projection_
        for is_unknown in sample.columns.unknown.values():
            scores[is_unknown] = np.nan
        return pd.DataFrame(sample.expand_to_table(scores), sample.index, self.variance_.index)

    def summary(self) -> Summary:
        """The components kept, the variance that they explain, and the coefficients."""
        self._check_fitted()
        title = _(
            "{model} for {response}", model=_(self._title), response=self.design_.response_name
        )
        lines = "\n".join([rows_line(self.n_rows_, self.n_dropped_), *self._about_components()])
        headers = {"predictors": _("Share of the predictors"), "response": _("R²")}
        return Summary(title, [lines, self.variance_.rename(columns=headers), self.coef_table()])

    def _about_components(self) -> Iterator[str]:
        if self.tuning_ is None:
            yield _("Components: {count}.", count=self.n_components_)
            return
        yield _(
            "Components: {count}, chosen by cross-validation, with a root mean squared error of"
            " {error:.4g}.",
            count=self.n_components_,
            error=np.sqrt(self.tuning_.loc[self.n_components_, "cv_mean"]),
        )


def _target(sample: Sample) -> np.ndarray:
    return sample.y if sample.offset is None else sample.y - sample.offset


def _too_many(count: int, rank: int) -> ShrinkwoodError:
    return ShrinkwoodError(
        "n_components={count} is more than the rank of the centred columns, which is at most"
        " {rank}. Ask for fewer, or for None to tune it.",
        count=count,
        rank=rank,
    )


def _moments_by_fold(sample: Sample, folds: list[Fold], n_jobs: int | None) -> list[Moments] | None:
    """Those of each fold's held-out rows, where the others' add up to its training rows'."""
    width = len(sample.design.names)
    if len(folds) < 2 or sample.design.learns or width > sample.n:
        return None
    if as_partition(folds, sample.n) is None or 3 * len(folds) * width**2 > _MOST_HELD_CELLS:
        return None
    matrix, y = sample.matrix(), _target(sample)
    return thread_map(
        lambda fold: joint_moments(matrix, y, sample.weights, rows=fold[1]), folds, n_jobs=n_jobs
    )


class PCR(ComponentRegression):
    """Least squares on the leading principal components, as R's pls::pcr with `scale=TRUE`.

    Args:
        n_components: a number, a list to choose from, or None to choose by `cv` from 0 to 100.
        rule: "min" takes the lowest held-out loss, and "1se" the fewest components within a
            standard error of it.
        standardize: give each column a standard deviation of 1 first, inside each fold.
        weights, groups: columns of relative weights, and of groups that stay in one fold.
        missing: "drop" incomplete rows, or "impute" their gaps.

    Attributes:
        n_components_: the number used.
        coef_, intercept_: in the original units.
        loadings_: by term, the slope of its standardised column on each component's scores.
        variance_: the share of the variance of the `predictors`, and of the `response`, that the
            components explain up to each one.
        tuning_: by number of components, `cv_mean` and `cv_se`; None if one was given.

    >>> import shrinkwood as sw
    >>> model = sw.PCR("Salary ~ .", n_components=2).fit(sw.datasets.load("hitters"))
    >>> model.variance_["predictors"].round(2).tolist()
    [0.38, 0.6]
    """

    _title = deferred("Principal components regression")
    _directions = principal_directions


class PLS(ComponentRegression):
    """Partial least squares, as R's pls::plsr with `scale=TRUE`.

    Its components follow the response as well as the columns, so it needs fewer than `PCR`, whose
    settings and attributes it has.

    >>> import shrinkwood as sw
    >>> model = sw.PLS("Salary ~ .", n_components=2).fit(sw.datasets.load("hitters"))
    >>> model.variance_["response"].round(2).tolist()
    [0.43, 0.46]
    """

    _title = deferred("Partial least squares")
    _directions = partial_least_squares
