"""Grow trees, depth first: summarise a node, search some columns, part its rows.

After Breiman, Friedman, Olshen and Stone (1984). Inside the kernel, arrays are bare addresses.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkwood.resampling.draws import random_below
from shrinkwood.runtime.kernels import kernel
from shrinkwood.runtime.pointers import Pointer, after, bare, flat, int64, step
from shrinkwood.runtime.simd import LANES
from shrinkwood.runtime.threads import raise_if_stopped
from shrinkwood.trees.cart.node import (
    COUNT,
    TREATED,
    WEIGHT,
    Node,
    Scratch,
    Split,
    State,
    Y,
    new_scratch,
)
from shrinkwood.trees.cart.partition import add_split
from shrinkwood.trees.cart.search_bins import search_bins
from shrinkwood.trees.cart.search_exact import search_levels, search_sorted
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees, empty_trees, trimmed

_VISITS_BETWEEN_PAUSES = 20_000_000  # about a tenth of a second: Ctrl-C is seen in the pauses
_TIE = 1e-12
_SLACK = 1 - 1e-9  # for sums of fractional counts
_LEAST_SHARE = 1e-10  # of a node's count in a child: less could be an empty child's rounding
_CAUSAL_IMBALANCE = 0.05  # the least share of a causal node's rows in a child, as in grf

# Positions in `State.done`, and in a row of `State.tasks`.
_TREES, _TASKS, _SPLITS, _LEAVES = range(4)
_START, _STOP, _DEPTH, _LINK = range(4)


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

    def take(self, rows: np.ndarray | slice) -> "Target":
        return self._replace(y=self.y[rows], weights=self.weights[rows], counts=self.counts[rows])


class Growth(NamedTuple):
    """How trees grow. In a causal tree `min_leaf` holds for the treated and untreated apart."""

    max_features: int
    min_leaf: float = 1.0
    min_split: float = 0.0
    max_depth: int = 2**62
    in_forest: bool = True  # draw columns at random and be wary of factors with many levels


def grow(
    coded: Coded, target: Target, growth: Growth, drawn: np.ndarray, seeds: np.ndarray
) -> tuple[Trees, np.ndarray]:
    """One tree for each row of `drawn`, which says how often (uint8) it takes each row of data.

    Leaves hold the mean, the share of the second of two classes, or the shares of more classes.
    They are numbered from left to right, except that a forest's pure leaves share their values.
    Also gives each split's margin: how far its threshold can move without changing its rows.
    """
    n, p = coded.codes.shape
    n_outputs = target.n_classes if target.n_classes > 2 else 1
    n_shared = target.n_classes if growth.in_forest else 0
    n_levels = int(coded.n_levels.max(initial=0)) + 1
    room = int(np.count_nonzero(drawn))
    trees = empty_trees(p, len(drawn), room, room + n_levels, room + n_shared, n_outputs)
    if n_shared:
        trees.value[:n_shared] = np.eye(n_shared)[:, -n_outputs:]
    causal = len(target.treatment) > 0
    state = State(
        n_rows=n,
        n_lists=1 + len(coded.order),
        n_columns=len(coded.varying),
        counted=causal or not np.array_equal(target.weights, target.counts),
        causal=causal,
        sparse=len(coded.usual) > 0,
        done=np.array([0, 0, 0, n_shared], np.int64),
        tasks=np.empty((n + 1, 4), np.int64),
        lists=np.empty((1 + len(coded.order), n + 1), np.uint32),
        spare=np.empty(n + 1, np.uint32),
        goes_right=np.empty(n, np.uint8),
        columns=np.empty(len(coded.varying), np.int64),
        random=np.array(seeds, np.uint64),
        undecided=np.zeros(1),
        level_numbers=np.arange(n_levels, dtype=np.float64),
        sent_left=np.full(n_levels, -1, np.int64),
        margins=np.empty(room),
    )
    work = new_scratch(n, n_levels, n_outputs, state.counted)
    growth = Growth(int(growth[0]), float(growth[1]), float(growth[2]), int(growth[3]), growth[4])
    while not _grow(coded, target, growth, drawn, work, state, trees):
        raise_if_stopped()
        if trees.first_level[state.done[_SPLITS]] + n_levels > len(trees.levels):
            trees = trees._replace(levels=np.tile(trees.levels, 2))
    trees = trimmed(trees, len(drawn), state.done[_LEAVES])
    return trees, state.margins[: len(trees.column)]


@kernel(allocates=False, no_cfunc_wrapper=True)
def _grow(
    coded: Coded,
    target: Target,
    growth: Growth,
    drawn: np.ndarray,
    work: Scratch,
    state: State,
    trees: Trees,
) -> bool:
    """Carry on from `state.done`. False asks to be called again, with room for more levels."""
    level_room = len(trees.levels) - len(work.chosen)
    data, goal, scratch, own, made = bare(coded), bare(target), bare(work), bare(state), bare(trees)
    done, visits = own.done, 0
    while done[_TASKS] or done[_TREES] < len(drawn):
        if visits > _VISITS_BETWEEN_PAUSES or made.first_level[done[_SPLITS]] > level_room:
            return False
        if done[_TASKS] == 0:
            _plant(data, goal, bare(drawn)[done[_TREES]], scratch, own)
        done[_TASKS] -= 1
        task = own.tasks[done[_TASKS]]
        start, stop, depth, link = task[_START], task[_STOP], task[_DEPTH], task[_LINK]
        visits += (stop - start + 50) * ((growth.max_features >> 4 * own.sparse) + own.n_lists)

        node = _summarise(goal, growth, start, stop, scratch, own)
        if own.undecided[0]:  # the parent saw no missing value: send them to its larger child
            made.missing_right[link >> 1] = 2 * node.total_count <= own.undecided[0]
            own.undecided[0] = 0.0
        best = Split(-node.variance, -1, 0, 0, 0.0)
        if _may_split(node, growth, depth):
            best = _search(data, growth, node, start, scratch, own, best)

        if best.column < 0:
            child = ~_add_leaf(goal, growth, node, scratch, done, made)
        else:
            child = done[_SPLITS]
            done[_SPLITS] += 1
            middle = start + add_split(data, node, start, best, child, scratch, own, made)
            score = (best.score + best.handicap) * (1 + (goal.n_classes == 2))
            made.gain[child] = score * node.weight if score > node.tie else 0.0
            own.undecided[0] = node.total_count * (best.missing < 0)
            _push(own, middle, stop, depth + 1, 2 * child + 1)
            _push(own, start, middle, depth + 1, 2 * child)
        if link < 0:
            made.root[done[_TREES] - 1] = child
        else:
            flat(made.children)[link] = child
        made.first_split[done[_TREES]] = done[_SPLITS]
    return True


@step
def _push(state: State, start: int, stop: int, depth: int, link: int) -> None:
    task = state.tasks[state.done[_TASKS]]
    task[_START], task[_STOP], task[_DEPTH], task[_LINK] = start, stop, depth, link
    state.done[_TASKS] += 1


@step
def _plant(coded: Coded, target: Target, drawn: Pointer, work: Scratch, state: State) -> None:
    """List the rows of a new tree, and make its root the next task."""
    for row in range(state.n_rows):
        own = work.table[row]
        own[WEIGHT], own[Y] = target.weights[row] * drawn[row], target.y[row]
        if state.counted:
            own[COUNT] = target.counts[row] * drawn[row]
    n = 0
    for k in range(state.n_lists):
        listed, n = state.lists[k], 0
        for i in range(state.n_rows):
            row = int64(coded.order[k - 1][i]) if k else i
            listed[n] = row
            n += drawn[row] > 0
    for k in range(state.n_columns):
        state.columns[k] = coded.varying[k]
    task = state.tasks[0]
    task[_START], task[_STOP], task[_DEPTH], task[_LINK] = 0, n, 0, -1
    state.done[_TREES], state.done[_TASKS] = state.done[_TREES] + 1, 1


@step
def _summarise(
    target: Target, growth: Growth, start: int, stop: int, work: Scratch, state: State
) -> Node:
    rows, n = after(state.lists[0], start), stop - start
    treated = _relabel(target, rows, n, work) if state.causal else 0.0
    origin = work.table[rows[0]][Y]
    weight = count = total = squares = 0.0
    for i in range(n):
        own = work.table[rows[i]]
        amount = own[WEIGHT] * (own[Y] - origin)
        weight, count = weight + own[WEIGHT], count + own[COUNT * state.counted]
        total, squares = total + amount, squares + amount * (own[Y] - origin)
    mean = total / weight
    variance, n_classes = squares / weight - mean * mean, 0
    if target.n_classes > 2 and squares > 0:
        for k in range(target.n_classes):
            work.shares[k] = 0.0
        for i in range(n):
            own = work.table[rows[i]]
            work.shares[int64(own[Y])] += own[WEIGHT]
        mean = variance = 0.0
        for k in range(target.n_classes):
            share = work.shares[k] / weight
            work.slot[k], work.shares[n_classes] = n_classes if share > 0 else -1, share
            variance += share * (1 - share)
            n_classes += share > 0
        work.shares[n_classes] = 0.0
    min_count, min_arm = growth.min_leaf * _SLACK, -math.inf
    if state.causal:
        min_count, min_arm = _CAUSAL_IMBALANCE * count, min_count
    elif min_count < _LEAST_SHARE * count:
        min_count = _LEAST_SHARE * count
    return Node(
        rows, n, state.counted, weight, count, treated, state.sparse, origin, mean, variance,
        n_classes, min_count, min_arm, _TIE * variance,
    )  # fmt: skip


@step
def _relabel(target: Target, rows: Pointer, n: int, work: Scratch) -> float:
    """Set each response to the row's influence on the node's effect; count the treated rows.

    Athey, Tibshirani and Wager (2019), section 2.3. Treated means above the node's mean.
    """
    weight = y_sum = w_sum = wy_sum = ww_sum = treated = 0.0
    for i in range(n):
        own, y, w = work.table[rows[i]][WEIGHT], target.y[rows[i]], target.treatment[rows[i]]
        weight, y_sum, w_sum = weight + own, y_sum + own * y, w_sum + own * w
        wy_sum, ww_sum = wy_sum + own * w * y, ww_sum + own * w * w
    y_mean, w_mean = y_sum / weight, w_sum / weight
    w_squares = ww_sum - w_sum * w_mean
    effect = (wy_sum - w_sum * y_mean) / w_squares if w_squares > 0 else 0.0
    for i in range(n):
        entry, w = work.table[rows[i]], target.treatment[rows[i]] - w_mean
        entry[Y] = w * (target.y[rows[i]] - y_mean - effect * w)
        entry[TREATED] = entry[COUNT] * (w > 0)
        treated += entry[TREATED]
    return treated


@step
def _may_split(node: Node, growth: Growth, depth: int) -> bool:
    return (
        (node.variance > 0)
        & (depth < growth.max_depth)
        & (node.total_count >= growth.min_split * _SLACK)
        & (node.total_count >= 2 * node.min_count)
        & (node.treated >= 2 * node.min_arm)
        & (node.total_count - node.treated >= 2 * node.min_arm)
    )


@step
def _search(
    coded: Coded, growth: Growth, node: Node, start: int, work: Scratch, state: State, best: Split
) -> Split:
    """The best split among `max_features` columns, or among further draws if these allow none."""
    columns, random = state.columns, after(state.random, state.done[_TREES] - 1)
    n_lanes, to_draw = 0, growth.max_features
    for i in range(node.n_rows * node.is_marked):
        work.in_node[node.rows[i]] = 1
    for k in range(state.n_columns):
        if growth.in_forest:
            random[0], ahead = random_below(random[0], state.n_columns - k)
            columns[k], columns[k + ahead] = columns[k + ahead], columns[k]
        column, to_draw = columns[k], to_draw - 1
        if coded.n_levels[column] > 2:
            best = search_levels(coded, node, column, growth.in_forest, work, best)
        elif coded.sorted_as[column] >= 0:
            ordered = after(state.lists[1 + coded.sorted_as[column]], start)
            best = search_sorted(coded, node, ordered, column, work, best)
        else:
            work.lane_columns[n_lanes] = column
            n_lanes += 1
        if (n_lanes > 0) & ((n_lanes == LANES) | (to_draw == 0) | (k == state.n_columns - 1)):
            best, n_lanes = search_bins(coded, node, n_lanes, work, best), 0
        if to_draw == 0:
            if best.column >= 0:
                break
            to_draw = growth.max_features
    for i in range(node.n_rows * node.is_marked):
        work.in_node[node.rows[i]] = 0
    return best


@step
def _add_leaf(
    target: Target, growth: Growth, node: Node, work: Scratch, done: Pointer, trees: Trees
) -> int:
    if (target.n_classes > 0) & growth.in_forest & (node.variance == 0):
        return int64(node.origin + node.mean + 0.5)
    value = trees.value[done[_LEAVES]]
    value[0] = node.origin + node.mean
    for k in range(target.n_classes * (target.n_classes > 2)):
        if node.n_classes:
            value[k] = work.shares[work.slot[k]] if work.slot[k] >= 0 else 0.0
        else:
            value[k] = k == node.origin
    done[_LEAVES] += 1
    return done[_LEAVES] - 1
