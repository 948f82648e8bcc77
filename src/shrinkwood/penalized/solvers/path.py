"""What every solver is given and what it returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

import numpy as np

from shrinkwood.runtime.records import saved

if TYPE_CHECKING:
    from shrinkwood.penalized.problems.interface import TrainingSet


@dataclass(frozen=True, eq=False)
class Penalty:
    """Σ l1·|b| + Σ l2·b²/2, which `lam` multiplies. An infinite `l1` bars a column."""

    l1: np.ndarray
    l2: np.ndarray
    standardize: bool = True

    @cached_property
    def free(self) -> np.ndarray:
        """Positions of the unpenalised columns."""
        return np.flatnonzero((self.l1 == 0) & (self.l2 == 0))

    @cached_property
    def is_ridge(self) -> bool:
        return bool(self.l2.any()) and not self.l1[self.l1 < np.inf].any()

    @cached_property
    def is_lasso(self) -> bool:
        """Whether it is a sum of absolute values alone, under which solutions may be many."""
        return not self.l2.any()

    def fitted_to(self, training: "TrainingSet") -> "Penalty":
        """With what it must learn from the rows that it serves, beyond their `std`."""
        return self

    def n_shrunk(self, std: np.ndarray) -> int:
        """The dimensions that it shrinks."""
        return int(np.count_nonzero(std[(self.l1 > 0) & (self.l1 < np.inf)]))

    def refit(self, training: "TrainingSet", columns: np.ndarray, start: "Path") -> "Path":
        """The fit on `columns` once it is lifted."""
        return training.refit(columns, start)

    def effects(self, path: "Path", std: np.ndarray) -> np.ndarray:
        """For each column, the size of what its L1 weight multiplies in the first solution."""
        return np.linalg.norm(path.on(np.arange(len(std)))[0] * self.scale(std), axis=0)

    def entry_lams(self, gradient: np.ndarray, std: np.ndarray) -> np.ndarray:
        """The lam below which each column leaves zero, where the loss has this `gradient`."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.abs(gradient).max(axis=0) / (self.l1 * self.scale(std))

    def size(self, path: "Path", std: np.ndarray) -> np.ndarray:
        """What `radius` bounds, for each solution: the penalty, or for ridge the Euclidean norm."""
        b = path.slopes * self.scale(std)[path.columns]
        squares = np.einsum("ikj,ikj,j->i", b, b, self.l2[path.columns])
        if self.is_ridge:
            return np.sqrt(squares)
        return np.abs(b).sum(axis=1) @ self.l1[path.columns] + squares / 2

    def scale(self, std: np.ndarray) -> np.ndarray:
        """What turns coefficients in the original units into the b of the penalty."""
        return std if self.standardize else np.ones_like(std)

    def weights(self, std: np.ndarray, unit: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`l1` and `l2` for the columns divided by `unit`. Constant columns are barred."""
        varies = std > 0
        stretch = np.where(varies, self.scale(std) / unit, 1.0)
        return np.where(varies, self.l1 * stretch, np.inf), self.l2 * stretch**2


@saved("Path")
@dataclass(frozen=True)
class Path:
    """Solutions in the original units, one per penalty; columns that stay at zero are left out.

    `intercepts` is penalties × predictors and `slopes` is penalties × predictors × `columns`. There
    is one linear predictor, or one per class in the multinomial family.
    """

    columns: Annotated[np.ndarray, "active"]
    intercepts: Annotated[np.ndarray, "penalties, equations"]
    slopes: Annotated[np.ndarray, "penalties, equations, active"]

    def __len__(self) -> int:
        return len(self.intercepts)

    def __getitem__(self, penalties: slice) -> "Path":
        return Path.of(self.intercepts[penalties], self.slopes[penalties], self.columns)

    @staticmethod
    def of(intercepts: np.ndarray, slopes: np.ndarray, columns: np.ndarray | None = None) -> "Path":
        if len(slopes) > 1 and slopes[-1].all():  # as under ridge, whose paths are long to scan
            used = np.arange(slopes.shape[2])
        else:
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


def unit_of(std: np.ndarray) -> np.ndarray:
    """What a column is divided by."""
    return np.where(std > 0, std, 1.0)


def probes(size: int) -> np.ndarray:
    """Two fixed directions that no data favour."""
    return _FIRST_PROBES[:size] if size <= len(_FIRST_PROBES) else _drawn(size)


def _drawn(size: int) -> np.ndarray:
    return np.random.default_rng(0).random((size, 2)) - 0.5


_FIRST_PROBES = _drawn(200)  # seeding a generator would be felt by a small fit
