"""The loops over risk sets. `numerics/risk_sets.py` says what their arguments mean."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel(allocates=False)
def largest_at_risk(
    slot: np.ndarray, eta: np.ndarray, weights: np.ndarray, joined: np.ndarray, out: np.ndarray
) -> None:
    """For each risk set, its largest `eta`. `out` starts at minus infinity."""
    for i in range(len(slot)):
        if weights[i] > 0:
            out[slot[i]] = max(out[slot[i]], eta[i])
    for k in range(len(joined) - 2, -1, -1):
        if joined[k]:
            out[k] = max(out[k], out[k + 1])


@kernel(allocates=False)
def add_by_slot(
    slot: np.ndarray, event: np.ndarray, risk: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """Add each row, times its risk, to `out[0]` if it is censored and to `out[1]` if not."""
    for i in range(len(slot)):
        kind, k, row_risk = int(event[i]), slot[i], risk[i]
        for j in range(columns.shape[1]):
            out[kind, k, j] += row_risk * columns[i, j]


@kernel(allocates=False)
def add_later(values: np.ndarray, decay: np.ndarray) -> None:
    """Cumulative sums from the last time back, in place."""
    for k in range(len(decay) - 2, -1, -1):
        for j in range(values.shape[1]):
            values[k, j] += decay[k] * values[k + 1, j]


@kernel(allocates=False)
def add_earlier(values: np.ndarray, decay: np.ndarray) -> None:
    """Cumulative sums from the first time on, in place."""
    for k in range(1, len(decay)):
        for j in range(values.shape[1]):
            values[k, j] += decay[k - 1] * values[k - 1, j]


@kernel(allocates=False)
def add_over_spans(
    first: np.ndarray,
    last: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    risk: np.ndarray,
    columns: np.ndarray,
    is_used: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each row, times its risk, to `out` in all its sets. `work` starts at 0.

    See `risk_spans.py`. A level's rows are put at the ends of their spans, and run inwards.
    `is_used` marks the rows of `work` that are not 0, which on most levels are few.
    """
    for level in range(len(starts) - 1):
        for position in range(starts[level], starts[level + 1]):
            i = order[position]
            for end in range(1 + (level > 0)):
                k, row_risk = last[i] if end else first[i], risk[i]
                is_used[k] = True
                for j in range(columns.shape[1]):
                    work[k, j] += row_risk * columns[i, j]
        half = 1 << max(level - 1, 0)
        for low in range(0, len(work) * (starts[level] < starts[level + 1]), half):
            size, step = min(half, len(work) - low), -1 if low & half else 1
            k = low if step > 0 else low + size - 1
            for left in range(size - 1, -1, -1):
                if is_used[k]:
                    following = k + step * (left > 0)
                    is_used[following] = True
                    is_used[k] = False
                    for j in range(work.shape[1]):
                        total = work[k, j]
                        out[k, j] += total
                        work[following, j] += total
                        work[k, j] = 0.0
                k += step


@kernel(allocates=False)
def sum_over_spans(
    first: np.ndarray,
    last: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    values: np.ndarray,
    work: np.ndarray,
    out: np.ndarray,
) -> None:
    """The transpose of `add_over_spans`: `values` run outwards, and each row reads its two ends."""
    for level in range(len(starts) - 1):
        half = 1 << max(level - 1, 0)
        for low in range(0, len(work) * (starts[level] < starts[level + 1]), half):
            size, step = min(half, len(work) - low), 1 if low & half else -1
            k = low if step > 0 else low + size - 1
            for done in range(size):
                for j in range(work.shape[1]):
                    work[k, j] = values[k, j] + (work[k - step, j] if done else 0.0)
                k += step
        for position in range(starts[level], starts[level + 1]):
            i = order[position]
            for j in range(work.shape[1]):
                out[i, j] = work[first[i], j] + (work[last[i], j] if level else 0.0)


@kernel(allocates=False)
def tied_sums(
    at_risk: np.ndarray, failing: np.ndarray, deaths: np.ndarray, steps: np.ndarray, out: np.ndarray
) -> None:
    """Efron's sums. At each step a share f of the tied rows has left, and the risk left is s.

    The rows of `out` add up log s, 1/s, f/s, 1/s², f/s² and f²/s², weighted by the deaths.
    """
    for k in range(len(steps)):
        for step in range(steps[k]):
            fraction, weight = step / steps[k], deaths[k] / steps[k]
            denominator = at_risk[k] - fraction * failing[k]
            first = weight / denominator
            second = first / denominator
            out[0, k] += weight * np.log(denominator)
            out[1, k] += first
            out[2, k] += first * fraction
            out[3, k] += second
            out[4, k] += second * fraction
            out[5, k] += second * fraction * fraction


@kernel(allocates=False)
def ranked_before(
    key: np.ndarray,
    stratum: np.ndarray,
    rank: np.ndarray,
    weights: np.ndarray,
    tree: np.ndarray,
    out: np.ndarray,
) -> None:
    """For each row, the weight of its stratum's rows under earlier keys, by a Fenwick tree.

    The rows of `out` get that of lower `rank`, that of equal rank, and all of it. `tree[1]` holds
    the weight at each rank.
    """
    first, added, total = 0, 0, 0.0
    for i in range(len(key)):
        if stratum[i] != stratum[first]:
            for row in range(first, added):
                tree[1, rank[row]], node = 0.0, rank[row]
                while node < tree.shape[1]:
                    tree[0, node] = 0.0
                    node |= node + 1
            first, added, total = i, i, 0.0
        while key[added] != key[i]:
            weight, node = weights[added], rank[added]
            total += weight
            tree[1, node] += weight
            while weight != 0 and node < tree.shape[1]:
                tree[0, node] += weight
                node |= node + 1
            added += 1
        lower, node = 0.0, rank[i] - 1
        while node >= 0:
            lower += tree[0, node]
            node = (node & (node + 1)) - 1
        out[0, i], out[1, i], out[2, i] = lower, tree[1, rank[i]], total
