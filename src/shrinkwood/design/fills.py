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

    @classmethod
    def merged(cls, parts: "list[Tally]") -> "Tally":
        totals, counts, levels = zip(*parts, strict=True)
        by_level = {
            name: np.sum([of_part[name] for of_part in levels], axis=0) for name in levels[0]
        }
        return cls(np.sum(totals, axis=0), np.sum(counts, axis=0), by_level)


def tally(schema: Schema, columns: Columns, counts: np.ndarray | None) -> Tally:
    present = ~np.isnan(columns.numbers)
    values = columns.numbers if present.all() else np.where(present, columns.numbers, 0)
    weights = np.ones(columns.n) if counts is None else counts
    levels = {
        name: np.bincount(codes + 1, counts, minlength=max(1, len(schema.levels[name])) + 1)[1:]
        for name, codes in columns.codes.items()
    }
    totals, n_present = (np.einsum("i,ij->j", weights, part) for part in (values, present))
    return Tally(totals, n_present, levels)


@saved("Fills")
@dataclass(frozen=True)
class Fills:
    numbers: np.ndarray
    levels: dict[str, int]

    @classmethod
    def of(cls, parts: list[Tally]) -> "Fills":
        totals, counts, by_level = Tally.merged(parts)
        levels = {name: int(np.append(rows, 0).argmax()) for name, rows in by_level.items()}
        return cls(totals / np.where(counts > 0, counts, 1), levels)

    def applied(self, columns: Columns) -> Columns:
        numbers = columns.numbers
        if not sparse.issparse(numbers) and (missing := np.isnan(numbers)).any():
            numbers = np.where(missing, self.numbers, numbers)
        codes = {name: np.where(c < 0, self.levels[name], c) for name, c in columns.codes.items()}
        return replace(columns, numbers=numbers, codes=codes)
