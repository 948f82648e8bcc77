"""Rubin's rules (1987): one set of estimates from those of m imputed tables.

The estimate is their mean. Its covariance is T = W + (1 + 1/m) B, where W is the mean of their
covariances and B the covariance between them. Intervals have Barnard and Rubin's (1999) degrees of
freedom, and a joint test is Li, Raghunathan and Rubin's (1991) D1 on Reiter's (2007).
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
import pandas as pd

from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.estimates import Estimates, WeaklyInstrumented
from shrinkwood.inference.wald import DegreesOfFreedom, Wald, chi_squared, joint_p_value, wald_test
from shrinkwood.language import _, deferred
from shrinkwood.results.notes import Note

_MISSING_AT_RANDOM = deferred(
    "Pooled over {m} imputations. This assumes that values are missing at random: whether one is"
    " missing may depend on the observed columns, but not on the value itself. The data cannot"
    " check that."
)
_WEAK = deferred(
    "No p-value or interval for {terms}: the instruments are weak, and Anderson and Rubin's test"
    " cannot be pooled."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Imputed(Covariance):
    """The covariance T of the mean of `parts`, which may each have any kind of covariance.

    `df` stands for the degrees of freedom of a table without gaps, where the parts state none.
    """

    parts: Sequence[Estimates]

    def _contrasted(self, contrasts: np.ndarray) -> tuple[list[Estimates], np.ndarray]:
        """Each part's contrasts, and their deviations D, scaled so that D'D = (1 + 1/m) B."""
        index = pd.RangeIndex(len(contrasts))
        values = np.nan_to_num([part.values for part in self.parts]) @ contrasts.T
        parts = [
            p.transformed(v, contrasts, index) for p, v in zip(self.parts, values, strict=True)
        ]
        return parts, _deviations(values)

    def _complete_df(self, df: DegreesOfFreedom) -> np.ndarray | float:
        return next(d for d in (df, self.df, np.inf) if d is not None)

    def _decomposed(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For tests: the total variance, the share λ of it that the gaps cause, and its `df`."""
        parts, deviations = self._contrasted(contrasts)
        errors, dfs = zip(*(part.test_errors for part in parts), strict=True)
        between = np.sum(deviations**2, axis=0)
        total = np.mean(np.square(errors), axis=0) + between
        share = np.divide(between, total, out=np.zeros_like(total), where=total > 0)
        complete = sum(map(self._complete_df, dfs)) / len(parts)
        return total, share, _barnard_rubin(share, len(parts), complete)

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        total, _share, df = self._decomposed(contrasts)
        return np.sqrt(total), df

    def missing_information(self, contrasts: np.ndarray) -> np.ndarray:
        """The fraction of the information on each contrast that the gaps took away."""
        _total, share, df = self._decomposed(contrasts)
        return np.asarray(share + (1 - share) * 2 / (df + 3))

    def _orthonormal_test(self, contrasts: np.ndarray, values: np.ndarray) -> Wald:
        parts, deviations = self._contrasted(contrasts)
        matrices, dfs = zip(*(_most_cautious(part, values) for part in parts), strict=True)
        within, count = np.mean(matrices, axis=0), len(values)
        if np.isnan(chi2 := chi_squared(values, within)):
            return Wald(np.nan, np.nan)
        increase = np.trace(deviations @ np.linalg.solve(within, deviations.T)) / count
        complete = float(sum(map(self._complete_df, dfs))) / len(parts)
        df, chi2 = _joint_df(increase, len(parts), count, complete), chi2 / (1 + increase)
        return Wald(chi2, float(joint_p_value(chi2, count, df if np.isfinite(df) else None)))

    @property
    def corrects_tests(self) -> bool:
        return any(part.covariance.corrects_tests for part in self.parts)

    def statistics(self) -> dict[str, float]:
        return self.parts[0].covariance.statistics() | {"n_imputations": float(len(self.parts))}

    def label(self, name_of: Callable[[str], str] = str) -> str:
        return self.parts[0].covariance.label(name_of)

    def sentence(self) -> str:
        first = self.parts[0].covariance
        errors = (replace(first, reason=self.reason) if self.reason else first).sentence()
        return _("{errors} Rubin's rules add the variance between imputations.", errors=errors)

    def notes(self) -> Iterator[Note]:
        yield Note(_MISSING_AT_RANDOM, m=len(self.parts))
        yield from _distinct([note for part in self.parts for note in part.covariance.notes()])


