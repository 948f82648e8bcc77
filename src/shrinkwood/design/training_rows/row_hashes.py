"""Hashes of training rows, by which a model knows them again in any table.

A row's hash is Σⱼ mⱼ · bits(xⱼ) modulo 2⁶⁴ with odd mⱼ, so a change in one cell always changes it.
The arithmetic is on integers, and gives the same result on every machine.
"""

import zlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from shrinkwood.design.columns import Columns
from shrinkwood.design.sample import Sample
from shrinkwood.runtime.parallel.threads import row_blocks
from shrinkwood.runtime.records import saved

_LEAST_ROWS, _MOST_ROWS, _MOST_CELLS = 1_000, 10_000, 1_000_000
_CACHED_CELLS = 2**15
_MATCH_ALPHA = 0.01
_LEAST_EXPECTED = 5  # matches among training rows, for their absence to mean anything


def _splitmix(values: np.ndarray) -> np.ndarray:
    """The finaliser of SplitMix64 (Steele and others 2014)."""
    values = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ values >> np.uint64(shift)) * np.uint64(multiplier)
    return values ^ values >> np.uint64(31)


def _bits(values: np.ndarray) -> np.ndarray:
    """With one zero and one NaN. Round numbers differ only in the high bytes, so those go low."""
    values = np.add(values, 0.0, dtype=np.float64)
    np.copyto(values, np.nan, where=np.isnan(values))
    return values.view(np.uint64).byteswap(inplace=True)


def _hash_matrix(matrix: Any, keys: np.ndarray) -> np.ndarray:
    """One hash per row of a dense or CSR matrix, whose columns have these `keys`."""
    multipliers = _splitmix(keys) | np.uint64(1)
    if sparse.issparse(matrix):
        terms = _bits(matrix.data) * multipliers[matrix.indices]
        return np.diff(np.append(np.uint64(0), np.cumsum(terms))[matrix.indptr])
    hashes = np.zeros(len(matrix), np.uint64)
    for block in row_blocks(len(matrix), max(64, _CACHED_CELLS // max(1, len(keys)))):
        hashes[block] = np.einsum("ij,j->i", _bits(matrix[block]), multipliers)
    return hashes


def _hash_columns(columns: Columns, *others: np.ndarray) -> np.ndarray:
    vectors = [*others, *columns.codes.values(), *columns.absorbed]
    hashes = _hash_matrix(columns.numbers, np.arange(columns.numbers.shape[1]))
    if vectors:
        stacked = np.column_stack(vectors)
        hashes = _splitmix(hashes) + _hash_matrix(stacked, np.arange(stacked.shape[1]))
    for documents in columns.documents.values():
        keys = np.array([zlib.crc32(lemma.encode()) for lemma in documents.lemmas], np.uint64)
        hashes = _splitmix(hashes) + _hash_matrix(documents.counts, keys)
    return hashes


def _hash_rows(sample: Sample) -> np.ndarray:
    """Of the response and every predictor."""
    return _hash_columns(sample.columns, *sample.response.vectors().values())


def rows_digest(sample: Sample) -> int:
    """Of every cell of every row, in any order. Those of partitions add up, modulo 2⁶⁴."""
    return int(_splitmix(_hash_rows(sample)).sum())


def _hash_roles(sample: Sample, hashes: np.ndarray) -> Iterator[tuple[str, int]]:
    """A digest of each role, which ties it to the rows' `hashes` and ignores their order."""
    for role, values in sample.roles.given().items():
        values = values.reshape(sample.n, -1)
        if role in ("groups", "cluster"):  # whose codes depend on the order of the rows
            members = hashes >> np.uint64(32)
            values = np.column_stack([np.bincount(codes, members)[codes] for codes in values.T])
        yield role, int(_splitmix(hashes + _hash_matrix(values, np.arange(values.shape[1]))).sum())
    if (instruments := sample.columns.instruments) is not None:
        yield "instruments", int(_splitmix(_splitmix(hashes) + _hash_columns(instruments)).sum())


def _checksum(sample: Sample) -> int:
    """Of all the cells, for the rows that are not hashed."""
    numbers = sample.columns.numbers
    numbers = np.asarray(numbers.data if sparse.issparse(numbers) else numbers, np.float64)
    codes = [*sample.columns.codes.values(), *sample.columns.absorbed]
    return int(numbers.view(np.uint64).sum()) + sum(int(vector.sum()) for vector in codes)


def _spaced(sample: Sample, count: int) -> Sample:
    return sample if count == sample.n else sample.take(np.arange(count) * sample.n // count)


@saved("RowHashes")
class RowHashes(NamedTuple):
    """`hashes` are those of all `n_rows` rows or, in a large table, of evenly spaced ones."""

    n_rows: int
    hashes: np.ndarray
    roles: dict[str, int]
    checksum: int | None

    @classmethod
    def of(cls, sample: Sample) -> "RowHashes":
        width = max(1, sample.columns.numbers.size // sample.n)
        count = min(sample.n, _MOST_ROWS, max(_LEAST_ROWS, _MOST_CELLS // width))
        hashes = _hash_rows(rows := _spaced(sample, count))
        checksum = None if count == sample.n else _checksum(sample)
        return cls(sample.n, hashes, dict(_hash_roles(rows, hashes)), checksum)

    def check(self) -> None:
        if self.hashes.dtype != np.uint64 or not 0 < self.hashes.size <= self.n_rows:
            raise ValueError("the hashes of its training rows are damaged")

    def match(self, sample: Sample) -> str | None:
        """Of a sample with as many rows: "same", "reordered", or None if any column differs.

        A role is compared where both have it, but weights must be there.
        """
        has_all_rows = self.checksum is None
        if not has_all_rows and _checksum(sample) != self.checksum:
            return None
        hashes = _hash_rows(rows := _spaced(sample, len(self.hashes)))
        is_same = np.array_equal(hashes, self.hashes)
        if not (is_same or has_all_rows):
            return "reordered" if np.isin(self.hashes, _hash_rows(sample)).all() else None
        if not np.array_equal(np.sort(hashes), np.sort(self.hashes)):
            return None
        roles = {"weights": 0} | dict(_hash_roles(rows, hashes))
        if any(roles.get(role, digest) != digest for role, digest in self.roles.items()):
            return None
        return "same" if is_same else "reordered"

    def seen(self, sample: Sample, *, in_doubt: bool) -> np.ndarray:
        """Which rows may be training rows. Where the hashes cannot tell, all are `in_doubt`.

        With few distinct values, a new row often equals a training row. By Good and Turing's
        estimate, it equals one that is unique among n with probability 2 · pairs / n. Matches that
        this explains are not counted.
        """
        hashes, n = _hash_rows(sample), len(self.hashes)
        distinct, counts = np.unique(self.hashes, return_counts=True)
        matches = np.isin(hashes, distinct)
        n_unique = int(np.isin(hashes, distinct[counts == 1]).sum())
        n_pairs = np.count_nonzero(counts == 2) + (len(distinct) < n)  # one more, to err above
        chance = min(1.0, 2 * n_pairs / n)
        if n_unique and special.bdtrc(n_unique - 1, sample.n, chance) < _MATCH_ALPHA:
            return matches | (n < self.n_rows)
        is_doubtful = matches.all() or (
            n < self.n_rows and sample.n * n < _LEAST_EXPECTED * self.n_rows
        )
        return np.full(sample.n, in_doubt and is_doubtful)
