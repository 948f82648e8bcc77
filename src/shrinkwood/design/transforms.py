"""The values of expressions, and what some of them learn once from the training rows."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol, TypeAlias

import numpy as np

from shrinkwood.design.expressions import Expression
from shrinkwood.design.limits import MAX_DEGREE, MAX_EXPANDED_COLUMNS
from shrinkwood.design.table import Factor, label
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number, suggestion

Lookup: TypeAlias = Callable[[str], np.ndarray | Factor]
State: TypeAlias = dict[str, np.ndarray]
"""The numbers that each learning expression froze, by its name."""

_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(["I", "offset", "C"], np.asarray),
    **{
        name: getattr(np, name)
        for name in ["log1p", "log2", "log10", "exp", "sqrt", "abs", "negative"]
    },
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
}
_TESTS: dict[str, Callable[..., np.ndarray]] = {
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
}


class Distribution(Protocol):
    """The training values of one expression, wherever they are held."""

    n: float

    def average(self, function: Callable[[np.ndarray], np.ndarray]) -> float: ...

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray: ...


class Values:
    """A distribution in memory; `counts` repeats values."""

    def __init__(self, values: np.ndarray, counts: np.ndarray | None) -> None:
        values = np.atleast_1d(values)
        present = ~np.isnan(values)
        self.values = values[present]
        self.counts = np.ones(len(self.values)) if counts is None else counts[present]
        self.n = float(self.counts.sum())

    def average(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(np.sum(function(self.values) * self.counts) / self.n)

    def quantiles(
        self, shares: np.ndarray, low: float = -np.inf, high: float = np.inf
    ) -> np.ndarray:
        """R's default definition, on the repeated values from `low` to `high`; NaN if none."""
        inside = np.flatnonzero((self.values >= low) & (self.values <= high))
        if not len(inside):
            return np.full(len(shares), np.nan)
        order = inside[np.argsort(self.values[inside])]
        last = np.cumsum(self.counts[order] / min(1.0, self.counts.min())) - 1
        first = np.append(0, last[:-1] + 1)
        ranks = np.column_stack([first, last]).ravel()
        return np.interp(shares * last[-1], ranks, np.repeat(self.values[order], 2))


def learns(node: Expression) -> bool:
    if node.operation == "poly":
        return not dict(node.settings).get("raw")
    return node.operation in ("mean", "sd", "scale", "bs")


def _learn(node: Expression, x: Distribution) -> np.ndarray:
    """The numbers that `node` keeps, from the distribution of its argument."""
    if node.operation == "bs":
        return _learn_knots(node, x)
    centre = x.average(lambda values: values)
    if node.operation == "poly":
        return _learn_recurrence(node, x, centre)
    settings = dict(node.settings)
    if settings.get("center", True) is not True:
        centre = float(settings["center"])
    if not isinstance(settings.get("scale", True), bool):
        return np.array([centre, settings["scale"]], np.float64)
    variance = x.average(lambda values: (values - centre) ** 2) * x.n / max(x.n - 1, 1)
    varies = variance > (1e-14 * centre) ** 2
    return np.array([centre, np.sqrt(variance) if varies and settings.get("scale", True) else 1.0])


def width(node: Expression) -> int:
    """How many columns an expression gives."""
    settings = dict(node.settings)
    if node.operation not in ("poly", "bs"):
        return 1
    degree = settings.get("degree", 1 if node.operation == "poly" else 3)
    check_number(f"In {node.name}, degree", degree, 1, MAX_DEGREE)
    if node.operation == "poly":
        return int(degree)
    if "knots" in settings:
        return int(degree + np.size(settings["knots"]))
    check_integer(f"In {node.name}, df", settings.get("df", degree), degree)
    check_number(f"In {node.name}, df", settings.get("df", degree), 1, MAX_EXPANDED_COLUMNS)
    return int(settings.get("df", degree))


def _orthogonal(x: np.ndarray, recurrence: np.ndarray) -> list[np.ndarray]:
    """Forsythe's (1957) three-term recurrence; each row holds a step's shift and norm."""
    basis, previous_norm = [np.zeros_like(x), np.ones_like(x)], 0.0
    for shift, norm in recurrence:
        basis.append(((x - shift) * basis[-1] - previous_norm * basis[-2]) / norm)
        previous_norm = norm
    return basis[1:]


def _learn_recurrence(node: Expression, x: Distribution, centre: float) -> np.ndarray:
    """Row 0 holds the centre and the root of n, which gives R's columns of unit length."""
    steps = np.array([[0.0, 1.0]] * width(node))

    def last(values: np.ndarray) -> np.ndarray:
        return _orthogonal(values - centre, steps[:known])[-1]

    for degree in range(len(steps)):
        known = degree
        steps[degree, 0] = x.average(lambda values: (values - centre) * last(values) ** 2)
        known = degree + 1
        norm = np.sqrt(x.average(lambda values: last(values) ** 2))
        if not norm > (1e-7 * steps[0, 1] if degree else 1e-14 * abs(centre)):
            raise ShrinkwoodError(
                f"{node.name} needs more than {len(steps)} distinct values. Lower the degree."
            )
        steps[degree, 1] = norm
    return np.vstack([[centre, np.sqrt(x.n)], steps])


