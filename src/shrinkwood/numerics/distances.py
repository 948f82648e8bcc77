"""Euclidean geometry of scaled rows, dense or CSR."""

from typing import Any

import numpy as np


def as_dense(matrix: Any) -> np.ndarray:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


def squared_norms(points: Any) -> np.ndarray:
    if isinstance(points, np.ndarray):
        return np.einsum("ij,ij->i", points, points)
    return points.power(2) @ np.ones(points.shape[1])


def squared_distances(rows: Any, others: Any, norms: np.ndarray | None = None) -> np.ndarray:
    """From each of `rows` to each of `others`, whose `norms` may be known already."""
    squares = as_dense((-2 * rows) @ others.T)
    squares += squared_norms(others) if norms is None else norms
    squares += squared_norms(rows)[:, None]
    return np.maximum(squares, 0, out=squares)


def content_keys(
    points: Any, is_level: np.ndarray, response: np.ndarray | None = None
) -> np.ndarray:
    """A number per row that depends on what the row holds, not on where it stands.

    Sorting by it frees a method from the order of the rows. It is a fixed projection, in which a
    level or a class is known by the rows that have it, never by its name. `is_level` marks the
    columns that indicate a factor's levels. An integer `response` holds classes.
    """
    direction = np.where(is_level, 0, np.sin(np.arange(1, len(is_level) + 1) ** 1.5))
    keys = _projected(points, direction)
    has_classes = response is not None and response.dtype.kind == "i"
    if response is not None and not has_classes:
        keys += np.sqrt(7) * response
    for _ in range(
        2
    ):  # the second round tells apart levels that differ only by their rows' other levels
        if is_level.any():
            signature = np.sin(_integer_keys(keys) @ points)
            keys += _projected(points, np.where(is_level, signature, 0))
        if response is not None and has_classes:
            keys += np.sin(np.bincount(response, _integer_keys(keys)))[response]
    return keys


def _integer_keys(keys: np.ndarray) -> np.ndarray:
    """Whole numbers, whose sums are exact in any order."""
    return np.round(1000 * (2 + np.cos(keys)))


def _projected(points: Any, direction: np.ndarray) -> np.ndarray:
    # BLAS rounds a row differently according to its position; einsum does not.
    is_dense = isinstance(points, np.ndarray)
    return np.einsum("ij,j->i", points, direction) if is_dense else points @ direction


def count_distinct(points: Any, enough: int) -> int:
    """The number of distinct rows, counted no further than `enough`."""
    seen: set[bytes] = set()
    for i in range(points.shape[0]):
        if isinstance(points, np.ndarray):
            seen.add((points[i] + 0.0).tobytes())
        else:
            entries = slice(points.indptr[i], points.indptr[i + 1])
            seen.add(points.indices[entries].tobytes() + points.data[entries].tobytes())
        if len(seen) >= enough:
            break
    return len(seen)
