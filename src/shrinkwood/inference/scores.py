"""What a covariance needs of an estimator that sets a sum of scores to zero.

The sandwich is `bread @ meat @ bread.T`, where the bread inverts the derivative of the total score
and the meat estimates that score's variance. Only the meat depends on the rows' structure.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.cr2 import CR2
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.products import gram

Labeller: TypeAlias = Callable[[Sample], np.ndarray]
"""For any block of the fit's rows, a number for each row, or a column of them for each way."""

CovarianceEstimator: TypeAlias = Callable[["Scores"], Covariance]


@dataclass(frozen=True, eq=False)
class Cells:
    """The scores in memory, by row or by combination of labels.

    Attributes:
        labels: for each way, its distinct labels in order.
        codes: for each way, each cell's position in those labels.
        sums_by: given a code from 0 for each cell, the total score under each code.
        leverages: by cell, where the estimator has them at hand.
    """

    labeller: Labeller
    labels: list[np.ndarray]
    codes: list[np.ndarray]
    sums_by: Callable[[np.ndarray], np.ndarray]
    leverages: np.ndarray | None = None


def coded_ways(labels: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The `labels` and `codes` of `Cells`, from what a `Labeller` gives."""
    distinct, codes = [], []
    for way in labels.reshape(len(labels), -1).T:
        if way.dtype.kind in "iu" and way.min() >= 0 and way.max() <= 4 * len(way):
            positions, present = compacted(way, int(way.max()) + 1)  # which spares a sort
        else:
            present, positions = np.unique(way, return_inverse=True)
        distinct.append(present)
        codes.append(np.ascontiguousarray(positions))
    return distinct, codes


@dataclass(eq=False, kw_only=True)
class Scores:
    """A subclass gives `meat` and `cells`, wherever its rows are held.

    Attributes:
        head: some of the rows, which show the design and the roles.
        n: the rows, each as often as it stands.
        rank: the rows that the estimates use up, for small-sample factors.
        classical: the covariance that the model itself implies.
        robust_kind: "hc1", or "hc0" where by custom no small-sample factor applies.
    """

    head: Sample
    n: float
    rank: int
    bread: np.ndarray
    classical: Covariance
    robust_kind: str = "hc1"

    def meat(self) -> np.ndarray:
        """The sum of each row's score times its transpose.

        A row that is fitted whatever its value shows no variance, so it brings the model's.
        """
        raise NotImplementedError

    def leave_one_out_meat(self) -> np.ndarray:
        """`meat`, with each score as it would be had its row been left out of the fit."""
        raise ShrinkwoodError(
            "se='hc3' is not available with fixed effects, instruments or survival times. Use"
            " se='hc1', or cluster."
        )

    def cells(self, labeller: Labeller) -> Cells:
        raise NotImplementedError

    def sums(self, labeller: Labeller) -> tuple[np.ndarray, np.ndarray]:
        """The distinct labels of one way, in order, and the total score under each."""
        cells = self.cells(labeller)
        return cells.labels[0], cells.sums_by(cells.codes[0])

    def replicate_shifts(self, factors: np.ndarray) -> np.ndarray:
        """How the parameters move, a row for each row of `factors`, when the weight of each row
        of the user's table is multiplied by its factor. Here by one step; a subclass may refit."""
        rows, totals = self.sums(lambda block: block.rows)
        return (factors[:, rows] - 1) @ totals @ self.bread.T

    def rank_across(self, cells: Cells) -> int:
        """`rank`, less the effects that lie within these clusters and so cost them nothing."""
        return self.rank

    def cr2(self, cells: Cells, way: int, sums: np.ndarray, factor: float) -> CR2 | None:
        """The correction for one way's clusters, which have these `sums` and this small-sample
        `factor`. None where it is negligible, or the estimator has no leverages."""
        return None

    def coefficient_contrasts(self) -> np.ndarray:
        """The multiples of the parameters that give the coefficients."""
        return np.eye(len(self.bread))


class RowScores(Scores):
    """Of an estimator whose `head` holds all its rows. A subclass gives `by_row`."""

    def by_row(self) -> np.ndarray:
        """The score of one copy of each row: rows by parameters."""
        raise NotImplementedError

    def meat(self) -> np.ndarray:
        return gram(self.by_row(), self.head.counts)

    def cells(self, labeller: Labeller) -> Cells:
        sums_by = partial(group_sums, self.by_row(), weights=self.head.counts)
        return Cells(labeller, *coded_ways(labeller(self.head)), sums_by)
