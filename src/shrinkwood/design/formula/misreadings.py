"""Formulas that could be fitted, but as something other than what their author means."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import TypeAlias

from shrinkwood.design.formula.expressions import LAGS, Expression, column
from shrinkwood.errors import ShrinkwoodError

_Terms: TypeAlias = list[tuple[str, ...]]
_Expressions: TypeAlias = Mapping[str, Expression]


def spelled(terms: Iterable[tuple[str, ...]]) -> str:
    return " + ".join(map(":".join, terms))


def _dated_columns(node: Expression, lag: int = 0) -> set[tuple[str, int]]:
    """Each column that is read, with how many periods earlier."""
    if node.operation == "column":
        return {(node.value, lag)}
    k = dict(node.settings).get("k", 1) if node.operation in LAGS else 0
    lags = {lag + k, lag} if node.operation == "diff" else {lag + k}
    return {
        read for part in node.arguments for shift in lags for read in _dated_columns(part, shift)
    }


def refuse_endogenous_terms(
    instrumented: _Terms, exogenous: _Terms, expressions: _Expressions
) -> None:
    """An instrumented term needs a column that no exogenous term reads: the d of d:g.

    Another period's value is another column, since lags are the usual instruments in a panel.
    """

    def reads(term: tuple[str, ...]) -> set[tuple[str, int]]:
        return set().union(*(_dated_columns(expressions.get(v) or column(v)) for v in term))

    exogenous_reads = reads(tuple(chain(*exogenous)))
    for term in instrumented:
        if (endogenous := reads(term)) <= exogenous_reads:
            raise ShrinkwoodError(
                "{term} is instrumented, but {others} would count as exogenous, though built from"
                " the same columns. Instrument every term that holds an endogenous column, as in"
                " y ~ g | d + d:g ~ z + z:g, and build no instrument or fixed effect from it.",
                term=spelled([term]),
                others=spelled(other for other in exogenous if reads(other) & endogenous),
            )


def refuse_ivreg(terms: _Terms, absorbed: _Terms) -> None:
    """AER's `y ~ d + x | z + x` lists its controls on both sides, which fixed effects never need.

    Only `treated * post | unit + post` repeats a term in passing.
    """
    before, after = set(map(frozenset, terms)), set(map(frozenset, absorbed))
    controls = [term for term in terms if frozenset(term) in after]
    if not controls:
        return
    endogenous = [term for term in terms if term and frozenset(term) not in after]
    excluded = [term for term in absorbed if frozenset(term) not in before]

    def is_in_passing(control: frozenset[str]) -> bool:
        is_crossed_after = any(control < other and other - control in after for other in after)
        return any(control < other for other in before) and not is_crossed_after

    is_identified = 0 < len(endogenous) <= len(excluded)
    if is_identified and not all(is_in_passing(frozenset(term)) for term in controls):
        raise ShrinkwoodError(
            "With {controls} on both sides of the bar, this looks like a formula of ivreg, but here"
            " a bar introduces fixed effects. For instruments, write y ~ {controls} | {endogenous}"
            " ~ {excluded}. For fixed effects, keep {controls} on one side only.",
            controls=spelled(controls),
            endogenous=spelled(endogenous),
            excluded=spelled(excluded),
        )


def _outcome_columns(node: Expression, is_subtracted: bool = False) -> set[str]:
    """All but the start of `end - start`, which is known from the outset."""
    if node.operation == "column":
        return set() if is_subtracted else {node.value}
    is_difference = node.operation == "-" and bool(node.arguments[0].columns())
    return {
        name
        for k, part in enumerate(node.arguments)
        for name in _outcome_columns(part, is_subtracted ^ (is_difference and k == 1))
    }


def refuse_follow_up(response: Expression, terms: _Terms, expressions: _Expressions) -> None:
    """A predictor made of the time or the status of `Surv` knows how the row ends."""
    *start, _stop, _status = response.arguments
    outcomes = _outcome_columns(response).difference(*(part.columns() for part in start))
    for term in terms:
        for name in chain(*(expressions[v].columns() if v in expressions else [v] for v in term)):
            if name in outcomes:
                raise follow_up_error(spelled([term]))


def follow_up_error(term: str) -> ShrinkwoodError:
    return ShrinkwoodError(
        "{term} holds the follow-up time or the status, which are known only at the end, so it"
        " cannot be a predictor. Leave it out. For an effect that changes with time, write"
        " tt(x, cuts=c(90, 180)) in Cox; strata() lets a factor's effect change freely.",
        term=term,
    )
