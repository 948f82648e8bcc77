"""A penalty on each term's effect, whatever columns code it (Simon and Tibshirani 2012).

In coordinates c that make a term's centred columns orthonormal, ‖c‖ is the standard deviation of
its effect. Its penalty is l1·√rank·‖c‖ + l2·‖c‖²/2, which for a single column is the lasso's.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.numerics.newton import orthonormaliser
from shrinkwood.penalized.solvers.path import Path, Penalty, unit_of

if TYPE_CHECKING:
    from shrinkwood.penalized.problems.interface import TrainingSet

_NIL = 1e-9
_UNFITTED: Any = None


class Blocks(NamedTuple):
    """Coefficients b = `expand` c and coordinates c = `reduce` b, a block for each group.

    `expand` (p, r) and `reduce` (r, p) are sparse, where r is the sum of the groups' ranks.
    Block k has the coordinates from `starts[k]`, and the penalty l1[k]·‖c‖ + l2[k]·‖c‖²/2.
    """

    expand: Any
    reduce: Any
    starts: np.ndarray
    l1: np.ndarray
    l2: np.ndarray

    def norms(self, coordinates: np.ndarray) -> np.ndarray:
        """Each block's ‖c‖ (solutions, blocks), from `coordinates` (r, solutions, predictors)."""
        squares = (coordinates**2).sum(axis=2)
        return np.sqrt(np.add.reduceat(squares, self.starts[:-1]).T) if len(self.l1) else squares.T

    def sizes(self, coefs: np.ndarray) -> np.ndarray:
        """Each block's ‖c‖, from solutions × predictors × coefficients."""
        return self.norms(_applied(self.reduce, coefs))

    def entry_lams(self, gradients: np.ndarray) -> np.ndarray:
        """‖expand'g‖/l1, the lam below which a block leaves zero, for each g; 0 if it is free."""
        norms = self.norms(_applied(self.expand.T, gradients))
        return norms / np.where(self.l1 > 0, self.l1, np.inf)

    def on_scaled(self, unit: np.ndarray) -> "Blocks":
        """For columns that are divided by `unit`."""
        expand = sparse.diags_array(unit) @ self.expand
        return self._replace(expand=expand, reduce=self.reduce @ sparse.diags_array(1 / unit))

    def behind_ones(self, means: np.ndarray, fits_intercept: bool) -> "Blocks":
        """With a first coefficient for a column of ones, which is a free block if it is fitted."""
        shift = sparse.csr_array(means[None] * fits_intercept)
        one = sparse.csr_array([[1.0 * fits_intercept]])
        to_intercept = -shift @ self.expand
        expand = sparse.block_array([[one, to_intercept], [None, self.expand]], format="csc")
        reduce = sparse.block_array([[one, shift], [None, self.reduce]], format="csr")
        weights = np.append(0.0, self.l1), np.append(0.0, self.l2)
        return Blocks(expand, reduce, np.append(0, 1 + self.starts), *weights)

    def take(self, chosen: np.ndarray) -> tuple["Blocks", np.ndarray]:
        """The `chosen` blocks (a mask), and the places of their coefficients, 0 among them."""
        widths = np.diff(self.starts)
        coordinates = np.flatnonzero(chosen.repeat(widths))
        expand = sparse.csc_array(self.expand)[:, coordinates]
        places = np.union1d(0, expand.indices)
        matrices = expand[places], self.reduce[coordinates][:, places]
        starts = np.append(0, np.cumsum(widths[chosen]))
        return Blocks(*matrices, starts, self.l1[chosen], self.l2[chosen]), places

    def across(self, n_predictors: int) -> "Blocks":
        """For coefficients laid out class after class, with each block over all the classes."""
        if n_predictors == 1:
            return self
        classes = sparse.eye_array(n_predictors)
        order = np.arange(n_predictors * self.starts[-1]).reshape(n_predictors, -1).T.ravel()
        expand = sparse.kron(classes, self.expand, format="csc")[:, order]
        reduce = sparse.kron(classes, self.reduce, format="csr")[order]
        return self._replace(expand=expand, reduce=reduce, starts=self.starts * n_predictors)


