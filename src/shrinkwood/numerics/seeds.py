"""Random streams that depend on a seed and an index only, never on threads or global state."""

from typing import TypeAlias

import numpy as np

from shrinkwood.errors import check_integer

RandomState: TypeAlias = int | np.random.Generator | np.random.RandomState | None


def as_seed(random_state: RandomState) -> int:
    """A `random_state` setting as a non-negative integer; None gives a fresh one."""
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(2**32))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    check_integer("random_state", random_state, 0)
    return int(random_state)


def stream(seed: int, *index: int) -> np.random.Generator:
    """The generator of one replicate, start or fold."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=index))


def random_rows(n: int, most: int, seed: int) -> np.ndarray:
    """The positions of all `n` rows, or of a random `most` of them, in order."""
    return np.arange(n) if n <= most else np.sort(stream(seed).choice(n, most, replace=False))


def child_seeds(seed: int, count: int, *index: int) -> np.ndarray:
    """`count` unrelated 64-bit seeds, for kernels; asking for more leaves the first ones alone."""
    return np.random.SeedSequence(seed, spawn_key=index).generate_state(count, np.uint64)


def shuffled_positions(positions: np.ndarray, n: int, seed: int) -> np.ndarray:
    """Where each of `positions` lands in a seeded shuffle of range(n).

    A Feistel network with cycle walking (Black and Rogaway 2002): each position is mapped alone,
    so a partition of a table on another machine finds its folds without the whole shuffle.
    """
    keys = child_seeds(seed, 6)
    half = max(2, ((n - 1).bit_length() + 1) // 2)
    shift, mask = np.uint64(64 - half), np.uint64(2**half - 1)

    def scramble(values: np.ndarray) -> np.ndarray:
        left, right = values >> np.uint64(half), values & mask
        for key in keys:
            mixed = (right + key) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
            left, right = right, left ^ (mixed >> shift)
        return (left << np.uint64(half)) | right

    if 2 * len(positions) >= n:  # most positions are wanted: one table beats repeated walks
        step = scramble(np.arange(4**half, dtype=np.uint64)).astype(np.intp).__getitem__
    else:
        step = lambda values: scramble(values.astype(np.uint64)).astype(np.intp)  # noqa: E731
    landed = step(positions)
    outside = np.flatnonzero(landed >= n)
    while len(outside):
        landed[outside] = step(landed[outside])
        outside = outside[landed[outside] >= n]
    return landed


def fold_numbers(positions: np.ndarray, n: int, n_folds: int, seed: int) -> np.ndarray:
    """The fold of each of `positions` among n rows, without strata or groups."""
    return shuffled_positions(positions, n, seed) % n_folds
