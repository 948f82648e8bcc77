"""How many trees to grow, and how large, judged on rows that they never saw."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _
from shrinkwood.numerics.seeds import child_seeds
from shrinkwood.resampling.folds import stratified_permutation
from shrinkwood.runtime.parallel.threads import thread_map
from shrinkwood.trees.boosting.run import Hyperparameters, Run

_FOLDS = 5
_ENOUGH_HELD_OUT = 1_000  # rows; small tables take several folds to reach it
_MOST_HELD_OUT = 20_000
_REFIT_BELOW = 20_000  # rows; past it, the tenth held out is not worth a second run
_ROWS_PER_RARE_ROW = 20  # what a table is worth when nearly all its rows are in one class
_ROUNDS_PER_CHECK = 25
# A trial that only chooses may take long steps: it finds the same size of tree and the same
# distance to go. The fit then goes a little further, having shorter steps and more rows.
_RATE_FACTOR, _HIGHEST_RATE, _ROUNDS_FACTOR = 3, 0.2, 1.25
_SLOW_RATE, _FEW_ROUNDS = 0.05, 250  # a randomised fit this short can afford to slow down
_GAIN_RATIO = 0.6  # of the gain from the last doubling of the trees, the most that the next adds
_VISITS_FOR_THREADS = 500_000


class Trial(NamedTuple):
    params: Hyperparameters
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

    Under 20,000 rows, runs hold out as many of five folds as make 1,000 rows, and a refit follows.
    Beyond, one run holds out a tenth, or about 20,000 rows past 200,000, and is kept.
    """
    position = stratified_permutation(sample.n, seed, sample.stratify_by, sample.groups)
    units = effective_n = int(position.max()) + 1
    if units < 2:
        unit = _("one row (1 sample)") if sample.groups is None else _("one group")
        raise ShrinkwoodError(
            "Early stopping needs more than {unit}. Pass early_stopping=False.", unit=unit
        )
    if sample.classes is not None:
        effective_n = min(units, _ROWS_PER_RARE_ROW * (sample.n - int(np.bincount(sample.y).max())))
    if effective_n >= _REFIT_BELOW:
        return [np.flatnonzero(position % max(10, effective_n // _MOST_HELD_OUT) == 0)], False
    n_folds = min(_FOLDS, units, -(-_ENOUGH_HELD_OUT * _FOLDS // effective_n))
    return [np.flatnonzero(position % _FOLDS == fold) for fold in range(n_folds)], True


def best_trial(
    sample: Sample,
    run: Callable[..., Run],
    candidates: list[Hyperparameters],
    most_rounds: int,
    seed: int,
    n_jobs: int | None,
    *,
    may_accelerate: bool,
) -> Trial:
    """Try the candidates in turn, for as long as each does as well as the one before.

    `run` takes the arguments of `Run` that follow the problem. A trial that `may_accelerate` has a
    higher learning rate, and its losses are interpolated over the rounds that it stands for.
    """
    held_out, refits = held_out_sets(sample, seed)
    unseen = sum(map(sample.total_weight, held_out))
    weights = np.array([len(held_out) * sample.total_weight() - unseen, unseen])
    seeds, is_accelerated = child_seeds(seed, len(held_out), 1), may_accelerate and refits

    def tried(params: Hyperparameters, to_beat: float) -> Trial:
        # Leaves shrink with the table, so that a trial can split wherever the refit can.
        share = 1 - len(held_out[0]) / sample.n if refits else 1
        rate, stride = params.learning_rate, 1.0
        if is_accelerated:
            rate = min(_RATE_FACTOR * rate, _HIGHEST_RATE)
            stride = _ROUNDS_FACTOR * rate / params.learning_rate
        trial_params = params._replace(
            min_leaf=max(1, int(params.min_leaf * share)), learning_rate=rate
        )
        threads = n_jobs if len(held_out) == 1 else 1
        runs = [
            run(trial_params, run_seed, rows, keeps_trees=not refits, n_jobs=threads)
            for rows, run_seed in zip(held_out, seeds, strict=True)
        ]
        totals = _grow_until_stalled(
            runs, rate, int(most_rounds / stride), to_beat * unseen, n_jobs
        )
        is_short = stride * _fewest_as_good(totals[1:, 1], runs[0].tolerance) <= _FEW_ROUNDS
        if is_accelerated and is_short and params.is_randomised:
            stride *= params.learning_rate / _SLOW_RATE
            params = params._replace(learning_rate=_SLOW_RATE)
        losses = _interpolated(totals, stride) / weights
        n_rounds = _fewest_as_good(losses[:, 1], runs[0].tolerance)
        fit = np.hstack([one.fit_of(rows) for one, rows in zip(runs, held_out, strict=True)])
        kept = None if refits else runs[0]
        return Trial(params, n_rounds, kept, losses, np.concatenate(held_out), fit)

    best = tried(candidates[0], math.inf)
    for params in candidates[1:]:
        trial = tried(params, best.loss)
        if trial.loss > best.loss:
            break
        best = trial
    return best


def _interpolated(losses: np.ndarray, stride: float) -> np.ndarray:
    """The losses after each round, from those at the start and after every `stride` rounds."""
    measured_at = np.arange(len(losses)) * stride
    rounds = np.arange(1, int(measured_at[-1]) + 1)
    return np.column_stack([np.interp(rounds, measured_at, curve) for curve in losses.T])


def _fewest_as_good(losses: np.ndarray, tolerance: float) -> int:
    """The fewest rounds that do as well as any, given the loss after each."""
    least = losses.min()
    return int(np.argmax(losses <= least + tolerance * abs(least))) + 1


def _grow_until_stalled(
    runs: list[Run], rate: float, most: int, to_beat: float, n_jobs: int | None
) -> np.ndarray:
    """Grow the runs in step, until they stall or cannot catch up. Gives their summed losses."""
    done, check_every = 0, min(_ROUNDS_PER_CHECK, math.ceil(2.5 / rate))
    while True:
        more = min(max(check_every, done // 5), most - done)
        threads = n_jobs if more * runs[0].visits_per_round > _VISITS_FOR_THREADS else 1
        thread_map(lambda count, run: run.grow(count), runs, more, n_jobs=threads)
        losses, done = np.sum([run.losses() for run in runs], axis=0), done + more
        held_out = losses[:, 1]
        best, least = _fewest_as_good(held_out[1:], runs[0].tolerance), held_out.min()
        possible_gain = (
            _GAIN_RATIO * (held_out[: done // 2 + 1].min() - least) * math.log2(most / done)
        )
        is_beaten = done >= 3 / rate and least - possible_gain > to_beat
        if done == most or is_beaten or done - best >= max(2 / rate, best / 10):
            return losses
