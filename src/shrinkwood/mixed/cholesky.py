"""The blocked Cholesky factorisation of H = Λ'Z'WZΛ + I, as in MixedModels.jl.

The first factor's part of H is block diagonal, and is factored level by level as LL'. With
T = L⁻¹H₁₂, the later factors leave the Schur complement H₂₂ - T'T, whose blocks are dense.

A matrix with the pattern of Z'Z is held as `Blocks`, and a vector as one array per factor.
"""

from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.linalg import lapack

from shrinkwood.mixed.groupings import Grouping
from shrinkwood.mixed.kernels import add_product, subtract_gram
from shrinkwood.mixed.pattern import Remainder, level_pairs
from shrinkwood.numerics.products import weighted

Blocks: TypeAlias = dict[tuple[int, int], np.ndarray]
"""(q, q, levels) under (k, k), and (q, q', pairs of levels) under (j, k) for j < k."""

Vectors: TypeAlias = list[np.ndarray]
"""For each factor, (c, q, levels)."""

_LARGEST_BATCHED = 48


class RandomMatrix:
    """Z, with the pattern of its cross-products."""

    def __init__(self, groupings: list[Grouping]) -> None:
        self.groupings, self.pairs = groupings, level_pairs(groupings)
        self.remainder = Remainder(groupings, self.pairs) if self.pairs else None

    def _codes(self) -> dict[tuple[int, int], np.ndarray]:
        """Each row's position in each of the `Blocks`."""
        codes = {(k, k): grouping.codes for k, grouping in enumerate(self.groupings)}
        return codes | {key: pairs.of_row for key, pairs in self.pairs.items()}

    def cross_products(self, weights: np.ndarray | None) -> Blocks:
        """Z'WZ."""
        products = {}
        for (j, k), codes in self._codes().items():
            left, right = weighted(weights, self.groupings[j].z.T).T, self.groupings[k].z
            sums: dict[tuple[int, ...], np.ndarray] = {}
            for a, b in np.ndindex(len(left), len(right)):
                is_mirror = j == k and b < a
                sums[a, b] = sums[b, a] if is_mirror else np.bincount(codes, left[a] * right[b])
            products[j, k] = np.reshape([*sums.values()], (len(left), len(right), -1))
        return products

    def sums(self, weights: np.ndarray | None, columns: np.ndarray) -> Vectors:
        """Z'W times `columns` (n, c)."""
        return [grouping.sums(weights, columns) for grouping in self.groupings]

    def times(self, effects: Vectors) -> np.ndarray:
        """Z times one vector."""
        parts = [g.times(b[0]) for g, b in zip(self.groupings, effects, strict=True)]
        return sum(parts[1:], parts[0])

    def quadratic_forms(self, blocks: Blocks, lambdas: list[np.ndarray]) -> np.ndarray:
        """The diagonal of ZΛ `blocks` Λ'Z'."""
        forms = np.zeros(len(self.groupings[0].codes))
        for (j, k), codes in self._codes().items():
            scaled = congruent(lambdas[j].T, (1 + (j != k)) * blocks[j, k], lambdas[k].T)
            left, right = self.groupings[j].z, self.groupings[k].z
            forms += np.einsum("an,abn,bn->n", left, scaled.take(codes, axis=2), right)
        return forms

    def symmetric_times(self, blocks: Blocks, vectors: Vectors) -> Vectors:
        products = [by_level(blocks[k, k], vector) for k, vector in enumerate(vectors)]
        for (j, k), pairs in self.pairs.items():
            products[j] += pairs.times(blocks[j, k], vectors[k])
            products[k] += pairs.transposed_times(blocks[j, k], vectors[j])
        return products


