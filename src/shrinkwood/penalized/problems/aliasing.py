"""One answer where the lasso has many: aliased columns can share a slope in any proportion.

A solver leaves whatever shares its steps happened on, often a millionth for all but one column.
Moving them changes neither the fit nor the penalty (Tibshirani 2013, "The lasso problem and
uniqueness"). An L2 part makes the solution unique, so nothing here applies to it.
"""

import numpy as np
from scipy import linalg

from shrinkwood.penalized.problems.interface import TrainingSet
from shrinkwood.penalized.solvers.path import Path, Penalty, unit_of

_SAME = 1e-11
_NEGLIGIBLE = 1e-4  # of the largest standardised slope
_MOST_COMPARED = 1500


def first_copies(training: TrainingSet, penalty: Penalty) -> tuple[np.ndarray, np.ndarray]:
    """For each column, the first that is the same once standardised and as much penalised, and
    the sign between the two. Most columns are their own first copy."""
    first, sign = np.arange(len(training.std)), np.ones(len(training.std))
    if not penalty.is_lasso:
        return first, sign
    l1 = penalty.weights(training.std, unit_of(training.std))[0]
    columns = np.flatnonzero((l1 > 0) & (l1 < np.inf))
    if len(columns) < 2:
        return first, sign
    projections = training.signatures()[columns]
    sizes = np.sort(np.abs(projections[:, 0]))
    if (sizes[1:] - sizes[:-1]).min() > _SAME * np.abs(projections).max():
        return first, sign
    side = np.copysign(1.0, projections[:, 0])
    projections *= side[:, None] / np.abs(projections).max()
    order = np.argsort(projections[:, 0])
    differs = np.abs(np.diff(projections[order], axis=0)).max(axis=1) > _SAME
    group = np.empty(len(order), np.intp)
    group[order] = np.append(0, np.cumsum(differs))
    keys = np.column_stack([group, np.log(l1[columns]).round(6)])
    _, firsts, group = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    first[columns], sign[columns] = columns[firsts[group]], side * side[firsts[group]]
    return first, sign


def without_copies(training: TrainingSet, path: Path, first: np.ndarray, sign: np.ndarray) -> Path:
    """The same fits, with each slope given to its column's first copy."""
    if np.array_equal(first[path.columns], path.columns):
        return path
    columns, places = np.unique(first[path.columns], return_inverse=True)
    slopes = np.zeros((*path.intercepts.shape, len(columns)))
    np.add.at(slopes.T, places, (path.slopes * (sign * training.std)[path.columns]).T)
    return _with_slopes(training, path, columns, slopes / training.std[columns])


def without_aliased_remainders(training: TrainingSet, penalty: Penalty, fit: Path) -> Path:
    """One solution, less the tiny slopes of columns that the others in use add up to."""
    if not penalty.is_lasso or not 1 < len(fit.columns) <= _MOST_COMPARED:
        return fit
    std = training.std[fit.columns]
    slopes = fit.slopes[0] * std
    large = np.abs(slopes) > _NEGLIGIBLE * np.abs(slopes).max()
    tiny = ~large & (slopes != 0)
    if not tiny.any():
        return fit
    gram = training.gram(fit.columns)
    for row, others, small in zip(slopes, large, map(np.flatnonzero, tiny), strict=True):
        if not (others.any() and len(small)):
            continue
        block, cross = gram[np.ix_(others, others)], gram[np.ix_(others, small)]
        block.flat[:: len(block) + 1] *= 1 + _SAME
        combination = linalg.lu_solve(linalg.lu_factor(block), cross)
        is_aliased = (combination * cross).sum(axis=0) > (1 - 1e-9) * gram[small, small]
        row[others] += combination[:, is_aliased] @ row[small[is_aliased]]
        row[small[is_aliased]] = 0
    return _with_slopes(training, fit, fit.columns, slopes[None] / std)


def sparsest_across_classes(path: Path, penalty: Penalty) -> Path:
    """With an even number of classes, a column's slopes can all shift between the middle two at
    no cost. They shift to the nearer, which becomes 0."""
    half, is_odd = divmod(path.slopes.shape[1], 2)
    if is_odd or not penalty.is_lasso:
        return path
    ordered = np.sort(path.slopes, axis=1)
    low, high = ordered[:, half - 1], ordered[:, half]
    shift = np.where(np.abs(low) < np.abs(high), low, high) * (penalty.l1[path.columns] > 0)
    return Path(path.columns, path.intercepts, path.slopes - shift[:, None])


def _with_slopes(
    training: TrainingSet, path: Path, columns: np.ndarray, slopes: np.ndarray
) -> Path:
    """`path` with other slopes, and intercepts that keep its predictions at the mean."""
    means = training.means
    at_mean = path.intercepts + path.slopes @ means[path.columns]
    return Path.of(at_mean - slopes @ means[columns], slopes, columns)
