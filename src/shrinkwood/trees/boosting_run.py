"""One run of boosting on coded columns: its state between batches, and its trees at the end."""

from typing import NamedTuple

import numpy as np

from shrinkwood.core.threads import raise_if_stopped, thread_count, thread_map
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.trees.boosting_grower import START, TICKET_STRIDE, Work, boost
from shrinkwood.trees.boosting_losses import N_SUMS
from shrinkwood.trees.boosting_state import (
    BLOCK,
    LEAF,
    MISSING_CODE,
    N_CODES,
    PLAN,
    SPLIT,
    SQUARED,
    Grown,
    Histograms,
    Partition,
    Rows,
)
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.ensemble import Trees

_VISITS_PER_BATCH = 100_000_000  # about a tenth of a second: Ctrl-C is seen between batches
_VISITS_PER_SHARD = 100_000  # in one tree; fewer would not repay a thread
_MOST_HISTOGRAM_BYTES = 2**32
_EXACT_REPEATS = 2**22  # past this many rows in all, one repeat is too small to round by itself
# The root's sums are carried from tree to tree where rows outnumber cells, and are few enough for
# their rounding to be negligible.
_CARRYING_ROWS = range(16_000, 2**21)


class Problem(NamedTuple):
    """What every run on one table shares."""

    coded: Coded
    codes: np.ndarray  # uint8, rows by the columns that vary
    by_column: np.ndarray  # its transpose
    loss: int
    y: np.ndarray  # float64
    weight: np.ndarray | None  # of one repeat
    repeats: np.ndarray | None  # whole numbers
    start: np.ndarray  # outputs by rows, or by 1: the fit before any tree, as `Rows.fit` holds it
    penalty: float

    def total_weight(self, rows: np.ndarray) -> float:
        factors = [factor[rows] for factor in (self.weight, self.repeats) if factor is not None]
        return float(np.prod(factors, axis=0).sum()) if factors else float(len(rows))


class Recipe(NamedTuple):
    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: int
    subsample: float


