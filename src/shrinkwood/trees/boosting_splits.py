"""The best split of a leaf, from running sums along its histograms."""

from typing import Any

import numpy as np
from numpy import float32, int32, int64, uint64

from shrinkwood.trees.boosting_state import MISSING_CODE, N_CODES, Histograms, step

_LEVEL_SHRINKAGE = 5  # in average rows, added to each level before the levels are ordered
_CHANCE_GAIN = 0.6  # ordering levels of pure noise gains about 2/π variances for each


@step
def gradient_of(cell: int) -> int32:
    return int32(cell >> 32)


@step
def hessian_of(cell: int) -> int32:
    return int32(cell)


@step
def _gain(left: int, total: int, floor: int, penalty: float32) -> float32:
    """Twice the fall in the quadratic model of the loss; 0 if a child is too light.

    Measuring gradients from the parent's mean avoids cancellation, so single precision is enough.
    """
    on_left, on_right = hessian_of(left), int32(hessian_of(total) - hessian_of(left))
    mean = float32(gradient_of(total)) / float32(hessian_of(total))
    excess = float32(gradient_of(left)) - float32(on_left) * mean
    a, b = float32(on_left) + penalty, float32(on_right) + penalty
    gain = excess * excess * (a + b) / (a * b)
    return gain if min(on_left, on_right) >= int32(floor) else float32(0)


@step
def _highest_gain(
    running: np.ndarray,
    start: uint64,
    stop: uint64,
    extra: int,
    total: int,
    floor: int,
    penalty: float32,
) -> float32:
    # Non-negative floats are ordered like their bits, and a maximum of integers vectorises.
    highest = int32(0)
    for cell in range(start, stop):
        highest = max(
            highest, float32(_gain(running[cell] + extra, total, floor, penalty)).view(int32)
        )
    return int32(highest).view(float32)


@step
def _order_levels(
    running: np.ndarray, start: int, stop: int, size: int, ordered: np.ndarray, keys: np.ndarray
) -> int:
    """Sort a factor's levels by their shrunken mean (Fisher 1958), and count those present.

    `ordered` gets their running sums, and from `N_CODES` on their positions among the cells.
    """
    total = running[stop - 1]
    mean = gradient_of(total) / hessian_of(total)
    shrinkage = _LEVEL_SHRINKAGE * hessian_of(total) / size
    n_levels = before = 0
    for cell in range(start, stop):
        own, before = running[uint64(cell)] - before, running[uint64(cell)]
        key = float32((gradient_of(own) - mean * hessian_of(own)) / (hessian_of(own) + shrinkage))
        keys[uint64(n_levels)], ordered[uint64(n_levels)] = key, own
        ordered[uint64(N_CODES + n_levels)] = cell - start
        n_levels += hessian_of(own) > 0
    gap = n_levels
    while gap > 1:  # Shell's sort
        gap = gap // 3 + 1 if gap > 3 else 1
        for i in range(uint64(gap), uint64(n_levels)):
            key, own, level = keys[i], ordered[i], ordered[uint64(N_CODES) + i]
            at = i
            while at >= uint64(gap) and keys[at - uint64(gap)] > key:
                below = at - uint64(gap)
                keys[at], ordered[at] = keys[below], ordered[below]
                ordered[uint64(N_CODES) + at] = ordered[uint64(N_CODES) + below]
                at = below
            keys[at], ordered[at], ordered[uint64(N_CODES) + at] = key, own, level
    for i in range(1, n_levels):
        ordered[uint64(i)] += ordered[uint64(i - 1)]
    return n_levels


@step
def clear_raw(raw: np.ndarray, first_cell: np.ndarray) -> None:
    for column in range(len(first_cell) - 1):
        at = uint64(column * N_CODES)
        for code in range(uint64(first_cell[column + 1] - first_cell[column] - 1)):
            raw[at + code] = 0
        raw[at + uint64(MISSING_CODE)] = 0


@step
def root_total(histograms: Histograms, is_accumulated: bool) -> int:
    """The sum of all cells, which any one column holds."""
    n_cells = histograms.first_cell[1]
    if is_accumulated:
        return histograms.running[0, n_cells - 1]
    total = 0
    for shard in range(len(histograms.raw)):
        total += histograms.raw[shard, MISSING_CODE]
        for code in range(n_cells - 1):
            total += histograms.raw[shard, uint64(code)]
    return total


