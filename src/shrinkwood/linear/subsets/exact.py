"""The exact search: well-conditioned roots for the kernel, explored in rounds on threads."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from scipy.linalg import lapack

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import exact_ties
from shrinkwood.linear.subsets.branch_bound import TIE, Board, Root, explore, workspace
from shrinkwood.linear.subsets.stepwise import Problem, Subset, remainder_of
from shrinkwood.numerics.qr import upper_of
from shrinkwood.runtime.jit.simd import LANES
from shrinkwood.runtime.parallel.threads import raise_if_stopped, thread_map
from shrinkwood.runtime.progress import progress

MAX_TERMS = 60
STEPWISE = deferred("Use search='forward' or search='backward', or a Lasso.")
_MOST_ROOTS = 100_000
# The kernel works on the inverse, and so loses as many digits as the largest inflation has.
_MOST_INFLATION = 1e5
# Neither number depends on the threads, so neither does the order of the search.
_PILES = 8
_FIRST_BUDGET, _LAST_BUDGET = 2_000, 50_000
# A hasty search goes first: it is nearly right, and good limits halve the exact one.
_HASTE = 3.0


def exact(
    problem: Problem,
    most_terms: int,
    n_best: int = 1,
    n_jobs: int | None = 1,
    rank_limits: np.ndarray | None = None,
) -> list[tuple[Subset, float]]:
    """The `n_best` subsets of each number of terms, each with its residual sum, best first.

    With `rank_limits`, the best of each number of estimable columns beyond the kept ones, where
    its residual sum is below the limit for that number.
    """
    optional = problem.optional()
    _refuse_many_ties(problem)
    most, by_rank = most_terms - len(problem.keep), rank_limits is not None
    limits = np.where(np.arange(len(optional) + 1) <= most, np.inf, -np.inf)
    board = _empty_board(limits if rank_limits is None else rank_limits, n_best)
    with progress(_("Searching subsets"), 1.0) as advance:
        for root, share in _roots(problem, most, by_rank, board.limits):
            if root is None:
                advance(share)
            else:
                _search(root, board, n_jobs, share, advance)
    found = board.rss < np.inf
    return [
        (
            tuple(sorted([*problem.keep, *(t for k, t in enumerate(optional) if model >> k & 1)])),
            rss,
        )
        for model, rss in zip(board.models[found].tolist(), board.rss[found].tolist(), strict=True)
    ]


def _refuse_many_ties(problem: Problem) -> None:
    basis = problem.full.basis
    if basis.kept[1:].all():
        return
    ties = {frozenset(problem.term_of[tie[1:]]) for tie in exact_ties(problem.qr, basis)}
    if prod(max(1, len(tie - set(problem.keep))) for tie in ties) > _MOST_ROOTS:
        raise ShrinkwoodError(
            "{count} columns are exact combinations of others, too many for an exact search."
            " Leave them out; OLS lists them in aliased_. {stepwise}",
            count=(~basis.kept[1:]).sum(),
            stepwise=_(STEPWISE),
        )


def _empty_board(limits: np.ndarray, n_best: int) -> Board:
    shape = (len(limits), n_best)
    return Board(np.full(shape, np.inf), np.zeros(shape, np.int64), limits.copy())


def _roots(
    problem: Problem, most: int, by_rank: bool, limits: np.ndarray
) -> Iterator[tuple[Root | None, float]]:
    """Split the search until the free terms are well conditioned; None is a part ruled out.

    A term in a tie, exact or near, is either left out or taken for good. Taking it is an
    orthogonal projection, which loses nothing. Each part comes with its share of the search.
    """
    optional, start = problem.optional(), remainder_of(problem)
    waiting = [(start, optional, 1.0)]
    while waiting:
        raise_if_stopped()
        remainder, free, share = waiting.pop()
        blocks = {term: added for term in free if (added := remainder.directions(term)).size}
        widths = np.array([blocks[t].shape[1] if t in blocks else 0 for t in optional], np.int64)
        upper = upper_of(np.column_stack([*blocks.values(), remainder.response]))
        upper = np.pad(upper, ((0, upper.shape[1] - len(upper)), (0, 0)))
        taken = len(remainder.terms) - len(start.terms)
        least = remainder.rank - start.rank if by_rank else taken
        sizes = widths if by_rank else np.minimum(widths, 1)
        size, rss = least + int(sizes.sum()), float(upper[-1, -1] ** 2)
        if taken > most or rss >= limits[least : size + 1].max(initial=-np.inf):
            yield None, share
        elif (inverse_root := _safe_inverse(upper[:-1, :-1])) is None:
            weakest = np.abs(np.linalg.svd(upper[:-1, :-1])[2][-1])
            column = np.flatnonzero(weakest >= weakest.max() / 2)[-1]
            term = int(np.repeat(optional, widths)[column])
            rest = [other for other in blocks if other != term]
            waiting += [(remainder.after(term), rest, share / 2), (remainder, rest, share / 2)]
        else:
            model = sum(
                1 << k for k, t in enumerate(optional) if t in blocks or t in remainder.terms
            )
            arrays = (
                *_tableau(inverse_root, upper[:-1, -1]),
                np.append(0, np.cumsum(widths)),
                sizes,
            )
            yield Root(*arrays, model, size, model.bit_count(), most, rss), share


def _tableau(
    inverse_root: np.ndarray, effects: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel's inverse, coefficients and discounts, padded with idle columns."""
    used = len(effects)
    width = max(LANES, used + -used % LANES)
    inverse, coefficients = np.eye(width), np.zeros(width)
    inverse[:used, :used], coefficients[:used] = (
        inverse_root @ inverse_root.T,
        inverse_root @ effects,
    )
    lengths = np.sqrt(inverse.diagonal())
    largest = np.linalg.eigvalsh(inverse / lengths / lengths[:, None])[-1]
    return inverse.ravel(), coefficients, 1 / (largest * lengths**2)


