"""The arrays that the boosting kernels share.

A *cell* is one 64-bit integer: a sum of negative gradients in its upper half and a sum of Hessians
in its lower half, both in fixed point. A row then costs one addition per column, and sums do not
depend on their order, so any number of threads gives the same bits.

Rows are cut into *shards*, one per thread. Each tree learns from some rows of a shard; the others
(held out, or not drawn) are *resting*: they follow the splits but enter no histogram.
"""

from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

step = register_jitable(_nrt=False, error_model="numpy")
"""Marks a part of a kernel. Python never calls it, which spares compiling a wrapper."""
summing_step = register_jitable(_nrt=False, error_model="numpy", fastmath={"reassoc", "nsz"})
"""The same, for loops whose sums may be regrouped into vectors."""

SQUARED, POISSON, LOGISTIC = range(3)
LEARNING, RESTING = range(2)
BLOCK = 512  # rows whose floating-point sums are taken together, whatever the shards
N_CODES = 256
MISSING_CODE = N_CODES - 1

PLAN = np.dtype(
    [
        ("loss", np.int64),
        ("max_depth", np.int64),
        ("min_leaf", np.int64),
        ("learning_rate", np.float64),
        ("penalty", np.float64),  # added to each leaf's Hessian
        ("drawn_below", np.uint64),  # a row is drawn when its 32-bit hash is below this
        ("seed", np.uint64),
        ("any_resting", np.bool_),
        ("any_repeats", np.bool_),
        ("has_factors", np.bool_),
        ("carries_root", np.bool_),
        ("refinement", np.float64),  # of the grid to which a row is rounded before it is repeated
        # The tree under way:
        ("tree", np.int64),
        ("n_leaves", np.int64),  # 0 once its steps are applied
        ("root_is_ready", np.bool_),
        ("gradient_scale", np.float64),
        ("hessian_scale", np.float64),
        ("cell_penalty", np.float32),  # `penalty` and the variance of a gradient, in cell units
        ("dispersion", np.float32),
        # The job under way:
        ("job", np.int64),
        ("leaf", np.int64),
        ("sibling", np.int64),
        # The split under way:
        ("last_bin", np.int64),
        ("left", np.int64),  # a cell
        ("gain", np.float64),
        ("right_moves", np.bool_),
    ],
    align=True,
)

LEAF = np.dtype(
    [
        ("total", np.int64),  # a cell
        ("size", np.int64),  # learning rows, with their repeats
        ("floor", np.int64),  # the least Hessian of a child
        ("depth", np.int64),
        ("link", np.int64),  # 2 * parent split + side; -1 for the root
        ("column", np.int64),  # of its best split
        ("gain", np.float64),
        ("step", np.float64),  # what it adds to the score; once grown, the factor for a log link
    ],
    align=True,
)

SPLIT = np.dtype(
    [
        ("column", np.int32),
        ("bin", np.int32),  # the last one on the left, for a number
        ("gain", np.float64),
        ("missing_right", np.bool_),
    ],
    align=True,
)


class Rows(NamedTuple):
    """One entry per row. `weight` and `repeats` are a single block of ones where there are none."""

    y: np.ndarray  # float64: the response, or class codes
    weight: np.ndarray  # float64, of one repeat
    repeats: np.ndarray  # float64, whole numbers
    held_out: np.ndarray  # uint8
    fit: np.ndarray  # float64, outputs by rows: the score, or its exponential for a log link
    normaliser: np.ndarray  # float64: turns `fit` into class probabilities
    leaf: np.ndarray  # uint16, in the last tree


class Partition(NamedTuple):
    """Which rows are in which leaf."""

    order: np.ndarray  # uint32: the rows, leaf by leaf within each shard
    spare: np.ndarray  # uint32
    cell: np.ndarray  # int64: each row's own
    first_row: np.ndarray  # int64, per shard, and one more
    span: np.ndarray  # int64, shards by leaves by (learning, resting) by (start, stop) in `order`


class Histograms(NamedTuple):
    """A column has a cell for each bin, then one for missing values."""

    raw: np.ndarray  # int64, shards by (columns * N_CODES)
    running: np.ndarray  # int64, leaves by cells: running sums along each column
    first_cell: np.ndarray  # int64, per column, and one more
    is_factor: np.ndarray  # bool, per column
    gain: np.ndarray  # float32, (leaf, sibling) by columns
    scratch: np.ndarray  # int64, shards by (2 * N_CODES): a factor's running sums, then its levels
    keys: np.ndarray  # float32, shards by N_CODES: what those levels are sorted by


class Grown(NamedTuple):
    """The trees of one batch."""

    n_leaves: np.ndarray  # int64, per tree
    splits: np.ndarray  # SPLIT, trees by splits
    children: np.ndarray  # int32, trees by (2 * splits): a split, or ~leaf
    left_codes: np.ndarray  # uint8, trees by splits by 32: a bit per code, for factors
    value: np.ndarray  # float64, trees by leaves
    loss: np.ndarray  # float64, (trees + 1) by (training, held out): the sums before each round
