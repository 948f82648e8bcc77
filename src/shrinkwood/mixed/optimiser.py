"""Minimising a mixed model's deviance: Fisher's scoring to get near, then Newton's method.

Λ is unconstrained, and the deviance depends on it only through ΛΛ'. A variance of zero or a
correlation of one is therefore an ordinary minimum, and a false one is a saddle, which the Hessian
shows. That Hessian comes from differences of the exact gradient.
"""

from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.mixed.cholesky import summed_outer
from shrinkwood.mixed.likelihood import Evaluation, MixedLikelihood

_MOST_SCORINGS, _MOST_HESSIANS, _MOST_SECANTS, _MOST_HALVINGS = 60, 40, 12, 25
# Falls in the deviance.
_NEAR, _CONVERGED, _ACCEPTABLE = 1e-6, 1e-13, 1e-6
_LEAST_SHRINKAGE = 0.04  # the least eigenvalue of I + E in a scoring step
# In the units of a `Chart`: a move that keeps the Hessian, a nil singular value, a nil curvature.
_SAME_HESSIAN, _ZERO, _FLAT = 3e-5, 1e-4, 1e-5
_STARTS = (None, 0.05, 5.0)  # multiples of the identity; None is scoring from it
_FEW_LEVELS = 60
_MOST_NOISE = 1e-4


class Chart:
    """Coordinates about a point, in which a step of 1 changes a standard deviation by about itself.

    A term with Λ = USV' moves by U (S² + s)^½ ΔV', for a lower triangular Δ, where s is the
    sampling variance of a level's effect. Steps in β are whitened to a like curvature.
    """

    def __init__(self, likelihood: MixedLikelihood, point: Evaluation) -> None:
        columns = []
        for k, grouping in enumerate(likelihood.z.groupings):
            moves = []
            for block in grouping.blocks:
                u, singular, vt = np.linalg.svd(point.lambdas[k][block, block])
                u = u * np.hypot(singular, _sampling_error(point, k))
                for a, b in zip(*np.tril_indices(len(u)), strict=True):
                    moves.append(np.zeros_like(point.lambdas[k]))
                    moves[-1][block, block] = np.outer(u[:, a], vt[b])
            columns.append(np.reshape(moves, (len(moves), -1)).T)
        self.of_beta = np.empty((0, 0))
        if len(point.beta_gradient):
            n_levels = likelihood.z.groupings[0].n_levels
            self.of_beta = np.linalg.cholesky(n_levels * point.given_variances().covariance)
        self._likelihood, self.axes = likelihood, block_diag(*columns, self.of_beta)

    def gradient(self, point: Evaluation) -> np.ndarray:
        return np.concatenate([*map(np.ravel, point.gradients), point.beta_gradient]) @ self.axes

    def moved(self, point: Evaluation, step: np.ndarray) -> Evaluation:
        *changes, beta = np.split(self.axes @ step, np.cumsum([f.size for f in point.lambdas]))
        lambdas = [f + df.reshape(f.shape) for f, df in zip(point.lambdas, changes, strict=True)]
        return self._likelihood.evaluate(lambdas, beta if len(beta) else None, point)


def _sampling_error(point: Evaluation, k: int) -> float:
    """That of a typical level's effect, were it fixed, over σ."""
    return float(np.einsum("aal->al", point.factorisation.products[k, k]).mean() ** -0.5)


class Curvature(NamedTuple):
    """The Hessian's `eigenvalues` and `axes` in a chart. `jacobians` has the derivatives of each
    of the `moments`, with the chart's coordinates first."""

    chart: Chart
    eigenvalues: np.ndarray
    axes: np.ndarray
    jacobians: list[np.ndarray]

    def error_axes(self) -> np.ndarray:
        """A (errors, coordinates), with A'A = 2·Hessian⁻¹: the covariance of the estimates."""
        is_curved = self.eigenvalues > _FLAT
        return (self.axes[:, is_curved] * np.sqrt(2 / self.eigenvalues[is_curved])).T


def moments(point: Evaluation) -> list[np.ndarray]:
    """σ², the covariance of a profiled β, and that of each factor's effects."""
    of_beta = np.empty(0) if len(point.beta_gradient) else point.given_variances().covariance
    relative = [np.ones(()), of_beta, *(factor @ factor.T for factor in point.lambdas)]
    return [point.sigma2 * matrix for matrix in relative]


