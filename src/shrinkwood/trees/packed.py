"""The one tree format, and prediction from it."""

import math
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.jit.kernels import kernel
from shrinkwood.runtime.jit.pointers import Pointer, as_pointer, flat, inline, int64, offset
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.runtime.records import saved

# Rows that share one pass over the trees, and (row, tree) pairs that go down together.
_ROWS_PER_TASK = 4096
_PAIRS = 512
_DENSE_CELLS = 2**18  # of sparse rows, spread out at a time
_MANY_ROWS = 128  # from here, masks of levels repay their making

# Rows of scratch: each pair's node; the pairs started; those still on their way, and their nodes.
_NODES, _STARTED, _ACTIVE, _AT = range(4)


@saved("Trees")
class Trees(NamedTuple):
    """Any number of binary trees, as flat arrays.

    A node is a split, written as its position, or a leaf, written `~row` for a row of `value`.
    Leaves may share a row. A tree's splits are contiguous, and each comes before its children.

    A number goes right when it exceeds the threshold. A split with a NaN threshold is on a factor:
    the levels that it lists go left and all others right, so growers put the smaller child on
    the left, and a known level that a node never saw follows the larger.
    """

    n_columns: int
    root: Annotated[np.ndarray, "trees", np.int32]  # a node
    first_split: Annotated[np.ndarray, "trees + 1", np.int64]  # the last is the end
    column: Annotated[np.ndarray, "splits", np.int32]
    threshold: Annotated[np.ndarray, "splits", np.float64]
    missing_right: Annotated[np.ndarray, "splits", np.bool_]
    children: Annotated[np.ndarray, "splits, 2", np.int32]  # left, right
    gain: Annotated[np.ndarray, "splits", np.float64]  # the fall in training loss
    first_level: Annotated[np.ndarray, "splits + 1", np.int64]  # where a split's `levels` start
    levels: Annotated[np.ndarray, "levels", np.int32]  # increasing within a split
    value: Annotated[np.ndarray, "leaves, outputs", np.float64]

    @property
    def n_trees(self) -> int:
        return len(self.root)

    def total(self, features: np.ndarray, *, cycle: int = 1, n_jobs: int | None = 1) -> np.ndarray:
        """The sum of each row's leaf values: rows by `cycle` by outputs.

        `features` may be sparse. Tree t adds to position t % cycle. Sums follow the trees' order.
        """
        return self.total_out_of_bag(features, None, cycle=cycle, n_jobs=n_jobs)[0]

    def total_out_of_bag(
        self,
        features: np.ndarray,
        in_bag: np.ndarray | None,
        *,
        cycle: int = 1,
        n_jobs: int | None = 1,
    ) -> tuple[np.ndarray, np.ndarray]:
        """`total` over the trees that left each row out, and their number: rows by `cycle`.

        `in_bag` holds one bit per tree and row, as `pack_bags` writes it.
        """
        n = features.shape[0]
        totals, n_votes = np.zeros((n, cycle, self.value.shape[1])), np.zeros((n, cycle), np.int32)
        self._walk(
            features, in_bag, totals.reshape(n, cycle * self.value.shape[1]), n_votes, n_jobs
        )
        return totals, n_votes

    def leaves(self, features: np.ndarray, *, in_bag: np.ndarray | None = None) -> np.ndarray:
        """The row of `value` that each row reaches in each tree, or -1 where it is `in_bag`."""
        leaves = np.full((features.shape[0], self.n_trees), -1, np.int32)
        self._walk(features, in_bag, np.empty((len(leaves), 0)), leaves, 1)
        return leaves

    def _walk(
        self,
        features: Any,
        in_bag: np.ndarray | None,
        totals: np.ndarray,
        tally: np.ndarray,
        n_jobs: int | None,
    ) -> None:
        n, n_columns = features.shape
        if n_columns != self.n_columns:
            raise ShrinkwoodError(
                "These trees need {n_columns} columns, not {given}.",
                n_columns=self.n_columns,
                given=n_columns,
            )
        if in_bag is None:
            in_bag = np.empty((0, 0), np.uint8)
        elif in_bag.shape != (self.n_trees, (n + 7) // 8):
            raise ValueError("in_bag must have a bit for each tree and row.")

        worth_masks = n >= _MANY_ROWS and 0 < len(self.levels) < n * self.n_trees
        masks = self._right_levels() if worth_masks else np.empty(0, np.int64)

        def add(rows: slice) -> None:
            scratch = np.empty((4, _PAIRS + 1), np.int32)
            for start, block in _dense_blocks(features[rows], rows.start):
                block_rows = slice(start, start + len(block))
                _add_values(
                    self,
                    masks,
                    block,
                    start,
                    in_bag,
                    totals[block_rows],
                    tally[block_rows],
                    scratch,
                )

        # Sums do not depend on the blocks, so a small table may be cut finer to share the work.
        size = _ROWS_PER_TASK if n > 8 * _ROWS_PER_TASK or n * self.n_trees < 20_000 else _PAIRS
        if n <= size:
            add(slice(0, n))
        else:
            thread_map(add, row_blocks(n, size), n_jobs=n_jobs)

    def _right_levels(self) -> np.ndarray:
        """Per split, a bit for each level that goes right. The last stands for all from 63 on.

        It is 0 for a number, and for a factor that sends one of those left.
        """
        masks, splits = (
            np.zeros(len(self.column), np.int64),
            np.flatnonzero(np.diff(self.first_level)),
        )
        bits = np.left_shift(1, self.levels[: self.first_level[-1]].clip(0, 63), dtype=np.int64)
        left = np.bitwise_or.reduceat(bits, self.first_level[splits])
        masks[splits] = np.where(left < 0, 0, ~left)
        return masks

    def part(self, start: int, stop: int) -> "Trees":
        """Trees `start` to `stop`, as a view that shares all its nodes with the whole."""
        return self._replace(
            root=self.root[start:stop], first_split=self.first_split[start : stop + 1]
        )

    def left_levels(self, split: int) -> np.ndarray:
        return self.levels[self.first_level[split] : self.first_level[split + 1]]

    def importance(self, kind: str) -> np.ndarray:
        """Trees by columns: the fall in training loss ("loss"), or the number of "splits"."""
        splits = slice(self.first_split[0], self.first_split[-1])
        tree = np.repeat(np.arange(self.n_trees), np.diff(self.first_split))
        sums = np.bincount(
            tree * self.n_columns + self.column[splits],
            self.gain[splits] if kind == "loss" else None,
            self.n_trees * self.n_columns,
        )
        return sums.reshape(self.n_trees, self.n_columns).astype(np.float64)

    def check(self) -> None:
        """Refuse arrays that would lead a kernel out of bounds or round a cycle."""
        n = len(self.column)
        sound = (
            isinstance(self.n_columns, int)
            and self.value.shape[1] > 0
            and _within(self.column, 0, self.n_columns)
            and _within(self.root, -len(self.value), n)
            and _within(self.children, -len(self.value), n)
            and ((self.children < 0) | (self.children > np.arange(n)[:, None])).all()
            and _are_offsets(self.first_split, n)
            and _are_offsets(self.first_level, len(self.levels))
        )
        if not sound:
            raise ShrinkwoodError("The model's trees are damaged. Fit and save it again.")


def _within(values: np.ndarray, low: int, stop: int) -> bool:
    return bool(((values >= low) & (values < stop)).all())


def _are_offsets(values: np.ndarray, end: int) -> bool:
    return _within(values, 0, end + 1) and bool((np.diff(values) >= 0).all())


def join(parts: Sequence[Trees], n_jobs: int | None = 1, onto: Trees | None = None) -> Trees:
    """All the trees of `parts`, in order, after those of `onto`.

    That is an earlier result, of which no view may be left: its arrays are enlarged in place, so
    that a large forest is never held twice.
    """
    if len(parts) == 1 and onto is None:
        return parts[0]
    sizes = [(p.n_trees, len(p.column), len(p.levels), len(p.value)) for p in [onto, *parts] if p]
    starts = np.cumsum(sizes if onto else [(0, 0, 0, 0), *sizes], axis=0)
    n_trees, n_splits, n_levels, n_leaves = starts[-1]
    n_columns, n_outputs = parts[0].n_columns, parts[0].value.shape[1]
    joined = onto or empty_trees(n_columns, n_trees, n_splits, n_levels, n_leaves, n_outputs)
    if onto:
        lengths = n_trees, n_trees + 1, *[n_splits] * 5, n_splits + 1, n_levels, n_leaves
        for array, length in zip(onto[1:], lengths, strict=True):
            array.resize((length, *array.shape[1:]), refcheck=False)

    def copy(index: int) -> None:
        part = parts[index]
        trees, splits, levels, leaves = map(slice, *starts[index : index + 2].tolist())
        for nodes, moved in (
            (part.root, joined.root[trees]),
            (part.children, joined.children[splits]),
        ):
            # Arithmetic on the sign bit: np.where would mispredict every other node.
            moved[:] = nodes + splits.start + (nodes >> 31) * (splits.start + leaves.start)
        joined.first_split[1:][trees] = part.first_split[1:] + splits.start
        joined.first_level[1:][splits] = part.first_level[1:] + levels.start
        for name in ("column", "threshold", "missing_right", "gain"):
            getattr(joined, name)[splits] = getattr(part, name)
        joined.levels[levels], joined.value[leaves] = part.levels, part.value

    thread_map(copy, range(len(parts)), n_jobs=n_jobs)
    return joined


def empty_trees(
    n_columns: int, n_trees: int, n_splits: int, n_levels: int, n_leaves: int, n_outputs: int
) -> Trees:
    """Room for a grower to fill. Only the leading zeros of the two offsets are written."""
    trees = Trees(
        n_columns=n_columns,
        root=np.empty(n_trees, np.int32),
        first_split=np.empty(n_trees + 1, np.int64),
        column=np.empty(n_splits, np.int32),
        threshold=np.empty(n_splits),
        missing_right=np.empty(n_splits, np.bool_),
        children=np.empty((n_splits, 2), np.int32),
        gain=np.empty(n_splits),
        first_level=np.empty(n_splits + 1, np.int64),
        levels=np.empty(n_levels, np.int32),
        value=np.empty((n_leaves, n_outputs)),
    )
    trees.first_split[0] = trees.first_level[0] = 0
    return trees


def trimmed(trees: Trees, n_trees: int, n_leaves: int) -> Trees:
    """The first `n_trees` trees, which use `n_leaves` rows of `value`, with no room to spare."""
    n_splits = trees.first_split[n_trees]
    per_split = ("column", "threshold", "missing_right", "children", "gain")
    return trees._replace(
        root=trees.root[:n_trees].copy(),
        first_split=trees.first_split[: n_trees + 1].copy(),
        first_level=trees.first_level[: n_splits + 1].copy(),
        levels=trees.levels[: trees.first_level[n_splits]].copy(),
        value=trees.value[:n_leaves].copy(),
        **{name: getattr(trees, name)[:n_splits].copy() for name in per_split},
    )


def pack_bags(drawn: np.ndarray) -> np.ndarray:
    """One bit for each entry of `drawn`, trees by rows, that is not zero."""
    return np.packbits(drawn, axis=1, bitorder="little")


def as_features(features: Any) -> np.ndarray:
    """Dense, read-only and in C order, so that kernels compile for one type of array."""
    dense = features.toarray() if sparse.issparse(features) else features
    view = np.ascontiguousarray(dense, np.float64).view()
    view.flags.writeable = False
    return view


def _dense_blocks(features: Any, start: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of rows, with their positions from `start`. Sparse ones share one array, in turn."""
    n, n_columns = features.shape
    if not sparse.issparse(features):
        for rows in row_blocks(n, max(1, 16 * _DENSE_CELLS // max(n_columns, 1))):
            yield start + rows.start, as_features(features[rows])
        return
    stored, size = sparse.csr_array(features), max(1, _DENSE_CELLS // max(n_columns, 1))
    stored.sum_duplicates()
    dense = np.zeros((min(size, n), n_columns))
    cells = np.repeat(np.arange(n) % size * n_columns, np.diff(stored.indptr)) + stored.indices
    for rows in row_blocks(n, size):
        entries = slice(stored.indptr[rows.start], stored.indptr[rows.stop])
        dense.ravel()[cells[entries]] = stored.data[entries]
        yield start + rows.start, as_features(dense[: rows.stop - rows.start])
        dense.ravel()[cells[entries]] = 0.0


@kernel(allocates=False)
def _add_values(
    trees: Trees,
    masks: np.ndarray,
    features: np.ndarray,
    start: int,
    in_bag: np.ndarray,
    totals: np.ndarray,
    tally: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """Add leaf values to `totals` and count trees in `tally`; without totals, note leaves there.

    `start` is the first row's bit in `in_bag`. `masks` are those of `_right_levels`, or empty.
    """
    (n, cycle), n_trees, factors = tally.shape, len(trees.root), (as_pointer(masks), len(masks) > 0)
    n_outputs = trees.value.shape[1] * (totals.shape[1] > 0)
    pointers, work, row_bits = as_pointer(trees), as_pointer(scratch), 0
    while (1 << row_bits < n) & (1 << row_bits < _PAIRS):
        row_bits += 1
    for first_tree in range(0, n_trees, _PAIRS >> row_bits):
        n_at_once = _least(_PAIRS >> row_bits, n_trees - first_tree)
        for first_row in range(0, n, _PAIRS):
            n_rows, n_started = _least(_PAIRS, n - first_row), 0
            for t in range(n_at_once):
                bits, root = as_pointer(in_bag)[first_tree + t], pointers.root[first_tree + t]
                first = start + first_row if len(in_bag) else -1
                n_started = _start(root, t << row_bits, n_rows, bits, first, n_started, work)
            block = offset(flat(as_pointer(features)), first_row * pointers.n_columns)
            _descend(pointers, factors, block, (1 << row_bits) - 1, n_started, work)
            sums = as_pointer(totals), as_pointer(tally), n_outputs, cycle
            _collect(pointers, first_tree, first_row, row_bits, n_started, work, sums)


@inline
def _least(first: int, second: int) -> int:
    return first if first < second else second


@inline
def _start(root: int, pair: int, n: int, bits: Pointer, first: int, at: int, work: Pointer) -> int:
    """List from `at` on the pairs of one tree and n rows, but for those whose `bits` are set."""
    for i in range(n):
        work[_STARTED][at] = work[_ACTIVE][at] = pair + i
        work[_AT][at] = root
        at += ~(bits[(first + i) >> 3] >> ((first + i) & 7)) & 1 if first >= 0 else 1
    return at


@inline
def _descend(
    trees: Trees, factors: tuple[Pointer, bool], block: Pointer, row_mask: int, n_active: int,
    work: Pointer,
) -> None:  # fmt: skip
    """Hundreds of (row, tree) pairs step down together, and those that reach a leaf leave the list.

    No branch depends on the data, so the processor overlaps the waits for memory.
    """
    nodes, active, at = work[_NODES], work[_ACTIVE], work[_AT]
    while n_active:
        # In a loop of its own, which halves the time: its stores wait for the loads below.
        n_kept = 0
        for j in range(n_active):
            pair, node = active[j], at[j]
            nodes[pair], active[n_kept], at[n_kept] = node, pair, node
            n_kept += node >= 0
        n_active = n_kept
        for j in range(n_active):
            split = at[j]
            x = block[(active[j] & row_mask) * trees.n_columns + trees.column[split]]
            threshold = trees.threshold[split]
            right, is_rare = int64(x > threshold), math.isnan(x) | math.isnan(threshold)
            if factors[1]:  # arithmetic, where `and` and `or` would branch
                mask, level = factors[0][split], x if abs(x - 31) < 32 else 63.0
                right |= (mask >> (int64(level) & 63)) & 1
                is_rare = int64(is_rare) + math.isnan(x) > (mask != 0)
            if is_rare:
                right = int64(_goes_right(trees, split, x))
            at[j] = flat(trees.children)[2 * split + right]


@inline
def _collect(
    trees: Trees, first_tree: int, first_row: int, row_bits: int, n: int, work: Pointer,
    sums: tuple[Pointer, Pointer, int, int],
) -> None:  # fmt: skip
    totals, tally, n_outputs, cycle = sums
    position, last = 0, -1
    for j in range(n):
        pair = work[_STARTED][j]
        if pair >> row_bits != last:
            last = pair >> row_bits
            position = int64(np.uint64(first_tree + last) % np.uint64(cycle))
        row, leaf = first_row + pair - (last << row_bits), ~work[_NODES][pair]
        if not n_outputs:
            tally[row][position] = leaf
            continue
        tally[row][position] += 1
        total, value = offset(totals[row], position * n_outputs), trees.value[leaf]
        total[0] += value[0]
        for k in range(1, n_outputs):
            total[k] += value[k]


@inline
def _goes_right(trees: Trees, split: int, x: float) -> bool:
    """The side of a missing value, or of a factor's level."""
    if math.isnan(x):
        return trees.missing_right[split] != 0
    at = trees.first_level[split]
    span = trees.first_level[split + 1] - at
    while span > 1:
        half = span >> 1
        at += half * (trees.levels[at + half] <= x)
        span -= half
    return span == 0 or trees.levels[at] != x
