"""Anderson and Rubin's (1949) test of one instrumented coefficient. Plain arrays only.

At the true coefficient b, the instruments explain nothing of y - b d, however weak they are. The
confidence set holds each b at which that is not rejected.
"""

from itertools import pairwise
from typing import Annotated, NamedTuple

import numpy as np
from scipy import linalg, special

from shrinkwood.inference.wald import chi_squared
from shrinkwood.language import _, deferred, number
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved


def critical_f(n_instruments: int) -> float:
    """The first-stage F from which a 5% Wald test rejects a true value at most 10% of the time.

    From two instruments on, Stock and Yogo's (2005) table for two stages is a line to within 1%.
    """
    return 16.38 if n_instruments == 1 else 15.05 + 2.37 * n_instruments


def is_weak(first_stage_f: float, n_instruments: int) -> bool:
    """Whether Wald's interval is not to be trusted; so too where the F is not defined."""
    return not first_stage_f >= critical_f(n_instruments)


@saved("AndersonRubin")
class AndersonRubin(NamedTuple):
    """At b = `centre` + `scale` t, the instruments' slopes are `moments[0]` + t `moments[1]`.

    Their covariance is quadratic in t, with the three matrices `covariances[k]`, and their Wald
    statistic over their number is F on `df[k]`. With several k, the most cautious test decides.
    """

    centre: float
    scale: float
    moments: Annotated[np.ndarray, "2, instruments"]
    covariances: Annotated[np.ndarray, "ways, 3, instruments, instruments"]
    df: Annotated[np.ndarray, "ways"]

    def p_value(self, value: float) -> float:
        """That of the hypothesis that the coefficient is `value`; NaN if no test applies."""
        t, count = (value - self.centre) / self.scale, self.moments.shape[1]
        moments = self.moments[0] + t * self.moments[1]
        chi2 = [chi_squared(moments, v[0] + t * v[1] + t**2 * v[2]) for v in self.covariances]
        return float(np.max(special.fdtrc(count, self.df, np.divide(chi2, count))))

    def confidence_set(self, level: float) -> list[tuple[float, float]]:
        """Disjoint intervals in order: none, or some whose outer ends may be infinite."""
        if np.isnan(self.df).any():
            return [(-np.inf, np.inf)]
        ends = np.concatenate([self._crossings(k, level) for k in range(len(self.df))])
        ends = np.unique(self.centre + self.scale * ends)
        span = self.scale + np.abs(ends - self.centre).max(initial=0.0)
        marks = [self.centre - 3 * span, *ends.tolist(), self.centre + 3 * span]
        pieces: list[tuple[float, float]] = []
        spans = zip(pairwise(marks), pairwise([-np.inf, *ends.tolist(), np.inf]), strict=True)
        for (left, right), (low, high) in spans:
            if not self.p_value((left + right) / 2) < 1 - level:
                is_joined = pieces and pieces[-1][1] == low
                pieces.append((pieces.pop()[0] if is_joined else low, high))
        return pieces

    def bounds(self, level: float) -> tuple[float, float]:
        """The outer ends of the set; NaN if it is empty, or if no test applies."""
        pieces = [] if np.isnan(self.df).any() else self.confidence_set(level)
        return (pieces[0][0], pieces[-1][1]) if pieces else (np.nan, np.nan)

    def set_in_words(self) -> Note:
        """The 95% confidence set, whatever its shape."""
        pieces = self.confidence_set(0.95)
        if not pieces:
            message = deferred(
                "The 95% confidence set is empty: every value is rejected, which suggests that an"
                " instrument is not valid."
            )
        elif len(pieces) > 1:
            message = deferred(
                "The 95% confidence set is split: {pieces}. Tables give its outer bounds."
            )
        elif np.isinf(pieces[0]).any():
            message = deferred("The 95% confidence set is unbounded: {pieces}.")
        else:
            message = deferred("The 95% confidence interval is {pieces}.")
        return Note(message, pieces=_Pieces(pieces))

    def _crossings(self, k: int, level: float) -> np.ndarray:
        """Each t where g'V⁻¹g is the critical value c: cV - gg' is then singular."""
        (start, slope), count = self.moments, self.moments.shape[1]
        mixed = np.outer(start, slope)
        squares = np.array([np.outer(start, start), mixed + mixed.T, np.outer(slope, slope)])
        terms = count * special.fdtri(count, self.df[k], level) * self.covariances[k] - squares
        constant, linear, quadratic = terms / (np.abs(terms).max() or 1.0)
        zero, one = np.zeros((count, count)), np.eye(count)
        roots = linalg.eigvals(
            np.block([[zero, one], [-constant, -linear]]), linalg.block_diag(one, quadratic)
        )
        return roots[np.isfinite(roots) & (roots.imag == 0)].real


class _Pieces(list[tuple[float, float]]):
    """Intervals, which are worded when they are shown."""

    def __str__(self) -> str:
        return _(", or ").join(_in_words(*piece) for piece in self)


def _in_words(low: float, high: float) -> str:
    if np.isinf(low):
        return _("any value") if np.isinf(high) else _("below {high}", high=number(high, 4))
    if np.isinf(high):
        return _("above {low}", low=number(low, 4))
    return _("from {low} to {high}", low=number(low, 4), high=number(high, 4))