def pool(parts: Sequence[Estimates], complete_df: float | None = None) -> Estimates:
    """The same estimates from each of two tables or more. One that any table lacks is missing."""
    first = parts[0]
    for part in parts:
        if not part.index.equals(first.index):
            raise ShrinkwoodError(
                "The filled tables do not give the same rows ({rows}), so these cannot be pooled."
                " Cut a column that has gaps at fixed breaks, as in cut(x, c(0, 10, 20)).",
                rows=listed(part.index.symmetric_difference(first.index, sort=False)),
            )
    values = np.array([part.values for part in parts])
    deviations = _deviations(np.nan_to_num(values))
    within = sum(np.nan_to_num(part.vcov().to_numpy()) for part in parts) / len(parts)
    covariance = Imputed(
        matrix=within + deviations.T @ deviations,
        df=complete_df,
        kind=first.covariance.kind,
        rests_on_fills=any(part.covariance.rests_on_fills for part in parts),
        parts=parts,
    )
    identity, is_weak = np.eye(len(first.index)), np.zeros(len(first.index), bool)
    for part in parts:
        for weak in part.weak:
            is_weak |= np.nan_to_num(weak.multiples(part.jacobian)) != 0
    caveats = _distinct([note for part in parts for note in part.assumptions()])
    # A subclass tests by its own covariance, which the pooled one replaces.
    return replace(
        Estimates(**{field.name: getattr(first, field.name) for field in fields(Estimates)}),
        values=values.mean(axis=0),
        jacobian=identity,
        covariance=covariance,
        further_errors=None,
        df=None,
        weak=[WeaklyInstrumented(contrast, None) for contrast in identity[is_weak]],
        caveats=caveats + [Note(_WEAK, first.index[is_weak])] * bool(is_weak.any()),
    )


def _deviations(values: np.ndarray) -> np.ndarray:
    m = len(values)
    return np.asarray((values - values.mean(axis=0)) * np.sqrt((1 + 1 / m) / (m - 1)))


def _barnard_rubin(share: np.ndarray, m: int, complete: np.ndarray | float) -> np.ndarray:
    """Never above the `complete` degrees of freedom, which may be infinite."""
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = (1 - share) * complete * (1 - 2 / (complete + 3))
        return np.asarray(1 / (share**2 / (m - 1) + 1 / observed))


def _joint_df(increase: float, m: int, count: int, complete: float) -> float:
    """That of D1's denominator, given the mean relative `increase` in variance."""
    t, adjusted = count * (m - 1), complete * (1 - 2 / (complete + 3))
    if t > 4 and increase > 0:
        a = increase * t / (t - 2)
        if np.isinf(complete):
            return 4 + (t - 4) * (1 + 1 / a) ** 2
        c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
        if c2 > 0:
            series = c1 / (1 + a) ** 2 + (8 * c1 / c2 + 4) / (1 + a) + 4 / c1
            series += 16 * c1 / c2**2 + 8 / c2
            return 4 + c2 / (1 + a**2 * series / (t - 4))
    # Those expansions fail with so few degrees of freedom (Marchenko and Reiter 2009).
    return float(_barnard_rubin(np.array(increase / (1 + increase)), m, complete))


def _most_cautious(part: Estimates, values: np.ndarray) -> tuple[np.ndarray, float | None]:
    """Of the covariances that its own joint test would rest on, the one that counts."""
    candidates = part.covariance.test_covariances(part.jacobian)
    p_values = [wald_test(values, matrix, df).p_value for matrix, df in candidates]
    matrix, df = candidates[np.argmax(np.nan_to_num(p_values, nan=-1.0))]
    further = part.further_errors
    return matrix if further is None else matrix + further @ further.T, df


def _distinct(notes: Sequence[Note]) -> list[Note]:
    """Each caveat once, with the figures of the first table that raised it."""
    firsts: dict[object, Note] = {}
    for note in notes:
        firsts.setdefault((note.message, *note.terms), note)
    return list(firsts.values())
