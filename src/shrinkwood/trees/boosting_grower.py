"""The boosting kernel: trees grown best leaf first (Friedman 2001; Ke and others 2017).

A split takes microseconds, too little to hand to a thread pool. So one thread leads, and posts each
job as a ticket per shard; the others watch their ticket. The leader does whatever nobody has taken,
so it never waits for a thread that is absent, and a thread that sees no work for a while leaves.
"""

import inspect
import math
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64, uint64

from shrinkwood.core.kernels import kernel
from shrinkwood.trees import (
    boosting_losses,
    boosting_machine,
    boosting_rows,
    boosting_splits,
    boosting_state,
)
from shrinkwood.trees.boosting_losses import (
    GRADIENT_SIZE,
    GRADIENT_SQUARES,
    HELD_OUT_LOSS,
    HESSIAN_SUM,
    TRAINING_LOSS,
    apply_steps,
    close_round,
    fill_cells,
    leaf_step,
)
from shrinkwood.trees.boosting_machine import acquire, exchange_if, release
from shrinkwood.trees.boosting_rows import (
    add_rows,
    gather_in_root,
    label_rows,
    leaf_size,
    move_rows,
)
from shrinkwood.trees.boosting_splits import (
    accumulate,
    carry_to_root,
    clear_raw,
    column_gain,
    describe_split,
    gradient_of,
    hessian_of,
    root_total,
)
from shrinkwood.trees.boosting_state import (
    BLOCK,
    MISSING_CODE,
    N_CODES,
    SQUARED,
    Grown,
    Histograms,
    Partition,
    Rows,
    step,
)

START, REFRESH, COUNT, MERGE, SEARCH, PART, STOP = range(7)
_IDLE, _POSTED, _TAKEN, _CLOSED = range(4)
TICKET_STRIDE = 16  # keeps each ticket in a cache line of its own
_TREES_PER_FRESH_ROOT = 16  # carried sums gather rounding error

# Numba's cache watches one file but keys on default arguments, so this one covers the others.
_PARTS = boosting_losses, boosting_machine, boosting_rows, boosting_splits, boosting_state
_SOURCES = zlib.crc32("".join(map(inspect.getsource, _PARTS)).encode())


class Work(NamedTuple):
    plan: np.ndarray  # PLAN, a single record
    leaves: np.ndarray  # LEAF
    codes: np.ndarray  # uint8, flat, row after row
    by_column: np.ndarray  # uint8, columns by rows
    first_column: np.ndarray  # int64, per shard, and one more: the columns that it searches
    sides: np.ndarray  # uint8, (goes left, changes leaf) by codes, in the split under way
    scales: np.ndarray  # float64, outputs by (gradient, Hessian): powers of two
    sums: np.ndarray  # float64, blocks by N_SUMS
    derivatives: np.ndarray  # float64, shards by 2 by BLOCK: scratch


@kernel(_nrt=False)
def boost(
    work: Work,
    rows: Rows,
    parts: Partition,
    histograms: Histograms,
    grown: Grown,
    tickets: np.ndarray,
    member: int,
    sources: int = _SOURCES,
) -> None:
    """Grow trees until `grown` is full, as the leader (member 0), or help with one shard."""
    plan, n_shards = work.plan[0], len(parts.span)
    first_tree = plan.tree
    first_shard, last_shard = member, member + 1 if member else n_shards
    while True:
        if member == 0:
            plan.job = _next_job(work, rows, parts, histograms, grown, first_tree)
            for shard in range(n_shards):
                release(tickets, shard * TICKET_STRIDE, _CLOSED if plan.job == STOP else _POSTED)
        # Longer tables have longer jobs, and so longer waits for the slowest shard.
        patience = 2**21 + 64 * len(parts.order)
        while patience and acquire(tickets, member * TICKET_STRIDE) == _IDLE:
            patience -= 1
        if not patience or acquire(tickets, member * TICKET_STRIDE) == _CLOSED:
            break
        for shard in range(first_shard, last_shard):
            if exchange_if(tickets, shard * TICKET_STRIDE, _POSTED, _TAKEN):
                if plan.job == REFRESH:
                    _refresh(work, rows, parts, histograms, shard)
                elif plan.job == PART:
                    codes = work.by_column[work.leaves[plan.leaf].column]
                    move_rows(parts, codes, work.sides[1], shard, plan.leaf, plan.sibling)
                elif plan.job == COUNT:
                    clear_raw(histograms.raw[shard], histograms.first_cell)
                    add_rows(parts, work.codes, shard, plan.sibling, histograms.raw[shard])
                else:
                    _search(work, histograms, shard)
                release(tickets, shard * TICKET_STRIDE, _IDLE)
        for shard in range(0 if member else n_shards):
            while acquire(tickets, shard * TICKET_STRIDE) != _IDLE:
                pass
    if member == 0:
        plan.job = REFRESH  # the last job done, from which the next batch carries on