@step
def accumulate(histograms: Histograms, column: int, leaf: int, parent: int) -> None:
    """Turn the shards' raw cells into a leaf's running sums, and take those from `parent`'s.

    What is left in the parent's place is its other child. The root has -1 for a parent.
    """
    raw, running = histograms.raw, histograms.running
    start, stop = uint64(histograms.first_cell[column]), uint64(histograms.first_cell[column + 1])
    at, n_bins = uint64(column * N_CODES), stop - start - uint64(1)
    for code in range(n_bins):
        running[leaf, start + code] = raw[0, at + code]
    missing = raw[0, at + uint64(MISSING_CODE)]
    for shard in range(1, len(raw)):
        for code in range(n_bins):
            running[leaf, start + code] += raw[shard, at + code]
        missing += raw[shard, at + uint64(MISSING_CODE)]
    running[leaf, start + n_bins] = missing
    total = 0
    for cell in range(start, stop):
        total += running[leaf, cell]
        running[leaf, cell] = total
    if parent >= 0:
        for cell in range(start, stop):
            running[parent, cell] -= running[leaf, cell]


@step
def carry_to_root(
    running: np.ndarray, start: uint64, stop: uint64, leaves: np.ndarray, n_leaves: int, unit: float
) -> None:
    """The next root's sums from this tree's leaves, without reading a row.

    Under squared loss a leaf's step lowers each gradient by that step times the Hessian.
    """
    for leaf in range(n_leaves):
        fall = leaves[leaf].step * unit
        for cell in range(start, stop):
            own = running[leaf, cell]
            moved = own - (int64(int32(np.rint(fall * hessian_of(own)))) << 32)
            if leaf == 0:
                running[0, cell] = moved
            else:
                running[0, cell] += moved


@step
def column_gain(
    histograms: Histograms, column: int, leaf: int, state: Any, plan: Any, shard: int
) -> float32:
    """The best that one column offers a leaf. Missing values may go to either side."""
    running = histograms.running[leaf]
    start, stop = histograms.first_cell[column], histograms.first_cell[column + 1]
    total, chance = running[stop - 1], float32(0)
    if histograms.is_factor[column]:
        ordered, keys = histograms.scratch[shard], histograms.keys[shard]
        start, stop = 0, _order_levels(running, start, stop, state.size, ordered, keys)
        running, missing = ordered, 0
        chance = float32(_CHANCE_GAIN * max(stop - 2, 0) * plan.dispersion)
    else:
        missing = total - running[stop - 2] if stop - start > 1 else 0
    best = float32(0)
    for side in range(1 + (hessian_of(missing) > 0)):
        gain = _highest_gain(
            running,
            uint64(start),
            uint64(max(stop - 1, start)),
            side * missing,
            total,
            state.floor,
            plan.cell_penalty,
        )
        best = max(best, gain)
    return best - chance


@step
def describe_split(
    histograms: Histograms, leaf: int, state: Any, plan: Any, goes_left: np.ndarray
) -> tuple[int, int, float]:
    """Mark the codes that go left in a leaf's best split; give its last left bin, cell and gain.

    Codes that the leaf lacks follow the heavier child, which for a factor is always the right.
    """
    running, is_factor = histograms.running[leaf], histograms.is_factor[state.column]
    start, stop = histograms.first_cell[state.column], histograms.first_cell[state.column + 1]
    total, n_bins = running[stop - 1], stop - start - 1
    ordered, missing = histograms.scratch[0], total - running[stop - 2]
    if is_factor:
        start, stop = (
            0,
            _order_levels(running, start, stop, state.size, ordered, histograms.keys[0]),
        )
        running, missing = ordered, 0
    best, at, missing_left = float32(0), start, 0
    for side in range(1 + (hessian_of(missing) > 0)):
        for cell in range(start, stop - 1):
            left = running[uint64(cell)] + side * missing
            gain = _gain(left, total, state.floor, plan.cell_penalty)
            if gain > best:
                best, at, missing_left = gain, cell, side
    left_is_heavier = 2 * hessian_of(running[at]) > hessian_of(total)

    if is_factor:
        for code in range(N_CODES):
            goes_left[code] = 0
        for i in range(stop):
            level = ordered[N_CODES + i]
            goes_left[MISSING_CODE if level == n_bins else level] = (i <= at) != left_is_heavier
        return 0, total - running[at] if left_is_heavier else running[at], best

    last = at  # of the bins that are empty here: the threshold goes halfway across them
    while last + 2 < stop and hessian_of(running[last + 1]) == hessian_of(running[at]):
        last += 1
    at = last if last + 2 == stop else (at + last) // 2
    if hessian_of(missing) == 0:
        missing_left = int64(left_is_heavier)
    for code in range(N_CODES):
        goes_left[code] = code <= at - start
    goes_left[MISSING_CODE] = missing_left
    return at - start, running[at] + missing_left * missing, best
