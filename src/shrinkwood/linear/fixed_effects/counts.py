"""Poisson regression with absorbed effects: Newton's method, sweeping them out at each step."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwood.families import Family
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import Maximum, no_convergence
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor

MOST_STEPS = 200
_MOST_HALVINGS = 40
# Shares of the deviance. On the way to infinity, each step gains 1/e of the last and moves by 1.
_CONVERGED, _CRAWLING = 1e-16, 1e-11
_STILL_MOVING, _FLAT = 0.1, 1e-6
_LEAST_INFORMATION = 1e-30


class AbsorbedMaximum(NamedTuple):
    """`maximum` is in coordinates that are orthonormal under `information`, which is by row."""

    maximum: Maximum
    effects: np.ndarray
    eta: np.ndarray
    information: np.ndarray
    first_qr: QRFactor


def maximise_absorbing(
    within: Within, family: Family, columns: np.ndarray | None = None
) -> AbsorbedMaximum:
    """On the design's `columns` (a mask), less those that the effects or earlier ones explain."""
    factors, y, weights, offset = (
        within.factors,
        within.sample.y,
        within.weights,
        within.sample.offset,
    )
    assert factors is not None
    finest = factors.codes[factors.sizes.argmax()]
    mean = factors.sums(y, weights)[finest] / factors.sums(np.ones(len(y)), weights)[finest]
    eta, least = family.starting_eta(y, mean), _LEAST_INFORMATION * mean
    # The start is no fit of the model, so the first step has all of it to explain.
    unexplained = eta if offset is None else eta - offset
    coefficients, effects = np.zeros(within.width), np.zeros(factors.n_levels)
    deviance, gain, whole = np.inf, np.inf, weighted(weights, y).sum()
    for step in range(MOST_STEPS):
        score, information = family.score_and_information(y, eta)
        information = np.maximum(information, least)
        working = score / information
        within.columns[-1] = working if step else working + unexplained
        information = weighted(weights, information)
        found = within.sweep(information)
        if not step:
            first_qr = within.qr
            first = identified(first_qr, within.design, False, columns).basis
        basis, along = _orthonormal(within, first)
        change = basis.whitener[1:] @ along
        moved = change @ within.columns[:-1]
        rise = working - within.columns[-1] + moved
        gain, previous_gain = information @ rise**2, gain

        share = 1.0
        for _ in range(_MOST_HALVINGS):
            with np.errstate(all="ignore"):
                reached = weighted(weights, family.deviance(y, eta + share * rise)).sum()
            if reached <= deviance + 1e-12 * (whole + abs(deviance)) and reached < np.inf:
                break
            share /= 2
        if share < 1 and not (step and np.isfinite(reached)):
            break
        eta, deviance = eta + share * rise, max(float(reached), 0.0)
        coefficients += share * change
        effects += share * (found - change @ within.slopes)
        scale = deviance + 1e-6 * whole
        if step and gain <= scale * (_CRAWLING if gain > previous_gain / 5 else _CONVERGED):
            theta = basis.from_coefficients(np.append(0.0, coefficients)[:, None])
            flat = _flat(within, first, basis, np.abs(moved).max())
            maximum = Maximum(basis, theta, deviance, np.eye(basis.rank), flat)
            return AbsorbedMaximum(maximum, effects, eta, information, first_qr)
    raise no_convergence(family)


def _orthonormal(within: Within, first: Basis) -> tuple[Basis, np.ndarray]:
    """The same columns under the latest weights, and the working response's coordinates."""
    kept = np.flatnonzero(first.kept[1:])
    upper, whitener = within.qr.of_columns(kept).upper[1:, 1:], np.zeros_like(first.whitener)
    if first.rank:
        whitener[first.kept] = lapack.dtrtri(upper[: first.rank, : first.rank])[0]
    return first._replace(whitener=whitener), upper[: first.rank, -1]


def _flat(within: Within, first: Basis, basis: Basis, moved: float) -> np.ndarray:
    """The directions that have lost their information since the start, and are still followed."""
    if moved < _STILL_MOVING:
        return np.empty((basis.rank, 0))
    now = within.qr.upper[:, :-1] @ first.whitener
    values, vectors = np.linalg.eigh(now.T @ now)
    return basis.from_coefficients(first.whitener @ vectors[:, values < _FLAT])
