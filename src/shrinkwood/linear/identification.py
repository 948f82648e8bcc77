"""Which columns to give up when aliasing leaves a choice.

R drops the latest. If that is one dummy of many, a column that is constant within the factor's
levels takes its place, and seems to have a precise effect. So the finest factor goes first here.
"""

from collections.abc import Collection
from math import prod

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.linear.basis import Basis, Solution, aliased_sets, null_relations, solve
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


def without_baseline(
    qr: QRFactor, basis: Basis, design: Design, binary: Collection[str]
) -> np.ndarray:
    """Which kept columns of (1, X) would change their meaning with the choice of the aliased ones.

    To give up one of a set of dummies is to choose a baseline, and that is all if their plain sum
    aliases them. If a trend does, as among age, period and cohort, or if fixed effects take a
    dummy from a factor that has its baseline, every column of the aliased set is arbitrary
    (Borusyak, Jaravel and Spiess 2024). The `binary` numbers count as one set.
    """
    is_arbitrary, aliased = np.zeros(len(basis.kept), bool), np.flatnonzero(~basis.kept[1:])
    if not len(aliased):
        return is_arbitrary
    terms, reduced = design.formula.terms, design.layout.reduced
    has_factor = [t for t, term in enumerate(terms) if design.schema.levels.keys() & set(term)]
    sets = np.where(np.isin(design.term_of, has_factor), design.term_of, np.nan)
    sets[np.isin(design.names, list(binary))] = -1
    relations, memberships = np.abs(null_relations(qr, basis).T), aliased_sets(qr, basis)
    for column, multiples, aliased_set in zip(aliased, relations, memberships, strict=True):
        multiples = multiples[1:][aliased_set[1:] & (sets == sets[column])]
        if len(multiples) > 1:
            has_baseline = sets[column] >= 0 and bool(reduced[design.term_of[column]])
            if np.ptp(multiples) > 1e-4 or (design.absorbed and has_baseline):
                is_arbitrary |= aliased_set
    return is_arbitrary & basis.kept
