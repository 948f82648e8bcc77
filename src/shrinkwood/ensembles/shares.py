"""The shares of an ensemble, from its members' held-out predictions (Breiman 1996)."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.families import default_family
from shrinkwood.resampling.cross_fit import Split, cross_fit_each, fit_fold, in_row_order
from shrinkwood.resampling.folds import Fold, at_most, make_folds
from shrinkwood.resampling.split import forward_folds

_FOLDS = 5
_ENOUGH_HELD_OUT = 3_000  # rows; a long table reaches it with fewer than all the folds
_MOST_ROWS = 20_000
# The loss of so many rows, times the squared shares, is added to the total. Members that the rows
# cannot tell apart then share alike, which averages their noise away.
_PULL_TO_EQUAL = 5
_LEAST_SHARE = 1e-4


def learn_shares(predicted: np.ndarray, sample: Sample, rows: np.ndarray) -> np.ndarray:
    """The shares, none negative and adding up to 1, under which the mean has the lowest loss.

    `predicted` holds, member by member, the held-out predictions of these `rows` of the sample.
    """
    from scipy.optimize import minimize

    count, some = len(predicted), at_most(np.arange(len(rows)), _MOST_ROWS, 0)
    equal = np.full(count, 1 / count)
    if count == 1 or not len(rows):
        return equal
    predicted, y = predicted[:, some], sample.y[rows[some]]
    weights = np.ones(len(y)) if sample.weights is None else sample.weights[rows[some]]
    family = default_family(sample.task, sample.n_classes)

    def loss(shares: np.ndarray) -> float:
        return float(weights @ family.loss(y, mixed(shares / shares.sum(), predicted)))

    # In units of the best member's loss, so that a wild member does not blunt the search.
    alone = np.array([loss(shares) for shares in np.eye(count)])
    best = np.eye(count)[alone.argmin()]
    if not alone.min() > 0:
        return best
    usable = alone < 1e6 * alone.min()
    found = minimize(
        lambda shares: loss(shares) / alone.min() + _PULL_TO_EQUAL / len(y) * (shares @ shares),
        best,
        method="SLSQP",
        bounds=[(0, float(is_usable)) for is_usable in usable],
        constraints={"type": "eq", "fun": lambda shares: shares.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-8},
    )
    shares = np.where(found.x > _LEAST_SHARE, found.x, 0)
    return shares / shares.sum()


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
        if member.has_out_of_bag and may_use_bags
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
