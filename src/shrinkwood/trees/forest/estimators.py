"""Random forests and bagged trees (Breiman 2001)."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal import highest_level
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier, Regressor
from shrinkwood.inference.wald import critical_value
from shrinkwood.language import _, number, percent
from shrinkwood.resampling.draws import Bags, renumbered
from shrinkwood.results.lines import positive_class_line, rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.trees.base import TreeModel, as_predictions, bins_of, columns_per_split, target_of
from shrinkwood.trees.coding import Bins, Coded, code_sample
from shrinkwood.trees.forest import bagged
from shrinkwood.trees.forest.intervals import ErrorModel, learn_errors
from shrinkwood.trees.forest.pilot import Pilot


class _Forest(TreeModel):
    n_trees: int = 500
    max_features: int | float | str | None = None
    max_bins: Bins = "auto"
    groups: str | None = None

    oob_prediction_: np.ndarray = fitted()
    _seed_: int = fitted()
    _groups_: np.ndarray | None = fitted()
    max_features_: int = fitted()
    min_leaf_: int | float = fitted()
    _curve_: np.ndarray = fitted()
    oob_loss_: float = fitted()

    _usual_leaf: ClassVar[int]
    _expected_failed_checks: ClassVar[dict[str, str]] = dict.fromkeys(
        [
            "check_sample_weight_equivalence_on_dense_data",
            "check_sample_weight_equivalence_on_sparse_data",
        ],
        "The copies of a row enter a bootstrap sample together, so that none judges another.",
    )

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(has_out_of_bag=True, uses_scheduler=True)

    def _fit(self, sample: Sample) -> None:
        check_integer("n_trees", self.n_trees)
        coded, target = code_sample(sample, bins_of(self.max_bins), self.n_jobs), target_of(sample)
        growth = self._growth(coded, sample, self._usual_leaf)
        self._seed_, self._groups_ = self._seed(), renumbered(sample.groups)
        bags = Bags(self._seed_, self.n_trees, sample.n, self._groups_)
        first: list[bagged.Batch] = []
        if self.max_features is None:
            pilot = Pilot.of(coded, target, bags, self.n_jobs)
            growth, first = pilot.best_growth(growth, may_widen_leaves=self.min_leaf is None)
        else:
            growth = growth._replace(max_features=columns_per_split(self.max_features, coded))
        self.max_features_, self.min_leaf_ = growth.max_features, growth.min_leaf
        self.trees_, values, self._curve_ = bagged.grow_forest(
            coded, target, growth, bags, self.n_jobs, first
        )
        self.oob_loss_ = float(self._curve_[-1, 1])
        self.oob_prediction_ = as_predictions(values, self._is_classifier())
        self._assess_errors(sample, coded, bags)

    def _assess_errors(self, sample: Sample, coded: Coded, bags: Bags) -> None:
        raise NotImplementedError

    @property
    def loss_curve_(self) -> pd.DataFrame:
        """The `out_of_bag` loss of the first 1, 2, 4... trees."""
        self._check_fitted()
        sizes = pd.Index(self._curve_[:, 0].astype(int), name="n_trees")
        return pd.DataFrame({"out_of_bag": self._curve_[:, 1]}, sizes)

    def summary(self) -> Summary:
        """The forest's size and its error on the rows that each tree left out."""
        self._check_fitted()
        lines = [
            rows_line(self.n_rows_, self.n_dropped_),
            _(
                "{n_trees:,} trees, trying {max_features:,} of {n_columns:,} predictors at each"
                " split; min_leaf = {min_leaf:g}.",
                n_trees=self.trees_.n_trees,
                max_features=self.max_features_,
                n_columns=self.trees_.n_columns,
                min_leaf=self.min_leaf_,
            ),
            *self._accuracy_lines(),
        ]
        title = _("Forest for {response}", response=self.design_.response_name)
        return Summary(title, ["\n".join(lines)])

    def _accuracy_lines(self) -> list[str]:
        raise NotImplementedError

    def _out_of_bag_predictor(self, rows: np.ndarray) -> Callable[[Sample], np.ndarray]:
        """Predicts altered copies of these training `rows`, each by the trees that left it out."""
        bags = Bags(self._seed_, self.trees_.n_trees, self.n_rows_, self._groups_)
        in_bag = bagged.in_bag_bits(bags, rows)

        def predict(sample: Sample) -> np.ndarray:
            values = bagged.out_of_bag(self.trees_, sample.features(), in_bag, self.n_jobs)
            return as_predictions(values, self._is_classifier())

        return predict

    def _check_state(self) -> None:
        super()._check_state()
        groups = self._groups_
        if groups is not None and (groups != renumbered(groups)).any():
            raise ShrinkwoodError("The forest's groups are damaged. Fit and save it again.")


