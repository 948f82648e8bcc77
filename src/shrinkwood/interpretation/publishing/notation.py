"""The variables of a design in R's notation, with all that they learned written out as numbers."""

import json
import keyword
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import (
    BASES,
    LAGS,
    Expression,
    column,
    without_factor,
)
from shrinkwood.design.formula.transforms import evaluate, learns, width

_INFIX = ("+", "-", "*", "/", "**", "<", "<=", ">", ">=", "==", "!=", "&", "|")
_NAME = re.compile(r"[^\W\d_][\w.]*")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d*[1-9])?")
_ROUNDING = 1e-13
_TRUTH_VALUES = {"True": "TRUE", "False": "FALSE"}


class Expansion(NamedTuple):
    """A variable's columns are `functions` times `matrix` (functions, columns); "" stands for 1."""

    functions: list[str]
    matrix: np.ndarray


def numeral(value: float, digits: int = 15) -> str:
    return f"{value + 0.0:.{digits}g}".replace("inf", "Inf")


def shifted(x: str, origin: float) -> str:
    return f"({x} {'-' if origin > 0 else '+'} {numeral(abs(origin))})" if origin else x


def expansion(design: Design, variable: str, *, is_reduced: bool) -> Expansion:
    """Of one variable of a term. A factor that `is_reduced` has no column for its first level."""
    if variable in design.schema.levels:
        tests = level_tests(design, variable)[is_reduced:]
        return Expansion(tests, np.eye(len(tests)))
    node = design.formula.expressions.get(variable) or column(variable)
    if node.operation in BASES:
        return _in_powers(design, node)
    return Expansion([spelled(design, node)], np.eye(1))


def level_tests(design: Design, variable: str) -> list[str]:
    """For each level of a factor, what is true of its rows."""
    factor, levels = design.schema.factors[variable], design.schema.levels[variable]
    source = without_factor(factor)
    if source.operation == "cut":
        intervals = _intervals(design, source)
        tests = [intervals[level] for level in levels]
    else:
        may_be_number = factor.operation == "C" and not source.gives_labels
        x = spelled(design, source) if factor.operation == "C" else _name(variable)
        tests = [f"({x} == {_level(level, may_be_number)})" for level in levels]
    if variable not in design.indicators or design.fills is None:
        return tests
    filled, gap = design.fills.levels[variable], gap_test(design, variable)
    return [f"ifelse({gap}, {int(k == filled)}, {test})" for k, test in enumerate(tests)]


def gap_test(design: Design, variable: str) -> str:
    """What is true of the rows where a column or a factor is missing."""
    source = without_factor(design.schema.factors.get(variable) or column(variable))
    if source.operation == "cut":  # which has no value beyond its breaks
        inside = " + ".join(_intervals(design, source).values())
        return f"ifelse(is.na({inside}), 1, ({inside}) == 0)"
    is_column = source.operation == "column"
    return f"is.na({_name(source.name) if is_column else spelled(design, source)})"


def spelled(design: Design, node: Expression) -> str:
    """An expression of one column, which can be multiplied without further parentheses."""
    operation, settings = node.operation, dict(node.settings)
    if operation == "column" or operation in LAGS:
        return _column(design, node.name)
    if operation in ("constant", "date"):
        return _literal(node.value)
    operands = [spelled(design, argument) for argument in node.arguments]
    x = operands[0]
    if operation in ("I", "offset"):
        return x
    if operation in _INFIX:
        return "(" + f" {operation} ".replace(" ** ", "^").join(operands) + ")"
    if operation in ("negative", "!"):
        return f"(-{x})" if operation == "negative" else f"({x} == 0)"
    if operation == "%in%":
        return "(" + " | ".join(f"({x} == {_literal(v)})" for v in settings["values"]) + ")"
    if operation in ("scale", "mean", "sd"):
        centre, spread = design.state[node.name]
        if operation == "scale":
            return f"({shifted(x, centre)} / {numeral(spread)})"
        return _literal(centre if operation == "mean" else spread)
    return f"{operation}({', '.join([*operands, *map(_literal, settings.values())])})"


def _name(name: str) -> str:
    is_plain = _NAME.fullmatch(name) and not keyword.iskeyword(name)
    return name if is_plain else f"`{name}`"


