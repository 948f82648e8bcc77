"""A sample as plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.families.cox import outcomes_of
from shrinkwood.numerics.moments import Moments, joint_moments, row_count
from shrinkwood.penalized.solvers.path import Path


@dataclass(frozen=True)
class FitArrays:
    """The arrays of a fit. `weights` include the `counts` of copies.

    Classes are codes; in a binary family, 1 is the positive class.
    """

    family: Family
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    counts: np.ndarray | None = None
    offset: np.ndarray | None = None
    n_classes: int = 0
    intercept: bool = True
    start: int = 0
    """Of a block, the position of its first row in the whole."""

    @cached_property
    def target(self) -> np.ndarray:
        """A gaussian response, less its offset."""
        return self.y if self.offset is None else self.y - self.offset

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def count(self, rows: np.ndarray) -> float:
        return row_count(self.counts, rows)

    def moments(self, rows: np.ndarray | None = None) -> Moments:
        """Of the columns and the `target`."""
        return joint_moments(self.X, self.target, self.weights, self.counts, rows)

    @staticmethod
    def of(sample: Sample, family: Family) -> "FitArrays":
        X = sample.matrix()
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        y = (sample.y == sample.positive).astype(np.intp) if family.two_classes else sample.y
        y = outcomes_of(sample) if family.task == "survival" else y
        per_row = y, sample.weights, sample.counts, sample.offset
        is_centred = sample.design.intercept or family.task == "survival"
        return FitArrays(family, X, *per_row, sample.n_classes, is_centred)

    def __getitem__(self, rows: slice) -> "FitArrays":
        names = ("X", "y", "weights", "counts", "offset")
        present = {name: getattr(self, name) for name in names}
        taken = {name: v[rows] for name, v in present.items() if v is not None}
        return replace(self, start=self.start + (rows.start or 0), **taken)

    def mean_at(self, path: Path, index: int, rows: np.ndarray) -> np.ndarray:
        """What one solution predicts for a few rows, in a family with one equation."""
        uses_all_columns = len(path.columns) * 4 > self.X.shape[1] or sparse.issparse(self.X)
        slopes = path.slopes[index, 0]
        if uses_all_columns:
            coef = np.zeros(self.X.shape[1])
            coef[path.columns] = slopes
            eta = self.X[rows] @ coef
        else:
            eta = self.X[rows[:, None], path.columns] @ slopes
        eta += path.intercepts[index, 0]
        return self.family.mean(eta if self.offset is None else eta + self.offset[rows])

    def predictor(self, path: Path, rows: np.ndarray) -> np.ndarray:
        """Penalties × rows, and a last axis of classes in the multinomial family."""
        X, offset = self.X, self.offset
        is_narrow = len(path.columns) * 4 < X.shape[1] and not sparse.issparse(X)
        X = X[np.ix_(rows, path.columns)] if is_narrow else X[rows]
        X = X if X.shape[1] == len(path.columns) else X[:, path.columns]
        slopes = path.slopes.reshape(path.intercepts.size, -1)
        eta = (slopes @ X.T).reshape(*path.intercepts.shape, -1)
        eta += path.intercepts[:, :, None]
        if offset is not None:
            eta += offset[rows]
        return eta.transpose(0, 2, 1) if self.family.per_class else eta[:, 0]
