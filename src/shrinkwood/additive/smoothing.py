"""Penalties by restricted maximum likelihood, from a block's cross-products alone.

A penalty is the ratio of the noise's variance to that of its coefficients. At REML's optimum, the
coefficients' penalty equals their degrees of freedom times the noise's variance (Wood and Fasiolo,
2017). Fisher scoring reaches that point in fewer steps than their Fellner-Schall update.

For a penalty lam on coefficients b with edf degrees of freedom, and the dispersion φ, the gradient
in log(1/lam) is g = lam·|b|²/φ − edf. With a diagonal bound h on Fisher's information, both of
shape (penalties,), the update is lam ← lam/(1 + g/h), clipped and damped.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from shrinkwood.additive.products import TermBlock
from shrinkwood.additive.terms import MANY_LEVELS
from shrinkwood.language import _

TOLERANCE = 0.02
"""On the REML score, in units of deviance, that any one penalty could still gain."""

_LARGEST_CHANGE = 12.0
_FEW_TERMS = 12
_MOST_EDF_SHARE = 0.6
_LEAST_LAM = dict.fromkeys(["level", "linear", "column", "outlier", "pair"], 1e-2) | {
    "spline": 1e-4
}


class Posterior:
    """The inverse of the penalised cross-products, with an absorbed factor swept out."""

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray, ridge: np.ndarray) -> None:
        width = matrix.shape[1]
        full = matrix[:width].copy()
        self.level_precisions = diagonal + ridge[width:]
        self.level_means = matrix[width:] / self.level_precisions[:, None]
        # The small share of each diagonal keeps exactly collinear columns within round-off.
        raised = ridge[:width] + 1e-12 * full.diagonal()
        if len(diagonal):
            full -= self.level_means.T @ matrix[width:]
        full.flat[:: width + 1] += raised
        factor, failed = lapack.dpotrf(full.T, lower=True, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError(
                _("The penalised cross-products are not positive definite.")
            )
        lower = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        self.covariance = lower + lower.T
        self.covariance.flat[:: width + 1] /= 2
        self.variances = self.covariance.diagonal()
        if len(diagonal):
            shared = np.einsum("ij,ij->i", self.level_means @ self.covariance, self.level_means)
            self.variances = np.concatenate([self.variances, 1 / self.level_precisions + shared])
        self.coefficient_edf = np.maximum(1 - ridge * self.variances, 0)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        dense, levels = vector[: len(self.covariance)], vector[len(self.covariance) :]
        solved = self.covariance @ (dense - levels @ self.level_means)
        return np.concatenate([solved, levels / self.level_precisions - self.level_means @ solved])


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
        self.damping, self.last_move = np.ones(len(penalties)), np.zeros(len(penalties))
        self.was_halved = False
        self.edf, self.dispersion, self.reml_gain = 0.0, 1.0, 0.0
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
        """Take the cross-products under each row's `information`, unless it has barely moved."""
        if self._information is not None:
            change, usual = np.abs(information - self._information), information.mean()
            if change.mean() < 0.02 * usual and (change < 0.5 * information + 0.02 * usual).all():
                return
        self.matrix, self.diagonal = self.block.cross_products(information)
        self._information, self._posterior = information, None

    @property
    def posterior(self) -> Posterior:
        if self._posterior is None:
            self._posterior = Posterior(self.matrix, self.diagonal, self.ridge())
        return self._posterior

    def ridge(self, lams: np.ndarray | None = None) -> np.ndarray:
        """Each coefficient's penalty; the intercept has none."""
        lams = self.lams if lams is None else lams
        return np.concatenate([[0], lams]).repeat(self.sizes)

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
            dispersion = max(pearson, 1e-4 * dispersion_state.pearson) / max(
                dispersion_state.n_free - self.edf, 0.5
            )
            self.dispersion = min(max(dispersion, dispersion_state.least), dispersion_state.most)
            if not (remaining and len(self.lams)):
                break
            improved = self._scoring_step(ridge, self.coefficients + step, dispersion_state.n_free)
            if self.reml_gain < TOLERANCE:
                break
            self.lams, self._posterior = improved, None
        return step

    def _scoring_step(
        self, ridge: np.ndarray, coefficients: np.ndarray, n_free: float
    ) -> np.ndarray:
        """One scoring step on the variances. `reml_gain` is the most that it would gain on any."""
        coefficient_edf = self._by_penalty(self.posterior.coefficient_edf)
        gradient = self._by_penalty(ridge * coefficients**2) / self.dispersion - coefficient_edf
        curvature = self._curvature(ridge)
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
        ratio = np.clip(1 + change, 1 / _LARGEST_CHANGE, most)
        improved = np.clip(self.lams / ratio**self.damping, self.least, self.most)
        improved = np.where(self.is_learned, improved, self.lams)
        move = self.lams / improved - 1
        self.reml_gain = float(max(np.abs(gradient * move).max(), pooled_gain))
        has_overshot = move * self.last_move < 0
        self.damping = np.where(has_overshot, self.damping / 2, np.minimum(self.damping * 1.2, 1))
        self.last_move = move
        return improved

    def _curvature(self, ridge: np.ndarray) -> np.ndarray:
        """A diagonal bound on Fisher's information, so that rival terms do not overshoot."""
        width, posterior = self.block.n_full, self.posterior
        starts = self.starts[self.starts < width]
        squares = posterior.covariance**2
        squares *= ridge[:width]
        squares.flat[:: width + 1] = 0
        sums = np.add.reduceat(np.add.reduceat(squares, starts, axis=1), starts)[1:, 1:]
        diagonal = self._by_penalty(posterior.coefficient_edf**2) + 1e-30
        count = len(sums)
        sums *= self.lams[:count, None]
        sums.flat[:: count + 1] += diagonal[:count]
        roots = np.sqrt(sums.diagonal())
        diagonal[:count] = np.maximum(
            roots * (sums @ (self.is_learned[:count] / roots)), diagonal[:count]
        )
        return diagonal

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
        posterior = Posterior(self.matrix, self.diagonal, self.ridge(lams))
        return posterior, posterior.solve(self.ridge(self.lams - lams) * self.coefficients)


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
