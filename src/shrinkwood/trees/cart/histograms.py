"""Sum a node's rows into cells, for eight columns side by side: a lane each, a cell per value."""

import math

import numpy as np

from shrinkwood.runtime.jit.atomics import prefetch
from shrinkwood.runtime.jit.pointers import Pointer, inline, int64, offset
from shrinkwood.runtime.jit.simd import (
    LANES,
    add_pair,
    broadcast,
    lane_of,
    load,
    load_repeated,
    store,
    where,
)
from shrinkwood.trees.cart.node import AHEAD, CELL, PLANE, RANKED_ROWS, Extras, Node, Scratch
from shrinkwood.trees.coding import MISSING, Coded

SORTED_CELLS = 128  # filled at a time from sorted lists
_BYTES = 64
_RARE_CODES_PER_ROW = 4  # read in order, for the price of one code fetched from a wide row


@inline
def value_of(coded: Coded, row: int, column: int) -> float:
    return coded.features[row][coded.feature_of[column]]


@inline
def row_of(node: Node, entry: int) -> int:
    """The row for which an entry of a sorted list stands."""
    return node.rows[(entry >> 1) - node.start]


@inline
def fill_from_codes(
    coded: Coded, node: Node, lanes: Pointer, n_lanes: int, may_rank: bool, work: Scratch,
    extras: Extras | None,
) -> tuple[int, bool]:  # fmt: skip
    """Fill a lane for each of the columns `lanes`.

    Returns the cells in use, and whether those stand for ranks in the node rather than for codes.
    """
    n_cells = 0
    for lane in range(n_lanes):
        n_bins = coded.n_bins[lanes[lane]]
        n_cells = n_bins if n_bins > n_cells else n_cells
    if extras is not None and _filled_from_rare_codes(coded, node, lanes, n_lanes, work, extras):
        return n_cells, False
    # In cycles, roughly: the cost of ranking, against that of the empty cells that it spares.
    n, per_cell = node.n_rows, 12 + 10 * node.counted + 5 * node.n_classes
    ranked = may_rank & (n <= RANKED_ROWS) & (n * (8 + (n >> 3)) < (n_cells - n) * per_cell)
    if ranked:
        _rank_codes(coded, node, lanes, work.node_codes[0], work.node_codes[1])
    for kind in range(node.n_kinds):
        pairs, cells = work.pairs[kind], offset(work.cells, kind * PLANE)
        planes = work.class_pair, kind > node.counted
        if ranked:
            _add_ranks(work.node_codes[1], node.n_rows, pairs, planes, n_lanes, cells)
        else:
            _add_codes(coded.codes, node.rows, node.n_rows, pairs, planes, lanes, n_lanes, cells)
    return node.n_rows if ranked else n_cells, ranked


@inline
def _add_codes(
    codes: Pointer, rows: Pointer, n: int, pairs: Pointer, planes: tuple[Pointer, bool],
    lanes: Pointer, n_lanes: int, cells: Pointer,
) -> None:  # fmt: skip
    columns = load(lanes, 0)
    for i in range(n):
        prefetch(codes[rows[i + AHEAD]], lane_of(columns, 0))
        row_codes, plane = codes[rows[i]], offset(cells, planes[0][i] * PLANE if planes[1] else 0)
        first, second = pairs[2 * i], pairs[2 * i + 1]
        for lane in range(LANES):
            if lane < n_lanes:
                add_pair(plane, row_codes[lane_of(columns, lane)] * CELL + 2 * lane, first, second)


@inline
def _add_ranks(
    ranks: Pointer, n: int, pairs: Pointer, planes: tuple[Pointer, bool], n_lanes: int,
    cells: Pointer,
) -> None:  # fmt: skip
    for i in range(n):
        plane = offset(cells, planes[0][i] * PLANE if planes[1] else 0)
        first, second = pairs[2 * i], pairs[2 * i + 1]
        for lane in range(LANES):
            if lane < n_lanes:
                add_pair(plane, ranks[i * LANES + lane] * CELL + 2 * lane, first, second)


@inline
def _rank_codes(coded: Coded, node: Node, lanes: Pointer, codes: Pointer, ranks: Pointer) -> None:
    """Replace each code by the number of smaller ones in the node, sixteen rows at a time."""
    columns = load(lanes, 0)
    for i in range(node.n_rows):
        row_codes = coded.codes[node.rows[i]]
        for lane in range(LANES):
            codes[i * LANES + lane] = row_codes[lane_of(columns, lane)]
    for sixteen in range((node.n_rows + 15) >> 4):
        block = 2 * _BYTES * sixteen
        first, second = load(codes, block), load(codes, block + _BYTES)
        first_ranks = second_ranks = broadcast(np.uint8(0))
        for i in range(node.n_rows):
            other = load_repeated(codes, i * LANES)
            first_ranks = where(first > other, first_ranks + 1, first_ranks)
            second_ranks = where(second > other, second_ranks + 1, second_ranks)
        store(ranks, block, where(first >= MISSING, MISSING, first_ranks))
        store(ranks, block + _BYTES, where(second >= MISSING, MISSING, second_ranks))