@step
def _refresh(work: Work, rows: Rows, parts: Partition, histograms: Histograms, shard: int) -> None:
    """Add the last tree to the fit, and make the next tree's cells and root."""
    plan, n_outputs = work.plan[0], len(rows.fit)
    label_rows(parts, shard, plan.n_leaves, rows.leaf)
    if plan.n_leaves and plan.root_is_ready:
        carry_to_root(
            histograms.running,
            uint64(histograms.first_cell[work.first_column[shard]]),
            uint64(histograms.first_cell[work.first_column[shard + 1]]),
            work.leaves,
            plan.n_leaves,
            plan.gradient_scale / plan.hessian_scale,
        )
    end, scratch = parts.first_row[shard + 1], work.derivatives[shard]
    for first in range(parts.first_row[shard], end, BLOCK):
        start, stop, sums = (
            uint64(first),
            uint64(min(first + BLOCK, end)),
            work.sums[first // BLOCK],
        )
        if plan.n_leaves:
            apply_steps(
                rows, plan.loss, uint64((plan.tree - 1) % n_outputs), work.leaves, start, stop
            )
        if plan.tree % n_outputs == 0:
            close_round(rows, plan.loss, start, stop, scratch[0], sums)
        fill_cells(rows, plan, start, stop, scratch, parts.cell, sums)
    gather_in_root(parts, rows.held_out, plan, shard)


@step
def _search(work: Work, histograms: Histograms, shard: int) -> None:
    """Each column's gain in `leaf` and `sibling`, which are one and the same at the root."""
    plan = work.plan[0]
    is_pair = plan.leaf != plan.sibling
    for column in range(work.first_column[shard], work.first_column[shard + 1]):
        if plan.job == MERGE:
            accumulate(histograms, column, plan.sibling, plan.leaf if is_pair else -1)
        for side in range(1 + is_pair):
            leaf = plan.sibling if side else plan.leaf
            gain = float32(0)
            if _may_split(plan, work.leaves[leaf]):
                gain = column_gain(histograms, column, leaf, work.leaves[leaf], plan, shard)
            histograms.gain[side, column] = gain


@step
def _may_split(plan: Any, leaf: Any) -> bool:
    return (leaf.size >= 2 * plan.min_leaf) & (leaf.depth < plan.max_depth)


@step
def _next_job(
    work: Work, rows: Rows, parts: Partition, histograms: Histograms, grown: Grown, first_tree: int
) -> int:
    """Take in the results of the job just done, and set up the next.

    A tree is REFRESH, COUNT and MERGE for its root, then PART, COUNT and MERGE for each split.
    """
    plan, leaves = work.plan[0], work.leaves
    tree = plan.tree - first_tree
    if plan.job == START:
        return REFRESH
    if plan.job == REFRESH:
        plan.n_leaves = 0
        if not _settle_scales(work, grown.loss, tree, plan.tree % len(rows.fit)):
            plan.root_is_ready = False
            return REFRESH
        if tree == len(grown.n_leaves):
            return STOP
        plan.leaf = plan.sibling = 0
        if not plan.root_is_ready:
            return COUNT
    if plan.n_leaves == 0:
        total = root_total(histograms, plan.root_is_ready)
        size = leaf_size(parts, rows.repeats, plan.any_repeats, 0)
        _open_leaf(plan, leaves[0], total, size, 0, -1)
        plan.n_leaves = 1
        return SEARCH if plan.root_is_ready else MERGE
    if plan.job == COUNT:
        return MERGE
    if plan.job == PART:
        if not _record_split(work, rows, parts, grown, tree):
            return SEARCH
        may_split = _may_split(plan, leaves[plan.leaf]) | _may_split(plan, leaves[plan.sibling])
        if plan.carries_root or (may_split and plan.n_leaves < len(leaves)):
            return COUNT
    else:
        _keep_best_columns(work, histograms)

    best = 0
    for leaf in range(plan.n_leaves):
        if leaves[leaf].gain > leaves[best].gain:
            best = leaf
    if leaves[best].gain > 0 and plan.n_leaves < len(leaves):
        plan.leaf, plan.sibling = best, plan.n_leaves
        plan.last_bin, plan.left, plan.gain = describe_split(
            histograms, best, leaves[best], plan, work.sides[0]
        )
        # The lighter child moves, since the rows that stay need no second copy.
        plan.right_moves = 2 * hessian_of(plan.left) > hessian_of(leaves[best].total)
        for code in range(N_CODES):
            work.sides[1, code] = work.sides[0, code] ^ plan.right_moves
        return PART
    _finish_tree(work, grown, tree)
    return REFRESH


@step
def _settle_scales(work: Work, losses: np.ndarray, tree: int, output: int) -> bool:
    """Choose scales under which no sum can overflow, and say if the cells already have them."""
    plan = work.plan[0]
    size = hessians = squares = training = held_out = 0.0
    for block in range(len(work.sums)):
        size += work.sums[block, GRADIENT_SIZE]
        hessians += work.sums[block, HESSIAN_SUM]
        squares += work.sums[block, GRADIENT_SQUARES]
        training += work.sums[block, TRAINING_LOSS]
        held_out += work.sums[block, HELD_OUT_LOSS]
    losses[tree, 0], losses[tree, 1] = training, held_out
    gradient_scale, hessian_scale = _scale_for(size), _scale_for(hessians)
    settled = (gradient_scale == plan.gradient_scale) & (hessian_scale == plan.hessian_scale)
    plan.gradient_scale = work.scales[output, 0] = gradient_scale
    plan.hessian_scale = work.scales[output, 1] = hessian_scale
    plan.cell_penalty = min(plan.penalty * hessian_scale, 2.0**31)
    plan.dispersion = squares * gradient_scale * gradient_scale / max(hessians * hessian_scale, 1.0)
    return settled


@step
def _scale_for(total: float) -> float:
    """The power of two that brings `total` near 2**30."""
    return math.ldexp(1.0, min(30 - math.frexp(total * math.sqrt(0.5))[1], 400))


@step
def _open_leaf(plan: Any, leaf: Any, total: int, size: int, depth: int, link: int) -> None:
    leaf.total, leaf.size, leaf.depth, leaf.link, leaf.gain = total, size, depth, link, 0.0
    # Histograms count no rows, so they ask of a child the Hessian of `min_leaf` average rows.
    leaf.floor = max(1, (plan.min_leaf * hessian_of(total) + size - 1) // max(size, 1))


@step
def _keep_best_columns(work: Work, histograms: Histograms) -> None:
    plan = work.plan[0]
    for side in range(1 + (plan.leaf != plan.sibling)):
        leaf = work.leaves[plan.sibling if side else plan.leaf]
        # A gain this small is the rounding error of a leaf whose gradients are all equal.
        least = 1e-10 * float(gradient_of(leaf.total)) ** 2 / max(hessian_of(leaf.total), 1)
        leaf.gain = 0.0
        for column in range(histograms.gain.shape[1]):
            if histograms.gain[side, column] > max(leaf.gain, least):
                leaf.gain, leaf.column = histograms.gain[side, column], column


@step
def _record_split(work: Work, rows: Rows, parts: Partition, grown: Grown, tree: int) -> bool:
    """Write down the split just made, leaving the child with fewer rows in `sibling`.

    If that child is below `min_leaf`, undo the split and ask the next one for a heavier child.
    """
    plan, span = work.plan[0], parts.span
    leaf, sibling = plan.leaf, plan.sibling
    parent, side = work.leaves[leaf], int64(plan.right_moves)
    total = parent.total - plan.left if side else plan.left
    size = leaf_size(parts, rows.repeats, plan.any_repeats, sibling)
    swap = 2 * size > parent.size
    if swap:
        total, size, side = parent.total - total, parent.size - size, 1 - side
    for shard in range(len(span)):
        for role in range(2):
            start, middle = span[shard, leaf, role, 0], span[shard, leaf, role, 1]
            stop = span[shard, sibling, role, 1]
            if size < plan.min_leaf:
                span[shard, leaf, role, 1] = stop
            elif swap:
                span[shard, sibling, role, 0], span[shard, sibling, role, 1] = start, middle
                span[shard, leaf, role, 0], span[shard, leaf, role, 1] = middle, stop
    if size < plan.min_leaf:
        needed = plan.min_leaf * hessian_of(total) // max(size, 1) + 1
        parent.floor, plan.sibling = min(max(needed, parent.floor + 1), 2**31 - 1), leaf
        return False

    index = sibling - 1
    split = grown.splits[tree, index]
    split.column, split.bin = parent.column, plan.last_bin
    split.gain = plan.gain * plan.hessian_scale / plan.gradient_scale / plan.gradient_scale
    split.missing_right = work.sides[0, MISSING_CODE] == 0
    for code in range(N_CODES if plan.has_factors else 0):
        grown.left_codes[tree, index, code >> 3] |= work.sides[0, code] << (code & 7)
    if parent.link >= 0:
        grown.children[tree, parent.link] = index
    link, other_link, depth = 2 * index + side, 2 * index + 1 - side, parent.depth + 1
    grown.children[tree, link], grown.children[tree, other_link] = ~sibling, ~leaf
    _open_leaf(plan, work.leaves[sibling], total, size, depth, link)
    _open_leaf(plan, parent, parent.total - total, parent.size - size, depth, other_link)
    plan.n_leaves += 1
    return True


@step
def _finish_tree(work: Work, grown: Grown, tree: int) -> None:
    plan = work.plan[0]
    grown.n_leaves[tree] = plan.n_leaves
    for index in range(plan.n_leaves):
        leaf = work.leaves[index]
        gradient = gradient_of(leaf.total) / plan.gradient_scale
        hessian = max(hessian_of(leaf.total), 1) / plan.hessian_scale + plan.penalty
        value = plan.learning_rate * leaf_step(plan.loss, gradient, hessian)
        grown.value[tree, index] = value
        leaf.step = value if plan.loss == SQUARED else math.exp(value)
    plan.tree += 1
    plan.root_is_ready = plan.carries_root and plan.tree % _TREES_PER_FRESH_ROOT != 0
    output = plan.tree % len(work.scales)
    plan.gradient_scale, plan.hessian_scale = work.scales[output, 0], work.scales[output, 1]
