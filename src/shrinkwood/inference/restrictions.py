"""Restrictions on estimates, read from text such as "a + 2*b = 1" or "a / b = 1".

Nothing is run: each side goes through the closed grammar of formulas.
"""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from shrinkwood.design.design import Design
from shrinkwood.design.formula.expressions import Expression, column, parse_expression
from shrinkwood.design.formula.transforms import computed
from shrinkwood.design.frames.table import label
from shrinkwood.design.wording import coefficients_of, spelling
from shrinkwood.errors import ShrinkwoodError, listed, suggestion
from shrinkwood.language import _

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_WORD = re.compile(r"(?:[^\s+\-*/=,;()\[]|\[[^\]]*\]|(?<=\w)\([^)]*\))+|.")
_SIGN = re.compile(r"==?|[-+*/^(),;\s]")
_IN_PYTHON = {"=": "==", ";": ",", "\n": ",", "^": "**"}
_SMOOTH = ("exp", "log", "log1p", "log2", "log10", "sqrt", "asinh")
_CALL = re.compile(rf"(?:{'|'.join(_SMOOTH)})\(")
_NEGLIGIBLE = 1e-10
_IMAGINARY_STEP = 2.0**-200


class Restrictions(NamedTuple):
    """Functions of the estimates equal `targets`. The rows of their `gradient` are independent."""

    values: np.ndarray
    gradient: np.ndarray
    targets: np.ndarray
    is_linear: bool


class _Tangent(NamedTuple):
    """A function at the estimates. If it is linear, `constant` is its value at zero."""

    value: float
    gradient: np.ndarray
    constant: float | None


class _Restriction(NamedTuple):
    value: float
    gradient: np.ndarray
    target: float = 0.0
    is_linear: bool = True


def names_of(index: pd.Index, design: Design) -> dict[str, list[int]]:
    """The positions in `index` of each coefficient and term; "class:term" if there are classes."""
    coefficients = coefficients_of(design)
    exact: dict[str, list[int]] = {}
    others: dict[str, list[int]] = {}
    for place, key in enumerate(index):
        prefixes, name = ([f"{key[0]}:", ""], key[1]) if isinstance(key, tuple) else ([""], key)
        spellings = [name]
        if coefficient := coefficients.get(name):
            spellings.append(coefficient.term)
            if len(coefficient.parts) == 2:
                spellings += [":".join(s.split(":")[::-1]) for s in spellings if s.count(":") == 1]
        exact[prefixes[0] + name] = [place]
        for other in {prefix + spelled for prefix in prefixes for spelled in spellings}:
            others.setdefault(other, []).append(place)
    return exact | {name: places for name, places in others.items() if name not in exact}


def names_of_rows(index: pd.Index) -> dict[str, list[int]]:
    """Positions in `index`: by label, by a row's labels joined with colons, and as b1, b2..."""
    names: dict[str, list[int]] = {}
    for place, key in enumerate(index):
        labels = [*map(label, key if isinstance(key, tuple) else [key])]
        for name in dict.fromkeys([":".join(labels), *labels]):
            is_number = _NUMBER.fullmatch(name.removeprefix("-"))
            names.setdefault(f"`{name}`" if is_number else name, []).append(place)
    return {f"b{place + 1}": [place] for place in range(len(index))} | names


def read_restrictions(
    texts: Sequence[Any],
    names: Mapping[str, Sequence[int]],
    estimates: np.ndarray,
    are_log_ratios: bool = False,
) -> Restrictions:
    """`names` gives the positions that each name stands for: one, or all those of a term.

    If the `estimates` `are_log_ratios`, names stand for the ratios, and the results are logarithms.
    """
    texts = [t for text in texts for t in (text if isinstance(text, list | tuple) else [text])]
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ShrinkwoodError("test takes restrictions as text, such as test('a = b', 'c = 0').")
    rows = [row for text in texts for row in _Reader(text, names, estimates, are_log_ratios).rows()]
    values, gradient, targets, is_linear = map(np.array, zip(*rows, strict=True))
    sizes = np.linalg.norm(gradient, axis=1)
    directions, gaps = gradient / sizes[:, None], (values - targets) / sizes
    upper, order = linalg.qr(directions.T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > _NEGLIGIBLE)])
    step = np.linalg.lstsq(directions[kept], gaps[kept])[0]
    if np.abs(directions @ step - gaps).max() > 1e-8 * np.abs([values, targets] / sizes).max():
        raise ShrinkwoodError("These restrictions contradict each other. Leave one out.")
    return Restrictions(values[kept], gradient[kept], targets[kept], bool(is_linear.all()))


def _degree(node: Expression) -> int:
    """0 for a constant, 1 for a linear function, and more for any other."""
    degrees = [*map(_degree, node.arguments)]
    if not any(degrees):
        return int(node.operation == "column")
    if node.operation in ("+", "-", "negative", "I"):
        return max(degrees)
    is_product = node.operation == "*" or (node.operation == "/" and not degrees[1])
    return sum(degrees) if is_product else 2


