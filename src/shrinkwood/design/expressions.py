"""One variable of a formula, such as `log(x)` or `I(x ** 2)`, as a tree of plain data.

Python's parser supplies the tree; only the nodes and functions listed here get through.
"""

import ast
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shrinkwood.design.limits import MAX_OPERATIONS
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number, suggestion
from shrinkwood.runtime.records import saved

# Each function takes one expression, then these settings, by position or by name.
FUNCTIONS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(["I", "log1p", "log2", "log10", "exp", "sqrt", "abs", "offset"], ()),
    **dict.fromkeys(["mean", "sd"], ()),
    **dict.fromkeys(["C", "factor"], ("ref",)),
    "log": ("base",),
    "scale": ("center", "scale"),
    "poly": ("degree", "raw"),
    "bs": ("df", "knots", "degree", "lower_bound", "upper_bound"),
    "text": ("language", "weighting", "vocabulary", "min_documents", "max_words"),
}
RESPONSE_FUNCTIONS: dict[str, int] = {}
"""Those that only stand on the left of ~, with their number of operands; see `response_kind`."""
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
_OUTERMOST_ONLY = ("C", "factor", "offset", "text", "poly", "bs")
_TRUTHS = {"TRUE": True, "True": True, "T": True, "FALSE": False, "False": False, "F": False}


@saved
class Expression(NamedTuple):
    """`operation` is "column" or "constant" (see `value`), a function or an operator."""

    operation: str
    name: str
    arguments: tuple[Any, ...] = ()
    value: Any = None
    settings: tuple[tuple[str, Any], ...] = ()

    def walk(self) -> Iterator["Expression"]:
        """Every node, innermost first."""
        for argument in self.arguments:
            yield from argument.walk()
        yield self

    def columns(self) -> list[str]:
        return list(dict.fromkeys(node.value for node in self.walk() if node.operation == "column"))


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
        return ShrinkwoodError(f"A formula cannot contain {spell(ast.unparse(node))}.")

    def convert(node: ast.expr, depth: int) -> Expression:
        if depth > MAX_OPERATIONS:
            raise RecursionError
        name = spell(ast.unparse(node))

        def applied(operation: str, *operands: ast.expr, settings: Any = ()) -> Expression:
            arguments = tuple(convert(operand, depth + 1) for operand in operands)
            return Expression(operation, name, arguments, None, settings)

        match node:
            case ast.Name(id=key) if key in atoms:
                return atoms[key]
            case ast.Constant(value=int() | float() as value):
                return Expression("constant", name, value=float(value))
            case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign, operand=operand):
                return applied("negative" if isinstance(sign, ast.USub) else "I", operand)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                if type(op) in _OPERATORS:
                    return applied(_OPERATORS[type(op)], left, right)
            case ast.BoolOp(op, operands):
                return applied(_OPERATORS[type(op)], *operands)
            case ast.Call(ast.Name(id=function), operands, []) if function in RESPONSE_FUNCTIONS:
                if not depth and len(operands) == RESPONSE_FUNCTIONS[function]:
                    return applied(function, *operands)
            case ast.Call(ast.Name(id=function), [argument, *others], keywords):
                if function not in FUNCTIONS:
                    raise unknown_function(function)
                if depth and function in _OUTERMOST_ONLY:
                    raise ShrinkwoodError(f"{name} cannot stand inside another function.")
                settings = read_settings(name, FUNCTIONS[function], others, keywords)
                return applied(
                    "C" if function == "factor" else function, argument, settings=settings
                )
        raise refuse(node)

    def read_settings(
        name: str, known: tuple[str, ...], values: list[ast.expr], keywords: list[ast.keyword]
    ) -> tuple[tuple[str, Any], ...]:
        given = [*zip(known, values, strict=False), *((str(k.arg), k.value) for k in keywords)]
        if len(values) > len(known) or any(key not in known for key, _ in given):
            allowed = f"one column, then {', '.join(known)}" if known else "one argument"
            raise ShrinkwoodError(f"In {name}, the function takes only {allowed}.")
        settings = tuple((key, literal(value)) for key, value in given)
        _check_settings(name, settings)
        return settings

    def literal(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as value):
                return value
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as value)):
                return -value
            case ast.Name(id=key) if key in atoms and atoms[key].operation == "constant":
                return atoms[key].value
            case ast.Name(id=key) if key in atoms and atoms[key].value in _TRUTHS:
                return _TRUTHS[atoms[key].value]
            case ast.List(items) | ast.Tuple(items) | ast.Call(ast.Name(id="c"), items, []):
                return tuple(literal(item) for item in items)
        raise ShrinkwoodError(
            f"A setting must be a number, a quoted word or a list, not {spell(ast.unparse(node))}."
        )

    return convert(ast.parse(code, mode="eval").body, 0)


def _check_settings(name: str, given: tuple[tuple[str, Any], ...]) -> None:
    """Refuse a setting that another would override, or whose value would not be read."""
    keys, settings = [key for key, _ in given], dict(given)
    for key in keys:
        if keys.count(key) > 1:
            raise ShrinkwoodError(f"In {name}, {key} is given twice. Keep one.")
        if key in ("min_documents", "max_words") and "vocabulary" in keys:
            raise ShrinkwoodError(
                f"In {name}, vocabulary already says which words to keep. Leave {key} out."
            )
    if settings.get("raw", True) not in (True, False):
        raise ShrinkwoodError(f"In {name}, raw must be TRUE or FALSE.")
    for key in ("center", "scale"):
        if not isinstance(settings.get(key, True), int | float):
            raise ShrinkwoodError(f"In {name}, {key} must be TRUE, FALSE or one number.")
    if not isinstance(settings.get("scale", True), bool):
        check_number(f"In {name}, scale", settings["scale"], strict=True)
    for key in ("lower_bound", "upper_bound"):
        check_number(f"In {name}, {key}", settings.get(key), -math.inf, optional=True)
    knots = settings.get("knots", ())
    knots = knots if isinstance(knots, tuple) else (knots,)
    for knot in knots:
        check_number(f"In {name}, a knot", knot, -math.inf)
    low, high = settings.get("lower_bound", -math.inf), settings.get("upper_bound", math.inf)
    if low >= high or not all(low <= knot <= high for knot in knots):
        raise ShrinkwoodError(
            f"In {name}, lower_bound must lie below upper_bound, with any knots between them."
        )
    degree = settings.get("degree", 3)
    check_integer(f"In {name}, degree", degree)
    if {"df", "knots"} <= set(keys) and settings["df"] != len(knots) + degree:
        raise ShrinkwoodError(
            f"In {name}, the knots already set df, to their number plus the degree. Leave df out."
        )


def unknown_function(name: str) -> ShrinkwoodError:
    return ShrinkwoodError(f"A formula has no function {name!r}. {suggestion(name, FUNCTIONS)}")
