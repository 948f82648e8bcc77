"""Gradient boosting: the estimators and their defaults."""

import numpy as np
from scipy.special import softmax

from shrinkwood.core.base import Classifier
from shrinkwood.core.seeds import RandomState, child_seeds
from shrinkwood.design.response import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.trees.base import TreeModel, refuse_if_no_split, target_of
from shrinkwood.trees.boosting_run import Problem, Recipe, Run
from shrinkwood.trees.boosting_state import LOGISTIC, POISSON, SQUARED
from shrinkwood.trees.boosting_stopping import Trial, best_trial, held_out_sets
from shrinkwood.trees.coding import MISSING, Coded, code_sample

_MOST_ROUNDS = 1000
_ROUNDS_WITHOUT_STOPPING = 100
_MOST_LEAVES = 4096
_PENALTY_ROWS = 4  # each leaf's Hessian gains that of so many average rows, except in least squares


class _Boosting(TreeModel):
    baseline_: np.ndarray

    _expected_failed_checks = dict.fromkeys(
        [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
        "a weighted row is held out whole, while its copies would be dealt out one by one",
    )

    def __init__(
        self,
        formula: str | None = None,
        *,
        n_trees: int | None = None,
        learning_rate: float | None = None,
        max_leaves: int | None = None,
        min_leaf: int | None = None,
        early_stopping: bool = True,
        max_depth: int | None = None,
        subsample: float | None = None,
        max_bins: int | None = None,
        weights: str | None = None,
        groups: str | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = -1,
    ) -> None:
        self.formula = formula
        self.n_trees = n_trees
        self.learning_rate = learning_rate
        self.max_leaves = max_leaves
        self.min_leaf = min_leaf
        self.early_stopping = early_stopping
        self.max_depth = max_depth
        self.subsample = subsample
        self.max_bins = max_bins
        self.weights = weights
        self.groups = groups
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _fit(self, sample: Sample) -> None:
        self._check_settings(sample)
        coded = code_sample(sample, self.max_bins or _default_bins(sample), self.n_jobs)
        problem = self._problem(sample, coded)
        recipes = self._recipes(sample, problem)
        seeds = child_seeds(self._seed(), 7)
        run = None
        if self.early_stopping:
            held_out, refits = held_out_sets(sample, int(seeds[0]))
            options = {"keeps_trees": not refits, "n_jobs": self.n_jobs}
            trials = [Trial(problem, recipe, held_out, seeds[2:], **options) for recipe in recipes]
            trial = best_trial(trials, self.n_trees or _MOST_ROUNDS)
            recipe, n_rounds, losses = trial.recipe, trial.best_rounds, trial.losses
            run = None if refits else trial.runs[0]
            del trials, trial
        else:
            recipe, n_rounds = recipes[0], self.n_trees or _ROUNDS_WITHOUT_STOPPING
        if run is None:
            run = Run(problem, recipe, seeds[1], n_jobs=self.n_jobs)
            run.grow(n_rounds)
        if not self.early_stopping:
            losses = run.losses() * [1 / sample.total_weight(), np.nan]
        self.trees_, self.n_trees_, self._losses_ = run.trees(n_rounds), n_rounds, losses
        self.learning_rate_, self.max_leaves_ = recipe.learning_rate, recipe.max_leaves
        self.min_leaf_, self.subsample_ = recipe.min_leaf, recipe.subsample

    def _check_settings(self, sample: Sample) -> None:
        check_integer("n_trees", self.n_trees, optional=True)
        check_integer("max_leaves", self.max_leaves, 2, optional=True)
        check_integer("min_leaf", self.min_leaf, optional=True)
        check_integer("max_depth", self.max_depth, optional=True)
        check_integer("max_bins", self.max_bins, 2, optional=True)
        check_choice("early_stopping", self.early_stopping, (True, False))
        for name in ("learning_rate", "subsample"):
            if getattr(self, name) != 1:
                check_number(name, getattr(self, name), 0, 1, strict=True, optional=True)
        for name, most in {"max_leaves": _MOST_LEAVES, "max_bins": MISSING}.items():
            check_number(name, getattr(self, name), 2, most, optional=True)
        if not sample.design.formula.terms:
            raise ShrinkwoodError("Boosting needs a predictor on the right of ~, as in 'y ~ x'.")

    def _problem(self, sample: Sample, coded: Coded) -> Problem:
        """Sets `baseline_`, the score of each output before any tree."""
        target = target_of(sample)
        y, offset, loss = target.y, sample.offset, self._loss()
        if loss == LOGISTIC:
            shares = np.bincount(sample.y, target.weights) / target.weights.sum()
            start = shares[1:] / shares[0] if len(shares) == 2 else shares
            self.baseline_, start = np.log(start), start[:, None]
            hessian = np.mean(shares * (1 - shares))
        elif loss == POISSON:
            top = 0.0 if offset is None else offset.max()
            exposure = np.ones(sample.n) if offset is None else np.exp(offset - top)
            rate = max(np.sum(target.weights * y) / np.sum(target.weights * exposure), 1e-100)
            self.baseline_ = np.log([rate]) - top
            start = np.maximum(rate * exposure, 1e-100)[None]
            hessian = min(np.average(y, weights=target.weights), 0.25)
        else:
            y = y if offset is None else y - offset
            self.baseline_ = np.array([np.average(y, weights=target.weights)])
            y, start, hessian = y - self.baseline_, np.zeros((1, 1)), 0.0

        repeats = weight = None
        if sample.counts is not None and (sample.counts >= 1.5).any():
            repeats = np.clip(np.rint(sample.counts), 1, 2**31)
        if sample.weights is not None:
            weight = target.weights if repeats is None else target.weights / repeats
            hessian *= np.average(weight, weights=repeats)
        codes = (
            coded.codes
            if len(coded.varying) == coded.codes.shape[1]
            else coded.codes[:, coded.varying]
        )
        return Problem(
            coded,
            np.ascontiguousarray(codes),
            codes.T.copy(),
            loss,
            y,
            weight,
            repeats,
            start,
            _PENALTY_ROWS * hessian,
        )

    def _recipes(self, sample: Sample, problem: Problem) -> list[Recipe]:
        size = sample.n if problem.repeats is None else int(problem.repeats.sum())
        if self.min_leaf is not None:
            refuse_if_no_split("min_leaf", self.min_leaf, 2 * self.min_leaf, sample)
        min_leaf = self.min_leaf or int(np.clip(size // 20, 1, 20))
        return [
            Recipe(
                self.learning_rate or 0.1,
                self.max_leaves or 31,
                self.max_depth or _MOST_LEAVES,
                min_leaf,
                self.subsample or 1.0,
            )
        ]

    def _loss(self) -> int:
        return LOGISTIC

    def _predict(self, sample: Sample) -> np.ndarray:
        cycle = len(self.baseline_)
        totals = self.trees_.total(sample.features(), cycle=cycle, n_jobs=self.n_jobs)
        scores = totals[:, :, 0] + self.baseline_
        if self._is_classifier():
            return softmax(np.hstack([-scores, scores]) / 2 if cycle == 1 else scores, axis=1)
        score = scores[:, 0] if sample.offset is None else scores[:, 0] + sample.offset
        return np.exp(score) if self._loss() == POISSON else score


def _default_bins(sample: Sample) -> int:
    return MISSING


class BoostingRegressor(_Boosting):
    _takes_offset = True

    def __init__(
        self,
        formula: str | None = None,
        *,
        loss: str = "squared",
        n_trees: int | None = None,
        learning_rate: float | None = None,
        max_leaves: int | None = None,
        min_leaf: int | None = None,
        early_stopping: bool = True,
        max_depth: int | None = None,
        subsample: float | None = None,
        max_bins: int | None = None,
        weights: str | None = None,
        groups: str | None = None,
        random_state: RandomState = 0,
        n_jobs: int | None = -1,
    ) -> None:
        super().__init__(
            formula,
            n_trees=n_trees,
            learning_rate=learning_rate,
            max_leaves=max_leaves,
            min_leaf=min_leaf,
            early_stopping=early_stopping,
            max_depth=max_depth,
            subsample=subsample,
            max_bins=max_bins,
            weights=weights,
            groups=groups,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.loss = loss

    @property
    def _task(self) -> Task:
        return "count" if self.loss == "poisson" else "regression"

    def _loss(self) -> int:
        check_choice("loss", self.loss, ("squared", "poisson"))
        return POISSON if self.loss == "poisson" else SQUARED


class BoostingClassifier(_Boosting, Classifier):
    pass
