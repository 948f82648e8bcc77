"""A formula once it is read: its terms, and the other parts that a model may take."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TypeAlias

from shrinkwood.design.formula.expressions import (
    LAGS,
    Expression,
)
from shrinkwood.design.formula.misreadings import (
    spelled,
)
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved

Term: TypeAlias = tuple[str, ...]
"""The names of the variables that a term multiplies; the intercept has none."""

TermsByVariables: TypeAlias = dict[frozenset[str], Term]


@saved("RandomTerm")
@dataclass(frozen=True)
class RandomTerm:
    """Correlated effects, one set for each level of `group`: lme4's `(1 + x | group)`."""

    group: Term
    slopes: list[Term]
    intercept: bool = True

    def __str__(self) -> str:
        effects = " + ".join([str(int(self.intercept)), *map(":".join, self.slopes)])
        return f"({effects} | {':'.join(self.group)})"


@saved("Formula")
@dataclass(frozen=True)
class Formula:
    """A variable is a column's name, or a key of `expressions`."""

    terms: list[Term]
    expressions: dict[str, Expression]
    response: Expression | None = None
    intercept: bool = True
    offsets: tuple[Expression, ...] = ()
    absorbed: list[Term] = field(default_factory=list)
    """The fixed effects that follow a bar."""
    instrumented: list[Term] = field(default_factory=list)
    """Those of `terms` that the `instruments` stand in for."""
    instruments: list[Term] = field(default_factory=list)
    strata: list[str] = field(default_factory=list)
    """The variables `strata(g)`, which are factors but not terms."""
    spanned: list[Term] = field(default_factory=list)
    """Margins that need no term, as the fixed effects or another factor already span them."""
    random: list[RandomTerm] = field(default_factory=list)

    def nodes(self) -> list[Expression]:
        """Every part of every expression, the response's included, innermost first."""
        roots = [*self.expressions.values(), *self.offsets, *filter(None, [self.response])]
        return [node for root in roots for node in root.walk()]

    def lags(self) -> list[Expression]:
        return [node for node in self.nodes() if node.operation in LAGS]

    def of_instruments(self) -> "Formula":
        """The instruments as the terms of a formula of their own."""
        return Formula(self.instruments, self._expressions_of(self.instruments))

    def of_random(self, term: RandomTerm) -> "Formula":
        """The effects of a random term, as the terms of a formula of their own."""
        return Formula(term.slopes, self._expressions_of(term.slopes), intercept=term.intercept)

    @property
    def groupings(self) -> list[Term]:
        """The factors of the random terms."""
        return list(dict.fromkeys(term.group for term in self.random))

    def without_instruments(self) -> "Formula":
        """With only the expressions that a prediction needs."""
        needed = [*self.terms, *self.absorbed, tuple(self.strata)]
        return replace(self, expressions=self._expressions_of(needed))

    def _expressions_of(self, terms: list[Term]) -> dict[str, Expression]:
        used = set(chain(*terms))
        return {name: expression for name, expression in self.expressions.items() if name in used}

    def without_smooths(self) -> "Formula":
        plain = {name: self.expressions[name].arguments[0] for name in self.smooths}
        terms = ([plain[v].name if v in plain else v for v in term] for term in self.terms)
        expressions = {name: e for name, e in self.expressions.items() if name not in plain}
        expressions |= {e.name: e for e in plain.values() if e.operation != "column"}
        return replace(self, terms=list(distinct_terms(terms).values()), expressions=expressions)

    @property
    def smooths(self) -> list[str]:
        return [name for name, e in self.expressions.items() if e.operation == "s"]

    @property
    def periods(self) -> dict[str, tuple[float, ...]]:
        """By name, the cuts of each variable that says which period of follow-up a row is in.

        `tt(x, cuts=)` is the interaction of x with such a variable.
        """
        return {name: e.value for name, e in self.expressions.items() if e.operation == "period"}

    @property
    def cuts(self) -> list[float]:
        """The times at which any hazard ratio may change."""
        return sorted(set(chain(*self.periods.values())))

    def check_taken_by(
        self,
        model: str,
        *,
        smooths: bool,
        absorbs: bool,
        takes_instruments: bool,
        takes_strata: bool,
        takes_random_terms: bool = False,
    ) -> None:
        """Refuse a part of the formula that a model with these capabilities would misread."""
        if not takes_random_terms:
            self.refuse_random_terms(model)
        if self.smooths and not smooths:
            raise ShrinkwoodError(
                "{model} cannot fit the smooth term {smooths}. Use GAM, or write the column"
                " without s(); ns(x, df=4) gives any model a curve.",
                model=model,
                smooths=self.smooths[0],
            )
        if self.absorbed and not absorbs:
            raise ShrinkwoodError(
                "{model} cannot absorb the fixed effects {spelled}. Use OLS or a Poisson GLM, or"
                " write them as factors before the bar: y ~ x + C(firm).",
                model=model,
                spelled=spelled(self.absorbed),
            )
        if self.instruments and not takes_instruments:
            raise ShrinkwoodError(
                "{model} cannot use the instruments {spelled}. Use OLS for two-stage least"
                " squares.",
                model=model,
                spelled=spelled(self.instruments),
            )
        if self.strata and not takes_strata:
            raise ShrinkwoodError(
                "{model} cannot use {strata}. Use Cox, or write the column without strata(). For"
                " matched sets, give GLM 'y ~ x | set' and family='logit'.",
                model=model,
                strata=self.strata[0],
            )

    def refuse_random_terms(self, model: str) -> None:
        for term in self.random:
            raise ShrinkwoodError(
                "{model} cannot fit the random term {term}. Use Mixed; or leave the term out, and"
                " give OLS or GLM cluster={group!r} for errors that allow for the groups.",
                model=model,
                term=term,
                group=self.sources_of(term.group[0])[0],
            )

    def variables(self) -> list[str]:
        """Those of the terms, and then of the random slopes."""
        slopes = (slope for term in self.random for slope in term.slopes)
        return list(dict.fromkeys(chain(*self.terms, *slopes)))

    def is_only_logged(self, name: str) -> bool:
        """Whether every variable that reads this column takes a logarithm."""
        readers = [e for e in [*self.expressions.values(), *self.offsets] if name in e.columns()]
        logged = [any(node.operation.startswith("log") for node in e.walk()) for e in readers]
        return bool(readers) and all(logged) and name not in self.variables()

    def sources_of(self, variable: str) -> list[str]:
        """The table's columns that a variable reads."""
        return self.expressions[variable].columns() if variable in self.expressions else [variable]


def distinct_terms(terms: Iterable[Iterable[str]]) -> TermsByVariables:
    by_variables: TermsByVariables = {}
    for variables in terms:
        term = tuple(dict.fromkeys(variables))
        by_variables.setdefault(frozenset(term), term)
    return by_variables
