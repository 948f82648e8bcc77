"""Components and clusters in words."""

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.scaling import LEVEL, WORD, column_kinds
from shrinkwood.language import _, in_a_list, quote_all

_MOST_PER_SIDE = 4


def split_names(design: Design) -> tuple[list[str], list[str]]:
    """Each column's variable, and its level or word, which is empty for a number."""
    variables, levels = [], []
    for name, term, kind in zip(design.names, design.term_of, column_kinds(design), strict=True):
        variable = design.term_names[term]
        is_split = kind in (LEVEL, WORD) and name.startswith(f"{variable}[")
        variables.append(variable if is_split else name)
        levels.append(name[len(variable) + 1 : -1] if is_split else "")
    return variables, levels


def opposition(design: Design, loadings: np.ndarray, position: int) -> str:
    """Names, on each side, the columns that contribute most, among those near or above average."""
    kinds, (variables, levels) = column_kinds(design), split_names(design)
    order = np.argsort(-np.abs(loadings).round(9), kind="stable")
    marked = order[loadings[order] ** 2 >= 0.75 / np.count_nonzero(loadings)]
    sides = [marked[sign * loadings[marked] > 0][:_MOST_PER_SIDE] for sign in (1, -1)]

    def numbers(side: np.ndarray) -> list[str]:
        return [variables[j] for j in side if not levels[j] and kinds[j] != LEVEL]

    def traits(side: np.ndarray, opposite: np.ndarray) -> str:
        phrases = [
            f"{variables[j]} = {levels[j]}" if levels[j] else variables[j]
            for j in side
            if kinds[j] == LEVEL
        ]
        if numbers(side):
            phrases.append(_("high {names}", names=quote_all(numbers(side))))
        elif numbers(opposite):
            phrases.append(_("low {names}", names=quote_all(numbers(opposite))))
        if words := [levels[j] for j in side if kinds[j] == WORD]:
            phrases.append(_("the words {names}", names=quote_all(words)))
        return in_a_list(phrases)

    if not len(sides[1]) and len(numbers(sides[0])) == len(sides[0]):
        return _(
            "Component {n} rises with {names}.", n=position, names=quote_all(numbers(sides[0]))
        )
    one, other = traits(*sides), traits(*sides[::-1])
    if not other:
        return _(
            "Component {n} sets rows with {one} (positive side) apart from the others.",
            n=position,
            one=one,
        )
    return _(
        "Component {n} opposes rows with {one} (positive side) to rows with {other} (negative"
        " side).",
        n=position,
        one=one,
        other=other,
    )
