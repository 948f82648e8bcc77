"""Branch and bound over dropped terms, on the inverse of the cross-products.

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
from numba.cpython.unsafe.numbers import trailing_zeros

from shrinkwood.core.kernels import kernel

# A model must beat the limit by more than rounding, or exact ties would all be explored.
TIE = 1 - 1e-12


class Root(NamedTuple):
    """A well-conditioned model from which to drop. Sets of terms are the bits of an integer.

    Term t owns the columns `starts[t]:starts[t + 1]`, none if it cannot leave, and counts for
    `sizes[t]` in the model's `size`. `majorant` is g.
    """

    inverse: np.ndarray
    coefficients: np.ndarray
    majorant: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray
    model: int
    size: int
    n_terms: int
    rss: float


class Board(NamedTuple):
    """By size: the best models so far, and the residual sum that a newcomer must beat."""

    rss: np.ndarray
    models: np.ndarray
    limits: np.ndarray


@kernel(_nrt=False, fastmath={"contract"})
def _drop_column(
    inverse: np.ndarray,
    products: np.ndarray,
    coefficients: np.ndarray,
    diagonals: np.ndarray,
    depth: int,
    column: int,
) -> float:
    """Fill row `depth` of `products` and the next row of the other two. Returns the cost."""
    width = inverse.shape[1]
    row = products[depth]
    for j in range(width):
        row[j] = inverse[column, j]
    for earlier in range(depth):
        multiple, other = products[earlier, column], products[earlier]
        for j in range(width):
            row[j] -= multiple * other[j]
    scale = 1 / np.sqrt(diagonals[depth, column])
    effect = coefficients[depth, column] * scale
    for j in range(width):
        row[j] *= scale
        coefficients[depth + 1, j] = coefficients[depth, j] - effect * row[j]
        diagonals[depth + 1, j] = diagonals[depth, j] - row[j] * row[j]
    return effect * effect


@kernel(_nrt=False)
def _record(board: Board, size: int, rss: float, model: int) -> None:
    worst = 0
    for place in range(board.rss.shape[1]):
        if board.rss[size, place] > board.rss[size, worst]:
            worst = place
    board.rss[size, worst], board.models[size, worst] = rss, model
    highest = 0.0
    for place in range(board.rss.shape[1]):
        highest = max(highest, board.rss[size, place])
    board.limits[size] = min(board.limits[size], highest * TIE)


@kernel
def explore(
    root: Root, board: Board, most_terms: int, stack: np.ndarray, top: int, budget: int
) -> int:
    """Visit up to `budget` nodes from the `top` rows of `stack`, and return how many are left.

    A row holds a model and its free terms. The stack needs room for n(n + 1)/2 more, with n terms.
    """
    n_terms, width = len(root.sizes), len(root.coefficients)
    # The path from the root: one row per dropped column, and one level per dropped term.
    products = np.empty((width + 1, width))
    coefficients, diagonals = np.empty((width + 1, width)), np.empty((width + 1, width))
    models, depths, sizes = (
        np.empty(n_terms + 1, np.int64),
        np.empty(n_terms + 1, np.int64),
        np.empty(n_terms + 1, np.int64),
    )
    sums, order = np.empty(n_terms + 1), np.empty(n_terms + 1, np.int64)
    costs, shares, floors = np.empty(n_terms + 1), np.empty(n_terms + 1), np.empty(n_terms + 1)
    for j in range(width):
        coefficients[0, j], diagonals[0, j] = root.coefficients[j], root.inverse[j, j]
    models[0], depths[0], sizes[0], sums[0] = root.model, 0, root.size, root.rss
    level, widest = 0, 1
    for term in range(n_terms):
        widest = max(widest, root.sizes[term])

    while top > 0 and budget > 0:
        top, budget = top - 1, budget - 1
        model, free = stack[top, 0], stack[top, 1]
        while model & ~models[level]:
            level -= 1
        while models[level] != model:
            term = trailing_zeros(models[level] & ~model)
            depth, rss = depths[level], sums[level]
            for column in range(root.starts[term], root.starts[term + 1]):
                rss += _drop_column(root.inverse, products, coefficients, diagonals, depth, column)
                depth += 1
            models[level + 1] = models[level] & ~(1 << term)
            sizes[level + 1] = sizes[level] - root.sizes[term]
            level += 1
            depths[level], sums[level] = depth, rss
        depth, size, rss = depths[level], sizes[level], sums[level]
        if rss < board.limits[size] and root.n_terms - level <= most_terms:
            _record(board, size, rss, model)

        # Order the free terms by falling cost. For several columns, a lower bound will do.
        n_free, least_size, waiting = 0, size, free
        while waiting:
            term = trailing_zeros(waiting)
            waiting &= waiting - 1
            cost, share = 0.0, 0.0
            for column in range(root.starts[term], root.starts[term + 1]):
                square = coefficients[depth, column] ** 2
                cost = max(cost, square / diagonals[depth, column])
                share += square / root.majorant[column]
            cost, shares[term], place = max(cost, share), share, n_free
            while place > 0 and costs[place - 1] < cost:
                costs[place], order[place] = costs[place - 1], order[place - 1]
                place -= 1
            costs[place], order[place] = cost, term
            n_free, least_size = n_free + 1, least_size - root.sizes[term]
        # Read from the end, `floors` is at most the smallest share, the next smallest, and so on.
        lowest = np.inf
        for place in range(n_free):
            floors[place] = lowest = min(lowest, shares[order[place]])

        for place in range(min(n_free, most_terms - (root.n_terms - level - n_free) + 1)):
            term = order[place]
            free &= ~(1 << term)
            summed, cheapest = shares[term], n_free
            reached = size - root.sizes[term]
            for target in range(reached, least_size - 1, -1):
                if target < reached:  # one more term must go
                    cheapest, reached = cheapest - 1, reached - widest
                    summed += floors[cheapest]
                if rss + max(costs[place], summed) < board.limits[target]:
                    stack[top, 0], stack[top, 1] = model & ~(1 << term), free
                    top += 1
                    break
            least_size += root.sizes[term]
    return top