class Run:
    """Grows rounds of trees on demand. A round has one tree for each output."""

    def __init__(
        self,
        problem: Problem,
        recipe: Recipe,
        seed: int,
        held_out: np.ndarray | None = None,
        *,
        keeps_trees: bool = True,
        n_jobs: int | None = 1,
    ) -> None:
        (n, p), coded = problem.codes.shape, problem.coded
        self._problem, self._keeps_trees = problem, keeps_trees
        self._batches: list[Grown] = []
        self._losses: list[np.ndarray] = []
        self.n_outputs = len(problem.start)
        n_leaves, n_blocks = min(recipe.max_leaves, max(n, 2)), -(-n // BLOCK)
        first_cell = np.append(0, np.cumsum(coded.n_bins[coded.varying] + 1))
        _check_memory(n_leaves, int(first_cell[-1]))
        self.visits_per_round = self.n_outputs * (n * (p + 10) + n_leaves * int(first_cell[-1]))
        n_shards = min(thread_count(n_jobs), n_blocks, max(1, n * (p + 10) // _VISITS_PER_SHARD))
        cuts = np.arange(n_shards + 1)
        is_factor = coded.n_levels[coded.varying] > 0

        self._work = Work(
            plan=_plan(problem, recipe, seed, held_out is not None, is_factor.any()),
            leaves=np.zeros(n_leaves, LEAF),
            codes=problem.codes.reshape(-1),
            by_column=problem.by_column,
            first_column=np.searchsorted(first_cell, cuts * first_cell[-1] // n_shards),
            sides=np.zeros((2, N_CODES), np.uint8),
            scales=np.ones((self.n_outputs, 2)),
            sums=np.zeros((n_blocks, N_SUMS)),
            derivatives=np.empty((n_shards, 2, BLOCK)),
        )
        self._rows = Rows(
            y=problem.y,
            weight=np.ones(BLOCK) if problem.weight is None else problem.weight,
            repeats=np.ones(BLOCK) if problem.repeats is None else problem.repeats,
            held_out=np.zeros(n, np.uint8),
            fit=np.empty((self.n_outputs, n)),
            normaliser=np.empty(n),
            leaf=np.empty(n, np.uint16),
        )
        self._rows.fit[:] = problem.start
        if held_out is not None:
            self._rows.held_out[held_out] = 1
        self._parts = Partition(
            order=np.empty(n, np.uint32),
            spare=np.empty(n, np.uint32),
            cell=np.empty(n, np.int64),
            first_row=np.minimum(cuts * n_blocks // n_shards * BLOCK, n),
            span=np.zeros((n_shards, n_leaves, 2, 2), np.int64),
        )
        self._histograms = Histograms(
            raw=np.empty((n_shards, p * N_CODES), np.int64),
            running=np.empty((n_leaves, first_cell[-1]), np.int64),
            first_cell=first_cell,
            is_factor=is_factor,
            gain=np.zeros((2, p), np.float32),
            scratch=np.empty((n_shards, 2 * N_CODES), np.int64),
            keys=np.empty((n_shards, N_CODES), np.float32),
        )

    def grow(self, n_rounds: int) -> None:
        per_batch = max(1, _VISITS_PER_BATCH // self.visits_per_round)
        for done in range(0, n_rounds, per_batch):
            raise_if_stopped()
            self._grow_batch(min(per_batch, n_rounds - done) * self.n_outputs)

    def _grow_batch(self, n_trees: int) -> None:
        n_shards, n_leaves = self._parts.span.shape[:2]
        code_bytes = N_CODES // 8 * int(self._work.plan["has_factors"][0])
        grown = Grown(
            n_leaves=np.empty(n_trees, np.int64),
            splits=np.zeros((n_trees, n_leaves - 1), SPLIT),
            children=np.empty((n_trees, 2 * (n_leaves - 1)), np.int32),
            left_codes=np.zeros((n_trees, n_leaves - 1, code_bytes), np.uint8),
            value=np.empty((n_trees, n_leaves)),
            loss=np.empty((n_trees + 1, 2)),
        )
        tickets = np.zeros(n_shards * TICKET_STRIDE, np.int64)
        shared = self._work, self._rows, self._parts, self._histograms, grown, tickets
        if n_shards == 1:
            boost(*shared, 0)
        else:
            thread_map(boost, range(n_shards), *shared, n_jobs=n_shards)
        self._losses.append(grown.loss[self.n_outputs :: self.n_outputs])
        if self._keeps_trees:
            self._batches.append(grown)

    def losses(self) -> np.ndarray:
        """Rounds by (training, held out): the total loss after each."""
        return np.concatenate(self._losses)

    def trees(self, n_rounds: int) -> Trees:
        """The first `n_rounds` rounds."""
        coded, n_trees = self._problem.coded, n_rounds * self.n_outputs
        grown = Grown(
            *(np.concatenate(part)[:n_trees] for part in zip(*self._batches, strict=True))
        )
        is_leaf = np.arange(grown.value.shape[1]) < grown.n_leaves[:, None]
        is_split = is_leaf[:, 1:]
        first_leaf = np.append(0, np.cumsum(grown.n_leaves))
        first_split = first_leaf - np.arange(n_trees + 1)
        tree = np.nonzero(is_split)[0][:, None]
        children = grown.children.reshape(n_trees, -1, 2)[is_split]
        children = children + np.where(children < 0, -first_leaf[tree], first_split[tree])
        splits = grown.splits[is_split]
        column, missing_right = coded.varying[splits["column"]], splits["missing_right"].copy()
        on_number = coded.n_levels[column] == 0
        last_bin, threshold = splits["bin"][on_number], np.full(len(splits), np.nan)
        threshold[on_number] = coded.thresholds(column[on_number], last_bin, last_bin + 1)
        first_level, levels, flipped = _left_levels(coded, column, grown.left_codes[is_split])
        children[flipped] = children[flipped, ::-1]
        return Trees(
            n_columns=len(coded.n_levels),
            root=np.where(grown.n_leaves > 1, first_split[:-1], ~first_leaf[:-1]).astype(np.int32),
            first_split=first_split,
            column=column.astype(np.int32),
            threshold=threshold,
            missing_right=missing_right ^ flipped,
            children=children.astype(np.int32),
            gain=splits["gain"].copy(),
            first_level=first_level,
            levels=levels,
            value=grown.value[is_leaf].reshape(-1, 1),
        )


def _plan(
    problem: Problem, recipe: Recipe, seed: int, holds_out: bool, has_factors: bool
) -> np.ndarray:
    size = len(problem.y) if problem.repeats is None else int(problem.repeats.sum())
    settings = {
        "loss": problem.loss,
        "max_depth": recipe.max_depth,
        "min_leaf": recipe.min_leaf,
        "learning_rate": recipe.learning_rate,
        "penalty": problem.penalty,
        "drawn_below": int(recipe.subsample * 2**32),
        "seed": seed,
        "any_resting": holds_out or recipe.subsample < 1,
        "any_repeats": problem.repeats is not None,
        "has_factors": has_factors,
        "carries_root": problem.loss == SQUARED
        and recipe.subsample == 1
        and size in _CARRYING_ROWS,
        "refinement": 2.0**32 if problem.repeats is not None and size > _EXACT_REPEATS else 1.0,
        "gradient_scale": 1.0,
        "hessian_scale": 1.0,
        "job": START,
    }
    return np.array([tuple(settings.get(name, 0) for name in PLAN.names or ())], PLAN)


def _check_memory(n_leaves: int, n_cells: int) -> None:
    if 8 * n_leaves * n_cells > _MOST_HISTOGRAM_BYTES:
        raise ShrinkwoodError(
            f"Trees of {n_leaves:,} leaves on these columns need {8e-9 * n_leaves * n_cells:,.0f} GB"
            " of histograms; the limit is 4. Lower max_leaves or max_bins."
        )


def _left_levels(
    coded: Coded, column: np.ndarray, left_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Trees.first_level` and `Trees.levels`, and the splits whose sides must be swapped.

    Pooled rare levels may number thousands, so they are put on the side that needs no list.
    """
    flipped = np.zeros(len(column), bool)
    owners, levels = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for factor in np.intersect1d(column, np.flatnonzero(coded.n_levels)):
        splits, codes = np.flatnonzero(column == factor), coded.level_codes(factor)
        goes_left = np.unpackbits(left_codes[splits], axis=1, bitorder="little").view(bool)
        listable = np.arange(len(codes))
        if len(codes) > MISSING_CODE:
            flipped[splits] = goes_left[:, MISSING_CODE - 1]
            listable = np.flatnonzero(codes < MISSING_CODE - 1)
        which, position = np.nonzero(goes_left[:, codes[listable]] ^ flipped[splits, None])
        owners.append(splits[which])
        levels.append(listable[position])
    owner = np.concatenate(owners)
    first_level = np.append(0, np.cumsum(np.bincount(owner, minlength=len(column))))
    by_split = np.concatenate(levels)[np.argsort(owner, kind="stable")]
    return first_level, by_split.astype(np.int32), flipped
