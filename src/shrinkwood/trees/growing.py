"""Grow trees, depth first: summarise a node, search some columns, part its rows."""

import inspect
import zlib
from typing import NamedTuple

import numpy as np

from shrinkwood.core.kernels import kernel
from shrinkwood.core.threads import raise_if_stopped
from shrinkwood.trees import coding, lanes, splitting
from shrinkwood.trees.coding import MISSING, Coded, midpoint
from shrinkwood.trees.ensemble import Trees, empty_trees, trimmed
from shrinkwood.trees.lanes import LANES
from shrinkwood.trees.splitting import (
    RANKED_ROWS,
    ROW,
    Node,
    Scratch,
    Split,
    level_of,
    search_bins,
    search_levels,
    search_sorted,
    sort_levels,
    step,
)

_VISITS_BETWEEN_PAUSES = 20_000_000  # about a tenth of a second: Ctrl-C is seen in the pauses
_TIE = 1e-12
_SLACK = 1 - 1e-9  # for sums of fractional counts
_CAUSAL_IMBALANCE = 0.05  # the least share of a causal node's rows in a child, as in grf

_TASK = np.dtype(
    [("start", "i8"), ("stop", "i8"), ("depth", "i8"), ("link", "i8"), ("parent_count", "f8")]
)
_PLACE = np.dtype(
    [("n_trees", "i8"), ("n_tasks", "i8"), ("n_splits", "i8"), ("n_leaves", "i8"), ("random", "u8")]
)
# Numba's cache watches one file but keys on default arguments, so this one covers the others.
_SOURCES = zlib.crc32("".join(map(inspect.getsource, (coding, lanes, splitting))).encode())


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


class _State(NamedTuple):
    place: np.ndarray  # one _PLACE: where the kernel resumes
    tasks: np.ndarray  # _TASK: the stack of nodes to visit
    rows: np.ndarray  # in row order, then by each exact column; a node is a range in every list
    spare: np.ndarray
    goes_right: np.ndarray  # per row of the data
    columns: np.ndarray
    level_numbers: np.ndarray
    margins: np.ndarray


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
    room = np.count_nonzero(drawn) + len(drawn)
    trees = empty_trees(p, len(drawn), room, room + n_levels, room + n_shared, n_outputs)
    if n_shared:
        trees.value[:n_shared] = np.eye(n_shared)[:, -n_outputs:]
    state = _State(
        place=np.zeros(1, _PLACE),
        tasks=np.empty(n + 1, _TASK),
        rows=np.empty((1 + len(coded.order), n + 1), np.uint32),
        spare=np.empty(n + 1, np.uint32),
        goes_right=np.empty(n, np.bool_),
        columns=np.empty(len(coded.varying), np.uint32),
        level_numbers=np.arange(n_levels, dtype=np.float64),
        margins=np.empty(room),
    )
    growth = Growth(int(growth[0]), float(growth[1]), float(growth[2]), int(growth[3]), growth[4])
    state.place["n_leaves"] = n_shared
    work = _scratch(n, n_levels, n_outputs)
    counted = len(target.treatment) > 0 or not np.array_equal(target.weights, target.counts)
    while not _grow(coded, target, growth, drawn, seeds, counted, work, state, trees):
        raise_if_stopped()
        if trees.first_level[state.place["n_splits"][0]] + n_levels > len(trees.levels):
            trees = trees._replace(levels=np.tile(trees.levels, 2))
    trees = trimmed(trees, len(drawn), state.place["n_leaves"][0])
    return trees, state.margins[: len(trees.column)]


