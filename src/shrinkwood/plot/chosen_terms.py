"""The rows of a table of estimates that a figure was asked for, with their baselines."""

import re
from collections.abc import Sequence
from itertools import chain, groupby
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import one_or_several
from shrinkwood.design.wording import Coefficient, Part, Wording, chosen, coefficients_of
from shrinkwood.errors import ShrinkwoodError, suggestion

BOUNDS = ["estimate", "conf_low", "conf_high"]


def terms_of_each(
    sources: list[tuple[pd.DataFrame, Design | None]],
    terms: str | Sequence[str] | None,
    baseline: str | None,
) -> Sequence[list[str] | None]:
    """For each table of estimates, those of `terms` that it has. Each must be in one at least."""
    if terms is None:
        return [None] * len(sources)
    terms = one_or_several(terms)
    if not terms:
        raise ShrinkwoodError("terms is empty. Name the terms to draw, or leave it out.")
    offered = [coefficients_in(*source) for source in sources]
    for wanted in terms:
        if wanted != baseline and not chosen(chain(*offered), wanted):
            close = suggestion(str(wanted), (coefficient.term for coefficient in chain(*offered)))
            raise ShrinkwoodError(
                "There is no term {wanted!r} to draw. {hint}", wanted=wanted, hint=close
            )
    return [[t for t in terms if t == baseline or chosen(of_one, t)] for of_one in offered]


def coefficients_in(table: pd.DataFrame, design: Design | None) -> list[Coefficient]:
    """Those of the table's rows, with their factors' baselines."""
    names = dict.fromkeys(map(str, table.index.get_level_values(-1)))
    by_name = coefficients_of(design) if design else {}
    coefficients = [by_name.get(n) or Coefficient(n, re.sub(r"\[.*?\]", "", n)) for n in names]
    runs = groupby(coefficients, lambda c: c.term)
    return [coefficient for _term, run in runs for coefficient in _in_order([*run])]


def chosen_rows(
    table: pd.DataFrame,
    terms: list[str],
    baseline: str | None,
    design: Design | None,
    wording: Wording,
    may_be_timeline: bool,
) -> tuple[pd.DataFrame, str | None]:
    """Their bounds and `is_baseline`, in the order of `terms`.

    If they are the periods of one factor, they are indexed by period, and its name comes second.
    """
    names = [str(name) for name in table.index.get_level_values(-1)]
    if baseline is not None and (baseline not in terms or baseline in names):
        raise ShrinkwoodError("baseline must be one of terms, and one that the model left out.")
    coefficients = coefficients_in(table, design)
    coefficients += [] if baseline is None else [Coefficient(baseline, baseline)]
    picked = {match.name: match for wanted in terms for match in chosen(coefficients, wanted)}

    shown = list(picked.values())
    periods = _periods(shown) if table.index.nlevels == 1 and len(shown) > 1 else None
    is_timeline = may_be_timeline and periods is not None and (np.diff(periods) > 0).all()
    if is_timeline:  # a window of periods has its baseline too
        term = (coefficient for coefficient in coefficients if coefficient.term == shown[0].term)
        shown = [
            coefficient
            for coefficient in term
            if coefficient.name in picked or coefficient.name not in names
        ]

    outers = dict.fromkeys(key[:-1] for key in table.index) if table.index.nlevels > 1 else [()]
    keys: list[Any] = [(*outer, c.name) if outer else c.name for outer in outers for c in shown]
    last = -1 if table.index.nlevels > 1 else None
    rows = table[BOUNDS].rename(index=str, level=last)
    rows = rows.reindex(keys).assign(
        is_baseline=np.tile([coefficient.name not in names for coefficient in shown], len(outers))
    )
    rows.loc[rows["is_baseline"], BOUNDS] = 0.0
    if is_timeline:
        factor = next(part for part in shown[0].parts if _is_level(part))
        return rows.set_axis(_periods(shown)), wording.of_expression(factor.variable)
    words = {coefficient.name: wording.of_coefficient(coefficient) for coefficient in shown}
    return rows.rename(index=words, level=last), None


def _in_order(term: list[Coefficient]) -> list[Coefficient]:
    """With the baseline of its factor, which goes in its place if the levels are numbers."""
    first = term[0]
    reduced = [part for part in first.parts if part.baseline is not None and not part.is_yes]
    varying = [parts for parts in zip(*(c.parts for c in term), strict=True) if len(set(parts)) > 1]
    if len(reduced) == 1 and all(parts[0] == reduced[0] for parts in varying):
        factor = reduced[0]
        variable = factor.variable.name
        name = first.name.replace(
            f"{variable}[T.{factor.level}]", f"{variable}[T.{factor.baseline}]"
        )
        parts = (p._replace(level=p.baseline) if p is factor else p for p in first.parts)
        term = [Coefficient(name, first.term, tuple(parts)), *term]
    periods = _periods(term)
    return term if periods is None else [term[i] for i in np.argsort(periods)]


def _periods(term: list[Coefficient]) -> np.ndarray | None:
    """The levels of a term's only factor, if they are numbers."""
    levels = [[part.level for part in coefficient.parts if _is_level(part)] for coefficient in term]
    if len({coefficient.term for coefficient in term}) > 1 or any(
        len(names) != 1 for names in levels
    ):
        return None
    periods = pd.to_numeric([names[0] for names in levels], errors="coerce")
    return periods if np.isfinite(periods).all() else None


def _is_level(part: Part) -> bool:
    is_factor = part.level is not None and part.variable.operation in ("C", "column")
    return is_factor and not part.is_yes
