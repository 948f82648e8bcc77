"""The likelihood of which rows of each set are its cases, given how many they are.

For η = Zθ + offset, with Z of rows by rank, it is Σ over sets of w (Σ over cases of ηᵢ - log Σ
over the subsets of as many rows of exp Σ ηⱼ). A set's own intercept cancels.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.scores import RowScores
from shrinkwood.linear.cox.solver import PartialMaximum, centred_within, newton_maximum
from shrinkwood.linear.matched.inversion import condition_on_count

_MOST_RECURSIONS = 20_000  # a set's cases times its controls, from which inversion is faster


@dataclass(frozen=True, eq=False)
class MatchedSets:
    """The `rows` of the sets that have both classes, which alone inform the likelihood.

    Set s is `rows[starts[s]:starts[s + 1]]`, and its rarer class is the one that is `drawn`. Where
    that is the baseline, the rows' `signs` are -1.
    """

    rows: Sample
    starts: np.ndarray
    drawn: np.ndarray
    signs: np.ndarray

    @classmethod
    def of(cls, sample: Sample) -> Self:
        (codes,), is_case = sample.absorbed, sample.y == sample.positive
        sizes, cases = np.bincount(codes), np.bincount(codes, is_case)
        is_mixed = (cases > 0) & (cases < sizes)
        if not is_mixed.any():
            raise ShrinkwoodError(
                "No level of {name} has both values of {response}, so the conditional logit has"
                " nothing to compare. After the bar, name the matched sets.",
                name=sample.design.absorbed[0].name,
                response=sample.design.response_name,
            )
        kept = np.flatnonzero(is_mixed[codes])
        kept = kept[np.argsort(codes[kept], kind="stable")]
        is_flipped = (2 * cases > sizes)[codes[kept]]
        starts = np.r_[0, sizes[is_mixed].cumsum()]
        sets = cls(sample.take(kept), starts, is_case[kept] ^ is_flipped, 1.0 - 2 * is_flipped)
        sets._check_roles()
        return sets

    def _check_roles(self) -> None:
        rows, firsts = self.rows, np.repeat(self.starts[:-1], np.diff(self.starts))
        roles = {
            "weights": rows.roles.weights,
            "sample_weight": rows.counts,
            "cluster": rows.clusters,
        }
        for role, values in roles.items():
            if values is not None and not np.array_equal(values, values[firsts]):
                raise ShrinkwoodError(
                    "The conditional logit takes each level of {name} as a whole, so {role} must be"
                    " the same in all its rows. Give it one value for each set, or leave it out.",
                    name=rows.design.absorbed[0].name,
                    role=role,
                )

    def one_row_each(self) -> Sample:
        """A row for each set, which stands for it as an independent unit."""
        design = self.rows.design
        design = replace(design, schema=replace(design.schema, absorbed=[]))
        return self.rows.take(self.starts[:-1]).with_design(design)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(self.rows.n) if (weights := self.rows.row_weights) is None else weights

    def centred(self, matrix: np.ndarray) -> np.ndarray:
        return centred_within(matrix, self.row_weights, self.rows.absorbed[0])

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts[:-1])


class Conditioned(NamedTuple):
    """The likelihood at one θ. `scores` has a row per set, per unit of its weight."""

    loglik: float
    scores: np.ndarray
    information: np.ndarray


class ConditionalLikelihood:
    def __init__(self, sets: MatchedSets, coordinates: np.ndarray) -> None:
        offset = sets.rows.offset
        self.sets, self.weights = sets, sets.row_weights[sets.starts[:-1]]
        self.columns = np.multiply(coordinates, sets.signs[:, None], order="C")
        self.offset = None if offset is None else sets.signs * offset
        self.counts = sets.sums(sets.drawn.astype(np.int64))
        self.observed = sets.sums(self.columns * sets.drawn[:, None])

    def at(self, theta: np.ndarray) -> Conditioned:
        return self._at_eta(self.columns @ theta + (0.0 if self.offset is None else self.offset))

    def _at_eta(self, eta: np.ndarray) -> Conditioned:
        from shrinkwood.linear.matched.kernel import condition_on_counts

        sets, size = self.sets, self.columns.shape[1]
        is_large = self.counts * (np.diff(sets.starts) - self.counts) > _MOST_RECURSIONS
        counts = np.where(is_large, 0, self.counts)
        most = counts.max() + 2
        work = np.zeros(most), np.zeros((most, size)), np.zeros((most, size, size))
        by_set, upper = np.empty((len(self.counts), size + 1)), np.zeros((size, size))
        condition_on_counts(
            sets.starts, counts, self.weights, eta, self.columns, *work, by_set, upper
        )
        information = upper + np.triu(upper, 1).T
        for s in np.flatnonzero(is_large):
            rows = slice(*sets.starts[s : s + 2])
            conditioned = condition_on_count(self.counts[s], eta[rows], self.columns[rows])
            by_set[s, :-1], by_set[s, -1], covariance = conditioned
            information += self.weights[s] * covariance
        loglik = float(self.weights @ (sets.sums(eta * sets.drawn) - by_set[:, -1]))
        return Conditioned(loglik, self.observed - by_set[:, :-1], information)

    def maximum(self) -> PartialMaximum:
        def evaluate(eta: np.ndarray) -> tuple[float, Callable[[], tuple[Any, Any]]]:
            loglik, scores, information = self._at_eta(eta)
            return -2 * loglik, lambda: (self.weights @ scores, information)

        return newton_maximum(self.columns, self.offset, evaluate, self.weights.mean())


@dataclass(eq=False, kw_only=True)
class SetScores(RowScores):
    """`head` has a row for each set."""

    by_set: np.ndarray

    def by_row(self) -> np.ndarray:
        return self.by_set
