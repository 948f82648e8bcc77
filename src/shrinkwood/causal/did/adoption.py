"""Who starts a treatment when, and the panel laid out by period and unit."""

from dataclasses import dataclass, fields, replace
from typing import NamedTuple

import numpy as np

from shrinkwood.causal.arms import with_arms
from shrinkwood.design.frames.table import Table, as_factor, label, recoded
from shrinkwood.design.lags import Timeline
from shrinkwood.design.levels.absorbed import level_codes
from shrinkwood.design.levels.labels import names_the_treated
from shrinkwood.design.roles import Roles, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError

_NO_ROW, _UNKNOWN, _UNTREATED, _TREATED = -2, -1, 0, 1


class Adoption(NamedTuple):
    """Units are numbered by their start, so that each cohort is a slice of them.

    Attributes:
        cells: for each row of the user's table, period × n_units + unit; -1 if it lacks either.
        starts: each unit's first treated period; the number of periods if it has none, and 0 if it
            is never seen untreated.
        units: their names.
    """

    timeline: Timeline
    cells: np.ndarray
    starts: np.ndarray
    units: np.ndarray

    def cohort(self, start: int) -> slice:
        return slice(*np.searchsorted(self.starts, [start, start + 1]))


@dataclass(frozen=True, eq=False, kw_only=True)
class AdoptionSample(Sample):
    adoption: Adoption

    def by_period(self, values: np.ndarray | float, absent: float = 0.0) -> np.ndarray:
        """Values of the rows as (periods, units, ...), with `absent` where no row is usable."""
        shape = len(self.adoption.timeline.ticks), len(self.adoption.units)
        grid = np.full((shape[0] * shape[1], *np.shape(values)[1:]), absent)
        grid[self.cached("cells", lambda: self.adoption.cells[self.rows])] = values
        return grid.reshape(*shape, *grid.shape[1:])

    def unit_clusters(self) -> np.ndarray | None:
        """Each unit's cluster. One with no usable row weighs nothing, and goes in the first."""
        if self.cluster is None:
            return None
        grid = self.by_period(self.cluster, -1)
        clusters = grid.max(axis=0).clip(0)
        if (moves := ((grid != clusters) & (grid >= 0)).any(axis=0)).any():
            raise ShrinkwoodError(
                "Each unit must stay in one cluster, but {unit} has several. Cluster on a column"
                " that groups whole units, or leave cluster out.",
                unit=label(self.adoption.units[moves.argmax()]),
            )
        return clusters


def with_adoption(
    sample: Sample, table: Table, named: Roles, *, has_baseline: bool
) -> AdoptionSample:
    """Starts are read on the whole table, so that a gap in an outcome does not move one.

    Unless the user named the baseline or the labels tell it, it is the one that units leave.
    """
    (unit, time), treatment = columns_named(named.panel), named.name_of("treatment")
    labels = sample.treatment_labels or []
    if len(labels) != 2:
        raise ShrinkwoodError(
            "DiD needs a treatment with two values, which says in each row whether the unit is"
            " treated by then, but {name!r} has {count:,}. From the date of a start, make the"
            " column {time} >= start.",
            name=treatment,
            count=len(np.unique(sample.roles.treatment)),
            time=time,
        )
    timeline = Timeline.of(time, table)
    unit_codes, units = level_codes(table.series(unit))
    gaps = {unit: unit_codes < 0, time: timeline.codes < 0}
    is_placed = ~(gaps[unit] | gaps[time])
    placed = slice(None) if is_placed.all() else is_placed
    status = np.full((len(timeline.ticks), len(units)), _NO_ROW, np.int8)
    offsets = timeline.codes * len(units)
    cells = (offsets + unit_codes)[placed]
    status.ravel()[cells] = _row_status(sample, table, treatment)[placed]
    if np.count_nonzero(status != _NO_ROW) < len(cells):
        period, code = divmod(int(np.bincount(cells).argmax()), len(units))
        raise ShrinkwoodError(
            "Several rows have {unit} {which} and {time} {when}. Keep one row for each unit and"
            " time. If {unit} groups the units, give it as cluster.",
            unit=unit,
            which=label(units[code]),
            time=time,
            when=label(timeline.labels[period]),
        )
    if not (has_baseline or names_the_treated(labels)):
        swapped = np.where(status < 0, status, 1 - status)
        if _switches_off(swapped).sum() < _switches_off(status).sum():
            status, sample = swapped, with_arms(sample, labels[::-1])
    if (is_off := _switches_off(status)).any():
        code, period = np.argwhere(is_off.T)[0]
        raise ShrinkwoodError(
            "The treatment {name!r} switches off for {unit} {which} in {time} {when}, but DiD needs"
            " one that stays on. Leave out such units, or keep them treated from their first"
            " start.",
            name=treatment,
            unit=unit,
            which=label(units[code]),
            time=time,
            when=label(timeline.labels[period]),
        )
    starts = len(status) - _has_started(status).sum(axis=0)
    starts[(starts < len(status)) & ~(status == _UNTREATED).any(axis=0)] = 0
    order = np.argsort(starts.astype(np.min_scalar_type(len(status))), kind="stable")
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    cells = offsets + ranks[unit_codes]
    if not is_placed.all():
        cells[~is_placed] = -1
        kept = np.flatnonzero(is_placed[sample.rows])
        sample = replace(
            sample.take(kept),
            n_complete=sample.n_complete - sample.n + len(kept),
            dropped=sample.dropped | {name: int(g.sum()) for name, g in gaps.items() if g.any()},
        )
    parts = {part.name: getattr(sample, part.name) for part in fields(sample) if part.init}
    return AdoptionSample(**parts, adoption=Adoption(timeline, cells, starts[order], units[order]))


def _row_status(sample: Sample, table: Table, treatment: str) -> np.ndarray:
    """For each row of the table, usable or not."""
    status = np.full(sample.n_table, _UNKNOWN, np.int8)
    status[sample.rows] = sample.roles.treatment
    unused = np.flatnonzero(status == _UNKNOWN)
    values = as_factor(table.series(treatment).iloc[unused])
    status[unused] = recoded(values, sample.treatment_labels or []).codes
    return status


def _has_started(status: np.ndarray) -> np.ndarray:
    return np.logical_or.accumulate(status == _TREATED)


def _switches_off(status: np.ndarray) -> np.ndarray:
    return _has_started(status) & (status == _UNTREATED)
