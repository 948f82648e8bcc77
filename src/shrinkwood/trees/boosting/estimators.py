"""Gradient boosting: the estimators and their defaults."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, listed
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.sums import Sum
from shrinkwood.estimator.supervised import Classifier
from shrinkwood.families import FAMILIES, Family, default_family
from shrinkwood.families.boosting import BoostingLoss
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.results.lines import rows_line
from shrinkwood.results.summary import Summary
from shrinkwood.trees.base import TreeModel, refuse_if_no_split, row_count
from shrinkwood.trees.boosting.monotone import directions_of
from shrinkwood.trees.boosting.problem import BoostingProblem, problem_of
from shrinkwood.trees.boosting.run import Hyperparameters, Run
from shrinkwood.trees.boosting.stopping import best_trial
from shrinkwood.trees.boosting.sweep import total_scores
from shrinkwood.trees.coding import MISSING, Coded, code_sample

_MOST_ROUNDS = 1000
_ROUNDS_WITHOUT_STOPPING = 100
_MOST_LEAVES = 4096
_WIDE = 200  # columns
# What early stopping starts from, by the least number of rows: learning rate, subsample, and the
# tree sizes to try. Small tables gain from slow learning, small trees and averaging over draws.
_DEFAULTS = {
    0: (0.05, 0.85, (3,)),
    200: (0.05, 0.85, (8, 3)),
    2_000: (0.1, 0.85, (12, 4)),
    5_000: (0.1, 0.85, (31, 12, 4)),
    20_000: (0.1, 1.0, (16,)),
    100_000: (0.1, 1.0, (31,)),
}


class _Boosting(TreeModel):
    n_trees: int | None = None
    learning_rate: float | None = None
    max_leaves: int | None = None
    early_stopping: bool = True
    subsample: float | None = None
    max_bins: int | None = None
    monotone: Mapping[str, int] | None = None
    groups: str | None = None

    baseline_: np.ndarray = fitted()
    """The score of each output before any tree; of two classes, the log-odds of `classes_[1]`."""
    _losses_: np.ndarray = fitted()
    n_trees_: int = fitted()
    learning_rate_: float = fitted()
    max_leaves_: int = fitted()
    min_leaf_: int = fitted()
    subsample_: float = fitted()

    _holding_out = deferred("Fit it again with early_stopping=True, which holds rows out.")
    _expected_failed_checks: ClassVar[dict[str, str]] = {
        f"check_sample_weight_equivalence_on_{kind}_data": "A row's copies are held out together."
        for kind in ("dense", "sparse")
    }

    def _loss(self) -> BoostingLoss:
        return _loss_for(self._response_task)

    def _problem(self, sample: Sample, coded: Coded) -> BoostingProblem:
        return problem_of(sample, coded, self._loss())

    def _runner(self, sample: Sample) -> Callable[..., Run]:
        return Run

    def _fit(self, sample: Sample) -> None:
        self._check_settings(sample)
        max_bins = self.max_bins or _default_bins(sample, self.early_stopping)
        directions = self._directions(sample)
        coded = code_sample(
            sample, max_bins, self.n_jobs, tuple(np.flatnonzero(directions).tolist())
        )
        problem = self._problem(sample, coded)
        self.baseline_ = problem.start.baseline
        candidates, seeds = self._candidates(problem), child_seeds(self._seed(), 2)
        # A trial's leaves are a little smaller than the final fit's.
        useful = coded.without_rarer(3 * candidates[0].min_leaf // 4, sample.counts)
        if 0 < len(useful.varying) < len(coded.varying):
            problem = self._problem(sample, useful)
        problem = problem.constrained(directions)
        new_run = partial(self._runner(sample), problem)
        if self.early_stopping:
            most, seed = self.n_trees or _MOST_ROUNDS, int(seeds[0])
            is_free = self.n_trees is None and self.learning_rate is None
            trial = best_trial(
                sample, new_run, candidates, most, seed, self.n_jobs, may_accelerate=is_free
            )
            params, n_rounds, run, self._losses_, rows, fit = trial
            if self._predicts_numbers:
                # An additive fit is of what the baseline and the offset leave of the response.
                self._hold_out(sample, fit[0] + sample.y[rows] - problem.start.y[rows], rows)
        else:
            params, n_rounds, run = candidates[0], self.n_trees or _ROUNDS_WITHOUT_STOPPING, None
        if run is None:
            run = new_run(params, seeds[1], n_jobs=self.n_jobs)
            run.grow(n_rounds)
        if not self.early_stopping:
            self._losses_ = run.losses()[1:] * [1 / sample.total_weight(), np.nan]
        self.trees_, self.n_trees_ = run.trees(n_rounds), n_rounds
        self.learning_rate_, self.max_leaves_ = params.learning_rate, params.max_leaves
        self.min_leaf_, self.subsample_ = params.min_leaf, params.subsample
        if not len(self.trees_.column) and self.min_leaf and _only_min_leaf_stops(problem, params):
            raise ShrinkwoodError(
                "min_leaf={min_leaf} allows no split: no column parts the rows into two sets that"
                " large. Lower min_leaf.",
                min_leaf=self.min_leaf,
            )

    def _directions(self, sample: Sample) -> np.ndarray:
        """Of the score, which for two classes is that of the second."""
        directions = directions_of(self.monotone, sample.design)
        if sample.n_classes > 2 and directions.any():
            raise ShrinkwoodError("monotone needs a response of numbers, times or two classes.")
        return -directions if sample.n_classes == 2 and sample.positive == 0 else directions

    def _check_settings(self, sample: Sample) -> None:
        for name in ("n_trees", "min_leaf", "max_depth"):
            check_integer(name, getattr(self, name), optional=True)
        for name, most in {"max_leaves": _MOST_LEAVES, "max_bins": MISSING}.items():
            check_integer(name, getattr(self, name), 2, optional=True)
            check_number(name, getattr(self, name), 2, most, optional=True)
        for name in ("learning_rate", "subsample"):
            check_number(name, getattr(self, name), 0, strict=True, optional=True)
            check_number(name, getattr(self, name), 0, 1, optional=True)
        if not isinstance(self.early_stopping, np.bool_):
            check_choice("early_stopping", self.early_stopping, (True, False))
        if not sample.design.formula.terms:
            raise ShrinkwoodError("Boosting needs a predictor on the right of ~, as in 'y ~ x'.")
        needed = 2 * (self.min_leaf or 1)
        if self.min_leaf is not None and sample.n < needed:
            refuse_if_no_split("min_leaf", self.min_leaf, needed, sample)
        if self.subsample and self.subsample * max(row_count(sample), sample.n) < needed:
            raise ShrinkwoodError(
                "subsample={subsample} allows no split: that takes {needed:,} of the"
                " {row_count:,g} rows. Raise subsample or lower min_leaf.",
                subsample=self.subsample,
                needed=needed,
                row_count=row_count(sample),
            )

    def _candidates(self, problem: BoostingProblem) -> list[Hyperparameters]:
        """The settings to choose from.

        Early stopping starts from `_DEFAULTS`. Without it, the rate is 0.1 and a tree has √n / 3
        leaves, from 4 to 31. `min_leaf` is √n / 5, from 1 to 20, and a quarter of that with
        randomised splits.
        """
        if self.early_stopping:
            # Copies are held out and drawn together, so they make a table no larger.
            size = len(problem.start.y)
            rate, subsample, leaves = _DEFAULTS[max(n for n in _DEFAULTS if n <= size)]
        else:
            size = problem.size
            rate, subsample, leaves = 0.1, 1.0, (int(np.clip(np.sqrt(size) / 3, 4, 31)),)
        # The slow rate counts on having hundreds of cheap trees.
        if self.n_trees is not None or len(problem.columns) > _WIDE:
            rate = 0.1
        min_leaf = self.min_leaf or int(np.clip(round(np.sqrt(size) / 5), 1, 20))
        if size < 20 * min_leaf or not len(problem.coded.varying):
            subsample = 1.0
        # Where rows are drawn by default, the splits are too. Their noise averages out, so leaves
        # can be small enough for rare cases.
        is_randomised = subsample < 1 and self.subsample is None
        if is_randomised:
            min_leaf = self.min_leaf or max(1, min_leaf // 4)
        depth = min(self.max_depth or _MOST_LEAVES, _MOST_LEAVES)
        if self.max_leaves or self.max_depth:
            leaves = (self.max_leaves or min(2 ** int(depth), _MOST_LEAVES),)
        rate, subsample = float(self.learning_rate or rate), float(self.subsample or subsample)
        shared = int(depth), int(min_leaf), subsample, is_randomised
        return [Hyperparameters(rate, int(count), *shared) for count in leaves]

    def _predict(self, sample: Sample) -> np.ndarray:
        cycle = len(self.baseline_)
        scores = total_scores(self.trees_, sample.features(), cycle, self.n_jobs) + self.baseline_
        if sample.offset is not None:
            scores += sample.offset[:, None]
        return self._loss().predictions(scores)

    def _as_sum(self) -> Sum:
        def start(sample: Sample) -> np.ndarray:
            offset = np.zeros(sample.n) if sample.offset is None else sample.offset
            return self.baseline_ + offset[:, None]

        link = default_family(self._response_task).link
        return Sum(link=link, terms=start, reads=[], trees=self.trees_, cycle=len(self.baseline_))

    @property
    def loss_curve_(self) -> pd.DataFrame:
        """By number of trees: the mean `training` loss and, with early stopping, the `held_out`.

        Under 20,000 rows, unless `n_trees` or `learning_rate` is given, it is interpolated from
        trials that took longer steps.
        """
        self._check_fitted()
        rounds = pd.RangeIndex(1, len(self._losses_) + 1, name="n_trees")
        return pd.DataFrame(self._losses_, rounds, ["training", "held_out"]).dropna(axis=1)

    def summary(self) -> Summary:
        """The number and size of the trees, and their loss."""
        self._check_fitted()
        losses, name = self.loss_curve_.loc[self.n_trees_], _(self._loss().label)
        per_class = _(" for each class") if len(self.baseline_) > 1 else ""
        lines = [
            rows_line(self.n_rows_, self.n_dropped_),
            _(
                "{n_trees:,} trees{each} of up to {max_leaves:,} leaves, at a learning rate of"
                " {learning_rate:g}.",
                n_trees=self.n_trees_,
                each=per_class,
                max_leaves=self.max_leaves_,
                learning_rate=self.learning_rate_,
            ),
        ]
        if "held_out" in losses:
            lines.append(
                _(
                    "Held-out {name}: {loss}, a little optimistic since it chose the trees.",
                    name=name,
                    loss=number(losses["held_out"]),
                )
            )
            if len(self._losses_) - self.n_trees_ < 5:
                lines.append(_("It was still falling at the last tree: raise n_trees."))
        else:
            lines.append(_("Training {name}: {loss}.", name=name, loss=number(losses["training"])))
        if self._is_classifier() and len(self.classes_) == 2:
            lines.append(_("The positive class is {value}.", value=listed([self.positive_class_])))
        title = _("Boosting for {response}", response=self.design_.response_name)
        return Summary(title, ["\n".join(lines)])

    def _check_state(self) -> None:
        cycle, trees = self._n_outputs(), self.trees_
        if (
            np.shape(self.baseline_) != (cycle,)
            or (trees.n_trees, trees.value.shape[1]) != (self.n_trees_ * cycle, 1)
            or trees.n_columns != len(self.design_.feature_list())
        ):
            raise ShrinkwoodError("The model's trees do not match its columns or its classes.")


def _loss_for(task: Task) -> BoostingLoss:
    loss = default_family(task).boosting
    assert loss is not None
    return loss


def _regression_losses() -> dict[str, tuple[Task, BoostingLoss]]:
    """What the `loss` setting may name."""
    return {
        family.boosting.name: (family.task, family.boosting)
        for family in FAMILIES.values()
        if family.boosting and family.task in ("regression", "count")
    }


def _default_bins(sample: Sample, stops_early: bool) -> int:
    """Fewer on a short, wide table, where searching the bins would cost more than filling them.

    The many small steps of early stopping do better with a few rows in each bin.
    """
    n_rows, n_columns = max(row_count(sample), sample.n), max(1, sample.features().shape[1])
    n_bins = max(n_rows // 20, 2048 // n_columns)
    return int(np.clip(min(n_bins, n_rows // 4) if stops_early else n_bins, 31, MISSING))


def _only_min_leaf_stops(problem: BoostingProblem, params: Hyperparameters) -> bool:
    """Whether a tree on all rows splits with smaller leaves, but not with these."""
    splits = []
    for min_leaf in (1, params.min_leaf):
        run = Run(problem, params._replace(min_leaf=min_leaf, subsample=1.0), 0)
        run.grow(1)
        splits.append(len(run.trees(1).column))
    return splits[0] > splits[1] == 0


class BoostingRegressor(_Boosting):
    """A sum of small trees, each fitted to what the ones before it left unexplained.

    A setting left at None is chosen to suit the table.

    Args:
        loss: "squared", or "poisson" for counts and rates, whose offset is on the log scale.
        n_trees: with early stopping, the most (1,000); without it, the number (100).
        learning_rate: the share of each tree's step that is taken.
        max_leaves, max_depth, min_leaf: limits on each tree.
        early_stopping: choose the number of trees, and on smaller tables their size, on held-out
            rows.
        subsample: the share of the rows that each tree draws. Left at None under 20,000 rows,
            splits are randomised too.
        max_bins: the thresholds tried in a column, up to 255.
        monotone: by predictor, 1 if the prediction may only rise with it, or -1 if only fall.
        weights: a column of relative loss weights.
        groups: a column whose groups are held out whole.

    Attributes:
        n_trees_, learning_rate_, max_leaves_, min_leaf_, subsample_: what was used.
        loss_curve_: the loss against the number of trees.

    >>> import shrinkwood as sw
    >>> model = sw.BoostingRegressor("log(Salary) ~ .").fit(sw.datasets.load("hitters"))
    >>> bool(model.loss_curve_["held_out"][model.n_trees_] < 0.3)
    True
    """

    loss: str = "squared"

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_offset=True)

    def _settings_for(self, family: Family) -> dict[str, Any]:
        return {"loss": (family.boosting or _loss_for(family.task)).name}

    @property
    def _response_task(self) -> Task:
        tasks = (task for name, (task, _) in _regression_losses().items() if name == self.loss)
        return next(tasks, "regression")  # a bad setting is for `fit` to refuse

    def _loss(self) -> BoostingLoss:
        check_choice("loss", self.loss, losses := _regression_losses())
        return losses[self.loss][1]


class BoostingClassifier(_Boosting, Classifier):
    """Boosted trees for the log-odds, by Newton steps as in LogitBoost.

    It has the settings and results of `BoostingRegressor`. Beyond two classes each round grows one
    tree per class, and `n_trees` counts rounds.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> sw.BoostingClassifier("arrest ~ age + prio").fit(data).predict_proba(data).shape
    (432, 2)
    """
