"""What every solver is given and what it returns."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

if TYPE_CHECKING:
    from shrinkwood.penalized.solvers.spectrum import Spectrum

# A spread this small beside a column's mean is round-off: the column is constant.
ROUND_OFF = 1e-14


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ l1·|b| + Σ l2·b²/2, which `lam` multiplies. An infinite `l1` bars a column."""

    l1: np.ndarray
    l2: np.ndarray
    standardize: bool = True

    @property
    def free(self) -> np.ndarray:
        """Positions of the unpenalised columns."""
        return np.flatnonzero((self.l1 == 0) & (self.l2 == 0))

    @property
    def is_ridge(self) -> bool:
        return bool(self.l2.any()) and not self.l1[self.l1 < np.inf].any()

    def size(self, path: "Path", spread: np.ndarray) -> np.ndarray:
        """What `radius` bounds, for each solution: the penalty, or for ridge the Euclidean norm."""
        b = path.slopes * self.scale(spread)[path.columns]
        squares = (b * b).sum(axis=1) @ self.l2[path.columns]
        if self.is_ridge:
            return np.sqrt(squares)
        return np.abs(b).sum(axis=1) @ self.l1[path.columns] + squares / 2

    def scale(self, spread: np.ndarray) -> np.ndarray:
        """What turns coefficients in the original units into the b of the penalty."""
        return spread if self.standardize else np.ones_like(spread)

    def weights(self, spread: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`l1` and `l2` for the columns divided by `unit`. Constant columns are barred."""
        varies = spread > 0
        stretch = np.where(varies, self.scale(spread) / unit, 1.0)
        return np.where(varies, self.l1 * stretch, np.inf), self.l2 * stretch**2

    def only(self, columns: np.ndarray) -> Self:
        """No penalty on `columns`, and the others barred."""
        l1 = np.full_like(self.l1, np.inf)
        l1[columns] = 0
        return replace(self, l1=l1, l2=np.zeros_like(l1))


@saved
@dataclass(frozen=True)
class Path:
    """Solutions in the original units, one per penalty; columns that stay at zero are left out.

    `intercepts` is penalties × predictors and `slopes` is penalties × predictors × `columns`. There
    is one linear predictor, or one per class in the multinomial family.
    """

    columns: np.ndarray
    intercepts: np.ndarray
    slopes: np.ndarray

    def __len__(self) -> int:
        return len(self.intercepts)

    def __getitem__(self, penalties: slice) -> "Path":
        return Path.of(self.intercepts[penalties], self.slopes[penalties], self.columns)

    @staticmethod
    def of(intercepts: np.ndarray, slopes: np.ndarray, columns: np.ndarray | None = None) -> "Path":
        used = np.flatnonzero(slopes.any(axis=(0, 1)))
        is_full = len(used) == slopes.shape[2]
        kept = np.ascontiguousarray(slopes) if is_full else slopes.take(used, axis=2)
        return Path(used if columns is None else columns[used], intercepts.copy(), kept)

    @staticmethod
    def through(centre: np.ndarray, slopes: np.ndarray) -> "Path":
        """Planes through `centre`, whose last entry is y; `slopes` is penalties × columns."""
        return Path.of((centre[-1] - slopes @ centre[:-1])[:, None], slopes[:, None])

    @staticmethod
    def join(paths: "list[Path]") -> "Path":
        columns = np.flatnonzero(np.bincount(np.concatenate([path.columns for path in paths])))
        intercepts = np.concatenate([path.intercepts for path in paths])
        return Path(columns, intercepts, np.concatenate([path.on(columns) for path in paths]))

    def on(self, columns: np.ndarray) -> np.ndarray:
        """The slopes laid out over `columns`, which are sorted and include this path's."""
        if len(columns) == len(self.columns):
            return self.slopes
        slopes = np.zeros((*self.intercepts.shape, len(columns)))
        slopes[:, :, np.searchsorted(columns, self.columns)] = self.slopes
        return slopes

    def check(self) -> None:
        if self.slopes.shape != (*self.intercepts.shape, len(self.columns)):
            raise ShrinkwoodError("The coefficient path's arrays do not match one another.")


class Training(Protocol):
    """A training set as the solvers see it: a summary of its rows, or the rows themselves."""

    @property
    def is_approximate(self) -> bool:
        """Whether `exact` makes a difference to `solve`."""

    @property
    def n(self) -> float:
        """The number of rows, copies included."""

    @property
    def spread(self) -> np.ndarray:
        """Each column's 1/n standard deviation, exactly 0 where it is constant."""

    @property
    def means(self) -> np.ndarray:
        """Each column's mean, or 0 in a model without an intercept."""

    def gram(self, columns: np.ndarray) -> np.ndarray:
        """Mean products of `columns`, less their `means` and over their `spread`."""

    def signatures(self) -> np.ndarray:
        """Two random projections of each standardised column, equal only for equal columns."""

    @property
    def curvature(self) -> float:
        """The loss's curvature in the intercept, before any column enters."""

    def solve(
        self, penalty: Penalty, lams: np.ndarray, start: Path | None, *, exact: bool = False
    ) -> Path:
        """Solutions at decreasing `lams`, up to the first that does not converge."""

    def refit(self, columns: np.ndarray, start: Path | None = None) -> Path:
        """The unpenalised fit on `columns`; an empty path where there is none."""

    def spectrum(self, penalty: Penalty) -> "Spectrum | None":
        """The decomposition behind a ridge `penalty`, unless it is too large."""

    def slope_at(self, solution: Path) -> np.ndarray:
        """The size of the loss's gradient in each original coefficient."""


class HeldOut(Protocol):
    """The rows that judge a fold."""

    @property
    def weight(self) -> float: ...

    def loss(self, path: Path) -> np.ndarray:
        """The mean loss of each solution."""


def probes(size: int) -> np.ndarray:
    """Two fixed directions that no data favour."""
    return np.random.default_rng(0).random((size, 2)) - 0.5


def spread_of(variance: np.ndarray, mean: np.ndarray) -> np.ndarray:
    spread = np.sqrt(np.maximum(variance, 0))
    return np.where(spread <= ROUND_OFF * np.abs(mean), 0.0, spread)


def unit_of(spread: np.ndarray) -> np.ndarray:
    """What a column is divided by."""
    return np.where(spread > 0, spread, 1.0)


def row_count(counts: np.ndarray | None, rows: np.ndarray) -> float:
    """Rows with their copies. A count below one is a weight, and its row is still a row."""
    return float(len(rows) if counts is None else np.maximum(counts[rows], 1).sum())
