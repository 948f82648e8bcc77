"""Right-censored times: `Surv(time, event)`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkwood.design.containers import as_column
from shrinkwood.design.response import (
    Reading,
    Response,
    baseline_among,
    levels_present,
    response_kind,
)
from shrinkwood.design.table import as_factor, as_frame, kind_of
from shrinkwood.design.vectors import Vector, as_floats
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _, deferred

_CENSORED = {"no", "non", "false", "faux", "censored", "censor", "censuré", "censurée", "censure"}
_CENSORED |= {"alive", "living", "survived", "vivant", "vivante", "en vie", "none", "no event"}
_EVENTS = {"yes", "oui", "true", "vrai", "event", "dead", "died", "death", "décédé", "décès"}
# By the label of the event, the values that a numeric column may hold.
_CODINGS = {"1": {"0", "1"}, "2": {"1", "2"}}
_PARTS = ("time", "event")
_TRUTHS = {"True": "1", "False": "0"}


@response_kind
@dataclass(frozen=True, eq=False)
class Survival(Response):
    """`y` is each row's time, and `event` is true unless that time is censored."""

    event: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    event_label: str | None = None

    task = "survival"
    function = "Surv"
    n_operands = 2
    per_row = ("y", "event")
    mismatch = deferred(
        "This model cannot take censored times such as {name}. Use Cox, BoostingSurvival, or Lasso"
        " with family='cox'."
    )

    @classmethod
    def read(cls, reading: Reading, *operands: Vector) -> Self:
        if len(operands) != 2:
            raise ShrinkwoodError(
                "A survival model needs a time and an event: write Surv(time, event) on the left"
                " of ~ or, without a formula, pass those two columns as y."
            )
        written = reading.expression
        time_name, event_name = [part.name for part in written.arguments] if written else _PARTS
        times, status = _times(operands[0], time_name), as_factor(operands[1])
        levels = levels_present(operands[1])
        event_label = reading.event or _event_among(levels, event_name)
        _check_coding(levels, event_label, event_name)
        is_event = [_as_code(level) == _as_code(event_label) for level in status.levels]
        survival = cls(times, event=np.array(is_event)[status.codes], event_label=event_label)
        return survival if reading.event else survival.as_fitted(reading.name)

    def learned(self) -> dict[str, Any]:
        return {"event": self.event_label}

    @property
    def strata(self) -> np.ndarray:
        return self.event.astype(np.intp)

    def as_fitted(self, name: str) -> Self:
        if not self.event.any():
            raise ShrinkwoodError(
                "{name} has no event: all {count:,} times are censored, so there is nothing to"
                ' estimate. If another value marks the event, write it: status == "dead".',
                name=name,
                count=len(self.y),
            )
        return self


def time_and_event(y: Any) -> dict[str, Any]:
    """The two columns of a `y` given without a formula; empty if it has not two.

    The time comes first, unless only the first holds truth values, as in scikit-survival.
    """
    if isinstance(y, np.ndarray) and y.dtype.names:
        y = pd.DataFrame(y)
    if (frame := as_frame(y)) is not None:
        columns = [frame.iloc[:, k] for k in range(frame.shape[1])]
    else:
        columns = list(values.T) if (values := as_column(y)).ndim == 2 else []
    if len(columns) != 2:
        return {}
    is_swapped = columns[0].dtype.kind == "b"
    return dict(zip(_PARTS, columns[::-1] if is_swapped else columns, strict=True))


def _times(values: Vector, name: str) -> np.ndarray:
    if isinstance(values, pd.Series) and kind_of(values, name) == "date":
        raise ShrinkwoodError(
            "The time {name!r} holds dates, but must be a duration: Surv({name} - start, event).",
            name=name,
        )
    times = as_floats(values, name)
    if times.min() < 0:
        raise ShrinkwoodError(
            "A time cannot be negative, but {name!r} holds {least:g}. Correct those rows ({count:,}"
            " of {total:,}) or leave them out.",
            name=name,
            least=times.min(),
            count=(times < 0).sum(),
            total=len(times),
        )
    return times


def _as_code(level: str) -> str:
    return _TRUTHS.get(level, level)


def _event_among(levels: list[str], name: str) -> str:
    """1 of 0 and 1, R's 2 of 1 and 2, true, or the label that is not the baseline."""
    remedy = _("Say which value is the event: Surv(time, {name} == ...).", name=name)
    if len(levels) > 2:
        raise ShrinkwoodError(
            "The event {name!r} has {count:,} values ({levels}), but competing risks are out of"
            " scope. {remedy} The others then count as censored.",
            name=name,
            count=len(levels),
            levels=listed(levels),
            remedy=remedy,
        )
    if set(levels) <= _TRUTHS.keys():
        return "True"
    for event, coding in _CODINGS.items():
        if set(levels) <= coding:
            return event
    words = {level: level.strip().casefold() for level in levels}
    known = [level for level, word in words.items() if word in _EVENTS]
    others = [level for level, word in words.items() if word not in _CENSORED]
    if not others:
        raise ShrinkwoodError(
            "There is no event: {name!r} only holds {levels}.", name=name, levels=listed(levels)
        )
    if len(known) == 1:
        return known[0]
    if len(levels) == 1 or pd.notna(pd.to_numeric(levels, errors="coerce")).all():
        raise ShrinkwoodError(
            "The event {name!r} holds {levels}. {remedy}",
            name=name,
            levels=listed(levels),
            remedy=remedy,
        )
    return others[0] if len(others) == 1 else levels[1 - levels.index(baseline_among(levels))]


def _check_coding(levels: list[str], event: str, name: str) -> None:
    """New rows must code their events as the training rows did."""
    codes, coding = set(map(_as_code, levels)), _CODINGS.get(_as_code(event))
    if not (codes <= coding if coding else len(codes - {event}) < 2):
        raise ShrinkwoodError(
            "The event {name!r} holds {levels}, but the model knows one value for censoring and"
            " {event!r} for an event. Code it as it was for the fit.",
            name=name,
            levels=listed(levels),
            event=event,
        )
