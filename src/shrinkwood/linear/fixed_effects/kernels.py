"""The passes over the rows. `codes` is factors by rows, and numbers levels across all factors.

An empty array of weights stands for weights of 1.
"""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel

LANES = 4


@kernel(allocates=False)
def add_by_level(
    codes: np.ndarray, values: np.ndarray, weights: np.ndarray, sums: np.ndarray
) -> None:
    is_weighted = len(weights) > 0
    if len(codes) == 1:
        for row in range(len(values)):
            sums[codes[0, row]] += values[row] * weights[row] if is_weighted else values[row]
        return
    for row in range(len(values)):
        value = values[row] * weights[row] if is_weighted else values[row]
        for factor in range(len(codes)):
            sums[codes[factor, row]] += value


@kernel(allocates=False, fastmath={"reassoc"})
def subtract_effects(
    codes: np.ndarray, effects: np.ndarray, weights: np.ndarray, values: np.ndarray
) -> float:
    """In place. Returns the weighted sum of the squares of what is left."""
    is_weighted, squares = len(weights) > 0, 0.0
    for row in range(len(values)):
        explained = effects[codes[0, row]]
        for factor in range(1, len(codes)):
            explained += effects[codes[factor, row]]
        values[row] = residual = values[row] - explained
        squares += residual * residual * weights[row] if is_weighted else residual * residual
    return squares


@kernel(allocates=False)
def group_rows(
    codes: np.ndarray,
    by: int,
    numbers: np.ndarray,
    places: np.ndarray,
    order: np.ndarray,
    rest: np.ndarray,
) -> None:
    """Sort by one factor, whose levels start at `places`. `rest` gets the others' `numbers`."""
    for row in range(codes.shape[1]):
        place = places[codes[by, row]]
        places[codes[by, row]] = place + 1
        order[place] = row
        for other in range(len(codes) - 1):
            rest[place, other] = numbers[codes[other + (other >= by), row]]


@kernel(allocates=False, fastmath={"contract"})
def swept_product(
    starts: np.ndarray,
    rest: np.ndarray,
    width: int,
    weights: np.ndarray,
    effects: np.ndarray,
    product: np.ndarray,
    spread: np.ndarray,
) -> None:
    """Add D'W(I - P)D `effects` to `product`, for the dummies D of `rest` and group means P.

    Both are flat, with `LANES` columns side by side, and `rest` with `width` factors. `spread` has
    room for the longest group.
    """
    # A constant number of factors lets the compiler unroll the inner loops.
    if width == 1:
        _swept_product(starts, rest, 1, weights, effects, product, spread)
    elif width == 2:
        _swept_product(starts, rest, 2, weights, effects, product, spread)
    else:
        _swept_product(starts, rest, width, weights, effects, product, spread)


@kernel(allocates=False, inline="always")
def _swept_product(
    starts: np.ndarray,
    rest: np.ndarray,
    width: int,
    weights: np.ndarray,
    effects: np.ndarray,
    product: np.ndarray,
    spread: np.ndarray,
) -> None:
    is_weighted, four = len(weights) > 0, np.uint64(LANES)
    one, two, three = np.uint64(1), np.uint64(2), np.uint64(3)
    for group in range(len(starts) - 1):
        first, stop = np.uint64(starts[group]), np.uint64(starts[group + 1])
        total = mean0 = mean1 = mean2 = mean3 = 0.0
        for row in range(first, stop):
            a = b = c = d = 0.0
            for factor in range(width):
                at = four * rest[row * np.uint64(width) + np.uint64(factor)]
                a, b = a + effects[at], b + effects[at + one]
                c, d = c + effects[at + two], d + effects[at + three]
            at = four * (row - first)
            spread[at], spread[at + one], spread[at + two], spread[at + three] = a, b, c, d
            weight = weights[row] if is_weighted else 1.0
            total += weight
            mean0, mean1 = mean0 + weight * a, mean1 + weight * b
            mean2, mean3 = mean2 + weight * c, mean3 + weight * d
        share = 1 / total
        mean0, mean1, mean2, mean3 = mean0 * share, mean1 * share, mean2 * share, mean3 * share
        for row in range(first, stop):
            at, weight = four * (row - first), weights[row] if is_weighted else 1.0
            a, b = weight * (spread[at] - mean0), weight * (spread[at + one] - mean1)
            c, d = weight * (spread[at + two] - mean2), weight * (spread[at + three] - mean3)
            for factor in range(width):
                at = four * rest[row * np.uint64(width) + np.uint64(factor)]
                product[at] += a
                product[at + one] += b
                product[at + two] += c
                product[at + three] += d


@kernel(allocates=False)
def is_nested(inner: np.ndarray, outer: np.ndarray, seen: np.ndarray) -> bool:
    """Whether each level of `inner` lies in one of `outer`. `seen` starts at -1, by level."""
    for row in range(len(inner)):
        if seen[inner[row]] < 0:
            seen[inner[row]] = outer[row]
        elif seen[inner[row]] != outer[row]:
            return False
    return True


@kernel(allocates=False)
def link_levels(first: np.ndarray, second: np.ndarray, roots: np.ndarray) -> None:
    """Union-find: `roots` starts as each level's number, and ends as its connected set's lowest."""
    for row in range(len(first)):
        a, b = roots[first[row]], roots[second[row]]
        if a == b:
            continue
        while roots[a] != a:
            roots[a] = roots[roots[a]]
            a = roots[a]
        while roots[b] != b:
            roots[b] = roots[roots[b]]
            b = roots[b]
        roots[a] = roots[b] = roots[first[row]] = roots[second[row]] = min(a, b)
    for level in range(len(roots)):
        roots[level] = roots[roots[level]]
