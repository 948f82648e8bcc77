"""Cost-complexity pruning of one tree (Breiman, Friedman, Olshen and Stone 1984, chapter 10).

The subtree T at a given alpha minimises loss(T) + alpha · leaves(T). Weakest-link pruning removes,
in turn, the branch with the least (loss as a leaf - loss of the branch) / (its leaves - 1).

A node table has a row for each split and then for each leaf, last to first, so that a node of the
tree format is its own position in the table.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import as_pointer
from shrinkwood.trees.cart.growing import Growth, Target, grow
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.packed import Trees

_SAME_ALPHA = 1e-9


class PruningPath(NamedTuple):
    """The best subtrees by increasing alpha: entry i keeps the splits whose `last` exceeds i."""

    alpha: np.ndarray
    n_leaves: np.ndarray
    loss: np.ndarray
    last: np.ndarray  # per split: the first entry that lacks it


class Unpruned(NamedTuple):
    """An unpruned tree with its pruning sequence."""

    tree: Trees
    path: PruningPath
    values: np.ndarray  # a node table
    margins: np.ndarray
    leaves: np.ndarray  # the leaf of every row that was coded, drawn or not


def grow_unpruned(
    coded: Coded,
    target: Target,
    growth: Growth,
    rows: np.ndarray | slice,
    max_leaves: int | None = None,
) -> Unpruned:
    """The largest tree that `growth` and `max_leaves` allow on some `rows`."""
    drawn = np.zeros((1, len(target.y)), np.uint8)
    drawn[0, rows] = 1
    coded = coded.without_rarer(growth.min_leaf, target.counts)
    tree, margins, reached = grow(coded, target, growth, drawn, None, np.zeros(1, np.uint64))
    leaves = np.empty(len(target.y), np.int32)
    leaves[reached.rows] = reached.leaves
    del reached
    loss, sums = leaf_residuals(tree, leaves[rows], target.take(rows))
    if max_leaves is not None and len(tree.value) > max_leaves:
        kept = best_first(tree, max_leaves - 1)
        smaller, old_nodes = pruned(tree, kept, node_values(tree, sums[:, 0]))
        numbers = np.zeros(len(tree.gain) + len(tree.value))
        numbers[old_nodes[::-1][:max_leaves]] = np.arange(max_leaves)
        _pass_down(tree.children, kept, numbers)
        tree, margins, leaves = smaller, margins[kept], numbers[~leaves].astype(np.int32)
        loss, sums = leaf_residuals(tree, leaves[rows], target.take(rows))
    path = weakest_links(tree, loss)
    return Unpruned(tree, path, node_values(tree, sums[:, 0]), margins, leaves)


def best_first(tree: Trees, n_splits: int) -> np.ndarray:
    """The first splits of a tree that always splits the leaf with the most to gain."""
    kept, waiting = np.zeros(len(tree.gain), np.bool_), [(-tree.gain[0], 0)]
    for _ in range(n_splits):
        split = heapq.heappop(waiting)[1]
        kept[split] = True
        for child in tree.children[split].tolist():
            if child >= 0:
                heapq.heappush(waiting, (-tree.gain[child], child))
    return kept


def weakest_links(tree: Trees, leaf_loss: float) -> PruningPath:
    """The exact pruning sequence of a tree whose leaves have the loss `leaf_loss`."""
    n = len(tree.gain)
    alphas, blocks, heaps = np.empty(n), np.empty((n, 2)), np.empty((n, 3), np.int64)
    _pruning_alphas(tree.children, tree.gain, alphas, blocks, heaps)
    order = np.argsort(alphas, kind="stable")
    ascending = np.append(0.0, alphas[order])
    opens = np.append(True, ascending[1:] > ascending[:-1] * (1 + _SAME_ALPHA))
    last = np.empty(n, np.int32)
    last[order] = np.cumsum(opens)[1:] - 1
    size = int(opens.sum())
    n_leaves = n + 1 - np.cumsum(np.bincount(last, minlength=size))
    loss = leaf_loss + np.cumsum(np.bincount(last, tree.gain, size))
    return PruningPath(ascending[opens], n_leaves, loss, last)


def entry_at(alphas: np.ndarray, alpha: np.ndarray | float) -> Any:
    """The entry of the smallest subtree that minimises loss + alpha · leaves."""
    return np.searchsorted(alphas, alpha * (1 + _SAME_ALPHA), side="right") - 1


@kernel(allocates=False)
def _pruning_alphas(
    pairs: np.ndarray,
    gains: np.ndarray,
    alphas_out: np.ndarray,
    sums: np.ndarray,
    links: np.ndarray,
) -> None:
    """The alpha from which each split is pruned, in O(n log n) on a tree of any depth.

    From the leaves up, a split absorbs the blocks of splits below it that would outlast it; its
    alpha is then its block's gain per split. The blocks below wait in a skew heap: `links` holds
    each block's two heap children, and the top of the heap for its branch.
    """
    n, children, gain, alphas = (
        len(gains),
        as_pointer(pairs),
        as_pointer(gains),
        as_pointer(alphas_out),
    )
    blocks, heaps = as_pointer(sums), as_pointer(links)
    for split in range(n - 1, -1, -1):
        total, size = gain[split], 1.0
        left, right = children[split][0], children[split][1]
        first, second = heaps[left][2] if left >= 0 else -1, heaps[right][2] if right >= 0 else -1
        while True:
            owner, side = split, 2
            while first >= 0 and second >= 0:
                if alphas[first] < alphas[second]:
                    first, second = second, first
                heaps[owner][side], owner, side = first, first, 0
                first, heaps[owner][1] = heaps[owner][1], heaps[owner][0]
            heaps[owner][side] = first if first >= 0 else second
            top = heaps[split][2]
            if top < 0 or alphas[top] < total / size:
                break
            total, size = total + blocks[top][0], size + blocks[top][1]
            first, second = heaps[top][0], heaps[top][1]
        alphas[split], blocks[split][0], blocks[split][1] = total / size, total, size
        heaps[split][0], heaps[split][1], heaps[split][2] = top, -1, split
    for split in range(n):
        for side in range(2):
            child = children[split][side]
            if child >= 0 and alphas[child] > alphas[split]:
                alphas[child] = alphas[split]


@kernel(allocates=False)
def _sum_upwards(children: np.ndarray, table: np.ndarray) -> None:
    for split in range(len(children) - 1, -1, -1):
        for k in range(table.shape[1]):
            table[split, k] = table[children[split, 0], k] + table[children[split, 1], k]


@kernel(allocates=False)
def _pass_down(children: np.ndarray, kept: np.ndarray, values: np.ndarray) -> None:
    for split in range(len(children)):
        if not kept[split]:
            values[children[split, 0]] = values[split]
            values[children[split, 1]] = values[split]


class HeldOutLeaves(NamedTuple):
    """The `leaves` that some rows reach in a regression tree, whose node table is `values`."""

    children: np.ndarray
    last: np.ndarray
    values: np.ndarray
    leaves: np.ndarray

    def predictions(self, entry: int) -> np.ndarray:
        """By the subtree at this entry of the path."""
        values = self.values[:, 0].copy()
        _pass_down(self.children, self.last > entry, values)
        return values[~self.leaves]


def node_sums(tree: Trees, per_leaf: np.ndarray) -> np.ndarray:
    """A node table of sums over the leaves below, from a table of leaves by quantities."""
    table = np.empty((len(tree.children) + len(per_leaf), per_leaf.shape[1]))
    table[len(tree.children) :] = per_leaf[::-1]
    _sum_upwards(tree.children, table)
    return table


def node_values(tree: Trees, leaf_weights: np.ndarray) -> np.ndarray:
    """A node table of what each node would predict as a leaf."""
    sums = node_sums(tree, np.column_stack([leaf_weights, leaf_weights[:, None] * tree.value]))
    values = sums[:, 1:] / sums[:, :1]
    values[len(tree.children) :] = tree.value[::-1]
    return values


def leaf_residuals(tree: Trees, leaves: np.ndarray, target: Target) -> tuple[float, np.ndarray]:
    """The loss of some rows, and for each leaf their weight and their weighted residuals."""
    n_leaves, n_outputs = tree.value.shape
    weights = np.bincount(leaves, target.weights, n_leaves)
    if n_outputs == 1:
        residuals = target.y - tree.value[leaves, 0]
        sums = np.bincount(leaves, target.weights * residuals, n_leaves)
        loss = np.sum(target.weights * residuals**2) * (2 if target.n_classes else 1)
        return float(loss), np.column_stack([weights, sums])
    cells = leaves * n_outputs + target.y.astype(np.intp)
    by_class = np.bincount(cells, target.weights, tree.value.size).reshape(tree.value.shape)
    loss = np.sum(by_class * (1 - 2 * tree.value + np.sum(tree.value**2, axis=1, keepdims=True)))
    return float(loss), np.column_stack([weights, by_class - weights[:, None] * tree.value])


def held_out_losses(
    tree: Trees, path: PruningPath, values: np.ndarray, leaves: np.ndarray, target: Target
) -> np.ndarray:
    """The total loss of held-out rows, which reach `leaves`, under each subtree of the path."""
    loss, sums = leaf_residuals(tree, leaves, target)
    # Sums about the root's value add up the tree, and keep their digits under a large offset.
    centred = values - values[0]
    sums[:, 1:] += sums[:, :1] * (tree.value - values[0])
    table = node_sums(tree, sums)[tree.children]
    child_values = centred[tree.children]
    shift = child_values - centred[: len(child_values), None]
    residuals = table[..., 1:] - table[..., :1] * child_values
    rise = np.sum(shift * (2 * residuals + table[..., :1] * shift), axis=(1, 2))
    rise *= 2 if target.n_classes == 2 else 1
    return loss + np.cumsum(np.bincount(path.last, rise, len(path.alpha)))


def pruned(tree: Trees, kept: np.ndarray, values: np.ndarray) -> tuple[Trees, np.ndarray]:
    """The subtree of the `kept` splits, and for each row of its node table the old row."""
    splits = np.flatnonzero(kept)
    children = tree.children[splits]
    renamed = np.zeros(len(values), np.int32)
    renamed[splits] = np.arange(len(splits))
    is_leaf = ~np.append(kept, np.zeros(len(tree.value), np.bool_))[children]
    leaves = children[is_leaf] if len(splits) else tree.root
    renamed[leaves] = ~np.arange(len(leaves))
    sizes = np.diff(tree.first_level)
    subtree = Trees(
        n_columns=tree.n_columns,
        root=renamed[tree.root],
        first_split=np.array([0, len(splits)], np.int64),
        column=tree.column[splits],
        threshold=tree.threshold[splits],
        missing_right=tree.missing_right[splits],
        children=renamed[children],
        gain=tree.gain[splits],
        first_level=np.append(0, np.cumsum(sizes[splits])),
        levels=tree.levels[np.repeat(kept, sizes)],
        value=values[leaves],
    )
    return subtree, np.append(splits, leaves[::-1])
