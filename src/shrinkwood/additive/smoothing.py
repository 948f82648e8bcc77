"""Penalties by restricted maximum likelihood, from a block's cross-products alone.

A penalty is the ratio of the noise's variance to that of its coefficients. At REML's optimum, the
coefficients' penalty equals their degrees of freedom times the noise's variance (Wood and Fasiolo,
2017). Fisher scoring reaches that point in fewer steps than their Fellner-Schall update.

For a penalty lam on coefficients b with edf degrees of freedom, and the dispersion φ, the gradient
in log(1/lam) is g = lam·|b|²/φ − edf. With a diagonal bound h on Fisher's information, both of
shape (penalties,), the update is lam ← lam/(1 + g/h)^t, clipped. Each step length t grows while
its penalty keeps its direction, and is halved when it turns. Where rows come in groups, φ is
multiplied by each penalty's design effect.
"""

from copy import copy
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from shrinkwood.additive.grouped import Grouping
from shrinkwood.additive.products import TermBlock
from shrinkwood.additive.terms import MANY_LEVELS
from shrinkwood.language import _
from shrinkwood.numerics.products import gram

TOLERANCE = 0.1
"""On the REML score, in units of deviance, that any one penalty could still gain."""

_LARGEST_CHANGE = 12.0
_LONGEST_STEP = 3.0
_STALE = 0.1  # the share by which a row's information may move before the Hessian follows
_FEW_TERMS = 12
_MOST_EDF_SHARE = 0.6
_LEAST_LAM = dict.fromkeys(["level", "linear", "column", "outlier", "pair"], 1e-2) | {
    "spline": 1e-4
}


