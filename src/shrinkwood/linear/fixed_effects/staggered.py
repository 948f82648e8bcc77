"""Recognising a treatment that units start at different dates, under unit and time effects."""

from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.design.structure.time_columns import calendar_days, is_time

_FIRST_ROWS, _FIRST_UNITS, _MOST_ROWS = 100, 100, 2_000


class _Effects(NamedTuple):
    """A factor of the model. `instants` places its levels in time, if they may be periods."""

    codes: np.ndarray
    instants: np.ndarray | None


def staggered_columns(sample: Sample) -> list[str]:
    """The design's 0/1 columns that never turn off in a unit, and turn on at several dates."""
    if len(sample.absorbed) + len(sample.columns.codes) < 2:
        return []
    pairs = [
        (units.codes, times.codes, times.instants)
        for units, times in permutations(_effects(sample), 2)
        if times.instants is not None
    ]
    if not pairs or not _is_binary(sample.take(slice(_FIRST_ROWS)).dense()).any():
        return []
    staggered = set[int]()
    for units, periods, instants in pairs:
        # A few units rule out nearly every column, at little cost.
        rows = np.flatnonzero(units < _FIRST_UNITS)[:_MOST_ROWS]
        some, times = sample.take(rows).dense(), instants[periods[rows]]
        for j in np.flatnonzero(_is_binary(some)):
            if _stays_on(*_switches(some[:, j], units[rows], times)):
                column = sample.dense()[:, j]
                if _is_binary(column) and _is_staggered(
                    *_switches(column, units, instants[periods])
                ):
                    staggered.add(int(j))
    return [sample.design.names[j] for j in sorted(staggered)]


def _effects(sample: Sample) -> Iterator[_Effects]:
    """Any absorbed number may be a time. A factor with coefficients must look like one."""
    design = sample.design
    for factor, codes in zip(design.absorbed, sample.absorbed, strict=True):
        keys = factor.keys[0]
        if len(factor.keys) > 1 or (keys.dtype == object and not is_time(factor.name, keys)):
            yield _Effects(codes, None)
        else:
            yield _Effects(codes, calendar_days(keys) if keys.dtype == object else keys)
    for name, codes in sample.columns.codes.items():
        levels = design.schema.levels[name]
        if (name,) in design.formula.terms and len(levels) > 2:
            instants = None
            if is_time(design.formula.sources_of(name)[0], levels):
                instants = calendar_days(levels)
                instants = np.arange(len(levels)) if instants is None else instants
            yield _Effects(codes.clip(0), instants)


def _is_binary(values: np.ndarray) -> np.ndarray:
    return ((values == 0) | (values == 1)).all(axis=0)


def _switches(
    column: np.ndarray, units: np.ndarray, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each unit, the last time at which the column is off, and the first at which it is on."""
    is_on, n_units = column == 1, int(units.max(initial=0)) + 1
    last_off, first_on = np.full(n_units, -np.inf), np.full(n_units, np.inf)
    np.maximum.at(last_off, units[~is_on], times[~is_on].astype(float))
    np.minimum.at(first_on, units[is_on], times[is_on].astype(float))
    return last_off, first_on


def _stays_on(last_off: np.ndarray, first_on: np.ndarray) -> bool:
    return not (last_off >= first_on).any()


def _is_staggered(last_off: np.ndarray, first_on: np.ndarray) -> bool:
    """In an unbalanced panel, one date may show in different periods, so some unit must be seen
    still off when another has turned on."""
    switches = np.isfinite(last_off) & np.isfinite(first_on)
    latest, earliest = (
        last_off[switches].max(initial=-np.inf),
        first_on[switches].min(initial=np.inf),
    )
    return _stays_on(last_off, first_on) and bool(latest >= earliest)
