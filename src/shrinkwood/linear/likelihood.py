"""Maximum likelihood by Newton's method, one pass over the rows per step."""

from collections.abc import Callable
from dataclasses import astuple
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families import Family
from shrinkwood.families.family import ByRow, Derivatives
from shrinkwood.linear.basis import Basis, solve
from shrinkwood.linear.fit import linear_predictor
from shrinkwood.linear.qr import factorise
from shrinkwood.numerics.newton import flat_directions, newton_iterates
from shrinkwood.numerics.products import gram, weighted

_MOST_ROUNDS = 100
_SETTLED = 1e-9
_CONVERGED, _ROUNDING = 1e-15, 1e-25
# Shares of a row's usual information. Steps stop along a frozen direction; a flat one may
# lead to infinity.
_FROZEN, _FLAT = 1e-10, 1e-8
_DECIDED = 1e-6


class Likelihood(NamedTuple):
    """A family on some rows. `mean` is that of the response, or each class's share."""

    family: Family
    rows: RowBlocks
    mean: np.ndarray
    total_weight: float

    @property
    def scale(self) -> float:
        return self.family.typical_information(float(self.mean.sum()))

    @property
    def equations(self) -> int:
        return len(self.mean) - 1 if self.family.per_class else 1


class Maximum(NamedTuple):
    """`flat` has a column per direction along which the likelihood rises for ever.

    `information` is over the free parameters, which a family's `ties` make fewer than `theta`.
    """

    basis: Basis
    theta: np.ndarray
    deviance: float
    information: np.ndarray
    flat: np.ndarray


def _response_totals(family: Family, block: Sample) -> tuple[np.ndarray, float]:
    family.check_response(block.y, block.design.response_name)
    weights, y = block.row_weights, block.y
    weights = np.ones(block.n) if weights is None else weights
    total = np.bincount(y, weights, block.n_classes) if family.per_class else weights @ y
    return total, weights.sum()


def likelihood_of(family: Family, rows: RowBlocks) -> Likelihood:
    total, weight = totals(rows, _response_totals, family)
    return Likelihood(family, rows, total / weight, weight)


def _derivatives(
    family: Family, basis: Basis, theta: np.ndarray, observed: bool, block: Sample
) -> Derivatives:
    z = basis.coordinates(block)
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        eta = linear_predictor(family, z, theta, block.offset)
        return family.derivatives(block, z, eta, block.row_weights, observed)


def expected_information(likelihood: Likelihood, maximum: Maximum) -> np.ndarray:
    """Newton's method ends on the observed information, which differs only if a family says so."""
    family, rows = likelihood.family, likelihood.rows
    if type(family).observed_information is Family.observed_information:
        return maximum.information
    return totals(rows, _derivatives, family, maximum.basis, maximum.theta, False)[2]


def inverse_information(likelihood: Likelihood, maximum: Maximum) -> np.ndarray:
    """Over all of `theta`."""
    inverse = np.linalg.inv(expected_information(likelihood, maximum))
    ties = likelihood.family.constraint_matrix(*maximum.theta.shape)
    return inverse if ties is None else ties @ inverse @ ties.T