class _Reader:
    """One text, which may hold several equations."""

    def __init__(
        self,
        text: str,
        names: Mapping[str, Sequence[int]],
        estimates: np.ndarray,
        are_log_ratios: bool,
    ) -> None:
        self.text, self.names = text.strip(), names
        self.estimates, self.are_log_ratios = estimates, are_log_ratios
        self.spelled = {spelling(name): name for name in reversed(list(names))}
        self.longest_name = 2 * max(map(len, names), default=0) + 10
        self.names_read: list[str] = []

    def error(self, cause: str) -> ShrinkwoodError:
        return ShrinkwoodError("Cannot test {text!r}: {cause}", text=self.text[:200], cause=cause)

    def rows(self) -> list[_Restriction]:
        try:
            tree = ast.parse(self._masked(), mode="eval").body
            equations = tree.elts if isinstance(tree, ast.Tuple) else [tree]
            rows = [row for equation in equations for row in self._rows_of(equation)]
        except (SyntaxError, RecursionError, MemoryError):
            raise self.error(_("write an equation, such as 'a + 2*b = 1'.")) from None
        if not rows or not all(row.gradient.any() for row in rows):
            raise self.error(_("it restricts no coefficient that has an estimate."))
        return rows

    def _masked(self) -> str:
        """With a placeholder for each name, since names hold brackets, signs and spaces."""
        pieces, start = list[str](), 0
        while start < len(self.text):
            number, name_and_end = _NUMBER.match(self.text, start), self._name_at(start)
            signed = _NUMBER.match(self.text, start + (self.text[start] == "-"))
            if name_and_end and not (signed and signed.end() >= name_and_end[1]):
                follows_number = _NUMBER.fullmatch("".join(pieces).rstrip().rpartition(" ")[2])
                pieces.append(f" {'* ' * bool(follows_number)}_{len(self.names_read)} ")
                self.names_read.append(name_and_end[0])
                start = name_and_end[1]
            elif number:
                pieces.append(f" {min(float(number.group()), np.finfo(float).max)!r} ")
                start = number.end()
            elif sign := _SIGN.match(self.text, start) or _CALL.match(self.text, start):
                pieces.append(_IN_PYTHON.get(sign.group(), sign.group()))
                start = sign.end()
            elif self.text[start] in "<>!":
                raise self.error(_("only equalities are tested, such as 'a + 2*b = 1'."))
            else:
                word = _WORD.findall(self.text, start)[0]
                hint = suggestion(word, self.names)
                if "(" in word:
                    hint += " " + _("The functions are {names}.", names=listed(_SMOOTH))
                raise self.error(_("there is no term {word!r}. {hint}", word=word, hint=hint))
        return "".join(pieces).strip()

    def _name_at(self, start: int) -> tuple[str, int] | None:
        """The longest name that starts here, and where it ends."""
        for end in range(min(len(self.text), start + self.longest_name), start, -1):
            piece = self.text[start:end]
            if piece != piece.strip() or re.match(r"[\w.:\[(]", self.text[end : end + 1]):
                continue
            if name := piece if piece in self.names else self.spelled.get(spelling(piece)):
                return name, end
        return None

    def _rows_of(self, equation: ast.expr) -> list[_Restriction]:
        null = float(self.are_log_ratios)
        sides = [equation, ast.Constant(null)]
        if isinstance(equation, ast.Compare):
            sides = [equation.left, *equation.comparators]
        match sides:
            case [ast.Name(id=key), ast.Constant(value)] if value == null:
                if len(places := self._places(key)) > 1:
                    return [
                        _Restriction(estimate, np.eye(1, len(self.estimates), place)[0])
                        for place in places
                        if not np.isnan(estimate := self.estimates[place])
                    ]
        *others, last = map(self._tangent, sides)
        return [_equated(side, last) for side in others]

    def _places(self, key: str) -> Sequence[int]:
        return self.names[self.names_read[int(key[1:])]]

    def _place(self, key: str) -> int:
        name, (place, *others) = self.names_read[int(key[1:])], self._places(key)
        if others:
            raise self.error(
                _(
                    "{name!r} has several coefficients. Test it alone, or name one as"
                    " coef_table() does.",
                    name=name,
                )
            )
        if np.isnan(self.estimates[place]):
            raise self.error(_("{name!r} has no estimate, as other terms determine it.", name=name))
        return place

    def _tangent(self, side: ast.expr) -> _Tangent:
        """Derivatives are exact, by an imaginary step (Squire and Trapp 1998)."""
        atoms = {key: column(key) for key in map("_{}".format, range(len(self.names_read)))}
        try:
            function = parse_expression(ast.unparse(side), atoms, str)
        except ShrinkwoodError:
            raise SyntaxError from None
        if any(node.operation == "==" or node.settings for node in function.walk()):
            raise SyntaxError
        places = {key: self._place(key) for key in function.columns()}
        moved = np.unique([*places.values()]).astype(np.intp)

        def at(points: np.ndarray) -> np.ndarray:
            """`points` has a column of estimates for each."""
            points = np.exp(points) if self.are_log_ratios else points
            return np.asarray(computed(function, lambda key: points[places[key]], {}))

        estimates, gradient = self.estimates[:, None], np.zeros(len(self.estimates))
        value = at(estimates).item()
        steps = 1j * _IMAGINARY_STEP * (np.arange(len(estimates))[:, None] == moved)
        gradient[moved] = at(estimates + steps).imag / _IMAGINARY_STEP
        if not np.isfinite([value, *gradient]).all():
            raise self.error(_("it is not defined at the estimates, or a number is too large."))
        if not self.are_log_ratios:
            is_linear = _degree(function) < 2
            return _Tangent(value, gradient, at(0 * estimates).item() if is_linear else None)
        if value <= 0:
            raise self.error(_("these are ratios, so write 'a / b = 1' or 'a = 1'."))
        return _Tangent(np.log(value), gradient / value, None if places else np.log(value))


def _equated(left: _Tangent, right: _Tangent) -> _Restriction:
    """The constants of linear sides go to the right, and all else to the left."""
    target = (right.constant or 0.0) - (left.constant or 0.0)
    value = (left.value - (left.constant or 0.0)) - (right.value - (right.constant or 0.0))
    is_linear = None not in (left.constant, right.constant)
    return _Restriction(value, left.gradient - right.gradient, target, is_linear)
