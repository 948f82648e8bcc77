"""Products of rows with their weights, where None weighs all rows alike."""

import numpy as np


def weighted(weights: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """Each row of `values` times its weight."""
    return values if weights is None else (values.T * weights).T


def root_weighted(weights: np.ndarray | None, values: np.ndarray) -> np.ndarray:
    """Rows whose plain cross-products are the weighted ones of `values`."""
    return values if weights is None else weighted(np.sqrt(weights), values)


def gram(values: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """X'WX, as the product of one array with itself, which halves the work."""
    scaled = root_weighted(weights, values)
    return scaled.T @ scaled


def row_kronecker(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each row, every entry of `left` times every entry of `right`, which runs fastest."""
    if right.shape[1] == 1:
        return left * right
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), -1)
