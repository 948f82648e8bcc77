"""Branch and bound over dropped terms, on the inverse of the cross-products.

For each size, it finds the subsets S with the least residual sum of squares, min ‖y - X_S b‖².

A node is a model and the terms still free to leave it. With V the inverse and b the
coefficients, dropping column j adds b_j²/V_jj to the residual sum and changes V by one outer
product (Furnival and Wilson 1974). Free terms are ordered by that cost at every node (Hofmann,
Gatu and Kontoghiorghes 2007): child i drops the i-th costliest and keeps those before it, so the
largest subtrees have the highest bounds. V is never updated: the outer products along the path
are kept, and a node forms the one row that it needs.

A second bound serves models that lie many drops away. If diag(g) - V is positive semidefinite,
dropping a set of columns adds at least the sum of their b_j²/g_j, here and in every descendant.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.simd import (
    LANES,
    aligned_zeros,
    broadcast,
    load,
    store,
    trailing_zeros,
    where,
)

# A model must beat the limit by more than rounding, or exact ties would all be explored.
TIE = 1 - 1e-12
_WORD_BITS = 64


class Root(NamedTuple):
    """A well-conditioned model from which to drop. Sets of terms are the bits of an integer.

    Term t owns the columns `starts[t]:starts[t + 1]`, none if it cannot leave, and counts for
    `sizes[t]` in the model's `size`. `inverse` is V, flat, and `discounts` is 1/g. The columns
    are padded to whole vectors. No model of more than `most_terms` is wanted.
    """

    inverse: np.ndarray
    coefficients: np.ndarray
    discounts: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    model: int
    size: int
    n_terms: int
    most_terms: int
    rss: float


class Incumbents(NamedTuple):
    """By size: the best models so far, and the residual sum that a newcomer must beat."""

    rss: np.ndarray
    models: np.ndarray
    limits: np.ndarray


class Workspace(NamedTuple):
    """The path from the root, and the node at its end.

    `products`, `coefficients` and `diagonals` are flat, with a row per dropped column. `models`,
    `depths` (in columns), `sizes` and `sums` have an entry per dropped term. `order` lists the
    free terms by falling `costs`; `shares` are their parts of the second bound. `ceilings` holds
    the highest limit from each size up to the node's.
    """

    products: np.ndarray
    coefficients: np.ndarray
    diagonals: np.ndarray
    models: np.ndarray
    depths: np.ndarray
    sizes: np.ndarray
    sums: np.ndarray
    column_costs: np.ndarray
    column_shares: np.ndarray
    order: np.ndarray
    costs: np.ndarray
    shares: np.ndarray
    floors: np.ndarray
    ceilings: np.ndarray
    keys: np.ndarray
    places: np.ndarray


def workspace(root: Root) -> Workspace:
    width, levels = len(root.coefficients), len(root.sizes) + 1
    products, coefficients, diagonals = aligned_zeros(3 * (width + 1) * width).reshape(3, -1)
    coefficients[:width], diagonals[:width] = root.coefficients, root.inverse[:: width + 1]
    return Workspace(
        products=products,
        coefficients=coefficients,
        diagonals=diagonals,
        models=np.full(levels, root.model),
        depths=np.full(levels, 0),
        sizes=np.full(levels, root.size),
        sums=np.full(levels, root.rss),
        column_costs=np.empty(width),
        column_shares=np.empty(width),
        order=np.arange(levels),
        costs=np.empty(levels),
        shares=np.empty(levels),
        floors=np.empty(levels),
        ceilings=np.empty(root.size + 1),
        keys=np.zeros(_WORD_BITS, np.uint32),
        places=np.zeros(_WORD_BITS, np.uint32),
    )


@kernel(allocates=False, inline="always")
def _drop_column(root: Root, work: Workspace, depth: int, column: int) -> float:
    """Extend the path from row `depth`, and return the rise of the residual sum."""
    width, products = len(root.coefficients), work.products
    here = depth * width
    scale = 1 / np.sqrt(work.diagonals[here + column])
    effect = work.coefficients[here + column] * scale
    for j in range(0, width, LANES):
        row = load(root.inverse, column * width + j)
        explained = row * 0.0
        for earlier in range(depth):
            start = earlier * width
            explained = explained + load(products, start + j) * products[np.uintp(start + column)]
        row = (row - explained) * scale
        store(products, here + j, row)
        store(work.coefficients, here + width + j, load(work.coefficients, here + j) - row * effect)
        store(work.diagonals, here + width + j, load(work.diagonals, here + j) - row * row)
    return effect * effect


@kernel(allocates=False, inline="always")
def _order_terms(root: Root, work: Workspace, depth: int, free: int) -> int:
    """List the free terms in `order`, costliest first, and count them.

    For a term of several columns the cost is only a lower bound, which is all that pruning needs.
    Any order gives the right answer, so costs are ranked on their leading bits, with the term in
    the last bits to break ties. Counting the larger keys takes no branch, unlike sorting.
    """
    width, keys = len(root.coefficients), work.keys
    for j in range(0, width, LANES):
        coefficients = load(work.coefficients, depth * width + j)
        squares = coefficients * coefficients
        store(work.column_costs, j, squares / load(work.diagonals, depth * width + j))
        store(work.column_shares, j, squares * load(root.discounts, j))
    n_free = 0
    while free:
        term = np.uintp(trailing_zeros(free))
        first, stop = np.uintp(root.starts[term]), np.uintp(root.starts[term + np.uintp(1)])
        cost, share = work.column_costs[first], work.column_shares[first]
        while (first := first + np.uintp(1)) < stop:
            share += work.column_shares[first]
            cost = max(cost, work.column_costs[first], share)
        work.costs[term], work.shares[term] = cost, share
        keys[np.uintp(n_free)] = np.float64(cost).view(np.int64) >> 37 << 6 | np.int64(term)
        n_free, free = n_free + 1, free & (free - 1)
    for j in range(0, n_free, 2 * LANES):
        lane_keys, places = load(keys, j), broadcast(np.uint32(0))
        for other in range(n_free):
            places = where(lane_keys >= keys[other], places, places + 1)
        store(work.places, j, places)
    for j in range(n_free):
        work.order[work.places[j]] = keys[j] & 63
    return n_free


@kernel(allocates=False, inline="always")
def _record(incumbents: Incumbents, size: int, rss: float, model: int) -> None:
    worst = 0
    for place in range(incumbents.rss.shape[1]):
        if incumbents.rss[size, place] > incumbents.rss[size, worst]:
            worst = place
    incumbents.rss[size, worst], incumbents.models[size, worst] = rss, model
    highest = 0.0
    for place in range(incumbents.rss.shape[1]):
        highest = max(highest, incumbents.rss[size, place])
    incumbents.limits[size] = min(incumbents.limits[size], highest * TIE)


@kernel(allocates=False)
def explore(
    root: Root,
    work: Workspace,
    incumbents: Incumbents,
    stack: np.ndarray,
    top: int,
    budget: int,
    bound_factor: float,
) -> int:
    """Visit up to `budget` nodes from the `top` rows of `stack`, and return how many are left.

    A row holds a model and its free terms; with n terms, the stack needs room for n² more. Bounds
    are multiplied by `bound_factor`: above 1, the search is quick and may miss the best.
    """
    models, order, shares, floors = work.models, work.order, work.shares, work.floors
    level, widest = 0, 1
    for term in range(len(root.sizes)):
        widest = max(widest, root.sizes[term])

    while top > 0 and budget > 0:
        top, budget = top - 1, budget - 1
        model, free = stack[top, 0], stack[top, 1]
        while model & ~models[level]:
            level -= 1
        depth, size, rss = work.depths[level], work.sizes[level], work.sums[level]
        while models[level] != model:
            term = trailing_zeros(models[level] & ~model)
            for column in range(root.starts[term], root.starts[term + 1]):
                rss += _drop_column(root, work, depth, column)
                depth += 1
            level, size = level + 1, size - root.sizes[term]
            models[level] = models[level - 1] & ~(1 << term)
            work.depths[level], work.sizes[level], work.sums[level] = depth, size, rss
        n_terms = root.n_terms - level
        if rss < incumbents.limits[size] and n_terms <= root.most_terms:
            _record(incumbents, size, rss, model)

        n_free = _order_terms(root, work, depth, free)
        # Read from the end, `floors` is at most the smallest share, the next smallest, and so on.
        lowest, free_size = np.inf, 0
        for place in range(n_free):
            floors[place] = lowest = min(lowest, shares[np.uintp(order[place])])
            free_size += root.sizes[np.uintp(order[place])]
        least_size = size - free_size
        highest = -np.inf
        for target in range(size - 1, least_size - 1, -1):
            highest = max(highest, incumbents.limits[np.uintp(target)])
            work.ceilings[np.uintp(target)] = highest

        for place in range(min(n_free, root.most_terms - (n_terms - n_free) + 1)):
            term, cost = order[place], work.costs[np.uintp(order[place])]
            free &= ~(1 << term)
            reached, smallest = size - root.sizes[np.uintp(term)], least_size
            least_size += root.sizes[np.uintp(term)]
            if rss + bound_factor * cost >= work.ceilings[np.uintp(smallest)]:
                continue
            summed, cheapest = shares[np.uintp(term)], n_free
            for target in range(reached, smallest - 1, -1):
                if target < reached:  # one more term must go
                    cheapest, reached = cheapest - 1, reached - widest
                    summed += floors[np.uintp(cheapest)]
                if rss + bound_factor * max(cost, summed) < incumbents.limits[np.uintp(target)]:
                    stack[top, 0], stack[top, 1] = model & ~(1 << term), free
                    top += 1
                    break
    return top
