"""Satterthwaite's degrees of freedom, as in lmerTest (Kuznetsova, Brockhoff and Christensen 2017).

A variance v that is itself estimated is taken for a multiple of a chi-squared variable with the
same mean and variance, which has 2v² / Var(v) degrees of freedom.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.wald import Wald, joint_p_value
from shrinkwood.language import _
from shrinkwood.runtime.records import saved


def satterthwaite_df(variances: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """`errors` has a row for each independent error of the `variances`."""
    with np.errstate(all="ignore"):
        return np.where(variances > 0, 2 / np.sum((errors / variances) ** 2, axis=0), np.inf)


@saved("Satterthwaite")
@dataclass(frozen=True, eq=False, kw_only=True)
class Satterthwaite(Covariance):
    """`matrix_errors` holds how far `matrix` moves with one standard deviation of each independent
    error in the variance parameters."""

    matrix_errors: Annotated[np.ndarray, "errors, estimates, estimates"]

    def variance_errors(self, contrasts: np.ndarray) -> np.ndarray:
        """The same for each contrast's variance: errors by contrasts."""
        return np.array(
            [np.einsum("ij,ij->i", contrasts @ m, contrasts) for m in self.matrix_errors]
        )

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        errors = self.errors(contrasts)
        return errors, satterthwaite_df(errors**2, self.variance_errors(contrasts))

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        """Fai and Cornelius's (1996) F has the mean of the squared t of uncorrelated contrasts."""
        matrix = self.of(contrasts)
        df = self.test_errors(np.linalg.eigh(matrix)[1].T @ contrasts)[1]
        if df.min() <= 2:
            return [(matrix, float(df.min() if np.ptp(df) < 1e-8 else 2.0))]
        return [(matrix, float(2 + 2 / np.mean(2 / (df - 2))))]

    def joint_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        chi2, df = (
            super().joint_test(contrasts, values).chi2,
            self.test_covariances(contrasts)[0][1],
        )
        return Wald(chi2, float(joint_p_value(chi2, len(values), df)))

    def _description(self) -> str:
        return _("from the model, with Satterthwaite's degrees of freedom")
