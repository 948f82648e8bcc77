"""The errors of a chosen subset on rows that had no say in the choice."""

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.linear.basis import Solution
from shrinkwood.linear.rows import dense
from shrinkwood.linear.subsets.stepwise import Subset, SubsetProblem
from shrinkwood.numerics.qr import QRFactor


def fold_losses(
    problem: SubsetProblem, subsets: list[Subset], test: QRFactor
) -> tuple[np.ndarray, np.ndarray]:
    """Each subset's mean squared error on the `test` rows, and its coefficients."""
    centre = problem.qr.centre * problem.intercept
    upper, losses, coefficients = test.about(centre), [], []
    for terms in subsets:
        fit = problem.refit(terms)
        shifted = fit.basis.whitener @ fit.effects
        shifted[0] -= centre[-1]
        losses.append(np.sum((upper[:, -1] - upper[:, :-1] @ shifted) ** 2) / test.total_weight)
        coefficients.append(fit.coefficients())
    return np.array(losses), np.array(coefficients)


def predictions(rows: Sample, coefficients: np.ndarray) -> np.ndarray:
    eta = coefficients[0] + rows.matrix() @ coefficients[1:]
    return eta if rows.offset is None else eta + rows.offset


def cautious_leave_one_out(rows: Sample, chosen: Solution, full: Solution) -> np.ndarray:
    """Leave-one-out predictions of some training rows, by the worse of the two fits.

    The chosen subset's own are flattered by the search: each row helped to choose the terms. The
    full model's are not. A row that a fit cannot do without gets none.
    """
    matrix, weights = dense(rows), 1.0 if rows.prior_weights is None else rows.prior_weights
    response = rows.y if rows.offset is None else rows.y - rows.offset
    residuals = np.full((2, rows.n), np.nan)
    for of_fit, fit in zip(residuals, (chosen, full), strict=True):
        coordinates = fit.basis.of(matrix)
        one_minus_leverage = 1 - weights * np.einsum("ij,ij->i", coordinates, coordinates)
        np.divide(
            response - coordinates @ fit.effects,
            one_minus_leverage,
            out=of_fit,
            where=one_minus_leverage > 1e-8,
        )
    return rows.y - residuals[np.nansum(weights * residuals**2, axis=1).argmax()]
