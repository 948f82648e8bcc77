"""Right-censored times: `Surv(time, event)`, `Surv(time, cause)`, `Surv(start, stop, event)`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.formula.settings import as_tuple
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.containers import as_column
from shrinkwood.design.frames.table import as_factor, as_frame, kind_of, label, recoded
from shrinkwood.design.frames.vectors import Vector, as_floats, at_rows
from shrinkwood.design.levels.labels import (
    event_among,
    is_plain_answer,
    names_censoring,
    says_no_event,
)
from shrinkwood.design.levels.statuses import Statuses, marks_censoring
from shrinkwood.design.response.kinds import (
    Response,
    ResponseContext,
    find_level,
    levels_present,
    response_kind,
)
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _, deferred

# By the label of the event, the values that a numeric column may hold.
_CODINGS = {"1": {"0", "1"}, "2": {"1", "2"}}
_MOST_CAUSES = 12
_PARTS = ("time", "event")
_TRUTHS = {"True": "1", "False": "0"}
_TIE_TOLERANCE = np.finfo(float).eps ** 0.5


@response_kind
@dataclass(frozen=True, eq=False)
class Survival(Response):
    """`y` is each row's time, and `event` is true where the event of interest ends it.

    A row is at risk after its `start`, if it has one. Where the status has several values,
    `status` holds each row's position in `statuses.labels`.
    """

    event: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    event_label: str | None = None
    start: np.ndarray | None = None
    status: np.ndarray | None = None
    statuses: Statuses | None = None

    task = "survival"
    function = "Surv"
    n_operands = 2
    per_row = ("y", "event", "start", "status")
    mismatch = deferred(
        "This model cannot take censored times such as {name}. Use Cox, BoostingSurvival, or Lasso"
        " with family='cox'."
    )

    @classmethod
    def operands_of(cls, written: Expression) -> tuple[Expression, ...]:
        """After `status == 1` comes the status itself, whose other values may compete."""
        return (*written.arguments, *filter(None, [_picked_column(written)]))

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        if len(operands) < 2:
            raise ShrinkwoodError(
                "A survival model needs a time and an event: write Surv(time, event) on the left"
                " of ~ or, without a formula, pass those two columns as y."
            )
        written = context.expression
        names = [part.name for part in cls.operands_of(written)] if written else [*_PARTS]
        k = len(written.arguments) - 1 if written else 1
        start, stop = _follow_up(context, operands[:k], names[:k])
        statuses = context.statuses
        if not context.event:
            statuses = _statuses_of(written, operands[k:], names[-1])
        if statuses is None:
            event, event_label = _events(context, operands[k], names[k])
            survival = cls(stop, event=event, event_label=event_label, start=start)
        else:
            status = _status_codes(operands[-1], statuses)
            survival = cls(stop, start=start, status=status, statuses=statuses)
            survival = survival.with_events(statuses.events)
            survival = replace(survival, event_label="1") if picks_values(written) else survival
        is_settled = context.event or survival.event_label is None
        return survival if is_settled else survival.as_fitted(context.name)

    def _has_status(self, labels: list[str]) -> np.ndarray:
        return np.isin(cast(Statuses, self.statuses).labels, labels)[self.status]

    def with_events(self, events: list[str]) -> Self:
        """With these labels of the status as the event of interest."""
        statuses = cast(Statuses, self.statuses).with_events(events)
        event_label = ", ".join(events) or None
        return replace(
            self, event=self._has_status(events), event_label=event_label, statuses=statuses
        )

    @property
    def competing(self) -> np.ndarray | None:
        """Where another event ends the row; None if the status has no such value."""
        labels = self.statuses.competing if self.statuses else []
        return self._has_status(labels) if labels else None

    @property
    def exits(self) -> np.ndarray:
        """Where an event of any cause ends the row."""
        return self.event if (competing := self.competing) is None else self.event | competing

    def learned(self) -> dict[str, Any]:
        return {"event": self.event_label, "statuses": self.statuses}

    @property
    def stratify_by(self) -> np.ndarray:
        competing = self.competing
        return self.event.astype(np.intp) + (0 if competing is None else 2 * competing)

    def check_varies(self, name: str) -> None:
        self.as_fitted(name)
        super().check_varies(name)

    def as_fitted(self, name: str) -> Self:
        if self.statuses:
            self.statuses.check_cause_chosen()
        if not self.event.any():
            raise ShrinkwoodError(
                "{name} has no event: all {count:,} times are censored, so there is nothing to"
                ' estimate. If another value marks the event, write it: status == "dead".',
                name=name,
                count=len(self.y),
            )
        return self


def _picked_column(response: Expression | None) -> Expression | None:
    """The status of `status == 1`, or of `status %in% c(1, 2)`."""
    if response is None:
        return None
    test = response.arguments[-1]
    if test.operation == "I" or (
        test.operation == "ifelse" and [part.value for part in test.arguments[1:]] == [1, 0]
    ):
        test = test.arguments[0]
    if test.operation not in ("==", "%in%"):
        return None
    read = [part for part in test.arguments if part.operation != "constant"]
    return read[0] if [part.operation for part in read] == ["column"] else None


def picks_values(response: Expression | None) -> bool:
    """Whether the formula itself says which values of the status are the event."""
    return _picked_column(response) is not None


def _statuses_of(
    written: Expression | None, columns: Sequence[Vector], name: str
) -> Statuses | None:
    """From the status, after any test that picks among its values. None if it has only two."""
    levels, events = levels_present(columns[-1]), []
    if is_picked := len(columns) > 1:
        events = levels_present(at_rows(columns[-1], np.flatnonzero(columns[0])))
    others = [level for level in levels if level not in events]
    declared = [
        *map(label, as_tuple(dict(written.settings if written else ()).get("censored", ())))
    ]
    if not declared and len(others) <= 2 - is_picked:
        return None
    if len(levels) > _MOST_CAUSES and not is_picked:
        raise ShrinkwoodError(
            "The event {name!r} has {count:,} values, too many for causes. In Surv, the event comes"
            " last, after the time. To pick some of its values, write {quoted} == ... there.",
            name=name,
            count=len(levels),
            quoted=quoted(name),
        )
    censored = [level for level in others if marks_censoring(level)]
    if not is_picked and names_censoring(name):  # in CDISC's CNSR, 0 is the event
        censored = [level for level in censored if level != "0"]
    if declared:  # where every row has an event, censored=0 says so
        censored = [mark if mark == "0" else find_level(mark, others, name) for mark in declared]
    statuses = Statuses(
        name, events, [level for level in others if level not in censored], censored
    )
    if is_picked:
        return statuses if events else None
    statuses.check_censoring_known()
    if not statuses.others:
        raise _no_event_error(levels, name)
    # Of several causes, 1 is the one of interest, as in R's cmprsk and riskRegression.
    is_single = len(statuses.others) == 1
    return statuses.with_events([cause for cause in statuses.others if is_single or cause == "1"])


def _status_codes(values: Vector, statuses: Statuses) -> np.ndarray:
    codes = recoded(as_factor(values), statuses.labels).codes
    if (codes < 0).any():
        raise ShrinkwoodError(
            "The status {name!r} holds {levels}, but the model knows {labels}. Code it as it was"
            " for the fit.",
            name=statuses.column,
            levels=listed(levels_present(values)),
            labels=listed(statuses.labels),
        )
    return codes


def _events(context: ResponseContext, values: Vector, name: str) -> tuple[np.ndarray, str]:
    """Of a status of two values: where it marks the event, and by which label."""
    written, status, levels = context.expression, as_factor(values), levels_present(values)
    if not context.event and written and written.arguments[-1].operation == "column":
        _refuse_censoring_column(levels, name)
    event_label = context.event or _event_among(levels, name)
    _check_coding(levels, event_label, name)
    is_event = [_as_code(level) == _as_code(event_label) for level in status.levels]
    return np.array(is_event)[status.codes], event_label


def _follow_up(
    context: ResponseContext, columns: Sequence[Vector], names: list[str]
) -> tuple[np.ndarray | None, np.ndarray]:
    """The starts, if there are any, and the stops."""
    stop = _times(columns[-1], names[-1])
    if len(columns) == 1:
        return None, _tied(stop)
    start, stop = np.split(_tied(np.r_[_durations(columns[0], names[0]), stop]), 2)
    if len(empty := np.flatnonzero(stop <= start)):
        raise ShrinkwoodError(
            "In row {row}, {stop} ({stop_time:g}) is not after {start} ({start_time:g}). Correct"
            " such rows ({count:,} of {total:,}) or leave them out. For an event on the day of"
            " entry, move the stop half a day later.",
            row=context.row_number(empty[0]),
            start=names[0],
            stop=names[1],
            start_time=start[empty[0]],
            stop_time=stop[empty[0]],
            count=len(empty),
            total=len(stop),
        )
    return start, stop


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


def _durations(values: Vector, name: str) -> np.ndarray:
    if isinstance(values, pd.Series) and kind_of(values, name) == "date":
        raise ShrinkwoodError(
            "The time {name!r} holds dates, but must be a duration: Surv({name} - start, event).",
            name=name,
        )
    return as_floats(values, name)


def _times(values: Vector, name: str) -> np.ndarray:
    times = _durations(values, name)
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
    mean = np.abs(distinct).mean()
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
    if set(levels) <= _TRUTHS.keys():
        return "True"
    for event, coding in _CODINGS.items():
        if set(levels) <= coding:
            return event
    if all(map(says_no_event, levels)):
        raise _no_event_error(levels, name)
    if (event_label := event_among(levels)) is None:
        raise ShrinkwoodError(
            "The event {name!r} holds {levels}. Say which value is the event: {spellings}.",
            name=name,
            levels=listed(levels),
            spellings=_spellings(levels, name),
        )
    return event_label


def _no_event_error(levels: list[str], name: str) -> ShrinkwoodError:
    return ShrinkwoodError(
        "There is no event: {name!r} only holds {levels}.", name=name, levels=listed(levels)
    )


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
