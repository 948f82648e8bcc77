"""Sets of predictors that carry much the same information, and so can stand in for each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label, unknown_column
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.sample import Sample
from shrinkwood.design.training_rows.domain import sampled_rows
from shrinkwood.errors import ShrinkwoodError, check_number
from shrinkwood.numerics.distances import as_dense

Together = bool | float | Sequence[Sequence[str]] | Mapping[str, Sequence[str]]

STRONG = 0.8
_FEWEST_ROWS = 10


def correlated_groups(
    rows: Sample | RawRows, variables: list[str], threshold: float = STRONG
) -> list[list[str]]:
    """Sets of numeric variables whose rank correlations reach `threshold` in mean size (average
    linkage). The response plays no part.
    """
    numbers = _numbers(rows.take(sampled_rows(rows.n, len(variables))), variables)
    if numbers.shape[1] < 2:
        return []
    sizes = numbers.rank().corr(min_periods=_FEWEST_ROWS).abs().fillna(0).to_numpy()
    labels = _average_linkage(sizes, threshold - 1e-12)
    groups = (list(numbers.columns[labels == k]) for k in dict.fromkeys(labels))
    return [group for group in groups if len(group) > 1]


def _average_linkage(similarity: np.ndarray, least: float) -> np.ndarray:
    """A label per row, once no two sets are as similar as `least`. SciPy's is slow to import."""
    means, labels = similarity.copy(), np.arange(len(similarity))
    np.fill_diagonal(means, -np.inf)
    while means.max() >= least:
        pair = list(np.unravel_index(means.argmax(), means.shape))
        sizes = np.bincount(labels)[pair]
        means[pair[0]] = means[:, pair[0]] = np.average(means[pair], axis=0, weights=sizes)
        means[pair[1]] = means[:, pair[1]] = -np.inf
        labels[labels == pair[1]] = pair[0]
    return labels


def shuffled_sets(
    together: Any, rows: Sample | RawRows, variables: list[str], listed: list[str]
) -> dict[str, list[str]]:
    """By name, the variables of each shuffle: those that go `together`, and the others alone.

    Of a model's `variables`, only those `listed` are searched for correlations or shuffled alone.
    """
    if together is None or isinstance(together, bool | np.bool_):
        together = correlated_groups(rows, listed) if together else []
    elif np.isscalar(together):
        check_number("together", together, 0, 1)
        together = correlated_groups(rows, listed, together)  # type: ignore[arg-type]
    groups = list(together.values() if isinstance(together, Mapping) else together)
    if not all(pd.api.types.is_list_like(group) and len(group) for group in groups):
        raise ShrinkwoodError("together takes lists of columns, as in [['height', 'weight']].")
    groups = [list(map(label, group)) for group in groups]
    names = map(label, together) if isinstance(together, Mapping) else map(" + ".join, groups)
    alone = dict.fromkeys(variables)
    for name in (name for group in groups for name in group):
        if name not in variables:
            raise unknown_column(name, variables)
        if name not in alone:
            raise ShrinkwoodError("together lists {name!r} twice. Keep it in one group.", name=name)
        del alone[name]
    sets = dict(zip(names, groups, strict=True))
    for name in sets.keys() & alone.keys():
        raise ShrinkwoodError(
            "The group {name!r} has the name of another variable. Rename it.", name=name
        )
    return sets | {name: [name] for name in listed if name in alone}


def _numbers(rows: Sample | RawRows, variables: list[str]) -> pd.DataFrame:
    if isinstance(rows, RawRows):
        return pd.DataFrame({name: rows.column(name) for name in variables}).select_dtypes("number")
    dense = as_dense(rows.columns.numbers)
    return pd.DataFrame(dense, columns=rows.design.schema.numbers).filter(variables)
