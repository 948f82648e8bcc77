"""Which columns to give up when a tie leaves a choice.

R drops the latest. If that is one dummy of many, a column that is constant within the factor's
levels takes its place, and seems to have a precise effect. So the finest factor goes first here.
"""

from math import prod

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.linear.basis import Solution, solve
from shrinkwood.numerics.qr import QRFactor


def identified(
    qr: QRFactor, design: Design, intercept: bool, columns: np.ndarray | None = None
) -> Solution:
    """Least squares on `columns` (a mask) in order, less those that a factor's dummies absorb."""
    kept = np.ones(len(design.names), bool) if columns is None else columns.copy()
    solution, starts = solve(qr, intercept, kept), design.layout.starts
    if solution.basis.kept[1:][kept].all() or not design.schema.levels:
        return solution
    for terms in _precedences(design):
        rivals = [j for t in terms for j in range(starts[t], starts[t + 1]) if kept[j]]
        if rivals:
            ordered = qr.of_columns(np.array(rivals))
            kept[rivals] = solve(ordered, intercept).basis.kept[1:]
    return solve(qr, intercept, kept)


def _precedences(design: Design) -> tuple[list[int], list[int]]:
    """The single factors, finest first; then all terms, those made of factors first.

    A term always follows those that it contains, so that `A + A:B` keeps A.
    """
    levels = design.schema.levels
    terms = [frozenset(term) for term in design.formula.terms]
    factors = [term & levels.keys() for term in terms]
    cells = [prod(len(levels[name]) for name in names) for names in factors]

    def rank(t: int) -> tuple[bool, int]:
        return factors[t] != terms[t], -cells[t]

    ranked = sorted(range(len(terms)), key=rank)
    order: dict[int, None] = {}
    for t in ranked:
        contained = [s for s in range(t) if terms[s] < terms[t]] if len(terms[t]) > 1 else []
        order |= dict.fromkeys([*contained, t])
    singles = [t for t in ranked if len(terms[t]) == len(factors[t]) == 1]
    return singles, [*order, *range(len(terms), len(design.term_names))]
