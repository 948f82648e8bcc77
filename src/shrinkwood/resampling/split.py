"""Which rows are held out: one split, or folds that move forward in time."""

from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Table, as_frame
from shrinkwood.design.roles import coded_role, role_vector
from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.resampling.folds import Fold, stratified_permutation


def split(
    data: Any,
    test_size: float = 0.3,
    *,
    stratify: Any = None,
    groups: Any = None,
    time: Any = None,
    random_state: RandomState = 0,
) -> tuple[Any, Any]:
    """Cut a table into training rows and test rows, each in its original order.

    `stratify` keeps each class's share, `groups` keeps each group on one side, and `time` holds
    out the latest rows. Each is a column's name, or one value per row.

    >>> import shrinkwood as sw
    >>> train, test = sw.split(sw.datasets.load("recidivism"), stratify="arrest")
    >>> len(train), len(test)
    (302, 130)
    """
    frame = as_frame(data)
    table = None if frame is None else Table(frame)
    n = np.shape(data)[0] if frame is None else len(frame)
    codes: dict[str, Any] = {}
    for role, value in {"stratify": stratify, "groups": groups, "time": time}.items():
        if value is not None:
            values = role_vector(role, value, table, n)
            name = value if isinstance(value, str) else role
            if role != "stratify" and pd.isna(values).any():
                raise ShrinkwoodError(
                    "{name!r} has missing values, so some rows have no side.", name=name
                )
            codes[role] = coded_role(role, values, name)
    fold = one_split(
        n, test_size, as_seed(random_state), *map(codes.get, ("stratify", "groups", "time"))
    )
    train, test = (_rows_of(data, frame, rows) for rows in fold)
    return train, test


def _rows_of(data: Any, frame: pd.DataFrame | None, rows: np.ndarray) -> Any:
    if frame is None or (isinstance(data, np.ndarray) and data.dtype.names is None):
        return data[rows] if hasattr(data, "shape") else np.asarray(data)[rows]
    is_polars_or_arrow = hasattr(data, "schema") and not isinstance(data, pd.DataFrame)
    if not is_polars_or_arrow:
        return frame.iloc[rows]
    import narwhals

    return narwhals.from_native(data, eager_only=True)[rows.tolist()].to_native()


def one_split(
    n: int,
    test_size: float,
    seed: int,
    strata: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    time: np.ndarray | None = None,
) -> Fold:
    check_number("test_size", test_size, 0, 1, strict=True)
    if time is not None:
        (fold,) = forward_folds(time, np.array([1 - test_size]), groups)
        return fold
    rank = stratified_permutation(n, seed, strata, groups)
    units = int(rank.max(initial=0)) + 1
    if units < 2:
        if groups is None:
            raise ShrinkwoodError("A split needs at least two rows.")
        raise ShrinkwoodError("A split needs at least two groups.")
    n_held_out = min(max(round(test_size * units), 1), units - 1)
    # Evenly spaced ranks, so that each stratum gives its share.
    is_test = (rank * n_held_out + units // 2) % units >= units - n_held_out
    return np.flatnonzero(~is_test), np.flatnonzero(is_test)


def forward_folds(time: np.ndarray, shares: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
    """Cut time after these shares of the rows; each period is predicted from all before it.

    Rows of one date stay together. A group with rows in the period is not trained on.
    """
    moments, counts = np.unique(time, return_counts=True)
    if len(moments) < 2:
        raise ShrinkwoodError("The time column has a single value, so there is no later row.")
    earlier = np.cumsum(counts)[:-1]
    nearest = np.unique([np.abs(earlier - share * len(time)).argmin() for share in shares])
    edges = [*moments[nearest + 1], np.inf]
    folds = []
    for start, stop in pairwise(edges):
        is_train, is_test = time < start, (time >= start) & (time < stop)
        if groups is not None:
            is_train &= ~np.isin(groups, groups[is_test])
        if not is_train.any():
            raise ShrinkwoodError(
                "Every group also has later rows, so none is left to train on. Use groups to"
                " predict new groups, or time to predict later rows, but not both here."
            )
        folds.append((np.flatnonzero(is_train), np.flatnonzero(is_test)))
    return folds