class ForestRegressor(_Forest, Regressor):
    """The mean of many deep trees, each grown on a bootstrap sample.

    Args:
        max_features: the predictors drawn afresh at each split: a number, a share, "sqrt", "third"
            or "all" (bagging). None picks √p, p^¾ or p by the loss of small pilot forests.
        min_leaf: the rows in a leaf; by default 5, and fewer below 50 rows. Where the pilots
            pick `max_features`, they also try leaves of 15 and 45 rows.
        max_bins: the thresholds tried in a column, up to 256; None tries every one. "auto" is 256,
            except in a column that the response follows more finely, which stays exact.
        weights: a column of relative loss weights.
        groups: a column whose groups are resampled whole.

    Attributes:
        oob_prediction_: each training row's prediction by the trees that left it out.
        oob_loss_: its mean squared error.
        max_features_, min_leaf_: the values used.

    >>> import shrinkwood as sw
    >>> forest = sw.ForestRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> round(forest.oob_loss_, 1)
    0.2
    """

    _errors_: ErrorModel | None = fitted()

    _usual_leaf = 5
    _interval_kinds = ("prediction",)

    def _assess_errors(self, sample: Sample, coded: Coded, bags: Bags) -> None:
        self._errors_ = None
        if sample.time is None:  # out of bag, a row is predicted from later ones too
            errors = target_of(sample)._replace(y=sample.y - self.oob_prediction_)
            self._errors_ = learn_errors(coded, errors, self.max_features_, bags, self.n_jobs)
        if sample.time is not None or self._needs_smearing():
            self._hold_out(sample, self.oob_prediction_)

    @property
    def _has_held_out_errors(self) -> bool:
        return vars(self).get("_errors_") is not None or super()._has_held_out_errors

    @property
    def _highest_level(self) -> float:
        return super()._highest_level if self._errors_ is None else highest_level(self._errors_.n)

    def _accuracy_lines(self) -> list[str]:
        return [_("Out-of-bag RMSE: {rmse}.", rmse=number(np.sqrt(self.oob_loss_), 4))]

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self._errors_ is None:
            if self._has_held_out_errors:
                return super()._interval_sample(sample, level)
            raise ShrinkwoodError(
                "No tree left any row out, so the errors are unknown. Use more trees or groups."
            )
        if not sample.n:
            return np.empty(0), np.empty(0), np.empty(0)
        errors, centre = self._errors_, np.nanmean(self.oob_prediction_)

        def parts(rows: Sample) -> np.ndarray:
            fit, offsets = self._predict(rows), errors.offsets(rows.features(), level, self.n_jobs)
            return np.column_stack([fit, (fit - centre) ** 2, *offsets])

        fit, square, low, high = over_unknown_levels(sample.with_design(self.design_), parts).T
        if sample.has_new_level is not None:  # add the variance between the known levels
            between = np.maximum(square - (fit - centre) ** 2, 0) * critical_value(level) ** 2
            half = (high - low) / 2
            widening = (np.sqrt(half**2 + between) - half) * sample.has_new_level[sample.rows]
            low, high = low - widening, high + widening
        return fit, fit + low, fit + high


class ForestClassifier(_Forest, Classifier):
    """The mean class shares of many trees, each grown on a bootstrap sample.

    The settings are those of `ForestRegressor`, but `min_leaf` is 1 unless pilots prefer more.

    Attributes:
        oob_prediction_: each training row's probabilities from the trees that left it out.
        oob_loss_, oob_error_: their Brier score, and the share of rows that they misclassify.
        max_features_, min_leaf_: the values used.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> sw.ForestClassifier("arrest ~ . - week").fit(data).predict_proba(data).shape
    (432, 2)
    """

    oob_error_: float = fitted()

    _usual_leaf = 1

    def _assess_errors(self, sample: Sample, coded: Coded, bags: Bags) -> None:
        wrong = self.oob_prediction_.argmax(axis=1) != sample.y
        misclassified = np.where(np.isnan(self.oob_prediction_[:, 0]), np.nan, wrong)
        self.oob_error_ = bagged.weighted_nanmean(misclassified, target_of(sample).weights)

    def _accuracy_lines(self) -> list[str]:
        error, loss = percent(self.oob_error_, 1), number(self.oob_loss_, 4)
        positive = [positive_class_line(self.positive_class_)] if len(self.classes_) == 2 else []
        return [
            _("Out of bag: {error} misclassified, Brier score {loss}.", error=error, loss=loss),
            *positive,
        ]
