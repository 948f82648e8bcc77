"""What the tree and forest estimators share."""

from math import isqrt
from numbers import Integral, Real
from typing import Any

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.coding import MISSING, Bins, Coded
from shrinkwood.trees.packed import Trees

_ROWS_PER_DEFAULT_LEAF_ROW = 10


class TreeModel(Supervised):
    """A model that predicts from `trees_`, and routes missing predictors itself."""

    min_leaf: int | None = None
    max_depth: int | None = None
    weights: str | None = None
    random_state: RandomState = 0
    n_jobs: int | None = -1

    trees_: Trees = fitted()

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(routes_missing=True, has_split_importance=True)

    @property
    def _answers_new_levels(self) -> bool:
        return True

    def _growth(self, coded: Coded, sample: Sample, usual_leaf: int) -> Growth:
        """The size limits, checked. The default leaf shrinks to suit a small table."""
        check_integer("min_leaf", self.min_leaf, optional=True)
        check_integer("max_depth", self.max_depth, optional=True)
        if not coded.codes.shape[1]:
            raise ShrinkwoodError("A tree needs a predictor on the right of ~, as in 'y ~ x'.")
        if self.min_leaf is None:
            least = 1.0 if sample.counts is None else min(1.0, sample.counts.min())
            min_leaf = max(least, min(usual_leaf, row_count(sample) // _ROWS_PER_DEFAULT_LEAF_ROW))
        else:
            min_leaf = self.min_leaf
            refuse_if_no_split("min_leaf", min_leaf, 2 * min_leaf, sample)
        growth = Growth(max(1, len(coded.varying)), min_leaf)
        return growth._replace(max_depth=min(self.max_depth or sample.n, sample.n))

    def _predict(self, sample: Sample) -> np.ndarray:
        totals = self.trees_.total(sample.features(), n_jobs=self.n_jobs)[:, 0]
        return as_predictions(totals / self.trees_.n_trees, self._is_classifier())

    def _as_sum(self) -> Sum | None:
        if self._capabilities.predicts_effects:  # an effect is a ratio of two sums
            return None
        return Sum(trees=self.trees_, tree_share=1 / self.trees_.n_trees)

    def _split_importance(self, kind: str) -> np.ndarray:
        return self.trees_.importance(kind)

    def _n_outputs(self) -> int:
        return len(self.classes_) if self._is_classifier() and len(self.classes_) > 2 else 1

    def _check_state(self) -> None:
        expected = len(self.design_.feature_list()), self._n_outputs()
        trees = self.trees_
        if not trees.n_trees or (trees.n_columns, trees.value.shape[1]) != expected:
            raise ShrinkwoodError("The model's trees do not match its columns or its classes.")


def target_of(sample: Sample) -> Target:
    return Target.of(sample.y, sample.weights, sample.counts, sample.n_classes)


def row_count(sample: Sample) -> float:
    """The number of rows, repeats included."""
    return sample.n if sample.counts is None else float(sample.counts.sum())


def refuse_if_no_split(setting: str, value: int, needed: int, sample: Sample) -> None:
    if row_count(sample) < needed:
        raise ShrinkwoodError(
            "{setting}={value} allows no split: that takes {needed:,} rows, and there are"
            " {row_count:,g}. Lower {setting}.",
            setting=setting,
            value=value,
            needed=needed,
            row_count=row_count(sample),
        )


def as_predictions(values: np.ndarray, is_classifier: bool) -> np.ndarray:
    """Leaf values, rows by outputs, as numbers or as one probability per class."""
    if not is_classifier:
        return values[:, 0]
    return np.hstack([1 - values, values]) if values.shape[1] == 1 else values


def bins_of(max_bins: Any) -> Bins:
    """The coder's setting: one byte holds 255 bins and the missing code; more means exact."""
    if isinstance(max_bins, str) and max_bins == "auto":
        return "auto"
    check_integer("max_bins", max_bins, 2, optional=True)
    return None if max_bins is None or max_bins > MISSING + 1 else min(max_bins, MISSING)


def columns_per_split(max_features: Any, coded: Coded) -> int:
    """`max_features` as a number of columns. Constant columns are never drawn, nor counted."""
    p, n_columns = max(1, len(coded.varying)), coded.codes.shape[1]
    if isinstance(max_features, str) and max_features in ("sqrt", "third", "all"):
        return {"sqrt": isqrt(p), "third": max(1, p // 3), "all": p}[max_features]
    if isinstance(max_features, Integral):
        if not isinstance(max_features, bool) and 1 <= int(max_features) <= n_columns:
            return min(int(max_features), p)
    elif isinstance(max_features, Real) and 0 < float(max_features) <= 1:
        return max(1, int(float(max_features) * p + 1e-9))
    raise ShrinkwoodError(
        "max_features={max_features!r} must be a number of predictors from 1 to {n_columns}, a"
        " share of them above 0 and up to 1.0, 'sqrt', 'third', 'all', or None to have it chosen.",
        max_features=max_features,
        n_columns=n_columns,
    )
