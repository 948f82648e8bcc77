"""The covariance for periods that are correlated with their neighbours.

It is Newey and West's (1987) on each period's total score, which with several rows to a period is
Driscoll and Kraay's (1998).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from math import ceil

import numpy as np
from scipy.linalg import toeplitz

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.scores import Scores
from shrinkwood.inference.wald import DegreesOfFreedom
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.products import gram
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved

_LAGS_PER_ROOT = 1.3  # Lazarus, Lewis, Stock and Watson (2018)
# As in Müller (2014), tests are set for scores of some autocorrelation: here, that of a regressor
# times an error which have 0.7 each.
_PERSISTENCE = 0.5
_FEWEST_PERIODS, _FEW_PERIODS = 3, 30
_SPECTRUM_SIZE = 200  # longer series are taken at so many evenly spaced periods


@saved("Serial")
@dataclass(frozen=True, eq=False, kw_only=True)
class Serial(Covariance):
    """With `is_fixed_b`, tests allow for the bias and the noise that so many `lags` bring."""

    kind: str = "hac"
    lags: int
    n_periods: int
    is_panel: bool
    is_fixed_b: bool

    @property
    def corrects_tests(self) -> bool:
        return self.is_fixed_b

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        mean, df = self._reference(1)
        return self.errors(contrasts) / np.sqrt(mean), df

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        mean, df = self._reference(len(contrasts))
        return [(self.of(contrasts) / mean, df)]

    def _reference(self, count: int) -> tuple[float, float | None]:
        return fixed_b(self.n_periods, self.lags, count) if self.is_fixed_b else (1.0, self.df)

    def statistics(self) -> dict[str, float]:
        return {"n_periods": float(self.n_periods), "lags": float(self.lags)}

    @property
    def _authors(self) -> str:
        return "Driscoll-Kraay" if self.is_panel else "Newey-West"

    def label(self, name_of: Callable[[str], str] = str) -> str:
        return f"{self._authors} ({self.lags})"

    def _description(self) -> str:
        return _(
            "robust to serial correlation ({authors}; lags: {lags}; periods: {periods})",
            authors=self._authors,
            lags=number(self.lags),
            periods=number(self.n_periods),
        )

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.is_fixed_b:
            yield Note(deferred("P-values and intervals use fixed-b critical values."))
        if self.n_periods < _FEW_PERIODS:
            yield Note(deferred("With so few periods, these errors tend to be too small."))

    def check(self) -> None:
        super().check()
        if not 0 <= self.lags < self.n_periods:
            raise ValueError("its covariance has more lags than periods")


@dataclass(frozen=True)
class NeweyWest:
    """Bartlett's weights, and Stata's factor n / (n - k). Periods are the times that have rows.

    Given `lags`, tests are Stata's too. Without, there are many, and tests allow for that.
    """

    lags: int | None = None
    reason: str | None = None

    def __call__(self, scores: Scores) -> Serial:
        sums = scores.sums(_periods)[1]
        n_periods, lags = len(sums), self.lags
        if lags is None:
            lags = min(ceil(_LAGS_PER_ROOT * np.sqrt(n_periods)), n_periods - 1)
        if n_periods < (least := max(lags + 1, _FEWEST_PERIODS)):
            raise ShrinkwoodError(
                "These errors need {least} periods or more, but there are {count}. Give fewer lags,"
                " or cluster instead.",
                least=least,
                count=n_periods,
            )
        meat, is_panel = bartlett_meat(sums, lags), scores.n > n_periods
        if not is_panel:  # a row that is fitted whatever its value brings the model's variance
            meat += scores.meat() - gram(sums)
        factor = scores.n / (scores.n - scores.rank)
        return Serial(
            matrix=sandwich(scores.bread, factor * meat),
            df=n_periods - 1.0 if is_panel else scores.classical.df,
            reason=self.reason,
            factor=factor,
            lags=int(lags),
            n_periods=n_periods,
            is_panel=bool(is_panel),
            is_fixed_b=self.lags is None,
        )


def _periods(rows: Sample) -> np.ndarray:
    return np.asarray(rows.periods)


def bartlett_meat(scores: np.ndarray, lags: int) -> np.ndarray:
    """Σ (1 - |s - t| / m)⁺ gₛ gₜ', for the rows g of `scores` and m = `lags` + 1.

    Two rows share m - |s - t| windows of length m, so the windows' totals give it in one product.
    """
    totals = np.pad(scores, ((lags + 1, lags), (0, 0))).cumsum(axis=0)
    return gram(totals[lags + 1 :] - totals[: -lags - 1]) / (lags + 1)


@lru_cache(maxsize=256)
def fixed_b(
    n_periods: int, lags: int, count: int, persistence: float = _PERSISTENCE
) -> tuple[float, float]:
    """(m, df) such that m times Wald's F for `count` restrictions is near F(`count`, df).

    Take the scores for an autoregression of that `persistence`. The meat over its true value is
    then Σ λⱼ zⱼ zⱼ', for standard normal z and the eigenvalues λ of the centred weights times the
    scores' correlations (Kiefer and Vogelsang 2005). What the other restrictions leave of one is
    matched to a chi-squared on two moments. They shrink each λ by u = 1 / (1 + δλ), where
    Σ (1 - u) = `count` - 1. With equal λ, that is Hotelling's T² exactly.
    """
    if count >= n_periods:
        return np.nan, np.nan
    size = min(n_periods, max(_SPECTRUM_SIZE, 2 * count))
    distances = np.arange(size) * n_periods / size
    weights = toeplitz(np.maximum(1 - distances / (lags + 1), 0))
    correlations = toeplitz(persistence**distances)
    root = np.linalg.cholesky(correlations / correlations.sum())
    root -= root.mean(axis=0)
    spectrum, delta = np.linalg.eigvalsh(sandwich(root.T, weights))[1:], 0.0
    shrinkage = np.ones(size - 1)
    while (gap := count - 1 - np.sum(1 - shrinkage)) > 1e-9:  # Newton's, on a concave function
        delta += float(gap / (spectrum @ shrinkage**2))
        shrinkage = 1 / (1 + delta * spectrum)
    mean = spectrum @ shrinkage
    return float(mean), float(mean * (spectrum @ shrinkage**2) / (spectrum**2 @ shrinkage**2))
