"""Grow trees, depth first: summarise a node, search some columns, partition its rows.

After Breiman, Friedman, Olshen and Stone (1984).

Each split minimises a weighted sum of squares,

    Σ_left w_i |y_i - mean_left|² + Σ_right w_i |y_i - mean_right|²,

where y_i is the response, the class indicators (Gini's index), or a causal tree's pseudo-outcome.
`node` gives the score that the searches compare. Inside the kernel, arrays are raw pointers.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, flat, inline, int64, offset
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_count
from shrinkwood.trees.cart.node import (
    CONSTANT_UNTIL,
    VARYING,
    Extras,
    Node,
    NodeSplit,
    Scratch,
    new_scratch,
)
from shrinkwood.trees.cart.partition import add_split, partition_list
from shrinkwood.trees.cart.search import ColumnDraw, best_split
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees, empty_trees, trimmed

_VISITS_BETWEEN_PAUSES = 40_000_000  # about a tenth of a second: Ctrl-C is seen in the pauses
_BYTES_PER_ROW = 72  # that a growing tree holds, besides its sorted lists
_TIE = 1e-12
_SLACK = 1 - 1e-9  # for sums of fractional counts
_LEAST_SHARE = 1e-10  # of a node's count in a child: less could be an empty child's rounding
_CAUSAL_IMBALANCE = 0.05  # the least share of a causal node's rows in a child, as in grf

# Positions in `_Batch.done`.
_TREES, _TASKS, _SPLITS, _LEAVES = range(4)


class Target(NamedTuple):
    """What trees learn from, row by row, in float64."""

    y: np.ndarray  # numbers or class codes
    weights: np.ndarray  # in the loss, repeats included; all positive
    counts: np.ndarray  # repeats, which size limits count
    n_classes: int  # 0 for regression
    treatment: np.ndarray  # empty, unless splits are to separate treatment effects

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        counts: np.ndarray | None = None,
        n_classes: int = 0,
        treatment: np.ndarray | None = None,
    ) -> "Target":
        counts = np.ones(len(y)) if counts is None else np.array(counts, np.float64)
        weights = counts if weights is None else np.array(weights, np.float64)
        treatment = np.array([] if treatment is None else treatment, np.float64)
        return cls(np.array(y, np.float64), weights, counts, n_classes, treatment)

    @property
    def n_outputs(self) -> int:
        return self.n_classes if self.n_classes > 2 else 1

    def take(self, rows: np.ndarray | slice) -> "Target":
        return self._replace(y=self.y[rows], weights=self.weights[rows], counts=self.counts[rows])


class Growth(NamedTuple):
    """How trees grow. In a causal tree `min_leaf` holds for the treated and untreated apart."""

    max_features: int
    min_leaf: float = 1.0
    min_split: float = 0.0
    max_depth: int = 2**62
    in_forest: bool = True  # draw columns at random and penalise factors with many levels


class ReachedLeaves(NamedTuple):
    """The leaves that some rows reach, tree after tree."""

    first: np.ndarray  # int64, per tree, and one more for the end
    rows: np.ndarray  # int32
    leaves: np.ndarray  # int32: a row of `Trees.value`


class GrownTrees(NamedTuple):
    trees: Trees
    margins: np.ndarray  # per split: how far its threshold can move without changing its rows
    reached: ReachedLeaves


class _Batch(NamedTuple):
    """The trees to grow, and how far the kernel has come."""

    n_rows: int
    n_lists: int
    n_columns: int
    level_room: int  # a split's levels fit if they start by here
    visits_per_row: int
    least_grandparent: float  # the count of a node whose child may be split
    reports_in_bag: bool  # the rows drawn are reported too, after those out of bag
    drawn: np.ndarray
    is_oob: np.ndarray
    random: np.ndarray  # per tree
    done: np.ndarray
    margins: np.ndarray
    reached: ReachedLeaves


def threads_for(coded: Coded, n_jobs: int | None) -> int:
    """How many trees may grow at once. Beyond two, they must fit in the matrix's size or 1 GB."""
    (n, p), per_row = coded.codes.shape, _BYTES_PER_ROW + 4 * len(coded.order)
    return min(thread_count(n_jobs), max(2, max(2**30, 8 * n * p) // (n * per_row)))


def grow(
    coded: Coded,
    target: Target,
    growth: Growth,
    drawn: np.ndarray,
    is_oob: np.ndarray | None,
    seeds: np.ndarray,
) -> GrownTrees:
    """One tree for each row of `drawn`, which says how often (uint8) it takes each row of data.

    `drawn` and `is_oob` are trees by rows. The rows marked out of bag for a tree follow its splits,
    which finds their leaves for much less than a prediction would cost. None asks for the leaves
    of all rows.

    Leaves hold the mean, the share of the second of two classes, or the shares of more classes.
    They are numbered from left to right, except that a forest's pure leaves share their values.
    """
    growth = Growth(int(growth[0]), float(growth[1]), float(growth[2]), int(growth[3]), growth[4])
    (n, p), n_trees = coded.codes.shape, len(drawn)
    n_outputs = target.n_outputs
    n_shared = target.n_classes if growth.in_forest else 0
    n_levels, n_drawn = int(coded.n_levels.max(initial=0)) + 1, int(np.count_nonzero(drawn))
    most_leaves = drawn.sum(dtype=np.int64) * target.counts.max() / (growth.min_leaf * _SLACK)
    room = int(min(n_drawn, most_leaves + n_trees))
    trees = empty_trees(p, n_trees, room, room + n_levels, room + n_shared, n_outputs)
    if n_shared:
        trees.value[:n_shared] = np.eye(n_shared)[:, -n_outputs:]
    causal = len(target.treatment) > 0
    counted = causal or not (
        target.weights is target.counts or (target.weights == target.counts).all()
    )
    reports_in_bag, is_oob = is_oob is None, drawn == 0 if is_oob is None else is_oob
    n_oob = int(np.count_nonzero(is_oob))
    rows_and_leaves = np.empty((2, n_oob + n_drawn * reports_in_bag), np.int32)
    reached = ReachedLeaves(np.zeros(n_trees + 1, np.int64), *rows_and_leaves)
    batch = _Batch(
        n_rows=n,
        n_lists=len(coded.order),
        n_columns=len(coded.varying),
        level_room=room,
        # This only paces the pauses for Ctrl-C. A sparse column counts for a sixteenth of one.
        visits_per_row=(growth.max_features >> 4 * (len(coded.usual) > 0)) + len(coded.order) + 1,
        least_grandparent=0.999 * (growth.min_leaf + max(2 * growth.min_leaf, growth.min_split)),
        reports_in_bag=reports_in_bag,
        drawn=drawn,
        is_oob=is_oob,
        random=np.array(seeds, np.uint64),
        done=np.array([0, 0, 0, n_shared], np.int64),
        margins=np.empty(room),
        reached=reached,
    )
    depth = min(growth.max_depth, room, n)
    sizes = min(n, n_drawn), min(n, n_oob), depth
    work, extras = new_scratch(coded, *sizes, target.n_classes, counted, causal)
    while not _grow(coded, target, growth, work, extras, batch, trees):
        raise_if_stopped()
        if trees.first_level[batch.done[_SPLITS]] > batch.level_room:
            trees = trees._replace(levels=np.tile(trees.levels, 2))
            batch = batch._replace(level_room=len(trees.levels) - n_levels)
    del work
    trees = trimmed(trees, n_trees, batch.done[_LEAVES])
    return GrownTrees(trees, batch.margins[: len(trees.column)], reached)


@kernel(allocates=False)
def _grow(
    coded: Coded, target: Target, growth: Growth, work: Scratch, extras: Extras | None,
    batch: _Batch, trees: Trees,
) -> bool:  # fmt: skip
    """Carry on from `batch.done`. False asks to be called again, with room for more levels."""
    data, response, scratch, progress, grown = (
        as_pointer(coded),
        as_pointer(target),
        as_pointer(work),
        as_pointer(batch),
        as_pointer(trees),
    )
    extra, n_trees = as_pointer(extras), len(trees.root)
    done, visits = progress.done, 0
    while done[_TASKS] or done[_TREES] < n_trees:
        if (
            visits > _VISITS_BETWEEN_PAUSES
            or grown.first_level[done[_SPLITS]] > progress.level_room
        ):
            return False
        if done[_TASKS] == 0:
            _init_tree(data, response, scratch, progress)
        done[_TASKS] -= 1
        task, tree = scratch.tasks[done[_TASKS]], done[_TREES] - 1
        start, stop, depth, link = int64(task[0]), int64(task[1]), int64(task[4]), int64(task[5])
        oob_range = int64(task[2]), int64(task[3])
        visits += (stop - start + 50) * progress.visits_per_row

        rows = offset(scratch.rows, start)
        node = _summarise(response, growth, rows, start, stop - start, scratch, extra, progress)
        best = NodeSplit(-node.variance, -1, -1, 0, False, 0.0)
        if _may_split(node, growth, depth):
            draw = ColumnDraw(
                growth.max_features,
                progress.n_columns,
                growth.in_forest,
                offset(progress.random, tree),
            )
            best = best_split(data, node, draw, scratch, extra, best)

        if best.column < 0:
            leaf = _add_leaf(response, growth, node, scratch, extra, done, grown)
            child, at = ~leaf, progress.reached.first[tree] + oob_range[0]
            oob_rows = offset(scratch.oob_rows, oob_range[0])
            _record_leaves(oob_rows, oob_range[1] - oob_range[0], leaf, at, progress.reached)
            if progress.reports_in_bag:
                _record_leaves(
                    rows,
                    stop - start,
                    leaf,
                    progress.reached.first[tree + 1] - stop,
                    progress.reached,
                )
        else:
            child = done[_SPLITS]
            done[_SPLITS] += 1
            # Lists serve the children's search, which the smallest cannot have.
            n_lists = progress.n_lists * (node.total_count >= progress.least_grandparent)
            middle, oob_middle, progress.margins[child] = add_split(
                data, node, oob_range, n_lists, best, child, scratch, extra, grown
            )
            score = best.score + best.penalty
            grown.gain[child] = score * node.scale * node.weight if score > node.tie else 0.0
            _push(scratch, done, middle, stop, oob_middle, oob_range[1], depth + 1, 2 * child + 1)
            _push(scratch, done, start, middle, oob_range[0], oob_middle, depth + 1, 2 * child)
        if link < 0:
            grown.root[tree] = child
        else:
            flat(grown.children)[link] = child
        grown.first_split[tree + 1] = done[_SPLITS]
    return True


@inline
def _record_leaves(rows: Pointer, n: int, leaf: int, at: int, reached: ReachedLeaves) -> None:
    for i in range(n):
        reached.rows[at + i], reached.leaves[at + i] = rows[i], leaf


@inline
def _push(work: Scratch, done: Pointer, *fields: int) -> None:
    """A task is a range of rows, one of out-of-bag rows, a depth, and a link in the children."""
    task = work.tasks[done[_TASKS]]
    task[0], task[1], task[2], task[3], task[4], task[5] = fields
    done[_TASKS] += 1


@inline
def _init_tree(coded: Coded, target: Target, work: Scratch, batch: _Batch) -> None:
    """List the rows of a new tree, and make its root the next task."""
    tree, n, n_oob = batch.done[_TREES], 0, 0
    drawn, is_oob = batch.drawn[tree], batch.is_oob[tree]
    for row in range(batch.n_rows):
        work.table[2 * row] = target.weights[row] * drawn[row]
        work.table[2 * row + 1] = target.y[row]
        work.rows[n] = work.oob_rows[n_oob] = row
        if batch.n_lists:
            work.moves[row] = 2 * (n if drawn[row] else batch.n_rows) + 1
        n, n_oob = n + (drawn[row] > 0), n_oob + is_oob[row]
    for k in range(batch.n_lists):
        order, has_ties = coded.order[k], coded.has_ties[k]
        partition_list(
            order, batch.n_rows, has_ties, work.moves, batch.n_rows, work.lists[k], work.spare
        )
    for k in range(batch.n_columns):
        work.waiting[VARYING][k] = coded.varying[k]
        work.columns[coded.varying[k]][CONSTANT_UNTIL] = 0
    batch.reached.first[tree + 1] = batch.reached.first[tree] + n_oob + n * batch.reports_in_bag
    task = work.tasks[0]
    task[0], task[1], task[2], task[3], task[4], task[5] = 0, n, 0, n_oob, 0, -1
    batch.done[_TREES], batch.done[_TASKS] = tree + 1, 1


@inline
def _summarise(
    target: Target, growth: Growth, rows: Pointer, start: int, n: int, work: Scratch,
    extras: Extras | None, batch: _Batch,
) -> Node:  # fmt: skip
    """Sum the node, and lay its rows' shares side by side in `work.pairs`."""
    weight = count = total = squares = treated = 0.0
    counted, causal, n_present, n_classes = 0, False, 0, 0
    if extras is not None:
        counted, causal, drawn = extras.counted, extras.causal, batch.drawn[batch.done[_TREES] - 1]
        for i in range(n * counted):
            row_count = target.counts[rows[i]] * drawn[rows[i]]
            work.pairs[1][2 * i], work.pairs[1][2 * i + 1], count = (
                row_count,
                0.0,
                count + row_count,
            )
        if causal:
            treated = _relabel(target, rows, n, work)
    origin, pairs = work.table[2 * rows[0] + 1], work.pairs[0]
    for i in range(n):
        row_weight, y = work.table[2 * rows[i]], work.table[2 * rows[i] + 1] - origin
        pairs[2 * i], pairs[2 * i + 1] = row_weight, row_weight * y
        weight, total, squares = (
            weight + row_weight,
            total + row_weight * y,
            squares + row_weight * y * y,
        )
    count, mean = count if counted else weight, total / weight
    variance, scale = squares / weight - mean * mean, 1.0 + (target.n_classes == 2)
    if extras is not None and (target.n_classes > 2) & (squares > 0):
        n_present, gini = _count_classes(target.n_classes, rows, n, weight, work, extras)
        if (n_present == 2) & (variance > 0):
            scale = gini / variance
        else:
            n_classes, mean, variance, classes = n_present, 0.0, gini, work.pairs[1 + counted]
            for i in range(n):
                slot = extras.slot[int64(work.table[2 * rows[i] + 1])]
                classes[2 * i + (slot & 1)], classes[2 * i + (~slot & 1)] = pairs[2 * i], 0.0
                pairs[2 * i + 1], work.class_pair[i] = 0.0, slot >> 1
    min_count, min_arm, constant_until = growth.min_leaf * _SLACK, -math.inf, start + n
    if causal:
        min_count, min_arm, constant_until = _CAUSAL_IMBALANCE * count, min_count, 0
    elif min_count < _LEAST_SHARE * count:
        min_count, constant_until = _LEAST_SHARE * count, 0
    return Node(
        rows, start, n, counted, 1 + counted + (n_classes > 0), weight, count, treated,
        origin, mean, variance, scale, n_present, n_classes, min_count, min_arm, _TIE * variance,
        constant_until,
    )  # fmt: skip


@inline
def _count_classes(
    n_classes: int, rows: Pointer, n: int, weight: float, work: Scratch, extras: Extras
) -> tuple[int, float]:
    """Give each class present its slot and its share. Returns their number, and Gini's index."""
    n_present, gini = 0, 0.0
    for k in range(n_classes):
        work.shares[k] = 0.0
    for i in range(n):
        work.shares[int64(work.table[2 * rows[i] + 1])] += work.table[2 * rows[i]]
    for k in range(n_classes):
        share = work.shares[k] / weight
        extras.slot[k], work.shares[n_present] = n_present if share > 0 else -1, share
        n_present, gini = n_present + (share > 0), gini + share * (1 - share)
    work.shares[n_present] = 0.0
    return n_present, gini


@inline
def _relabel(target: Target, rows: Pointer, n: int, work: Scratch) -> float:
    """Set each response to its pseudo-outcome, and count the treated rows.

    That is the row's influence on the node's effect τ: (w - mean w) (y - mean y - τ (w - mean w)).

    Athey, Tibshirani and Wager (2019), section 2.3. Treated means above the node's mean.
    """
    weight = y_sum = w_sum = wy_sum = ww_sum = treated = 0.0
    for i in range(n):
        row_weight, y, w = work.table[2 * rows[i]], target.y[rows[i]], target.treatment[rows[i]]
        weight, y_sum, w_sum = weight + row_weight, y_sum + row_weight * y, w_sum + row_weight * w
        wy_sum, ww_sum = wy_sum + row_weight * w * y, ww_sum + row_weight * w * w
    y_mean, w_mean = y_sum / weight, w_sum / weight
    w_squares, counts = ww_sum - w_sum * w_mean, work.pairs[1]
    effect = (wy_sum - w_sum * y_mean) / w_squares if w_squares > 0 else 0.0
    for i in range(n):
        w = target.treatment[rows[i]] - w_mean
        work.table[2 * rows[i] + 1] = w * (target.y[rows[i]] - y_mean - effect * w)
        row_treated = counts[2 * i + 1] = counts[2 * i] * (w > 0)
        treated += row_treated
    return treated


@inline
def _may_split(node: Node, growth: Growth, depth: int) -> bool:
    return (
        (node.variance > 0)
        & (depth < growth.max_depth)
        & (node.total_count >= growth.min_split * _SLACK)
        & (node.total_count >= 2 * node.min_count)
        & (node.treated >= 2 * node.min_arm)
        & (node.total_count - node.treated >= 2 * node.min_arm)
    )


@inline
def _add_leaf(
    target: Target, growth: Growth, node: Node, work: Scratch, extras: Extras | None, done: Pointer,
    trees: Trees,
) -> int:  # fmt: skip
    if (target.n_classes > 0) & growth.in_forest & (node.variance == 0):
        return int64(node.origin + node.mean + 0.5)
    value = trees.value[done[_LEAVES]]
    value[0] = node.origin + node.mean
    if extras is not None:
        for k in range(target.n_classes * (target.n_classes > 2)):
            if node.n_present:
                value[k] = work.shares[extras.slot[k]] if extras.slot[k] >= 0 else 0.0
            else:
                value[k] = k == node.origin
    done[_LEAVES] += 1
    return done[_LEAVES] - 1
