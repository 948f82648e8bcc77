"""Principal component analysis."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import TransformerMixin, clone

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import as_table, is_dask
from shrinkwood.design.limits import MAX_DENSE_CELLS
from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import (
    LEVEL,
    Scaling,
    column_kinds,
    scaling_from,
    with_levels_weighed,
)
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.language import _
from shrinkwood.numerics.distances import squared_norms
from shrinkwood.numerics.moments import (
    ColumnMoments,
    Moments,
    cache_blocks,
    column_moments,
    degrees_of_freedom,
    merged,
)
from shrinkwood.numerics.qr import stacked
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.folds import subsample
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import thread_map
from shrinkwood.runtime.records import check_record
from shrinkwood.unsupervised import components
from shrinkwood.unsupervised.components import Axes
from shrinkwood.unsupervised.parallel_analysis import against_chance
from shrinkwood.unsupervised.pca_results import Components
from shrinkwood.unsupervised.supplementary import names_given, place, ratio

if TYPE_CHECKING:
    from shrinkwood.design.partitioned.partitions import Partitions

_ALL_SPARSE_COMPONENTS_UP_TO = 500
_SPARSE_COMPONENTS = 50
# Beside the largest variance, what round-off leaves of a null one: from squares, and from QR.
_NO_VARIANCE = 1e-14
_NO_VARIANCE_BY_QR = 1e-24
_SHUFFLED_ROWS = 20_000
_SHUFFLED_COMPONENTS = 20


class PCA(TransformerMixin, Components):
    """The uncorrelated combinations of the columns that have the most variance, as R's prcomp.

    With factors it is the factor analysis of mixed data, and with factors alone multiple
    correspondence analysis, as FactoMineR's FAMD and MCA.

    Args:
        formula: one-sided, such as "~ a + b" or "~ .".
        n_components: how many to keep, or the share of the variance to reach, such as 0.9. None
            keeps all that have any variance, or 50 of a sparse matrix with more than 500 rows and
            columns.
        standardize: whether numbers are divided by their standard deviation, and each level's
            indicator by the root of its share.
        supplementary: columns that take no part in the fit, but are placed on its components.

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
    supplementary: str | list[str] | None = None
    weights: str | None = None
    missing: str = "drop"
    n_jobs: int | None = -1

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(has_components=True)

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to a table or to a matrix. `sample_weight` counts repeated rows."""
        names = names_given(self.supplementary)
        if not names:
            return super().fit(X, y, sample_weight)
        self._forget()
        example = as_table(X._meta if is_dask(X) else X)
        for name in names:
            example.position(name)
        formula = (self.formula or "~ .") + "".join(f" - {quoted(name)}" for name in names)
        active = clone(self).set_params(formula=formula, supplementary=None)
        active.fit(X, y, sample_weight)
        if used := [name for name in names if name in active.design_.schema.sources()]:
            raise ShrinkwoodError(
                "A supplementary variable takes no part in the fit, but the formula uses {used}."
                " Leave it out of one or the other.",
                used=listed(used),
            )
        extra = place(active, X, names, sample_weight)
        self._restore_state(active.protocol.fitted_state() | {"supplementary_": extra})
        return self

    def _fit(self, sample: Sample) -> None:
        if names_given(self.supplementary):
            raise ShrinkwoodError("Supplementary variables are read from a table. Call fit(data).")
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
        points = scaling.apply(matrix)
        axes = components.axes_of_wide(points, mean, weights, self._count(scaling))
        squared_cross = partial(components.squared_cross_products, points, mean, weights)
        self._keep(self._without_null(axes, _NO_VARIANCE), columns, scaling, squared_cross)

    def _fits_partitions(self) -> bool:
        return True

    def _fit_partitions(self, parts: "Partitions") -> None:
        moments = parts.reduce(merged, _moments)
        self._fit_moments(moments, lambda: parts.reduce(stacked, _factor, moments))

    def _fit_moments(self, moments: Moments, factor: Callable[[], np.ndarray]) -> None:
        """Fit from merged sums, once `design_` and `n_rows_` are set.

        `factor()` gives R of the centred rows; it is called only if the sums lose digits.
        """
        columns = moments.columns
        scaling = self._scaling(columns, is_sparse=False)
        multiplier, count = scaling.multiplier, self._count(scaling)
        cross = moments.cross * np.outer(multiplier, multiplier)
        axes = components.axes_of_cross_products(cross, count)
        if not axes.is_resolved:
            axes = components.axes_of_factor(factor() * multiplier, count)
            axes = self._without_null(axes, _NO_VARIANCE_BY_QR)
        self._keep(axes, columns, scaling, lambda levels: squared_norms(cross[levels]))

    def _levels(self) -> np.ndarray:
        if self.design_.is_plain:
            return np.empty(0, np.intp)
        return np.flatnonzero(column_kinds(self.design_) == LEVEL)

    def _without_null(self, axes: Axes, negligible: float) -> Axes:
        """Axes without variance point anywhere, so only a count that was asked for keeps them."""
        if self.n_components is not None:
            return axes
        rank = np.count_nonzero(axes.squares > negligible * axes.squares[0])
        return Axes(axes.squares[:rank], axes.directions[:, :rank])

    def _scaling(self, columns: ColumnMoments, is_sparse: bool) -> Scaling:
        check_choice("standardize", self.standardize, (True, False))
        if self.n_rows_ < 2:
            raise ShrinkwoodError("PCA needs at least two rows, but has 1 sample.")
        scaling = scaling_from(
            columns, self.design_, standardize=self.standardize, ddof=1, is_sparse=is_sparse
        )
        if not scaling.unit.any():
            raise ShrinkwoodError("Every column is constant, so there is no variance to analyse.")
        return with_levels_weighed(scaling, columns, self.design_) if self.standardize else scaling

    def _count(self, scaling: Scaling) -> int:
        """How many components to compute."""
        n, p = self.n_rows_, len(self.design_.names)
        varies, levels = scaling.unit > 0, self._levels()
        # The levels of a factor add up to 1, which costs it an axis.
        n_factors = len(set(self.design_.term_of[levels[varies[levels]]])) if len(levels) else 0
        most = min(n - 1, int(np.count_nonzero(varies)) - n_factors)
        if not isinstance(self.n_components, Integral):
            check_number("n_components", self.n_components, 0, 1, strict=True, optional=True)
            is_large = scaling.is_sparse and most > _ALL_SPARSE_COMPONENTS_UP_TO
            return _SPARSE_COMPONENTS if is_large else most
        check_integer("n_components", self.n_components)
        count = int(self.n_components)
        if count > min(n, p):
            raise ShrinkwoodError(
                "n_components={count} is too many: {n:,} rows and {p:,} columns have at most"
                " {most:,} components.",
                count=count,
                n=n,
                p=p,
                most=most,
            )
        if count * p > MAX_DENSE_CELLS:
            raise ShrinkwoodError(
                "n_components={count} would make {cells:,} loadings; the limit is"
                " {most:,}. Ask for fewer.",
                count=count,
                cells=count * p,
                most=MAX_DENSE_CELLS,
            )
        return count

    def _keep(
        self,
        axes: Axes,
        columns: ColumnMoments,
        scaling: Scaling,
        squared_cross: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        """`squared_cross(levels)` sums each one's squared cross-products with all columns."""
        df = degrees_of_freedom(columns.weight, 1)
        self.total_variance_ = float(columns.squares @ scaling.multiplier**2 / df)
        self.total_weight_, self.supplementary_ = float(columns.weight), []
        self.column_sdev_ = np.sqrt(columns.squares / df) * scaling.multiplier
        self.reach_, levels = np.full(len(columns.mean), np.nan), self._levels()
        if len(levels):
            self.reach_[levels] = ratio(
                squared_cross(levels), (df * self.column_sdev_[levels]) ** 2
            )
        variance = axes.squares / df
        if self.n_components is not None and not isinstance(self.n_components, Integral):
            reached = np.cumsum(variance) / self.total_variance_
            if reached[-1] < self.n_components - 1e-12:
                raise ShrinkwoodError(
                    "The first {count} components of this sparse matrix hold {reached:.0%} of its"
                    " variance. Give n_components as a number.",
                    count=len(variance),
                    reached=reached[-1],
                )
            variance = variance[: np.searchsorted(reached, self.n_components - 1e-12) + 1]
        self.n_components_ = len(variance)
        self.sdev_ = np.sqrt(variance)
        self.mean_, self.scaling_ = columns.mean, scaling
        # The two levels of a factor have opposite loadings: the commoner one sets the sign.
        priority = np.full(len(columns.mean), 2.0)
        priority[levels] = columns.mean[levels]
        directions = components.with_fixed_signs(axes.directions[:, : len(variance)], priority)
        self.directions_ = np.ascontiguousarray(directions)

    @partitionwise
    def transform(self, X: Any) -> np.ndarray:
        """The scores: one row per row of `X`, one column per component."""
        sample = self.protocol.read_new(X)
        return sample.expand_to_table(self._transform_sample(sample))

    @partitionwise
    def scores(self, X: Any) -> pd.DataFrame:
        """`transform`, as a table with the index of `X`."""
        sample = self.protocol.read_new(X)
        return self._by_row(self._transform_sample(sample), sample)

    def _transform_sample(self, sample: Sample) -> np.ndarray:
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
        self._check_fitted()
        scores = np.asarray(X, dtype=np.float64)
        if scores.ndim != 2 or scores.shape[1] != self.n_components_:
            raise ShrinkwoodError(
                "Scores need {n_components} columns, but their shape is {shape}.",
                n_components=self.n_components_,
                shape=scores.shape,
            )
        return self.mean_ + scores @ self.directions_.T * self.scaling_.unit

    def parallel_analysis(
        self,
        data: Any,
        *,
        repeats: int = 99,
        random_state: RandomState = 0,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """How many components to keep: those that beat tables whose variables are shuffled.

        By component, up to the 20th: its `share` of the variance in `data`, the share that `chance`
        exceeds one time in 20, and whether to `keep` it. At most 20,000 rows are drawn.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("hitters")
        >>> pca = sw.PCA("~ Hits + Runs + Walks + Years + CHits").fit(data)
        >>> pca.parallel_analysis(data)["keep"].tolist()
        [True, True, False, False, False]
        """
        check_integer("repeats", repeats, 19)
        seed = as_seed(random_state)
        sample = self.protocol.read_unscored(data, self._named_roles(), sample_weight)
        refuse_few_complete_rows(sample, 2)
        sample = subsample(sample, _SHUFFLED_ROWS, seed)
        count = max(min(self.n_components_, sample.n - 1, _SHUFFLED_COMPONENTS), 1)
        model = PCA(n_components=count, standardize=self.standardize, n_jobs=self.n_jobs)
        model.weights = self.weights

        def shares_of(rows: Sample) -> np.ndarray:
            return model.protocol.fit_sample(rows).sdev_ ** 2 / model.total_variance_

        table = against_chance(shares_of, sample, repeats, seed)
        return table.set_axis(self.variance_.index[:count])

    def summary(self) -> Summary:
        """The variance of the first ten components, and how to read the first five."""
        self._check_fitted()
        loadings = self.loadings_.iloc[:, :5]
        largest = np.sort(np.argsort(-loadings.abs().max(axis=1).to_numpy(), kind="stable")[:30])
        blocks: list[Any] = [
            f"{rows_line(self.n_rows_, self.n_dropped_)} {self._scale_line()}",
            self.variance_.head(10),
            _("Loadings") if len(largest) == len(loadings) else _("The largest loadings"),
            loadings.iloc[largest].round(4),
        ]
        if self._has_column_sdev:
            blocks.append("\n".join(self.oppositions(2)))
        if self._has_column_sdev and self.supplementary_:
            extra = self.correlations().iloc[len(loadings) :, :5].round(4)
            blocks += [_("Correlations of the supplementary variables and levels"), extra]
        return Summary(_("Principal components of {count:,} columns", count=len(loadings)), blocks)

    def _scale_line(self) -> str:
        if not self.standardize:
            return _("Numbers are in their own units.")
        if not (self._has_column_sdev and len(self._levels())):
            return _("Numbers are standardised.")
        if self._is_correspondence_analysis():
            return _("With factors alone, this is multiple correspondence analysis.")
        return _("Numbers are standardised, and factors weighed as in the analysis of mixed data.")

    def _check_state(self) -> None:
        if self._has_column_sdev:
            check_record(self._coordinates())
            check_number("total_weight_", self.total_weight_, strict=True)


def refuse_few_complete_rows(sample: Sample, least: int) -> None:
    """Name the columns whose gaps left too few rows, the emptiest first."""
    if sample.n_complete < least and sample.dropped:
        emptiest = sorted(sample.dropped, key=lambda name: -sample.dropped[name])
        raise ShrinkwoodError(
            "Too few rows are complete: {n_complete} of {n_table:,}. The others lack one of"
            " {emptiest}. Leave the emptiest columns out of the formula.",
            n_complete=sample.n_complete,
            n_table=sample.n_table,
            emptiest=listed(emptiest),
        )


def _moments(block: Sample) -> Moments:
    return components.moments_of(block.dense(), block.weights)


def _factor(about: Moments, block: Sample) -> np.ndarray:
    return components.triangular_factor(block.dense(), block.weights, about)
