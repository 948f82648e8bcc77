"""The eigenvectors of a Gram matrix that a factor of many levels gives for nothing.

A factor's dummies share no row, so their block is diagonal, and levels of the same size have the
same entry d. Take g such levels, and their products B (g, k) with all the other columns and the
response. Each combination of them that is orthogonal to B is an eigenvector with the eigenvalue d,
and the response has no part along it. So k combinations, the Q of B = QR, stand for all g levels
(the deflation of Bunch, Nielsen and Sorensen 1978).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse


class Deflation(NamedTuple):
    """`basis` is (columns, kept), and each of its columns mixes those like the one in `sources`.

    The directions left out have the eigenvalues `values` (groups,), each `counts` times over.
    `squares` (columns, groups) sums the squares of their entries.
    """

    basis: sparse.csr_array
    sources: np.ndarray
    values: np.ndarray
    counts: np.ndarray
    squares: np.ndarray


def deflate(gram: sparse.csr_array, borders: np.ndarray, l2: np.ndarray) -> Deflation | None:
    """`borders` has the columns' products with the constant and the response.

    Only columns under the same penalty `l2` are mixed, and none for which it is 0. None if no
    group is large enough to gain.
    """
    block, diagonal = _longest_diagonal_block(gram), gram.diagonal()
    block = block[l2[block] > 0]
    others = np.setdiff1d(np.arange(len(l2)), block)
    keys = np.log([diagonal[block], l2[block]]).round(12)
    _, group_of, sizes = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    width = len(others) + borders.shape[1]
    groups = [block[group_of.ravel() == k] for k in np.flatnonzero(sizes > width)]
    if not groups:
        return None
    bases = [
        np.linalg.qr(np.column_stack([gram[group][:, others].toarray(), borders[group]]))[0]
        for group in groups
    ]
    unmixed = np.setdiff1d(np.arange(len(l2)), np.concatenate(groups))
    basis = sparse.csr_array(sparse.block_diag([sparse.eye_array(len(unmixed)), *bases]))
    squares = np.zeros((len(l2), len(groups)))
    for k, (group, q) in enumerate(zip(groups, bases, strict=True)):
        squares[group, k] = np.maximum(1 - np.vecdot(q, q), 0) / l2[group]
    firsts = np.array([group[0] for group in groups], np.intp)
    return Deflation(
        basis[np.argsort(np.concatenate([unmixed, *groups]))],
        np.append(unmixed, firsts.repeat(width)),
        diagonal[firsts] / l2[firsts],
        sizes[sizes > width] - width,
        squares,
    )


def _longest_diagonal_block(gram: sparse.csr_array) -> np.ndarray:
    """The longest run of columns whose products with each other are all zero."""
    below = sparse.tril(gram, -1, format="coo")
    starts = np.zeros(gram.shape[0], np.intp)  # of the longest run that ends at each column
    np.maximum.at(starts, below.row, below.col + 1)
    starts = np.maximum.accumulate(starts)
    last = int(np.argmax(np.arange(len(starts)) - starts))
    return np.arange(starts[last], last + 1)
