"""The causal forest: how the effect of a treatment varies, and what it is on average."""

from dataclasses import replace
from math import isqrt
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from shrinkwood.causal import arms, honest, nuisance, overlap, scores
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.controls import without_outliers
from shrinkwood.causal.effect_model import EffectModel
from shrinkwood.causal.fixed_effects import unit_factors
from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.response.kinds import Numbers
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.dask_predict import partitionwise
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import with_interval_kind
from shrinkwood.inference.wald import critical_value
from shrinkwood.language import _, deferred, number
from shrinkwood.resampling.draws import Bags, renumbered
from shrinkwood.results.lines import rows_line
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import single_blas
from shrinkwood.trees.base import TreeModel, bins_of, columns_per_split, row_count, target_of
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import Coded, code_sample

_USUAL_LEAF = 5
_LEAST_TREES = 50
_LEAST_COMPLETE_ROWS = 10
_SHARP_PROPENSITIES = 1e-4, 0.99
_NUISANCE_TREES = 50, 200  # a quarter of n_trees, within these bounds


class CausalForest(TreeModel, EffectModel):
    """The effect of a treatment on each row, supposing that the predictors hold every confounder.

    `predict` gives effects, not outcomes. A treatment with two values is compared with its
    baseline; other numbers are a dose, whose effect is per unit. On a response of two classes,
    effects are changes in the probability of `positive_class_`. Rows with gaps get an effect, but
    averages leave them out, since a confounder that is missing is not controlled for.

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

    n_trees: int = 2000
    max_features: int | float | str | None = None
    max_bins: int | None = 256

    max_features_: int = fitted()
    _counts_: np.ndarray = fitted()
    _scores_: np.ndarray = fitted()
    propensity_: np.ndarray = fitted()
    _clusters_: np.ndarray | None = fitted()
    _weights_: np.ndarray = fitted()
    effects_: np.ndarray = fitted()
    effect_errors_: np.ndarray = fitted()
    _outcome_residuals_: np.ndarray = fitted()
    _treatment_residuals_: np.ndarray = fitted()

    _interval_kinds = ("confidence",)
    _method = deferred("Causal forest")

    def _fit_sample(self, sample: Sample) -> Self:
        _refuse_units([fixed.name for fixed in sample.design.absorbed])
        return super()._fit_sample(sample)

    def _fit(self, sample: Sample) -> None:
        check_integer("n_trees", self.n_trees, _LEAST_TREES)
        sample = arms.with_numeric_outcome(sample)
        assigned = arms.checked_treatment(sample, self._treatment_name())
        _refuse_units(unit_factors(sample))
        is_complete = self._complete_rows(sample)
        outcome, treatment = target_of(sample), Target.of(assigned, sample.weights, sample.counts)
        # Bins that knew the outcome would let a row shape the splits that it must not.
        treatment_sample = sample.with_response(Numbers(treatment.y))
        coded, features = (
            code_sample(treatment_sample, bins_of(self.max_bins), self.n_jobs),
            sample.features(),
        )
        growth, p = self._growth(coded, sample, _USUAL_LEAF), max(1, len(coded.varying))
        chosen = self.max_features
        self.max_features_ = (
            min(p, isqrt(p) + 20) if chosen is None else columns_per_split(chosen, coded)
        )
        growth = growth._replace(max_features=self.max_features_)
        self.treatment_labels_ = sample.treatment_labels
        self._clusters_, self._weights_ = renumbered(sample.cluster), outcome.weights * is_complete
        self._counts_ = outcome.counts
        bags = Bags(self._seed(), self.n_trees, sample.n, self._clusters_)

        with single_blas:
            y, w, variance = self._residuals(sample, coded, outcome, treatment, bags)
        centred = outcome._replace(y=y, treatment=w)
        self.trees_, in_bag = honest.grow_honest_forest(coded, centred, growth, bags, self.n_jobs)
        self.effects_, self.effect_errors_ = honest.effects(
            self.trees_, features, in_bag, self.n_jobs
        )
        unknown = ~np.isfinite(self.effects_)  # in every bag: one row in 2^(n_trees/2)
        self.effects_[unknown] = np.sum(outcome.weights * w * y) / np.sum(outcome.weights * w * w)
        self._outcome_residuals_, self._treatment_residuals_ = y, w
        self._scores_ = scores.doubly_robust_scores(self.effects_, y, w, variance)

    def _complete_rows(self, sample: Sample) -> np.ndarray:
        features = sample.features()
        if sparse.issparse(features) or not (is_missing := np.isnan(features)).any():
            return np.ones(sample.n, bool)
        is_complete = ~is_missing.any(axis=1)
        if is_complete.sum() < _LEAST_COMPLETE_ROWS:
            raise ShrinkwoodError(
                "An average effect needs complete rows, and there are {count}. {name!r} has the"
                " most gaps: leave it out if it confounds nothing.",
                count=is_complete.sum(),
                name=sample.design.feature_list()[is_missing.sum(axis=0).argmax()].name,
            )
        arms.checked_treatment(sample.take(np.flatnonzero(is_complete)), self._treatment_name())
        return is_complete

    def _residuals(
        self, sample: Sample, coded: Coded, outcome: Target, treatment: Target, bags: Bags
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The outcome and the treatment less their expected values, and the latter's variance."""
        name = self._treatment_name()
        if sample.treatment_labels:
            self._overlap_ = overlap.find_overlap(sample, coded, treatment, name)
        basis = nuisance.linear_basis(coded, without_outliers(sample).features())
        n_trees = int(np.clip(self.n_trees // 4, *_NUISANCE_TREES))
        smooth = max(_USUAL_LEAF, np.sqrt(sample.n) / 2) * row_count(sample) / sample.n

        def expected(
            target: Target, min_leaf: float, index: int, basis: np.ndarray = basis
        ) -> np.ndarray:
            nuisance_bags = replace(bags, seed=bags.seed + index, n_trees=n_trees, share=0.5)
            growth = Growth(self.max_features_, min_leaf)
            return nuisance.expected_value(coded, basis, target, growth, nuisance_bags, self.n_jobs)

        if sample.treatment_labels and self._overlap_.refusals:
            # Where an arm is absent, a trend and a logit would blur the edge that trees find.
            shares = expected(treatment, smooth / 4, 1, basis[:, :0])
            self.propensity_ = shares.clip(*_SHARP_PROPENSITIES)
        else:
            self.propensity_ = expected(treatment, smooth, 1)
            if sample.treatment_labels:
                self.propensity_ = nuisance.as_propensity(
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
    def predict_interval(
        self,
        new: Any = None,
        level: float = 0.95,
        *,
        kind: str | None = None,
        scale: str = "formula",
    ) -> pd.DataFrame:
        """Each row's effect (`fit`) with its confidence bounds `low` and `high`.

        Without `new`, the training rows' effects, out of bag. The bounds allow for sampling error,
        but not for the forest's smoothing of sharp changes.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin").fit(data)
        >>> list(forest.predict_interval(data))
        ['fit', 'low', 'high', 'outside_domain']
        """
        if new is not None:
            return super().predict_interval(new, level, kind=kind, scale=scale)
        kind = self._checked_interval_kind(level, kind, scale)
        effect, half = self.effects_, critical_value(level) * self.effect_errors_
        table = pd.DataFrame({"fit": effect, "low": effect - half, "high": effect + half})
        return with_interval_kind(table, kind)

    def _interval_sample(
        self, sample: Sample, level: float, kind: str = "confidence"
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        effect, error = over_unknown_levels(sample, self._effects_and_errors).T
        half = critical_value(level) * error
        return effect, effect - half, effect + half

    def _effects_and_errors(self, sample: Sample) -> np.ndarray:
        return np.column_stack(honest.effects(self.trees_, sample.features(), None, self.n_jobs))

    def _outside(self, sample: Sample) -> np.ndarray:
        flags = super()._outside(sample)
        if "_overlap_" in vars(self):
            flags[sample.rows] |= self._overlap_.lacks(sample.features())
        return flags

    def _contrasts(self) -> list[Contrast]:
        self._check_fitted()
        y, w, labels = self._outcome_residuals_, self._treatment_residuals_, self.treatment_labels_
        treatment = self.propensity_ + w
        return [
            Contrast(
                labels=labels,
                treatment=np.abs(treatment.round()) if labels else treatment,
                compared=self._weights_ > 0,
                propensity=self.propensity_,
                outcome_residuals=y,
                treatment_residuals=w,
                effects=self.effects_,
                errors=y - w * self.effects_,
                scores=self._scores_,
                sampling=self._sampling(),
            )
        ]

    def heterogeneity_test(self) -> pd.Series:
        """Whether the differences between `effects_` are real (Chernozhukov and others 2018).

        `estimate` is the slope of true effects on out-of-bag ones: 1 if they are right, 0 if they
        are noise. The one-sided `p_value` tests the latter.

        >>> import shrinkwood as sw
        >>> forest = sw.CausalForest("arrest ~ age + prio", treatment="fin")
        >>> list(forest.fit(sw.datasets.load("recidivism")).heterogeneity_test().index)
        ['estimate', 'std_error', 'statistic', 'p_value']
        """
        self._check_fitted()
        y, w = self._outcome_residuals_, self._treatment_residuals_
        return scores.calibration_test(self.effects_, y, w, self._sampling())

    def _sampling(self) -> scores.RowSampling:
        return scores.RowSampling(self._weights_, self._counts_, self._clusters_)

    def summary(self) -> Summary:
        """The average effect, and the evidence that effects differ."""
        test = self.heterogeneity_test()
        groups = self._difference_blocks()
        caveat = _("These are causal effects only if the predictors include every confounder.")
        n_incomplete = np.count_nonzero(self._weights_ == 0)
        gaps = _("Averages and tests leave out the {count:,} rows with gaps.", count=n_incomplete)
        low, high = np.quantile(self.effects_, [0.1, 0.9])
        return Summary(
            _(
                "Causal forest: the effect on {outcome} of {contrast}",
                outcome=self._outcome_name(),
                contrast=self._contrast_name(),
            ),
            [
                rows_line(self.n_rows_, self.n_dropped_),
                gaps if n_incomplete else "",
                *self._average_blocks(),
                _(
                    "The middle 80% of estimated effects run from {low} to {high}.\nTest that they"
                    " differ: {p_value}.",
                    low=number(low),
                    high=number(high),
                    p_value=p_value_text(test["p_value"], named=True),
                )
                + ("" if groups else f"\n{caveat}"),
                *groups,
                caveat if groups else "",
            ],
        )

    def _n_outputs(self) -> int:
        return honest.N_MOMENTS


def _refuse_units(names: list[str]) -> None:
    if names:
        raise ShrinkwoodError(
            "A causal forest cannot control for the units of {name}. DML can, as fixed effects.",
            name=names[0],
        )
