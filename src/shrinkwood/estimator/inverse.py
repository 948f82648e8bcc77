"""From a transformed response, such as `log(price)`, back to its column."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import STEPS, Expression
from shrinkwood.design.formula.transforms import evaluate

Undo = Callable[[np.ndarray], np.ndarray]


class Step(NamedTuple):
    """Undoes one operation. With `has_pole`, it runs off to infinity at a finite value."""

    undo: Undo
    is_linear: bool = False
    has_pole: bool = False


class Inverse(NamedTuple):
    """Monotone everywhere: a value that the transform cannot give goes to the nearest limit."""

    column: str
    steps: list[Step]

    @property
    def is_linear(self) -> bool:
        return all(step.is_linear for step in self.steps)

    @property
    def has_pole(self) -> bool:
        return any(step.has_pole for step in self.steps)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            for step in self.steps:
                values = step.undo(values)
        return values


def inverse_of(design: Design, seen: np.ndarray | None = None) -> Inverse | None:
    """None if the response does not determine its column.

    `seen` holds the least and the greatest response, which tell on which side of a pole it lies.
    """
    node = design.formula.response
    if node is None:
        return Inverse(design.response_name, [])
    steps: list[Step] = []
    while node.operation != "column":
        operand = None if seen is None else Inverse("", steps)(seen)
        peeled = _peel(node, design, operand)
        if peeled is None:
            return None
        node, step = peeled
        steps.append(step)
    return Inverse(node.value, steps)


def _varies(node: Expression) -> bool:
    if node.operation in ("mean", "sd"):
        return False
    return node.operation == "column" or any(map(_varies, node.arguments))


def _affine(slope: float, intercept: float) -> Step | None:
    """Undoes slope · x + intercept."""
    return Step(lambda z: (z - intercept) / slope, is_linear=True) if slope else None


def _exponential(base: float) -> Step:
    return Step(lambda z: np.exp(z * np.log(base)))


def _logarithm(base: float) -> Step | None:
    if base <= 0 or base == 1:
        return None
    return Step(lambda z: np.log(np.maximum(z, 0)) / np.log(base), has_pole=True)


def _root(power: float, factor: float, seen: np.ndarray | None) -> Step | None:
    """Undoes factor · x ** power. An even power has lost the sign."""
    if power % 2 == 0 or not factor:
        return None
    if power > 0 and power % 2 == 1:
        return Step(lambda z: np.sign(z / factor) * np.abs(z / factor) ** (1 / power), power == 1)
    sign = 1.0
    if power < 0 and seen is not None:
        if seen.min() < 0 < seen.max():
            return None
        sign = float(np.sign(seen.sum() / factor))
    return Step(
        lambda z: sign * np.abs(np.maximum(sign * z / factor, 0)) ** (1 / power), has_pole=power < 0
    )


def _peel(
    node: Expression, design: Design, seen: np.ndarray | None
) -> tuple[Expression, Step] | None:
    """The operand that holds the column, and how to get it from the value of `node`."""

    def value(of: Expression) -> float:
        return float(np.ravel(evaluate(of, lambda _: np.zeros(1), design.response_state))[0])

    if odds_of := _odds_operand(node):
        return odds_of, Step(lambda z: special.expit(np.log(np.maximum(z, 0))))
    varying = [argument for argument in node.arguments if _varies(argument)]
    if len(varying) != 1 or not _varies(node) or node.operation in (*STEPS, "ifelse"):
        return None
    (operand,), is_first = varying, varying[0] is node.arguments[0]
    other = value(node.arguments[is_first]) if len(node.arguments) == 2 else np.nan
    step: Step | None
    match node.operation:
        case "I" | "negative":
            step = _affine(1 if node.operation == "I" else -1, 0)
        case "+":
            step = _affine(1, other)
        case "-":
            step = _affine(1, -other) if is_first else _affine(-1, other)
        case "*":
            step = _affine(other, 0)
        case "/":
            step = _affine(1 / other, 0) if is_first else _root(-1, other, seen)
        case "**":
            step = _root(other, 1, seen) if is_first else _logarithm(other)
        case "scale":
            centre, spread = design.response_state[node.name]
            step = _affine(1 / spread, -centre / spread)
        case "log":
            step = _exponential(dict(node.settings).get("base", math.e))
        case "log2" | "log10":
            step = _exponential(float(node.operation[3:]))
        case "log1p":
            step = Step(np.expm1)
        case "sqrt":
            step = _root(0.5, 1, seen)
        case "exp":
            step = _logarithm(math.e)
        case _:
            step = None
    return None if step is None else (operand, step)


def _odds_operand(node: Expression) -> Expression | None:
    """The p of p / (1 - p)."""
    match node:
        case Expression("/", _, (p, Expression("-", _, (Expression("constant", _, _, 1), q)))):
            return p if p == q else None
    return None
