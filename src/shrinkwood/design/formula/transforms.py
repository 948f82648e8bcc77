"""The values of expressions, and what some of them learn once from the training rows."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from shrinkwood.design.formula.cut import cut
from shrinkwood.design.formula.expressions import BASES, CALENDAR, LAGS, Expression, day_number
from shrinkwood.design.formula.settings import setting_in
from shrinkwood.design.formula.splines import b_splines, natural_splines
from shrinkwood.design.frames.table import Factor, as_factor, label
from shrinkwood.design.limits import MAX_DEGREE, MAX_EXPANDED_COLUMNS
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.language import _

Lookup: TypeAlias = Callable[[str], np.ndarray | Factor]
State: TypeAlias = dict[str, np.ndarray]
"""The numbers that each learning expression froze, by its name."""

_ARITHMETIC: dict[str, Callable[..., np.ndarray]] = {
    **dict.fromkeys(["I", "offset", "C", "s"], np.asarray),
    **{
        name: getattr(np, name)
        for name in ["log1p", "log2", "log10", "exp", "sqrt", "abs", "negative"]
    },
    "asinh": np.arcsinh,
    "!": lambda x: np.where(np.isnan(x), np.nan, x == 0),
    "pmin": lambda *operands: reduce(np.minimum, operands),
    "pmax": lambda *operands: reduce(np.maximum, operands),
    "ifelse": lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test, yes, no)),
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

    @property
    def n(self) -> float: ...

    def average(self, function: Callable[[np.ndarray], np.ndarray]) -> float: ...

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray: ...


class EmpiricalDistribution:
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
    return node.operation in ("mean", "sd", "scale", "bs", "ns")


def _learn(node: Expression, x: Distribution) -> np.ndarray:
    """The numbers that `node` keeps, from the distribution of its argument."""
    if node.operation in ("bs", "ns"):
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
    if node.operation == "period":
        return len(node.value) + 1
    if node.operation not in BASES:
        return 1
    degree = settings.get("degree", 3 if node.operation == "bs" else 1)
    check_number(setting_in(node.name, "degree"), degree, 1, MAX_DEGREE)
    if node.operation == "poly":
        return int(degree)
    if "knots" in settings:
        return int(degree + np.size(settings["knots"]))
    check_integer(setting_in(node.name, "df"), settings.get("df", degree), degree)
    check_number(setting_in(node.name, "df"), settings.get("df", degree), 1, MAX_EXPANDED_COLUMNS)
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

    def last_polynomial(values: np.ndarray) -> np.ndarray:
        return _orthogonal(values - centre, steps[:n_learned])[-1]

    for degree in range(len(steps)):
        n_learned = degree
        steps[degree, 0] = x.average(
            lambda values: (values - centre) * last_polynomial(values) ** 2
        )
        n_learned = degree + 1
        norm = np.sqrt(x.average(lambda values: last_polynomial(values) ** 2))
        if not norm > (1e-7 * steps[0, 1] if degree else 1e-14 * abs(centre)):
            raise ShrinkwoodError(
                "{name} needs more than {count} distinct values. Lower the degree.",
                name=node.name,
                count=len(steps),
            )
        steps[degree, 1] = norm
    return np.vstack([[centre, np.sqrt(x.n)], steps])


def _learn_knots(node: Expression, x: Distribution) -> np.ndarray:
    settings, degree = dict(node.settings), dict(node.settings).get("degree", 3)
    n_inner = width(node) - (1 if node.operation == "ns" else degree)
    shares = np.linspace(0, 1, 2 if "knots" in settings else n_inner + 2)
    bounds = settings.get("lower_bound", -np.inf), settings.get("upper_bound", np.inf)
    low, *inner, high = x.quantiles(shares, *bounds)
    if np.isnan(low):
        raise ShrinkwoodError(
            "In {name}, no row lies between the bounds. Widen them.", name=node.name
        )
    given: list[Any] = [settings.get("lower_bound", low), settings.get("upper_bound", high)]
    given += np.ravel(settings.get("knots", inner)).tolist()
    low, high, *inner = given
    # As in R, quantiles that fall on a boundary move inside; a knot beyond one widens it.
    low, high = min(given), max(given)
    if low == high:
        raise ShrinkwoodError("{name} needs a column that varies.", name=node.name)
    inside = [knot for knot in given if low < knot < high]
    first, last = low + (min([*inside, high]) - low) / 8, high - (high - max([*inside, low])) / 8
    inner = sorted(first if k == low else last if k == high else k for k in inner)
    return np.array([low] * (degree + 1) + inner + [high] * (degree + 1), dtype=np.float64)


def evaluate(expression: Expression, lookup: Lookup, state: State) -> Any:
    """One value per row, a row of them for a basis, or a categorical. Missing stays missing."""
    source = expression.arguments[0] if expression.operation == "C" else expression
    if source.gives_labels or (source.operation in LAGS and _is_factor(source, lookup)):
        return _labels(source, lookup, state)
    values = computed(expression, lookup, state)
    if not np.isfinite(values).all():
        _refuse_undefined(expression, values, lookup)
    return values


def computed(expression: Expression, lookup: Lookup, state: State) -> Any:
    """Its numbers, which are not finite where it is not defined."""
    with np.errstate(all="ignore"):
        return _numbers(expression, lookup, state)


def _refuse_undefined(expression: Expression, values: np.ndarray, lookup: Lookup) -> None:
    undefined = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
    inputs = {name: lookup(name) for name in expression.inputs()}
    for column in inputs.values():
        undefined &= column.codes >= 0 if isinstance(column, Factor) else ~np.isnan(column)
    if undefined.any():
        row = int(undefined.argmax())
        where = _(" and ").join(
            _("{name} is {value:g}", name=name, value=column[row])
            for name, column in inputs.items()
            if not isinstance(column, Factor)
        )
        remedy = (
            _("To go on, use log1p, or leave those rows out.")
            if any(n.operation == "log" for n in expression.walk())
            else _("To go on, leave those rows out.")
        )
        raise ShrinkwoodError(
            "{name} has no finite value where {where} ({count:,} of {total:,} rows). {remedy}",
            name=expression.name,
            where=where,
            count=undefined.sum(),
            total=len(values),
            remedy=remedy,
        )


def _is_factor(node: Expression, lookup: Lookup) -> bool:
    return node.operation in ("column", *LAGS) and isinstance(lookup(node.name), Factor)


def _labels(node: Expression, lookup: Lookup, state: State) -> Any:
    """A categorical, or one label for all rows."""
    if node.is_text:
        return label(node.value)
    if node.operation == "cut":
        return cut(node, evaluate(node.arguments[0], lookup, state))
    if node.operation == "ifelse":
        test = evaluate(node.arguments[0], lookup, state)
        yes, no = (np.asarray(_labels(part, lookup, state), object) for part in node.arguments[1:])
        factor = as_factor(np.where(np.isnan(test), np.array(None), np.where(test, yes, no)))
    elif _is_factor(node, lookup):
        factor = Factor(*lookup(node.name))
    else:
        raise ShrinkwoodError(
            "ifelse() cannot mix text with numbers such as {name}. Put both values between"
            " quotes, or neither.",
            name=node.name,
        )
    return pd.Series(pd.Categorical.from_codes(factor.codes, factor.levels))


def _numbers(node: Expression, lookup: Lookup, state: State) -> Any:
    operation, settings = node.operation, dict(node.settings)
    if node.gives_labels:
        raise ShrinkwoodError(
            "{name} gives labels, so it cannot be used in arithmetic.", name=node.name
        )
    if operation in ("column", "constant", "date", "period", *LAGS):
        value = node.value if operation in ("constant", "date") else lookup(node.name)
        if isinstance(value, Factor):
            raise ShrinkwoodError(
                "Column {name!r} holds text such as {value!r}, so it cannot be used in arithmetic.",
                name=node.name,
                value=(value.levels or [""])[0],
            )
        if isinstance(value, str):
            raise ShrinkwoodError(
                "The text {name} can only be compared with == or !=.", name=node.name
            )
        return value
    if compared := compared_values(node):
        other, values = compared
        if operation in ("==", "!=", "%in%") and _is_factor(other, lookup):
            factor, wanted = Factor(*lookup(other.name)), set(map(label, values))
            is_wanted = np.array([*(level in wanted for level in factor.levels), np.nan])
            return (1 - is_wanted if operation == "!=" else is_wanted)[factor.codes]
        x = _numbers(other, lookup, state)
        numbers = [day_number(v, node.name) if isinstance(v, str) else v for v in values]
        if operation == "%in%":
            return np.where(np.isnan(x), np.nan, np.isin(x, numbers))
        operands: list[Any] = [numbers[0] if part.is_text else x for part in node.arguments]
    else:
        operands = [_numbers(argument, lookup, state) for argument in node.arguments]
    x = operands[0]
    if operation in CALENDAR:
        return _calendar(operation, x)
    if operation in _TESTS:
        missing = reduce(np.logical_or, map(np.isnan, operands))
        return np.where(missing, np.nan, reduce(_TESTS[operation], operands))
    if operation in _ARITHMETIC:
        return _ARITHMETIC[operation](*operands)
    if operation == "log":
        check_number(
            setting_in(node.name, "base"), settings.get("base"), strict=True, optional=True
        )
        return np.log(x) / np.log(settings["base"]) if settings else np.log(x)
    if operation == "poly" and not learns(node):
        return np.power(x[:, None], np.arange(1.0, width(node) + 1))
    if node.name not in state:
        raise ShrinkwoodError(
            "{name} cannot stand inside a factor or a lag: make it a column first.", name=node.name
        )
    learned = state[node.name]
    if operation == "poly":
        return np.column_stack(_orthogonal(x - learned[0, 0], learned[1:])[1:]) / learned[0, 1]
    if operation == "bs":
        return b_splines(x, learned, settings.get("degree", 3))
    if operation == "ns":
        return natural_splines(x, learned)
    if operation == "scale":
        return (x - learned[0]) / learned[1]
    return np.full(np.shape(x), learned[0 if operation == "mean" else 1])


def compared_values(node: Expression) -> tuple[Expression, tuple[Any, ...]] | None:
    """Of a comparison with a text or a list: its other side, and the values."""
    if node.operation == "%in%":
        return node.arguments[0], dict(node.settings)["values"]
    if node.operation in _TESTS and node.operation not in "&|":
        other, text = sorted(node.arguments, key=lambda part: part.is_text)
        return (other, (text.value,)) if text.is_text else None
    return None


def _calendar(part: str, days: np.ndarray) -> np.ndarray:
    """Months run from 1 to 12, and weekdays from Monday, 1, to Sunday, 7."""
    day_numbers = np.floor(np.nan_to_num(days)).astype(np.int64)
    months = day_numbers.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    parts = {
        "year": months // 12 + 1970,
        "month": months % 12 + 1,
        "weekday": (day_numbers + 3) % 7 + 1,
    }
    return np.where(np.isnan(days), np.nan, parts[part])


def rows_reading(node: Expression, name: str, lookup: Lookup) -> Any:
    """Where a gap in this input matters: not in the branch of an `ifelse` that a row skips."""
    if not node.arguments or node.operation in LAGS:
        return np.bool_(name in node.inputs())
    by_argument = [rows_reading(part, name, lookup) for part in node.arguments]
    if node.operation == "ifelse" and not any(map(learns, node.arguments[0].walk())):
        with np.errstate(all="ignore"):
            test = _numbers(node.arguments[0], lookup, {})
        return by_argument[0] | np.where(test, by_argument[1], by_argument[2])
    return reduce(np.logical_or, by_argument)


def learn_state(
    expressions: list[Expression], values_of: Callable[[Expression, State], Distribution]
) -> State:
    """Freeze every learning node of `expressions`, innermost first."""
    state: State = {}
    for node in (node for expression in expressions for node in expression.walk()):
        if learns(node) and node.name not in state:
            x = values_of(node.arguments[0], state)
            if not x.n:
                raise ShrinkwoodError("{name} has no value to learn from.", name=node.name)
            state[node.name] = _learn(node, x)
    return state