def _safe_inverse(upper: np.ndarray) -> np.ndarray | None:
    if not upper.size:
        return upper
    if np.abs(upper.diagonal()).min() ** 2 * _MOST_INFLATION < 1:
        return None
    inverse = lapack.dtrtri(upper)[0]
    return inverse if np.einsum("ij,ij->i", inverse, inverse).max() < _MOST_INFLATION else None


def _search(
    root: Root,
    board: Board,
    n_jobs: int | None,
    share: float,
    advance: Callable[[float], None],
) -> None:
    """Each round deals the open nodes into piles, which learn of each other's finds after it."""
    free = sum(1 << k for k in np.flatnonzero(root.sizes).tolist())
    nodes, budget = np.array([[root.model, free]], np.int64), _FIRST_BUDGET
    whole, left = _work(nodes), 1.0
    if board.rss.shape[1] == 1:  # runners-up would be listed twice
        _merge(board, [_explore_pile(root, board, _LAST_BUDGET, _HASTE, nodes)[0]])
    while len(nodes):
        piles = [nodes[k::_PILES] for k in range(min(_PILES, len(nodes)))]
        results = thread_map(_explore_pile, piles, root, board, budget, 1.0, n_jobs=n_jobs)
        _merge(board, [found for found, _ in results])
        nodes = np.concatenate([rest for _, rest in results])
        # Small subtrees go first, from the top of the stack: they set the limits for large ones.
        nodes = nodes[np.argsort(-np.bitwise_count(nodes[:, 1]).astype(int), kind="stable")]
        budget = min(_LAST_BUDGET, budget + budget // 4)
        done = max(0.0, left - _work(nodes) / whole)
        advance(share * done)
        left -= done


def _work(nodes: np.ndarray) -> float:
    """A guess at the time left: a search grows by about a third with each free term."""
    return float(np.sum(1.33 ** np.bitwise_count(nodes[:, 1]).astype(float)))


def _explore_pile(
    root: Root, board: Board, budget: int, haste: float, nodes: np.ndarray
) -> tuple[Board, np.ndarray]:
    found = _empty_board(board.limits, board.rss.shape[1])
    stack = np.empty((len(nodes) + (len(root.sizes) + 1) ** 2, 2), np.int64)
    stack[: len(nodes)] = nodes
    return found, stack[: explore(root, workspace(root), found, stack, len(nodes), budget, haste)]


def _merge(board: Board, others: list[Board]) -> None:
    rss = np.hstack([part.rss for part in (board, *others)])
    models = np.hstack([part.models for part in (board, *others)])
    best = np.argsort(rss, axis=1, kind="stable")[:, : board.rss.shape[1]]
    board.rss[:] = np.take_along_axis(rss, best, axis=1)
    board.models[:] = np.take_along_axis(models, best, axis=1)
    np.minimum(board.limits, board.rss[:, -1] * TIE, out=board.limits)
