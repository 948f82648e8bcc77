"""Tests that no member of a set of terms matters, in one plain fit."""

from functools import cache, cached_property

import numpy as np
from scipy import linalg, special

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.inference.covariance import Covariance
from shrinkwood.linear.basis import aliased_sets, null_relations, solve
from shrinkwood.linear.glm import GLM
from shrinkwood.linear.ols import OLS
from shrinkwood.linear.regression import Regression
from shrinkwood.numerics.qr import QRFactor, upper_of

_DECISIVE = 1e-4  # a p-value that no sharper test need lower


class SetTests:
    """A plain fit of the `terms` to rows that had no part in choosing them.

    `is_left_out` marks, for each of them, its close correlates that are not among them. It is None
    where nothing was selected. No combining of splits then leaves a margin for unequal variances,
    so least squares must reject with classical and with robust errors alike.
    """

    def __init__(
        self, rows: Sample, family: Family, terms: np.ndarray, is_left_out: np.ndarray | None = None
    ) -> None:
        self._rows, self._family, self._terms = rows, family, terms
        self._is_left_out = np.zeros((len(terms), 1), bool) if is_left_out is None else is_left_out
        is_fitted = np.isin(rows.design.term_of, terms)
        self._columns, self._term_of = rows.dense()[:, is_fitted], rows.design.term_of[is_fitted]
        is_guarded = is_left_out is None and family.is_least_squares
        self._model = self._fit(self._columns, "hc1" if is_guarded else None)
        fit, qr = self._model.estimate_, self._model.qr_
        self._covariances = [fit.covariance]
        if is_guarded:
            df = rows.n - fit.basis.rank
            self._covariances.append(Covariance(matrix=fit.dispersion * fit.bread, df=df))
        # In units of each column's length, so that a rank can be read from them.
        self._lengths = np.maximum(qr.centred_lengths()[1:-1], np.finfo(float).tiny)
        relations = null_relations(qr, fit.basis) * aliased_sets(qr, fit.basis).T
        self._relations = relations[1:] * self._lengths[:, None]
        self._joint_p_value = cache(self._test)

    def p_value(self, is_member: np.ndarray) -> float:
        """That none of the marked terms matters, times the inverse of their share of the test."""
        speaks = is_member[self._terms] & ~(self._is_left_out & ~is_member).any(axis=1)
        if not speaks.any():
            return 1.0
        p_value = self._joint_p_value(tuple(self._terms[speaks]))
        return float(np.fmin(1.0, p_value * len(self._terms) / speaks.sum()))

    def _fit(self, columns: np.ndarray, se: str | None = None) -> Regression:
        rows, family = self._rows, self._family
        settings = {"weights": rows.roles.weights, "cluster": rows.groups, "se": se, "n_jobs": 1}
        model = OLS(**settings) if family.is_least_squares else GLM(family=family.name, **settings)
        return model.protocol.fit_sample(model.protocol.read_training(columns, rows.y))

    def _test(self, terms: tuple[int, ...]) -> float:
        is_tested = np.isin(self._term_of, terms)
        if not len(contrasts := self._contrasts(is_tested)):
            return 1.0
        if self._model.separated_:
            return self._test_under_separation(is_tested, len(contrasts))
        values = contrasts @ self._model.estimate_.theta.ravel()
        tests = (covariance.joint_test(contrasts, values) for covariance in self._covariances)
        return float(np.fmax.reduce([test.p_value for test in tests]))

    def _contrasts(self, is_tested: np.ndarray) -> np.ndarray:
        """What the tested columns add to the others, which is nothing for an exact copy of one."""
        slopes = self._model.estimate_.basis.whitener[1:][is_tested]
        relations = self._relations[is_tested]
        relations = relations[:, relations.any(axis=0)]
        if not relations.size:
            return slopes
        estimable = linalg.null_space((relations / np.abs(relations).max(axis=0)).T, 1e-7)
        return estimable.T @ (slopes * self._lengths[is_tested, None])

    def _test_under_separation(self, is_tested: np.ndarray, count: int) -> float:
        """Wald's statistic is blind to an infinite coefficient. The likelihood ratio sees it, at
        the price of a fit."""
        model = self._model
        if self._rows.groups is not None or self._rows.roles.weights is not None:
            return 1.0
        p_value = special.chdtrc(count, solve(self._working_qr, True, ~is_tested).rss)
        is_infinite = np.isin(model.design_.names, model.separated_)
        if p_value < _DECISIVE or not is_infinite[is_tested].any():
            return float(p_value)
        without = model.statistics_["null_deviance"]
        if not is_tested.all():
            without = self._fit(self._columns[:, ~is_tested]).statistics_["deviance"]
        return float(special.chdtrc(count, max(without - model.statistics_["deviance"], 0.0)))

    @cached_property
    def _working_qr(self) -> QRFactor:
        """Of the fitted linear predictor, under the working weights. What some columns leave of
        it is Wald's statistic for the others."""
        intercept, *slopes = self._model.estimate_.coefficients().ravel()
        eta = intercept + self._columns @ slopes
        information = self._family.score_and_information(self._rows.y, eta)[1]
        shifted = np.column_stack([np.ones(len(eta)), self._columns, eta])
        qr = self._model.qr_
        upper = upper_of((shifted - qr.centre) * np.sqrt(information).reshape(-1, 1))
        return qr._replace(upper=upper)
