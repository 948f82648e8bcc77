"""One run of boosting on coded columns: its state between batches, and its trees at the end."""

from typing import NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.jit.simd import aligned_zeros
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_count, thread_map
from shrinkwood.trees.boosting.cells import N_SUMS
from shrinkwood.trees.boosting.grower import FLAG_STRIDE, START, BoostingArrays, boost
from shrinkwood.trees.boosting.problem import BoostingProblem
from shrinkwood.trees.boosting.rows import AHEAD
from shrinkwood.trees.boosting.state import (
    BLOCK,
    LEAF,
    LINE,
    N_CODES,
    PLAN,
    STRIDE,
    Histograms,
    LeafPartition,
    RowArrays,
    TreeBatch,
)
from shrinkwood.trees.coding import MISSING, Coded
from shrinkwood.trees.packed import Trees

_VISITS_PER_BATCH = 100_000_000  # about a tenth of a second: Ctrl-C is seen between batches
_VISITS_PER_SHARD = 100_000  # in one tree; fewer would not repay a thread
_MOST_HISTOGRAM_BYTES = 2**32
_EXACT_REPEATS = 2**22  # past this many rows in all, one repeat is too small to round by itself
# The root's sums are carried from tree to tree where rows outnumber cells, and are few enough for
# their rounding to be negligible.
_CARRYING_ROWS = range(16_000, 2**20)


class Hyperparameters(NamedTuple):
    """With `is_randomised`, a split takes a good column and threshold in the place of the best.

    Successive trees then cut in different places, and their sum is smoother.
    """

    learning_rate: float
    max_leaves: int
    max_depth: int
    min_leaf: int
    subsample: float
    is_randomised: bool = False


