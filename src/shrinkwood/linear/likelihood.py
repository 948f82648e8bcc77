"""Maximum likelihood by Newton's method, one pass over the rows per step."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.linalg import lapack

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families import by_name as families
from shrinkwood.linear.basis import Basis, solve
from shrinkwood.linear.estimate import by_parameter, linear_predictor
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.rows import Rows, row_weights, totals, weighted

_MOST_PASSES = 1000
_CONVERGED, _ROUNDING = 1e-15, 1e-25
# In an orthonormal basis, an eigenvalue of the information is the mean variance of the rows that
# inform its direction. Steps stop along a frozen direction; a flat one may lead to infinity.
_FROZEN, _FLAT = 1e-10, 1e-8
_DECIDED = 1e-6


class Likelihood(NamedTuple):
    """A family on some rows. `mean` is that of the response, or each class's share."""

    family: str
    rows: Rows
    mean: np.ndarray
    total_weight: float
    saturated: float

    @property
    def scale(self) -> float:
        """The order of a row's variance, so that tolerances ignore the unit of a count."""
        return (float(self.mean) or 1.0) if self.family == "poisson" else 1.0

    @property
    def equations(self) -> int:
        return len(self.mean) - 1 if self.family == "multinomial" else 1


class Maximum(NamedTuple):
    """`flat` has a column per direction along which the likelihood rises for ever."""

    basis: Basis
    theta: np.ndarray
    deviance: float
    information: np.ndarray
    flat: np.ndarray


def _response_totals(family: str, block: Sample) -> tuple[np.ndarray, float, float]:
    weights, y = row_weights(block), block.y
    weights = np.ones(block.n) if weights is None else weights
    if family == "multinomial":
        return np.bincount(y, weights, block.n_classes), weights.sum(), 0.0
    saturated = 0.0
    if family == "poisson":
        saturated = weights @ (special.xlogy(y, y) - y - special.gammaln(y + 1))
    return weights @ y, weights.sum(), saturated


def likelihood_of(family: str, rows: Rows) -> Likelihood:
    total, weight, saturated = totals(rows, _response_totals, family)
    return Likelihood(family, rows, total / weight, weight, saturated)


