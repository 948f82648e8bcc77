"""Adding and removing whole terms on a QR factor: forward and backward search."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwood.linear.basis import Solution, rank_tolerances, solve, varying
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.runtime.parallel.threads import raise_if_stopped

Subset = tuple[int, ...]
"""Positions of terms, in increasing order."""


@dataclass(frozen=True)
class SubsetProblem:
    """Term t owns the design's columns `starts[t]:starts[t + 1]`."""

    qr: QRFactor
    intercept: bool
    starts: np.ndarray
    keep: Subset

    @property
    def n_terms(self) -> int:
        return len(self.starts) - 1

    @property
    def term_of(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_terms), np.diff(self.starts))

    def optional(self) -> list[int]:
        return [term for term in range(self.n_terms) if term not in self.keep]

    def columns(self, terms: Subset) -> np.ndarray:
        chosen = np.zeros(self.n_terms, bool)
        chosen[list(terms)] = True
        return chosen.repeat(self.starts[1:] - self.starts[:-1])

    def refit(self, terms: Subset) -> Solution:
        return solve(self.qr, self.intercept, self.columns(terms))

    @cached_property
    def full(self) -> Solution:
        return solve(self.qr, self.intercept)

    @cached_property
    def is_regular(self) -> bool:
        """Whether there is an intercept, rows to spare, and no term that adds nothing."""
        is_tall = len(self.qr.upper) == len(self.qr.centre)
        return bool(is_tall and np.diff(self.starts).all() and self.full.basis.kept.all())

    def measure(self, terms: Subset) -> tuple[float, int] | None:
        """The subset's residual sum, by QR, and rank. None if an optional term adds nothing."""
        if self.is_regular:
            wanted = self.qr.upper[1:, np.concatenate([[False], self.columns(terms), [True]])]
            rank = wanted.shape[1]
            return lapack.dgeqrf(wanted)[0][rank - 1, -1] ** 2, rank
        basis, _, rss = self.refit(terms)
        useful = {*self.term_of[basis.kept[1:]].tolist(), *self.keep}
        return (rss, basis.rank) if useful.issuperset(terms) else None


class Remainder(NamedTuple):
    """What the `terms` taken so far, of this `rank`, leave of each column and of the response.

    Columns are scaled so that a length below 1 is only rounding.
    """

    columns: np.ndarray
    response: np.ndarray
    starts: np.ndarray
    terms: Subset = ()
    rank: int = 0

    def directions(self, term: int) -> np.ndarray:
        """An orthonormal basis of what the term would add."""
        block = self.columns[:, self.starts[term] : self.starts[term + 1]]
        if block.shape[1] == 1:
            length = np.sqrt(block[:, 0] @ block[:, 0])
            return block / length if length > 1 else block[:, :0]
        vectors, lengths, _ = np.linalg.svd(block, full_matrices=False)
        return vectors[:, lengths > 1]

    def after(self, term: int) -> "Remainder":
        added = self.directions(term)
        return Remainder(
            self.columns - added @ (added.T @ self.columns),
            self.response - added @ (added.T @ self.response),
            self.starts,
            tuple(sorted((*self.terms, term))),
            self.rank + added.shape[1],
        )


def remainder_of(problem: SubsetProblem) -> Remainder:
    """What the intercept and the terms to keep leave."""
    qr, intercept = problem.qr, problem.intercept
    upper = qr.upper[1:] if intercept else qr.about(0.0)
    scales = np.where(varying(qr, intercept), rank_tolerances(qr).negligible, np.inf)
    remainder = Remainder(upper[:, 1:-1] / scales[1:], upper[:, -1], problem.starts)
    for term in problem.keep:
        remainder = remainder.after(term)
    return remainder


def forward(problem: SubsetProblem, most_terms: int) -> list[Subset]:
    """Add the term that lowers the residual sum most, while any adds something.

    With Q an orthonormal basis of what a term adds, and r the residual, the sum falls by ‖Q'r‖².
    The update is r ← r - QQ'r, and likewise for every column.
    """
    remainder = remainder_of(problem)
    path, waiting = [remainder.terms], np.ones(problem.n_terms, bool)
    waiting[list(problem.keep)] = False
    single = np.diff(problem.starts) == 1
    while len(remainder.terms) < most_terms:
        raise_if_stopped()
        columns, response = remainder.columns, remainder.response
        squares = np.einsum("ij,ij->j", columns, columns)
        by_column = np.where(squares > 1, (response @ columns) ** 2 / np.maximum(squares, 1), -1.0)
        gains = np.full(problem.n_terms, -1.0)
        gains[waiting & single] = by_column[problem.starts[:-1][waiting & single]]
        for term in np.flatnonzero(waiting & ~single).tolist():
            if (effects := response @ remainder.directions(term)).size:
                gains[term] = effects @ effects
        if gains.max() < 0:
            break
        best = int(np.argmax(gains >= gains.max() * (1 - 1e-10)))  # of twins, the first
        remainder, waiting[best] = remainder.after(best), False
        path.append(remainder.terms)
    return path


def backward(problem: SubsetProblem, most_terms: int) -> list[Subset]:
    """From all terms, remove the one that raises the residual sum least.

    A term with the coefficients b, and the block V of (X'X)⁻¹, raises it by b'V⁻¹b.
    """
    terms = tuple(range(problem.n_terms))
    path = [terms]
    while len(terms) > len(problem.keep):
        raise_if_stopped()
        candidates = [term for term in reversed(terms) if term not in problem.keep]
        leaving = candidates[int(np.argmin(_costs(problem, terms, candidates)))]
        terms = tuple(term for term in terms if term != leaving)
        path.append(terms)
    return [terms for terms in reversed(path) if len(terms) <= most_terms]


def _costs(problem: SubsetProblem, terms: Subset, candidates: list[int]) -> list[float]:
    """What removing each candidate adds to the residual sum; -1 if the others make up for it."""
    basis, effects, rss = problem.refit(terms)
    usable = varying(problem.qr, problem.intercept)[1:] & problem.columns(terms)
    if basis.kept[1:].sum() < usable.sum():  # an aliased column may step in: only a refit can tell
        fits = (problem.refit(tuple(t for t in terms if t != term)) for term in candidates)
        return [fit.rss - rss if fit.basis.rank < basis.rank else -1.0 for fit in fits]
    costs = []
    for term in candidates:
        in_term = slice(problem.starts[term] + 1, problem.starts[term + 1] + 1)
        rows = basis.whitener[in_term][basis.kept[in_term]]
        axes = rows.T / np.linalg.norm(rows) if len(rows) == 1 else np.linalg.qr(rows.T)[0]
        costs.append(float(np.sum((effects @ axes) ** 2)) if len(rows) else -1.0)
    return costs
