"""Wilkinson and Rogers's algebra of terms: what a formula means for a table's columns."""

from collections.abc import Collection, Iterable
from itertools import chain, combinations, count
from math import comb
from typing import Any

from shrinkwood.design.formula.expressions import (
    BASES,
    RESPONSE_FUNCTIONS,
    Expression,
    column,
    without_factor,
)
from shrinkwood.design.formula.misreadings import (
    refuse_endogenous_terms,
    refuse_follow_up,
    refuse_ivreg,
    spelled,
)
from shrinkwood.design.formula.settings import as_tuple
from shrinkwood.design.formula.syntax import Operation, parse_syntax, quoted
from shrinkwood.design.formula.terms import (
    Formula,
    RandomTerm,
    Term,
    TermsByVariables,
    distinct_terms,
)
from shrinkwood.design.frames.table import unknown_column
from shrinkwood.design.limits import MAX_EXPANDED_COLUMNS
from shrinkwood.errors import ShrinkwoodError


def response_of(text: str) -> Expression | None:
    """The left-hand side, if there is one."""
    *left, _ = parse_syntax(text).operands
    if left and not isinstance(left[0], Expression):
        raise ShrinkwoodError(
            "The left of ~ must be one column or one function of columns, such as log(y) or"
            " I(a / b). A name that holds signs goes between backticks."
        )
    return left[0] if left else None


def read_formula(
    text: str,
    columns: Collection[str],
    set_aside: Collection[str] = (),
    texts: Iterable[Expression] = (),
) -> Formula:
    """Expand `text`. A dot means the `columns` that are not `set_aside` and have no other part.

    `texts` are terms that another formula on the same rows has already named.
    """
    response, tree = response_of(text), parse_syntax(text)
    beyond_bars = _Algebra(columns, None)
    absorbed, instrumented, instruments = map(
        beyond_bars.part, [tree.absorbed, *getattr(tree.first_stage, "operands", [None, None])]
    )
    random = [term for node in tree.random for term in beyond_bars.random_terms(node)]
    if random and (absorbed or instrumented):
        raise ShrinkwoodError(
            "Random terms cannot go with fixed effects or instruments after a bar. Write a fixed"
            " factor among the terms: y ~ x + C(year) + (1 | firm)."
        )
    groups = [term.group for term in random]
    slopes = [slope for term in random for slope in term.slopes]
    reserved = {*set_aside, *(response.columns() if response else ()), *_read_apart(tree)}
    for variable in chain(*absorbed, *instrumented, *instruments, *groups):
        reserved.update(beyond_bars.expressions.get(variable, column(variable)).columns())
    algebra = _Algebra(columns, [name for name in columns if name not in reserved])
    algebra.expressions |= {expression.name: expression for expression in texts}
    expanded = list(algebra.terms(tree.operands[-1]).values())
    expressions = algebra.expressions | beyond_bars.expressions

    def is_a(operation: str, term: Term) -> bool:
        matches = [v for v in term if v in expressions and expressions[v].operation == operation]
        if matches and len(term) > 1:
            raise ShrinkwoodError("{term} cannot be part of an interaction.", term=matches[0])
        return bool(matches)

    spellings = {response.name, without_factor(response).name} if response else set()
    if response and not spellings.isdisjoint(
        chain(*expanded, *absorbed, *instrumented, *instruments, *groups, *slopes)
    ):
        raise ShrinkwoodError("{name!r} is on both sides of the formula.", name=response.name)
    if response and response.operation == "Surv":
        refuse_follow_up(response, [*expanded, *absorbed], expressions)
        expanded = _without_constant_effects(expanded, expressions)
    elif any(expression.operation == "period" for expression in expressions.values()):
        raise ShrinkwoodError("tt() needs Surv(time, event) on the left of ~.")
    if tree.first_stage:
        instruments = _excluded(instruments, instrumented, expanded)
        ordinary = [term for term in expanded if not is_a("offset", term)]
        refuse_endogenous_terms(instrumented, [*ordinary, *absorbed, *instruments], expressions)
    else:
        refuse_ivreg(expanded, absorbed)
    for variable in chain(*absorbed, *groups):
        if variable in expressions and expressions[variable].operation in BASES:
            raise ShrinkwoodError(
                "{variable} is not a factor, so it cannot be absorbed.", variable=variable
            )
    offsets = tuple(expressions[term[0]] for term in expanded if is_a("offset", term))
    strata = {
        (name := f"strata({part.name})"): Expression("C", name, (part,))
        for term in expanded
        if is_a("strata", term)
        for part in expressions[term[0]].arguments
    }
    terms = [
        term for term in expanded if term and not (is_a("offset", term) or is_a("strata", term))
    ]
    for term in terms:
        if len(term) > 1 and frozenset(term) not in algebra.smooth_pairs:
            _refuse_smooth_in(term, expressions)
    terms = instrumented + terms
    terms.sort(key=lambda term: (is_a("text", term), len(term)))
    used = set(chain(*terms, *absorbed, *instruments, *groups, *slopes))
    return Formula(
        terms,
        {name: expression for name, expression in expressions.items() if name in used} | strata,
        response,
        bool(absorbed) or (algebra.intercept and () in expanded),
        offsets,
        absorbed,
        instrumented,
        instruments,
        list(strata),
        random=random,
    )