def minimise(likelihood: MixedLikelihood) -> tuple[Evaluation, Curvature]:
    """The lowest minimum found. A gaussian deviance with few levels may have several, so it starts
    thrice; any other starts again only after a failure."""
    is_gaussian, minima = np.isfinite(likelihood.residual_df), []
    tries_all = is_gaussian and likelihood.z.groupings[0].n_levels <= _FEW_LEVELS
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        for scale in _STARTS:
            with suppress(np.linalg.LinAlgError):
                minima.append(_from_start(likelihood, scale))
            if minima and not tries_all:
                break
    if not minima:
        raise ShrinkwoodError(
            "The mixed model did not converge. Look for extreme values, or simplify the random"
            " terms: (x || g) has fewer parameters than (x | g)."
        )
    lowest = min(point.deviance for point, _ in minima)
    point, curvature = next(pair for pair in minima if pair[0].deviance <= lowest + _ACCEPTABLE)
    return with_least_spread(likelihood, point, _ZERO, 0.0), curvature


def _from_start(likelihood: MixedLikelihood, scale: float | None) -> tuple[Evaluation, Curvature]:
    identities = [np.eye(len(grouping.z)) for grouping in likelihood.z.groupings]
    point = likelihood.evaluate([(scale or 1.0) * eye for eye in identities], None, None)
    return _newton(likelihood, point if scale else _scoring(likelihood, point))


def with_least_spread(
    likelihood: MixedLikelihood, point: Evaluation, below: float, instead: float
) -> Evaluation:
    """With the singular values of Λ that are `below` so many sampling errors set to `instead`."""
    lambdas, is_changed = [factor.copy() for factor in point.lambdas], False
    for k, grouping in enumerate(likelihood.z.groupings):
        for block in grouping.blocks:
            u, singular, _ = np.linalg.svd(lambdas[k][block, block])
            if (is_small := singular < below * (error := _sampling_error(point, k))).any():
                lambdas[k][block, block] = u * np.where(is_small, instead * error, singular)
                is_changed = True
    return likelihood.evaluate(lambdas, None, point) if is_changed else point


def exact_fit_error() -> ShrinkwoodError:
    return ShrinkwoodError(
        "The terms and the groups fit the response exactly, so there is no residual variance. If"
        " the response never varies within a group, keep one row for each and use OLS."
    )


def _check_noise(point: Evaluation) -> None:
    if point.noise > _MOST_NOISE:
        raise exact_fit_error()


def _scoring(likelihood: MixedLikelihood, point: Evaluation) -> Evaluation:
    """Steps for as long as they gain much, or converge quickly."""
    last_gain = np.inf
    for _ in range(_MOST_SCORINGS):
        _check_noise(point)
        try:
            lambdas, beta_step, decrement = _scoring_step(likelihood, point)
            if decrement < _NEAR:
                break
            trial = likelihood.evaluate(lambdas, beta_step, point)
        except np.linalg.LinAlgError:
            break
        if not (gain := point.deviance - trial.deviance) > 0:
            break
        point = trial
        if gain < _NEAR or last_gain / 10 < gain < 0.5:
            break
        last_gain = gain
    return point


def _scoring_step(
    likelihood: MixedLikelihood, point: Evaluation
) -> tuple[list[np.ndarray], np.ndarray | None, float]:
    """To ΛΛ' ← Λ(I + E)Λ', which is exact for a balanced factor.

    The gradient in E is half Λ' times that in Λ. With Nₗ = I - (H⁻¹)ₗₗ, the information is about
    Σ tr(NₗENₗE), less the share that σ² takes.
    """
    units, gradients, informations, traces = [], [], [], []
    for k, grouping in enumerate(likelihood.z.groupings):
        eye = np.eye(len(grouping.z))
        is_free = block_diag(*(np.tri(basis.rank) for basis in grouping.bases))
        halves = np.array([np.outer(eye[a], eye[b]) for a, b in np.argwhere(is_free)])
        units.append(unit := halves + halves.swapaxes(1, 2))  # a basis for E: (parameters, q, q)
        shares = eye[:, :, None] - point.factorisation.inverse[k, k]  # Nₗ: (q, q, levels)
        informations.append(np.einsum("iab,bcda,jcd->ij", unit, summed_outer(shares, shares), unit))
        gradients.append(np.tensordot(unit, point.lambdas[k].T @ point.gradients[k] / 2))
        traces.append(np.tensordot(unit, shares.sum(axis=2)))
    gradient, trace = np.concatenate(gradients), np.concatenate(traces)
    information = block_diag(*informations) - np.outer(trace, trace) / likelihood.residual_df
    step = -np.linalg.solve(information, gradient)
    decrement, beta_step, lambdas = abs(step @ gradient), None, []
    parts = np.split(step, np.cumsum([len(unit) for unit in units])[:-1])
    for factor, unit, part in zip(point.lambdas, units, parts, strict=True):
        changes, axes = np.linalg.eigh(np.tensordot(part, unit, 1))
        roots = np.sqrt(np.maximum(1 + changes, _LEAST_SHRINKAGE))
        lambdas.append(factor @ ((axes * roots) @ axes.T * unit.any(axis=0)))
    if len(point.beta_gradient):
        beta_step = -point.given_variances().covariance @ point.beta_gradient / 2
        decrement -= beta_step @ point.beta_gradient
    return lambdas, beta_step, float(decrement)


