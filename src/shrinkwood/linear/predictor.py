"""A linear fit as margins see it: with its aliased columns, and its fixed effects."""

from dataclasses import dataclass

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.inference.linear_predictor import LinearPredictor
from shrinkwood.linear.basis import Basis, null_relations
from shrinkwood.linear.fixed_effects.effects import FixedEffects
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import QRFactor

_ALIASING_HOLDS_WITHIN = 1e-5


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedPredictor(LinearPredictor):
    """`is_identified` is by column. A row of weight 1 has `dispersion` times the family's
    variance."""

    qr: QRFactor
    basis: Basis
    is_identified: np.ndarray
    effects: FixedEffects | None
    dispersion: float

    def counted(self, rows: Sample) -> Sample:
        if self.effects is None:
            return rows
        return rows.take(np.flatnonzero(~self.effects.set_aside(rows)))

    def absorbed(self, rows: Sample) -> tuple[np.ndarray | float, np.ndarray | None]:
        if self.effects is None:
            return 0.0, None
        return self.effects.added(rows), self.effects.explained(rows)

    def level_error(self, group: Sample | None) -> float:
        """That of independent rows. In a group, it is that of the noisiest factor."""
        if (effects := self.effects) is None:
            return 0.0
        variances = [1 / effects.total_information]
        if group is not None:
            eta = dense(group) @ self.coefficients[1:, 0] + effects.added(group)
            eta = eta if group.offset is None else eta + group.offset
            slopes = weighted(group.row_weights, self.family.mean_jacobian(eta).ravel())
            for start, codes in zip(effects.starts, group.absorbed, strict=False):
                sums = np.bincount(codes, slopes)
                information = effects.information[start : start + len(sums)]
                held = (sums > 0) & (information > 0)
                variances.append(np.sum((sums[held] / sums[held].sum()) ** 2 / information[held]))
        return float(np.sqrt(self.dispersion * max(variances)))

    def unidentified(self, shifts: np.ndarray) -> np.ndarray:
        """Those that shift such a column away from its aliasing in the training rows."""
        relations = null_relations(self.qr, self.basis)[1:]
        sizes = np.abs(shifts) @ np.abs(relations)
        is_broken = np.abs(shifts @ relations) > _ALIASING_HOLDS_WITHIN * sizes
        is_aliased = ~self.basis.kept[1:]
        moves_unidentified = shifts[:, ~self.is_identified & ~is_aliased].any(axis=1, keepdims=True)
        return np.any(is_broken & ((shifts[:, is_aliased] != 0) | moves_unidentified), axis=1)
