"""The aids to reading principal components: who makes each one, and whom it shows well."""

from functools import reduce
from operator import add
from typing import Any, Self, TypeVar

import numpy as np
import pandas as pd

from shrinkwood.design.sample import Sample
from shrinkwood.design.scaling import LEVEL, Scaling, column_kinds, count_lone_factors
from shrinkwood.errors import NoAttributeError, ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.base import Model, ModelProtocol
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _
from shrinkwood.numerics.distances import squared_norms
from shrinkwood.numerics.moments import degrees_of_freedom
from shrinkwood.unsupervised.supplementary import VariableCoordinates, ratio
from shrinkwood.unsupervised.wording import opposition


class Components(Model):
    """What a fit of principal components holds, and the tables that are read from it."""

    standardize: bool = True

    total_variance_: float = fitted()
    n_components_: int = fitted()
    sdev_: np.ndarray = fitted("n_components_")
    directions_: np.ndarray = fitted("columns, n_components_")
    mean_: np.ndarray = fitted("columns")
    scaling_: Scaling = fitted("unit: columns")
    total_weight_: float = fitted(optional=True)
    column_sdev_: np.ndarray = fitted(optional=True)
    """Of the scaled columns."""
    reach_: np.ndarray = fitted(optional=True)
    """As in `VariableCoordinates`."""
    supplementary_: list[VariableCoordinates] = fitted(optional=True)

    @property
    def protocol(self) -> "ComponentsProtocol[Self]":
        return ComponentsProtocol(self)

    def _transform_sample(self, sample: Sample) -> np.ndarray:
        raise NotImplementedError

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """PC1, PC2 and so on."""
        self._check_fitted()
        return np.array([f"PC{j + 1}" for j in range(self.n_components_)], dtype=object)

    @property
    def loadings_(self) -> pd.DataFrame:
        self._check_fitted()
        return self._by_variable(self.directions_, self.design_.names)

    @property
    def variance_(self) -> pd.DataFrame:
        index = pd.Index(self.get_feature_names_out(), name="component")
        variance = self.sdev_**2
        share = variance / self.total_variance_
        columns = {"sdev": self.sdev_, "variance": variance, "share": share}
        return pd.DataFrame(columns | {"cumulative": share.cumsum()}, index)

    @property
    def variables_(self) -> pd.DataFrame:
        """By number and level: its `term`, a level's `share`, and if it is `supplementary`."""
        variables = self._coordinates()
        is_extra = np.arange(len(variables.names)) >= len(self.design_.names)
        columns = {"term": variables.terms, "share": variables.shares, "supplementary": is_extra}
        return pd.DataFrame(columns, pd.Index(variables.names, name="variable"))

    def contributions(
        self, data: Any = None, *, by: str = "column", sample_weight: Any = None
    ) -> pd.DataFrame:
        """The percentage of each component's variance that comes from each number and level.

        `by="term"` adds up the levels of a factor. Given the fit's `data`, and its `sample_weight`
        if it had one, the table is that of the rows.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ lcavol + lpsa").fit(sw.datasets.load("prostate"))
        >>> pca.contributions()["PC1"].round().tolist()
        [50.0, 50.0]
        """
        self._check_by(by, data)
        if data is None:
            if sample_weight is not None:
                raise ShrinkwoodError("sample_weight goes with rows. Pass the fit's data too.")
            table = 100 * self.loadings_**2
            return table if by == "column" else _by_term(table, self._terms())
        sample = self.protocol.read_unscored(data, self._named_roles(), sample_weight)
        squares = self._transform_sample(sample) ** 2
        if sample.weights is not None:
            squares *= sample.weights[:, None]
        totals = squares.sum(axis=0)
        variance = totals[0] / degrees_of_freedom(sample.total_weight() or 1, 1)
        if not np.isclose(variance, self.sdev_[0] ** 2, rtol=1e-6, atol=0):
            raise ShrinkwoodError(
                "Only the rows of the fit contribute to the components. Pass all of them, with any"
                " sample_weight. For other rows, use scores() and cos2()."
            )
        return self._by_row(100 * ratio(squares, totals), sample)

    @partitionwise
    def cos2(self, data: Any = None, *, by: str = "column") -> pd.DataFrame:
        """How well each component shows each number and level, from 0 to 1: the squared cosine.

        `by="term"` gives each factor one row, its squared correlation ratio. Given `data`, the
        table is that of its rows, which need not be those of the fit.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ lcavol + lpsa").fit(sw.datasets.load("prostate"))
        >>> pca.cos2().loc["lpsa"].round(2).tolist()
        [0.87, 0.13]
        """
        self._check_by(by, data)
        if data is not None:
            sample = self.protocol.read_new(data)
            lengths = self._squared_lengths(self.scaling_.apply(sample.matrix()))
            return self._by_row(
                ratio(self._transform_sample(sample) ** 2, lengths[:, None]), sample
            )
        variables = self._coordinates()
        squares = variables.correlations**2
        if by == "term":
            squares *= np.where(variables.is_level, 1 - variables.shares, 1)[:, None]
            table = self._by_variable(squares, variables.names)
            # A term of several numbers, such as a text, has no one correlation.
            return _by_term(table, np.where(variables.is_level, variables.terms, variables.names))
        if not self._is_correspondence_analysis():
            of_means = ratio(squares * self.sdev_**2, variables.reach[:, None])
            squares = np.where(variables.is_level[:, None], of_means, squares)
        return self._by_variable(squares, variables.names)

    def correlations(self) -> pd.DataFrame:
        """Of each number, and of each level's indicator, with each component.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ lcavol + lpsa", supplementary="age").fit(sw.datasets.load("prostate"))
        >>> pca.correlations()["PC1"].round(2).to_dict()
        {'lcavol': 0.93, 'lpsa': 0.93, 'age': 0.21}
        """
        variables = self._coordinates()
        return self._by_variable(variables.correlations, variables.names)

    def level_scores(self) -> pd.DataFrame:
        """Where each level lies: at the mean score of its rows.

        With factors alone, that mean is in standard deviations of the component, as is the custom
        in correspondence analysis.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ Hits + Runs + League").fit(sw.datasets.load("hitters"))
        >>> list(pca.level_scores().index)
        ['League[A]', 'League[N]']
        """
        variables = self._coordinates()
        means = (
            variables.correlations * np.sqrt(ratio(1 - variables.shares, variables.shares))[:, None]
        )
        if not self._is_correspondence_analysis():
            means *= self.sdev_ * np.sqrt(self._variance_ratio())
        return self._by_variable(means, variables.names)[variables.is_level]

    def v_tests(self) -> pd.DataFrame:
        """How far each level's mean score is from 0, in standard errors of as many random rows.

        It is a test only for a supplementary level: the others made the components.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ Hits + Runs", supplementary="League").fit(sw.datasets.load("hitters"))
        >>> pca.v_tests().shape
        (2, 2)
        """
        variables = self._coordinates()
        tests = variables.correlations * np.sqrt(degrees_of_freedom(self.total_weight_, 1))
        return self._by_variable(tests, variables.names)[variables.is_level]

    def oppositions(self, n_components: int = 3) -> list[str]:
        """A sentence on what each of the first components opposes to what.

        >>> import shrinkwood as sw
        >>> pca = sw.PCA("~ lcavol + lpsa").fit(sw.datasets.load("prostate"))
        >>> print(pca.oppositions()[0])
        Component 1 rises with “lcavol” and “lpsa”.
        """
        self._check_fitted()
        check_integer("n_components", n_components)
        axes = self.directions_.T[:n_components]
        return [opposition(self.design_, axis, k) for k, axis in enumerate(axes, 1)]

    def _check_by(self, by: str, data: Any) -> None:
        self._check_fitted()
        check_choice("by", by, ("column", "term"))
        if data is not None and by != "column":
            raise ShrinkwoodError("by='term' groups variables, not rows. Leave it or the data out.")

    @property
    def _has_column_sdev(self) -> bool:
        return "column_sdev_" in vars(self)

    def _is_correspondence_analysis(self) -> bool:
        return self.standardize and count_lone_factors(self.design_, self.scaling_.unit) > 0

    def _variance_ratio(self) -> float:
        """From a variance over n - 1 to one over n."""
        return degrees_of_freedom(self.total_weight_, 1) / self.total_weight_

    def _terms(self) -> list[str]:
        return [self.design_.term_names[term] for term in self.design_.term_of]

    def _scaled_mean(self) -> np.ndarray:
        return (self.mean_ - self.scaling_.centre) * self.scaling_.multiplier

    def _squared_lengths(self, points: Any) -> np.ndarray:
        """From the mean point to these scaled ones."""
        mean = self._scaled_mean()
        if isinstance(points, np.ndarray):
            return squared_norms(points - mean)
        return np.asarray(squared_norms(points) - 2 * (points @ mean) + mean @ mean)

    def _coordinates(self) -> VariableCoordinates:
        """The active columns, then the supplementary ones."""
        self._check_fitted()
        if not self._has_column_sdev:
            raise NoAttributeError(
                _(
                    "This PCA was saved without the spread of its columns. Fit it again to get"
                    " their correlations and squared cosines."
                )
            )
        shares = np.where(column_kinds(self.design_) == LEVEL, self.mean_, np.nan)
        correlations = ratio(self.directions_ * self.sdev_, self.column_sdev_[:, None])
        active = VariableCoordinates(
            self.design_.names, self._terms(), shares, correlations, self.reach_
        )
        return reduce(add, self.supplementary_, active)

    def _by_variable(self, values: np.ndarray, names: list[str]) -> pd.DataFrame:
        return pd.DataFrame(values, pd.Index(names, name="variable"), self.get_feature_names_out())

    def _by_row(self, values: np.ndarray, sample: Sample) -> pd.DataFrame:
        expanded = sample.expand_to_table(values)
        return pd.DataFrame(expanded, sample.index, self.get_feature_names_out())


M = TypeVar("M", bound=Components, covariant=True)


class ComponentsProtocol(ModelProtocol[M]):
    def transform_sample(self, sample: Sample) -> np.ndarray:
        return self._model._transform_sample(sample)


def _by_term(table: pd.DataFrame, terms: Any) -> pd.DataFrame:
    return table.groupby(pd.Index(terms, name="variable"), sort=False).sum(min_count=1)