def _refuse_smooth_in(interaction: Term, expressions: dict[str, Expression]) -> None:
    for name in interaction:
        if name in expressions and expressions[name].operation == "s":
            raise ShrinkwoodError(
                "{term} cannot be part of an interaction. Write s(x, z), or s(x, by=g).", term=name
            )


def _without_constant_effects(terms: list[Term], expressions: dict[str, Expression]) -> list[Term]:
    """In `x + tt(x, cuts=90)`, x has a coefficient for each period, and needs no other."""
    periods = {name for name, e in expressions.items() if e.operation == "period"}
    varying = {frozenset(term) - periods for term in terms if periods.intersection(term)}
    return [term for term in terms if frozenset(term) not in varying]


def _excluded(instruments: list[Term], instrumented: list[Term], others: list[Term]) -> list[Term]:
    """The instruments that are not terms too: those serve as their own instruments anyway."""
    exogenous = set(map(frozenset, others))
    for term in instrumented:
        if frozenset(term) in exogenous or frozenset(term) in map(frozenset, instruments):
            raise ShrinkwoodError(
                "{spelled} is instrumented, so it cannot also be an ordinary term or an"
                " instrument. Write it once, as d in y ~ x | d ~ z.",
                spelled=spelled([term]),
            )
    excluded = [term for term in instruments if frozenset(term) not in exogenous]
    if not (excluded and instrumented):
        raise ShrinkwoodError(
            "In y ~ x | d ~ z, there must be an instrumented term d, and an instrument z that is"
            " not among the ordinary terms."
        )
    return sorted(excluded, key=len)


def _read_apart(node: Any) -> set[str]:
    """In `y ~ . + text(notes) + s(age)`, the dot must not bring those columns in again."""
    if isinstance(node, Operation):
        return {name for operand in node.operands for name in _read_apart(operand)}
    if isinstance(node, Expression) and node.operation in ("text", "strata", "s"):
        return {name for part in node.arguments for name in (part.name, *_read_apart(part))}
    return set()


def _check_count(count: int) -> None:
    if count > MAX_EXPANDED_COLUMNS:
        raise ShrinkwoodError(
            "The formula's interactions expand to {count:,} terms; the limit is"
            " {limit:,}. Lower the power or name fewer columns; a forest finds"
            " interactions by itself.",
            count=count,
            limit=MAX_EXPANDED_COLUMNS,
        )


