"""A design's columns as a reader would name them, and as a user may ask for them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import product
from typing import NamedTuple

from shrinkwood.design.design import Design
from shrinkwood.design.formula.cut import period_labels
from shrinkwood.design.formula.expressions import BASES, LAGS, Expression, column, without_factor
from shrinkwood.design.formula.transforms import width
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, localised

_SUPERSCRIPTS = str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹")
_SIGNS = {"*": "×", "-": "−", "==": "=", "!=": "≠", "<=": "≤", ">=": "≥", "**": "^"}
_LOOSEST_FIRST = ["|", "&", "< <= > >= == != %in%", "+ -", "* /", "negative", "**"]
_BINDING = {sign: rank for rank, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
_TESTS = ["!", *(sign for sign, rank in _BINDING.items() if rank < _BINDING["+"])]
_TRANSPARENT = ("I", "C", "s", "text", "strata")


class Part(NamedTuple):
    """A variable's share in a column: its `level`, word or place in a basis, if it has several.

    `baseline` is the level that it is set against.
    """

    variable: Expression
    level: str | None = None
    baseline: str | None = None

    @property
    def source(self) -> str:
        return without_factor(self.variable).name

    @property
    def is_yes(self) -> bool:
        """Whether it marks the rows where a condition holds, which its name says well enough."""
        is_test = without_factor(self.variable).operation in _TESTS
        return (self.level, self.baseline) == (("1", "0") if is_test else ("True", "False"))


class Coefficient(NamedTuple):
    """A column of a design: the product of its `parts`."""

    name: str
    term: str
    parts: tuple[Part, ...] = ()

    @property
    def meaning(self) -> object:
        """Equal for the same column of two designs, however their formulas spell it."""
        parts = ((p.source, p.level, p.baseline) for p in self.parts)
        return frozenset(parts) or self.name

    def answers_to(self, wanted: str) -> bool:
        """Whether that is its name, its term's, or the term's with bare columns: a:b for C(a):b."""
        bare = ":".join(":".join(part.variable.columns()) for part in self.parts)
        return spelling(wanted) in map(spelling, filter(None, [self.name, self.term, bare]))


def spelling(name: object) -> str:
    """What is left of a name when the ways to type it are set aside."""
    return "".join(str(name).split()).replace("**", "^").replace('"', "'").replace("`", "")


def coefficients_of(design: Design) -> dict[str, Coefficient]:
    """By name, in the order of the design's columns."""
    definitions = []
    for term, reduced in zip(design.formula.terms, design.layout.reduced, strict=True):
        choices = [_parts(design, variable, variable in reduced) for variable in reversed(term)]
        definitions += [(":".join(term), parts[::-1]) for parts in product(*choices)]
    for name in design.indicators:
        flag = Expression("missing", f"missing({name})", (_expression(design, name),))
        definitions.append((flag.name, (Part(flag),)))
    return {
        name: Coefficient(name, *definition)
        for name, definition in zip(design.names, definitions, strict=True)
    }


def _expression(design: Design, variable: str) -> Expression:
    return design.formula.expressions.get(variable) or column(variable)


def _parts(design: Design, variable: str, is_reduced: bool) -> list[Part]:
    expression = _expression(design, variable)
    if (levels := design.schema.levels.get(variable)) is not None:
        baseline = levels[0] if is_reduced else None
        return [Part(expression, level, baseline) for level in levels[is_reduced:]]
    if variable in design.vocabularies:
        return [Part(expression, word) for word in design.vocabularies[variable].words]
    if expression.operation == "period":
        return [Part(column(variable), span) for span in period_labels(expression)]
    if expression.operation in BASES:
        return [Part(expression, str(k + 1)) for k in range(width(expression))]
    return [Part(expression)]


def chosen(coefficients: Iterable[Coefficient], wanted: str) -> list[Coefficient]:
    """Those that answer to `wanted`. A coefficient's own name asks for it alone."""
    matches = [match for match in coefficients if match.answers_to(wanted)]
    return [match for match in matches if spelling(match.name) == spelling(wanted)] or matches


