"""How many trees to grow, judged on rows that they never saw."""

import numpy as np

from shrinkwood.core.folds import dealing_order
from shrinkwood.core.threads import thread_map
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.trees.boosting_run import Problem, Recipe, Run

_FOLDS = 5
_ENOUGH_HELD_OUT = 1_000  # rows; small tables take several folds to reach it
_MOST_HELD_OUT = 20_000
_REFIT_BELOW = 20_000  # rows; past it, the tenth held out is not worth a second run
_ROUNDS_PER_LOOK = 20
_VISITS_FOR_THREADS = 1_000_000
_TOLERANCE = 1e-4  # a smaller relative fall in the loss is no progress


def held_out_sets(sample: Sample, seed: int) -> tuple[list[np.ndarray], bool]:
    """The rows that each trial holds out, and whether to refit on all rows afterwards.

    Groups stay whole, and classes are spread evenly.
    """
    turn = dealing_order(sample.n, seed, sample.strata, sample.groups)
    units = int(turn.max()) + 1
    if units < 2:
        unit = "row (1 sample)" if sample.groups is None else "group"
        raise ShrinkwoodError(
            f"Early stopping needs more than one {unit}. Pass early_stopping=False."
        )
    rarest = units if sample.classes is None else _rarest_worth(sample.y, units)
    if rarest >= _REFIT_BELOW:
        return [np.flatnonzero(turn % max(10, units // _MOST_HELD_OUT) == 0)], False
    n_trials = min(_FOLDS, units, -(-_ENOUGH_HELD_OUT * _FOLDS // rarest))
    return [np.flatnonzero(turn % _FOLDS == fold) for fold in range(n_trials)], True


def _rarest_worth(y: np.ndarray, units: int) -> int:
    """The rows that a table is worth when nearly all of them are in one class."""
    return min(units, 20 * (len(y) - int(np.bincount(y).max())))


class Trial:
    """One recipe on every held-out set, grown in step."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        held_out: list[np.ndarray],
        seeds: np.ndarray,
        *,
        keeps_trees: bool,
        n_jobs: int | None,
    ) -> None:
        n = len(problem.y)
        self.recipe, self._n_jobs = recipe, n_jobs
        self.runs = []
        for rows, seed in zip(held_out, seeds, strict=False):
            # Leaves shrink with the table, so that a trial can split wherever the refit can.
            share = 1 if keeps_trees else 1 - len(rows) / n
            smaller = recipe._replace(min_leaf=max(1, int(recipe.min_leaf * share)))
            threads = n_jobs if len(held_out) == 1 else 1
            self.runs.append(
                Run(problem, smaller, seed, rows, keeps_trees=keeps_trees, n_jobs=threads)
            )
        unseen = sum(map(problem.total_weight, held_out))
        whole = problem.total_weight(np.arange(n))
        self._weights = np.array([len(held_out) * whole - unseen, unseen])
        self.losses = np.empty((0, 2))
        """Rounds by (training, held out): the mean loss after each."""

    def grow(self, n_rounds: int) -> None:
        visits = n_rounds * self.runs[0].visits_per_round
        n_jobs = self._n_jobs if visits > _VISITS_FOR_THREADS else 1
        thread_map(lambda run: run.grow(n_rounds), self.runs, n_jobs=n_jobs)
        self.losses = sum(run.losses() for run in self.runs) / self._weights

    @property
    def best_loss(self) -> float:
        return float(self.losses[:, 1].min())

    @property
    def best_rounds(self) -> int:
        """The fewest rounds whose held-out loss is as good as any."""
        return (
            int(np.argmax(self.losses[:, 1] <= self.best_loss + _TOLERANCE * abs(self.best_loss)))
            + 1
        )

    def has_stalled(self) -> bool:
        patience = max(2 / self.recipe.learning_rate, self.best_rounds / 10)
        return len(self.losses) - self.best_rounds >= patience


def best_trial(trials: list[Trial], most_rounds: int) -> Trial:
    """Grow each trial until its held-out loss stops falling."""
    for trial in trials:
        while not len(trial.losses) or (
            len(trial.losses) < most_rounds and not trial.has_stalled()
        ):
            done = len(trial.losses)
            trial.grow(min(max(_ROUNDS_PER_LOOK, done // 10), most_rounds - done))
    return min(trials, key=lambda trial: trial.best_loss)