class Run:
    """Grows rounds of trees on demand. A round has one tree for each output."""

    tolerance = 2e-4
    """A smaller relative fall in the loss is no progress."""

    def __init__(
        self,
        problem: BoostingProblem,
        params: Hyperparameters,
        seed: int | np.uint64,
        held_out: np.ndarray | None = None,
        *,
        keeps_trees: bool = True,
        n_jobs: int | None = 1,
    ) -> None:
        p, n = problem.by_column.shape
        self._problem, self._keeps_trees = problem, keeps_trees
        self._any_factors = bool(problem.layout.is_factor.any())
        self._batches: list[TreeBatch] = []
        self._losses: list[np.ndarray] = []
        self.n_outputs = len(problem.start.baseline)
        n_leaves = min(params.max_leaves, max(min(n, problem.size // params.min_leaf), 2))
        n_blocks = -(-n // BLOCK)
        n_shards = min(thread_count(n_jobs), n_blocks, max(1, n * (p + 10) // _VISITS_PER_SHARD))
        histograms = _histograms(problem, n_leaves, n_shards)
        cuts, n_cells = np.arange(n_shards + 1), int(problem.layout.first_cell[-1])
        n_codes = len(problem.rare.others) or n * p
        self.visits_per_round = self.n_outputs * (n_codes + 10 * n + n_leaves * n_cells)
        self._plan = _plan(problem, params._replace(max_leaves=n_leaves), seed, held_out, n_shards)
        self._leaves = np.zeros(n_leaves, LEAF)
        n_weighted = 0 if problem.weight is None else n
        rows = RowArrays(
            y=problem.start.y,
            weight=np.empty(0) if problem.weight is None else problem.weight,
            repeats=np.ones(n_weighted) if problem.repeats is None else problem.repeats,
            held_out=np.zeros(n, np.uint8),
            fit=np.empty((self.n_outputs, n)),
            normaliser=np.empty(n),
            leaf=np.empty(n, np.uint16),
            cell=np.empty(n, np.int64),
        )
        rows.fit[:] = problem.start.fit
        if held_out is not None:
            rows.held_out[held_out] = 1
        parts = LeafPartition(
            order=np.zeros(n + AHEAD, np.uint32),
            spare=np.empty(n, np.uint32),
            first_row=np.minimum(cuts * n_blocks // n_shards * BLOCK, n),
            start=np.zeros((n_shards, 2 * n_leaves), np.int64),
            stop=np.zeros((n_shards, 2 * n_leaves), np.int64),
        )
        self._work = BoostingArrays(
            rows,
            parts,
            histograms,
            problem.words,
            problem.by_column,
            problem.rare,
            first_column=np.searchsorted(problem.layout.first_cell, cuts * n_cells // n_shards),
            sides=np.zeros((2, N_CODES), np.uint8),
            steps=np.empty(n_leaves),
            scales=np.ones((self.n_outputs, 2)),
            sums=np.zeros((n_blocks, N_SUMS)),
            scratch=np.empty((n_shards, 2 * BLOCK)),
        )

    def grow(self, n_rounds: int) -> None:
        per_batch = max(1, _VISITS_PER_BATCH // self.visits_per_round)
        for done in range(0, n_rounds, per_batch):
            raise_if_stopped()
            self._grow_batch(min(per_batch, n_rounds - done) * self.n_outputs)

    def _grow_batch(self, n_trees: int) -> None:
        """Leaves every row's fit up to date, and the next tree's cells made from it.

        So a loss that ties rows together has its place between batches of one round: it may change
        `RowArrays.fit`, and set the plan's job to START, which makes the cells again.
        """
        n_shards, n_splits = len(self._work.scratch), len(self._leaves) - 1
        code_bytes = N_CODES // 8 * self._any_factors
        grown = TreeBatch(
            n_leaves=np.empty(n_trees, np.int64),
            column=np.empty((n_trees, n_splits), np.int32),
            last_bin=np.empty((n_trees, n_splits), np.int32),
            missing_right=np.empty((n_trees, n_splits), np.bool_),
            gain=np.empty((n_trees, n_splits)),
            children=np.empty((n_trees, 2 * n_splits), np.int32),
            left_codes=np.zeros((n_trees, n_splits * code_bytes), np.uint8),
            value=np.empty((n_trees, n_splits + 1)),
            loss=np.empty((n_trees + 1, 2)),
        )
        job_flags = np.zeros(n_shards * FLAG_STRIDE, np.int64)
        shared = self._work, self._plan, self._leaves, grown, job_flags
        if n_shards == 1:
            boost(*shared, 0)
        else:
            thread_map(boost, range(n_shards), *shared, n_jobs=n_shards)
        if not self._losses:
            self._losses.append(grown.loss[:1])
        self._losses.append(grown.loss[self.n_outputs :: self.n_outputs])
        if self._keeps_trees:
            self._batches.append(grown)

    def losses(self) -> np.ndarray:
        """Rounds by (training, held out): the total loss at the start, and after each round."""
        return np.concatenate(self._losses)

    def fit_of(self, rows: np.ndarray) -> np.ndarray:
        """Outputs by these rows: `RowArrays.fit` after the last round."""
        return self._work.rows.fit[:, rows]

    def trees(self, n_rounds: int) -> Trees:
        """The first `n_rounds` rounds."""
        coded, n_trees = self._problem.coded, n_rounds * self.n_outputs
        grown = TreeBatch(
            *(np.concatenate(part)[:n_trees] for part in zip(*self._batches, strict=True))
        )
        is_leaf = np.arange(grown.value.shape[1]) < grown.n_leaves[:, None]
        is_split = is_leaf[:, 1:]
        first_leaf = np.append(0, np.cumsum(grown.n_leaves))
        first_split = first_leaf - np.arange(n_trees + 1)
        tree = np.nonzero(is_split)[0][:, None]
        children = grown.children.reshape(n_trees, -1, 2)[is_split]
        children = children + np.where(children < 0, -first_leaf[tree], first_split[tree])
        column = self._problem.columns[grown.column[is_split]]
        on_number = ~self._problem.layout.is_factor[grown.column[is_split]]
        last_bin, threshold = grown.last_bin[is_split][on_number], np.full(len(column), np.nan)
        threshold[on_number] = coded.thresholds(column[on_number], last_bin, last_bin + 1)
        left_codes = grown.left_codes.reshape(*is_split.shape, -1)[is_split]
        first_level, levels, flipped = _left_levels(coded, column, on_number, left_codes)
        children[flipped] = children[flipped, ::-1]
        return Trees(
            n_columns=len(coded.n_levels),
            root=np.where(grown.n_leaves > 1, first_split[:-1], ~first_leaf[:-1]).astype(np.int32),
            first_split=first_split,
            column=column.astype(np.int32),
            threshold=threshold,
            missing_right=grown.missing_right[is_split] ^ flipped,
            children=children.astype(np.int32),
            gain=grown.gain[is_split],
            first_level=first_level,
            levels=levels,
            value=grown.value[is_leaf].reshape(-1, 1),
        )


def _plan(
    problem: BoostingProblem,
    params: Hyperparameters,
    seed: int | np.uint64,
    held_out: np.ndarray | None,
    n_shards: int,
) -> np.ndarray:
    size = problem.size
    settings = {
        "n_shards": n_shards,
        "n_columns": len(problem.by_column),
        "n_outputs": len(problem.start.baseline),
        "max_leaves": params.max_leaves,
        "loss": problem.loss.code,
        "is_additive": problem.loss.is_additive,
        "max_depth": params.max_depth,
        "min_leaf": params.min_leaf,
        "learning_rate": params.learning_rate,
        "penalty": problem.penalty(params.is_randomised),
        "is_randomised": params.is_randomised,
        "highest_drawn": int(params.subsample * (2**32 - 1)),
        "seed": seed,
        "any_oob": held_out is not None or params.subsample < 1,
        "any_repeats": problem.repeats is not None,
        "any_weights": problem.weight is not None,
        "is_sparse": len(problem.rare.usual) > 0,
        "carries_root": problem.loss.is_additive
        and problem.weight is None
        and params.subsample == 1
        and size in _CARRYING_ROWS,
        "refinement": 2.0**32 if problem.repeats is not None and size > _EXACT_REPEATS else 1.0,
        "gradient_scale": 1.0,
        "hessian_scale": 1.0,
        "job": START,
    }
    return np.array([tuple(settings.get(name, 0) for name in PLAN.names or ())], PLAN)


def _histograms(problem: BoostingProblem, n_leaves: int, n_shards: int) -> Histograms:
    p, n_cells = len(problem.columns), int(problem.layout.first_cell[-1])
    if (size := 8 * n_leaves * n_cells) > _MOST_HISTOGRAM_BYTES:
        raise ShrinkwoodError(
            "Trees of {n_leaves:,} leaves on these columns need {size:,.1f} GB of histograms; the"
            " limit is {limit} GB. Lower max_leaves or max_bins.",
            n_leaves=n_leaves,
            size=size / 2**30,
            limit=_MOST_HISTOGRAM_BYTES >> 30,
        )
    running = aligned_zeros(n_leaves + n_shards, n_cells, dtype=np.int64)
    n_raw = n_cells if len(problem.rare.usual) else (p + 1) * STRIDE  # columns are added in pairs
    return Histograms(
        problem.layout,
        raw=aligned_zeros(n_shards, n_raw, dtype=np.int64),
        running=running,
        halves=running.view(np.int32),
        best=np.zeros((n_shards, 2 * LINE)),
        columns=np.empty(p, np.int64),
        levels=np.empty((n_shards, N_CODES), np.int64),
        keys=np.empty((n_shards, 4 * N_CODES), np.float32),
    )


def _left_levels(
    coded: Coded, column: np.ndarray, on_number: np.ndarray, left_codes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """`Trees.first_level` and `Trees.levels`, and the splits whose sides must be swapped.

    Pooled rare levels may number thousands, so they are put on the side that needs no list.
    """
    flipped = np.zeros(len(column), bool)
    level_splits, levels = [np.empty(0, np.intp)], [np.empty(0, np.intp)]
    for factor in np.unique(column[~on_number]):
        splits, codes = np.flatnonzero(column == factor), coded.level_codes(factor)
        goes_left = np.unpackbits(left_codes[splits], axis=1, bitorder="little").view(bool)
        listable = np.arange(len(codes))
        if len(codes) > MISSING:
            flipped[splits] = goes_left[:, MISSING - 1]
            listable = np.flatnonzero(codes < MISSING - 1)
        which, position = np.nonzero(goes_left[:, codes[listable]] ^ flipped[splits, None])
        level_splits.append(splits[which])
        levels.append(listable[position])
    level_split = np.concatenate(level_splits)
    first_level = np.append(0, np.cumsum(np.bincount(level_split, minlength=len(column))))
    by_split = np.concatenate(levels)[np.argsort(level_split, kind="stable")]
    return first_level, by_split.astype(np.int32), flipped
