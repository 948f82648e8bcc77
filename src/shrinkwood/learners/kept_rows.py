"""The training rows, for the methods that predict from them."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.runtime.records import saved


@saved("KeptRows")
@dataclass(frozen=True, eq=False)
class KeptRows:
    """Scaled points; `y` holds class codes, or numbers if `n_classes` is 0."""

    points: Annotated[Any, "rows, columns"]
    y: Annotated[np.ndarray, "rows"]
    weights: Annotated[np.ndarray, "rows"]
    n_classes: int

    @classmethod
    def of(cls, rows: ScaledRows) -> "KeptRows":
        return cls(rows.points, rows.y.copy(), rows.weights.copy(), rows.n_classes)

    @property
    def shape(self) -> tuple[int, int]:
        return max(1, self.n_classes), self.points.shape[1]

    def targets(self) -> np.ndarray:
        """Each row's weight times its response, or times its class indicators."""
        if not self.n_classes:
            return (self.y * self.weights)[:, None]
        targets = np.zeros((len(self.y), self.n_classes))
        targets[np.arange(len(self.y)), self.y] = self.weights
        return targets

    def check(self) -> None:
        if self.n_classes and not np.isin(self.y, np.arange(self.n_classes)).all():
            raise ShrinkwoodError("The training rows do not match their responses.")


def seconds_per_distance(points: Any) -> float:
    """Roughly, on one core, for the guard against hours of work."""
    if isinstance(points, np.ndarray):
        return 1e-9 * (2 + points.shape[1] / 20)
    return 1e-9 * (10 + points.nnz / max(1, points.shape[0]))
