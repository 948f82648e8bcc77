"""The passes over a long table. A position on a grid is a node's index plus a fraction."""

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel

MOST_NODES = 256


@kernel
def locate(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """Each value's position. The search has no branch, so several rows run at once."""
    padded = np.full(MOST_NODES, np.inf)
    for node in range(len(grid) - 1):
        padded[node] = grid[node]
    positions = np.empty(len(values))
    for row in range(len(values)):
        value, left = min(max(values[row], grid[0]), grid[-1]), np.uint64(0)
        for power in range(7, -1, -1):
            left += np.uint64(padded[left + np.uint64(1 << power)] <= value) << np.uint64(power)
        positions[row] = left + (value - grid[left]) / (grid[left + np.uint64(1)] - grid[left])
    return positions


@kernel(allocates=False)
def add_interpolated(total: np.ndarray, positions: np.ndarray, heights: np.ndarray) -> None:
    for row in range(len(positions)):
        left = min(int(positions[row]), len(heights) - 2)
        total[row] += heights[left] + (positions[row] - left) * (heights[left + 1] - heights[left])


@kernel(allocates=False)
def spread(totals: np.ndarray, positions: np.ndarray, values: np.ndarray) -> None:
    """Share each row's value between its two nodes."""
    for row in range(len(positions)):
        left = min(int(positions[row]), len(totals) - 2)
        share = (positions[row] - left) * values[row]
        totals[left] += values[row] - share
        totals[left + 1] += share


@kernel(allocates=False)
def cross_tabulate(
    table: np.ndarray, down: np.ndarray, across: np.ndarray, weights: np.ndarray
) -> None:
    for row in range(len(weights)):
        table[down[row], across[row]] += weights[row]