def _gram(coordinates: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scaled = weighted(np.sqrt(weights), coordinates)
    return scaled.T @ scaled


def _derivatives(
    family: str, basis: Basis, theta: np.ndarray, observed: bool, block: Sample
) -> tuple[float, np.ndarray, np.ndarray]:
    """The deviance, and the log-likelihood's gradient and information."""
    z, weights = basis.coordinates(block), row_weights(block)
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        eta = linear_predictor(family, z, theta, block.offset)
        deviance = weighted(weights, families.deviance(family, block.y, eta)).sum()
        score, variance = families.score_and_information(family, block.y, eta)
        if family != "multinomial":
            if family == "probit" and observed:  # scoring would converge only linearly
                variance = np.maximum(score * (score + eta), 0.0)
            return deviance, weighted(weights, score) @ z, _gram(z, weighted(weights, variance))
        root = None if weights is None else np.sqrt(weights)
        shares = by_parameter(z, weighted(root, families.mean_of(family, eta)[:, 1:]))
        information = -(shares.T @ shares)
        own, equations = weighted(root, z).T @ shares, theta.shape[1]
        for k in range(equations):
            information[k::equations, k::equations] += own[:, k::equations]
        return deviance, (z.T @ weighted(weights, score[:, 1:])).ravel(), information


def expected_information(likelihood: Likelihood, maximum: Maximum) -> np.ndarray:
    if likelihood.family != "probit":
        return maximum.information
    return totals(likelihood.rows, _derivatives, "probit", maximum.basis, maximum.theta, False)[2]


def _working_fit(
    family: str, basis: Basis, mean: float, block: Sample
) -> tuple[np.ndarray, np.ndarray]:
    """The normal equations of a scoring step from halfway between each row and the mean."""
    z, weights = basis.coordinates(block), row_weights(block)
    eta = families.link(family, (block.y + mean) / 2)
    score, variance = families.score_and_information(family, block.y, eta)
    working = variance * (eta if block.offset is None else eta - block.offset) + score
    return _gram(z, weighted(weights, variance)), weighted(weights, working) @ z


def _start(likelihood: Likelihood, basis: Basis) -> np.ndarray:
    family, mean = likelihood.family, likelihood.mean
    if basis.rank == 1 and basis.kept[0] and likelihood.rows.head.offset is None and mean.all():
        eta = np.log(mean[1:] / mean[0]) if mean.ndim else families.link(family, mean)
        return np.reshape(eta, (1, -1)) / basis.whitener[0, 0]
    if family == "multinomial" or not basis.rank:
        return np.zeros((basis.rank, likelihood.equations))
    gram, moments = totals(likelihood.rows, _working_fit, family, basis, float(mean) or 1.0)
    return np.linalg.solve(gram, moments)[:, None]


def _step(
    information: np.ndarray, gradient: np.ndarray, scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Newton's step outside the frozen directions, and the flat directions."""
    size = len(gradient)
    if size and not lapack.dpotrf(information - _FLAT * scale * np.eye(size))[1]:
        return lapack.dposv(information, gradient)[1], np.empty((size, 0))
    values, vectors = np.linalg.eigh(information / scale)
    moving = values > _FROZEN
    step = vectors[:, moving] @ (gradient @ vectors[:, moving] / values[moving]) / scale
    return step, vectors[:, values < _FLAT]


def newton(
    likelihood: Likelihood, basis: Basis, start: np.ndarray | None = None, enough: float = -np.inf
) -> Maximum:
    """Climb until a step would gain nothing, or the deviance is below `enough`."""
    family, rows, scale = likelihood.family, likelihood.rows, likelihood.scale
    theta = _start(likelihood, basis) if start is None else start
    step, lowest, gain = theta, np.inf, np.inf  # a start that overflows shrinks towards 0
    whole = scale * likelihood.total_weight
    negligible = _CONVERGED * min(scale, 1.0) * likelihood.total_weight / rows.n + _ROUNDING * whole
    for _ in range(_MOST_PASSES):
        deviance, gradient, information = totals(rows, _derivatives, family, basis, theta, True)
        if not (deviance <= lowest + 1e-12 * (whole + abs(lowest)) and deviance < np.inf):
            kept = 0.5 if deviance < 2 * lowest else 0.2
            theta, step = theta - (1 - kept) * step, kept * step
            continue
        direction, flat = _step(information, gradient, scale)
        step, lowest = direction.reshape(theta.shape), deviance
        gain, previous_gain = direction @ gradient, gain
        found = Maximum(basis, theta, max(float(deviance), 0.0), information, flat)
        theta = theta + step
        if gain <= negligible:
            return found._replace(theta=theta)
        # On the way to infinity each gain is 1/e of the last, until frozen directions slow it.
        if deviance < enough or (flat.size and previous_gain / 2 < gain < _DECIDED * whole):
            return found
    raise ShrinkwoodError(
        f"The {family} fit did not converge. Look for extreme values in the predictors, or use"
        f" Ridge(family={family!r})."
    )


def _eta(family: str, maximum: Maximum, block: Sample) -> np.ndarray:
    return linear_predictor(family, maximum.basis.coordinates(block), maximum.theta, block.offset)


def working_weights(family: str, scale: float, maximum: Maximum, block: Sample) -> np.ndarray:
    variance = families.score_and_information(family, block.y, _eta(family, maximum, block))[1]
    return weighted(row_weights(block), variance.reshape(block.n, -1).sum(axis=1) / scale)


def _undecided(family: str, scale: float, maximum: Maximum, block: Sample) -> np.ndarray:
    """1 for each row whose outcome the fit does not make certain."""
    uncertain = families.deviance(family, block.y, _eta(family, maximum, block)) > _DECIDED * scale
    return (uncertain | (block.y > 0) if family == "poisson" else uncertain).astype(np.float64)


def maximise(likelihood: Likelihood, basis: Basis) -> Maximum:
    """The maximum, or under separation (Albert and Anderson 1984) a point near the supremum.

    A flat direction is separation if the rows still in doubt cannot estimate every coefficient.
    If they can, a far outlier had distorted the basis, which is then rebuilt on those rows.
    """
    maximum = newton(likelihood, basis)
    rows, intercept, columns = likelihood.rows, bool(basis.kept[0]), basis.kept[1:]
    for _ in range(3):
        if not maximum.flat.size:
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


def is_overdispersed(dispersion: float, df_resid: float) -> bool:
    """Whether Pearson's dispersion is above 1 by enough to matter, and by more than chance."""
    return bool(dispersion > 1.1 and special.chdtrc(df_resid, dispersion * df_resid) < 0.05)


def null_deviance(likelihood: Likelihood, n_columns: int, constant: bool) -> float:
    """The deviance of a constant, if the model has one, plus the offset."""
    whitener = np.eye(n_columns + 1, int(constant)) / np.sqrt(likelihood.total_weight)
    return newton(likelihood, Basis(whitener.any(axis=1), np.zeros(n_columns), whitener)).deviance
