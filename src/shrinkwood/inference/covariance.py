"""The covariance of an estimator's parameters, with what its tests and tables need to know."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.wald import (
    DegreesOfFreedom,
    Wald,
    chi_squared,
    joint_p_value,
    standard_errors,
)
from shrinkwood.language import _, deferred
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved

REASONS = {
    "weights": deferred("the weights"),
    "overdispersion": deferred("overdispersion"),
    "shares": deferred("shares with no number of trials"),
    "not_counts": deferred("a response that is not a count"),
    "fixed_effects": deferred("the fixed effects"),
    "time": deferred("the order in time"),
    "unequal_variances": deferred("residuals of unequal variances"),
}
"""Why `se=None` may choose other errors than the classical ones."""


@saved("Covariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class Covariance:
    """A "contrast" is a row of multiples of the parameters. A subclass for another structure of
    rows overrides its wording, and `test_errors` and `test_covariances` if it corrects its tests.

    Attributes:
        df: that of Student's t and of F's denominator; None for the normal and chi-squared.
        kind: what `attrs["se"]` calls it.
        reason: the key in `REASONS` for which the default chose it.
        factor: the small-sample factor that `matrix` includes.
        rests_on_fills: gaps were filled in as if observed, so it serves prediction alone.
    """

    matrix: Annotated[np.ndarray, "estimates, estimates"]
    df: float | None = None
    kind: str = "classical"
    reason: str | None = None
    factor: float = 1.0
    rests_on_fills: bool = False

    @property
    def is_classical(self) -> bool:
        return self.kind == "classical"

    @property
    def corrects_tests(self) -> bool:
        """Whether tests and intervals rest on other errors than the standard errors."""
        return False

    def of(self, contrasts: np.ndarray) -> np.ndarray:
        """The covariance of the contrasts."""
        return sandwich(contrasts, self.matrix)

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        """The standard error of each."""
        return standard_errors(contrasts, self.matrix)

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        """The errors that tests and intervals rest on, and their degrees of freedom."""
        return self.errors(contrasts), self.df

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        """Those that a joint test rests on, each with its `df`. The largest p-value counts."""
        return [(self.of(contrasts), self.df)]

    def joint_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        """Wald's test that independent contrasts, estimated at `values`, are all 0."""
        # Made orthonormal first, so that the columns' units cost no precision.
        directions, lengths = np.linalg.qr(contrasts.T)
        return self._orthonormal_test(directions.T, np.linalg.solve(lengths.T, values))

    def _orthonormal_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        chi2 = chi_squared(values, self.of(contrasts))
        if np.isnan(chi2) or not self.corrects_tests:
            return Wald(chi2, float(joint_p_value(chi2, len(values), self.df)))
        ((matrix, df),) = self.test_covariances(contrasts)
        return Wald(chi2, float(joint_p_value(chi_squared(values, matrix), len(values), df)))

    def statistics(self) -> dict[str, float]:
        """Its entries in `fit_stats`."""
        return {}

    def label(self, name_of: Callable[[str], str] = str) -> str:
        """For a cell of a table. `name_of` gives the reader's name for a column."""
        if self.is_classical:
            return _("Classical")
        return _("Robust ({kind})", kind=self.kind.upper())

    def _description(self) -> str:
        if self.is_classical:
            return _("classical")
        return _("robust ({kind})", kind=self.kind.upper())

    def sentence(self) -> str:
        """Which errors these are and, if the default chose them, why."""
        if self.reason is None:
            return _("Standard errors: {kind}.", kind=self._description())
        return _(
            "Standard errors: {kind}, because of {reason}.",
            kind=self._description(),
            reason=_(REASONS[self.reason]),
        )

    def notes(self) -> Iterator[Note]:
        """What any table that rests on it must say."""
        if self.rests_on_fills:
            yield FILLED_GAPS

    def check(self) -> None:
        if self.reason not in (None, *REASONS):
            raise ValueError("its covariance has an unknown reason")


FILLED_GAPS = Note(
    deferred(
        "Gaps were filled in, which serves prediction but biases estimates, so there is no"
        " standard error, p-value or interval. For those, leave missing='impute' out, and to keep"
        " the incomplete rows, use impute(data).fit(model)."
    )
)
