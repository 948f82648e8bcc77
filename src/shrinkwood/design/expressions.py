"""One variable of a formula, such as `log(x)` or `I(x ** 2)`, as a tree of plain data.

Python's parser supplies the tree; only the nodes and functions listed here get through.
"""

import ast
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from shrinkwood.design.limits import MAX_OPERATIONS
from shrinkwood.errors import ShrinkwoodError, suggestion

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
        return tuple((key, literal(value)) for key, value in given)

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


def unknown_function(name: str) -> ShrinkwoodError:
    return ShrinkwoodError(f"A formula has no function {name!r}. {suggestion(name, FUNCTIONS)}")