def _aligned_zeros(size: int) -> np.ndarray:
    """Floats that start on a cache line, so that no vector straddles two."""
    room = np.zeros(size + LANES)
    return room[-room.ctypes.data // 8 % LANES :][:size]


def _scratch(n: int, n_levels: int, n_outputs: int) -> Scratch:
    n_slots = n_outputs + 1
    return Scratch(
        table=_aligned_zeros(4 * n).view(ROW),
        slot=np.zeros(n_slots, np.int64),
        shares=np.zeros(n_slots),
        class_sums=_aligned_zeros(n_slots * LANES),
        lane_columns=np.zeros(LANES, np.uint32),
        lane_results=_aligned_zeros(3 * LANES),
        cells=_aligned_zeros((MISSING + 1) * (4 + n_slots) * LANES),
        node_codes=_aligned_zeros(RANKED_ROWS).view(np.uint8),
        node_ranks=_aligned_zeros(RANKED_ROWS).view(np.uint8),
        level_sums=np.zeros((n_levels, 4 + n_outputs)),
        level_keys=np.empty(n_levels),
        present=np.empty(n_levels + 1, np.uint32),
        on_left=np.empty(n_levels, np.bool_),
        chosen=np.empty(n_levels, np.uint32),
    )


@kernel(_nrt=False)
def _grow(
    coded: Coded,
    target: Target,
    growth: Growth,
    drawn: np.ndarray,
    seeds: np.ndarray,
    counted: bool,
    work: Scratch,
    state: _State,
    trees: Trees,
    sources: int = _SOURCES,
) -> bool:
    """Carry on from `state.place`. False asks to be called again, with room for more levels."""
    place, visits = state.place[0], 0
    while place.n_tasks or place.n_trees < len(drawn):
        room = len(trees.levels) - trees.first_level[place.n_splits]
        if visits > _VISITS_BETWEEN_PAUSES or room < len(work.chosen):
            return False
        if place.n_tasks == 0:
            _plant(coded, target, drawn[place.n_trees], work, state)
            place.random, place.n_trees = seeds[place.n_trees], place.n_trees + 1
        place.n_tasks -= 1
        task = state.tasks[place.n_tasks]
        start, stop, depth, link = task.start, task.stop, task.depth, task.link
        rows = state.rows[0, start:stop]
        visits += (len(rows) + 50) * (growth.max_features + len(state.rows))

        node = _summarise(target, growth, rows, work)
        if task.parent_count:  # the parent saw no missing value: send them to its larger child
            trees.missing_right[link >> 1] = 2 * node.count <= task.parent_count
        best = Split(-node.variance, -1, 0, 0, 0.0)
        if _may_split(node, growth) and depth < growth.max_depth:
            best = _search(coded, growth, start, stop, node, counted, work, state, best)

        if best.column < 0:
            made = ~_add_leaf(target, growth, node, work, place, trees)
        else:
            made = place.n_splits
            place.n_splits += 1
            middle = start + _add_split(coded, start, stop, best, made, work, state, trees)
            score = (best.score + best.handicap) * (2 if target.n_classes == 2 else 1)
            trees.gain[made] = score * node.weight if score > node.tie else 0.0
            _push(state, middle, stop, depth + 1, 2 * made + 1, 0.0)
            _push(state, start, middle, depth + 1, 2 * made, node.count * (best.missing < 0))
        if link < 0:
            trees.root[place.n_trees - 1] = made
        else:
            trees.children[link >> 1, link & 1] = made
        trees.first_split[place.n_trees] = place.n_splits
    return True


@step
def _push(state: _State, start: int, stop: int, depth: int, link: int, parent_count: float) -> None:
    task = state.tasks[state.place[0].n_tasks]
    task.start, task.stop, task.depth, task.link = start, stop, depth, link
    task.parent_count = parent_count
    state.place[0].n_tasks += 1


@step
def _plant(coded: Coded, target: Target, drawn: np.ndarray, work: Scratch, state: _State) -> None:
    """List the rows of a new tree, and make its root the next task."""
    n = 0
    for row in range(len(drawn)):
        own = work.table[row]
        own.weight, own.count = target.weights[row] * drawn[row], target.counts[row] * drawn[row]
        own.y, state.rows[0, np.uint64(n)] = target.y[row], row
        n += drawn[row] > 0
    for k in range(len(coded.order)):
        listed, n = state.rows[k + 1], 0
        for row in coded.order[k]:
            listed[np.uint64(n)] = row
            n += drawn[row] > 0
    for k in range(len(state.columns)):
        state.columns[k] = coded.varying[k]
    _push(state, 0, n, 0, -1, 0.0)


@step
def _summarise(target: Target, growth: Growth, rows: np.ndarray, work: Scratch) -> Node:
    treated = _relabel(target, rows, work) if len(target.treatment) else 0.0
    origin = work.table[rows[0]].y
    weight = count = total = squares = 0.0
    for row in rows:
        own = work.table[row]
        amount = own.weight * (own.y - origin)
        weight, count = weight + own.weight, count + own.count
        total, squares = total + amount, squares + amount * (own.y - origin)
    mean = total / weight
    variance, n_classes = max(squares / weight - mean * mean, 0.0), 0
    if target.n_classes > 2 and squares > 0:
        for k in range(target.n_classes):
            work.shares[k] = 0.0
        for row in rows:
            work.shares[np.uint64(work.table[row].y)] += work.table[row].weight
        mean = variance = 0.0
        for k in range(target.n_classes):
            share = work.shares[k] / weight
            work.slot[k], work.shares[n_classes] = n_classes if share else -1, share
            variance += share * (1 - share)
            n_classes += share > 0
        work.shares[n_classes] = 0.0
    min_count, min_arm = growth.min_leaf * _SLACK, -np.inf
    if len(target.treatment):
        min_count, min_arm = max(2 * min_count, _CAUSAL_IMBALANCE * count), min_count
    tie = _TIE * variance
    return Node(weight, count, treated, origin, mean, variance, n_classes, min_count, min_arm, tie)


@step
def _relabel(target: Target, rows: np.ndarray, work: Scratch) -> float:
    """Set each response to the row's influence on the node's effect; count the treated rows.

    Athey, Tibshirani and Wager (2019), equation 20. Treated means above the node's mean.
    """
    weight = y_sum = w_sum = wy_sum = ww_sum = treated = 0.0
    for row in rows:
        own, y, w = work.table[row].weight, target.y[row], target.treatment[row]
        weight, y_sum, w_sum = weight + own, y_sum + own * y, w_sum + own * w
        wy_sum, ww_sum = wy_sum + own * w * y, ww_sum + own * w * w
    y_mean, w_mean = y_sum / weight, w_sum / weight
    spread = ww_sum - w_sum * w_mean
    effect = (wy_sum - w_sum * y_mean) / spread if spread > 0 else 0.0
    for row in rows:
        entry, w = work.table[row], target.treatment[row] - w_mean
        entry.y, entry.treated = w * (target.y[row] - y_mean - effect * w), entry.count * (w > 0)
        treated += entry.treated
    return treated


@step
def _may_split(node: Node, growth: Growth) -> bool:
    return (
        (node.variance > 0)
        & (node.count >= max(growth.min_split * _SLACK, 2 * node.min_count))
        & (min(node.treated, node.count - node.treated) >= 2 * node.min_arm)
    )


@step
def _search(
    coded: Coded,
    growth: Growth,
    start: int,
    stop: int,
    node: Node,
    counted: bool,
    work: Scratch,
    state: _State,
    best: Split,
) -> Split:
    """The best split among `max_features` columns, or among further draws if these allow none."""
    columns, rows, place = state.columns, state.rows[0, start:stop], state.place[0]
    p, n_drawn, n_lanes = len(columns), 0, 0
    while n_drawn < p and best.column < 0 and len(rows) > 1:
        last = min(p, n_drawn + growth.max_features) - 1
        for k in range(n_drawn, last + 1):
            if growth.in_forest:
                place.random = next_random(place.random)
                other = k + random_below(place.random, p - k)
                columns[k], columns[other] = columns[other], columns[k]
            column = np.int64(columns[k])
            if coded.n_levels[column] > 2:
                best = search_levels(coded, rows, column, node, growth.in_forest, work, best)
            elif coded.sorted_as[column] >= 0:
                ordered = state.rows[1 + coded.sorted_as[column], start:stop]
                values, gaps = (
                    coded.features[:, coded.feature_of[column]],
                    coded.has_missing[column],
                )
                best = search_sorted(values, ordered, column, gaps, node, work, best)
            else:
                work.lane_columns[n_lanes] = column
                n_lanes += 1
            if n_lanes == LANES or (n_lanes and k == last):
                best = search_bins(coded, rows, node, n_lanes, counted, work, best)
                n_lanes = 0
        n_drawn = last + 1
    return best


@step
def next_random(state: np.uint64) -> np.uint64:
    """Knuth's 64-bit congruential generator, whose high bits alone are fit for use."""
    return state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)


