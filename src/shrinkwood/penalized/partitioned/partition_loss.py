"""A family's loss over partitions. One pass evaluates it at every penalty, for every fold.

Fit 0 has all the rows, and fit k leaves out fold k − 1.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkwood.design.blocks import added
from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.penalized.problems.held_out import HeldOutRows
from shrinkwood.penalized.solvers.arrays import FitArrays
from shrinkwood.penalized.solvers.columns import ScaledColumns, sparse_if_mostly_zeros
from shrinkwood.penalized.solvers.loss import Loss
from shrinkwood.penalized.solvers.path import Path
from shrinkwood.resampling.partition_folds import PartitionFolds
from shrinkwood.runtime.parallel.threads import row_blocks

_POINTS_AT_ONCE = 48  # whose running sums stay in the cache


class Coding(NamedTuple):
    """How a fit's columns are computed, then standardised. `scale` holds no rows."""

    design: Design
    scale: ScaledColumns


class PartitionDerivatives(NamedTuple):
    """Sums over rows. `gradients` has each point's over its own fit's rows.

    By fold, `parts` has the gradients of the points of fit 0, and `hessians` those of the anchors.
    """

    gradients: np.ndarray
    parts: np.ndarray
    hessians: np.ndarray


@dataclass(frozen=True)
class PartitionLoss:
    """`codings` and `weights` have an entry per fit; the latter is the total of its rows."""

    folds: PartitionFolds
    family: Family
    codings: list[Coding]
    weights: np.ndarray

    def derivatives(
        self, fits: np.ndarray, coefs: np.ndarray, anchors: np.ndarray
    ) -> PartitionDerivatives:
        """At the rows of `coefs` and of `anchors`, which are standardised, the intercept first."""
        shared = self.family, self.codings, self.folds.count
        task = partial(_derivatives, *shared, fits, coefs, anchors)
        return PartitionDerivatives(*self.folds.reduce(added, task))

    def held_out(self, paths: list[Path], scoring: str) -> list[np.ndarray]:
        """The mean loss along each fold's path, on the rows that it left out."""
        task = partial(_held_out, self.family, self.codings[1:], paths, scoring)
        totals = self.folds.reduce(added, task)
        return [total[:-1] / total[-1] for total in totals]

    def curvatures(self, path: Path) -> np.ndarray:
        """The rows' mean curvature at each solution of fit 0."""
        coefs = self.codings[0].scale.from_path(path)
        task = partial(_curvatures, self.family, self.codings[0], coefs)
        return self.folds.parts.reduce(added, task)[0] / self.weights[0]


def _loss(family: Family, coding: Coding, block: Sample) -> Loss:
    block = block.with_design(coding.design)
    values = np.ones((1 + len(coding.design.names), block.n))
    np.subtract(block.dense().T, coding.scale.centre[:, None], out=values[1:])
    values[1:] /= coding.scale.unit[:, None]
    values = sparse_if_mostly_zeros(values.T).T
    arrays = FitArrays.of(block, family)
    weights = arrays.weights_of(np.arange(block.n))
    return Loss(family, values, arrays.y[None].astype(np.float64), weights[None], arrays.offset)


def _by_fold(block: Sample, fold: np.ndarray) -> Iterator[tuple[int, Sample]]:
    return ((int(k), block.take(np.flatnonzero(fold == k))) for k in np.unique(fold))


def _derivatives(
    family: Family,
    codings: list[Coding],
    n_folds: int,
    fits: np.ndarray,
    coefs: np.ndarray,
    anchors: np.ndarray,
    block: Sample,
    fold: np.ndarray,
) -> tuple[np.ndarray, ...]:
    m, is_full_fit = coefs.shape[1], fits == 0
    gradients, parts = np.zeros_like(coefs), np.zeros((n_folds, is_full_fit.sum(), m))
    hessians = np.zeros((n_folds, len(anchors), m, m))
    coded_as = fits if codings[0].design.learns else np.zeros_like(fits)
    with np.errstate(all="ignore"):  # a step that overflows is shortened
        for k, rows in _by_fold(block, fold):
            loss, fold_gradients = _loss(family, codings[0], rows), np.zeros_like(coefs)
            hessians[k] = [loss.hessian(anchor, 0) for anchor in anchors]
            for coding in np.unique(coded_as[fits != k + 1]):
                points = np.flatnonzero((coded_as == coding) & (fits != k + 1))
                loss = _loss(family, codings[coding], rows) if coding else loss
                for batch in map(points.__getitem__, row_blocks(len(points), _POINTS_AT_ONCE)):
                    fold_gradients[batch] = loss.gradients(
                        coefs[batch], np.zeros(len(batch), np.intp)
                    )
            gradients += fold_gradients
            parts[k] = fold_gradients[is_full_fit]
    return gradients, parts, hessians


def _held_out(
    family: Family,
    codings: list[Coding],
    paths: list[Path],
    scoring: str,
    block: Sample,
    fold: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """For each fold, its total losses and then its weight."""
    totals = [np.zeros(len(path) + 1) for path in paths]
    for k, rows in _by_fold(block, fold):
        arrays = FitArrays.of(rows.with_design(codings[k].design), family)
        scored = HeldOutRows(arrays, np.arange(rows.n), scoring)
        with np.errstate(over="ignore"):  # at a penalty that has not converged
            totals[k] = np.append(scored.loss(paths[k]), 1.0) * scored.weight
    return tuple(totals)


def _curvatures(
    family: Family, coding: Coding, coefs: np.ndarray, block: Sample
) -> tuple[np.ndarray]:
    loss = _loss(family, coding, block)
    return (np.array([loss.mean_curvature(loss.predictor(coef)) for coef in coefs]),)