def _column(design: Design, name: str) -> str:
    """With the value that fills its gaps, if it had any."""
    text, schema = _name(name), design.schema
    if name not in design.indicators or design.fills is None:
        return text
    if name in schema.levels:
        fill = _literal(schema.levels[name][design.fills.levels[name]])
    else:
        fill = _literal(design.fills.numbers[schema.numbers.index(name)])
    return f"ifelse(is.na({text}), {fill}, {text})"


def _literal(value: Any) -> str:
    if isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    return f"({numeral(value)})" if value < 0 else numeral(value)


def _level(level: str, may_be_number: bool) -> str:
    if may_be_number and (_NUMBER.fullmatch(level) or level in _TRUTH_VALUES):
        return _TRUTH_VALUES.get(level, level)
    return _literal(level)


def _at(design: Design, node: Expression, x: np.ndarray) -> Any:
    """The value of a function of one argument, where that argument is `x`."""
    return evaluate(node._replace(arguments=(column("x"),)), lambda _name: x, design.state)


def _intervals(design: Design, node: Expression) -> dict[str, str]:
    """By label, the inequalities of a `cut`."""
    settings, x = dict(node.settings), spelled(design, node.arguments[0])
    breaks, is_right = np.sort(settings["breaks"]), settings.get("right", True)
    labels, tests = _at(design, node, breaks[:0]).cat.categories, {}
    for k, name in enumerate(labels):
        is_closed = settings.get("include.lowest") and k == (0 if is_right else len(labels) - 1)
        signs = (">=", "<=") if is_closed else (">", "<=") if is_right else (">=", "<")
        ends = zip(signs, breaks[k : k + 2], strict=True)
        sides = [
            f"({x} {sign} {str(float(end)).removesuffix('.0')})"
            for sign, end in ends
            if np.isfinite(end)
        ]
        tests[name] = " * ".join(sides)
    return tests


def _power(base: str, exponent: int) -> str:
    return "" if exponent == 0 else base if exponent == 1 else f"{base}^{exponent}"


def _in_powers(design: Design, node: Expression) -> Expansion:
    """A polynomial in plain powers, and a spline in truncated ones, which a reader can compute.

    Both bases span the same functions, so least squares on a few points of each piece is exact.
    """
    x = spelled(design, node.arguments[0])
    if not learns(node):
        return Expansion([_power(x, k + 1) for k in range(width(node))], np.eye(width(node)))
    state, knots = design.state[node.name], Counter[float]()
    if node.operation == "poly":
        degree = order = width(node)
        centre, spread = state[0, 0], state[1, 1]
        origin = round(centre, -int(np.floor(np.log10(spread))))  # any origin near it will do
        edges = np.array([centre - 2 * spread, centre + 2 * spread])
    else:
        degree = order = dict(node.settings).get("degree", 3)
        origin, edges = state[0], np.unique(state)
        knots.update(state[degree + 1 : -degree - 1])
        if node.operation == "ns":  # which is straight beyond its end knots
            order, margin = 1, np.ptp(edges) / 4
            knots.update(edges[[0, -1]])
            edges = np.r_[edges[0] - margin, edges, edges[-1] + margin]
    grid = np.linspace(edges[:-1], edges[1:], 2 * degree + 4)[1:-1].ravel()
    functions = {_power(shifted(x, origin), k): (grid - origin) ** k for k in range(order + 1)}
    for knot, multiplicity in sorted(knots.items()):
        for k in range(max(degree + 1 - multiplicity, 0), degree + 1):
            beyond = f"pmax({shifted(x, knot)[1:-1] if knot else x}, 0)"
            name = _power(beyond, k) or f"({x} >= {numeral(knot)})"
            functions[name] = (grid >= knot) * (grid - knot) ** k
    values = np.column_stack(list(functions.values()))
    norms = np.linalg.norm(values, axis=0)
    matrix = np.linalg.lstsq(values / norms, _at(design, node, grid), rcond=None)[0]
    matrix[np.abs(matrix) < _ROUNDING * np.abs(matrix).max(axis=0)] = 0
    return Expansion(list(functions), matrix / norms[:, None])
