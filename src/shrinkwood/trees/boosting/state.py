"""The arrays that the boosting kernel works on. Its parts see them as raw pointers.

A *cell* is one 64-bit integer: a sum of negative gradients in its upper half and a sum of Hessians
in its lower half, both in fixed point. A row then costs one addition per column, and sums do not
depend on their order, so any number of threads gives the same bits.

Rows are cut into *shards*, one per thread. Each tree learns from some rows of a shard; the others
(held out, or not drawn) are *out of bag*: they follow the splits but enter no histogram.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.jit.pointers import Pointer

BLOCK = 512  # rows whose floating-point sums are taken together, whatever the shards
WIDTH = 16  # columns whose histograms fill the fastest cache, and whose codes fill two words
N_CODES = 256  # at most: one per bin, then one for the missing values
LINE = 8  # cells in a cache line; a column has a whole number of lines
STRIDE = N_CODES + LINE  # from one column to the next; a power of two would crowd the cache's sets

PLAN = np.dtype(
    [
        ("n_shards", np.int64),
        ("n_columns", np.int64),
        ("n_outputs", np.int64),
        ("loss", np.int64),  # the `code` of a `BoostingLoss`
        ("is_additive", np.bool_),
        ("max_leaves", np.int64),
        ("max_depth", np.int64),
        ("min_leaf", np.int64),
        ("learning_rate", np.float64),
        ("penalty", np.float64),  # added to each leaf's Hessian
        ("highest_drawn", np.uint32),  # a row is drawn unless its hash is above this
        ("seed", np.uint64),
        ("is_randomised", np.bool_),  # as in `Hyperparameters`
        ("any_oob", np.bool_),
        ("any_weights", np.bool_),  # or repeats
        ("any_repeats", np.bool_),
        ("is_sparse", np.bool_),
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
        ("size", np.int64),  # in-bag rows, with their repeats
        ("min_hessian", np.int64),  # the least Hessian of a child
        ("depth", np.int64),
        ("link", np.int64),  # 2 * parent split + side; -1 for the root
        ("column", np.int64),  # of its best split
        ("gain", np.float64),
        ("mean", np.float32),  # its gradient over its Hessian
        ("least", np.float64),  # bounds on its value, from monotone splits above it
        ("most", np.float64),
    ],
    align=True,
)


class RowArrays(NamedTuple):
    """One entry per row. `weight` and `repeats` are empty unless the plan has weights."""

    y: Pointer  # float64: the response, or class codes
    weight: Pointer  # float64, of one repeat
    repeats: Pointer  # float64, whole numbers
    held_out: Pointer  # uint8
    fit: Pointer  # float64, outputs by rows: the score, or its exponential for a log link
    normaliser: Pointer  # float64: turns `fit` into class probabilities
    leaf: Pointer  # uint16, in the last tree
    cell: Pointer  # int64


class Rare(NamedTuple):
    """Sparse input, as positions in `Histograms.raw`; empty where the codes are read densely."""

    usual: Pointer  # int64, per column: of its commonest code
    first: Pointer  # int64, per row, and one more: where its `others` start
    others: Pointer  # uint32, entries by (its own position, its column's usual one)


class LeafPartition(NamedTuple):
    """Which rows are in which leaf."""

    order: Pointer  # uint32: the rows, leaf by leaf within each shard
    spare: Pointer  # uint32
    first_row: Pointer  # int64, per shard, and one more
    # Positions in `order`; int64, shards by (leaves * 2): of in-bag rows, then of the others.
    start: Pointer
    stop: Pointer


class HistogramLayout(NamedTuple):
    """Where each column's cells are: one per bin, then the missing values', up to a full line."""

    n_bins: Pointer  # int64, per column
    is_factor: Pointer  # bool, per column; one of two levels is split like a number
    first_cell: Pointer  # int64, per column, and one more: in running sums
    in_raw: Pointer  # int64, per line of running sums: where its raw cells start
    carried: Pointer  # int64, per line: 0 if it is a column's first, else all ones
    direction: Pointer  # int64, per column: 1 if the score may only rise along it, -1 if only fall


class Histograms(NamedTuple):
    """Raw cells, and their running sums along each column, which end in the leaf's total."""

    layout: HistogramLayout
    raw: Pointer  # int64, shards by cells: `STRIDE` per column, or if sparse as in running sums
    running: Pointer  # int64, (leaves + shards) by cells; a shard orders levels in its own row
    halves: Pointer  # the same memory as int32: Hessian, gradient, Hessian...
    best: Pointer  # float64, shards by (leaf, sibling) * (score, gain, column), and a gap
    columns: Pointer  # int64, per column: those that a shard is searching
    levels: Pointer  # int64, shards by N_CODES: a factor's levels, in order
    keys: Pointer  # float32, shards by (4 * N_CODES): the levels' means; then gains and scores


class TreeBatch(NamedTuple):
    """The trees of one batch, a row for each."""

    n_leaves: Pointer  # int64
    column: Pointer  # int32, by splits
    last_bin: Pointer  # int32, by splits: of those on the left, for a number
    missing_right: Pointer  # bool, by splits
    gain: Pointer  # float64, by splits
    children: Pointer  # int32, by (splits * 2): a split, or ~leaf
    left_codes: Pointer  # uint8, by (splits * 32): a bit per code of a factor, if there is one
    value: Pointer  # float64, by leaves
    loss: Pointer  # float64, by (training, held out): the sums before its round; has one more row
