"""Class scores that are linear or quadratic in the columns, and the class sums behind them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from shrinkwood.errors import check_number
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Classifier
from shrinkwood.language import _
from shrinkwood.learners.base import Learner, OutputPath
from shrinkwood.learners.outputs import linear_scores, softmax
from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.runtime.records import saved

_GRID = (1.0, 0.9, 0.7, 0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 0.01, 0.001)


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


class ShrunkCovariances(ClassModel):
    """Gaussian classes, whose covariances a `penalty` from 0 to 1 draws toward simpler ones."""

    penalty: float | Sequence[float] | None = None

    penalty_: float = fitted()

    _setting = "penalty"

    def _can_be_unpenalised(self, rows: ScaledRows) -> bool:
        raise NotImplementedError

    def _check_value(self, value: Any) -> None:
        check_number("penalty", value, 0, 1)

    def _grid(self, rows: ScaledRows) -> Iterable[float]:
        return (*_GRID, 0.0) if self._can_be_unpenalised(rows) else _GRID

    def _choose_penalty(self, rows: ScaledRows, candidates: list[float], path: OutputPath) -> None:
        self.penalty_ = self._tuned(rows, candidates, path)
        is_default = self.penalty is None and self.rule == "min"
        if is_default and self.tuning_ is not None and candidates[-1] == 0:
            mean, standard_error = self.tuning_.loc[self.penalty_]
            if self.tuning_.loc[0.0, "cv_mean"] <= mean + standard_error:
                self.penalty_ = 0.0

    def _details(self) -> list[str | pd.DataFrame]:
        if self.tuning_ is None or self.penalty_ > 0:
            return super()._details()
        return [
            _("No penalty was better than 0 by more than its standard error."),
            *super()._details(),
        ]
