"""The causal forest: how the effect of a treatment varies, and what it is on average."""

from dataclasses import replace
from math import isqrt
from typing import Any, NoReturn, Self

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtr, stdtrit

from shrinkwood.causal import arms, honest, nuisance as centring, overlap
from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.expressions import Expression, without_factor
from shrinkwood.design.formula import response_of
from shrinkwood.design.intake import Roles, training_sample
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.estimator.base import Regressor
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.language import _, number
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.draws import Bags, renumbered
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.threads import single_blas
from shrinkwood.trees.base import TreeModel, row_count, target_of
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded, code_sample
from shrinkwood.trees.forest.estimators import bins_of, columns_per_split

_USUAL_LEAF = 5
_LEAST_TREES = 50
_LEAST_UNITS = 5  # rows or clusters in each arm
_CENTRING_TREES = 50, 200  # a quarter of n_trees, within these bounds


class CausalForest(TreeModel, Regressor):
    """The effect of a treatment on each row, supposing that the predictors hold every confounder.

    `predict` gives effects, not outcomes. A treatment with two values is compared with its
    baseline; other numbers are a dose, whose effect is per unit. On a response of two classes,
    effects are changes in the probability of `positive_class_`.

    Args:
        treatment: its column, or "C(column, ref=baseline)". With arrays, call
            `fit(X, y, treatment=w)`.
        cluster: a column of groups that are resampled whole, and that standard errors allow for.
        max_features: as for `ForestRegressor`; by default √p + 20, as in grf.
        min_leaf: the treated rows, and the untreated rows, in a leaf.
        weights: a column of sampling weights.

    Attributes:
        effects_, effect_errors_: each training row's effect and its standard error, out of bag.
        propensity_: its expected treatment, out of bag.

    >>> import numpy as np, shrinkwood as sw
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(2000, 3))
    >>> w = X[:, 0] + 2 * random.normal(size=2000) > 0
    >>> y = 3 * X[:, 0] + 2 * w + random.normal(size=2000)
    >>> round(sw.CausalForest(n_trees=200).fit(X, y, treatment=w).average_effect()["estimate"])
    2
    """

    treatment: str | None = None
    n_trees: int = 2000
    cluster: str | None = None
    max_features: int | float | str | None = None
    min_leaf: int | None = None
    max_depth: int | None = None
    max_bins: int | None = 256
    weights: str | None = None
    random_state: RandomState = 0
    n_jobs: int | None = -1

    max_features_: int = fitted()
    treatment_labels_: list[str] = fitted()
    _counts_: np.ndarray = fitted()
    _scores_: np.ndarray = fitted()
    propensity_: np.ndarray = fitted()
    _clusters_: Any = fitted()
    _weights_: np.ndarray = fitted()
    effects_: np.ndarray = fitted()
    effect_errors_: np.ndarray = fitted()
    _outcome_residuals_: np.ndarray = fitted()
    _treatment_residuals_: np.ndarray = fitted()

    predicts_effects = True
    interval_kinds = ("confidence",)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        treatment: Any = None,
        cluster: Any = None,
    ) -> Self:
        """Fit to a table, or to `X` and `y` with the `treatment` (and `cluster`) of each row."""
        sample = self.read_training(X, y, sample_weight, treatment=treatment, cluster=cluster)
        return self.fit_final(sample)

    def _treatment_factor(self) -> Expression | None:
        """The `treatment` setting, if it is written C(column, ref=...)."""
        if not (isinstance(self.treatment, str) and self.treatment.startswith("C(")):
            return None
        factor = response_of(f"{self.treatment} ~ 1")
        if factor is None or without_factor(factor).operation != "column":
            raise ShrinkwoodError(
                f"treatment={self.treatment!r} must be a column, or C(column, ref=baseline)."
            )
        return factor

    def named_roles(self) -> Roles:
        factor = self._treatment_factor()
        return super().named_roles() | ({"treatment": factor.columns()[0]} if factor else {})

    def read_training(
        self, X: Any, y: Any = None, sample_weight: Any = None, **roles: Any
    ) -> Sample:
        sample = training_sample(
            self.formula,
            X,
            y,
            task=None,
            missing=self._missing_policy(),
            roles=self.named_roles() | {role: v for role, v in roles.items() if v is not None},
            sample_weight=sample_weight,
        )
        return arms.with_baseline_arm(arms.with_numbers_kept(sample), self._treatment_factor())

    def _fit(self, sample: Sample) -> None:
        check_integer("n_trees", self.n_trees, _LEAST_TREES)
        sample = arms.with_numeric_outcome(sample)
        outcome, treatment = target_of(sample), self._checked_treatment(sample)
        # Bins that knew the outcome would let a row shape the splits that it must not.
        blind = replace(sample, y=treatment.y)
        coded, features = code_sample(blind, bins_of(self.max_bins), self.n_jobs), sample.features()
        growth, p = self._growth(coded, sample, _USUAL_LEAF), max(1, len(coded.varying))
        chosen = self.max_features
        self.max_features_ = (
            min(p, isqrt(p) + 20) if chosen is None else columns_per_split(chosen, coded)
        )
        growth = growth._replace(max_features=self.max_features_)
        self.treatment_labels_ = sample.treatment_labels
        self._clusters_, self._weights_ = renumbered(sample.cluster), outcome.weights
        self._counts_ = outcome.counts
        bags = Bags(self._seed(), self.n_trees, sample.n, self._clusters_)

        with single_blas:
            y, w, variance = self._centred(sample, coded, outcome, treatment, bags)
        centred = outcome._replace(y=y, treatment=w)
        self.trees_, in_bag = honest.grow_honest_forest(
            coded, features, centred, growth, bags, self.n_jobs
        )
        self.effects_, self.effect_errors_ = honest.effects(
            self.trees_, features, in_bag, self.n_jobs
        )
        unknown = ~np.isfinite(self.effects_)  # in every bag: one row in 2^(n_trees/2)
        self.effects_[unknown] = np.sum(outcome.weights * w * y) / np.sum(outcome.weights * w * w)
        self._outcome_residuals_, self._treatment_residuals_ = y, w
        self._scores_ = self.effects_ + w / variance * (y - w * self.effects_)

    def _treatment_name(self) -> str:
        column = self.named_roles()["treatment"]
        return column if isinstance(column, str) else "treatment"

    def _contrast(self) -> str:
        name, labels = self._treatment_name(), self.treatment_labels_
        if not labels:
            return _("one unit of {name}", name=name)
        return _("{name} = {arm} against {baseline}", name=name, arm=labels[1], baseline=labels[0])

    def _outcome_name(self) -> str:
        name = self.design_.response_name
        return f"P({name} = {self.positive_class_})" if "classes_" in vars(self) else name

    def _effect_name(self) -> str:
        outcome, contrast = self._outcome_name(), self._contrast()
        return _("Effect on {outcome} of {contrast}", outcome=outcome, contrast=contrast)

    def _checked_treatment(self, sample: Sample) -> Target:
        w, name = sample.treatment, self._treatment_name()
        if w is None:
            raise ShrinkwoodError(
                "A causal forest needs a treatment: name its column, as in treatment='treated', or"
                " call fit(X, y, treatment=w)."
            )
        if w.min() == w.max():
            raise ShrinkwoodError(
                f"Treated and untreated rows do not overlap: {name!r} is {w[0]:g} in every row."
            )
        units = np.arange(sample.n) if sample.cluster is None else sample.cluster
        values, frequencies = np.unique(w, return_counts=True)
        usual = w == values[frequencies.argmax()]
        fewest = len(np.unique(units[~usual]))
        if sample.treatment_labels:
            fewest = min(fewest, len(np.unique(units[usual])))
        if fewest < _LEAST_UNITS:
            unit = "rows" if sample.cluster is None else "clusters"
            raise ShrinkwoodError(
                f"One arm of {name!r} has too few {unit} ({fewest}): a causal forest needs"
                f" {_LEAST_UNITS} in each. Use OLS."
            )
        return Target.of(w, sample.weights, sample.counts)

    def _centred(
        self, sample: Sample, coded: Coded, outcome: Target, treatment: Target, bags: Bags
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outcome and the treatment less their expected values, and the latter's variance."""
        features, name = sample.features(), self._treatment_name()
        if sample.treatment_labels:
            overlap.refuse_without_overlap(sample, coded, treatment, name)
        basis = centring.linear_basis(coded, features)
        n_trees = int(np.clip(self.n_trees // 4, *_CENTRING_TREES))
        smooth = max(_USUAL_LEAF, np.sqrt(sample.n) / 2) * row_count(sample) / sample.n

        def expected(target: Target, min_leaf: float, index: int) -> np.ndarray:
            own = replace(bags, seed=bags.seed + index, n_trees=n_trees, share=0.5)
            growth = Growth(self.max_features_, min_leaf)
            return centring.expected_value(coded, features, basis, target, growth, own, self.n_jobs)

        self.propensity_ = expected(treatment, smooth, 1)
        if sample.treatment_labels:
            self.propensity_ = centring.as_propensity(
                self.propensity_, treatment.y, treatment.weights
            )
        overlap.refuse_if_determined(treatment, self.propensity_, name)
        w = treatment.y - self.propensity_
        if sample.treatment_labels:
            variance = self.propensity_ * (1 - self.propensity_)
        else:
            least = np.average(w * w, weights=treatment.weights) / 10
            variance = np.maximum(expected(treatment._replace(y=w * w), 4 * smooth, 3), least)
        return outcome.y - expected(outcome, _USUAL_LEAF, 2), w, variance

    def _predict(self, sample: Sample) -> np.ndarray:
        return honest.effects(self.trees_, sample.features(), None, self.n_jobs)[0]

    @partitionwise
    def predict_interval(self, X: Any = None, level: float = 0.95) -> pd.DataFrame:
        """Each row's effect (`fit`) with its confidence bounds `low` and `high`.

        Without `X`, the training rows' effects, out of bag. The bounds allow for sampling error,
        but not for the forest's smoothing of sharp changes.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
        >>> list(forest.predict_interval(data))
        ['fit', 'low', 'high', 'outside_domain']
        """
        check_number("level", level, 0, 1, strict=True)
        self.check_fitted()
        z = ndtri((1 + level) / 2)
        if X is None:
            effect, half = self.effects_, z * self.effect_errors_
            return pd.DataFrame({"fit": effect, "low": effect - half, "high": effect + half})
        sample = self.read_new(X)
        effect, error = over_unknown_levels(sample, self._effects_and_errors).T
        return self._interval_table(sample, effect, effect - z * error, effect + z * error)

    def _effects_and_errors(self, sample: Sample) -> np.ndarray:
        return np.column_stack(honest.effects(self.trees_, sample.features(), None, self.n_jobs))

    def average_effect(self, level: float = 0.95) -> pd.Series:
        """The doubly robust mean effect: `estimate`, `std_error`, `conf_low` and `conf_high`.

        >>> import shrinkwood as sw
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin")
        >>> float(forest.fit(sw.datasets.load("recidivism")).average_effect()["estimate"].round(1))
        -0.1
        """
        self.check_fitted()
        check_number("level", level, 0, 1, strict=True)
        estimate, error, df = self._last_slope(np.ones((len(self._scores_), 1)), self._scores_)
        half = stdtrit(df, (1 + level) / 2) * error
        bounds = {"conf_low": estimate - half, "conf_high": estimate + half}
        results = {"estimate": estimate, "std_error": error} | bounds
        return pd.Series(results, name=self._effect_name())

    def heterogeneity_test(self) -> pd.Series:
        """Whether the differences between `effects_` are real (Chernozhukov and others 2018).

        `estimate` is the slope of true effects on out-of-bag ones: 1 if they are right, 0 if they
        are noise. The one-sided `p_value` tests the latter.

        >>> import shrinkwood as sw
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin")
        >>> list(forest.fit(sw.datasets.load("recidivism")).heterogeneity_test().index)
        ['estimate', 'std_error', 'statistic', 'p_value']
        """
        self.check_fitted()
        w = self._treatment_residuals_
        differences = self.effects_ - np.average(self.effects_, weights=self._weights_)
        terms = np.column_stack([w, w * differences / (np.abs(differences).max() or 1)])
        slope, error, df = self._last_slope(terms, self._outcome_residuals_)
        statistic = slope / error if error else 0.0
        estimate, error = np.array([slope, error]) / (np.abs(differences).max() or 1)
        results = {"estimate": estimate, "std_error": error, "statistic": statistic}
        return pd.Series(results | {"p_value": stdtr(df, -statistic)})

    def _last_slope(self, terms: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
        """The last weighted least-squares slope, its robust error and its degrees of freedom."""
        root = np.sqrt(self._weights_)
        with single_blas:
            solver = np.linalg.pinv(terms * root[:, None]) * root
            slopes = solver @ y
            influence = solver[-1] * (y - terms @ slopes)
        if self._clusters_ is None:
            squares, n = np.sum(influence**2 / self._counts_), self._counts_.sum()
        else:
            squares, n = (
                np.sum(np.bincount(self._clusters_, influence) ** 2),
                self._clusters_.max() + 1,
            )
        if n <= 1:
            raise ShrinkwoodError(
                "sample_weight counts repeats; give sampling weights as weights=."
            )
        return float(slopes[-1]), float(np.sqrt(squares * n / (n - 1))), float(n - 1)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> NoReturn:
        """Refused: no row shows its own effect."""
        raise ShrinkwoodError(
            "Effects are never observed, so they have no score. See heterogeneity_test()."
        )

    def summary(self) -> Summary:
        """The average effect, and the evidence that effects differ."""
        average, test = self.average_effect(), self.heterogeneity_test()
        low, high = np.quantile(self.effects_, [0.1, 0.9])
        return Summary(
            f"Causal forest: the effect on {self._outcome_name()} of {self._contrast()}",
            [
                f"{self.n_rows_:,} rows used, {self.n_dropped_:,} left out.",
                average.to_frame("average effect").T,
                f"The middle 80% of estimated effects run from {number(low)} to {number(high)}."
                f"\nTest that they differ: p = {number(test['p_value'], 2)}."
                "\nThese are causal effects only if the predictors include every confounder.",
            ],
        )

    def _n_outputs(self) -> int:
        return honest.N_MOMENTS
