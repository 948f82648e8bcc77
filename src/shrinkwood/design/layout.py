"""Which columns a design matrix has: R's treatment contrasts, under formulaic's names."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np

from shrinkwood.design.formula.cut import period_labels
from shrinkwood.design.formula.expressions import BASES
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import width
from shrinkwood.design.limits import MAX_EXPANDED_COLUMNS
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved


@saved("Layout")
@dataclass(frozen=True)
class Layout:
    """Term t fills the columns `starts[t]:starts[t + 1]`.

    `reduced[t]` lists the factors that leave out their first level in that term.
    """

    names: list[str]
    term_names: list[str]
    starts: np.ndarray
    reduced: list[tuple[str, ...]]


def _reduced_factors(formula: Formula, levels: dict[str, list[str]]) -> list[tuple[str, ...]]:
    """A factor drops its first level where earlier terms already span the rest of its term."""
    spanned: dict[frozenset[str], list[frozenset[str]]] = defaultdict(list)
    if formula.intercept:
        spanned[frozenset()].append(frozenset())
    for period in formula.periods:  # the baseline hazard spans it
        spanned[frozenset([period])].append(frozenset())
    reduced, margins = [], set(map(frozenset, formula.spanned))
    for term in formula.terms:
        factors = frozenset(variable for variable in term if variable in levels)
        earlier = spanned[frozenset(term) - factors]
        reduced.append(
            tuple(
                f
                for f in term
                if f in factors
                and (any(factors - {f} <= e for e in earlier) or frozenset(term) - {f} in margins)
            )
        )
        earlier.append(factors)
    return reduced


def lay_out(
    formula: Formula,
    levels: dict[str, list[str]],
    words: dict[str, list[str]],
    indicators: list[str],
    one_hot: bool,
) -> Layout:
    """`indicators` are the columns whose missing values get a column of their own, at the end."""
    if not (formula.expressions or levels or indicators) and all(
        len(t) == 1 for t in formula.terms
    ):
        names = [variable for (variable,) in formula.terms]
        return Layout(names, names, np.arange(len(names) + 1), [()] * len(names))

    def labels(variable: str, is_reduced: bool) -> list[str]:
        if variable in levels:
            kept = levels[variable][1:] if is_reduced else levels[variable]
            return [f"{variable}[{'T.' * is_reduced}{level}]" for level in kept]
        if variable in words:
            return [f"{variable}[{word}]" for word in words[variable]]
        expression = formula.expressions.get(variable)
        if expression and expression.operation == "period":
            return [f"{variable}[{span}]" for span in period_labels(expression)]
        if expression is None or expression.operation not in BASES:
            return [variable]
        return [f"{variable}[{index + 1}]" for index in range(width(expression))]

    reduced = [()] * len(formula.terms) if one_hot else _reduced_factors(formula, levels)
    parts = [
        [labels(variable, variable in dropping) for variable in term]
        for term, dropping in zip(formula.terms, reduced, strict=True)
    ]
    term_names = [":".join(term) for term in formula.terms]
    widths = [prod(map(len, term)) for term in parts]
    crossed = sum(w for w, term in zip(widths, formula.terms, strict=True) if len(term) > 1)
    if crossed > MAX_EXPANDED_COLUMNS:
        raise ShrinkwoodError(
            "The formula's interactions expand to {crossed:,} columns, of which {term} has"
            " {most:,}; the limit is {limit:,}. Leave that term out or merge rare"
            " levels.",
            crossed=crossed,
            term=term_names[widths.index(max(widths))],
            most=max(widths),
            limit=MAX_EXPANDED_COLUMNS,
        )
    # As in R, the first variable of an interaction varies fastest.
    names = [":".join(reversed(cell)) for term in parts for cell in product(*reversed(term))]
    flags = [f"missing({name})" for name in indicators]
    starts = np.cumsum([0, *widths, *[1] * len(flags)])
    return Layout([*names, *flags], [*term_names, *flags], starts, list(reduced))
