"""Penalised Newton steps on the rows (P-IRLS), alternating with the search for smoothness.

For a block's basis X (rows, size) and its diagonal penalty S, it minimises deviance(Xb) + b'Sb.
With the rows' scores u and information W (rows,), the update is

    b ← b + (X'WX + S)⁻¹ (X'u − Sb),

halved until the objective falls. `smoothing` chooses S on the same quadratic model.
"""

import numpy as np

from shrinkwood.additive.grouped import Grouping
from shrinkwood.additive.products import TermBlock
from shrinkwood.additive.smoothing import TOLERANCE, DispersionState, Equation
from shrinkwood.additive.terms import Term
from shrinkwood.families import Family
from shrinkwood.runtime.parallel.threads import raise_if_stopped

_MOST_SWEEPS = 40


class AdditiveFit:
    """`equations[k][b]` holds block b for class k; other families have a single k.

    Every class has an equation, so that the penalties favour none. They are updated in turn.
    """

    def __init__(
        self,
        blocks: list[TermBlock],
        family: Family,
        y: np.ndarray,
        weights: np.ndarray,
        offset: np.ndarray | None,
        n_rows: float,
        grouping: Grouping | None,
    ) -> None:
        self.family, self.y, self.weights, self.n_rows = family, y, weights, n_rows
        self.grouping = grouping
        intercepts = self._intercepts(offset)
        self.eta = np.repeat(intercepts[:, None], len(y), axis=1)
        if offset is not None:
            self.eta += offset
        self.can_diverge = bool(family.at_boundary(y).any())
        self.equations = []
        for k, intercept in enumerate(intercepts):
            information = float(self.derivatives(k)[1].sum())
            self.equations.append(
                [Equation(b, information, n_rows, self.can_diverge) for b in blocks]
            )
            self.equations[k][0].coefficients[0] = intercept
        self.deviance = self._deviance()
        self.least_dispersion = 1e-16 * self.deviance / n_rows + 1e-290
        self._converge()

    def add(self, terms: list[Term]) -> None:
        """Fit on, with more terms in the first block."""
        block = self.equations[0][0].block.extended(terms)
        for k, equations in enumerate(self.equations):
            information = float(self.derivatives(k)[1].sum())
            earlier, equations[0] = (
                equations[0],
                Equation(block, information, self.n_rows, self.can_diverge),
            )
            equations[0].resume(earlier)
        self._converge(first=1)

    def _converge(self, first: int = 0) -> None:
        self.sweeps = first
        while self.sweeps < _MOST_SWEEPS and not self._sweep():
            raise_if_stopped()

    @property
    def linear_predictor(self) -> np.ndarray:
        return self.eta.T if self.family.per_class else self.eta[0]

    @property
    def dispersion(self) -> float:
        return self.equations[0][0].dispersion

    def _intercepts(self, offset: np.ndarray | None) -> np.ndarray:
        family, y, weights = self.family, self.y, self.weights
        if family.per_class:
            return np.log(np.bincount(y, weights) / weights.sum())
        mean = np.average(y, weights=weights)
        if family.link.is_positive:  # a fold may hold nothing but zeros
            mean = mean or 0.1 / weights.sum()
        shift = 0 if offset is None else np.average(offset, weights=weights)
        return family.link.function(np.array([mean])) - shift

    def _total(self, by_row: np.ndarray) -> float:
        return float(self.weights @ by_row)

    def _deviance(self) -> float:
        with np.errstate(all="ignore"):
            return self._total(self.family.deviance(self.y, self.linear_predictor))

    def derivatives(self, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Each row's weighted score and information, in equation k."""
        score, information = self.family.score_and_information(self.y, self.linear_predictor)
        if self.family.per_class:
            score, information = score[:, k], information[:, k]
        if self.can_diverge:
            # A row that is confidently wrong has next to no curvature, and so a huge step.
            largest_residual = max(20, 2 * self.n_rows / max(self._total(information), 1e-12))
            information = np.maximum(information, np.abs(score) / largest_residual + 1e-12)
        return self.weights * score, self.weights * information

    def _dispersion_state(self, equation: Equation, k: int) -> DispersionState:
        """Overdispersed counts are smoothed as under a quasi-likelihood."""
        family = self.family
        if not (family.estimates_dispersion or family.nominal_rows):
            return DispersionState(0.0, self.n_rows, 1.0, 1.0)
        pearson = self._total(family.pearson(self.y, self.linear_predictor))
        others = sum(other.edf - 1 for other in self.equations[k] if other is not equation)
        least = self.least_dispersion if family.estimates_dispersion else 1.0
        return DispersionState(pearson, self.n_rows - others, least, np.inf)

    def _sweep(self) -> bool:
        """Update every equation once, and say whether they had all converged."""
        decrease = reml_gain = 0.0
        for k, equations in enumerate(self.equations):
            for equation in equations:
                score, information = self.derivatives(k)
                equation.update_cross_products(information)
                if self.grouping and not equation.allow_for_groups(self.grouping, score):
                    reml_gain = np.inf
                rounds = self._rounds(equation)
                gradient = equation.block.products(score)
                step = equation.newton_step(gradient, self._dispersion_state(equation, k), rounds)
                decrease += self._take_step(equation, k, step) / equation.dispersion
                reml_gain = max(reml_gain, equation.reml_gain if rounds else np.inf)
        if self.family.is_least_squares and len(equations) == 1:
            # The quadratic model is the loss itself, so only its error is left to gain.
            decrease = abs(self.deviance - equation.expected_pearson) / equation.dispersion
        if self.family.per_class:
            self._recentre()
        before, eta = self.family, self.linear_predictor
        self.family = before.refitted(lambda by_row: self._total(by_row(self.y, eta)))
        if self.family != before:
            self.deviance = self._deviance()
        self.sweeps += 1
        return decrease < TOLERANCE and reml_gain < 5 * TOLERANCE

    def _rounds(self, equation: Equation) -> int:
        """How many times to improve the penalties before the rows are read again."""
        if self.sweeps >= _MOST_SWEEPS - 3:
            return 0  # the coefficients catch up with the last penalties
        if self.family.is_least_squares:
            return 12
        if not self.sweeps or equation.was_halved:
            return 0  # the quadratic model is not to be trusted yet
        return 3 if len(self.y) > 100 * equation.block.n_full else 2

    def _take_step(self, equation: Equation, k: int, step: np.ndarray) -> float:
        """Take the step, halved until the penalised deviance falls. Gives that fall."""
        ridge, start, move = equation.ridge()[1:], self.eta[k].copy(), equation.block.effect(step)
        before = self.deviance + ridge @ equation.coefficients[1:] ** 2
        for step_length in 0.5 ** np.arange(12):
            self.eta[k] = start + step_length * move
            coefficients, deviance = equation.coefficients + step_length * step, self._deviance()
            decrease = before - deviance - ridge @ coefficients[1:] ** 2
            if decrease >= -1e-12 * abs(before):
                equation.coefficients, self.deviance = coefficients, deviance
                equation.was_halved = bool(
                    step_length < 1 and decrease > TOLERANCE * equation.dispersion
                )
                return float(decrease)
        self.eta[k] = start
        return 0.0

    def _recentre(self) -> None:
        """A shift of all classes changes no probability: take the one that costs least."""
        for equations in zip(*self.equations, strict=True):
            ridges = np.array([equation.ridge() for equation in equations])
            coefficients = np.array([equation.coefficients for equation in equations])
            ridges[:, 0] = 1
            shift = np.average(coefficients, axis=0, weights=ridges)
            for equation in equations:
                equation.coefficients = equation.coefficients - shift
