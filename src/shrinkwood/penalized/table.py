"""The arrays of a fit, and the loss of a path on some of their rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.families import by_name as families
from shrinkwood.families.losses import auc
from shrinkwood.penalized.problem import Path, row_count
from shrinkwood.runtime.threads import row_blocks


@dataclass(frozen=True)
class Table:
    """The arrays of a fit. `weights` include the `counts` of copies.

    Classes are codes; in a binary family, 1 is the positive class.
    """

    family: str
    X: Any
    y: np.ndarray
    weights: np.ndarray | None = None
    counts: np.ndarray | None = None
    offset: np.ndarray | None = None
    n_classes: int = 0
    intercept: bool = True

    @cached_property
    def target(self) -> np.ndarray:
        """A gaussian response, less its offset."""
        return self.y if self.offset is None else self.y - self.offset

    def weights_of(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.weights is None else self.weights[rows]

    def count(self, rows: np.ndarray) -> float:
        return row_count(self.counts, rows)

    @staticmethod
    def of(sample: Sample, family: str) -> "Table":
        X = sample.matrix()
        X = sparse.csr_array(X) if sparse.issparse(X) else X
        y = (sample.y == sample.positive).astype(np.intp) if family in families.BINARY else sample.y
        per_row = y, sample.weights, sample.counts, sample.offset
        return Table(family, X, *per_row, sample.n_classes, sample.design.intercept)

    def __getitem__(self, rows: slice) -> "Table":
        names = ("X", "y", "weights", "counts", "offset")
        present = {name: getattr(self, name) for name in names}
        return replace(self, **{name: v[rows] for name, v in present.items() if v is not None})

    def predictor(self, path: Path, rows: np.ndarray) -> np.ndarray:
        """Penalties × rows, and a last axis of classes in the multinomial family."""
        X, offset = self.X[rows][:, path.columns], self.offset
        slopes = path.slopes.reshape(path.intercepts.size, -1)
        eta = (slopes @ X.T).reshape(*path.intercepts.shape, -1)
        eta += path.intercepts[:, :, None]
        if offset is not None:
            eta += offset[rows]
        return eta.transpose(0, 2, 1) if self.family == "multinomial" else eta[:, 0]


@dataclass(frozen=True)
class HeldOutRows:
    """Held-out `rows` of a table. `scoring` is a loss here, so AUC is negated."""

    table: Table
    rows: np.ndarray
    scoring: str = "deviance"

    @property
    def weight(self) -> float:
        return float(self.table.weights_of(self.rows).sum())

    def loss(self, path: Path) -> np.ndarray:
        table = self.table
        if not len(path):
            return np.empty(0)
        if self.scoring == "auc":
            y, weights = table.y[self.rows], table.weights_of(self.rows)
            return np.array([-auc(y, eta, weights) for eta in table.predictor(path, self.rows)])
        total = np.zeros(len(path))
        for part in row_blocks(len(self.rows), 64 + 30_000 // path.intercepts.size):
            rows = self.rows[part]
            y, eta = table.y[rows], table.predictor(path, rows)
            if self.scoring == "deviance":
                losses = families.deviance(table.family, y, eta)
            else:
                losses = (eta > 0 if eta.ndim == 2 else eta.argmax(axis=-1)) != y
            total += losses @ table.weights_of(rows)
        return total / self.weight