class Posterior:
    """The inverse of the penalised cross-products, with an absorbed factor swept out.

    That inverse is R'R, where the lower triangle R inverts their Cholesky factor.
    """

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray, ridge: np.ndarray) -> None:
        width = matrix.shape[1]
        full, self._by_level = matrix[:width].copy(), matrix[width:]
        self.level_precisions = diagonal + ridge[width:]
        # The small share of each diagonal keeps exactly collinear columns within round-off.
        full.flat[:: width + 1] += ridge[:width] + 1e-12 * full.diagonal()
        if len(diagonal):
            scaled = self._by_level / np.sqrt(self.level_precisions)[:, None]
            full -= gram(scaled)
        factor, failed = lapack.dpotrf(full.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError(
                _("The penalised cross-products are not positive definite.")
            )
        self._root = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        self.variances = np.einsum("ij,ij->j", self._root, self._root)
        if len(diagonal):
            of_levels = (1 + self.quadratic_forms(scaled)) / self.level_precisions
            self.variances = np.concatenate([self.variances, of_levels])
        self.coefficient_edf = np.maximum(1 - ridge * self.variances, 0)

    @property
    def level_means(self) -> np.ndarray:
        return np.asarray(self._by_level / self.level_precisions[:, None])

    def upper_covariance(self) -> np.ndarray:
        """With zeros below the diagonal."""
        return np.asarray(lapack.dlauum(self._root, lower=True)[0].T)

    def covariance(self, span: slice = slice(None)) -> np.ndarray:
        return gram(self._root[span.start :, span])

    def quadratic_forms(self, rows: np.ndarray) -> np.ndarray:
        """x'R'Rx for each x of `rows`, which are overwritten."""
        whitened = blas.dtrmm(1.0, self._root, rows.T, lower=True, overwrite_b=True)
        return np.asarray(np.einsum("ij,ij->j", whitened, whitened))

    def solve(self, vector: np.ndarray) -> np.ndarray:
        width, precisions = len(self._root), self.level_precisions
        levels = vector[width:] / precisions
        solved = self._root @ (vector[:width] - levels @ self._by_level) @ self._root
        return np.concatenate([solved, levels - self._by_level @ solved / precisions])


class DispersionState(NamedTuple):
    """Pearson's statistic at the current coefficients, and the bounds of the dispersion.

    `n_free` is the number of rows less the degrees of freedom of other blocks.
    """

    pearson: float
    n_free: float
    least: float
    most: float


class Equation:
    """A block's coefficients and penalties, for the response or for one of its classes.

    `information` is the total of `n_rows`. With `can_diverge`, no penalty falls so low that
    separated classes or zero counts would run to infinity.
    """

    def __init__(
        self, block: TermBlock, information: float, n_rows: float, can_diverge: bool
    ) -> None:
        self.block, self.coefficients = block, np.zeros(block.size)
        penalties = [penalty for term in block.terms for penalty in term.penalties]
        self.kinds = np.array([penalty.kind for penalty in penalties], str)
        self.sizes = np.array([1, *(penalty.size for penalty in penalties)])
        self.starts = np.cumsum(self.sizes) - self.sizes
        self.is_learned = np.array([penalty.is_learned for penalty in penalties], bool)
        least_lams = np.array([_LEAST_LAM[penalty.kind] for penalty in penalties])
        self.least = least_lams * (1 if can_diverge else 1e-7 * information)
        self.most = np.maximum(1e4 * information, self.least)
        # At first the terms together vary less than the noise, however many they are.
        in_rows = max(min(0.02 * n_rows, 30), 2 * len(penalties) - n_rows / 4)
        first = max(information * in_rows / n_rows, 10.0 * can_diverge)
        self.lams = np.where(self.is_learned, first, self.least)
        self.pools = _pools(self.kinds, self.is_learned, n_rows)
        self.step_lengths, self.last_move = np.ones(len(penalties)), np.zeros(len(penalties))
        self.design_effects, self._penalty_edf = np.ones(len(penalties)), np.zeros(len(penalties))
        self.was_halved = False
        self.edf, self.dispersion, self.reml_gain = 0.0, 1.0, 0.0
        self.matrix, self.diagonal, self.expected_pearson = np.empty((0, 0)), np.empty(0), np.inf
        self._information: np.ndarray | None = None
        self._posterior: Posterior | None = None

    def resume(self, earlier: "Equation") -> None:
        """Start from the coefficients and penalties of a block with only some of these terms."""
        self.coefficients[0], lams = earlier.coefficients[0], earlier.ridge()
        ridge = self.ridge()
        for term, span in earlier.block.spans.items():
            self.coefficients[self.block.spans[term]] = earlier.coefficients[span]
            ridge[self.block.spans[term]] = lams[span]
        self.lams = ridge[self.starts[1:]]

    def update_cross_products(self, information: np.ndarray) -> None:
        """Take the cross-products under each row's `information`, where that has moved."""
        if self._information is not None:
            change, negligible = information - self._information, 0.02 * information.mean()
            excess = np.abs(change) - negligible
            moved = np.flatnonzero(excess > _STALE * information)
            if not len(moved) or (excess.mean() < 0 and (excess < information / 2).all()):
                return
            if len(moved) < 0.7 * len(change):
                matrix, diagonal = self.block.cross_products(change[moved], moved)
                self.matrix, self.diagonal = self.matrix + matrix, self.diagonal + diagonal
                self._information[moved], self._posterior = information[moved], None
                return
        self.matrix, self.diagonal = self.block.cross_products(information)
        self._information, self._posterior = information, None

    def allow_for_groups(self, grouping: Grouping, scores: np.ndarray) -> bool:
        """Update the design effects from the rows' `scores`, and say whether they had settled."""
        before = self.design_effects
        self.design_effects = grouping.design_effects(self.block.terms, self._penalty_edf, scores)
        return np.allclose(self.design_effects, before, rtol=0.1)

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            self._posterior = Posterior(self.matrix, self.diagonal, self.ridge())
        return self._posterior

    def ridge(self) -> np.ndarray:
        return self.by_coefficient(self.lams)

    def by_coefficient(self, by_penalty: np.ndarray) -> np.ndarray:
        """The intercept has no penalty, and gets 0."""
        return np.concatenate([[0], by_penalty]).repeat(self.sizes)

    def _by_penalty(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)[1:]

    def _times(self, vector: np.ndarray) -> np.ndarray:
        width = self.block.n_full
        levels = self.matrix[width:] @ vector[:width] + self.diagonal * vector[width:]
        return np.concatenate([vector @ self.matrix, levels])

    def newton_step(
        self, gradient: np.ndarray, dispersion_state: DispersionState, rounds: int
    ) -> np.ndarray:
        """Improve the penalties on the quadratic model, and give the step to its optimum."""
        for remaining in range(rounds, -1, -1):
            ridge = self.ridge()
            step = self.posterior.solve(gradient - ridge * self.coefficients)
            self.edf = self.posterior.coefficient_edf.sum()
            pearson = dispersion_state.pearson + step @ (self._times(step) - 2 * gradient)
            self.expected_pearson = max(pearson, 1e-4 * dispersion_state.pearson)
            dispersion = self.expected_pearson / max(dispersion_state.n_free - self.edf, 0.5)
            self.dispersion = min(max(dispersion, dispersion_state.least), dispersion_state.most)
            if not (remaining and len(self.lams)):
                break
            self._scoring_step(ridge, self.coefficients + step, dispersion_state.n_free)
            if self.reml_gain < TOLERANCE:
                break
        return step

    def _scoring_step(self, ridge: np.ndarray, coefficients: np.ndarray, n_free: float) -> None:
        """Take a step on the variances, unless `reml_gain`, its most on any, is negligible."""
        self._penalty_edf = self._by_penalty(self.posterior.coefficient_edf)
        noise = self.dispersion * self.design_effects
        gradient = self._by_penalty(ridge * coefficients**2) / noise - self._penalty_edf
        curvature = self._curvature()
        change, pooled_gain = gradient / curvature, 0.0
        for members, weight in self.pools:
            # The pool moves freely as a whole; only its members' differences are held back.
            logs = np.log(self.lams[members])
            deviation = np.tanh((logs - logs.mean()) / 2)
            common = np.clip(gradient[members].sum() / curvature[members].sum(), -0.8, 4)
            pooled_gain = max(pooled_gain, common * gradient[members].sum())
            gradient[members] += (
                weight * (deviation - deviation.mean()) - common * curvature[members]
            )
            change[members] = (1 + common) * (
                1 + gradient[members] / (curvature[members] + weight)
            ) - 1
        most = _LARGEST_CHANGE
        if self.edf > _MOST_EDF_SHARE * n_free and self.block.n_full > n_free:
            most, pooled_gain = 1.0, 0.0  # it would run through every row, and find no noise
        move = np.log(np.clip(1 + change, 1 / _LARGEST_CHANGE, most)) * self.is_learned
        turn, lengths = move * self.last_move, self.step_lengths
        lengths = np.where(turn < 0, np.minimum(lengths / 2, 1), lengths * (1 + (turn > 0) / 2))
        lengths = np.minimum(lengths, _LONGEST_STEP)
        ratio = np.clip(np.exp(lengths * move), 1 / _LARGEST_CHANGE, most)
        improved = np.clip(self.lams / ratio, self.least, self.most)
        gains = gradient * ((self.lams / improved) ** np.minimum(1 / lengths, 1) - 1)
        self.reml_gain = float(max(np.abs(gains).max(), pooled_gain))
        if self.reml_gain >= TOLERANCE:
            self.lams, self._posterior = improved, None
            self.step_lengths, self.last_move = lengths, move

    def _curvature(self) -> np.ndarray:
        """A diagonal bound on Fisher's information, so that rival terms do not overshoot."""
        width, posterior = self.block.n_full, self.posterior
        starts = self.starts[self.starts < width]
        squares = posterior.upper_covariance()
        squares *= squares
        squares.flat[:: width + 1] = 0
        sums = np.add.reduceat(np.add.reduceat(squares, starts, axis=1), starts)[1:, 1:]
        diagonal = self._by_penalty(posterior.coefficient_edf**2) + 1e-30
        count = len(sums)
        sums = (sums + sums.T) * self.lams[:count] * self.lams[:count, None]
        sums.flat[:: count + 1] += diagonal[:count]
        roots = np.sqrt(sums.diagonal())
        diagonal[:count] = np.maximum(
            roots * (sums @ (self.is_learned[:count] / roots)), diagonal[:count]
        )
        return diagonal

    def step_without(self, rows: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Newton's step to a fit that lacks these `rows`, from the `scores` of all.

        Its penalties are chosen again: among few groups, each one sways them.
        """
        assert self._information is not None
        matrix, diagonal = self.block.cross_products(self._information[rows], rows)
        rest, scores = copy(self), scores.copy()
        rest.matrix, rest.diagonal = self.matrix - matrix, self.diagonal - diagonal
        rest._posterior, rest.step_lengths, scores[rows] = None, np.ones(len(self.lams)), 0
        fixed = DispersionState(0.0, len(scores) - len(rows), self.dispersion, self.dispersion)
        return rest.newton_step(self.block.products(scores), fixed, rounds=2)

    def undersmoothed_posterior(
        self, *, frees_levels: bool = False
    ) -> tuple[Posterior, np.ndarray]:
        """For bands: under penalties that leave every part some edf, and how far the
        coefficients would then move, which stands for their bias.

        A term that was shrunk to a line or to nothing would otherwise claim that for certain.
        A curve's penalty is at least halved, since it is itself an estimate. With
        `frees_levels`, a term of few levels or columns is left as free as a line.
        """
        information = np.concatenate([self.matrix.diagonal(), self.diagonal])
        usual = self._by_penalty(information) / self.sizes[1:]
        is_spline = self.kinds == "spline"
        is_free = (self.kinds == "linear") | (frees_levels & (self.sizes[1:] < MANY_LEVELS))
        weak = usual * np.where(is_spline, self.sizes[1:] / 32, np.where(is_free, 0.05, 1))
        lams = np.maximum(np.minimum(self.lams / (1 + is_spline), weak), self.least)
        posterior = Posterior(self.matrix, self.diagonal, self.by_coefficient(lams))
        return posterior, posterior.solve(self.by_coefficient(self.lams - lams) * self.coefficients)


def _pools(
    kinds: np.ndarray, is_learned: np.ndarray, n_rows: float
) -> list[tuple[np.ndarray, float]]:
    """Sets of penalties that are drawn towards their geometric mean, and by how many df.

    Among many terms and few rows, some fit by chance, and separate variances would trust them.
    """
    pools = []
    for alike in ((kinds == "linear") | (kinds == "level"), kinds == "spline"):
        members = np.flatnonzero(alike & is_learned)
        if (excess := (len(members) - _FEW_TERMS) / n_rows) > 0:
            pools.append((members, min(2, 100 * excess) + 4 * excess))
    return pools
