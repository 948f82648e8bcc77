"""From a QR factor to the estimable columns, their orthonormal basis and the least-squares fit."""

import zlib
from typing import Annotated, NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from shrinkwood.design.sample import Sample
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.qr import QRFactor, upper_of
from shrinkwood.runtime.records import saved

# A column is aliased when earlier ones leave less than this share of its centred length, or no
# more than the rounding of the stored values, which matters far from the origin.
ALIASED_BELOW = 1e-8
_SHIFT_ROUNDING = 1e-12


@saved("Basis")
class Basis(NamedTuple):
    """Coordinates `(1, x - centre) @ whitener` in which the training rows are orthonormal.

    `kept` and the rows of `whitener` run over the intercept and then the design's columns. The
    first k coordinates span the first k kept columns.
    """

    kept: Annotated[np.ndarray, "columns + 1"]
    centre: Annotated[np.ndarray, "columns"]
    whitener: Annotated[np.ndarray, "columns + 1, rank"]

    @property
    def rank(self) -> int:
        return int(self.whitener.shape[1])

    def of(self, matrix: np.ndarray) -> np.ndarray:
        """The coordinates of the rows of a design matrix, a contiguous column each."""
        coordinates = (self.whitener[1:].T @ (matrix - self.centre).T).T
        coordinates += self.whitener[0]
        return coordinates

    def coordinates(self, block: Sample) -> np.ndarray:
        """`of` the block's matrix. The latest are kept on the block, for the next iteration."""
        if not self.kept[1:].any():
            return np.tile(self.whitener[0], (block.n, 1))
        latest: dict[int, np.ndarray] = block.cached("coordinates", dict)
        key = zlib.crc32(self.whitener.ravel("K").data, zlib.crc32(self.centre.data))
        coordinates = latest.get(key)
        if coordinates is None:
            latest.clear()
            coordinates = latest[key] = self.of(dense(block))
        return coordinates

    def to_coefficients(self) -> np.ndarray:
        """The matrix that takes coordinates' coefficients to the intercept and the columns'."""
        matrix = self.whitener.copy()
        matrix[0] -= self.centre @ matrix[1:]
        return matrix

    def to_kept(self) -> np.ndarray:
        """`to_coefficients` without the aliased columns, which makes it square."""
        return self.to_coefficients()[self.kept]

    def from_coefficients(self, coefficients: np.ndarray) -> np.ndarray:
        shifted = coefficients.copy()
        shifted[0] += self.centre @ shifted[1:]
        return solve_triangular(self.whitener[self.kept], shifted[self.kept])

    def leading(self, rank: int) -> "Basis":
        """The basis of the first `rank` kept columns."""
        kept = self.kept & (np.cumsum(self.kept) <= rank)
        return Basis(kept, self.centre, self.whitener[:, :rank].copy())

    def aliased(self, names: list[str]) -> list[str]:
        """Of the design's columns, those that are not kept."""
        return [names[j] for j in np.flatnonzero(~self.kept[1:])]

    def check(self) -> None:
        if self.whitener.shape[1] != self.kept.sum():
            raise ValueError("the basis does not match its columns")


class Solution(NamedTuple):
    """`effects` are the coefficients of the basis: each takes its square off the residual sum."""

    basis: Basis
    effects: np.ndarray
    rss: float

    def coefficients(self) -> np.ndarray:
        """The intercept, then each column; 0 where aliased."""
        return self.basis.to_coefficients() @ self.effects


class RankTolerances(NamedTuple):
    """Per column: its length centred and as stored, that of its rounding errors, and the
    remainder that counts as none."""

    centred: np.ndarray
    size: np.ndarray
    noise: np.ndarray
    negligible: np.ndarray


def rank_tolerances(qr: QRFactor) -> RankTolerances:
    centred, first = qr.centred_lengths(), qr.upper[0]
    size = np.hypot(centred, first + first[0] * qr.centre)
    noise = qr.rounding * size
    negligible = ALIASED_BELOW * centred + _SHIFT_ROUNDING * np.abs(first) + noise
    return RankTolerances(centred[:-1], size[:-1], noise[:-1], negligible[:-1])


def varying(qr: QRFactor, intercept: bool) -> np.ndarray:
    """Which of (1, X) are not constant or, without an intercept, not zero."""
    tolerances = rank_tolerances(qr)
    varies = (tolerances.centred if intercept else tolerances.size) > tolerances.negligible
    varies[0] = intercept
    return varies


