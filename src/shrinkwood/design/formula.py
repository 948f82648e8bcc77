"""Wilkinson and Rogers's algebra of terms: what a formula means for a table's columns."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain, combinations
from math import comb
from typing import Any, TypeAlias

from shrinkwood.design.expressions import RESPONSE_FUNCTIONS, Expression, without_factor
from shrinkwood.design.limits import MAX_EXPANDED_COLUMNS
from shrinkwood.design.syntax import Operation, parse_syntax
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.runtime.records import saved

Term: TypeAlias = tuple[str, ...]
"""The names of the variables that a term multiplies; the intercept has none."""

_Terms: TypeAlias = dict[frozenset[str], Term]


@saved
@dataclass(frozen=True)
class Formula:
    """A variable is a column's name, or a key of `expressions`."""

    terms: list[Term]
    expressions: dict[str, Expression]
    response: Expression | None = None
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()

    def variables(self) -> list[str]:
        return list(dict.fromkeys(chain.from_iterable(self.terms)))

    def is_only_logged(self, name: str) -> bool:
        """Whether every variable that reads this column takes a logarithm."""
        readers = [e for e in [*self.expressions.values(), *self.offsets] if name in e.columns()]
        logged = [any(node.operation.startswith("log") for node in e.walk()) for e in readers]
        return bool(readers) and all(logged) and name not in self.variables()

    def sources_of(self, variable: str) -> list[str]:
        """The table's columns that a variable reads."""
        return self.expressions[variable].columns() if variable in self.expressions else [variable]


def unknown_column(name: str, columns: Iterable[str]) -> ShrinkwoodError:
    return ShrinkwoodError(f"The table has no column {name!r}. {suggestion(name, columns)}")


def response_of(text: str) -> Expression | None:
    """The left-hand side, if there is one."""
    *left, _ = parse_syntax(text).operands
    if left and not isinstance(left[0], Expression):
        raise ShrinkwoodError(
            "The left of ~ must be one column or one function of columns, such as log(y) or"
            " I(a / b). A name that holds signs goes between backticks."
        )
    return left[0] if left else None


def read_formula(text: str, columns: Collection[str], set_aside: Collection[str] = ()) -> Formula:
    """Expand `text`. A dot means the `columns` that are neither in the response nor `set_aside`."""
    response = response_of(text)
    spoken_for = {*set_aside, *(response.columns() if response else ())}
    spoken_for |= _read_as_text(parse_syntax(text))
    algebra = _Algebra(columns, [name for name in columns if name not in spoken_for])
    found = list(algebra.terms(parse_syntax(text).operands[-1]).values())
    expressions = algebra.expressions

    def is_a(operation: str, term: Term) -> bool:
        matches = [v for v in term if v in expressions and expressions[v].operation == operation]
        if matches and len(term) > 1:
            raise ShrinkwoodError(f"{matches[0]} cannot be part of an interaction.")
        return bool(matches)

    spellings = {response.name, without_factor(response).name} if response else set()
    if response and any(not spellings.isdisjoint(term) for term in found):
        raise ShrinkwoodError(f"{response.name!r} is on both sides of the formula.")
    offsets = tuple(expressions[term[0]] for term in found if is_a("offset", term))
    terms = [term for term in found if term and not is_a("offset", term)]
    terms.sort(key=lambda term: (is_a("text", term), len(term)))
    used = set(chain.from_iterable(terms))
    kept = {name: expression for name, expression in expressions.items() if name in used}
    return Formula(terms, kept, response, algebra.intercept and () in found, offsets)


def _read_as_text(node: Any) -> set[str]:
    """In `y ~ . + text(notes)`, the dot must not bring the notes in again as a factor."""
    if isinstance(node, Operation):
        return {name for operand in node.operands for name in _read_as_text(operand)}
    is_text = isinstance(node, Expression) and node.operation == "text"
    return set(node.columns()) if is_text else set()


def _distinct(terms: Iterable[Iterable[str]]) -> _Terms:
    found: _Terms = {}
    for variables in terms:
        term = tuple(dict.fromkeys(variables))
        found.setdefault(frozenset(term), term)
    return found


