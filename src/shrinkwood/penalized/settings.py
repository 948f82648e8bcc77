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


def penalty_factors(
    penalty_factor: Any, keep: Any, design: Design, full_design: Design
) -> np.ndarray:
    """One factor per column of `design`, which is `full_design` or a fold's version of it."""
    factors = np.ones(len(design.names))
    if penalty_factor is None:
        named = []
    elif isinstance(penalty_factor, Mapping | pd.Series):
        named = list(penalty_factor.items())
    else:
        values = np.ravel(np.array(penalty_factor, dtype=object))
        if len(values) != len(full_design.names):
            raise ShrinkwoodError(
                "penalty_factor has {count:,} values for {n_columns:,} columns. Give one per"
                " column, or a dictionary by name.",
                count=len(values),
                n_columns=len(full_design.names),
            )
        by_name = dict(zip(full_design.names, map(_checked, values), strict=True))
        factors, named = np.array([by_name.get(name, 1.0) for name in design.names]), []
    for name, factor in named:
        factors[_columns("penalty_factor", name, design, full_design)] = _checked(factor)
    if keep is not None:
        for name in keep if isinstance(keep, Iterable) and not isinstance(keep, str) else [keep]:
            factors[_columns("keep", name, design, full_design)] = 0
    return factors


def _checked(factor: Any) -> float:
    if not (isinstance(factor, Real) and float(factor) >= 0):
        raise ShrinkwoodError(
            "penalty_factor holds {factor!r}. Use numbers of at least 0.", factor=factor
        )
    return float(factor)


def _columns(setting: str, name: Any, design: Design, full_design: Design) -> np.ndarray:
    """The columns of a term, or one column by its name or position."""
    if isinstance(name, Integral) and not isinstance(name, bool):
        if not 0 <= int(name) < len(full_design.names):
            raise ShrinkwoodError(
                "{setting} holds the position {position}, outside 0 to {last}.",
                setting=setting,
                position=name,
                last=len(full_design.names) - 1,
            )
        name = full_design.names[int(name)]
    if name not in full_design.names:
        name = {_plain(term): term for term in full_design.term_names}.get(_plain(name), name)
    if name in design.term_names:
        return np.flatnonzero(design.term_of == design.term_names.index(name))
    if name not in full_design.names:
        hint = suggestion(str(name), full_design.term_names)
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
