"""What the grower knows of one node, and the rules that every split of it obeys.

Every tree lowers a sum of squares: of the response, of the class indicators (which is n·Gini), or
of the rows' influence on a treatment effect. If the left child has weight w out of W, and its sum
exceeds w times the node's mean by d, the split gains d² W / (w (W - w)). The searches compare
d² / (w (W - w)), which they call the score.

Sums go in pairs, which one instruction adds: (weight, response), then (count, treated) if the
node is counted, then the classes two by two. A row has a share in one pair of each kind.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.runtime.jit.pointers import Pointer, inline
from shrinkwood.runtime.jit.simd import LANES, aligned_zeros
from shrinkwood.trees.coding import MISSING, Coded

CELL = 2 * LANES  # a pair of sums for each of eight columns
PLANE = (MISSING + 2) * CELL  # a cell for each code, and one that keeps planes out of step in cache
RANKED_ROWS = 192  # the most in a node whose codes are replaced by their ranks
AHEAD = 16  # rows whose codes are on their way from memory

BINNED, SORTED, FEW_LEVELS, MANY_LEVELS, VARYING = range(5)
"""Rows of `Scratch.waiting`: the columns drawn, by search method; then all."""

METHOD, DRAW_INDEX, CONSTANT_UNTIL = range(3)
"""Positions in a row of `Scratch.columns`."""


class Node(NamedTuple):
    rows: Pointer
    start: int  # its first place in the tree's lists
    n_rows: int
    counted: int  # 1, or 0 where weights are counts and nobody is treated
    n_kinds: int  # of pairs
    weight: float
    total_count: float
    treated: float
    origin: float  # one row's response, taken from all so that large offsets cost no digits
    mean: float  # of the response less `origin`
    variance: float
    scale: float  # from the variance to the loss
    n_present: int  # classes, if the target has more than two and the node more than one
    n_classes: int  # the same, or 0 where one number tells them apart
    min_count: float  # in each child
    min_arm: float  # treated rows, and untreated rows, in each child
    tie: float  # a score must win by this much, so that rounding never decides
    constant_until: int  # a column that cannot split it cannot split the nodes before this place


class NodeSplit(NamedTuple):
    score: float
    column: int
    draw_index: int  # when the column was drawn: the earlier wins a tie
    cut: int  # the last code or rank on the left; for a factor, the number of levels there
    missing_left: bool  # where the node has no missing value, whether the left child is larger
    penalty: float  # already taken off `score`


class Scratch(NamedTuple):
    """One thread's working memory. `cells` are all zero between searches."""

    table: np.ndarray  # per row of the data: its weight in this tree, and its response
    rows: np.ndarray  # those drawn; a node is a range of places
    oob_rows: np.ndarray  # likewise, the out-of-bag rows, whose leaves are wanted
    lists: np.ndarray  # per exact column, the places by increasing value, as in `Coded.order`
    moves: np.ndarray  # per place: twice the next one, plus 1
    sides: np.ndarray  # per row of the data: 1 if it goes right
    spare: np.ndarray
    went_left: np.ndarray  # a bit for each row of the node just partitioned
    tasks: np.ndarray  # the stack of nodes to visit
    pairs: np.ndarray  # kinds by the node's rows, flat: each row's share
    class_pair: np.ndarray  # per row of the node: which pair of classes holds its class
    shares: np.ndarray  # per class present
    class_sums: np.ndarray  # per class present, and per lane where there are lanes
    columns: np.ndarray
    waiting: np.ndarray
    n_waiting: np.ndarray
    cursors: np.ndarray  # per lane: the next entry of its list, and the first missing one
    cells: np.ndarray  # a plane for each pair of sums, flat
    node_codes: np.ndarray  # a small node's rows by lanes, flat; then their ranks


class Extras(NamedTuple):
    """For factors, weights, treatments, sparse columns and more than two classes.

    Other tables have None, and a kernel of their own, which compiles in half the time.
    """

    counted: int
    causal: bool
    sparse: bool
    in_node: np.ndarray  # per row of sparse data: its position in the node, from 1, or 0
    slot: np.ndarray  # per class: its position among those present in the node, or -1
    level_sums: np.ndarray  # levels by sums; all zero between searches
    sorting: np.ndarray  # the keys, names and ranks of some levels, and a stack
    levels: np.ndarray  # those present; those of the best split; the last split to send each left


PRESENT, CHOSEN, SENT_LEFT = range(3)
"""Rows of `Extras.levels`."""

_FEW_LEVELS = 64
_SLACK = 16  # lists are read and written by whole vectors


def new_scratch(
    coded: Coded,
    n_drawn: int,
    n_oob: int,
    depth: int,
    n_classes: int,
    counted: bool,
    causal: bool,
) -> tuple[Scratch, Extras | None]:
    """For trees of at most `n_drawn` rows."""
    (n, p), n_lists, sparse = coded.codes.shape, len(coded.order), len(coded.usual) > 0
    n_levels, by_class = int(coded.n_levels.max(initial=0)) + 1, n_classes > 2
    n_pairs = 1 + counted + by_class * (n_classes + 1) // 2
    work = Scratch(
        table=np.empty(2 * n),
        rows=np.zeros(n_drawn + AHEAD + _SLACK, np.uint32),
        oob_rows=np.zeros(n_oob + _SLACK, np.uint32),
        lists=np.empty((n_lists, n_drawn + _SLACK), np.uint32),
        moves=np.empty(n if n_lists else 0, np.uint32),
        sides=np.empty(n, np.uint8),
        spare=np.empty(n + _SLACK, np.uint32),
        went_left=np.empty(n // 8 + 1, np.uint8),
        tasks=np.empty((depth + 2, 6), np.int32),
        pairs=np.empty((1 + counted + by_class, 2 * n_drawn)),
        class_pair=np.empty(n_drawn * by_class, np.uint32),
        shares=np.zeros(n_classes + 1),
        class_sums=np.zeros((n_classes + 1) * LANES),
        columns=np.zeros((p, 3), np.int64),
        waiting=np.zeros((VARYING + 1, len(coded.varying) + LANES), np.int64),
        n_waiting=np.empty(VARYING, np.int64),
        cursors=np.empty((LANES, 2), np.int64),
        cells=aligned_zeros(n_pairs * PLANE),
        node_codes=np.zeros((2, RANKED_ROWS * LANES), np.uint8),
    )
    work.columns[:, METHOD] = coded.sorted_as >= 0
    if not (counted or sparse or by_class or n_levels > 3):
        return work, None
    work.columns[coded.n_levels > 2, METHOD] = FEW_LEVELS
    work.columns[coded.n_levels > _FEW_LEVELS, METHOD] = MANY_LEVELS
    return work, Extras(
        counted=int(counted),
        causal=causal,
        sparse=sparse,
        in_node=np.zeros(n * sparse, np.uint32),
        slot=np.zeros(n_classes, np.int64),
        level_sums=np.zeros((n_levels, 2 * n_pairs)),
        sorting=np.zeros((4, n_levels + LANES)),
        levels=np.full((3, n_levels + 1), -1, np.int64),
    )


@inline
def to_beat(best: NodeSplit, draw_index: int, node: Node) -> float:
    """The score above which the column drawn at this `draw_index` takes the place of `best`."""
    return best.score + (node.tie if draw_index >= best.draw_index else -node.tie)


@inline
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
