"""Poisson regression with absorbed effects: Newton's method, sweeping them out at each step."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import Maximum, no_convergence
from shrinkwood.numerics.newton import flat_directions
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.runtime.parallel.threads import row_blocks

MOST_STEPS = 200
_BLOCK_ROWS = 16_384
_MOST_HALVINGS = 40
# Shares of the deviance. On the way to infinity, each step gains 1/e of the last and moves by 1.
_CONVERGED, _DIVERGING, _SETTLED = 1e-16, 1e-11, 1e-8
_STILL_MOVING, _FLAT = 0.1, 1e-6
_LEAST_INFORMATION = 1e-30


class AbsorbedMaximum(NamedTuple):
    """`maximum` is in coordinates that are orthonormal under `information`, which is by row.

    `is_separated` marks the zeros whose mean the effects alone still drive towards 0.
    """

    maximum: Maximum
    effects: np.ndarray
    eta: np.ndarray
    information: np.ndarray
    first_qr: QRFactor
    is_separated: np.ndarray


def maximise_absorbing(
    within: Within, family: Family, columns: np.ndarray | None = None
) -> AbsorbedMaximum:
    """On the design's `columns` (a mask), less those that the effects or earlier ones explain.

    It minimises the deviance of μ = exp η, where η = Xβ + Dα + offset, for X of rows by columns
    and the dummies D of rows by levels. Each step of iteratively reweighted least squares regresses
    (y - μ) / μ on (X, D) with weights wμ, by sweeping out D, and adds the fit to η. The step is
    halved while the deviance rises.
    """
    factors, y, weights = within.factors, within.of_kept(within.all_rows.y), within.weights
    assert factors is not None
    finest = factors.codes[factors.sizes.argmax()]
    with np.errstate(invalid="ignore"):  # some levels have lost their rows
        means = factors.sums(y, weights) / factors.sums(np.ones(len(y)), weights)
    eta, least_information = family.starting_eta(y, means[finest]), _LEAST_INFORMATION * means
    coefficients, effects = np.zeros(within.width), np.zeros(factors.n_levels)
    deviance, decrement, total_count = np.inf, np.inf, weighted(weights, y).sum()
    is_separated = np.zeros(len(y), bool)
    # Row by row, work goes by blocks and into these two, so that it needs no other memory.
    blocks, eta_step, information = (
        row_blocks(len(y), _BLOCK_ROWS),
        np.empty(len(y)),
        np.empty(len(y)),
    )

    def deviance_after(step_size: float) -> float:
        total = 0.0
        with np.errstate(all="ignore"):
            for rows in blocks:
                by_row = family.deviance(y[rows], eta[rows] + step_size * eta_step[rows])
                total += by_row.sum() if weights is None else by_row @ weights[rows]
        return total

    for step in range(MOST_STEPS):
        for rows in blocks:
            score, variance = family.score_and_information(y[rows], eta[rows])
            variance = np.maximum(variance, least_information[finest[rows]])
            eta_step[rows] = score / variance
            information[rows] = variance if weights is None else variance * weights[rows]
        within.columns[-1] = eta_step
        if not step:  # the start is no fit of the model, so this step has all of it to explain
            offset = within.all_rows.offset
            within.columns[-1] += eta if offset is None else eta - within.of_kept(offset)
        response_effects = within.sweep(information)
        if not step:
            first_qr = within.qr
            first = identified(first_qr, within.design, False, columns).basis
        basis, theta_step = _orthonormal(within, first)
        change, farthest = basis.whitener[1:] @ theta_step, 0.0
        for rows in blocks:
            moved = change @ within.columns[:-1, rows]
            eta_step[rows] += moved - within.columns[-1, rows]
            farthest = max(farthest, np.abs(moved).max())
        decrement, previous_decrement = (
            np.einsum("i,i,i", information, eta_step, eta_step),
            decrement,
        )

        step_size = 1.0
        for _ in range(_MOST_HALVINGS):
            new_deviance = deviance_after(step_size)
            if (
                new_deviance <= deviance + 1e-12 * (total_count + abs(deviance))
                and new_deviance < np.inf
            ):
                break
            step_size /= 2
        if step_size < 1 and not (step and np.isfinite(new_deviance)):
            break
        eta_step *= step_size
        eta += eta_step
        deviance = max(float(new_deviance), 0.0)
        coefficients += step_size * change
        effects += step_size * (response_effects - change @ within.slopes)
        scale = deviance + 1e-6 * total_count
        if step and decrement <= scale * _SETTLED:  # only a mean of next to nothing can still fall
            is_separated |= (eta_step < -_STILL_MOVING) & (y == 0)
        if step and decrement <= scale * (
            _DIVERGING if decrement > previous_decrement / 5 else _CONVERGED
        ):
            theta = basis.from_coefficients(np.append(0.0, coefficients)[:, None])
            flat = _flat(within, first, basis, farthest)
            maximum = Maximum(basis, theta, deviance, np.eye(basis.rank), flat)
            is_separated &= not flat.size  # else a term is to blame
            return AbsorbedMaximum(maximum, effects, eta, information, first_qr, is_separated)
    raise no_convergence(family)


def without_separated_zeros(
    sample: Sample, family: Family, n_jobs: int | None
) -> tuple[Within, AbsorbedMaximum]:
    """Several factors can separate zeros though no level has only zeros. The likelihood then has
    no maximum until those rows are dropped (Correia, Guimarães and Zylkin 2021)."""
    while True:
        within = Within(sample, n_jobs)
        optimum = maximise_absorbing(within, family)
        if not optimum.is_separated.any():
            return within, optimum
        rows = np.arange(sample.n)
        sample = sample.take(np.delete(rows, within.of_kept(rows)[optimum.is_separated]))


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
    return basis.from_coefficients(first.whitener @ flat_directions(now.T @ now, _FLAT))