def congruent(left: np.ndarray, blocks: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left' B right, for each block B."""
    both = np.einsum("ca,db->abcd", left, right).reshape(len(left) * len(right), -1)
    return np.dot(both, blocks.reshape(len(both), -1)).reshape(blocks.shape)


def by_level(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Each level's block (q, q', levels) times its part of `vectors` (c, q', levels)."""
    return np.einsum("abl,cbl->cal", blocks, vectors)


def each_times(matrices: list[np.ndarray], vectors: Vectors) -> Vectors:
    """Each factor's q × q matrix times every level's part of `vectors`."""
    return [m * v if len(m) == 1 else m @ v for m, v in zip(matrices, vectors, strict=True)]


def inner_products(left: Vectors, right: Vectors) -> np.ndarray:
    """(c, c'), over all the effects."""
    pairs = zip(left, right, strict=True)
    return np.sum([np.tensordot(a, b, ((1, 2), (1, 2))) for a, b in pairs], axis=0)


def summed_outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Σ over the last axis of left[a, b] right[c, d], as (a, b, c, d)."""
    count = left.shape[-1]
    sums = left.reshape(-1, count) @ right.reshape(-1, count).T
    return sums.reshape(*left.shape[:-1], *right.shape[:-1])


def inverse_roots(blocks: np.ndarray) -> np.ndarray:
    """L⁻¹, for the Cholesky factor L of each of the `blocks` (q, q, levels)."""
    inverse = np.zeros_like(blocks)
    for j in range(len(blocks)):
        pivot = blocks[j, j]
        if j:
            row = np.einsum("abl,bl->al", inverse[:j, :j], blocks[j, :j])
            pivot = pivot - np.einsum("al,al->l", row, row)
        inverse[j, j] = 1 / np.sqrt(pivot)
        if j:
            inverse[j, :j] = np.einsum("al,abl->bl", row, inverse[:j, :j]) * -inverse[j, j]
    return inverse


class Factorisation:
    """Of H, from the `products` Z'WZ. Raises `LinAlgError` if rounding has made H indefinite."""

    def __init__(self, z: RandomMatrix, products: Blocks, lambdas: list[np.ndarray]) -> None:
        self.z, self.products, self.lambdas = z, products, lambdas
        h = {(j, k): congruent(lambdas[j], a, lambdas[k]) for (j, k), a in products.items()}
        for k, factor in enumerate(lambdas):
            for a in range(len(factor)):
                h[k, k][a, a] += 1
        self._inverse_root = inverse_roots(h[0, 0])
        self.log_determinant = -2 * np.log(np.einsum("aal->al", self._inverse_root)).sum()
        self._t: dict[int, np.ndarray] = {}
        if z.remainder is not None:
            self._factor_remainder(z.remainder, h)

    def _factor_remainder(self, remainder: Remainder, h: Blocks) -> None:
        for k in remainder.effects:
            roots = self._inverse_root.take(self.z.pairs[0, k].left, axis=2)
            self._t[k] = np.einsum("abp,bcp->acp", roots, h[0, k])
        entries = np.hstack([t.reshape(len(t), -1) for t in self._t.values()])
        self._entries = entries.take(remainder.entries, axis=1)
        dense = np.zeros(remainder.n_cells)
        for key, cells in remainder.cells.items():
            dense[cells] = h[key]
        subtract_gram(self._entries, *remainder.layout, dense)
        self._dense_roots = []
        for batch in remainder.batches:
            roots = _dense_inverse_roots(dense[batch.cells].reshape(-1, batch.size, batch.size))
            self.log_determinant -= 2 * np.log(np.einsum("kii->ki", roots)).sum()
            self._dense_roots.append(roots)

    def solve(self, right: Vectors) -> Vectors:
        """H⁻¹ times `right`."""
        first, later, remainder = by_level(self._inverse_root, right[0]), [], self.z.remainder
        if remainder is not None:
            pairs, count = self.z.pairs, len(first)
            parts = (right[k] - pairs[0, k].transposed_times(t, first) for k, t in self._t.items())
            solved = np.hstack([part.reshape(count, -1) for part in parts]).T
            for batch, roots in zip(remainder.batches, self._dense_roots, strict=True):
                half = roots @ solved[batch.effects].reshape(-1, batch.size, count)
                solved[batch.effects] = (roots.swapaxes(1, 2) @ half).reshape(-1, count)
            for k, effects in remainder.effects.items():
                later.append(solved.T[:, effects])
                first -= pairs[0, k].times(self._t[k], later[-1])
        return [by_level(self._inverse_root.swapaxes(0, 1), first), *later]

    @cached_property
    def inverse(self) -> Blocks:
        """The entries of H⁻¹ that lie in the pattern of Z'Z (Takahashi's selected inverse)."""
        root, remainder = self._inverse_root, self.z.remainder
        if remainder is None:
            return {(0, 0): np.einsum("bal,bcl->acl", root, root)}
        dense = np.empty(remainder.n_cells)
        for batch, roots in zip(remainder.batches, self._dense_roots, strict=True):
            _write_inverses(roots, dense[batch.cells].reshape(roots.shape))
        inverse = {key: dense[cells] for key, cells in remainder.cells.items()}
        in_order, entries = np.zeros((2, *self._entries.shape))
        add_product(self._entries, *remainder.layout, dense, in_order)
        entries[:, remainder.entries] = in_order
        middle = np.eye(len(root))[:, :, None]
        parts = np.split(entries, np.cumsum([t[0].size for t in self._t.values()])[:-1], axis=1)
        for (k, t), part in zip(self._t.items(), parts, strict=True):
            pairs, solved = self.z.pairs[0, k], part.reshape(t.shape)
            inverse[0, k] = -np.einsum("bap,bcp->acp", root.take(pairs.left, axis=2), solved)
            by_pair = np.einsum("acp,bcp->abp", solved, t)
            middle = middle + np.add.reduceat(by_pair, pairs.starts[:-1], axis=2)
        inverse[0, 0] = np.einsum("bal,bcl->acl", root, np.einsum("abl,bcl->acl", middle, root))
        return inverse

    def gradient(self) -> list[np.ndarray]:
        """Of log |H| in each factor's Λ: its levels' diagonal blocks of 2 Z'WZΛH⁻¹, added up."""
        gradients = [np.zeros_like(factor) for factor in self.lambdas]
        for (j, k), products in self.products.items():
            sums = 2 * summed_outer(products, self.inverse[j, k])
            gradients[j] += np.einsum("abcd,bd->ac", sums, self.lambdas[k])
            if j != k:
                gradients[k] += np.einsum("abcd,ac->bd", sums, self.lambdas[j])
        return gradients


def _dense_inverse_roots(blocks: np.ndarray) -> np.ndarray:
    """As `inverse_roots`, from the lower triangles of (count, size, size), which it overwrites."""
    if blocks.shape[1] <= _LARGEST_BATCHED:
        return np.linalg.inv(np.linalg.cholesky(blocks))
    for block in blocks:
        if lapack.dpotrf(block.T, clean=False, overwrite_a=True)[1]:
            raise np.linalg.LinAlgError
        lapack.dtrtri(block.T, overwrite_c=True)
    return blocks


def _write_inverses(roots: np.ndarray, inverses: np.ndarray) -> None:
    """At least the lower triangle of each L⁻ᵀL⁻¹."""
    if roots.shape[1] <= _LARGEST_BATCHED:
        np.matmul(roots.swapaxes(1, 2), roots, out=inverses)
        return
    inverses[:] = roots
    for block in inverses:
        lapack.dlauum(block.T, overwrite_c=True)