class _Algebra:
    def __init__(self, columns: Collection[str], dot: list[str] | None) -> None:
        self.columns = dict.fromkeys(columns)
        self.dot = dot
        self.expressions: dict[str, Expression] = {}
        self.interactions = 0
        self.smooth_pairs: set[frozenset[str]] = set()
        # As in R, the last 1 or -1 decides, even from inside parentheses: (a + b - 1)^2.
        self.adding = self.intercept = True

    def part(self, node: Any) -> list[Term]:
        """The terms of what follows a bar, if anything does."""
        terms = [] if node is None else [term for term in self.terms(node).values() if term]
        for expression in self.expressions.values():
            if expression.operation in ("offset", "text", "s", "strata"):
                raise ShrinkwoodError("{name} cannot follow a bar.", name=expression.name)
        return terms

    def random_terms(self, node: Operation) -> list[RandomTerm]:
        """As in lme4, `(1 | a/b)` is `(1 | a) + (1 | a:b)`, and `(x || g)` is
        `(1 | g) + (0 + x | g)`."""
        slopes = sorted(self.part(node.operands[0]), key=len)
        intercept, groups = self.intercept, self.part(node.operands[1])
        if not (groups and (slopes or intercept)):
            raise ShrinkwoodError(
                "A random term needs an effect before its bar and a factor after it: (1 | g)."
            )
        effects = [(slopes, intercept)]
        if node.symbol == "||":
            effects = [([], True)] * intercept + [([slope], False) for slope in slopes]
        return [RandomTerm(group, *effect) for group in groups for effect in effects]

    def terms(self, node: Any) -> TermsByVariables:
        if isinstance(node, Expression) and node.operation == "tt":
            return distinct_terms([[self.variable(node.arguments[0]), self.period(node)]])
        if isinstance(node, Expression) and node.operation == "s" and len(node.arguments) == 2:
            return self.smooth_pair(node)
        if isinstance(node, Expression) and node.operation != "constant":
            return distinct_terms([[self.variable(node)]])
        if not isinstance(node, Operation):
            if node == 1:
                self.intercept = self.adding
                return distinct_terms([()])
            shown = node.name if isinstance(node, Expression) else node
            raise ShrinkwoodError(
                "{shown} is not a term. Put arithmetic inside I(), as in I(2 * x), and unusual"
                " column names between backticks.",
                shown=shown,
            )
        if node.symbol == ".":
            if self.dot is None:
                raise ShrinkwoodError(
                    "A dot cannot follow a bar. Name the fixed effects there, or the instruments,"
                    " as in y ~ . | d ~ z."
                )
            return distinct_terms([name] for name in self.dot)
        if node.symbol in ("sum", "+", "-"):
            return self.total(node.operands if node.symbol == "sum" else [node])
        left, right = node.operands
        if node.symbol == "**":
            return self.power(left, right)
        if isinstance(left, Expression) and left == right:
            raise ShrinkwoodError("For the square of {name}, write I({name}^2).", name=left.name)
        return self.product(node.symbol, self.terms(left), self.terms(right))

    def smooth_pair(self, pair: Expression) -> TermsByVariables:
        """Its two terms, and what they do together."""
        first, second = pair.arguments
        is_simple = second.operation not in (*BASES, "text", "offset", "strata")
        if not is_simple or first.columns() == second.columns():
            raise ShrinkwoodError(
                "{name} needs two different columns, of numbers or, after by=, of levels.",
                name=pair.name,
            )
        names = self.variable(first), self.variable(second)
        self.smooth_pairs.add(frozenset(names))
        return distinct_terms([names[:1], names[1:], names])

    def variable(self, expression: Expression) -> str:
        if expression.operation == "tt":
            raise ShrinkwoodError(
                "{name} cannot stand inside another function.", name=expression.name
            )
        if expression.operation in RESPONSE_FUNCTIONS:
            raise ShrinkwoodError(
                "{name} is a response: it goes on the left of ~.", name=expression.name
            )
        for name in expression.columns():
            if name not in self.columns:
                raise unknown_column(name, self.columns)
        if expression.operation != "column":
            if expression.name in self.columns:
                raise ShrinkwoodError(
                    "{name} is both a function and a column's name. For the column, write"
                    " `{name}`.",
                    name=expression.name,
                )
            if not expression.columns():
                raise ShrinkwoodError("{name} uses no column of the table.", name=expression.name)
            if expression.operation == "text":
                expression = expression._replace(name=self.name_of_text(expression))
            self.expressions[expression.name] = expression
        return expression.name

    def period(self, tt: Expression) -> str:
        cuts = tuple(sorted(map(float, as_tuple(dict(tt.settings)["cuts"]))))
        names = chain(["period"], (f"period#{number}" for number in count(2)))
        periods = (Expression("period", n, value=cuts) for n in names if n not in self.columns)
        return next(p.name for p in periods if self.expressions.setdefault(p.name, p) == p)

    def name_of_text(self, text: Expression) -> str:
        """Without its vocabulary, which the name of each word's column would repeat."""
        name = text.name
        if "vocabulary" in dict(text.settings):
            others = [f"{key}={value!r}" for key, value in text.settings if key != "vocabulary"]
            name = f"text({', '.join([quoted(text.arguments[0].name), *others])})"
        names = chain([name], (f"{name}#{number}" for number in count(2)))
        return next(n for n in names if self.expressions.get(n, text).settings == text.settings)

    def total(self, parts: list[Any]) -> TermsByVariables:
        summed: TermsByVariables = {}
        for part in parts:
            sign = part.symbol if isinstance(part, Operation) and part.symbol in "+-" else ""
            self.adding ^= sign == "-"
            terms = self.terms(part.operands[0] if sign else part)
            self.adding ^= sign == "-"
            for key, term in terms.items():
                if sign == "-":
                    summed.pop(key, None)
                else:
                    summed.setdefault(key, term)
        return summed

    def count(self, new_terms: int) -> None:
        self.interactions += new_terms
        _check_count(self.interactions)

    def product(
        self, symbol: str, left: TermsByVariables, right: TermsByVariables
    ) -> TermsByVariables:
        firsts = [tuple(chain.from_iterable(left.values()))] if symbol == "/" else left.values()
        self.count(len(firsts) * len(right))
        crossed = (first + second for first in firsts for second in right.values())
        kept = {":": [], "/": left.values(), "*": [*left.values(), *right.values()]}[symbol]
        return distinct_terms(chain(kept, crossed))

    def power(self, base: Any, exponent: Any) -> TermsByVariables:
        if isinstance(base, Expression):
            shown = exponent if isinstance(exponent, int) else getattr(exponent, "name", "2")
            raise ShrinkwoodError(
                "In a formula, ^ crosses terms, so {name}^{shown} would mean {name} alone. For"
                " the power, write I({name}^{shown}).",
                name=base.name,
                shown=shown,
            )
        if not isinstance(exponent, int) or exponent < 1:
            raise ShrinkwoodError("The power of a sum of terms must be a whole number: (a + b)^2.")
        terms = list(self.terms(base).values())
        orders = range(1, min(exponent, len(terms)) + 1)
        for order in orders[1:]:
            self.count(comb(len(terms), order))
        groups = (group for order in orders for group in combinations(terms, order))
        return distinct_terms(chain.from_iterable(group) for group in groups)
