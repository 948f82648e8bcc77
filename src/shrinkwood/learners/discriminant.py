"""Class scores that are linear or quadratic in the columns, and the class sums behind them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.core.distances import group_sums
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.learners.rows import Rows, linear_scores, softmax


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A class's score is `intercepts` + `linear`·x + `quadratic`·x² + `present`·(x > 0)."""

    intercepts: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray | None = None
    present: np.ndarray | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return self.linear.shape[0], self.linear.shape[1]

    def outputs(self, points: Any) -> np.ndarray:
        scores = linear_scores(points, self.linear, self.intercepts)
        if self.quadratic is not None:
            scores += self.quadratic @ (points * points).T
        if self.present is not None:
            scores += self.present @ (points > 0).astype(np.float64).T
        return softmax(scores)

    def check(self) -> None:
        parts = [part for part in (self.linear, self.quadratic, self.present) if part is not None]
        if any(part.shape != (len(self.intercepts), self.linear.shape[-1]) for part in parts):
            raise ShrinkwoodError("The class scores' coefficients differ in shape.")


def class_means(rows: Rows, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each class's total weight and its mean of `values`, which is 0 for a class with no row."""
    mass = np.bincount(rows.y, rows.weights, rows.n_classes)
    sums = group_sums(values, rows.y, rows.n_classes, rows.weights)
    return mass, sums / np.where(mass > 0, mass, 1)[:, None]


def log_priors(mass: np.ndarray) -> np.ndarray:
    return np.log(mass / mass.sum(), out=np.full(len(mass), -np.inf), where=mass > 0)


def class_tables(rows: Rows, mass: np.ndarray, means: np.ndarray) -> tuple[pd.Series, pd.DataFrame]:
    """The classes' shares, and their means in the original units."""
    classes = pd.Index(rows.sample.classes, name="class")
    return (
        pd.Series(mass / mass.sum(), classes, name="prior"),
        pd.DataFrame(rows.scaling.undo(means), classes, rows.sample.design.names),
    )


def class_table(priors: pd.Series, means: pd.DataFrame) -> pd.DataFrame:
    """For a summary: the priors above the means of the first columns."""
    return pd.concat([priors.to_frame().T, means.T.head(40)])
