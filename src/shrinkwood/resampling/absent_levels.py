"""Levels that the table has, but that a training fold or a resample lacks.

Folds share the table's list of levels, so a linear fit would take such a level for the baseline.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from shrinkwood.design.averaging import over_unknown_levels
from shrinkwood.design.columns import count_levels
from shrinkwood.design.sample import Sample


@dataclass(frozen=True)
class AbsentLevels:
    """`counts` holds the training rows of each level, for every factor."""

    counts: dict[str, np.ndarray]

    @classmethod
    def of(cls, training: Sample) -> "AbsentLevels":
        return cls(count_levels(training.design.schema, training.columns, training.counts))

    def masks(self, rows: Sample) -> dict[str, np.ndarray]:
        """For each factor that has any, which of `rows` are at an absent level."""
        return {
            name: mask
            for name, counts in self.counts.items()
            if counts.any()
            and (mask := np.append(counts == 0, False)[rows.columns.codes[name]]).any()
        }

    def averaged(self, answer: Callable[[Sample], np.ndarray], rows: Sample) -> np.ndarray:
        """`answer(rows)`; at an absent level, its mean over the training rows' levels."""
        masks = self.masks(rows)
        if not masks:
            return answer(rows)
        unknown = rows.columns.unknown
        unknown = unknown | {name: mask | unknown.get(name, False) for name, mask in masks.items()}
        marked = replace(
            rows,
            design=replace(rows.design, level_counts=self.counts),
            columns=replace(rows.columns, unknown=unknown),
        )
        return over_unknown_levels(marked, answer)
