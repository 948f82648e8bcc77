"""The two sparse products of the blocked Cholesky factorisation.

Level l of the eliminated factor has the entries `starts[l]:starts[l + 1]` of each row of T, in
ascending columns. For entries e ≥ f of one level, the cell of the dense remainder is
`row_starts[e] + places[f]`, in its lower triangle.
"""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel


@kernel(allocates=False)
def subtract_gram(
    t: np.ndarray, starts: np.ndarray, row_starts: np.ndarray, places: np.ndarray, dense: np.ndarray
) -> None:
    """Takes T'T from `dense`."""
    for level in range(len(starts) - 1):
        for a in range(len(t)):
            for e in range(starts[level], starts[level + 1]):
                row, value = row_starts[e], -t[a, e]
                for f in range(starts[level], e + np.uint64(1)):
                    dense[row + places[f]] += value * t[a, f]


@kernel(allocates=False)
def add_product(
    t: np.ndarray,
    starts: np.ndarray,
    row_starts: np.ndarray,
    places: np.ndarray,
    dense: np.ndarray,
    product: np.ndarray,
) -> None:
    """Adds T times the symmetric `dense` to `product`, at T's own entries alone."""
    for level in range(len(starts) - 1):
        for a in range(len(t)):
            for e in range(starts[level], starts[level + 1]):
                row, value = row_starts[e], t[a, e]
                total = dense[row + places[e]] * value
                for f in range(starts[level], e):
                    cell = dense[row + places[f]]
                    total += cell * t[a, f]
                    product[a, f] += cell * value
                product[a, e] += total