def solve(qr: QRFactor, intercept: bool, columns: np.ndarray | None = None) -> Solution:
    """Least squares on the design's `columns` (a mask), less those that earlier ones explain.

    It minimises Σ wᵢ (yᵢ - xᵢ'β)². The factor of (1, X, y), on the kept columns, is
    [[R, e], [0, r]], with R rank by rank: then β = R⁻¹e, and the residual sum of squares is r².
    """
    kept = varying(qr, intercept)
    if columns is not None:
        kept[1:] &= columns
    upper = qr.upper if intercept else qr.about(0.0)
    if not kept.all():
        upper = upper_of(upper[:, np.append(kept, True)])
    if (lacking := upper.shape[1] - len(upper)) > 0:
        upper = np.pad(upper, ((0, lacking), (0, 0)))
    upper = _without_aliased(upper, kept, rank_tolerances(qr))

    rank = len(upper) - 1
    whitener = np.zeros((len(kept), rank))
    effects = upper[:-1, -1].copy()
    if rank:
        whitener[kept] = lapack.dtrtri(upper[:-1, :-1])[0]
    if kept[0]:
        effects[0] += upper[0, 0] * qr.centre[-1]
    centre = qr.centre[1:-1] * intercept
    return Solution(Basis(kept, centre, whitener), effects, float(upper[-1, -1] ** 2))


def _without_aliased(upper: np.ndarray, kept: np.ndarray, tolerances: RankTolerances) -> np.ndarray:
    """Delete aliased columns from left to right, as R does, and clear them in `kept`."""
    doubtful = 1e4 * tolerances.negligible
    j = 0
    while True:
        remainders = np.abs(upper.diagonal()[:-1])
        suspects = np.flatnonzero(remainders[j:] <= doubtful[kept][j:])
        if not len(suspects):
            return upper
        j += int(suspects[0])
        column = np.flatnonzero(kept)[j]
        multiples = solve_triangular(upper[:j, :j], upper[:j, j]) if j else np.empty(0)
        inherited = np.abs(multiples) @ tolerances.noise[kept][:j]
        if remainders[j] > tolerances.negligible[column] + inherited:
            j += 1
            continue
        kept[column] = False
        rest = lapack.dtpqrt(0, 1, upper[j + 1 :, j + 1 :], upper[j : j + 1, j + 1 :])[0]
        upper = np.delete(upper[:-1], j, axis=1)
        upper[j:, j:] = rest


def spans_constant(qr: QRFactor, basis: Basis) -> bool:
    """Whether the model holds a constant, as an intercept or as all the dummies of a factor."""
    return bool(basis.kept[0]) or solve(qr, True, basis.kept[1:]).basis.rank <= basis.rank


def null_relations(qr: QRFactor, basis: Basis) -> np.ndarray:
    """For each aliased column, a column of multiples of (1, X) that add up to zero in every row."""
    aliased = np.flatnonzero(~basis.kept[1:]) + 1
    upper = (qr.upper if basis.kept[0] else qr.about(0.0))[:, :-1]
    if not len(aliased):
        return np.empty((len(basis.kept), 0))
    # A GLM's QR factor has its working weights, under which the basis is no longer orthonormal.
    relations = basis.whitener @ np.linalg.lstsq(upper @ basis.whitener, upper[:, aliased])[0]
    relations[aliased, np.arange(len(aliased))] = -1.0
    relations[0] -= basis.centre @ relations[1:]
    return relations


def span_of(qr: QRFactor, basis: Basis, columns: np.ndarray) -> tuple[Basis, np.ndarray]:
    """The basis of only some `columns` (a mask), and their orthonormal span within `basis`."""
    smaller = solve(qr, bool(basis.kept[0]), columns).basis
    coefficients, aliased = smaller.to_coefficients(), np.flatnonzero(~basis.kept[1:]) + 1
    coefficients += null_relations(qr, basis) @ coefficients[aliased]
    return smaller, np.linalg.qr(basis.from_coefficients(coefficients))[0]


def aliased_sets(qr: QRFactor, basis: Basis) -> np.ndarray:
    """For each aliased column, a row that marks it and those of (1, X) that it is made of."""
    aliased = np.flatnonzero(~basis.kept[1:]) + 1
    tolerances, relations = rank_tolerances(qr), null_relations(qr, basis)
    lengths = tolerances.centred if basis.kept[0] else tolerances.size
    lengths[0] = tolerances.size[0]
    is_member = np.abs(relations.T) * lengths > 100 * tolerances.negligible[aliased, None]
    is_member[np.arange(len(aliased)), aliased] = True
    return is_member
