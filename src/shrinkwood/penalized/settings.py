"""From the settings that users write to arrays."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.errors import ShrinkwoodError, check_number, suggestion


def given_lams(lam: Any) -> np.ndarray | None:
    """The distinct penalties of a `lam` setting, from the largest."""
    if lam is None:
        return None
    values = list(np.ravel(np.array(lam, dtype=object)))
    if not values:
        raise ShrinkwoodError("lam is an empty grid. Give penalties, or None to have them chosen.")
    for value in values:
        check_number("lam", value)
    return np.array(sorted(set(map(float, values)), reverse=True))


def penalty_factors(penalty_factor: Any, keep: Any, design: Design, whole: Design) -> np.ndarray:
    """One factor per column of `design`, which is `whole` or a fold's version of it."""
    factors = np.ones(len(design.names))
    if penalty_factor is None:
        named = []
    elif isinstance(penalty_factor, Mapping | pd.Series):
        named = list(penalty_factor.items())
    else:
        values = np.ravel(np.array(penalty_factor, dtype=object))
        if len(values) != len(whole.names):
            raise ShrinkwoodError(
                "penalty_factor has {count:,} values for {n_columns:,} columns. Give one per"
                " column, or a dictionary by name.",
                count=len(values),
                n_columns=len(whole.names),
            )
        by_name = dict(zip(whole.names, map(_checked, values), strict=True))
        factors, named = np.array([by_name.get(name, 1.0) for name in design.names]), []
    for name, factor in named:
        factors[_columns("penalty_factor", name, design, whole)] = _checked(factor)
    if keep is not None:
        for name in keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]:
            factors[_columns("keep", name, design, whole)] = 0
    return factors


def _checked(factor: Any) -> float:
    if not (isinstance(factor, Real) and float(factor) >= 0):
        raise ShrinkwoodError(
            "penalty_factor holds {factor!r}. Use numbers of at least 0.", factor=factor
        )
    return float(factor)


def _columns(setting: str, name: Any, design: Design, whole: Design) -> np.ndarray:
    """The columns of a term, or one column by its name or position."""
    if isinstance(name, Integral) and not isinstance(name, bool):
        if not 0 <= int(name) < len(whole.names):
            raise ShrinkwoodError(
                "{setting} holds the position {position}, outside 0 to {last}.",
                setting=setting,
                position=name,
                last=len(whole.names) - 1,
            )
        name = whole.names[int(name)]
    if name not in whole.names:
        name = {_plain(known): known for known in whole.term_names}.get(_plain(name), name)
    if name in design.term_names:
        return np.flatnonzero(design.term_of == design.term_names.index(name))
    if name not in whole.names:
        hint = suggestion(str(name), whole.term_names)
        raise ShrinkwoodError(
            "{setting} names {name!r}, which is not in the model. {hint}",
            setting=setting,
            name=name,
            hint=hint,
        )
    return np.flatnonzero([name == column for column in design.names])


def _plain(term: Any) -> str:
    """A term's name without what its spelling in a formula may change."""
    return str(term).replace("**", "^").replace("`", "").replace(" ", "")
