"""Where the bins of a numeric column end."""

import math

import numpy as np

from shrinkwood.runtime.jit.atomics import prefetch
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline, offset

_TAIL_SHARE = 0.3  # of the bins, which narrow geometrically towards both ends of a column
_EXTREME_SHARE = 20  # at each end, one bin in so many holds a single value
_JUMP_SHARE = 8  # one bin in so many may end at a jump in the response
_JUMP_EVIDENCE = 30.0  # an F statistic that noise alone almost never reaches
_AHEAD = 64  # rows that are on their way from memory
_LARGEST = np.iinfo(np.int64).max


def sorted_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The order of each row, with NaN last, and its values in that order.

    Sorting integers that hold a value's first bits and its position takes a third of the time of
    `argsort`. Only values that share all those bits are then out of order.
    """
    count, n = values.shape
    position_mask, bits = 2 ** n.bit_length() - 1, values.view(np.int64)
    order = bits >> 63
    order &= _LARGEST
    order ^= bits
    np.copyto(order, _LARGEST, where=np.isnan(values))
    order &= ~position_mask
    order |= np.arange(n)
    order.sort()
    order &= position_mask
    ascending = values.take(order + np.arange(0, count * n, n)[:, None] if count > 1 else order)
    for j in np.flatnonzero((ascending[:, 1:] < ascending[:, :-1]).any(axis=1)):
        repair = np.argsort(ascending[j], kind="stable")
        order[j], ascending[j] = order[j, repair], ascending[j, repair]
    return order, ascending


@kernel(allocates=False)
def bin_columns(
    values: np.ndarray,
    order: np.ndarray,
    numeric: np.ndarray,
    row_data: np.ndarray,
    most: int,
    tolerated: float,
    scratch: np.ndarray,
    positions: np.ndarray,
    codes: np.ndarray,
    n_bins: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
) -> None:
    """Bin the `numeric` rows of `values`, which `order` has sorted.

    A column stays exact if its bins would hide more than the `tolerated` share of the response's
    variance. Its `n_bins` is then -1, and its `order` takes the form of `Coded.order`.
    `row_data` holds each row's count and response. `codes` starts as all missing.
    """
    distinct, opens_bin = as_pointer(scratch)[0], as_pointer(scratch)[1]
    counts, sums, squares = (
        as_pointer(scratch)[2],
        as_pointer(scratch)[3],
        as_pointer(scratch)[4],
    )  # below each value
    ranks, segments = as_pointer(positions), offset(as_pointer(positions), values.shape[1])
    for j in numeric:
        rows, m = as_pointer(order)[j], 0
        count = total = square = 0.0
        previous = math.nan
        for i in range(values.shape[1]):
            prefetch(as_pointer(row_data)[rows[min(i + _AHEAD, values.shape[1] - 1)]], 0)
            x = as_pointer(values)[j][i]
            count_and_y = as_pointer(row_data)[rows[i] * (tolerated >= 0)]
            ranks[i] = -1
            if math.isnan(x):
                continue
            distinct[m], counts[m], sums[m], squares[m] = x, count, total, square
            opens_bin[m] = 1.0
            m += x != previous
            ranks[i], previous, amount = m - 1, x, count_and_y[0] * count_and_y[1]
            count, total, square = (
                count + count_and_y[0],
                total + amount,
                square + amount * count_and_y[1],
            )
        counts[m], sums[m], squares[m] = count, total, square
        exact = m > most
        if exact and tolerated >= 0:
            n_jumps = _find_jumps(counts, sums, squares, m, most // _JUMP_SHARE, segments)
            _spread_bins(counts, m, most - n_jumps, opens_bin)
            for k in range(2 * n_jumps + 1):
                opens_bin[segments[2 * k]] = 1.0
            exact = tolerated < 1 and _hidden_share(counts, sums, squares, m, opens_bin) > tolerated
        if exact:
            as_pointer(n_bins)[j], last = -1, -2
            for i in range(values.shape[1]):
                rows[i], last = 2 * rows[i] + (ranks[i] != last), ranks[i]
            continue
        code, code_of = -1, opens_bin
        for k in range(m):
            if opens_bin[k]:
                code += 1
                as_pointer(low)[j][code] = distinct[k]
            as_pointer(high)[j][code], code_of[k] = distinct[k], code
        as_pointer(n_bins)[j] = code + 1
        for i in range(values.shape[1]):
            if ranks[i] >= 0:
                as_pointer(codes)[j][rows[i]] = np.int64(code_of[ranks[i]])


@inline
def _find_jumps(
    counts: Pointer, sums: Pointer, squares: Pointer, m: int, most: int, segments: Pointer
) -> int:
    """Binary segmentation of the response along one column (Scott and Knott 1974).

    `segments` gets the start and stop of the whole range, then of the two sides of each jump.
    Returns the number of jumps.
    """
    segments[0], segments[1] = 0, m
    n_jumps = done = 0
    while done <= 2 * n_jumps and n_jumps < most:
        start, stop = segments[2 * done], segments[2 * done + 1]
        done += 1
        count = counts[stop] - counts[start]
        mean = (sums[stop] - sums[start]) / count
        best, at = 0.0, start
        for k in range(start + 1, stop):
            left = counts[k] - counts[start]
            excess, balance = sums[k] - sums[start] - left * mean, left * (count - left)
            if excess * excess > best * balance:
                best, at = excess * excess / balance, k
        gain = best * count
        residual = squares[stop] - squares[start] - count * mean * mean - gain
        if gain * count > _JUMP_EVIDENCE * residual and gain > 1e-9 * squares[m]:
            n_jumps += 1
            sides = offset(segments, 4 * n_jumps - 2)
            sides[0], sides[1], sides[2], sides[3] = start, at, at, stop
    return n_jumps


@inline
def _hidden_share(
    counts: Pointer, sums: Pointer, squares: Pointer, m: int, opens_bin: Pointer
) -> float:
    """The share of the variance within bins that is clearly a trend in the column.

    A mean that moves by d across a bin varies by d²/12 inside it. The step from the bin before
    stands for d, and five standard deviations of what noise would add are taken off.
    """
    start, n_bins, between, trend, noise = 0, 0, 0.0, 0.0, 0.0
    last_mean = last_count = 0.0
    for stop in range(1, m + 1):
        if stop < m and not opens_bin[stop]:
            continue
        count = counts[stop] - counts[start]
        mean = (sums[stop] - sums[start]) / count
        between += count * mean * mean
        if start and stop - start > 1:
            trend += count * ((mean - last_mean) * (mean - last_mean)) / 12
            noise += (1 + count / last_count) / 12
        start, n_bins, last_mean, last_count = stop, n_bins + 1, mean, count
    within = squares[m] - between
    by_chance = noise * (1 + 5 * math.sqrt(3 / n_bins)) / (m - n_bins)
    return trend / within - by_chance if within > 1e-12 * squares[m] else 0.0


@inline
def _spread_bins(counts: Pointer, m: int, n_bins: int, opens_bin: Pointer) -> None:
    """Mark the values that open at most `n_bins` bins of about equal mass.

    Mass is a share of the rows, raised in the tails, and no value weighs more than a bin.
    """
    mass, n = opens_bin, counts[m]
    body, tail = (1 - _TAIL_SHARE) / n, _TAIL_SHARE / (2 * math.log(1 + n / 4))
    for k in range(m):
        inward = n / 2 - abs(counts[k] + counts[k + 1] - n) / 2
        count, least = counts[k + 1] - counts[k], 1e-12 * n  # less is rounding, and stalls the loop
        mass[k] = (count if count > least else least) * (body + tail / (2 + inward * (inward > 0)))
    for k in range(n_bins // _EXTREME_SHARE):
        mass[k] = mass[m - 1 - k] = 1.0
    width = total = 1.0
    while total < 0.97 * n_bins * width:
        width, total = total / n_bins, 0.0
        for k in range(m):
            total += mass[k] if mass[k] < width else width
    below, edge, opened = 0.0, 0.0, 0
    for k in range(m):
        capped_mass = mass[k] if mass[k] < width else width
        opens_bin[k] = 0.0
        if below + capped_mass / 2 >= edge and opened < n_bins:
            opens_bin[k], opened = 1.0, opened + 1
            edge = (math.floor((below + capped_mass / 2) / width) + 1) * width
        below += capped_mass
