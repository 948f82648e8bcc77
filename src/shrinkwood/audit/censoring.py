"""Times to an event that are read as yes or no, and hazards that are not proportional."""

import json
from collections.abc import Iterator
from itertools import compress

import numpy as np

from shrinkwood.audit.inputs import Finding, Results, columns_behind
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.frames.table import Table, as_numbers, label
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.cox import events_of
from shrinkwood.language import _, number, percent, quote, quote_all
from shrinkwood.results.p_values import p_value_text

_NEARLY_ALL = 0.9
_FEWEST_TIMES = 5
_LEVEL = 0.05


def censored_duration(results: Results) -> Iterator[Finding]:
    """One class sits at a column's maximum, the end of the study, and the other lies below it.

    That is, 90% of one of two classes are at the maximum, and 90% of the other are not.
    """
    sample, table = results.sample, results.table
    if sample.n_classes != 2 or len(results.response_columns) != 1:
        return
    response = results.response_columns
    numbers = [n for n in table.names if n not in response and table.kind(n) == "number"]
    # A time is never negative, and one row clears many columns of a wide table.
    first = Table(table.frame.iloc[sample.rows[:1]]).numbers(numbers)[0]
    for name in compress(numbers, ~(first < 0)):
        times = as_numbers(table.series(name), name)[sample.rows]
        is_observed = ~np.isnan(times)
        times, y = times[is_observed], sample.y[is_observed]
        if len(times) < _NEARLY_ALL * sample.n or times.min() < 0:
            continue
        at_end = times == times.max()
        shares = np.bincount(y, at_end, 2) / np.maximum(np.bincount(y, minlength=2), 1)
        is_split = shares.max() >= _NEARLY_ALL and shares.min() <= 1 - _NEARLY_ALL
        if is_split and at_end.sum() >= _FEWEST_TIMES and len(np.unique(times)) >= _FEWEST_TIMES:
            message = _(
                "{response} is almost determined by whether {duration} is at its maximum, {end}:"
                " {share} of the rows with the value {level} are there. This looks like a time to"
                " an event, censored at the end of the study. A yes or no throws the timing away,"
                " and the time is no predictor. Use the formula {formula}",
                response=quote(sample.design.response_name),
                duration=quote(name),
                end=number(times.max()),
                share=percent(shares.max()),
                level=quote(label(np.asarray(sample.classes)[shares.argmax()])),
                formula=_survival_formula(results, name, int(shares.argmin())),
            )
            yield Finding([name, *results.response_columns], message)
            return


def _survival_formula(results: Results, duration: str, event_class: int) -> str:
    design, (column,) = results.sample.design, results.response_columns
    response, value = (
        design.formula.response,
        np.asarray(results.sample.classes).tolist()[event_class],
    )
    is_column = response is not None and response.operation in ("column", "C")
    event = quoted(column) if is_column else design.response_name
    if value != 1 or 0 not in np.asarray(results.sample.classes).tolist():
        literal = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else value
        event = f"{event if is_column else f'({event})'} == {literal}"
    terms = zip(design.term_names, design.term_sources(), strict=True)
    kept = list(dict.fromkeys(term for term, sources in terms if duration not in sources))
    others = [name for name in results.table.names if name not in (duration, column)]
    right = " + ".join(quoted(term) if term in results.table else term for term in kept)
    if set(kept) <= set(others):
        dotted = " - ".join([".", *(quoted(name) for name in others if kept and name not in kept)])
        right = dotted if dotted == "." else min(right, dotted, key=len)
    return f"Surv({quoted(duration)}, {event}) ~ {right}"


def _halfway(sample: Sample) -> str:
    """A round time that leaves about half of the events on each side."""
    times = sample.y[events_of(sample) & (sample.y > 0)]
    return np.format_float_positional(np.median(times), 2, fractional=False, trim="-")


def changing_hazard_ratios(results: Results) -> Iterator[Finding]:
    """The global test decides, so that many terms do not raise it by chance."""
    model, sample, *_rest = results.classical
    if results.sample.task != "survival" or model is None:
        return
    try:
        p_values = model.protocol.proportional_hazards_sample(sample)["p_value"]
    except ShrinkwoodError:  # separation, or events at a single time
        return
    overall, by_term = p_values.iloc[-1], p_values.iloc[:-1].sort_values()
    if overall < _LEVEL:
        terms = by_term.index[: max(1, (by_term < _LEVEL).sum())]
        message = _(
            "The hazard ratios of {names} change with time (test of proportional hazards: {p})."
            " Every model here assumes that they do not, so read each ratio as an average over the"
            " follow-up.",
            names=quote_all(terms),
            p=p_value_text(overall, named=True),
        )
        if columns := [term for term in terms if term in results.table]:
            message += " " + _(
                "For a ratio in each period, add {term} to the formula of Cox.",
                term=f"tt({quoted(columns[0])}, cuts={_halfway(sample)})",
            )
        if factors := [t for t in terms if t in model.design_.schema.levels and t in results.table]:
            message += " " + _(
                "To give each level a baseline hazard of its own, end the formula with {terms}",
                terms=f"- {quoted(factors[0])} + strata({quoted(factors[0])})",
            )
        yield Finding(columns_behind(model.design_, terms), message)
