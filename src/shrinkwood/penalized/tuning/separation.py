"""Columns that predict some rows perfectly, whose slopes only the penalty keeps finite.

Their held-out loss falls for ever as the penalty vanishes, by amounts that are no evidence:
n rows cannot tell a chance of 1/n from one of 10⁻⁹.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.penalized.partitioned.partition_problem import PartitionedSet
from shrinkwood.penalized.problems.interface import TrainingSet
from shrinkwood.penalized.problems.row_problem import RowProblem
from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.penalized.solvers.path import Path, Penalty, unit_of
from shrinkwood.penalized.tuning.cv_path import CVPath

_LEAST_GAIN = 2.0  # in deviance over all rows: what AIC asks of one more coefficient
_SUBSAMPLE_ROWS = 500  # rows, which clear most columns


def separating_columns(
    training: TrainingSet, penalty: Penalty, lam: float, fit: Path
) -> np.ndarray:
    """The columns of `fit` that separate the response: each alone, or else all together.

    The second takes an unpenalised fit, so it is tried only under a penalty too weak to matter.
    """
    if not (
        isinstance(training, RowProblem | PartitionedSet)
        and training.family.can_separate
        and len(fit.columns)
    ):
        return fit.columns[:0]
    columns = fit.columns
    if isinstance(training, PartitionedSet):
        inside, others = training.extremes[:, :, columns] * [[1], [-1]]
        columns = columns[_are_apart(inside, others, training.intercept)]
    else:
        loss = training.loss
        n_subsample = _SUBSAMPLE_ROWS if len(columns) < loss.y.shape[1] else _SUBSAMPLE_ROWS // 20
        if loss.y.shape[1] > 2 * n_subsample and not training.columns.is_sparse:
            columns = _one_sided(loss.thinned(n_subsample), columns, training.intercept)
        columns = _one_sided(loss, columns, training.intercept)
    if len(columns) or not 0 < lam <= _negligible_lam(training, penalty, fit.columns):
        return columns
    return columns if len(training.refit(fit.columns, fit)) else fit.columns


def _one_sided(loss: Loss, columns: np.ndarray, intercept: bool) -> np.ndarray:
    """The `columns` on which a class lies wholly to one side of the others, ties allowed.

    For counts, those on which every count above zero lies at one end.
    """
    if not len(columns):
        return columns
    values, separates = loss.values[1 + columns], np.zeros(len(columns), bool)
    for y in loss.y:
        inside, others = loss.family.sides(y)
        if not (inside.any() and others.any()):
            return columns
        separates |= _are_apart(_range(values[:, inside]), _range(values[:, others]), intercept)
    return columns[separates]


def _are_apart(inside: Iterable[Any], others: Iterable[Any], intercept: bool) -> np.ndarray:
    """From the least and the greatest values of each column, in two sets of rows."""
    (low, high), (least, most) = inside, others
    if intercept:
        return (high <= least) | (most <= low)
    return ((high <= 0) & (least >= 0)) | ((most <= 0) & (low >= 0))


def _range(values: np.ndarray | sparse.csr_array) -> list[np.ndarray]:
    ends = values.min(axis=1), values.max(axis=1)
    return [end.toarray().ravel() if sparse.issparse(end) else end for end in ends]


def _negligible_lam(training: TrainingSet, penalty: Penalty, columns: np.ndarray) -> float:
    """The lam at which the penalty on these columns weighs as much as one row."""
    l1, l2 = penalty.weights(training.std, unit_of(training.std))
    penalty_weight = (l1 + l2)[columns]
    return float(1 / (training.n * penalty_weight[penalty_weight > 0].min(initial=np.inf)))


def supported_length(training: TrainingSet, penalty: Penalty, cv_path: CVPath) -> int | None:
    """How many penalties of `cv_path` to keep, if its best one owes its weakness to separation.

    It then ends at the first negligible penalty that leaves the held-out deviance little to gain.
    """
    if not len(cv_path.lams):
        return None
    best = int(np.argmin(cv_path.mean))
    lam, fit = cv_path.lams[best], cv_path.penalised[best : best + 1]
    negligible = _negligible_lam(training, penalty, fit.columns)
    if lam > negligible or not len(separating_columns(training, penalty, lam, fit)):
        return None
    enough = cv_path.mean <= cv_path.mean[best] + _LEAST_GAIN / training.n
    return 1 + int(np.argmax(enough & (cv_path.lams <= negligible)))
