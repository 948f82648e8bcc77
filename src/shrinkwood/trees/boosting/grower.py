"""The boosting kernel: trees grown best leaf first (Friedman 2001; Ke and others 2017).

Each tree is a Newton step on the loss. With g and h each row's negative gradient and Hessian in the
score f (outputs by rows), G and H their sums in a leaf, and λ the penalty:

    gain of a split = (G_left - H_left G / H)² (1 / (H_left + λ) + 1 / (H_right + λ))
    f += learning_rate · G / (H + λ), which `leaf_step` adapts to the loss.

A split takes microseconds, too little to hand to a thread pool. So one thread leads, and posts each
job with a flag per shard; the others spin on their flag. The leader does whatever nobody has taken,
so it never waits for a thread that is absent, and a thread that sees no work for a while leaves.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy import float32, int64

from shrinkwood.families.boosting_kernels import leaf_step, row_derivatives, row_losses
from shrinkwood.runtime.jit.atomics import acquire, exchange_if, release
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, inline, offset
from shrinkwood.trees.boosting.cells import (
    GRADIENT_ABS_SUM,
    GRADIENT_SQUARES,
    HELD_OUT_LOSS,
    HESSIAN_SUM,
    TRAINING_LOSS,
    apply_steps,
    fill_cells,
    sum_losses,
    update_cells,
)
from shrinkwood.trees.boosting.rows import (
    add_rows,
    add_sparse_rows,
    gather_in_root,
    label_rows,
    leaf_size,
    move_rows,
)
from shrinkwood.trees.boosting.splits import (
    accumulate,
    carry_to_root,
    clear_raw,
    describe_split,
    gradient_of,
    hessian_of,
    root_total,
    search_columns,
)
from shrinkwood.trees.boosting.state import (
    BLOCK,
    N_CODES,
    Histograms,
    LeafPartition,
    Rare,
    RowArrays,
    TreeBatch,
)

START, GRADIENTS, HISTOGRAM, MERGE, SEARCH, PARTITION, STOP = range(7)
_IDLE, _POSTED, _TAKEN, _CLOSED = range(4)
FLAG_STRIDE = 16  # keeps each flag in a cache line of its own
_TREES_PER_FRESH_ROOT = 16  # carried cells gather rounding error


class BoostingArrays(NamedTuple):
    rows: RowArrays
    parts: LeafPartition
    histograms: Histograms
    words: Pointer  # int64, rows by (columns / 8): codes, padded to a multiple of WIDTH columns
    by_column: Pointer  # uint8, columns by rows: the same codes
    rare: Rare
    first_column: Pointer  # int64, per shard, and one more: the columns that it searches
    sides: Pointer  # uint8, (goes left, changes leaf) by codes, in the split under way
    steps: Pointer  # float64, per leaf: what it adds to the fit, or for a log link the factor
    scales: Pointer  # float64, outputs by (gradient, Hessian): powers of two
    sums: Pointer  # float64, blocks by N_SUMS
    scratch: Pointer  # float64, shards by (2 * BLOCK)


@kernel(allocates=False)
def boost(
    arrays: BoostingArrays,
    plans: np.ndarray,
    leaves: np.ndarray,
    batch: TreeBatch,
    job_flags: np.ndarray,
    thread: int,
) -> None:
    """Grow trees until `batch` is full, as the leader (thread 0), or help with one shard."""
    work, plan, flags = as_pointer(arrays), plans[0], as_pointer(job_flags)
    parts, histograms = work.parts, work.histograms
    first_tree, n_posted = plan.tree, 0 if thread else plan.n_shards
    while True:
        if thread == 0:
            tree = plan.tree - first_tree
            plan.job = _next_job(work, plan, leaves, as_pointer(batch), tree, len(batch.n_leaves))
        for shard in range(n_posted):
            release(flags, shard * FLAG_STRIDE, _CLOSED if plan.job == STOP else _POSTED)
        # Longer tables have longer jobs, and so longer waits for the slowest shard.
        spins_left = 2**21 + 64 * len(arrays.parts.order)
        while spins_left and acquire(flags, thread * FLAG_STRIDE) == _IDLE:
            spins_left -= 1
        if not spins_left or acquire(flags, thread * FLAG_STRIDE) == _CLOSED:
            break
        for shard in range(thread, max(thread + 1, n_posted)):
            if not exchange_if(flags, shard * FLAG_STRIDE, _POSTED, _TAKEN):
                continue
            if plan.job == GRADIENTS:
                _update_gradients(work, plan, shard)
            elif plan.job == PARTITION:
                codes = work.by_column[leaves[plan.leaf].column]
                move_rows(parts, codes, work.sides[1], shard, plan.leaf, plan.sibling)
            elif plan.job == HISTOGRAM:
                raw, first = histograms.raw[shard], parts.start[shard][2 * plan.sibling]
                order = offset(parts.order, first)
                count = parts.stop[shard][2 * plan.sibling] - first
                clear_raw(raw, histograms.layout, plan.n_columns)
                if plan.is_sparse:
                    add_sparse_rows(order, count, work.rare, plan.n_columns, work.rows.cell, raw)
                else:
                    add_rows(order, count, work.words, plan.n_columns, work.rows.cell, raw)
            else:
                _search(work, plan, leaves, shard)
            release(flags, shard * FLAG_STRIDE, _IDLE)
        for shard in range(n_posted):
            while acquire(flags, shard * FLAG_STRIDE) != _IDLE:
                pass
    if thread == 0:
        plan.job = GRADIENTS  # the last job done, from which the next batch carries on


@inline
def _update_gradients(work: BoostingArrays, plan: Any, shard: int) -> None:
    """Add the last tree to the fit, and make the next tree's cells and root."""
    rows, first_cell, scratch = work.rows, work.histograms.layout.first_cell, work.scratch[shard]
    output, hessians = plan.tree % plan.n_outputs, offset(scratch, BLOCK)
    label_rows(work.parts, shard, plan.n_leaves, rows.leaf)
    if plan.root_is_ready:
        first, last = first_cell[work.first_column[shard]], first_cell[work.first_column[shard + 1]]
        carry_to_root(work.histograms.running, first, last, work.steps, plan)
    end, fit = work.parts.first_row[shard + 1], rows.fit[(plan.tree - 1) % plan.n_outputs]
    for start in range(work.parts.first_row[shard], end, BLOCK):
        count, sums = min(BLOCK, end - start), work.sums[start // BLOCK]
        leaf = offset(rows.leaf, start)
        if plan.n_leaves:
            apply_steps(offset(fit, start), leaf, work.steps, count, plan.is_additive)
        if plan.root_is_ready:
            update_cells(offset(rows.cell, start), leaf, work.steps, count, plan.gradient_scale)
        if output == 0:
            row_losses(plan.loss, rows, plan.n_outputs, start, count, scratch)
            sum_losses(rows, plan, start, count, scratch, sums)
        row_derivatives(plan.loss, rows, plan.n_outputs, output, start, count, scratch, hessians)
        fill_cells(rows, plan, start, count, scratch, hessians, sums)
    gather_in_root(work.parts, rows.held_out, plan, shard)


@inline
def _search(work: BoostingArrays, plan: Any, leaves: np.ndarray, shard: int) -> None:
    """The best of a shard's columns for the leaf and its sibling, which are one at the root."""
    histograms, first_cell = work.histograms, work.histograms.layout.first_cell
    first, last = work.first_column[shard], work.first_column[shard + 1]
    if plan.job == MERGE:
        accumulate(histograms, first_cell[first], first_cell[last], plan, shard)
    for side in range(1 + (plan.leaf != plan.sibling)):
        state, histograms.best[shard][3 * side] = leaves[plan.sibling if side else plan.leaf], 0.0
        if _may_split(plan, state):
            search_columns(histograms, first, last, state, plan, side, shard)


@inline
def _may_split(plan: Any, leaf: Any) -> bool:
    has_room = (plan.n_leaves < plan.max_leaves) & (leaf.depth < plan.max_depth)
    return has_room & (leaf.size >= 2 * plan.min_leaf)


@inline
def _next_job(
    work: BoostingArrays, plan: Any, leaves: np.ndarray, grown: TreeBatch, tree: int, n_trees: int
) -> int:
    """Take in the results of the job just done, and set up the next.

    A tree is GRADIENTS, HISTOGRAM and MERGE for its root, then PARTITION, HISTOGRAM and MERGE for
    each split.
    """
    if plan.job == START:
        return GRADIENTS
    if plan.job == GRADIENTS:
        plan.n_leaves = plan.leaf = plan.sibling = 0
        if not _choose_scales(work, plan, grown.loss[tree]):
            plan.root_is_ready = False
            return GRADIENTS
        if tree == n_trees:
            return STOP
        if not plan.root_is_ready:
            return HISTOGRAM
    if plan.n_leaves == 0:
        size = leaf_size(work.parts, work.rows.repeats, plan, plan.leaf)
        _open_leaf(plan, leaves[0], root_total(work.histograms, plan), size, 0, -1)
        plan.n_leaves, leaves[0].least, leaves[0].most = 1, -math.inf, math.inf
        return SEARCH if plan.root_is_ready else MERGE
    if plan.job == HISTOGRAM:
        return MERGE
    if plan.job == PARTITION:
        parent, sibling = leaves[plan.leaf], leaves[plan.sibling]
        if not _record_split(work, plan, parent, sibling, grown, tree):
            return SEARCH
        if plan.carries_root or _may_split(plan, parent):
            return HISTOGRAM
    else:
        for side in range(1 + (plan.leaf != plan.sibling)):
            state = leaves[plan.sibling if side else plan.leaf]
            _keep_best_column(state, work.histograms.best, plan, side)

    best, gain = 0, 0.0
    for leaf in range(plan.n_leaves):
        if leaves[leaf].gain > gain:
            best, gain = leaf, leaves[leaf].gain
    if gain == 0 or plan.n_leaves == plan.max_leaves:
        _finish_tree(work, plan, leaves, grown, tree)
        return GRADIENTS
    plan.leaf, plan.sibling = best, plan.n_leaves
    describe_split(work.histograms, leaves[best], plan, work.sides[0])
    # The lighter child moves, since the rows that stay need no second copy.
    right_moves = plan.right_moves = 2 * hessian_of(plan.left) > hessian_of(leaves[best].total)
    goes_left, moves = work.sides[0], work.sides[1]
    for code in range(work.histograms.layout.n_bins[leaves[best].column] + 1):
        moves[code] = goes_left[code] ^ right_moves
    return PARTITION


@inline
def _choose_scales(work: BoostingArrays, plan: Any, losses: Pointer) -> bool:
    """Choose scales under which no sum can overflow, and say if the cells already have them."""
    abs_sum = hessian_sum = squares = training = held_out = 0.0
    for block in range((work.parts.first_row[plan.n_shards] + BLOCK - 1) // BLOCK):
        sums = work.sums[block]
        abs_sum += sums[GRADIENT_ABS_SUM]
        hessian_sum += sums[HESSIAN_SUM]
        squares += sums[GRADIENT_SQUARES]
        training += sums[TRAINING_LOSS]
        held_out += sums[HELD_OUT_LOSS]
    losses[0], losses[1] = training, held_out
    gradient_scale, hessian_scale = _scale_for(abs_sum), _scale_for(hessian_sum)
    unchanged = (gradient_scale == plan.gradient_scale) & (hessian_scale == plan.hessian_scale)
    scales = work.scales[plan.tree % plan.n_outputs]
    plan.gradient_scale = scales[0] = gradient_scale
    plan.hessian_scale = scales[1] = hessian_scale
    plan.cell_penalty = min(plan.penalty * hessian_scale, 2.0**31)
    plan.dispersion = (
        squares * gradient_scale * gradient_scale / max(hessian_sum * hessian_scale, 1.0)
    )
    return unchanged


@inline
def _scale_for(total: float) -> float:
    """The power of two that brings `total` near 2**30."""
    return math.ldexp(1.0, min(30 - math.frexp(total * math.sqrt(0.5))[1], 500))


@inline
def _open_leaf(plan: Any, leaf: Any, total: int, size: int, depth: int, link: int) -> None:
    leaf.total, leaf.size, leaf.depth, leaf.link, leaf.gain = total, size, depth, link, 0.0
    leaf.mean = float32(gradient_of(total)) / float32(hessian_of(total))
    # Histograms count no rows, so they ask of a child the Hessian of `min_leaf` average rows.
    leaf.min_hessian = max(1, math.ceil(float(plan.min_leaf) * hessian_of(total) / max(size, 1)))


@inline
def _keep_best_column(leaf: Any, bests: Pointer, plan: Any, side: int) -> None:
    top = leaf.gain = 0.0
    for shard in range(plan.n_shards):
        best = offset(bests[shard], 3 * side)
        if best[0] > top:
            top, leaf.gain, leaf.column = best[0], best[1], int64(best[2])


@inline
def _record_split(
    work: BoostingArrays, plan: Any, parent: Any, sibling: Any, grown: TreeBatch, tree: int
) -> bool:
    """Write down the split just made, leaving the child with fewer rows in `sibling`.

    If that child is below `min_leaf`, undo the split and ask the next one for a heavier child.
    """
    side = int64(plan.right_moves)
    total = parent.total - plan.left if side else plan.left
    size = leaf_size(work.parts, work.rows.repeats, plan, plan.sibling)
    swap = 2 * size > parent.size
    if swap:
        total, size, side = parent.total - total, parent.size - size, 1 - side
    for shard in range(plan.n_shards):
        start, stop = work.parts.start[shard], work.parts.stop[shard]
        for role in range(2):
            stayed, moved = 2 * plan.leaf + role, 2 * plan.sibling + role
            if size < plan.min_leaf:
                stop[stayed] = stop[moved]
            elif swap:
                start[stayed], start[moved] = start[moved], start[stayed]
                stop[stayed], stop[moved] = stop[moved], stop[stayed]
    if size < plan.min_leaf:
        needed = min(float(plan.min_leaf) * hessian_of(total) / max(size, 1), 2.0**31 - 2)
        parent.min_hessian, plan.sibling = max(int64(needed), parent.min_hessian) + 1, plan.leaf
        return False

    split, children = plan.sibling - 1, grown.children[tree]
    grown.column[tree][split], grown.last_bin[tree][split] = parent.column, plan.last_bin
    grown.gain[tree][split] = (
        plan.gain * plan.hessian_scale / plan.gradient_scale / plan.gradient_scale
    )
    n_bins, goes_left = work.histograms.layout.n_bins[parent.column], work.sides[0]
    grown.missing_right[tree][split] = 1 - goes_left[n_bins]
    for code in range(n_bins if work.histograms.layout.is_factor[parent.column] else 0):
        grown.left_codes[tree][(split * N_CODES + code) >> 3] |= goes_left[code] << (code & 7)
    if parent.link >= 0:
        children[parent.link] = split
    link, other_link, depth = 2 * split + side, 2 * split + 1 - side, parent.depth + 1
    children[link], children[other_link] = ~plan.sibling, ~plan.leaf
    _open_leaf(plan, sibling, total, size, depth, link)
    _open_leaf(plan, parent, parent.total - total, parent.size - size, depth, other_link)
    sibling.least, sibling.most = parent.least, parent.most
    direction = work.histograms.layout.direction[parent.column]
    if direction:
        # No later split may take either child past the value halfway between the two.
        middle = (_value_of(plan, parent) + _value_of(plan, sibling)) / 2
        if (direction > 0) == (side == 1):
            parent.most = sibling.least = middle
        else:
            parent.least = sibling.most = middle
    plan.n_leaves += 1
    return True


@inline
def _value_of(plan: Any, leaf: Any) -> float:
    gradient = gradient_of(leaf.total) / plan.gradient_scale
    hessian = max(int(hessian_of(leaf.total)), 1) / plan.hessian_scale + plan.penalty
    value = plan.learning_rate * leaf_step(plan.loss, gradient, hessian)
    return leaf.least if value < leaf.least else leaf.most if value > leaf.most else value


@inline
def _finish_tree(
    work: BoostingArrays, plan: Any, leaves: np.ndarray, grown: TreeBatch, tree: int
) -> None:
    grown.n_leaves[tree] = plan.n_leaves
    for leaf in range(plan.n_leaves):
        value = grown.value[tree][leaf] = _value_of(plan, leaves[leaf])
        work.steps[leaf] = value if plan.is_additive else math.exp(value)
    plan.tree += 1
    plan.root_is_ready = plan.carries_root and plan.tree % _TREES_PER_FRESH_ROOT != 0
    scales = work.scales[plan.tree % plan.n_outputs]
    plan.gradient_scale, plan.hessian_scale = scales[0], scales[1]
