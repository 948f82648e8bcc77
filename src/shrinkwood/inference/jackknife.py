"""Inference on differences between two arms of clusters, either of which may be very small.

Tests rest on the jackknife centred on the estimate, which few or unequal clusters do not make too
small (Hansen 2025). An estimate with a single treated cluster has no jackknife, and is ranked among
the placebo estimates of the untreated ones (Conley and Taber 2011).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from shrinkwood.inference.clustered import Clustered
from shrinkwood.inference.estimates import Estimates
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.wald import DegreesOfFreedom, standard_errors
from shrinkwood.language import deferred
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved

_FEW_DEGREES = 30
_PLACEBOS_FOR_95 = 19


@saved("TwoArmCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class TwoArmCovariance(Clustered):
    """`matrix` comes from the influence functions.

    Attributes:
        jackknife: the covariance that tests rest on.
        arm_df: for each parameter, the clusters of its smaller arm less one.
        placebos: for each parameter, none unless it has a single treated cluster. Both matrices and
            `arm_df` then describe them.
    """

    jackknife: Annotated[np.ndarray, "estimates, estimates"]
    arm_df: Annotated[np.ndarray, "estimates"]
    placebos: Annotated[list[np.ndarray], "estimates"]

    @property
    def corrects_tests(self) -> bool:
        return True

    def test_errors(self, contrasts: np.ndarray) -> tuple[np.ndarray, DegreesOfFreedom]:
        df = np.where(contrasts, self.arm_df, self.n_clusters - 1).min(axis=1)
        return np.where(df > 0, standard_errors(contrasts, self.jackknife), np.nan), df

    def test_covariances(self, contrasts: np.ndarray) -> list[tuple[np.ndarray, float | None]]:
        """Scaled so that Wald's F is Hotelling's, which needs as many degrees as contrasts."""
        df = self.arm_df[np.abs(contrasts).max(axis=0) > 1e-12].min()
        remaining = df - len(contrasts) + 1
        scale = df / remaining if remaining > 0 else np.nan
        return [(scale * sandwich(contrasts, self.jackknife), remaining)]


class TwoArmEstimates(Estimates):
    """Estimates with a `TwoArmCovariance`, whose placebos replace Student's t where it has any."""

    covariance: TwoArmCovariance

    def _placebo_sizes(self) -> Iterator[tuple[int, np.ndarray]]:
        """Each row that has placebos, with their absolute values in order."""
        for row in np.flatnonzero(np.count_nonzero(self.jacobian, axis=1) == 1):
            (parameter,) = np.flatnonzero(self.jacobian[row])
            if len(placebos := self.covariance.placebos[parameter]):
                yield int(row), np.sort(np.abs(self.jacobian[row, parameter] * placebos))

    def _against(self, null: float, level: float) -> pd.DataFrame:
        table = super()._against(null, level)
        columns = table.columns.get_indexer(["p_value", "conf_low", "conf_high"])
        for row, sizes in self._placebo_sizes():
            value, n_ranks = self.values[row], len(sizes) + 1
            p_value = (1 + np.count_nonzero(sizes >= abs(value - null))) / n_ranks
            half_width = np.append(sizes, np.inf)[int(np.ceil(level * n_ranks - 1e-9)) - 1]
            table.iloc[row, columns] = [p_value, value - half_width, value + half_width]
        return table

    def assumptions(self) -> list[Note]:
        notes, ranked = super().assumptions(), [row for row, _sizes in self._placebo_sizes()]
        errors, df = self.test_errors
        if np.delete((errors > 0) & (np.asarray(df) < _FEW_DEGREES), ranked).any():
            message = deferred(
                "P-values and intervals use the jackknife, with Student's t on the clusters of the"
                " smaller arm less one."
            )
            notes.append(Note(message))
        if ranked:
            message = deferred(
                "The estimates for {terms} rest on a single treated cluster. Their p-values and"
                " intervals come from placebos: the same estimate for each untreated cluster. They"
                " assume that, without treatment, its outcome would have been no noisier than"
                " theirs."
            )
            notes.append(Note(message, self.index[ranked]))
        return notes

    def notes(self) -> list[Note]:
        notes, counts = super().notes(), {row: len(sizes) for row, sizes in self._placebo_sizes()}
        if unbounded := [row for row, count in counts.items() if count < _PLACEBOS_FOR_95]:
            message = deferred(
                "With fewer than 19 placebos, no p-value reaches 0.05, so a 95% interval is"
                " unbounded for {terms}. Ask for a lower level."
            )
            notes.append(Note(message, self.index[unbounded]))
        return notes