class Wording:
    """Readable names in the current language. `labels` rename columns, terms or coefficients."""

    def __init__(self, labels: Mapping[str, str] | None = None) -> None:
        self._labels = {spelling(key): str(text) for key, text in (labels or {}).items() if text}

    def label(self, name: str) -> str | None:
        return self._labels.get(spelling(name))

    def of_level(self, name: str, level: str) -> str:
        return self.label(f"{name}[{level}]") or level

    def of_coefficient(self, coefficient: Coefficient) -> str:
        if label := self.label(coefficient.name):
            return label
        if not coefficient.parts:
            return _("Intercept") if coefficient.name == "Intercept" else coefficient.name
        if len(coefficient.parts) == 1:
            return self.of_part(coefficient.parts[0])
        return " × ".join(self.of_part(part, _BINDING["*"]) for part in coefficient.parts)

    def of_part(self, part: Part, binding: int = 0) -> str:
        variable, level = part.variable, part.level
        if level is None or part.is_yes:
            return self.of_expression(variable, binding)
        if variable.operation not in BASES:
            level = self.of_level(part.source, level)
            return _("{name}: {level}", name=self.of_expression(variable), level=level)
        source = variable.arguments[0]
        if dict(variable.settings).get("raw"):
            return self._power(source, int(level))
        name = self.label(variable.name) or self.of_expression(source)
        if variable.operation == "poly":
            return _("{name} (degree {k})", name=name, k=level)
        return _("{name} (spline {k})", name=name, k=level)

    def of_expression(self, node: Expression, binding: int = 0) -> str:
        """In parentheses if its operator binds less tightly than `binding`."""
        if label := self.label(node.name):
            return label
        operation, arguments = node.operation, node.arguments
        if operation in _TRANSPARENT:
            return ", ".join(self.of_expression(argument, binding) for argument in arguments)
        if operation in _BINDING:
            text = self._of_operator(node)
            return f"({text})" if _BINDING[operation] < binding else text
        if operation == "column" or node.is_text:
            return str(node.value)
        if not arguments:
            return localised(node.name)
        inside = ", ".join(map(self.of_expression, arguments))
        settings = dict(node.settings)
        if operation in LAGS:
            k = settings.get("k", 1)
            if operation == "diff":
                return f"Δ{k} {inside}" if k != 1 else f"Δ {inside}"
            return f"{inside} (t {'+' if k < 0 else '−'} {abs(k):g})"
        if operation == "missing":
            return _("{name} (missing)", name=inside)
        if operation == "cut":
            return inside
        if operation == "!":
            return _("not ({condition})", condition=inside)
        return f"{operation}({', '.join([inside, *(f'{k}={v}' for k, v in node.settings)])})"

    def _of_operator(self, node: Expression) -> str:
        operation, rank = node.operation, _BINDING[node.operation]
        first, *others = node.arguments
        if operation == "negative":
            return f"−{self.of_expression(first, rank)}"
        if operation == "%in%":
            values = ", ".join(map(str, dict(node.settings)["values"]))
            return f"{self.of_expression(first, rank)} ∈ {{{values}}}"
        if operation == "**" and others[0].name.isdecimal():
            return self._power(first, int(others[0].name))
        operands = [self.of_expression(first, rank + (operation == "**"))]
        operands += [self.of_expression(other, rank + 1) for other in others]
        return f" {_SIGNS.get(operation, operation)} ".join(operands)

    def _power(self, base: Expression, exponent: int) -> str:
        if exponent == 1:
            return self.of_expression(base)
        return self.of_expression(base, len(_LOOSEST_FIRST)) + str(exponent).translate(
            _SUPERSCRIPTS
        )


def distinct_labels(of_file: Mapping[str, str]) -> dict[str, str]:
    """The variable labels of a Stata or SPSS file. A shared one would tell no column apart."""
    uses = Counter(of_file.values())
    return {str(name): str(text) for name, text in of_file.items() if text and uses[text] == 1}


def with_labels(labels: object, of_file: Mapping[str, str] | None = None) -> Wording:
    """The user's `labels`, and then those of the file."""
    if not isinstance(labels, Mapping | None):
        raise ShrinkwoodError("labels must be a dict, such as {'educ': 'Years of schooling'}.")
    return Wording({**distinct_labels(of_file or {}), **(labels or {})})
