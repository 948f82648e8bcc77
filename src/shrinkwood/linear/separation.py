"""Which terms are to blame when a likelihood has no maximum."""

from bisect import bisect_left

import numpy as np

from shrinkwood.linear.basis import Basis, solve
from shrinkwood.linear.likelihood import Likelihood, newton
from shrinkwood.numerics.qr import QRFactor

# Below this deviance, every row gives its own class more than half of the probability.
COMPLETE = 2 * np.log(2)
_MOST_PRUNED = 8


def unbounded_terms(
    basis: Basis, theta: np.ndarray, flat: np.ndarray, qr: QRFactor, term_of: np.ndarray
) -> list[int]:
    """The terms that move along a `flat` direction, those with the largest effects first."""
    lengths = qr.centred_lengths() if basis.kept[0] else np.linalg.norm(qr.about(0.0), axis=0)
    standardise = basis.whitener[1:] * lengths[1:-1, None]
    loadings = np.linalg.norm(standardise @ flat.reshape(basis.rank, -1), axis=1)
    effects = np.bincount(term_of, np.abs(standardise @ theta).sum(axis=1))
    terms = np.unique(term_of[loadings > 1e-4 * loadings.max(initial=1.0)])
    return sorted(terms.tolist(), key=lambda term: -effects[term])


def fewest_separating(
    likelihood: Likelihood, qr: QRFactor, terms: list[int], least_weight: float
) -> list[int]:
    """Under complete separation every coefficient is free: find a few `terms` that are enough."""
    design = likelihood.rows.head.design
    enough = COMPLETE * least_weight

    def separates(chosen: list[int]) -> bool:
        basis = solve(qr, design.intercept, np.isin(design.term_of, chosen)).basis
        return newton(likelihood, basis, target_deviance=enough).deviance < enough

    count = bisect_left(range(len(terms)), True, lo=1, key=lambda k: separates(terms[:k]))
    chosen = terms[:count]
    if 1 < count <= _MOST_PRUNED:
        for term in chosen[-2::-1]:
            others = [other for other in chosen if other != term]
            chosen = others if separates(others) else chosen
    return chosen
