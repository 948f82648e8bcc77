"""Class scores that are linear or quadratic in the columns, and the class sums behind them."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier
from shrinkwood.learners.base import Learner
from shrinkwood.learners.outputs import linear_scores, softmax
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import group_sums
from shrinkwood.runtime.records import saved


@saved("Discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    """A class's score is `intercepts` + `linear`·x + `quadratic`·x² + `present`·(x > 0)."""

    intercepts: Annotated[np.ndarray, "classes"]
    linear: Annotated[np.ndarray, "classes, columns"]
    quadratic: Annotated[np.ndarray | None, "classes, columns"] = None
    present: Annotated[np.ndarray | None, "classes, columns"] = None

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


def class_means(rows: ScaledRows, values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each class's total weight and its mean of `values`, which is 0 for a class with no row."""
    class_weights = np.bincount(rows.y, rows.weights, rows.n_classes)
    sums = group_sums(values, rows.y, rows.n_classes, rows.weights)
    return class_weights, sums / np.where(class_weights > 0, class_weights, 1)[:, None]


def log_priors(class_weights: np.ndarray) -> np.ndarray:
    return np.log(
        class_weights / class_weights.sum(),
        out=np.full(len(class_weights), -np.inf),
        where=class_weights > 0,
    )


class ClassModel(Learner, Classifier):
    """The classifiers that describe each class by its share and its means."""

    predictor_: Discriminant = fitted()
    class_weights_: np.ndarray = fitted()
    scaled_means_: np.ndarray = fitted()

    @property
    def priors_(self) -> pd.Series:
        shares = self.class_weights_ / self.class_weights_.sum()
        return pd.Series(shares, pd.Index(self.classes_, name="class"), name="prior")

    @property
    def means_(self) -> pd.DataFrame:
        means = self.scaling_.undo(self.scaled_means_)
        return pd.DataFrame(means, self.priors_.index, self.design_.names)

    def _details(self) -> list[str | pd.DataFrame]:
        return [pd.concat([self.priors_.to_frame().T, self.means_.T.head(40)])]
