"""How many trees to grow, and how large, judged on rows that they never saw."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.runtime.threads import thread_map
from shrinkwood.trees.boosting.run import Recipe, Run

_FOLDS = 5
_ENOUGH_HELD_OUT = 1_000  # rows; small tables take several folds to reach it
_MOST_HELD_OUT = 20_000
_REFIT_BELOW = 20_000  # rows; past it, the tenth held out is not worth a second run
_ROWS_PER_RARE_ROW = 20  # what a table is worth when nearly all its rows are in one class
_ROUNDS_PER_LOOK = 25
_VISITS_FOR_THREADS = 500_000


class Trial(NamedTuple):
    recipe: Recipe
    n_rounds: int
    run: Run | None  # None if the trees are to be grown again on all rows
    losses: np.ndarray  # rounds by (training, held out): the mean after each
    rows: np.ndarray  # those held out
    fit: np.ndarray  # outputs by those rows, when the runs stopped: a little past `n_rounds`

    @property
    def loss(self) -> float:
        return float(self.losses[self.n_rounds - 1, 1])


def held_out_sets(sample: Sample, seed: int) -> tuple[list[np.ndarray], bool]:
    """The rows that each run holds out, and whether to refit on all rows afterwards.

    Groups stay whole, and classes are spread evenly.
    """
    turn = stratified_permutation(sample.n, seed, sample.strata, sample.groups)
    units = worth = int(turn.max()) + 1
    if units < 2:
        unit = _("one row (1 sample)") if sample.groups is None else _("one group")
        raise ShrinkwoodError(
            "Early stopping needs more than {unit}. Pass early_stopping=False.", unit=unit
        )
    if sample.classes is not None:
        worth = min(units, _ROWS_PER_RARE_ROW * (sample.n - int(np.bincount(sample.y).max())))
    if worth >= _REFIT_BELOW:
        return [np.flatnonzero(turn % max(10, worth // _MOST_HELD_OUT) == 0)], False
    n_folds = min(_FOLDS, units, -(-_ENOUGH_HELD_OUT * _FOLDS // worth))
    return [np.flatnonzero(turn % _FOLDS == fold) for fold in range(n_folds)], True


def best_trial(
    sample: Sample,
    run: Callable[..., Run],
    recipes: list[Recipe],
    most_rounds: int,
    seed: int,
    n_jobs: int | None,
) -> Trial:
    """Try the recipes in turn, for as long as each does better than the one before.

    `run` takes the arguments of `Run` that follow the problem.
    """
    held_out, refits = held_out_sets(sample, seed)
    unseen = sum(map(sample.total_weight, held_out))
    weights = np.array([len(held_out) * sample.total_weight() - unseen, unseen])
    seeds = child_seeds(seed, len(held_out), 1)

    def tried(recipe: Recipe) -> Trial:
        # Leaves shrink with the table, so that a trial can split wherever the refit can.
        share = 1 - len(held_out[0]) / sample.n if refits else 1
        smaller = recipe._replace(min_leaf=max(1, int(recipe.min_leaf * share)))
        threads = n_jobs if len(held_out) == 1 else 1
        runs = [
            run(smaller, own_seed, rows, keeps_trees=not refits, n_jobs=threads)
            for rows, own_seed in zip(held_out, seeds, strict=True)
        ]
        n_rounds, losses = _grow_until_stalled(runs, recipe.learning_rate, most_rounds, n_jobs)
        fit = np.hstack([own.fit_of(rows) for own, rows in zip(runs, held_out, strict=True)])
        kept = None if refits else runs[0]
        return Trial(recipe, n_rounds, kept, losses / weights, np.concatenate(held_out), fit)

    best = tried(recipes[0])
    for recipe in recipes[1:]:
        trial = tried(recipe)
        if trial.loss >= best.loss:
            break
        best = trial
    return best


def _grow_until_stalled(
    runs: list[Run], learning_rate: float, most_rounds: int, n_jobs: int | None
) -> tuple[int, np.ndarray]:
    """Grow the runs in step. Gives the fewest rounds as good as any, and the summed losses."""
    done = 0
    while True:
        more = min(max(_ROUNDS_PER_LOOK, done // 5), most_rounds - done)
        threads = n_jobs if more * runs[0].visits_per_round > _VISITS_FOR_THREADS else 1
        thread_map(lambda count, run: run.grow(count), runs, more, n_jobs=threads)
        losses, done = np.sum([run.losses() for run in runs], axis=0), done + more
        least = losses[:, 1].min()
        best = int(np.argmax(losses[:, 1] <= least + runs[0].tolerance * abs(least))) + 1
        if done == most_rounds or done - best >= max(2 / learning_rate, best / 10):
            return best, losses
