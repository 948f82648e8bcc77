"""The shares of an ensemble, from its members' held-out predictions (Breiman 1996).

For predictions P (members, rows), the shares w minimise Σ weight·loss(y, w'P) + ridge·|w|² over
w ≥ 0 with Σw = 1. Each Newton step minimises the quadratic model on that simplex, and is halved
until the objective does not rise.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.narrowing import has_out_of_bag
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families import default_family
from shrinkwood.numerics.products import gram
from shrinkwood.numerics.seeds import random_rows
from shrinkwood.resampling.cross_fit import Split, cross_fit_each, fit_fold, in_row_order
from shrinkwood.resampling.folds import Fold, make_folds
from shrinkwood.resampling.split import forward_folds

_FOLDS = 5
_ENOUGH_HELD_OUT = 3_000  # rows; a long table reaches it with fewer than all the folds
_MOST_ROWS = 20_000
# The loss of so many rows, times the squared shares, is added to the total. Members that the rows
# cannot tell apart then share alike, which averages their noise away.
_RIDGE_ROWS = 5
_LEAST_SHARE = 1e-4
_MOST_STEPS, _TOLERANCE, _LEAST_MEAN = 50, 1e-4, 1e-6


def learn_shares(predicted: np.ndarray, sample: Sample, rows: np.ndarray) -> np.ndarray:
    """The shares, none negative and adding up to 1, under which the mean has the lowest loss.

    `predicted` holds, member by member, the held-out predictions of these `rows` of the sample.
    """
    count, subsample = len(predicted), random_rows(len(rows), _MOST_ROWS, 0)
    equal = np.full(count, 1 / count)
    if count == 1 or not len(rows):
        return equal
    predicted, y = predicted[:, subsample], sample.y[rows[subsample]]
    weights = np.ones(len(y)) if sample.weights is None else sample.weights[rows[subsample]]
    family = default_family(sample.task, sample.n_classes)

    if sample.classes is not None:  # the loss reads one probability, that of the row's own class
        predicted, y = predicted[:, np.arange(len(y)), y, None], np.zeros(len(y), np.intp)

    def loss(shares: np.ndarray) -> float:
        return float(weights @ family.loss(y, mixed(shares, predicted)))

    member_losses = np.array([loss(shares) for shares in np.eye(count)])
    shares = np.eye(count)[member_losses.argmin()]
    if not member_losses.min() > 0:
        return shares
    usable, ridge = (
        member_losses < 1e6 * member_losses.min(),
        _RIDGE_ROWS * member_losses.min() / len(y),
    )
    columns, lowest = predicted[usable].reshape(usable.sum(), -1), member_losses.min() + ridge
    for _ in range(_MOST_STEPS):
        current, step = shares[usable], np.zeros(count)
        mean = current @ columns
        gradient, curvature = weights * _derivatives(sample.task, y, mean)
        deviations = columns - mean  # steps add up to 0, so what the members share drops out
        hessian = gram(deviations.T, curvature) / (2 * ridge) + np.eye(len(current))
        step[usable] = _step_on_simplex(
            hessian, deviations @ gradient / (2 * ridge) + current, current
        )
        for candidate in shares + 0.5 ** np.arange(12)[:, None] * step:
            if (objective := loss(candidate) + ridge * (candidate @ candidate)) <= lowest:
                shares, lowest = candidate, objective
                break
        if family.is_least_squares or np.abs(step).max() < _TOLERANCE:
            break
    shares = np.where(shares > _LEAST_SHARE, shares, 0)
    return shares / shares.sum()


def _derivatives(task: Task, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The gradient and the curvature of each row's loss, in its prediction."""
    if task == "regression":
        return 2 * np.array([mean - y, np.ones(len(y))])
    mean = np.maximum(mean, _LEAST_MEAN)
    if task == "count":
        return 2 * np.array([1 - y / mean, y / mean**2])
    return np.array([-1 / mean, 1 / mean**2])


def _step_on_simplex(hessian: np.ndarray, gradient: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Newton's step among shares that stay positive and add up to 1, by an active set.

    SciPy's solvers would cost every report more to import than all its steps take.
    """
    shares, is_active = start.copy(), start > 0
    for _ in range(_MOST_STEPS * len(start)):
        slopes = gradient + hessian @ (shares - start)
        sides = np.column_stack([slopes[is_active], np.ones(is_active.sum())])
        descent, balance = np.linalg.solve(hessian[np.ix_(is_active, is_active)], sides).T
        multiplier, move = descent.sum() / balance.sum(), np.zeros(len(start))
        move[is_active] = multiplier * balance - descent
        reach = np.divide(shares, -move, out=np.full(len(start), np.inf), where=move < 0)
        shares += min(reach.min(), 1) * move
        if reach.min() < 1:
            shares[reach.argmin()], is_active[reach.argmin()] = 0, False
            continue
        gains = np.where(is_active, 0, multiplier - slopes - hessian @ move)
        if gains.max() <= _TOLERANCE**2:
            break
        is_active[gains.argmax()] = True
    return shares - start


def mixed(shares: np.ndarray, predicted: np.ndarray | Sequence[np.ndarray]) -> np.ndarray:
    """The members' predictions, weighted by their shares."""
    return np.einsum("m,m...->...", shares, predicted)


def held_out_predictions(
    members: Sequence[tuple[Supervised, Sample]], seed: int, n_jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Of fitted members, each with its training rows: their predictions, and of which rows.

    A member is fitted again on folds, unless it has predicted its rows out of bag.
    """
    sample = members[0][1]
    is_clustered = sample.groups is None and sample.roles.cluster is not None
    may_use_bags = sample.time is None and not is_clustered
    predicted = {
        k: member.oob_prediction_
        for k, (member, _) in enumerate(members)
        if has_out_of_bag(member) and may_use_bags
    }
    others = [k for k in range(len(members)) if k not in predicted]
    if others:
        folds = _folds(sample, seed)
        if not folds:
            return np.empty((len(members), 0)), np.empty(0, np.intp)
        tasks = [(partial(_predict_fold, members[k][0]), members[k][1]) for k in others]
        for k, parts in zip(others, cross_fit_each(tasks, folds, n_jobs), strict=True):
            predicted[k] = in_row_order(parts, folds, sample.n)
    stacked = np.array([predicted[k] for k in range(len(members))])
    rows = np.flatnonzero(np.isfinite(stacked).reshape(len(members), sample.n, -1).all(axis=(0, 2)))
    return stacked[:, rows], rows


def _folds(sample: Sample, seed: int) -> list[Fold]:
    """Groups, or else clusters, stay whole, and time runs forward. None if the rows allow none."""
    units = sample.groups
    if units is None and sample.roles.cluster is not None:
        units = sample.roles.cluster.reshape(sample.n, -1)[:, 0]
    try:
        if sample.time is None:
            folds = make_folds(_FOLDS, sample.with_roles(groups=units), seed)
        else:
            cuts = np.arange(1, _FOLDS + 1) / (_FOLDS + 1)
            folds = forward_folds(sample.time, cuts, sample.groups)[::-1]
    except ShrinkwoodError:
        return []
    held_out = np.cumsum([len(test) for _, test in folds])
    return folds[: np.searchsorted(held_out, _ENOUGH_HELD_OUT) + 1]


def _predict_fold(member: Supervised, split: Split) -> np.ndarray:
    """Missing where the fold is too poor to learn from, as when it lacks one of two classes."""
    train, test, _ = split
    try:
        return fit_fold(member, split._replace(train=train.with_roles(time=None))).predict(test)
    except ValueError:
        return np.full((test.n, test.n_classes) if test.n_classes else test.n, np.nan)
