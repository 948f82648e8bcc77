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


def child_seeds(seed: int, count: int, *index: int) -> np.ndarray:
    """`count` unrelated 64-bit seeds, for kernels; asking for more leaves the first ones alone."""
    return np.random.SeedSequence(seed, spawn_key=index).generate_state(count, np.uint64)
