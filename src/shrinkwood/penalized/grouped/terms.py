"""The groups of a design: a term's columns, except that each word of a text stands alone."""

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.penalized.grouped.penalty import GroupPenalty
from shrinkwood.penalized.solvers.path import Penalty

_MOST_COLUMNS = 2_000


def by_term(penalty: Penalty, design: Design) -> GroupPenalty:
    written, term_of = [frozenset(term) for term in design.formula.terms], design.term_of
    is_start = np.append(True, np.diff(term_of) != 0)[: len(term_of)]
    is_start |= np.isin(term_of, [t for t, of in enumerate(written) if of & {*design.vocabularies}])
    starts = np.append(np.flatnonzero(is_start), len(term_of))
    margins = {}
    for group in np.flatnonzero(np.diff(starts) > 1).tolist():
        _check(penalty, slice(*starts[group : group + 2]), design)
    for group, t in enumerate(term_of[starts[:-1]].tolist()):
        if t < len(written) and len(written[t]) > 1:
            within = [u for u, other in enumerate(written) if other < written[t]]
            margins[group] = np.flatnonzero(np.isin(term_of, within))
    return GroupPenalty(penalty.l1, penalty.l2, starts=starts, margins=margins)


def _check(penalty: Penalty, columns: slice, design: Design) -> None:
    name, l1 = design.term_names[design.term_of[columns.start]], penalty.l1[columns]
    if len(l1) > _MOST_COLUMNS:
        raise ShrinkwoodError(
            "With grouped=True, a term has at most {most:,} columns, but {name!r} has {count:,}."
            " Merge its rare levels.",
            most=_MOST_COLUMNS,
            name=name,
            count=len(l1),
        )
    if (l1 != l1[0]).any():
        raise ShrinkwoodError(
            "With grouped=True, the columns of {name!r} share one penalty. Name the whole term in"
            " keep and penalty_factor.",
            name=name,
        )
