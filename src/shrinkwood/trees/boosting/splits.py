"""The best split of a leaf, from running sums along its histograms."""

import math
from typing import Any

import numpy as np
from numpy import float32, int32

from shrinkwood.runtime.jit.pointers import Pointer, inline, int64, noinline, offset
from shrinkwood.trees.boosting.rows import random_bits, stream_of
from shrinkwood.trees.boosting.state import LINE, N_CODES, HistogramLayout, Histograms

_LEVEL_SHRINKAGE = 5  # in average rows, added to each level before the levels are ordered
_CHANCE_GAIN = 0.6  # ordering levels of pure noise gains about 2/π variances for each
# A randomised threshold's gain is raised by up to this share of it, but by no more than so many
# variances of a gradient: a true jump in the response is still found exactly.
_JITTER, _MOST_JITTER = 0.3, 3.0
_LOWER_HALF = 2**32 - 1


@inline
def gradient_of(cell: int) -> int32:
    return int32(cell >> 32)


@inline
def hessian_of(cell: int) -> Any:  # an int32, which kernels mix with plain integers
    return int32(cell)


@noinline
def _order_levels(
    running: Pointer, n_cells: int, leaf: Any, ordered: Pointer, levels: Pointer, keys: Pointer
) -> int:
    """Sort the levels present by their shrunken mean (Fisher 1958), and count them.

    `ordered` gets their running sums, and `levels` their positions among the cells.
    """
    mean, shrinkage = leaf.mean, float32(_LEVEL_SHRINKAGE * hessian_of(leaf.total) / leaf.size)
    count = before = 0
    for level in range(n_cells):
        cell, before = running[level] - before, running[level]
        gradient, hessian = float32(gradient_of(cell)), float32(hessian_of(cell))
        keys[count] = (gradient - mean * hessian) / (hessian + shrinkage)
        levels[count], ordered[count] = level, -1
        count += hessian_of(cell) > 0
    # A level's rank is the number of keys below its own, which vectorises as no sort does.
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


