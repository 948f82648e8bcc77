"""The best split of a leaf, from running sums along its histograms."""

from typing import Any

import numpy as np
from numpy import float32, int32, int64

from shrinkwood.runtime.pointers import Pointer, after, loop, step
from shrinkwood.trees.boosting.rows import uniform_draw
from shrinkwood.trees.boosting.state import MISSING_CODE, N_CODES, Histograms

_LEVEL_SHRINKAGE = 5  # in average rows, added to each level before the levels are ordered
_CHANCE_GAIN = 0.6  # ordering levels of pure noise gains about 2/π variances for each
# A randomised threshold's gain is raised by up to this share of it, but by no more than so many
# variances of a gradient: a true jump in the response is still found exactly.
_JITTER, _MOST_JITTER = 0.3, 3.0


@step
def gradient_of(cell: int) -> int32:
    return int32(cell >> 32)


@step
def hessian_of(cell: int) -> int32:
    return int32(cell)


@step
def _gain(gradient: int32, hessian: int32, total: int, floor: int32, penalty: float32) -> float32:
    """Twice the fall in the quadratic model of the loss, given the sums on the left.

    It is 0 if a child is too light. Measuring gradients from the parent's mean avoids
    cancellation, so single precision is enough.
    """
    on_right = int32(hessian_of(total) - hessian)
    mean = float32(gradient_of(total)) / float32(hessian_of(total))
    excess = float32(gradient) - float32(hessian) * mean
    left, right = float32(hessian) + penalty, float32(on_right) + penalty
    gain = excess * excess * (left + right) / (left * right)
    return gain if (hessian >= floor) & (on_right >= floor) else float32(0)


@loop
def _order_levels(
    running: Pointer, n_cells: int, size: int, ordered: Pointer, levels: Pointer, keys: Pointer
) -> int:
    """Sort the levels present by their shrunken mean (Fisher 1958), and count them.

    `ordered` gets their running sums, and `levels` their positions among the cells.
    """
    total = running[n_cells - 1]
    mean = gradient_of(total) / hessian_of(total)
    shrinkage = _LEVEL_SHRINKAGE * hessian_of(total) / size
    count = 0
    for level in range(n_cells):
        own = running[level] - (running[level - 1] if level else 0)
        keys[count] = (gradient_of(own) - mean * hessian_of(own)) / (hessian_of(own) + shrinkage)
        levels[count] = level
        count += int(hessian_of(own) > 0)
    # A level's rank is the number of keys below its own, which vectorises as no sort does.
    for i in range(count):
        ordered[i] = -1
    for i in range(count):
        key, rank = keys[i], int32(0)
        for other in range(count):
            rank = int32(rank + (keys[other] < key))
        place = int64(rank)
        while ordered[place] >= 0:
            place += 1
        ordered[place] = levels[i]
    total = 0
    for i in range(count):
        level = levels[i] = ordered[i]
        total += running[level] - (running[level - 1] if level else 0)
        ordered[i] = total
    return count


@loop
def clear_raw(raw: Pointer, n_bins: Pointer, n_columns: int) -> None:
    for column in range(n_columns):
        for code in range(n_bins[column]):
            raw[column * N_CODES + code] = 0
        raw[column * N_CODES + MISSING_CODE] = 0


@step
def root_total(histograms: Histograms, plan: Any) -> int:
    """The sum of all cells, which any one column holds."""
    if plan.root_is_ready:
        return histograms.running[0][histograms.n_bins[0]]
    total = 0
    for shard in range(plan.n_shards):
        total += histograms.raw[shard][MISSING_CODE]
        for code in range(histograms.n_bins[0]):
            total += histograms.raw[shard][code]
    return total


@loop
def accumulate(histograms: Histograms, column: int, plan: Any) -> None:
    """Turn the shards' raw cells into the sibling's running sums, and take those from the leaf's.

    What is left in the leaf's place, which held their parent, is then its own.
    """
    first, n_bins = histograms.first_cell[column], histograms.n_bins[column]
    running = after(histograms.running[plan.sibling], first)
    cells = after(histograms.raw[0], column * N_CODES)
    total, missing = 0, cells[MISSING_CODE]
    for shard in range(1, plan.n_shards):
        more = after(histograms.raw[shard], column * N_CODES)
        for code in range(n_bins):
            running[code] = cells[code] + more[code]
        cells, missing = running, missing + more[MISSING_CODE]
    for code in range(n_bins):
        total += cells[code]
        running[code] = total
    n_cells = histograms.first_cell[column + 1] - first
    for code in range(n_bins, n_cells):
        running[code] = total + missing
    parent = after(histograms.running[plan.leaf], first)
    for code in range(n_cells if plan.leaf != plan.sibling else 0):
        parent[code] -= running[code]


