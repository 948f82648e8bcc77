"""Ordered classes under proportional odds (McCullagh 1980).

Classes are coded from lowest to highest. Column k of `eta` is the log odds of class k or above, and
column 0 is unused. The equations share their slopes: ηₖ = θₖ + xβ, and
P(y = k) = expit(ηₖ) - expit(ηₖ₊₁).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from shrinkwood.design.sample import Sample
from shrinkwood.families.classes import OfClasses
from shrinkwood.families.family import Derivatives
from shrinkwood.families.links import LOGIT
from shrinkwood.language import deferred
from shrinkwood.numerics.products import gram, weighted


def _with_ends(eta: np.ndarray) -> np.ndarray:
    """Every row reaches the lowest class, and none passes the highest."""
    end = np.full((len(eta), 1), np.inf)
    return np.hstack([end, eta[:, 1:], -end])


def _adjacent_logits(y: np.ndarray, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log odds of reaching each row's class, and of passing it."""
    rows, padded = np.arange(len(y)), _with_ends(eta)
    return padded[rows, y], padded[rows, y + 1]


class _RowDerivatives(NamedTuple):
    """A row's score in its two log odds. Its information is diagonal but for `shared`, which
    bears on their difference."""

    reach: np.ndarray
    passing: np.ndarray
    reach_information: np.ndarray
    passing_information: np.ndarray
    shared: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray, eta: np.ndarray) -> "_RowDerivatives":
        reach, passing = _adjacent_logits(y, eta)
        with np.errstate(over="ignore"):
            inverse_gap = 1 / np.expm1(reach - passing)
        p_below, p_above = LOGIT.inverse(-reach), LOGIT.inverse(passing)
        information = (
            p_below * (1 - p_below),
            p_above * (1 - p_above),
            inverse_gap * (1 + inverse_gap),
        )
        return cls(p_below + inverse_gap, -p_above - inverse_gap, *information)


def _by_equation(y: np.ndarray, size: int, reach: np.ndarray, passing: np.ndarray) -> np.ndarray:
    """Each row's two values in their columns of `eta`."""
    rows, placed = np.arange(len(y)), np.zeros((len(y), size + 1))
    placed[rows, y], placed[rows, y + 1] = reach, passing
    placed[:, 0] = 0
    return placed[:, :-1]


class Ordinal(OfClasses):
    """Its information is the observed one, as in R's polr."""

    name, link = "ordinal", LOGIT
    per_class = is_ordered = True
    ratio_name = deferred("Odds ratio")
    _title = deferred("Ordered logit")

    def mean(self, eta: np.ndarray) -> np.ndarray:
        padded = _with_ends(eta)
        reach, passing = padded[:, :-1], padded[:, 1:]
        # A product, where a difference of two probabilities would round to 0 in the tails.
        return -LOGIT.inverse(reach) * LOGIT.inverse(-passing) * np.expm1(passing - reach)

    def mean_jacobian(self, eta: np.ndarray) -> np.ndarray:
        size = eta.shape[1]
        signs = np.eye(size, size - 1, -1) - np.eye(size, size - 1)
        return LOGIT.inverse_derivative(eta[:, None, 1:]) * signs

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """NaN where cutpoints cross."""
        reach, passing = _adjacent_logits(y, eta)
        ends = special.log_expit(reach) + special.log_expit(-passing)
        return -2 * (ends + np.log(-np.expm1(passing - reach)))

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        by_row, size = _RowDerivatives.of(y, eta), eta.shape[1]
        information = _by_equation(y, size, by_row.reach_information, by_row.passing_information)
        return _by_equation(y, size, by_row.reach, by_row.passing), information

    def information_roots(self, y: np.ndarray, eta: np.ndarray) -> list[np.ndarray]:
        reach, passing, shared = np.sqrt(_RowDerivatives.of(y, eta)[2:])
        pairs = (reach, 0 * reach), (0 * reach, passing), (shared, -shared)
        return [_by_equation(y, eta.shape[1], *pair)[:, 1:] for pair in pairs]

    def equation_information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        roots = np.array(self.information_roots(y, eta))
        return np.einsum("kij,kil->ijl", roots, roots)

    def constraint_matrix(self, rank: int, equations: int) -> np.ndarray:
        return linalg.block_diag(np.eye(equations), *[np.ones((equations, 1))] * (rank - 1))

    def null_equations(self, mean: np.ndarray) -> np.ndarray:
        return -special.logit(np.cumsum(mean)[:-1])

    def derivatives(
        self,
        rows: Sample,
        columns: np.ndarray,
        eta: np.ndarray,
        weights: np.ndarray | None,
        observed: bool,
    ) -> Derivatives:
        """In the free parameters. The first of `columns` is constant."""
        y, size = rows.y, eta.shape[1]
        by_row = _RowDerivatives(*(weighted(weights, part) for part in _RowDerivatives.of(y, eta)))
        constant, predictors = columns[0, 0], columns[:, 1:]

        def by_class(values: np.ndarray) -> np.ndarray:
            return np.bincount(y, values, size)

        score = by_class(by_row.reach)[1:] + by_class(by_row.passing)[:-1]
        diagonal = _by_equation(y, size, by_row.reach_information, by_row.passing_information)[
            :, 1:
        ]
        shared = by_class(by_row.shared)
        of_cutpoints = np.diag(diagonal.sum(axis=0) + shared[1:] + shared[:-1])
        of_cutpoints -= np.diag(shared[1:-1], 1) + np.diag(shared[1:-1], -1)
        crossed = constant * diagonal.T @ predictors
        of_slopes = gram(predictors, by_row.reach_information + by_row.passing_information)
        return Derivatives(
            weighted(weights, self.deviance(y, eta)).sum(),
            np.append(constant * score, (by_row.reach + by_row.passing) @ predictors),
            np.block([[constant**2 * of_cutpoints, crossed], [crossed.T, of_slopes]]),
        )