def _applied(matrix: Any, coefs: np.ndarray) -> np.ndarray:
    flat = coefs.reshape(-1, coefs.shape[2])
    return np.asarray(matrix @ flat.T).reshape(matrix.shape[0], *coefs.shape[:2])


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupPenalty(Penalty):
    """Group k has the columns from `starts[k]`, which share their `l1` and `l2`.

    An interaction's effect is what it adds to the columns of its `margins`, since the rest changes
    with a baseline. `blocks` and their `groups` are those of one training set, from `fitted_to`.
    """

    starts: np.ndarray
    margins: dict[int, np.ndarray]
    blocks: Blocks = _UNFITTED
    groups: np.ndarray = _UNFITTED

    is_ridge = False
    is_lasso = False

    def fitted_to(self, training: "TrainingSet") -> "GroupPenalty":
        starts, unit, p = self.starts, unit_of(training.std), len(self.l1)
        is_usable = (training.std > 0) & (self.l1 < np.inf)
        whiteners, roots, overlaps, means = [], [], [], training.means
        for group in range(len(starts) - 1):
            columns = np.arange(starts[group], starts[group + 1])
            margins = self.margins.get(group, columns[:0])
            margins = margins[is_usable[margins]]
            if not is_usable[columns].any() or len(columns) + len(margins) == 1:
                whitener = root = np.ones((len(columns), int(is_usable[columns].any())))
            else:
                whitener, root, slopes = _orthonormal(training, columns, margins)
                if len(margins):
                    overlaps.append((slopes, margins, columns))
                elif whitener.shape[1] < len(columns):
                    whitener = _average_if_absent(whitener, root, means[columns], unit[columns])
            whiteners.append(whitener)
            roots.append(root)
        expand, reduce = _block_diagonal(whiteners), _block_diagonal(roots).T.tocsr()
        if overlaps:
            overlap = sparse.lil_array((p, p))
            for slopes, margins, columns in overlaps:
                overlap[np.ix_(margins, columns)] = slopes
            # (I − A)⁻¹ = I + A + A² + ..., which ends since no term is a margin of itself.
            expand, power = expand - overlap @ expand, reduce
            while (power := power @ overlap).nnz:
                reduce = reduce + power
        ranks = np.array([whitener.shape[1] for whitener in whiteners], np.intp)
        groups = np.flatnonzero(ranks)
        weights = self.l1[starts[groups]] * np.sqrt(ranks[groups]), self.l2[starts[groups]]
        blocks = Blocks(expand, reduce, np.append(0, np.cumsum(ranks[groups])), *weights)
        return replace(self, blocks=blocks.on_scaled(1 / unit), groups=groups)

    def _by_column(self, by_block: np.ndarray) -> np.ndarray:
        by_group = np.zeros(len(self.starts) - 1)
        by_group[self.groups] = by_block
        return by_group.repeat(np.diff(self.starts))

    def n_shrunk(self, std: np.ndarray) -> int:
        return int(np.diff(self.blocks.starts) @ (self.blocks.l1 > 0))

    def refit(self, training: "TrainingSet", columns: np.ndarray, start: Path) -> Path:
        """Mapped to coordinates and back, so that a level without rows gets the average effect."""
        if not len(fit := training.refit(columns, start)):
            return fit
        slopes = fit.on(np.arange(len(self.l1)))
        moved = (self.blocks.expand @ (self.blocks.reduce @ slopes[0].T)).T[None]
        return Path.of(fit.intercepts + (slopes - moved) @ training.means, moved)

    def effects(self, path: Path, std: np.ndarray) -> np.ndarray:
        return self._by_column(self.blocks.sizes(path.on(np.arange(len(std))))[0])

    def size(self, path: Path, std: np.ndarray) -> np.ndarray:
        sizes = self.blocks.sizes(path.on(np.arange(len(std))))
        return sizes @ self.blocks.l1 + sizes**2 @ self.blocks.l2 / 2

    def entry_lams(self, gradient: np.ndarray, std: np.ndarray) -> np.ndarray:
        return self._by_column(self.blocks.entry_lams(gradient[None])[0])


def _orthonormal(
    training: "TrainingSet", columns: np.ndarray, margins: np.ndarray
) -> tuple[np.ndarray, ...]:
    """W, G·W and the slopes of `columns` on `margins`, where G is the Gram matrix of what those
    slopes leave and W'GW = I. All are for standardised columns."""
    k, both = len(margins), np.append(margins, columns)
    varies = training.std[both] > 0
    products = training.gram(both) * varies * varies[:, None]
    gram, slopes = products[k:, k:], np.empty((0, len(columns)))
    if k:
        inverse_root = orthonormaliser(products[:k, :k])
        slopes = inverse_root @ (inverse_root.T @ products[:k, k:])
        gram = gram - products[k:, :k] @ slopes
    whitener = orthonormaliser(gram) if gram.trace() > _NIL else np.empty((len(columns), 0))
    return whitener, gram @ whitener, slopes


def _average_if_absent(
    whitener: np.ndarray, root: np.ndarray, means: np.ndarray, unit: np.ndarray
) -> np.ndarray:
    """If the columns are a factor's dummies, a level without rows gets the average effect.

    It would otherwise get the baseline's, and a fold's loss would depend on that choice.
    """
    scaled = root * unit[:, None]
    if not np.allclose(scaled @ scaled.T, np.diag(means) - np.outer(means, means), 0, _NIL):
        return whitener
    effects = np.pad(whitener / unit[:, None], ((1, 0), (0, 0)))
    shares = np.append(1 - means.sum(), means)
    effects[shares < _NIL] = shares @ effects
    return (effects[1:] - effects[0]) * unit[:, None]


def _block_diagonal(blocks: list[np.ndarray]) -> sparse.csc_array:
    """As scipy's block_diag, which takes longer than a fit for thousands of blocks."""
    heights, widths = np.array([block.shape for block in blocks]).T
    ends = np.append(0, np.cumsum(heights.repeat(widths)))
    first_rows = (np.cumsum(heights) - heights).repeat(widths)
    rows = np.arange(ends[-1]) + (first_rows - ends[:-1]).repeat(np.diff(ends))
    values = np.concatenate([block.ravel("F") for block in blocks])
    return sparse.csc_array((values, rows, ends), shape=(heights.sum(), widths.sum()))