@loop
def carry_to_root(halves: Pointer, first: int, last: int, steps: Pointer, plan: Any) -> None:
    """The next root's sums from this tree's leaves, without reading a row.

    Under unweighted squared loss a Hessian counts rows, each of whose gradients falls by its leaf's
    step. `lower_cells` rounds that step in the same way, so rows and sums agree exactly.
    """
    root, per_hessian = halves[0], float32(1 / plan.hessian_scale)
    for leaf in range(plan.n_leaves):
        own, fall = halves[leaf], int32(np.rint(steps[leaf] * plan.gradient_scale))
        kept = int32(-1 if leaf else 0)  # the root is built in the first leaf's place
        for cell in range(first, last):
            hessian, gradient = own[2 * cell], own[2 * cell + 1]
            moved = int32(fall * int32(float32(hessian) * per_hessian))
            root[2 * cell] += hessian & kept
            root[2 * cell + 1] += (gradient & kept) - moved


@step
def _candidates(
    histograms: Histograms, column: int, leaf: int, size: int, shard: int, own_row: int
) -> tuple[int, int, int, int]:
    """The row, first cell and count of a leaf's possible left children; and its missing cell."""
    first, n_bins = histograms.first_cell[column], histograms.n_bins[column]
    running = after(histograms.running[leaf], first)
    if histograms.is_factor[column]:
        ordered, levels = histograms.running[own_row], histograms.levels[shard]
        count = _order_levels(running, n_bins + 1, size, ordered, levels, histograms.keys[shard])
        return own_row, 0, count, 0
    count = histograms.first_cell[column + 1] - first
    return leaf, first, count, running[n_bins] - running[n_bins - 1]


@loop
def column_gain(
    histograms: Histograms, column: int, leaf: int, state: Any, plan: Any, shard: int
) -> float32:
    """The best that one column offers a leaf. Missing values may go to either side."""
    own_row = plan.max_leaves + shard
    row, first, count, missing = _candidates(histograms, column, leaf, state.size, shard, own_row)
    halves = after(histograms.halves[row], 2 * first)
    total, floor, penalty = state.total, int32(state.floor), plan.cell_penalty
    highest = int32(0)  # non-negative floats are ordered like their bits, whose maximum vectorises
    for side in range(1 + (hessian_of(missing) > 0)):
        extra_gradient, extra_hessian = gradient_of(side * missing), hessian_of(side * missing)
        for cell in range(count):
            hessian = int32(halves[2 * cell] + extra_hessian)
            gradient = int32(halves[2 * cell + 1] + extra_gradient)
            gain = float32(_gain(gradient, hessian, total, floor, penalty))
            highest = max(highest, gain.view(int32))
    chance = _CHANCE_GAIN * max(count - 2, 0) * plan.dispersion if row == own_row else 0.0
    return float32(int32(highest).view(float32) - chance)


@loop
def describe_split(histograms: Histograms, state: Any, plan: Any, goes_left: Pointer) -> None:
    """Put the best split of the plan's leaf in the plan, and mark the codes that go left.

    Codes that the leaf lacks follow the heavier child, which for a factor is always the right.
    """
    column, total, own_row = state.column, state.total, plan.max_leaves
    row, first, count, missing = _candidates(histograms, column, plan.leaf, state.size, 0, own_row)
    running, n_bins = after(histograms.running[row], first), histograms.n_bins[column]
    floor, penalty = int32(state.floor), plan.cell_penalty
    best, top, at, missing_left = float32(0), 0.0, 0, 0
    most_jitter = _MOST_JITTER * plan.dispersion if plan.is_randomised else 0.0
    for side in range(1 + (hessian_of(missing) > 0)):
        for cell in range(count):
            left = running[cell] + side * missing
            gain = _gain(gradient_of(left), hessian_of(left), total, floor, penalty)
            jitter = min(_JITTER * gain, most_jitter)
            if gain + jitter > top:
                score = gain + jitter * uniform_draw(plan, 3, cell)
                if score > top:
                    best, top, at, missing_left = gain, score, cell, side
    left_is_heavier = 2 * hessian_of(running[at]) > hessian_of(total)
    plan.gain = best

    if row == own_row:
        plan.left = total - running[at] if left_is_heavier else running[at]
        for code in range(N_CODES):
            goes_left[code] = 0
        for i in range(count):
            level = histograms.levels[0][i]
            goes_left[MISSING_CODE if level == n_bins else level] = (i <= at) != left_is_heavier
        return

    last = at  # of the bins that are empty here: the threshold goes halfway across them
    while last + 1 < n_bins and hessian_of(running[last + 1]) == hessian_of(running[at]):
        last += 1
    at = last if last + 1 == n_bins else (at + last) >> 1
    if hessian_of(missing) == 0:
        missing_left = 1 if left_is_heavier else 0
    plan.last_bin, plan.left = at, running[at] + missing_left * missing
    for code in range(N_CODES):
        goes_left[code] = code <= at
    goes_left[MISSING_CODE] = missing_left
