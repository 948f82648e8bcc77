"""One variable of a formula, such as `log(x)` or `I(x ** 2)`, as a tree of plain data.

Python's parser supplies the tree; only the nodes and functions listed here get through.
"""

import ast
import math
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from shrinkwood.design.formula.settings import Settings, as_tuple, check_settings
from shrinkwood.design.limits import MAX_OPERATIONS
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.language import _, deferred
from shrinkwood.runtime.records import saved

CALENDAR = ("year", "month", "weekday")
LAGS = ("lag", "diff")
BASES = ("poly", "bs", "ns")
"""The functions that give several columns."""
STEPS = ("<", "<=", ">", ">=", "==", "!=", "%in%", "C", *CALENDAR)
"""The operations whose value jumps as a number moves."""
DOT = "_dot_"
"""Stands for the dot of R's names, such as include.lowest, while Python's parser reads them."""

# Each function takes one expression, then these settings, by position or by name.
FUNCTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["I", "log1p", "log2", "log10", "exp", "sqrt", "abs", "asinh", "offset"], ()),
    **dict.fromkeys(["mean", "sd", "ifelse", "pmin", "pmax", "strata", "as.Date", *CALENDAR], ()),
    **dict.fromkeys(["C", "factor", "as.factor"], ("ref", "levels", "ordered")),
    "ordered": ("levels",),
    "relevel": ("ref",),
    **dict.fromkeys([*LAGS, "s"], ("k",)),
    "log": ("base",),
    "tt": ("cuts",),
    "scale": ("center", "scale"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "ns": ("df", "knots", "lower_bound", "upper_bound"),
    "cut": ("breaks", "labels", "include.lowest", "right"),
    "text": ("language", "weighting", "vocabulary", "min_documents", "max_words"),
}
# These take from so many to so many expressions, and no setting.
_OPERANDS = {
    "ifelse": (3, 3, deferred("a test, the value where it holds, and the value elsewhere")),
    "pmin": (2, math.inf, deferred("two values or more")),
    "pmax": (2, math.inf, deferred("two values or more")),
    "strata": (1, math.inf, deferred("one column or more")),
}
_FACTORS = ("C", "factor", "as.factor", "ordered", "relevel")
RESPONSE_FUNCTIONS: dict[str, tuple[str, ...]] = {
    "cbind": ("successes", "failures"),
    "Surv": ("time", "event"),
}
"""Those that only stand on the left of ~, with the names of their operands."""
_OPERATORS = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "&",
    ast.Or: "|",
}
_OUTERMOST_ONLY = (*_FACTORS, *BASES, "offset", "text", "s", "strata", "tt")
_NAMED_VALUES = {
    **dict.fromkeys(["TRUE", "True", "T"], True),
    **dict.fromkeys(["FALSE", "False", "F"], False),
    "Inf": math.inf,
}


