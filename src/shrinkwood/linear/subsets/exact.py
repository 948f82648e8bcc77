"""The exact search: well-conditioned roots for the kernel, explored in rounds on threads."""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np
from scipy.linalg import lapack

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import aliased_sets
from shrinkwood.linear.subsets.branch_bound import TIE, Incumbents, Root, explore, workspace
from shrinkwood.linear.subsets.stepwise import Subset, SubsetProblem, remainder_of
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
_BATCHES = 8
_FIRST_BUDGET, _LAST_BUDGET = 2_000, 50_000
# A heuristic search goes first: it is nearly right, and good limits halve the exact one.
_HEURISTIC_FACTOR = 3.0


def exact(
    problem: SubsetProblem,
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
    _refuse_much_aliasing(problem)
    most, by_rank = most_terms - len(problem.keep), rank_limits is not None
    limits = np.where(np.arange(len(optional) + 1) <= most, np.inf, -np.inf)
    incumbents = _no_incumbents(limits if rank_limits is None else rank_limits, n_best)
    with progress(_("Searching subsets"), 1.0) as advance:
        for root, share in _roots(problem, most, by_rank, incumbents.limits):
            if root is None:
                advance(share)
            else:
                _search(root, incumbents, n_jobs, share, advance)
    is_filled = incumbents.rss < np.inf
    return [
        (
            tuple(sorted([*problem.keep, *(t for k, t in enumerate(optional) if model >> k & 1)])),
            rss,
        )
        for model, rss in zip(
            incumbents.models[is_filled].tolist(), incumbents.rss[is_filled].tolist(), strict=True
        )
    ]


def _refuse_much_aliasing(problem: SubsetProblem) -> None:
    basis = problem.full.basis
    if basis.kept[1:].all():
        return
    term_sets = {
        frozenset(problem.term_of[members[1:]]) for members in aliased_sets(problem.qr, basis)
    }
    if prod(max(1, len(members - set(problem.keep))) for members in term_sets) > _MOST_ROOTS:
        raise ShrinkwoodError(
            "{count} columns are exact combinations of others, too many for an exact search."
            " Leave them out; OLS lists them in aliased_. {stepwise}",
            count=(~basis.kept[1:]).sum(),
            stepwise=_(STEPWISE),
        )


def _no_incumbents(limits: np.ndarray, n_best: int) -> Incumbents:
    shape = (len(limits), n_best)
    return Incumbents(np.full(shape, np.inf), np.zeros(shape, np.int64), limits.copy())


def _roots(
    problem: SubsetProblem, most: int, by_rank: bool, limits: np.ndarray
) -> Iterator[tuple[Root | None, float]]:
    """Split the search until the free terms are well conditioned; None is a part ruled out.

    A term that is aliased, or nearly so, is either left out or taken for good. Taking it is an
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
    incumbents: Incumbents,
    n_jobs: int | None,
    share: float,
    advance: Callable[[float], None],
) -> None:
    """Each round splits the open nodes into batches, which share their incumbents after it."""
    free = sum(1 << k for k in np.flatnonzero(root.sizes).tolist())
    nodes, budget = np.array([[root.model, free]], np.int64), _FIRST_BUDGET
    total_work, left = _work(nodes), 1.0
    if incumbents.rss.shape[1] == 1:  # runners-up would be listed twice
        _merge(
            incumbents,
            [_explore_batch(root, incumbents, _LAST_BUDGET, _HEURISTIC_FACTOR, nodes)[0]],
        )
    while len(nodes):
        batches = [nodes[k::_BATCHES] for k in range(min(_BATCHES, len(nodes)))]
        results = thread_map(_explore_batch, batches, root, incumbents, budget, 1.0, n_jobs=n_jobs)
        _merge(incumbents, [batch_best for batch_best, _ in results])
        nodes = np.concatenate([rest for _, rest in results])
        # Small subtrees go first, from the top of the stack: they set the limits for large ones.
        nodes = nodes[np.argsort(-np.bitwise_count(nodes[:, 1]).astype(int), kind="stable")]
        budget = min(_LAST_BUDGET, budget + budget // 4)
        done = max(0.0, left - _work(nodes) / total_work)
        advance(share * done)
        left -= done


def _work(nodes: np.ndarray) -> float:
    """A guess at the time left: a search grows by about a third with each free term."""
    return float(np.sum(1.33 ** np.bitwise_count(nodes[:, 1]).astype(float)))


def _explore_batch(
    root: Root, incumbents: Incumbents, budget: int, bound_factor: float, nodes: np.ndarray
) -> tuple[Incumbents, np.ndarray]:
    batch_best = _no_incumbents(incumbents.limits, incumbents.rss.shape[1])
    stack = np.empty((len(nodes) + (len(root.sizes) + 1) ** 2, 2), np.int64)
    stack[: len(nodes)] = nodes
    return batch_best, stack[
        : explore(root, workspace(root), batch_best, stack, len(nodes), budget, bound_factor)
    ]


def _merge(incumbents: Incumbents, others: list[Incumbents]) -> None:
    rss = np.hstack([part.rss for part in (incumbents, *others)])
    models = np.hstack([part.models for part in (incumbents, *others)])
    best = np.argsort(rss, axis=1, kind="stable")[:, : incumbents.rss.shape[1]]
    incumbents.rss[:] = np.take_along_axis(rss, best, axis=1)
    incumbents.models[:] = np.take_along_axis(models, best, axis=1)
    np.minimum(incumbents.limits, incumbents.rss[:, -1] * TIE, out=incumbents.limits)
