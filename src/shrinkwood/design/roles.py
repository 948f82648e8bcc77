"""The columns that are neither response nor predictor: weights, groups and their like."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Table, as_factor, as_frame, crossed_names, kind_of, label
from shrinkwood.design.frames.vectors import Vector, as_floats, as_vector
from shrinkwood.design.response.kinds import baseline_index, baseline_of, class_order, code_classes
from shrinkwood.design.structure.calendars import calendar_of, period_number
from shrinkwood.design.structure.time_columns import calendar_days
from shrinkwood.design.survey import Survey, design_columns, survey_within
from shrinkwood.errors import ShrinkwoodError


@dataclass(frozen=True, eq=False, kw_only=True)
class Roles:
    """As a user names them, each is a column's name or its values; None where there is none.

    In a `Sample`, each is an array whose first axis is the rows: positive `weights`; integer codes
    for `groups` and `cluster`; numbers for the others. A treatment's arms are numbered from
    0, which is the baseline. `cluster` may list several columns, and is then a matrix. `panel`
    names a unit and a time, which serve to read lags. Under fixed effects, a `Sample` holds the
    unit's codes, to cluster on. `survey` is a `Survey`: a `Sample` keeps its design apart, and
    holds its weights, and its primary units as both `groups` and `cluster`.
    """

    weights: Any = None
    groups: Any = None
    cluster: Any = None
    time: Any = None
    treatment: Any = None
    instrument: Any = None
    panel: Any = None
    survey: Any = None

    def given(self) -> dict[str, Any]:
        return {role: value for role, value in vars(self).items() if value is not None}

    def columns(self, table: Table | None = None) -> list[str]:
        """The columns that are named, which a formula's dot leaves out.

        Without the `table`, which tells whether "a:b" is a column or crosses two, all three are.
        """
        names = [name for value in self.given().values() for name in columns_named(value)]
        if table is None:
            return [*dict.fromkeys(part for name in names for part in [name, *crossed_names(name)])]
        return [part for name in names for part in table.sources_of(name)]

    def name_of(self, role: str) -> str:
        """What messages call a role: its column, if it has one."""
        return " and ".join(columns_named(getattr(self, role))) or role

    def only(self, *roles: str) -> "Roles":
        return Roles(**{role: value for role, value in self.given().items() if role in roles})

    def within(self, data: Any) -> "Roles":
        """Those that name columns of this table."""
        frame = as_frame(data)
        in_table = set() if frame is None else set(map(label, frame.columns))
        named = {role: set(columns_named(value)) for role, value in self.given().items()}
        crossed = (name for names in named.values() for name in names)
        in_table |= {name for name in crossed if in_table.issuperset(crossed_names(name))}
        roles = self.only(*(role for role, names in named.items() if names and names <= in_table))
        if self.survey is None or frame is None:
            return roles
        return replace(roles, survey=survey_within(self.survey, in_table))

    def overridden(self, **roles: Any) -> "Roles":
        """With those of `roles` that are not None in the place of the present ones."""
        return replace(self, **Roles(**roles).given()) if roles else self

    def merged(self, *others: "Roles") -> "Roles":
        """The roles of models that share their rows, which must not disagree."""
        shared = self.given()
        for other in others:
            for role, value in other.given().items():
                if not is_same_role(shared.setdefault(role, value), value):
                    raise ShrinkwoodError(
                        "The models name different {role}: {found!r:.40} and {value!r:.40}. As"
                        " they share their rows, give only one.",
                        role=role,
                        found=shared[role],
                        value=value,
                    )
        return Roles(**shared)

    def take(self, rows: np.ndarray | slice) -> "Roles":
        given = self.given()
        return Roles(**{role: values[rows] for role, values in given.items()}) if given else self


ROLES = tuple(vars(Roles()))
NO_ROLES = Roles()
_MOST_NAMES = 4


def columns_named(value: Any) -> list[str]:
    """The columns that a role's setting names; none if it holds the values themselves."""
    if isinstance(value, Survey):
        return design_columns(value)
    names = value if isinstance(value, list | tuple) else [value]
    # A list of each row's label is longer, or repeats one.
    if len(names) <= _MOST_NAMES and all(isinstance(name, str) for name in names):
        return [*map(label, names)] if len(set(names)) == len(names) else []
    return []


def is_same_role(first: Any, second: Any) -> bool:
    return first is second or np.array_equal(first, second)


def role_vectors(role: str, value: Any, table: Table | None, n: int) -> dict[str, Vector]:
    """By the name that messages give it: one vector, or one for each way of clustering."""
    names = columns_named(value)
    if role == "cluster" and names and table is not None and (len(names) != n or names[0] in table):
        return {name: role_vector(role, name, table, n) for name in names}
    return {value if isinstance(value, str) else role: role_vector(role, value, table, n)}


def role_vector(role: str, value: Any, table: Table | None, n: int) -> Vector:
    if isinstance(value, str):
        if table is None:
            raise ShrinkwoodError(
                "{role}={value!r} names a column, so the data must be a table.",
                role=role,
                value=value,
            )
        value = table.series(label(value))
    return as_vector(value, role, n)


def coded_weights(values: Vector, name: str) -> np.ndarray:
    weights = as_floats(values, name)
    if not (weights >= 0).all():
        bad = weights[~(weights >= 0)][0]
        raise ShrinkwoodError(
            "Weights cannot be negative or missing, but {name!r} holds {bad:g}.", name=name, bad=bad
        )
    return weights


def coded_role(role: str, values: Vector, name: str) -> np.ndarray:
    """Complete values as a `Sample` holds them; anything that only labels rows becomes codes."""
    if role == "time" and getattr(values.dtype, "ordered", False):
        return as_factor(values).codes
    if role == "time" and isinstance(values.dtype, pd.CategoricalDtype):
        values = pd.Series(np.asarray(values))  # folders such as year=2024 give categories
    if role == "time" and isinstance(values, pd.Series) and kind_of(values, name) == "factor":
        codes, labels = pd.factorize(values)
        if (days := calendar_days(labels)) is not None:
            return days[codes]
        if calendar := calendar_of(labels := [*map(label, labels)], name):
            return np.array([period_number(text, calendar, name) for text in labels], float)[codes]
    if role in ("time", "instrument"):
        return as_floats(values, name)
    return pd.factorize(values)[0]


def coded_treatment(values: Vector, name: str) -> tuple[np.ndarray, list[str] | None]:
    """A dose, or arms numbered from 0, the baseline, with their labels."""
    is_factor = isinstance(values, pd.Series) and kind_of(values, name) == "factor"
    if not is_factor and len(pd.unique(values)) != 2:
        return as_floats(values, name), None
    if len(pd.unique(values)) == 1:
        raise ShrinkwoodError("A treatment compares arms, but {name!r} has only one.", name=name)
    codes, labels = code_classes(values, name)
    order = class_order(len(labels), baseline_index(labels, baseline_of(values)))
    return np.argsort(order)[codes].astype(np.float64), [label(labels[k]) for k in order]
