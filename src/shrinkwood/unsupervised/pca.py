"""Principal component analysis."""

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin

from shrinkwood.design.limits import MAX_DENSE_CELLS
from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, Scaling, column_kinds, scaling_from
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.numerics.moments import (
    ColumnMoments,
    Moments,
    cache_blocks,
    column_moments,
    degrees_of_freedom,
    merged,
)
from shrinkwood.numerics.qr import stacked
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.threads import thread_map
from shrinkwood.unsupervised import components
from shrinkwood.unsupervised.components import Axes

if TYPE_CHECKING:
    from shrinkwood.design.partitions import Partitions

_ALL_SPARSE_COMPONENTS_UP_TO = 500
_SPARSE_COMPONENTS = 50
_NO_VARIANCE = 1e-14


class PCA(TransformerMixin, Model):
    """The uncorrelated combinations of the columns that have the most variance, as R's prcomp.

    Args:
        formula: one-sided, such as "~ a + b" or "~ .".
        n_components: how many to keep, or the share of the variance to reach, such as 0.9. None
            keeps all, or 50 of a sparse matrix with more than 500 rows and columns.
        standardize: whether numeric columns are divided by their standard deviation.

    Attributes:
        sdev_: each component's standard deviation.
        loadings_: variable by component. The largest loading of each is positive.
        variance_: by component, `sdev`, `variance`, `share` and `cumulative` share.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> pca = sw.PCA("~ lcavol + lweight + lpsa", n_components=2).fit(data)
    >>> pca.transform(data).shape, list(pca.loadings_)
    ((97, 2), ['PC1', 'PC2'])
    """

    n_components: float | None = None
    standardize: bool = True
    weights: str | None = None
    missing: str = "drop"
    n_jobs: int | None = -1

    total_variance_: float = fitted()
    n_components_: int = fitted()
    sdev_: np.ndarray = fitted()
    directions_: np.ndarray = fitted()
    mean_: np.ndarray = fitted()
    scaling_: Scaling = fitted()

    has_components = True

    def _fit(self, sample: Sample) -> None:
        refuse_few_complete_rows(sample, 2)
        matrix, weights = sample.matrix(), sample.weights
        n, p = matrix.shape
        is_sparse = not isinstance(matrix, np.ndarray)
        if not is_sparse and n > p > 0:
            moments = components.moments_of(matrix, weights, self.n_jobs)
            self._fit_moments(
                moments,
                lambda: components.triangular_factor(matrix, weights, moments, self.n_jobs),
            )
            return
        columns = column_moments(matrix, weights)
        scaling = self._scaling(columns, is_sparse)
        mean = (columns.mean - scaling.centre) * scaling.multiplier
        axes = components.axes_of_wide(scaling.apply(matrix), mean, weights, self._count(is_sparse))
        if self.n_components is None and n <= p:  # repeated rows leave axes that are arbitrary
            rank = np.count_nonzero(axes.squares > _NO_VARIANCE * axes.squares[0])
            axes = Axes(axes.squares[:rank], axes.directions[:, :rank])
        self._keep(axes, columns, scaling)

    def _fits_partitions(self) -> bool:
        return True

    def _fit_partitions(self, parts: "Partitions") -> None:
        moments = merged(parts.map(_moments))
        self._fit_moments(moments, lambda: stacked(parts.map(_factor, moments)))

    def _fit_moments(self, moments: Moments, factor: Callable[[], np.ndarray]) -> None:
        """Fit from merged sums, once `design_` and `n_rows_` are set.

        `factor()` gives R of the centred rows; it is called only if the sums lose digits.
        """
        scaling = self._scaling(moments.columns, is_sparse=False)
        multiplier, count = scaling.multiplier, self._count(is_sparse=False)
        cross = moments.cross * np.outer(multiplier, multiplier)
        axes = components.axes_of_cross_products(cross, count)
        if not axes.is_resolved:
            axes = components.axes_of_factor(factor() * multiplier, count)
        self._keep(axes, moments.columns, scaling)

    def _scaling(self, columns: ColumnMoments, is_sparse: bool) -> Scaling:
        check_choice("standardize", self.standardize, (True, False))
        if self.n_rows_ < 2:
            raise ShrinkwoodError("PCA needs at least two rows, but has 1 sample.")
        scaling = scaling_from(
            columns, self.design_, standardize=self.standardize, ddof=1, is_sparse=is_sparse
        )
        if not scaling.unit.any():
            raise ShrinkwoodError("Every column is constant, so there is no variance to analyse.")
        return scaling

    def _count(self, is_sparse: bool) -> int:
        """How many components to compute."""
        n, p = self.n_rows_, len(self.design_.names)
        most = min(n - 1, p)
        if not isinstance(self.n_components, Integral):
            check_number("n_components", self.n_components, 0, 1, strict=True, optional=True)
            is_large = is_sparse and most > _ALL_SPARSE_COMPONENTS_UP_TO
            return _SPARSE_COMPONENTS if is_large else most
        check_integer("n_components", self.n_components)
        count = int(self.n_components)
        if count > min(n, p):
            raise ShrinkwoodError(
                f"n_components={count} is too many: {n:,} rows and {p:,} columns have at most"
                f" {most:,} components."
            )
        if count * p > MAX_DENSE_CELLS:
            raise ShrinkwoodError(
                f"n_components={count} would make {count * p:,} loadings; the limit is"
                f" {MAX_DENSE_CELLS:,}. Ask for fewer."
            )
        return count

    def _keep(self, axes: Axes, columns: ColumnMoments, scaling: Scaling) -> None:
        freedom = degrees_of_freedom(columns.weight, 1)
        self.total_variance_ = float(columns.squares @ scaling.multiplier**2 / freedom)
        variance = axes.squares / freedom
        if self.n_components is not None and not isinstance(self.n_components, Integral):
            reached = np.cumsum(variance) / self.total_variance_
            if reached[-1] < self.n_components - 1e-12:
                raise ShrinkwoodError(
                    f"The first {len(variance)} components of this sparse matrix hold"
                    f" {reached[-1]:.0%} of its variance. Give n_components as a number."
                )
            variance = variance[: np.searchsorted(reached, self.n_components - 1e-12) + 1]
        self.n_components_ = len(variance)
        self.sdev_ = np.sqrt(variance)
        self.mean_, self.scaling_ = columns.mean, scaling
        # The two levels of a factor have opposite loadings: the commoner one sets the sign.
        priority = np.where(column_kinds(self.design_) == LEVEL, columns.mean, 2.0)
        directions = components.with_fixed_signs(axes.directions[:, : len(variance)], priority)
        self.directions_ = np.ascontiguousarray(directions)

    @property
    def loadings_(self) -> pd.DataFrame:
        names = self.get_feature_names_out()
        return pd.DataFrame(self.directions_, pd.Index(self.design_.names, name="variable"), names)

    @property
    def variance_(self) -> pd.DataFrame:
        index = pd.Index(self.get_feature_names_out(), name="component")
        variance = self.sdev_**2
        share = variance / self.total_variance_
        columns = {"sdev": self.sdev_, "variance": variance, "share": share}
        return pd.DataFrame(columns | {"cumulative": share.cumsum()}, index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """PC1, PC2 and so on."""
        self.check_fitted()
        return np.array([f"PC{j + 1}" for j in range(self.n_components_)], dtype=object)

    @partitionwise
    def transform(self, X: Any) -> np.ndarray:
        """The scores: one row per row of `X`, one column per component."""
        sample = self.read_new(X)
        return sample.expand_to_table(self.transform_sample(sample))

    @partitionwise
    def scores(self, X: Any) -> pd.DataFrame:
        """`transform`, as a table with the index of `X`."""
        sample = self.read_new(X)
        scores = sample.expand_to_table(self.transform_sample(sample))
        return pd.DataFrame(scores, sample.index, self.get_feature_names_out())

    def transform_sample(self, sample: Sample) -> np.ndarray:
        """The scores of rows that are already read."""
        scores = np.empty((sample.n, self.n_components_))
        if not sample.n:
            return scores
        matrix = sample.matrix()
        rotation = self.directions_ * self.scaling_.multiplier[:, None]
        # Centring the scores spares a pass, but only where no mean dwarfs the variation.
        is_far = np.abs(self.mean_ * self.scaling_.multiplier) > 100 * self.sdev_[0]
        shift = Scaling(self.mean_ * is_far, np.ones(len(is_far)), sparse.issparse(matrix))
        centre = (self.mean_ - shift.centre) @ rotation

        def project(rows: slice) -> None:
            block = shift.apply(matrix[rows]) if is_far.any() else matrix[rows]
            np.subtract(block @ rotation, centre, out=scores[rows])

        thread_map(project, cache_blocks(matrix, least=1024), n_jobs=self.n_jobs)
        return scores

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The rows of the design matrix that these scores stand for, in the original units."""
        self.check_fitted()
        scores = np.asarray(X, dtype=np.float64)
        if scores.ndim != 2 or scores.shape[1] != self.n_components_:
            raise ShrinkwoodError(
                f"Scores need {self.n_components_} columns, but their shape is {scores.shape}."
            )
        return self.mean_ + scores @ self.directions_.T * self.scaling_.unit

    def summary(self) -> Summary:
        """The variance of the first ten components, and the largest loadings of the first five."""
        self.check_fitted()
        loadings = self.loadings_.iloc[:, :5]
        largest = np.sort(np.argsort(-loadings.abs().max(axis=1).to_numpy(), kind="stable")[:30])
        scale = "standardised" if self.standardize else "in their own units"
        return Summary(
            f"Principal components of {len(loadings):,} columns",
            [
                f"{rows_line(self.n_rows_, self.n_dropped_)} Numbers are {scale}.",
                self.variance_.head(10),
                "Loadings" if len(largest) == len(loadings) else "The largest loadings",
                loadings.iloc[largest].round(4),
            ],
        )

    def _check_state(self) -> None:
        p, count = len(self.design_.names), self.n_components_
        shapes = (
            self.directions_.shape,
            self.sdev_.shape,
            self.mean_.shape,
            self.scaling_.unit.shape,
        )
        if shapes != ((p, count), (count,), (p,), (p,)):
            raise ShrinkwoodError("The components do not match the columns.")


def refuse_few_complete_rows(sample: Sample, least: int) -> None:
    """Name the columns whose gaps left too few rows, the emptiest first."""
    if sample.n_complete < least and sample.dropped:
        emptiest = sorted(sample.dropped, key=lambda name: -sample.dropped[name])
        raise ShrinkwoodError(
            f"Too few rows are complete: {sample.n_complete} of {sample.n_table:,}. The others lack"
            f" one of {listed(emptiest)}. Leave the emptiest columns out of the formula."
        )


def _moments(block: Sample) -> Moments:
    return components.moments_of(block.dense(), block.weights)


def _factor(about: Moments, block: Sample) -> np.ndarray:
    return components.triangular_factor(block.dense(), block.weights, about)
