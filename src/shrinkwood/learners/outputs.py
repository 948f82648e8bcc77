"""What a fitted learner gives: scores or probabilities, a row per output, a column per point."""

from typing import Any, Protocol

import numpy as np

from shrinkwood.learners.scaled_rows import ScaledRows
from shrinkwood.numerics.distances import content_keys
from shrinkwood.numerics.grouping import by_first_appearance

_TIE = 1e-12


class LearnerState(Protocol):
    """A fitted model as plain data."""

    def outputs(self, points: Any) -> np.ndarray:
        """A column per scaled point: its class probabilities, or one number."""

    @property
    def shape(self) -> tuple[int, int]:
        """The number of outputs, and of the points' columns."""


def softmax(scores: np.ndarray) -> np.ndarray:
    """Of each column, in place. NumPy reduces a few long rows much faster than many short ones."""
    scores -= scores.max(axis=0)
    np.exp(scores, out=scores)
    scores /= scores.sum(axis=0)
    return scores


def linear_scores(points: Any, coefficients: np.ndarray, intercepts: np.ndarray) -> np.ndarray:
    """One row per row of `coefficients`, one column per point."""
    scores = np.ascontiguousarray(coefficients @ points.T)
    scores += intercepts[:, None]
    return scores


def class_precedence(rows: ScaledRows) -> np.ndarray:
    """A rank for each class that owes nothing to its name: by its size, then by its rows."""
    class_weights = np.bincount(rows.y, rows.sample.weights)
    keys = [class_weights]
    if len(set(class_weights.tolist())) < len(class_weights):
        classes = rows.y.astype(np.intp) if rows.is_level.any() else None
        contents = np.round(1e4 * content_keys(rows.points, rows.is_level, classes)) * rows.weights
        keys = [
            by_first_appearance(rows.y, len(class_weights)).argsort(),
            np.bincount(rows.y, contents),
            class_weights,
        ]
    return np.argsort(np.lexsort(keys))


def break_ties(probabilities: np.ndarray, precedence: np.ndarray) -> None:
    """Break ties by `precedence`, in place, or the first class in sorted order would always win."""
    is_best = probabilities >= probabilities.max(axis=0) - _TIE / 10
    if np.count_nonzero(is_best) > is_best.shape[1]:
        tied = np.flatnonzero(is_best.sum(axis=0) > 1)
        winners = np.where(is_best[:, tied], precedence[:, None], -1).argmax(axis=0)
        probabilities[:, tied] *= 1 - _TIE
        probabilities[winners, tied] += _TIE
