"""Two-stage least squares and its tests, all from the QR factor of columns and instruments."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.inference.anderson_rubin import AndersonRubin, is_weak
from shrinkwood.inference.clustered import ClusterRobust
from shrinkwood.inference.scores import CovarianceEstimator
from shrinkwood.inference.wald import Wald, chi_squared
from shrinkwood.linear.basis import Solution, solve
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.fixed_effects.scores import Regressors
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.linear.identification import identified
from shrinkwood.numerics.qr import QRFactor, upper_of

_NO_ANGLE = 1e-7


class Diagnostics(NamedTuple):
    first_stage: pd.DataFrame
    statistics: dict[str, float]
    anderson_rubin: AndersonRubin | None


class TwoStages:
    """`solution` and `qr` are those of the second stage, whose coordinates are `fitted`.

    β minimises ‖P(y - Xβ)‖², where P projects on the exogenous columns and the instruments, so
    β = (X'PX)⁻¹X'Py. `first`, columns by coordinates, spans the exogenous columns and then, in its
    last `n_excluded`, the instruments.
    """

    def __init__(self, within: Within) -> None:
        self.within, design, qr = within, within.design, within.qr
        intercept, is_instrumented = within.has_intercept, np.asarray(design.is_instrumented)
        outer = identified(within.design_qr, design, intercept, ~is_instrumented).basis
        exogenous = np.flatnonzero(outer.kept[1:])

        def after_exogenous(others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            positions = np.append(exogenous, others)
            basis = solve(qr.of_columns(positions), intercept).basis
            return others[basis.kept[1 + len(exogenous) :]], within.multiples(basis, positions)

        self.endogenous, self.plain = after_exogenous(np.flatnonzero(is_instrumented))
        excluded, self.first = after_exogenous(np.arange(within.width, len(within.columns) - 1))
        self.n_excluded, self.names = len(excluded), [design.names[j] for j in self.endogenous]
        self._check_order()

        self._span, upper = qr.upper @ self.first, qr.upper.copy()
        for column in self.endogenous:
            regressor = qr.upper @ within.raw(column)
            upper[:, 1 + column] += self._span @ (regressor @ self._span) - regressor
        self.qr = QRFactor(qr.centre, upper_of(upper), qr.rounding).of_columns(
            np.arange(within.width)
        )
        kept = np.isin(np.arange(within.width), [*exogenous, *self.endogenous])
        self.solution: Solution = solve(self.qr, intercept, kept)
        cosines = np.linalg.svdvals(self._span.T @ qr.upper @ self.plain)
        if self.solution.basis.rank < self.plain.shape[1] or cosines.min() < _NO_ANGLE:
            raise ShrinkwoodError(
                "The instruments do not move {names} in as many separate ways as there are terms,"
                " so the coefficients are not identified. Add an instrument.",
                names=listed(self.names),
            )
        multiples = within.multiples(self.solution.basis)
        self.fitted = self.first @ (self._span.T @ qr.upper @ multiples)
        self.residual = within.raw(-1) - multiples @ self.solution.effects

    def _check_order(self) -> None:
        design = self.within.design
        if not len(self.endogenous):
            names = np.array(design.names)[np.asarray(design.is_instrumented)].tolist()
            raise ShrinkwoodError(
                "The fixed effects or the other columns determine {names}, so nothing is left to"
                " instrument. Leave out the instruments, or what determines it.",
                names=listed(names),
            )
        if self.n_excluded < len(self.endogenous):
            raise ShrinkwoodError(
                "Each instrumented column needs an instrument, but there are {count} such columns"
                " ({names}) and {n_excluded} usable instruments. An instrument does not count if"
                " the fixed effects or the other columns determine it.",
                count=len(self.endogenous),
                names=listed(self.names),
                n_excluded=self.n_excluded,
            )

    def diagnostics(self, estimator: CovarianceEstimator) -> Diagnostics:
        """Every test rests on the fit's covariance `estimator`."""
        first = partial(self._regressors(self.first).regress, estimator=estimator)
        table = pd.DataFrame(
            [self._strength(first, column) for column in self.endogenous],
            pd.Index(self.names, name="term"),
        )
        statistics = {
            "first_stage_f": float(np.min(table["f"].to_numpy())),
            **self._overidentification(estimator),
            **self._endogeneity(estimator),
        }
        needs_test = len(self.endogenous) == 1 and table["is_weak"].any()
        return Diagnostics(table, statistics, self._anderson_rubin(first) if needs_test else None)

    def _regressors(self, multiples: np.ndarray) -> Regressors:
        return Regressors(self.within, multiples, self.within.weights)

    def _excluded(self, multiples: np.ndarray) -> np.ndarray:
        """The coordinates along the instruments, once the exogenous columns are allowed for."""
        return self._span[:, -self.n_excluded :].T @ self.within.qr.upper @ multiples

    def _strength(self, first: Callable[[np.ndarray], LinearFit], column: int) -> dict[str, float]:
        target, count = self.within.raw(column), self.n_excluded
        chi2, p_value = _test_of_last(first(target), count)
        row = {"f": chi2 / count, "df": count, "p_value": p_value}
        if len(self.endogenous) > 1:
            # Sanderson and Windmeijer (2016): the same, for what the other terms leave of this one.
            others = np.column_stack([self.within.raw(j) for j in self.endogenous if j != column])
            slopes = np.linalg.lstsq(self._excluded(others), self._excluded(target))[0]
            chi2 = _test_of_last(first(target - others @ slopes), count).chi2
            count -= len(self.endogenous) - 1
            row["conditional_f"] = chi2 / count
        return row | {"is_weak": is_weak(chi2 / count, count)}

    def _overidentification(self, estimator: CovarianceEstimator) -> dict[str, float]:
        """Sargan's test or, under robust errors, Hansen's J."""
        within, df = self.within, self.n_excluded - len(self.endogenous)
        if not df:
            return {}
        spare = linalg.null_space((within.qr.upper @ self.fitted).T @ self._span)
        residual, rank = within.qr.upper @ self.residual, self.first.shape[1]
        scores = self._regressors(self.first).of_residual(np.zeros(rank), self.residual)[1]
        covariance, n_counted = estimator(scores), within.n_absorbed
        meat = spare.T @ covariance.matrix @ spare / covariance.factor
        if covariance.is_classical:
            meat = np.eye(df) * (residual @ residual) / within.n
        elif isinstance(estimator, ClusterRobust):
            n_counted = scores.rank_across(scores.cells(estimator.labeller)) - rank
        # Effects shrink the residuals: uncorrected, two periods would double the statistic.
        shrinkage = 1 - max(n_counted - 1, 0) / within.n
        chi2 = chi_squared(residual @ self._span @ spare, meat) * shrinkage
        p_value = float(special.chdtrc(df, chi2))
        return {"overid_chi2": chi2, "overid_df": df, "overid_p_value": p_value}

    def _endogeneity(self, estimator: CovarianceEstimator) -> dict[str, float]:
        """Wu and Hausman's test: whether the first stage's fit adds to plain least squares."""
        upper = self.within.qr.upper
        added = self.fitted - self.plain @ ((upper @ self.plain).T @ (upper @ self.fitted))
        _, sines, axes = np.linalg.svd(upper @ added, full_matrices=False)
        count = int(np.sum(sines[: len(self.endogenous)] > _NO_ANGLE))
        if not count:
            return {}
        both = np.hstack([self.plain, added @ axes[:count].T / sines[:count]])
        chi2, p = _test_of_last(
            self._regressors(both).regress(self.within.raw(-1), estimator), count
        )
        return {"endogeneity_f": chi2 / count, "endogeneity_df": count, "endogeneity_p_value": p}

    def _anderson_rubin(self, first: Callable[[np.ndarray], LinearFit]) -> AndersonRubin:
        within, column = self.within, self.endogenous[0]
        regressor = within.qr.upper @ within.raw(column)
        partial_length = abs(regressor @ within.qr.upper @ self.plain[:, -1])
        scale = float(np.linalg.norm(within.qr.upper @ self.residual) / partial_length) or 1.0
        start, slope = self.residual, -scale * within.raw(column)
        contrasts = np.eye(self.first.shape[1])[-self.n_excluded :]
        forms = [
            first(target).covariance.test_covariances(contrasts)
            for target in (start, slope, start + slope)
        ]
        constant, square, both = (np.array([form[0] for form in by_way]) for by_way in forms)
        return AndersonRubin(
            float(self.solution.coefficients()[1 + column]),
            scale,
            np.array([self._excluded(start), self._excluded(slope)]),
            np.stack([constant, both - constant - square, square], axis=1),
            np.array([df for _matrix, df in forms[0]], float),
        )


def _test_of_last(fit: LinearFit, count: int) -> Wald:
    identity = np.eye(fit.basis.rank)
    return fit.wald(identity[:, :-count], identity)
