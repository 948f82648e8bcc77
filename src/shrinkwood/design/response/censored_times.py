"""Right-censored times: `Surv(time, event)`."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.containers import as_column
from shrinkwood.design.frames.table import as_factor, as_frame, kind_of
from shrinkwood.design.frames.vectors import Vector, as_floats
from shrinkwood.design.levels.labels import (
    event_among,
    is_plain_answer,
    names_censoring,
    says_no_event,
)
from shrinkwood.design.response.kinds import (
    Response,
    ResponseContext,
    levels_present,
    response_kind,
)
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _, deferred

# By the label of the event, the values that a numeric column may hold.
_CODINGS = {"1": {"0", "1"}, "2": {"1", "2"}}
_PARTS = ("time", "event")
_TRUTHS = {"True": "1", "False": "0"}
_TIE_TOLERANCE = np.finfo(float).eps ** 0.5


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
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        if len(operands) != 2:
            raise ShrinkwoodError(
                "A survival model needs a time and an event: write Surv(time, event) on the left"
                " of ~ or, without a formula, pass those two columns as y."
            )
        written = context.expression
        time_name, event_name = [part.name for part in written.arguments] if written else _PARTS
        times, status = _tied(_times(operands[0], time_name)), as_factor(operands[1])
        levels = levels_present(operands[1])
        if not context.event and written and written.arguments[1].operation == "column":
            _refuse_censoring_column(levels, event_name)
        event_label = context.event or _event_among(levels, event_name)
        _check_coding(levels, event_label, event_name)
        is_event = [_as_code(level) == _as_code(event_label) for level in status.levels]
        survival = cls(times, event=np.array(is_event)[status.codes], event_label=event_label)
        return survival if context.event else survival.as_fitted(context.name)

    def learned(self) -> dict[str, Any]:
        return {"event": self.event_label}

    @property
    def stratify_by(self) -> np.ndarray:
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
    time, event = columns[::-1] if is_swapped else columns
    if frame is not None:
        _refuse_censoring_column(levels_present(event), str(event.name))
    return dict(zip(_PARTS, (time, event), strict=True))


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


def _tied(times: np.ndarray) -> np.ndarray:
    """Times that differ by rounding take the smallest of them, as in R's aeqSurv.

    R would tie all the times of a tiny unit, so the absolute tolerance shrinks with them.
    """
    # 2010.4 - 2010.1 must also equal the 0.3 at which a user asks for the survival.
    decimals = times.round(6)
    times = np.where(np.abs(times - decimals) <= np.minimum(2e-12, 1e-9 * times), decimals, times)
    distinct = np.unique(times)
    mean = distinct.mean()
    is_first = np.r_[True, np.diff(distinct) > _TIE_TOLERANCE * max(mean, min(1.0, 1e3 * mean))]
    if not is_first.all():
        smallest = distinct[is_first][np.cumsum(is_first) - 1][~is_first]
        moved = pd.Index(distinct[~is_first]).get_indexer(times)
        times[moved >= 0] = smallest[moved[moved >= 0]]
    return times


def _as_code(level: str) -> str:
    return _TRUTHS.get(level, level)


def _spellings(levels: list[str], name: str) -> str:
    values = [_as_code(level) for level in levels]
    literals = [v if pd.notna(pd.to_numeric(v, errors="coerce")) else f'"{v}"' for v in values]
    return _(" or ").join(f"Surv(time, {quoted(name)} == {literal})" for literal in literals)


def _refuse_censoring_column(levels: list[str], name: str) -> None:
    """A 1 is a censored time in CDISC's CNSR, but an event in the `cens` of many a textbook."""
    if len(levels) <= 2 and all(map(is_plain_answer, levels)) and names_censoring(name):
        raise ShrinkwoodError(
            "By its name, {name!r} may mark the censored times and not the events. Say which value"
            " is the event: {spellings}.",
            name=name,
            spellings=_spellings(levels, name),
        )


def _event_among(levels: list[str], name: str) -> str:
    """1 of 0 and 1, R's 2 of 1 and 2, true, or the label whose words say so."""
    remedy = _("Say which value is the event: Surv(time, {name} == ...).", name=quoted(name))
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
    if all(map(says_no_event, levels)):
        raise ShrinkwoodError(
            "There is no event: {name!r} only holds {levels}.", name=name, levels=listed(levels)
        )
    if (label := event_among(levels)) is None:
        raise ShrinkwoodError(
            "The event {name!r} holds {levels}. Say which value is the event: {spellings}.",
            name=name,
            levels=listed(levels),
            spellings=_spellings(levels, name),
        )
    return label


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