@saved("Expression")
class Expression(NamedTuple):
    """`operation` is "column" or "constant" (see `value`), a function or an operator."""

    operation: str
    name: str
    arguments: tuple[Any, ...] = ()
    value: Any = None
    settings: Settings = ()

    def walk(self) -> Iterator["Expression"]:
        """Every node, innermost first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.operation == "column"))

    def inputs(self) -> list[str]:
        """What it is computed from, row by row: columns, and lags as if they were columns."""
        if self.operation == "column" or self.operation in LAGS:
            return [self.name]
        return list(dict.fromkeys(name for part in self.arguments for name in part.inputs()))

    @property
    def is_text(self) -> bool:
        return self.operation == "constant" and isinstance(self.value, str)

    @property
    def gives_labels(self) -> bool:
        if self.operation == "ifelse":
            return any(part.is_text or part.gives_labels for part in self.arguments[1:])
        return self.operation == "cut"


def column(name: str) -> Expression:
    return Expression("column", name, value=name)


def without_factor(response: Expression) -> Expression:
    """The y of C(y)."""
    return response.arguments[0] if response.operation == "C" else response


def parse_expression(
    code: str, atoms: dict[str, Expression], spell: Callable[[str], str]
) -> Expression:
    """Read `code`, where `atoms` stand for columns and strings; `spell` puts their text back."""

    def refuse(node: ast.AST) -> ShrinkwoodError:
        return ShrinkwoodError("A formula cannot contain {code}.", code=spell(ast.unparse(node)))

    def convert(node: ast.expr, depth: int) -> Expression:
        if depth > MAX_OPERATIONS:
            raise RecursionError
        name = spell(ast.unparse(node))

        def applied(operation: str, *operands: ast.expr, settings: Any = ()) -> Expression:
            arguments = tuple(convert(operand, depth + 1) for operand in operands)
            return Expression(operation, name, arguments, None, settings)

        match node:
            case ast.Name(id=key) if key in atoms:
                if spell(key) in ("TRUE", "FALSE"):
                    return Expression("constant", name, value=float(name == "TRUE"))
                return atoms[key]
            case ast.Constant(value=int() | float() as value):
                return Expression("constant", name, value=float(value))
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return applied("negative" if isinstance(sign, ast.USub) else "I", operand)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return applied("!", operand)
            case ast.BinOp(left, ast.MatMult(), right):
                return applied("%in%", left, settings=(("values", as_tuple(literal(right))),))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in _OPERATORS:
                    return applied(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return applied(_OPERATORS[type(op)], *operands)
            case ast.Call(ast.Name(id="Surv"), operands, keywords) if not depth:
                marks = [("censored", literal(k.value)) for k in keywords if k.arg == "censored"]
                keywords = [keyword for keyword in keywords if keyword.arg != "censored"]
                return applied(
                    "Surv", *_times_and_status(name, operands, keywords), settings=(*marks,)
                )
            case ast.Call(ast.Name(id=function), operands, keywords) if (
                function in RESPONSE_FUNCTIONS and not depth
            ):
                return applied(function, *_response_operands(name, function, operands, keywords))
            case ast.Call(ast.Name(id=function), [argument, *others], keywords) if (
                function not in RESPONSE_FUNCTIONS
            ):
                function = function.replace(DOT, ".")
                if function not in FUNCTIONS:
                    raise unknown_function(function)
                if depth and function in _OUTERMOST_ONLY:
                    raise ShrinkwoodError("{name} cannot stand inside another function.", name=name)
                if function in _OPERANDS:
                    least, most, wanted = _OPERANDS[function]
                    if keywords or not least <= 1 + len(others) <= most:
                        raise ShrinkwoodError(
                            "In {name}, the function takes only {wanted}.",
                            name=name,
                            wanted=_(wanted),
                        )
                    return applied(function, argument, *others)
                if function == "s" and (pair := smooth_pair(argument, others, keywords, name)):
                    return pair
                settings = read_settings(name, function, others, keywords)
                if function == "as.Date":
                    return Expression("date", name, value=day_number(literal(argument), name))
                if function == "relevel":
                    return _releveled(name, convert(argument, depth), settings)
                if function == "tt":  # of any variable, a factor or a basis included
                    variable = _as_variable(convert(argument, depth))
                    return Expression("tt", name, (variable,), None, settings)
                if function == "ordered":
                    settings += (("ordered", True),)
                operation = "C" if function in _FACTORS else function
                return applied(operation, argument, settings=settings)
        raise refuse(node)

    def smooth_pair(
        argument: ast.expr, others: list[ast.expr], keywords: list[ast.keyword], name: str
    ) -> Expression | None:
        """`s(x, z)` and `s(x, by=g)`, whose arguments are the two terms that interact."""
        curves = [argument, *(other for other in others if not isinstance(other, ast.Constant))]
        by = [keyword.value for keyword in keywords if keyword.arg == "by"]
        if len(curves) + len(by) == 1:
            return None
        if len(curves) + len(by) > 2:
            raise ShrinkwoodError(
                "{name} has too many columns. Write s(x, z) or s(x, by=g).", name=name
            )
        sizes = [other for other in others if isinstance(other, ast.Constant)]
        keywords = [keyword for keyword in keywords if keyword.arg != "by"]
        calls = [ast.Call(ast.Name("s"), [curve, *sizes], keywords) for curve in curves]
        return Expression("s", name, tuple(_as_variable(convert(node, 0)) for node in calls + by))

    def read_settings(
        name: str, function: str, values: list[ast.expr], keywords: list[ast.keyword]
    ) -> Settings:
        accepted, given = FUNCTIONS[function], list(zip(FUNCTIONS[function], values, strict=False))
        for keyword in keywords:
            match str(keyword.arg).replace(DOT, "."), keyword.value:
                case "Boundary.knots", ast.Call(args=[low, high]) | ast.List([low, high]):
                    given += [("lower_bound", low), ("upper_bound", high)]
                case key, value:
                    given.append((key, value))
        if len(values) > len(accepted) or any(key not in accepted for key, _value in given):
            wanted = (
                _("one column, then {settings}", settings=", ".join(accepted))
                if accepted
                else _("one argument")
            )
            raise ShrinkwoodError(
                "In {name}, the function takes only {wanted}.", name=name, wanted=wanted
            )
        settings = tuple((key, literal(value)) for key, value in given)
        check_settings(name, function, settings)
        return settings

    def literal(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return value
            case ast.UnaryOp(ast.USub(), operand) if type(size := literal(operand)) in (int, float):
                return -size
            case ast.Name(id=key) if key in atoms and atoms[key].operation == "constant":
                return atoms[key].value
            case ast.Name(id=key) if key in atoms and atoms[key].value in _NAMED_VALUES:
                return _NAMED_VALUES[atoms[key].value]
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name(id="c"), items, []):
                return tuple(literal(item) for item in items)
        raise ShrinkwoodError(
            "A setting must be a number, a quoted word or a list, not {code}.",
            code=spell(ast.unparse(node)),
        )

    return _as_variable(convert(ast.parse(code, mode="eval").body, 0))


def _as_variable(root: Expression) -> Expression:
    return Expression("C", root.name, (root,)) if root.gives_labels else root


def _releveled(name: str, factor: Expression, settings: Settings) -> Expression:
    if not settings:
        raise ShrinkwoodError('In {name}, name the baseline: relevel(g, ref="b").', name=name)
    inner = dict(factor.settings) if factor.operation == "C" else {}
    merged = tuple((inner | dict(settings)).items())
    return Expression("C", name, (without_factor(factor),), None, merged)


def _matched_operands(
    wanted: tuple[str, ...], operands: list[ast.expr], keywords: list[ast.keyword]
) -> list[ast.expr]:
    """In the order `wanted`; empty unless they are exactly those."""
    given = dict(zip(wanted, operands, strict=False)) | {str(k.arg): k.value for k in keywords}
    is_match = len(operands) + len(keywords) == len(wanted) and given.keys() == set(wanted)
    return [given[key] for key in wanted] if is_match else []


def _times_and_status(
    name: str, operands: list[ast.expr], keywords: list[ast.keyword]
) -> list[ast.expr]:
    for wanted in (("time", "event"), ("start", "stop", "event"), ("time", "time2", "event")):
        match _matched_operands(wanted, operands, keywords):
            case [*times, ast.Call(ast.Name(id=function), [status], [])] if (
                function.replace(DOT, ".") in _FACTORS  # by which R asks for competing risks
            ):
                return [*times, status]
            case matched if matched:
                return matched
    raise ShrinkwoodError(
        "{name} must be written Surv(time, event) or Surv(start, stop, event). Left and interval"
        " censoring are not supported.",
        name=name,
    )


def _response_operands(
    name: str, function: str, operands: list[ast.expr], keywords: list[ast.keyword]
) -> list[ast.expr]:
    wanted = RESPONSE_FUNCTIONS[function]
    if matched := _matched_operands(wanted, operands, keywords):
        return matched
    raise ShrinkwoodError(
        "{name} must be written {function}({names}).",
        name=name,
        function=function,
        names=", ".join(wanted),
    )


def day_number(text: object, name: str) -> float:
    """A date written in a formula, in days since 1970."""
    try:
        return (datetime.fromisoformat(str(text)) - datetime(1970, 1, 1)) / timedelta(days=1)
    except (ValueError, TypeError):
        raise ShrinkwoodError(
            'In {name}, {text!r} is not a date. Write it as "2020-03-17", without a time zone.',
            name=name,
            text=text,
        ) from None


def unknown_function(name: str) -> ShrinkwoodError:
    if name == "cluster":
        return ShrinkwoodError(
            "A formula has no function 'cluster'. Name that column in the setting cluster instead."
        )
    if name in ("te", "ti", "t2"):
        return ShrinkwoodError(
            "A formula has no function {name!r}. For a surface, give GAM s(x, z).", name=name
        )
    return ShrinkwoodError(
        "A formula has no function {name!r}. {hint}", name=name, hint=suggestion(name, FUNCTIONS)
    )