def _working_fit(
    family: Family, basis: Basis, mean: float, block: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of a scoring step from the family's starting values."""
    z, weights = basis.coordinates(block), block.row_weights
    eta = family.starting_eta(block.y, mean)
    score, variance = family.score_and_information(block.y, eta)
    working = variance * (eta if block.offset is None else eta - block.offset) + score
    return gram(z, weighted(weights, variance)), weighted(weights, working) @ z


def _start(likelihood: Likelihood, basis: Basis) -> np.ndarray:
    family, mean = likelihood.family, likelihood.mean
    is_null = basis.rank == 1 and basis.kept[0] and likelihood.rows.head.offset is None
    if family.is_ordered or (is_null and mean.all()):
        theta = np.zeros((basis.rank, likelihood.equations))
        theta[0] = family.null_equations(mean) / basis.whitener[0, 0]
        return theta
    if family.per_class or not (basis.rank and family.sums_over_rows):
        return np.zeros((basis.rank, likelihood.equations))
    products, moments = totals(likelihood.rows, _working_fit, family, basis, float(mean) or 1.0)
    return np.linalg.solve(products, moments)[:, None]


def newton(
    likelihood: Likelihood,
    basis: Basis,
    start: np.ndarray | None = None,
    target_deviance: float = -np.inf,
) -> Maximum:
    """Minimise the deviance Σ wᵢ d(yᵢ, ηᵢ), where η = Zθ + offset.

    The coordinates Z are rows by rank, and θ is rank by equations. The update is θ ← θ + I⁻¹g, for
    the gradient g of the log-likelihood and the observed information I, minus its Hessian. It stops
    when Newton's decrement g'I⁻¹g is negligible, or the deviance is below `target_deviance`.
    """
    family, rows, scale = likelihood.family, likelihood.rows, likelihood.scale
    theta = _start(likelihood, basis) if start is None else start
    ties, total = family.constraint_matrix(*theta.shape), scale * likelihood.total_weight
    negligible = _CONVERGED * min(scale, 1.0) * likelihood.total_weight / rows.n + _ROUNDING * total

    def objective(theta: np.ndarray) -> tuple[float, Callable[[], tuple[np.ndarray, np.ndarray]]]:
        deviance, gradient, information = totals(rows, _derivatives, family, basis, theta, True)
        return deviance, lambda: (gradient, information)

    previous = np.inf
    iterates = newton_iterates(
        objective, theta, rounding=1e-12 * total, least_information=_FROZEN * scale, expansion=ties
    )
    for theta, deviance, information, step, decrement in iterates:
        unit = deviance / rows.n if family.estimates_dispersion else 0.0
        has_converged = decrement <= negligible + _CONVERGED * unit
        # On the way to infinity each decrement is 1/e of the last, until frozen directions slow it.
        is_diverging, previous = previous / 2 < decrement < _DECIDED * total, decrement
        if has_converged or is_diverging or deviance < target_deviance:
            flat = flat_directions(information, _FLAT * scale)
            if has_converged or flat.size or deviance < target_deviance:
                flat = flat if ties is None else ties @ flat
                theta = theta + step if has_converged else theta
                return Maximum(basis, theta, max(deviance, 0.0), information, flat)
    raise no_convergence(family)


def ridge_for(family: Family) -> str:
    """The penalised model that exists where this family's maximum does not."""
    name = "multinomial" if family.is_ordered else family.for_task("classification").name
    return f"Ridge(family={name!r})"


def no_convergence(family: Family) -> ShrinkwoodError:
    return ShrinkwoodError(
        "The {name} fit did not converge. Look for extreme values in the predictors, or use"
        " {ridge}.",
        name=family.name,
        ridge=ridge_for(family),
    )


def _eta(family: Family, maximum: Maximum, block: Sample) -> np.ndarray:
    return linear_predictor(family, maximum.basis.coordinates(block), maximum.theta, block.offset)


def working_weights(family: Family, scale: float, maximum: Maximum, block: Sample) -> np.ndarray:
    variance = family.score_and_information(block.y, _eta(family, maximum, block))[1]
    return weighted(block.row_weights, variance.reshape(block.n, -1).sum(axis=1) / scale)


def _undecided(family: Family, scale: float, maximum: Maximum, block: Sample) -> np.ndarray:
    """1 for each row whose outcome the fit does not make certain."""
    uncertain = family.deviance(block.y, _eta(family, maximum, block)) > _DECIDED * scale
    return (uncertain | ~family.at_boundary(block.y)).astype(np.float64)


def maximise(likelihood: Likelihood, basis: Basis) -> Maximum:
    """The maximum, or under separation (Albert and Anderson 1984) a point near the supremum.

    A flat direction is separation if the rows still in doubt cannot estimate every coefficient.
    If they can, a far outlier had distorted the basis, which is then rebuilt on those rows.
    """
    maximum = newton(likelihood, basis)
    rows, intercept, columns = likelihood.rows, bool(basis.kept[0]), basis.kept[1:]
    for _ in range(3):
        if not (maximum.flat.size and likelihood.family.sums_over_rows):
            break
        fit = (likelihood.family, likelihood.scale, maximum)
        bases = (
            solve(factorise(rows, partial(weigh, *fit)), intercept, columns).basis
            for weigh in (_undecided, working_weights)
        )
        if next(bases).rank < basis.rank or (better := next(bases)).rank < basis.rank:
            break
        coefficients = maximum.basis.to_coefficients() @ maximum.theta
        maximum = newton(likelihood, better, better.from_coefficients(coefficients))
    return maximum


def maximise_jointly(likelihood: Likelihood, basis: Basis) -> tuple[Likelihood, Maximum]:
    """In turn over the coefficients and the family's own parameters, as R's glm.nb does."""
    maximum = maximise(likelihood, basis)
    for _ in range(_MOST_ROUNDS):
        family = likelihood.family
        better = family.refitted(partial(total_of, likelihood, maximum))
        if better is family or np.allclose(astuple(better), astuple(family), _SETTLED, 0):
            return likelihood, maximum
        likelihood = likelihood._replace(family=better)
        maximum = newton(likelihood, maximum.basis, maximum.theta)
    raise no_convergence(likelihood.family)


def total_of(likelihood: Likelihood, maximum: Maximum, by_row: ByRow) -> float:
    """The weighted sum of `by_row(y, eta)`."""
    return totals(likelihood.rows, _total, likelihood.family, maximum, by_row)[0]


def _total(family: Family, maximum: Maximum, by_row: ByRow, block: Sample) -> tuple[float]:
    return (weighted(block.row_weights, by_row(block.y, _eta(family, maximum, block))).sum(),)


def log_likelihood(likelihood: Likelihood, deviance: float) -> float:
    """As in R, a dispersion is here the mean deviance, and not Pearson's estimate."""
    family = likelihood.family
    dispersion = deviance / likelihood.total_weight if family.estimates_dispersion else 1.0
    if not dispersion:
        return np.inf
    return totals(likelihood.rows, _saturated, family, dispersion)[0] - deviance / (2 * dispersion)


def _saturated(family: Family, dispersion: float, block: Sample) -> tuple[float]:
    return (weighted(block.row_weights, family.saturated_rows(block, dispersion)).sum(),)


def null_basis(likelihood: Likelihood, n_columns: int, constant: bool) -> Basis:
    """That of a constant, if the model has one, plus the offset."""
    whitener = np.eye(n_columns + 1, int(constant)) / np.sqrt(likelihood.total_weight)
    return Basis(whitener.any(axis=1), np.zeros(n_columns), whitener)