@inline
def _add_row(node: Node, work: Scratch, i: int, at: int, sign: float) -> None:
    """Add the node's i-th row to one lane of one cell."""
    for kind in range(node.n_kinds):
        plane, pair = kind + (work.class_pair[i] if kind > node.counted else 0), work.pairs[kind]
        add_pair(work.cells, plane * PLANE + at, sign * pair[2 * i], sign * pair[2 * i + 1])


@inline
def _filled_from_rare_codes(
    coded: Coded, node: Node, lanes: Pointer, n_lanes: int, work: Scratch, extras: Extras
) -> bool:
    """Where that is quicker: put the whole node in each usual cell, and move out the other rows."""
    n_rare = 0
    for lane in range(n_lanes * extras.sparse):
        n_rare += coded.first_rare[lanes[lane] + 1] - coded.first_rare[lanes[lane]]
    if not extras.sparse or n_rare >= _RARE_CODES_PER_ROW * node.n_rows * n_lanes:
        return False
    for lane in range(n_lanes):
        column, n_in_node = lanes[lane], 0
        first, usual = coded.first_rare[column], coded.usual[column] * CELL + 2 * lane
        add_pair(work.cells, usual, node.weight, node.weight * node.mean)
        if node.counted:
            add_pair(work.cells, usual + PLANE, node.total_count, node.treated)
        for k in range(node.n_classes):
            at = usual + PLANE * (1 + node.counted + (k >> 1)) + (k & 1)
            work.cells[at] = node.weight * work.shares[k]
        for k in range(coded.first_rare[column + 1] - first):
            work.spare[n_in_node] = k
            n_in_node += extras.in_node[coded.rare_rows[first + k]] != 0
        for k in range(n_in_node):
            at = first + work.spare[k]
            i = int64(extras.in_node[coded.rare_rows[at]]) - 1
            _add_row(node, work, i, coded.rare_codes[at] * CELL + 2 * lane, 1.0)
            _add_row(node, work, i, usual, -1.0)
    return True


@inline
def fill_from_lists(
    coded: Coded, node: Node, lanes: Pointer, n_lanes: int, first: bool, work: Scratch
) -> int:
    """Fill cells with the next values of exact columns, or the `first` and the missing ones.

    Returns the cells in use: fewer than `SORTED_CELLS` once every list has ended.
    """
    n_cells, start = 0, node.start
    for lane in range(n_lanes):
        column, cursor = lanes[lane], work.cursors[lane]
        entries = offset(work.lists[coded.sorted_as[column]], node.start)
        if first:
            cursor[0], cursor[1] = 0, node.n_rows
            while coded.has_missing[column] and cursor[1]:
                entry = entries[cursor[1] - 1]
                if not math.isnan(value_of(coded, row_of(node, entry), column)):
                    break
                _add_row(node, work, (entry >> 1) - node.start, MISSING * CELL + 2 * lane, 1.0)
                cursor[1] -= 1
        k, n, used = cursor[0], cursor[1] - cursor[0], 0
        for kind in range(node.n_kinds):
            cells, by_class = offset(work.cells, kind * PLANE + 2 * lane), kind > node.counted
            plain = not (by_class | coded.has_ties[coded.sorted_as[column]])
            pairs, planes = work.pairs[kind], (work.class_pair, by_class)
            taken, used = _add_entries(offset(entries, k), n, plain, start, pairs, planes, cells)
            cursor[0] = k + taken
        n_cells = used if used > n_cells else n_cells
    return n_cells


@inline
def _add_entries(
    entries: Pointer, n: int, plain: bool, start: int, pairs: Pointer, planes: tuple[Pointer, bool],
    cells: Pointer,
) -> tuple[int, int]:  # fmt: skip
    """Give each value a cell, while some are left. Returns the entries and the cells used."""
    if plain:  # no address waits for the entry before, which takes a third of the time
        n = n if n < SORTED_CELLS else SORTED_CELLS
        for k in range(n):
            pair = offset(pairs, (entries[k] & ~1) - 2 * start)
            add_pair(cells, k * CELL, pair[0], pair[1])
        return n, n
    cell = k = 0
    while k < n:
        cell += entries[k] & (k > 0)
        if cell == SORTED_CELLS:
            return k, cell
        i = (entries[k] >> 1) - start
        plane = planes[0][i] * PLANE if planes[1] else 0
        add_pair(cells, plane + cell * CELL, pairs[2 * i], pairs[2 * i + 1])
        k += 1
    return k, cell + (k > 0)