def _curvature(likelihood: MixedLikelihood, point: Evaluation) -> Curvature:
    chart, length = Chart(likelihood, point), max(1e-6, np.sqrt(10 * point.noise))
    at_point, differences = [chart.gradient(point), *moments(point)], []
    for step in length * np.eye(chart.axes.shape[1]):
        probe = chart.moved(point, step)
        at_probe = [chart.gradient(probe), *moments(probe)]
        differences.append([(b - a) / length for a, b in zip(at_point, at_probe, strict=True)])
    hessian, *jacobians = map(np.array, zip(*differences, strict=True))
    return Curvature(chart, *np.linalg.eigh((hessian + hessian.T) / 2), jacobians)


def _newton(likelihood: MixedLikelihood, point: Evaluation) -> tuple[Evaluation, Curvature]:
    """It ends where the Hessian was last taken, to within what changes it."""
    for _ in range(_MOST_HESSIANS):
        _check_noise(point)
        curvature = _curvature(likelihood, point)
        point, distance, decrement = _secant_steps(likelihood, point, curvature)
        if distance < _SAME_HESSIAN + 100 * point.noise:
            if decrement > _ACCEPTABLE + _rounding(likelihood, point):
                break
            return point, curvature
    raise np.linalg.LinAlgError


def _rounding(likelihood: MixedLikelihood, point: Evaluation) -> float:
    return 10 * point.noise * len(likelihood.z.groupings[0].codes) + 1e-14 * abs(point.deviance)


def _secant_steps(
    likelihood: MixedLikelihood, point: Evaluation, curvature: Curvature
) -> tuple[Evaluation, float, float]:
    """Newton's step, then BFGS's. Gives the last point, the distance to it and its decrement."""
    chart, eigenvalues, axes, _ = curvature
    inverse = (axes / np.maximum(np.abs(eigenvalues), _FLAT)) @ axes.T
    gradient, distance, rounding = chart.gradient(point), 0.0, _rounding(likelihood, point)
    if eigenvalues[0] < -100 * _FLAT:  # leave a saddle, even where the gradient is zero
        escape = -np.copysign(0.5, gradient @ axes[:, 0]) * axes[:, 0] - inverse @ gradient
        if accepted := _line_search(chart, point, escape, point.deviance - rounding):
            return accepted[0], np.inf, np.inf
    for _ in range(_MOST_SECANTS):
        direction = -inverse @ gradient
        decrement = -direction @ gradient
        if decrement < _CONVERGED + rounding * point.noise or distance > 1:
            break
        if not (accepted := _line_search(chart, point, direction, point.deviance + rounding)):
            break
        point, step = accepted
        distance, change = distance + float(np.linalg.norm(step)), chart.gradient(point) - gradient
        gradient = gradient + change
        if step @ change <= 0:
            break
        projector = np.eye(len(step)) - np.outer(step, change) / (step @ change)
        inverse = projector @ inverse @ projector.T + np.outer(step, step) / (step @ change)
    return point, distance, float(gradient @ inverse @ gradient)


def _line_search(
    chart: Chart, point: Evaluation, direction: np.ndarray, ceiling: float
) -> tuple[Evaluation, np.ndarray] | None:
    step = direction / max(1.0, float(np.linalg.norm(direction)) / 0.7)
    for _ in range(_MOST_HALVINGS):
        with suppress(np.linalg.LinAlgError):
            if (trial := chart.moved(point, step)).deviance <= ceiling:
                return trial, step
        step = step / 2
    return None