def _learn_knots(node: Expression, x: Distribution) -> np.ndarray:
    settings, degree = dict(node.settings), dict(node.settings).get("degree", 3)
    n_inner = width(node) - degree
    shares = np.linspace(0, 1, 2 if "knots" in settings else n_inner + 2)
    bounds = settings.get("lower_bound", -np.inf), settings.get("upper_bound", np.inf)
    low, *inner, high = x.quantiles(shares, *bounds)
    if np.isnan(low):
        raise ShrinkwoodError(f"In {node.name}, no row lies between the bounds. Widen them.")
    given: list[Any] = [settings.get("lower_bound", low), settings.get("upper_bound", high)]
    given += np.ravel(settings.get("knots", inner)).tolist()
    low, high, *inner = given
    # As in R, quantiles that fall on a boundary move inside; a knot beyond one widens it.
    low, high = min(given), max(given)
    if low == high:
        raise ShrinkwoodError(f"{node.name} needs a column that varies.")
    inside = [knot for knot in given if low < knot < high]
    first, last = low + (min([*inside, high]) - low) / 8, high - (high - max([*inside, low])) / 8
    inner = sorted(first if k == low else last if k == high else k for k in inner)
    return np.array([low] * (degree + 1) + inner + [high] * (degree + 1), dtype=np.float64)


def _splines(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    from scipy.interpolate import BSpline

    return np.asarray(BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1:], degree)(x))


def evaluate(expression: Expression, lookup: Lookup, state: State) -> np.ndarray:
    """One value per row, or one row of values for `poly` and `bs`. Missing stays missing."""
    with np.errstate(all="ignore"):
        values = _numbers(expression, lookup, state)
    if not np.isfinite(values).all():
        _refuse_undefined(expression, values, lookup)
    return values


def _refuse_undefined(expression: Expression, values: np.ndarray, lookup: Lookup) -> None:
    undefined = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    inputs = {name: lookup(name) for name in expression.columns()}
    for column in inputs.values():
        undefined &= column.codes >= 0 if isinstance(column, Factor) else ~np.isnan(column)
    if undefined.any():
        row = int(undefined.argmax())
        where = " and ".join(
            f"{name} is {column[row]:g}"
            for name, column in inputs.items()
            if not isinstance(column, Factor)
        )
        remedy = "use log1p, or " if any(n.operation == "log" for n in expression.walk()) else ""
        raise ShrinkwoodError(
            f"{expression.name} has no finite value where {where} ({undefined.sum():,} of"
            f" {len(values):,} rows). To go on, {remedy}leave those rows out."
        )


def _numbers(node: Expression, lookup: Lookup, state: State) -> Any:
    operation, settings = node.operation, dict(node.settings)
    if operation in ("column", "constant"):
        value = lookup(node.value) if operation == "column" else node.value
        if isinstance(value, Factor):
            raise ShrinkwoodError(
                f"Column {node.name!r} holds text such as {(value.levels or [''])[0]!r}, so it"
                " cannot be used in arithmetic."
            )
        if isinstance(value, str):
            raise ShrinkwoodError(f"The text {node.name} can only be compared with == or !=.")
        return value
    if operation in ("==", "!=") and any(
        a.operation == "constant" and isinstance(a.value, str) for a in node.arguments
    ):
        return _compare_level(node, lookup)
    operands = [_numbers(argument, lookup, state) for argument in node.arguments]
    x = operands[0]
    if operation in _TESTS:
        missing = reduce(np.logical_or, map(np.isnan, operands))
        return np.where(missing, np.nan, reduce(_TESTS[operation], operands))
    if operation in _ARITHMETIC:
        return _ARITHMETIC[operation](*operands)
    if operation == "log":
        check_number(f"In {node.name}, base", settings.get("base"), strict=True, optional=True)
        return np.log(x) / np.log(settings["base"]) if settings else np.log(x)
    if operation == "poly" and not learns(node):
        return np.power(x[:, None], np.arange(1.0, width(node) + 1))
    if node.name not in state:
        raise ShrinkwoodError(f"{node.name} cannot stand inside C(): make it a column first.")
    learned = state[node.name]
    if operation == "poly":
        return np.column_stack(_orthogonal(x - learned[0, 0], learned[1:])[1:]) / learned[0, 1]
    if operation == "bs":
        return _splines(x, learned, settings.get("degree", 3))
    if operation == "scale":
        return (x - learned[0]) / learned[1]
    return np.full(np.shape(x), learned[0 if operation == "mean" else 1])


def _compare_level(node: Expression, lookup: Lookup) -> np.ndarray:
    column, text = sorted(node.arguments, key=lambda argument: argument.operation == "constant")
    factor = lookup(column.value) if column.operation == "column" else None
    if not isinstance(factor, Factor):
        raise ShrinkwoodError(f"In {node.name}, only a column of text can be compared with text.")
    equal = np.array([*(level == label(text.value) for level in factor.levels), np.nan])
    return (equal if node.operation == "==" else 1 - equal)[factor.codes]


def check_compared_levels(expression: Expression, lookup: Lookup) -> None:
    """At fit time, a comparison with a level that no row has is a typo."""
    for node in expression.walk():
        texts = [a.value for a in node.arguments if a.operation == "constant"]
        if node.operation in ("==", "!=") and texts and isinstance(texts[0], str):
            for name in node.columns():
                factor = lookup(name)
                if isinstance(factor, Factor) and label(texts[0]) not in factor.levels:
                    hint = suggestion(texts[0], factor.levels)
                    raise ShrinkwoodError(f"Column {name!r} has no value {texts[0]!r}. {hint}")


def learn_state(
    expressions: list[Expression], values_of: Callable[[Expression, State], Distribution]
) -> State:
    """Freeze every learning node of `expressions`, innermost first."""
    state: State = {}
    for node in (node for expression in expressions for node in expression.walk()):
        if learns(node) and node.name not in state:
            x = values_of(node.arguments[0], state)
            if not x.n:
                raise ShrinkwoodError(f"{node.name} has no value to learn from.")
            state[node.name] = _learn(node, x)
    return state
