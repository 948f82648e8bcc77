"""How much noisier a term's estimate is when rows come in groups (Moulton's factor).

If the errors of a group's rows have the correlation ρ, the variance of a column's score is that of
independent rows times the design effect 1 + ρ(m − 1). Here m = Σ_g (Σ_i w_i x_i)² / Σ_i (w_i x_i)²
for the centred column x: the size of a group if x is constant within each, and 1 if x ignores them.
REML judges each penalty against that noise, and so takes no group's level for a bend.

A random intercept would smooth alike, but would draw the slopes towards those within groups, and
give conditional means under a link. Neither predicts a new group.
"""

from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.additive.terms import FactorTerm, Term
from shrinkwood.design.sample import Sample
from shrinkwood.numerics.grouping import is_constant_within

_LEAST_FREE_SHARE = 0.2  # of the groups' degrees of freedom


class Grouping:
    """Each row has a group's code, and stands for `counts` copies whose total is its weight."""

    def __init__(self, codes: np.ndarray, weights: np.ndarray, counts: np.ndarray | float) -> None:
        self.codes, self.weights, self.counts = codes, weights, counts
        self._members = sparse.csc_array((weights, codes, np.arange(len(codes) + 1)))
        self._totals, self._squared_weights = np.bincount(codes, weights), weights**2 / counts
        self.group_size = float(self._totals @ self._totals / self._squared_weights.sum())
        self.n_groups = float(weights.sum() ** 2 / (self._totals @ self._totals))
        self._sizes: dict[Term, np.ndarray] = {}

    @classmethod
    def of(cls, sample: Sample, weights: np.ndarray, terms: list[Term]) -> "Grouping | None":
        """None if rows are alone in their groups, or if a factor already tells the groups apart."""
        if sample.groups is None:
            return None
        codes = np.unique(sample.groups, return_inverse=True)[1]
        factors = (term.codes for term in terms if isinstance(term, FactorTerm))
        if not codes.any() or any(is_constant_within(levels, codes) for levels in factors):
            return None
        grouping = cls(codes, weights, 1.0 if sample.counts is None else sample.counts)
        return grouping if grouping.group_size > 1.001 else None

    def design_effects(self, terms: list[Term], edf: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """By penalty, from the rows' weighted `scores` in a fit that gave each penalty its `edf`.

        Such a fit has taken up a part of the groups' totals, which is put back to estimate ρ.
        """
        for term in {*terms} - {*self._sizes}:
            self._sizes[term] = self._sizes_of(term)
        sizes = np.concatenate([np.empty(0), *(self._sizes[term] for term in terms)])
        between_edf = 1 + edf @ np.minimum((sizes - 1) / (self.group_size - 1), 1)
        left = np.sum(np.bincount(self.codes, scores) ** 2)
        between = left / max(1 - between_edf / self.n_groups, _LEAST_FREE_SHARE)
        overall = scores @ (scores / self.counts) + (between - left) / self.group_size
        correlation = (between / max(overall, 1e-300) - 1) / (self.group_size - 1)
        return np.asarray(1 + np.clip(correlation, 0, 1) * (sizes - 1))

    def _sizes_of(self, term: Term) -> np.ndarray:
        """The m of each of its penalties, over all of that penalty's columns."""
        n = len(self.codes)
        columns: Any = (
            sparse.csr_array((np.ones(n), term.codes, np.arange(n + 1)), (n, term.size))
            if isinstance(term, FactorTerm)
            else term.columns(slice(None))
        )
        means, sums = self.weights @ columns / self.weights.sum(), self._members @ columns
        totals, squared = self._totals, self._squared_weights
        # The squares are centred after summing, so that a factor's columns stay sparse.
        between = (sums**2).sum(axis=0) - means * (2 * (totals @ sums) - means * (totals @ totals))
        overall = squared @ columns**2 - means * (2 * (squared @ columns) - means * squared.sum())
        starts = np.cumsum([0, *(penalty.size for penalty in term.penalties[:-1])])
        between, overall = np.add.reduceat([between, overall], starts, axis=1)
        return np.asarray(np.maximum(between / np.maximum(overall, 1e-300), 1))
