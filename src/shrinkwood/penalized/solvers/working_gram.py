"""Least squares on a working set of dense columns that changes a little at a time.

For the weighted columns X (rows, m) of the set, `active_set` minimises
b'X'Xb/2 − y'Xb + lam·Σ (l1·|b| + l2·b²/2). Only entering columns add to the Gram matrix X'X.
"""

import numpy as np

from shrinkwood.penalized.solvers.active_set import CholeskyFactors
from shrinkwood.penalized.solvers.loss import Loss

_MOST_KEPT = 2.5  # columns for each row; the products of more would fill memory while folds wait


class WorkingGram:
    """Keeps the columns' products and their factor from one working set to the next.

    Each column has a slot, which it keeps until an entering column needs it.
    """

    def __init__(self, loss: Loss) -> None:
        self.values, self.rows = loss.values, np.flatnonzero(loss.weights[0])
        self.root = np.sqrt(loss.weights[0, self.rows])
        self.y = self.root * loss.y[0, self.rows]
        self.slot_of = np.full(len(self.values), -1)
        self.places: np.ndarray = np.empty(0, np.intp)
        self.coef: np.ndarray = np.empty(0)
        self._allocate(0)

    def _allocate(self, room: int) -> None:
        """Start again, with that many slots."""
        room += (8 - room) % 16  # so that the rows of a matrix do not all share lines of the cache
        self.slot_of[self.places] = -1
        self.places, self.coef = self.places[:0], self.coef[:0]
        self.scaled, self.target = np.empty((room, len(self.rows))), np.empty(room)
        self.gram, self.factors = np.empty((room, room)), CholeskyFactors.empty(1, room)

    def _admit(self, places: np.ndarray) -> np.ndarray:
        """The slots of these columns."""
        if len(places) > len(self.gram):
            usual = min(7 * len(self.rows) // 4, 1000)  # a lasso seldom needs more
            self._allocate(min(len(self.values), max(usual, 5 * len(places) // 4)))
        slots, held = self.slot_of[places], len(self.places)
        new, m = places[slots < 0], max(held, len(places))
        is_vacant = np.ones(m, bool)
        is_vacant[slots[slots >= 0]] = False
        if is_vacant[self.factors.members[0, : self.factors.size[0]]].any():
            self.factors.size[0] = 0
        taken = np.flatnonzero(is_vacant)[: len(new)]
        self.slot_of[self.places[taken[taken < held]]] = -1
        self.places = np.append(self.places, np.zeros(m - held, np.intp))
        self.coef = np.append(self.coef, np.zeros(m - held))
        self.places[taken], self.slot_of[new] = new, taken

        self.scaled[taken] = block = self.values[new].take(self.rows, axis=1) * self.root
        self.target[taken] = block @ self.y
        self.gram[taken, :m] = products = block @ self.scaled[:m].T
        self.gram[:m, taken] = products.T
        return self.slot_of[places]

    def solve(
        self,
        places: np.ndarray,
        start: np.ndarray,
        l1: np.ndarray,
        l2: np.ndarray,
        lams: np.ndarray,
        tolerance: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """The solutions that converge (lams, `places`), and their gradients (lams, rows)."""
        slots, m = self._admit(places), len(self.places)
        coef, slot_l1, slot_l2 = np.zeros(m), np.full(m, np.inf), np.zeros(m)
        coef[slots], slot_l1[slots], slot_l2[slots] = start, l1, l2
        if not (self.factors.size[0] > 0 and np.array_equal(coef, self.coef)):
            self.factors.renew(0, self.gram, coef, lams[0] * slot_l2)
        self.coef = coef
        problem = self.gram, self.target[:m], coef, slot_l1, slot_l2
        coefs = self.factors.follow(*problem, lams, tolerance)
        self.factors.size[0] *= len(coefs) == len(lams)  # a failure asks for a new factor
        row_gradients = np.zeros((len(coefs), self.values.shape[1]))
        row_gradients[:, self.rows] = (coefs @ self.scaled[:m] - self.y) * self.root
        if m > _MOST_KEPT * len(self.rows):
            self._allocate(0)
        return coefs[:, slots], row_gradients
