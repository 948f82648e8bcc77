"""A model's whole equation, from which a reader can reproduce a prediction."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import BASES, without_factor
from shrinkwood.errors import check_integer
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.interpretation.publishing.linear_form import INVERSE_LINKS, LinearForm
from shrinkwood.interpretation.publishing.notation import (
    expansion,
    gap_test,
    level_tests,
    numeral,
    shifted,
    spelled,
)
from shrinkwood.language import deferred
from shrinkwood.numerics.risk_sets import BaselineHazard
from shrinkwood.results.notes import Note
from shrinkwood.results.summary import PrintsSummary, Summary

_LARGEST_LOG = 20  # beyond it, the hazard at an lp of 0 is nobody's, and may overflow


@dataclass(frozen=True, repr=False)
class Equation(PrintsSummary):
    """What `equation` returns.

    Attributes:
        text: the equation, which R can run. It defines `lp`, the linear predictor, and then
            `prediction`, or for censored times a `risk_<time>` for each time.
        coefficients: by function of the columns, its multiple in `lp`, unrounded.
    """

    text: str
    coefficients: pd.Series
    _form: LinearForm

    def summary(self) -> Summary:
        """`text`, and how to read it."""
        notes = "\n".join(note.worded() for note in _notes(self._form, self.text))
        return Summary(self._form.predicted_words(), [self.text, notes])


def equation(model: Supervised, times: Any = None, *, digits: int | None = None) -> Equation:
    """The whole equation of a linear, generalised linear or Cox model, penalised or not.

    Splines become truncated powers, and centres, scales, knots and the baseline hazard are written
    as numbers, so that a reader needs nothing else to reproduce a prediction.

    Args:
        times: for censored times, those by which the risk is wanted; by default, a few round ones.
        digits: the significant digits of each coefficient. By default 7, or 11 with splines or
            polynomials, whose terms nearly cancel.

    >>> import shrinkwood as sw
    >>> model = sw.Cox("Surv(week, arrest) ~ age + prio").fit(sw.datasets.load("recidivism"))
    >>> print(sw.equation(model, times=52, digits=3).text)
    lp = -0.0693 * age +
        0.0947 * prio
    risk_52 = 1 - exp(-1.16 * exp(lp))
    """
    form = LinearForm.of(model, "equation")
    if digits is None:
        digits = 11 if any(node.operation in BASES for node in form.design.formula.nodes()) else 7
    check_integer("digits", digits, 1)
    coefficients = _coefficients(form)
    terms = [
        " * ".join(filter(None, [numeral(value, digits), function]))
        for function, value in coefficients.items()
    ]
    terms += [spelled(form.design, offset) for offset in form.design.formula.offsets]
    # A sign ends its line, or else R would take the line for the whole sum.
    lines = ["lp = " + (" +\n    ".join(terms) or "0").replace("+\n    -", "-\n    ")]
    if times is None and form.baseline is not None:
        times = _round_times(form.baseline.last_time)
    if times is not None:
        lines += [_risk(form, time, digits) for time in form.checked_times(times)]
    else:
        lines.append(f"prediction = {INVERSE_LINKS[form.parts.link]}")
    return Equation("\n".join(lines), coefficients.rename({"": "Intercept"}), form)


def _coefficients(form: LinearForm) -> pd.Series:
    """By product of functions of the columns. The empty product is the intercept."""
    design, totals = form.design, defaultdict[str, float](float, {"": form.intercept})
    by_term = np.split(form.coefficients, design.layout.starts[1:-1])
    for term, reduced, values in zip(
        design.formula.terms, design.layout.reduced, by_term, strict=False
    ):
        # The first variable of an interaction varies fastest.
        parts = [expansion(design, v, is_reduced=v in reduced) for v in reversed(term)]
        multiples = reduce(np.kron, (part.matrix for part in parts)) @ values
        for functions, value in zip(product(*(p.functions for p in parts)), multiples, strict=True):
            totals[" * ".join(filter(None, reversed(functions)))] += value
    for variable, (value,) in zip(
        design.indicators, by_term[len(design.formula.terms) :], strict=False
    ):
        totals[gap_test(design, variable)] += value
    coefficients = pd.Series(totals, name="coefficient").rename_axis("function")
    return coefficients[coefficients != 0]


def _round_times(last: float) -> np.ndarray:
    unit = 10 ** np.floor(np.log10(last / 3))
    step = max(multiple * unit for multiple in (1, 2, 5) if multiple * unit <= last / 3 * 1.001)
    return np.minimum(step * np.arange(1, last // step + 1), last)


def _risk(form: LinearForm, time: float, digits: int) -> str:
    assert form.baseline is not None
    logs = _log_hazards(form.baseline, time)
    finite = [log for log in logs.values() if np.isfinite(log)]
    origin = -round(max(finite)) if finite and abs(max(finite)) > _LARGEST_LOG else 0
    hazards = {stratum: numeral(np.exp(log + origin), digits) for stratum, log in logs.items()}
    if tests := _stratum_tests(form.design):
        hazard = "(" + " + ".join(f"{h} * {tests[k]}" for k, h in hazards.items()) + ")"
    else:
        (hazard,) = hazards.values()
    name = "risk_" + np.format_float_positional(time, 10, trim="-").replace(".", "_")
    return f"{name} = 1 - exp(-{hazard} * exp({shifted('lp', origin).strip('()')}))"


def _log_hazards(baseline: BaselineHazard, time: float) -> dict[int, float]:
    """By stratum, the log of the cumulative hazard at an lp of 0."""
    passed = baseline.times <= time
    return {
        int(k): baseline.log_cumulative[passed & (baseline.strata == k)].max(initial=-np.inf)
        for k in baseline.seen_strata
    }


def _stratum_tests(design: Design) -> list[str]:
    by_factor = [level_tests(design, variable) for variable in design.formula.strata]
    return [" * ".join(tests) for tests in product(*by_factor) if tests]


def _notes(form: LinearForm, text: str) -> Iterator[Note]:
    schema = form.design.schema
    if form.baseline is not None:
        message = deferred(
            "Each risk is that of the event by a value of {time}. The number before exp(lp) is the"
            " baseline cumulative hazard H, and the baseline survival is exp(-H)."
        )
        yield Note(message, time=form.design.time_name)
    if "pmax(" in text:
        yield Note(deferred("pmax(a, b) is the larger of a and b."))
    if any(sign in text for sign in ("==", "!=", "<", ">", "is.na(")):
        yield Note(deferred("A test counts as 1 where it is true, and as 0 elsewhere."))
    for variable, levels in schema.levels.items():
        message = deferred("The equation holds where {name} is one of: {levels}.")
        name = without_factor(schema.factors[variable]).name
        yield Note(message, name=name, levels=", ".join(levels))
    if schema.dates:
        yield Note(deferred("Dates count the days since 1 January 1970: {terms}."), schema.dates)
