"""An additive model's shapes as users see them: their names, points and bands."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.additive.inputs import written_pairs
from shrinkwood.additive.results import FittedTerms
from shrinkwood.additive.shapes import ColumnsShape, CurveShape, PairShape, Shape
from shrinkwood.design.design import Design
from shrinkwood.design.wording import spelling
from shrinkwood.errors import ShrinkwoodError, suggestion


class ShapeTables:
    def __init__(self, design: Design, parts: FittedTerms) -> None:
        self.design, self.shapes = design, parts.shapes
        self.pairs = written_pairs(design) | dict(enumerate(parts.found, len(design.term_names)))

    def variable(self, position: int) -> str:
        """The x of s(x)."""
        name, formula = self.design.term_names[position], self.design.formula
        return formula.expressions[name].arguments[0].name if name in formula.smooths else name

    def _spellings(self, position: int) -> list[str]:
        """The name that is shown, then the others that it answers to."""
        design = self.design
        if position not in self.pairs:
            name, variable = design.term_names[position], self.variable(position)
            return [name, variable, *[f"s({variable})"] * (name in design.formula.smooths)]
        first, second = sorted(map(self.variable, self.pairs[position]), key=self._is_factor)
        is_by = position < len(design.term_names) and (
            design.formula.terms[position][1] not in design.formula.smooths
        )
        by = "by=" * (is_by or self._is_factor(second))
        smooth = [] if self._is_factor(first) else [f"s({first}, {by}{second})"]
        return [*smooth, f"{first}:{second}", f"{second}:{first}", f"s({second}, {first})"]

    def _is_factor(self, variable: str) -> bool:
        return variable in self.design.schema.levels

    @cached_property
    def names(self) -> list[str]:
        return [self._spellings(position)[0] for position in range(len(self.shapes))]

    def _position(self, term: str) -> int:
        positions = range(len(self.shapes))
        exact = [k for k in positions if spelling(self.names[k]) == spelling(term)]
        others = (k for k in positions if spelling(term) in map(spelling, self._spellings(k)))
        for position in exact or others:
            return position
        raise ShrinkwoodError(
            "The model has no term {term!r}. {hint}", term=term, hint=suggestion(term, self.names)
        )

    def of(self, term: str, level: float) -> list[pd.DataFrame]:
        """A table for each equation."""
        position = self._position(term)
        if (shape := self.shapes[position]) is None:
            raise ShrinkwoodError(
                "{term!r} never varied in the training rows, so it has no shape.", term=term
            )
        rows, index = self._points(position, shape)
        effects = shape.at_cells() if isinstance(shape, PairShape) else shape.effects
        shares = {} if isinstance(shape, ColumnsShape) else {"share": shape.shares[rows]}
        margins = special.ndtri((1 + level) / 2) * shape.errors[rows]
        return [
            pd.DataFrame(
                {"effect": effect, "low": effect - margin, "high": effect + margin} | shares, index
            )
            for effect, margin in zip(effects[rows].T, margins.T, strict=True)
        ]

    def _points(self, position: int, shape: Shape) -> tuple[Any, pd.Index]:
        """The rows of a shape that users see, and their labels."""
        design = self.design
        if isinstance(shape, PairShape):
            first, second = shape.margins
            rows = np.arange(*first.bulk)[:, None] * len(second.basis) + np.arange(*second.bulk)
            axes = [
                self._axis(k, None if margin.nodes is None else margin.nodes[slice(*margin.bulk)])
                for k, margin in zip(self.pairs[position], shape.margins, strict=True)
            ]
            if first.nodes is None and second.nodes is not None:  # the curve comes first
                rows, axes = rows.T, axes[::-1]
            return rows.ravel(), pd.MultiIndex.from_product(axes)
        if isinstance(shape, ColumnsShape):
            labels = [design.names[design.layout.starts[position] + j] for j in shape.kept]
            return slice(None), pd.Index(labels, name=design.term_names[position])
        if isinstance(shape, CurveShape):
            return slice(*shape.bulk), self._axis(position, shape.nodes[slice(*shape.bulk)])
        return slice(-1), self._axis(position, None)

    def _axis(self, position: int, nodes: np.ndarray | None) -> pd.Index:
        name, schema = self.variable(position), self.design.schema
        index = pd.Index(schema.levels[name] if nodes is None else nodes, name=name)
        return pd.to_datetime(index, unit="D") if name in schema.dates else index
