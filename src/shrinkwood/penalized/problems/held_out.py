"""The loss of a path on rows that it was not fitted to."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from shrinkwood.families.losses import auc
from shrinkwood.numerics.moments import Moments
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.runtime.parallel.threads import row_blocks

_PERFECT = 1e-13


@dataclass(frozen=True)
class HeldOutMoments:
    """Rows of a least-squares fit, known by the moments of their columns and response."""

    moments: Moments

    @property
    def weight(self) -> float:
        return self.moments.weight

    def loss(self, path: Path) -> np.ndarray:
        mean, cross = self.moments.mean, self.moments.cross
        used = np.append(path.columns, len(mean) - 1)
        coefs = np.column_stack([path.slopes[:, 0], np.full(len(path), -1.0)])
        variance = np.einsum("ij,ij->i", coefs @ cross[used][:, used], coefs) / self.weight
        bias = coefs @ mean[used] + path.intercepts[:, 0]
        # Smaller errors are round-off, which must not decide between penalties.
        return np.maximum(variance + bias**2, _PERFECT * cross[-1, -1] / self.weight)


@dataclass(frozen=True)
class HeldOutRows:
    """`rows` of `arrays`. `scoring` is a loss here, so AUC is negated.

    A deviance that does not sum over rows also needs the `training` rows among the same arrays.
    """

    arrays: FitArrays
    rows: np.ndarray
    scoring: str
    training: np.ndarray | None = None

    @property
    def weight(self) -> float:
        return float(self.arrays.weights_of(self.rows).sum())

    def loss(self, path: Path) -> np.ndarray:
        arrays = self.arrays
        if not len(path):
            return np.empty(0)
        if self.scoring == "auc":
            y, weights = arrays.y[self.rows], arrays.weights_of(self.rows)
            return np.array([-auc(y, eta, weights) for eta in arrays.predictor(path, self.rows)])
        if self.training is not None:
            rows = np.append(self.rows, self.training)
            return self._total(path, rows, slice(len(self.rows))) / self.weight
        total = np.zeros(len(path))
        # Each block reads all the slopes, so it has at least as many rows as they have columns.
        size = max(
            64 + 30_000 // path.intercepts.size, len(path.columns) * sparse.issparse(arrays.X)
        )
        for part in row_blocks(len(self.rows), size):
            total += self._total(path, self.rows[part], slice(None))
        return total / self.weight

    def _total(self, path: Path, rows: np.ndarray, held_out: slice) -> np.ndarray:
        arrays = self.arrays
        y, eta, weights = arrays.y[rows], arrays.predictor(path, rows), arrays.weights_of(rows)
        if self.scoring == "deviance":
            return arrays.family.held_out_deviance(y, eta, weights, held_out)
        is_wrong = (eta.argmax(axis=-1) if arrays.family.per_class else eta > 0) != y
        return is_wrong[:, held_out] @ weights[held_out]
