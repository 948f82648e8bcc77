"""The nearest points to many rows, from blocks of inner products that stay in the cache."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel
def keep_smallest(
    products: np.ndarray, norms: np.ndarray, first: int, smallest: np.ndarray, nearest: np.ndarray
) -> None:
    """Merge each row of `products + norms` into that row of `smallest`, which stays increasing.

    `nearest` gets the same entries' columns, counted from `first`.
    """
    last = smallest.shape[1] - 1
    for i in range(len(products)):
        row, values, places = products[i], smallest[i], nearest[i]
        bound = values[last]
        for j in range(len(norms)):
            value = row[j] + norms[j]
            if value < bound:
                at = last
                while at and values[at - 1] > value:
                    values[at], places[at] = values[at - 1], places[at - 1]
                    at -= 1
                values[at], places[at] = value, first + j
                bound = values[last]
