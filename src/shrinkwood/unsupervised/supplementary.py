"""Variables that take no part in a PCA, placed on its components from sums that merge."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pandas as pd

from shrinkwood.design.complete_rows import NoRowsError
from shrinkwood.design.frames.table import (
    Table,
    as_factor,
    as_numbers,
    as_table,
    is_dask,
    label,
    one_or_several,
)
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.moments import Moments, cross_products, merged, std_of
from shrinkwood.runtime.records import saved

if TYPE_CHECKING:
    from shrinkwood.unsupervised.pca_results import Components


@saved("Placed")
@dataclass(frozen=True, eq=False)
class VariableCoordinates:
    """Numbers and levels on the components, an entry each.

    Attributes:
        terms: the variable that each belongs to.
        shares: of the rows, for a level; NaN for a number.
        correlations: with each component; a level's are those of its indicator.
        reach: for a level, its squared correlations times the variances, over all components,
            kept or not. It is to a level's mean point what the squared length is to a row.
    """

    names: Annotated[list[str], "entries"]
    terms: Annotated[list[str], "entries"]
    shares: Annotated[np.ndarray, "entries"]
    correlations: Annotated[np.ndarray, "entries, components"]
    reach: Annotated[np.ndarray, "entries"]

    @property
    def is_level(self) -> np.ndarray:
        return ~np.isnan(self.shares)

    def __add__(self, other: "VariableCoordinates") -> "VariableCoordinates":
        return VariableCoordinates(
            self.names + other.names,
            self.terms + other.terms,
            np.concatenate([self.shares, other.shares]),
            np.concatenate([self.correlations, other.correlations]),
            np.concatenate([self.reach, other.reach]),
        )


def names_given(supplementary: Any) -> list[str]:
    if supplementary is None:
        return []
    return list(dict.fromkeys(map(label, one_or_several(supplementary))))


def place(
    pca: "Components", X: Any, names: list[str], sample_weight: Any
) -> list[VariableCoordinates]:
    summarise = partial(_sums_of_block, pca, names, sample_weight)
    if is_dask(X):
        import dask

        from shrinkwood.runtime.parallel.cluster import computed

        read = {*names, *pca.design_.schema.sources(), *pca.protocol.named_roles().columns()}
        blocks = X[[name for name in X.columns if label(name) in read]].to_delayed()
        parts = computed(*map(dask.delayed(summarise, traverse=False), blocks))
    else:
        parts = [summarise(X)]
    weights, *sums = zip(*filter(None, parts), strict=True)
    sdev = pca.sdev_ * np.sqrt(pca._variance_ratio())

    def standardised(means: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = (means - pca._scaled_mean()) @ pca.directions_
        return ratio(scores, sdev), pca._squared_lengths(means) / pca._variance_ratio()

    return [
        _coordinates(name, list(block_sums), sum(weights), standardised)
        for name, block_sums in zip(names, sums, strict=True)
    ]


def _sums_of_block(
    pca: "Components", names: list[str], sample_weight: Any, block: Any
) -> list[Any]:
    """The weight of a block of rows, then each variable's sums; empty if no row is usable."""
    try:
        sample = pca.protocol.read_quietly(
            block, roles=pca.protocol.named_roles(), sample_weight=sample_weight
        )
    except NoRowsError:
        return []
    if not sample.n:
        return []
    weights = np.ones(sample.n) if sample.counts is None else sample.counts
    if sample.prior_weights is not None:  # as given: blocks do not share their mean
        weights = weights * sample.prior_weights
    rows = sample.rows, weights, pca.scaling_.apply(sample.matrix())
    table, scores = as_table(block), pca.protocol.transform_sample(sample)
    return [weights.sum(), *(_sums_of(table, name, *rows, scores) for name in names)]


def _sums_of(
    table: Table, name: str, rows: np.ndarray, weights: np.ndarray, points: Any, scores: np.ndarray
) -> Moments | pd.DataFrame | None:
    """Of one variable in one block of rows; None if it has no value there.

    A number gives its moments with the scores; a factor, each level's weight and sum of points.
    """
    series = table.series(name).iloc[rows]
    present = np.flatnonzero(series.notna())
    if not len(present):
        return None
    if table.kind(name) != "factor":
        values = as_numbers(series, name)[present]
        if not np.isfinite(values).all():
            raise ShrinkwoodError("{name!r} has infinite values. Make them missing.", name=name)
        return cross_products(np.column_stack([values, scores[present]]), weights[present])
    factor = as_factor(series)
    codes, count = factor.codes[present].astype(np.intp), len(factor.levels)
    sums = group_sums(points[present], codes, count, weights[present])
    level_weight = np.bincount(codes, weights[present], count)
    return pd.DataFrame(np.column_stack([level_weight, sums]), factor.levels)


def _coordinates(
    name: str,
    parts: list[Any],
    total: float,
    standardised: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]],
) -> VariableCoordinates:
    """`standardised(means)` gives mean points' scores in standard deviations, and their lengths."""
    parts = [part for part in parts if part is not None]
    if not parts:
        raise ShrinkwoodError(
            "The supplementary variable {name!r} has no value in the rows used.", name=name
        )
    if isinstance(parts[0], Moments):
        moments, undefined = merged(parts), np.full(1, np.nan)
        sdev = std_of(moments.cross.diagonal() / moments.weight, moments.mean)
        correlations = ratio(moments.cross[:1, 1:] / moments.weight, sdev[0] * sdev[1:])
        return VariableCoordinates([name], [name], undefined, correlations, undefined)
    is_ordered = all(part.index.equals(parts[0].index) for part in parts)
    table = pd.concat(parts).groupby(level=0, sort=not is_ordered).sum()
    table = table[table[0] > 0]
    level_weight, sums = table.to_numpy()[:, 0], table.to_numpy()[:, 1:]
    odds = ratio(
        level_weight, np.where(level_weight < total * (1 - 1e-12), total - level_weight, 0)
    )
    scores, squared_lengths = standardised(sums / level_weight[:, None])
    names = [f"{name}[{level}]" for level in table.index]
    correlations = scores * np.sqrt(odds[:, None])
    return VariableCoordinates(
        names, [name] * len(names), level_weight / total, correlations, squared_lengths * odds
    )


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """NaN where there is nothing to divide by, as for a constant column."""
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
