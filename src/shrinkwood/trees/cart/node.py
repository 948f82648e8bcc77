"""What the grower knows of one node, and the rules that every split of it obeys.

Every tree lowers a sum of squares: of the response, of the class indicators (which is n·Gini), or
of the rows' influence on a treatment effect. If the left child has weight w out of W, and its sum
exceeds w times the node's mean by d, the split gains d² W / (w (W - w)). The searches compare
d² / (w (W - w)), which they call the score.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.pointers import Pointer, step
from shrinkwood.runtime.simd import LANES, aligned_zeros
from shrinkwood.trees.coding import MISSING

WEIGHT, Y, COUNT, TREATED, CLASSES = range(5)
"""Positions in a row of `Scratch.table`, and in a row of sums over it."""

RANKED_ROWS = 64  # up to here, ranking a node's codes costs less than visiting every bin


class Node(NamedTuple):
    rows: Pointer
    n_rows: int
    counted: bool  # otherwise weights are counts, nobody is treated, and `table` has two columns
    weight: float
    total_count: float
    treated: float
    is_marked: bool  # its rows are set in `Scratch.in_node`, as the search of sparse columns needs
    origin: float  # one row's response, taken from all so that large offsets cost no digits
    mean: float  # of the response less `origin`
    variance: float
    n_classes: int  # those present, or 0 where the response is one number
    min_count: float  # in each child
    min_arm: float  # treated rows, and untreated rows, in each child
    tie: float  # a score must win by this much, so that rounding never decides


class Split(NamedTuple):
    score: float
    column: int
    cut: int  # the last code or position on the left; for a factor, the number of levels there
    missing: int  # 1 if missing values go left, 0 if right, -1 if the node has none
    handicap: float  # already taken off `score`


class State(NamedTuple):
    """How far the grower has come in a batch of trees."""

    n_rows: int
    n_lists: int
    n_columns: int
    counted: bool
    causal: bool
    sparse: bool
    done: np.ndarray  # where the kernel resumes
    tasks: np.ndarray  # the stack of nodes to visit; a link is a position in the flat children
    lists: np.ndarray  # rows in order, then by each exact column; a node is a range in every list
    spare: np.ndarray
    goes_right: np.ndarray  # per row of the data
    columns: np.ndarray
    random: np.ndarray  # per tree
    undecided: np.ndarray  # the count of the last split, if its missing values still need a side
    level_numbers: np.ndarray
    sent_left: np.ndarray  # per level: the last split that sent it left
    margins: np.ndarray


class Scratch(NamedTuple):
    """One thread's working memory. `cells` and `level_sums` are all zero between searches."""

    table: np.ndarray  # rows of the data by WEIGHT, Y and perhaps COUNT, TREATED
    in_node: np.ndarray  # per row of the data
    slot: np.ndarray  # per class: its position among those present in the node, or -1
    shares: np.ndarray  # per class present
    class_sums: np.ndarray  # per class present, and per lane where there are lanes
    lane_columns: np.ndarray  # the columns under search, then the numbers of the lanes
    cells: np.ndarray  # bins by pairs of sums by lanes, flat
    node_codes: np.ndarray  # a small node's rows by lanes, flat
    node_ranks: np.ndarray
    level_sums: np.ndarray  # levels by WEIGHT, Y, COUNT, TREATED, CLASSES...
    level_keys: np.ndarray
    present: np.ndarray
    chosen: np.ndarray  # the levels that the best split on a factor sends left


def new_scratch(n_rows: int, n_levels: int, n_outputs: int, counted: bool) -> Scratch:
    n_slots = n_outputs + 1
    return Scratch(
        table=aligned_zeros(n_rows, 4 if counted else 2),
        in_node=np.zeros(n_rows, np.uint8),
        slot=np.zeros(n_slots, np.int64),
        shares=np.zeros(n_slots),
        class_sums=np.zeros(n_slots * LANES),
        lane_columns=np.arange(2 * LANES) % LANES * (np.arange(2 * LANES) >= LANES),
        cells=aligned_zeros((MISSING + 1) * (CLASSES + n_slots) * LANES),
        node_codes=np.zeros(RANKED_ROWS * LANES, np.uint8),
        node_ranks=np.zeros(RANKED_ROWS * LANES, np.uint8),
        level_sums=np.zeros((n_levels, CLASSES + n_outputs)),
        level_keys=np.empty(n_levels),
        present=np.empty(n_levels + 1, np.int64),
        chosen=np.empty(n_levels, np.int64),
    )


@step
def allowed(node: Node, count: float, treated: float) -> bool:
    """Whether a left child of this size leaves enough on both sides; for numbers or lanes."""
    untreated = count - treated
    return (
        (count >= node.min_count)
        & (count <= node.total_count - node.min_count)
        & (treated >= node.min_arm)
        & (treated <= node.treated - node.min_arm)
        & (untreated >= node.min_arm)
        & (untreated <= node.total_count - node.treated - node.min_arm)
    )


@step
def squared_excess(node: Node, work: Scratch, weight: float, total: float) -> float:
    """d² for a left child with this weight and sum, whose classes weigh `work.class_sums`."""
    excess = total - weight * node.mean
    squares = excess * excess
    for k in range(node.n_classes):
        excess = work.class_sums[k] - weight * work.shares[k]
        squares += excess * excess
    return squares
