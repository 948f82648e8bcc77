"""What stands in for a missing value: a column's mean, or its commonest level."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.columns import Columns, Schema
from shrinkwood.runtime.records import saved


class Tally(NamedTuple):
    """Sums over the values present, which add up across partitions."""

    totals: np.ndarray
    counts: np.ndarray
    levels: dict[str, np.ndarray]


def tally(schema: Schema, columns: Columns, counts: np.ndarray | None) -> Tally:
    present = ~np.isnan(columns.numbers)
    values = columns.numbers if present.all() else np.where(present, columns.numbers, 0)
    weights = np.ones(columns.n) if counts is None else counts
    levels = {
        name: np.bincount(codes + 1, counts, minlength=max(1, len(schema.levels[name])) + 1)[1:]
        for name, codes in columns.codes.items()
    }
    totals, known = (np.einsum("i,ij->j", weights, part) for part in (values, present))
    return Tally(totals, known, levels)


@saved
@dataclass(frozen=True)
class Fills:
    numbers: np.ndarray
    levels: dict[str, int]

    @classmethod
    def of(cls, parts: list[Tally]) -> "Fills":
        totals = np.sum([part.totals for part in parts], axis=0)
        counts = np.sum([part.counts for part in parts], axis=0)
        levels = {
            name: int(np.sum([part.levels[name] for part in parts], axis=0).argmax())
            for name in parts[0].levels
        }
        return cls(totals / np.where(counts > 0, counts, 1), levels)

    def applied(self, columns: Columns) -> Columns:
        numbers = columns.numbers
        if not sparse.issparse(numbers) and (missing := np.isnan(numbers)).any():
            numbers = np.where(missing, self.numbers, numbers)
        codes = {name: np.where(c < 0, self.levels[name], c) for name, c in columns.codes.items()}
        return replace(columns, numbers=numbers, codes=codes)