def _check_count(count: int) -> None:
    if count > MAX_EXPANDED_COLUMNS:
        raise ShrinkwoodError(
            f"The formula's interactions expand to {count:,} terms; the limit is"
            f" {MAX_EXPANDED_COLUMNS:,}. Lower the power or name fewer columns; a forest finds"
            " interactions by itself."
        )


class _Algebra:
    def __init__(self, columns: Collection[str], dot: list[str]) -> None:
        self.columns = dict.fromkeys(columns)
        self.dot = dot
        self.expressions: dict[str, Expression] = {}
        self.interactions = 0
        # As in R, the last 1 or -1 decides, even from inside parentheses: (a + b - 1)^2.
        self.adding = self.intercept = True

    def terms(self, node: Any) -> _Terms:
        if isinstance(node, Expression) and node.operation != "constant":
            return _distinct([[self.variable(node)]])
        if not isinstance(node, Operation):
            if node == 1:
                self.intercept = self.adding
                return _distinct([()])
            shown = node.name if isinstance(node, Expression) else node
            raise ShrinkwoodError(
                f"{shown} is not a term. Put arithmetic inside I(), as in I(2 * x), and unusual"
                " column names between backticks."
            )
        if node.symbol == ".":
            return _distinct([name] for name in self.dot)
        if node.symbol in ("sum", "+", "-"):
            return self.total(node.operands if node.symbol == "sum" else [node])
        left, right = node.operands
        if node.symbol == "**":
            return self.power(left, right)
        if isinstance(left, Expression) and left == right:
            raise ShrinkwoodError(f"For the square of {left.name}, write I({left.name}^2).")
        return self.product(node.symbol, self.terms(left), self.terms(right))

    def variable(self, expression: Expression) -> str:
        if expression.operation in RESPONSE_FUNCTIONS:
            raise ShrinkwoodError(f"{expression.name} is a response: it goes on the left of ~.")
        for name in expression.columns():
            if name not in self.columns:
                raise unknown_column(name, self.columns)
        if expression.operation != "column":
            if expression.name in self.columns:
                raise ShrinkwoodError(
                    f"{expression.name} is both a function and a column's name. For the column,"
                    f" write `{expression.name}`."
                )
            if not expression.columns():
                raise ShrinkwoodError(f"{expression.name} uses no column of the table.")
            self.expressions[expression.name] = expression
        return expression.name

    def total(self, parts: list[Any]) -> _Terms:
        found: _Terms = {}
        for part in parts:
            sign = part.symbol if isinstance(part, Operation) and part.symbol in "+-" else ""
            self.adding ^= sign == "-"
            terms = self.terms(part.operands[0] if sign else part)
            self.adding ^= sign == "-"
            for key, term in terms.items():
                if sign == "-":
                    found.pop(key, None)
                else:
                    found.setdefault(key, term)
        return found

    def count(self, new_terms: int) -> None:
        self.interactions += new_terms
        _check_count(self.interactions)

    def product(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        firsts = [tuple(chain.from_iterable(left.values()))] if symbol == "/" else left.values()
        self.count(len(firsts) * len(right))
        crossed = (first + second for first in firsts for second in right.values())
        kept = {":": [], "/": left.values(), "*": [*left.values(), *right.values()]}[symbol]
        return _distinct(chain(kept, crossed))

    def power(self, base: Any, exponent: Any) -> _Terms:
        if isinstance(base, Expression):
            shown = exponent if isinstance(exponent, int) else getattr(exponent, "name", "2")
            raise ShrinkwoodError(
                f"In a formula, ^ crosses terms, so {base.name}^{shown} would mean {base.name}"
                f" alone. For the power, write I({base.name}^{shown})."
            )
        if not isinstance(exponent, int) or exponent < 1:
            raise ShrinkwoodError("The power of a sum of terms must be a whole number: (a + b)^2.")
        terms = list(self.terms(base).values())
        orders = range(1, min(exponent, len(terms)) + 1)
        for order in orders[1:]:
            self.count(comb(len(terms), order))
        groups = (group for order in orders for group in combinations(terms, order))
        return _distinct(chain.from_iterable(group) for group in groups)