@noinline
def clear_raw(raw: Pointer, layout: HistogramLayout, n_columns: int) -> None:
    for line in range(layout.first_cell[n_columns] // LINE):
        cells = offset(raw, layout.in_raw[line])
        for cell in range(LINE):
            cells[cell] = 0


@inline
def root_total(histograms: Histograms, plan: Any) -> int:
    """The sum of all cells, which any one column holds."""
    n_bins = histograms.layout.n_bins[0]
    if plan.root_is_ready:
        return histograms.running[0][n_bins]
    total = 0
    for shard in range(plan.n_shards):
        for code in range(n_bins + 1):
            total += histograms.raw[shard][code]
    return total


@noinline
def accumulate(histograms: Histograms, first: int, last: int, plan: Any, shard: int) -> None:
    """Turn the shards' raw cells into the sibling's running sums, and take those from the leaf's.

    What is left in the leaf's place, which held their parent, is then its own.
    """
    in_raw, raw, total = histograms.layout.in_raw, histograms.raw[shard], 0
    running, parent = histograms.running[plan.sibling], histograms.running[plan.leaf]
    for other in range(plan.n_shards if last > first else 0):
        if other != shard:
            more = histograms.raw[other]
            for cell in range(in_raw[first // LINE], in_raw[last // LINE - 1] + LINE):
                raw[cell] += more[cell]
    for line in range(first // LINE, last // LINE):
        cells, sums = offset(raw, in_raw[line]), offset(running, line * LINE)
        total &= histograms.layout.carried[line]
        for cell in range(LINE):
            total += cells[cell]
            sums[cell] = total
    for cell in range(first, last if plan.leaf != plan.sibling else first):
        parent[cell] -= running[cell]


@noinline
def carry_to_root(running: Pointer, first: int, last: int, steps: Pointer, plan: Any) -> None:
    """The next root's sums from this tree's leaves, without reading a row.

    Under unweighted squared loss a Hessian counts rows, each of whose gradients falls by its leaf's
    step. `update_cells` rounds that step in the same way, so rows and sums agree exactly.
    """
    root, row_bits = offset(running[0], first), math.frexp(plan.hessian_scale)[1] - 1
    for leaf in range(plan.n_leaves):
        sums = offset(running[leaf], first)
        fall = int64(int32(np.rint(steps[leaf] * plan.gradient_scale))) & _LOWER_HALF
        for cell in range(last - first):
            sums[cell] -= (fall * ((sums[cell] & _LOWER_HALF) >> row_bits)) << 32
        for cell in range(last - first if leaf else 0):  # the root takes the first leaf's place
            root[cell] += sums[cell]


@inline
def _candidates(
    histograms: Histograms, column: int, leaf: int, state: Any, shard: int, scratch_row: int
) -> tuple[int, int, int, int]:
    """The row, first cell and count of a leaf's possible left children; and its missing cell."""
    layout = histograms.layout
    first, n_bins = layout.first_cell[column], layout.n_bins[column]
    running = offset(histograms.running[leaf], first)
    if layout.is_factor[column]:
        ordered, levels = histograms.running[scratch_row], histograms.levels[shard]
        count = _order_levels(running, n_bins + 1, state, ordered, levels, histograms.keys[shard])
        return scratch_row, 0, count, 0
    count = layout.first_cell[column + 1] - first
    return leaf, first, count, running[n_bins] - running[n_bins - 1]


@noinline
def _fill_gains(
    halves: Pointer, count: int, missing: int, leaf: Any, penalty: float32, gains: Pointer
) -> float32:
    """Those of `count` left children, then of the same with any missing values. Gives the best.

    A gain is twice the fall in the quadratic model of the loss, or 0 if a child is too light.
    Measuring gradients from the parent's mean avoids cancellation, so single precision is enough.
    """
    total_hessian, min_hessian, mean = hessian_of(leaf.total), int32(leaf.min_hessian), leaf.mean
    highest = int32(0)  # non-negative floats are ordered like their bits, whose maximum vectorises
    for side in range(1 + (hessian_of(missing) > 0)):
        extra_gradient, extra_hessian = gradient_of(side * missing), hessian_of(side * missing)
        side_gains = offset(gains, side * count)
        for cell in range(count):
            hessian = int32(halves[2 * cell] + extra_hessian)
            gradient, right_hessian = (
                int32(halves[2 * cell + 1] + extra_gradient),
                int32(total_hessian - hessian),
            )
            excess = float32(gradient) - float32(hessian) * mean
            left, right = float32(hessian) + penalty, float32(right_hessian) + penalty
            # Under a condition, the gradients would be gathered one by one.
            too_light = int32(
                int32(hessian - min_hessian) | int32(right_hessian - min_hessian)
            ) >> int32(31)
            gain = float32(excess * excess * (left + right) / (left * right))
            bits = int32(gain.view(int32) & ~too_light)
            side_gains[cell], highest = (
                bits.view(float32),
                int32(bits if bits > highest else highest),
            )
    return int32(highest).view(float32)


@noinline
def _keep_monotone(
    halves: Pointer, count: int, missing: int, leaf: Any, direction: int, gains: Pointer
) -> float32:
    """Clear the gains of the splits whose step goes against `direction`, and give the best left."""
    highest = float32(0)
    for side in range(1 + (hessian_of(missing) > 0)):
        for cell in range(count):
            hessian = halves[2 * cell] + side * hessian_of(missing)
            gradient = halves[2 * cell + 1] + side * gradient_of(missing)
            if direction * (gradient - hessian * float(leaf.mean)) > 0:
                gains[side * count + cell] = 0
            highest = (
                gains[side * count + cell] if gains[side * count + cell] > highest else highest
            )
    return highest


@noinline
def search_columns(
    histograms: Histograms, first: int, last: int, state: Any, plan: Any, side: int, shard: int
) -> None:
    """Note the best of some columns for a leaf. Missing values may go to either side.

    If randomised, it is the best of a random half; the others count only if none of those can
    split the leaf, with a score that yields to any other shard's half.
    """
    leaf, scratch_row = plan.sibling if side else plan.leaf, plan.max_leaves + shard
    running, first_cell = histograms.running[leaf], histograms.layout.first_cell
    best, columns = offset(histograms.best[shard], 3 * side), offset(histograms.columns, first)
    stream, gains = stream_of(plan, 4 * plan.n_leaves + 1 + side), histograms.keys[shard]
    # A gain this small is the rounding error of a leaf whose gradients are all equal.
    gradient, hessian = float(gradient_of(state.total)), hessian_of(state.total)
    top = 1e-10 * gradient * gradient / (hessian if hessian > 1 else 1)
    for half in range(1 + plan.is_randomised):
        n_columns = 0
        for column in range(first, last):
            # A rare word, or a rare event, leaves too little outside its first bin for a child.
            has_room = hessian - hessian_of(running[first_cell[column]]) >= state.min_hessian
            columns[n_columns] = column
            n_columns += has_room & ((random_bits(stream, column) & plan.is_randomised) == half)
        for i in range(n_columns):
            row, cell, count, missing = _candidates(
                histograms, columns[i], leaf, state, shard, scratch_row
            )
            halves = offset(histograms.halves[row], 2 * cell)
            gain = float(_fill_gains(halves, count, missing, state, plan.cell_penalty, gains))
            direction = histograms.layout.direction[columns[i]]
            if direction:
                gain = float(_keep_monotone(halves, count, missing, state, direction, gains))
            if row == scratch_row and count > 2:
                gain -= _CHANCE_GAIN * (count - 2) * plan.dispersion
            if gain > top:
                top = best[1] = gain
                best[0], best[2] = gain * 1e-30 if half else gain, columns[i]
        if best[0]:
            break


@noinline
def _jittered_best(gains: Pointer, count: int, plan: Any) -> int:
    """The position of the highest gain, once each is raised at random if the plan says so."""
    most = float32(_MOST_JITTER * plan.dispersion * plan.is_randomised)
    stream, scores = stream_of(plan, 4 * plan.n_leaves + 3), offset(gains, 2 * N_CODES)
    highest = int32(0)
    for i in range(count):
        share = float32(int32(random_bits(stream, i) >> 8)) * float32(2.0**-24)
        jitter = float32(_JITTER) * gains[i]
        score = scores[i] = float32(gains[i] + share * (jitter if jitter < most else most))
        bits = score.view(int32)
        highest = bits if bits > highest else highest
    at = 0
    while scores[at] < int32(highest).view(float32):
        at += 1
    return at


@noinline
def describe_split(histograms: Histograms, state: Any, plan: Any, goes_left: Pointer) -> None:
    """Put the best split of the plan's leaf in the plan, and mark the codes that go left.

    Codes that the leaf lacks follow the heavier child, which for a factor is always the right.
    """
    column, total, scratch_row, shard = state.column, state.total, plan.max_leaves, int64(0)
    row, first, count, missing = _candidates(
        histograms, column, plan.leaf, state, shard, scratch_row
    )
    running, n_bins = offset(histograms.running[row], first), histograms.layout.n_bins[column]
    halves, gains = offset(histograms.halves[row], 2 * first), histograms.keys[shard]
    _fill_gains(halves, count, missing, state, plan.cell_penalty, gains)
    direction = histograms.layout.direction[column]
    if direction:
        _keep_monotone(halves, count, missing, state, direction, gains)
    at = _jittered_best(gains, count << (hessian_of(missing) > 0), plan)
    plan.gain, missing_left = gains[at], at >= count
    at -= count * missing_left
    left_is_heavier = 2 * hessian_of(running[at]) > hessian_of(total)

    if row == scratch_row:
        plan.left = total - running[at] if left_is_heavier else running[at]
        for code in range(n_bins + 1):
            goes_left[code] = 0
        for i in range(count):
            goes_left[histograms.levels[shard][i]] = (i <= at) != left_is_heavier
        return

    last = at  # of the bins that are empty here: the threshold goes halfway across them
    while last + 1 < n_bins and hessian_of(running[last + 1]) == hessian_of(running[at]):
        last += 1
    at = last if last + 1 == n_bins else (at + last) >> 1
    if hessian_of(missing) == 0:
        missing_left = left_is_heavier
    plan.last_bin, plan.left = at, running[at] + missing_left * missing
    for code in range(n_bins):
        goes_left[code] = code <= at
    goes_left[n_bins] = missing_left