@step
def random_below(state: np.uint64, stop: int) -> int:
    return np.int64((state >> np.uint64(32)) * np.uint64(stop) >> np.uint64(32))


@step
def _add_leaf(
    target: Target, growth: Growth, node: Node, work: Scratch, place: np.record, trees: Trees
) -> int:
    if target.n_classes and growth.in_forest and node.variance == 0:
        return int(node.origin)
    value = trees.value[place.n_leaves]
    value[0] = node.origin + node.mean
    for k in range(target.n_classes if target.n_classes > 2 else 0):
        if node.n_classes:
            value[k] = work.shares[work.slot[k]] if work.slot[k] >= 0 else 0.0
        else:
            value[k] = k == node.origin
    place.n_leaves += 1
    return place.n_leaves - 1


@step
def _add_split(
    coded: Coded,
    start: int,
    stop: int,
    best: Split,
    split: int,
    work: Scratch,
    state: _State,
    trees: Trees,
) -> int:
    """Record the split and part the node's rows in every list. Returns how many went left."""
    rows, column, goes_right = state.rows[0, start:stop], best.column, state.goes_right
    trees.column[split], trees.missing_right[split] = column, best.missing == 0
    trees.first_level[split + 1] = trees.first_level[split]
    if coded.n_levels[column] > 2:
        sort_levels(work.chosen[: best.cut], state.level_numbers)
        is_left = work.level_sums[:, 0]
        for i in range(best.cut):
            trees.levels[trees.first_level[split] + i], is_left[work.chosen[i]] = work.chosen[i], 1
        is_left[coded.n_levels[column]] = best.missing == 1
        for row in rows:
            goes_right[row] = is_left[level_of(coded, row, np.uint64(column))] == 0
        for i in range(best.cut):
            is_left[work.chosen[i]] = 0
        is_left[coded.n_levels[column]] = 0
        trees.first_level[split + 1] += best.cut
        below = above = np.nan
    elif coded.sorted_as[column] >= 0:
        ordered, values = (
            state.rows[1 + coded.sorted_as[column], start:stop],
            coded.features[:, coded.feature_of[column]],
        )
        for i in range(len(ordered)):
            row = ordered[i]
            goes_right[row] = i > best.cut and not (best.missing == 1 and np.isnan(values[row]))
        below, above = values[ordered[best.cut]], values[ordered[best.cut + 1]]
        above = np.inf if np.isnan(above) else above
    else:
        # In byte arithmetic, codes up to the cut wrap round to lie beyond the missing code.
        last_right = np.uint8(MISSING - (best.missing == 1) - best.cut - 1)
        codes, nearest = coded.codes[:, column], np.uint8(MISSING)
        for row in rows:
            distance = np.uint8(codes[row] - best.cut - 1)
            goes_right[row], nearest = distance <= last_right, min(nearest, distance)
        code = best.cut + 1 + nearest
        below = coded.high[column, best.cut]
        above = coded.low[column, code] if code < MISSING else np.inf
    trees.threshold[split] = np.inf if above == np.inf else midpoint(below, above)
    state.margins[split] = trees.threshold[split] - below

    n_left = n_right = np.uint64(0)
    for k in range(len(state.rows)):
        listed = state.rows[k, start:stop]
        n_left = n_right = np.uint64(0)
        for row in listed:
            right = np.uint64(goes_right[row])
            listed[n_left] = state.spare[n_right] = row
            n_left, n_right = n_left + np.uint64(1) - right, n_right + right
        for i in range(n_right):
            listed[n_left + np.uint64(i)] = state.spare[np.uint64(i)]
    return np.int64(n_left)


@kernel(_nrt=False)
def draw_with_replacement(seeds: np.ndarray, n_draws: int, drawn: np.ndarray) -> None:
    """Count `n_draws` draws among the columns of `drawn`, which starts at zero, for each seed."""
    for tree in range(len(seeds)):
        state, own = seeds[tree], drawn[tree]
        for _ in range(n_draws):
            state = next_random(state)
            own[np.uint64(random_below(state, len(own)))] += 1
