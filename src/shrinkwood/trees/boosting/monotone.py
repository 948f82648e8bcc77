"""The setting `monotone`, as a direction for each of a design's features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import without_factor
from shrinkwood.design.frames.table import label
from shrinkwood.design.wording import spelling
from shrinkwood.errors import ShrinkwoodError, check_choice, listed, suggestion


def directions_of(monotone: Any, design: Design) -> np.ndarray:
    """1 where the score must not fall as a feature rises, -1 where it must not rise, else 0."""
    features = design.feature_list()
    directions = np.zeros(len(features), np.int64)
    if monotone is not None and not isinstance(monotone, Mapping):
        raise ShrinkwoodError("monotone is a dictionary, such as dict(age=1, price=-1).")
    for key, direction in (monotone or {}).items():
        check_choice("monotone", direction, (1, -1, 0))
        position = _position(label(key), design)
        name = features[position].variable
        if (
            direction
            and len(features[position].levels or ()) > 2
            and name not in design.schema.ordered
        ):
            raise ShrinkwoodError(
                "monotone names {name!r}, whose levels have no order. Write ordered({name},"
                " levels=c(...)) in the formula, or make it an ordered categorical.",
                name=name,
            )
        directions[position] = direction
    return directions


def _position(name: str, design: Design) -> int:
    """Of the feature of that name, which must be the only one to read its columns."""
    features, formula = design.feature_list(), design.formula
    names = [feature.name for feature in features]

    def spellings(feature: str) -> set[str]:
        expression = formula.expressions.get(feature)
        return {spelling(feature), spelling(without_factor(expression).name if expression else "")}

    found = [k for k, feature in enumerate(names) if spelling(name) in spellings(feature)]
    if not found:
        raise ShrinkwoodError(
            "{setting} names {name!r}, which is not in the model. {hint}",
            setting="monotone",
            name=name,
            hint=suggestion(name, names),
        )
    sources = set(formula.sources_of(features[found[0]].variable))
    readers = [f.name for f in features if sources.intersection(formula.sources_of(f.variable))]
    if len(readers) > 1:
        raise ShrinkwoodError(
            "monotone cannot hold for {name!r} while {readers} move together. Keep one of them.",
            name=name,
            readers=listed(readers),
        )
    return found[0]
