"""Linear restrictions on coefficients, read from text such as "a + 2*b = 1". Nothing is run."""

import ast
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg

from shrinkwood.design.design import Design
from shrinkwood.design.wording import coefficients_of, spelling
from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.language import _

_NUMBER = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")
_WORD = re.compile(r"(?:[^\s+\-*/=,;()\[]|\[[^\]]*\]|(?<=\w)\([^)]*\))+|.")
_SIGN = re.compile(r"==?|[-+*/(),;\s]")
_IN_PYTHON = {"=": "==", ";": ",", "\n": ","}
_NEGLIGIBLE = 1e-10


class Restrictions(NamedTuple):
    """`multiples @ coefficients = targets`, with independent rows."""

    multiples: np.ndarray
    targets: np.ndarray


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


def read_restrictions(
    texts: Sequence[Any], names: Mapping[str, Sequence[int]], is_estimable: np.ndarray
) -> Restrictions:
    """`names` gives the positions that each name stands for: one, or all those of a term."""
    if not texts or not all(isinstance(text, str) for text in texts):
        raise ShrinkwoodError("test takes restrictions as text, such as test('a = b', 'c = 0').")
    rows = np.array([row for text in texts for row in _Reader(text, names, is_estimable).rows()])
    sizes = np.linalg.norm(rows[:, :-1], axis=1, keepdims=True)
    scaled = rows / sizes
    upper, order = linalg.qr(scaled[:, :-1].T, mode="r", pivoting=True)
    kept = np.sort(order[: np.count_nonzero(np.abs(upper.diagonal()) > _NEGLIGIBLE)])
    solution = np.linalg.lstsq(scaled[kept, :-1], -scaled[kept, -1])[0]
    if np.abs(scaled @ np.append(solution, 1)).max() > 1e-8 * np.abs(scaled[:, -1]).max():
        raise ShrinkwoodError("These restrictions contradict each other. Leave one out.")
    return Restrictions(rows[kept, :-1], 0.0 - rows[kept, -1])


class _Reader:
    """One text. A linear form has a multiple for each coefficient, and then a constant."""

    def __init__(
        self, text: str, names: Mapping[str, Sequence[int]], is_estimable: np.ndarray
    ) -> None:
        self.text, self.names, self.is_estimable = text.strip(), names, is_estimable
        self.spelled = {spelling(name): name for name in reversed(list(names))}
        self.longest_name = 2 * max(map(len, names), default=0) + 10
        self.names_read: list[str] = []

    def error(self, cause: str) -> ShrinkwoodError:
        return ShrinkwoodError("Cannot test {text!r}: {cause}", text=self.text[:200], cause=cause)

    def rows(self) -> list[np.ndarray]:
        try:
            tree = ast.parse(self._masked(), mode="eval").body
            equations = tree.elts if isinstance(tree, ast.Tuple) else [tree]
            with np.errstate(all="ignore"):
                rows = [row for equation in equations for row in self._rows_of(equation)]
        except (SyntaxError, RecursionError, MemoryError):
            raise self.error(_("write a linear equation, such as 'a + 2*b = 1'.")) from None
        if not np.isfinite(rows).all():
            raise self.error(_("it divides by zero, or a number is too large."))
        if not rows or not all(row[:-1].any() for row in rows):
            raise self.error(_("it restricts no coefficient that has an estimate."))
        return rows

    def _masked(self) -> str:
        """With a placeholder for each name, since names hold brackets, signs and spaces."""
        pieces, start = list[str](), 0
        while start < len(self.text):
            number, name_and_end = _NUMBER.match(self.text, start), self._name_at(start)
            if name_and_end and not (number and number.end() >= name_and_end[1]):
                follows_number = _NUMBER.fullmatch("".join(pieces).rstrip().rpartition(" ")[2])
                pieces.append(f" {'* ' * bool(follows_number)}_{len(self.names_read)} ")
                self.names_read.append(name_and_end[0])
                start = name_and_end[1]
            elif number:
                pieces.append(f" {min(float(number.group()), np.finfo(float).max)!r} ")
                start = number.end()
            elif sign := _SIGN.match(self.text, start):
                pieces.append(_IN_PYTHON.get(sign.group(), sign.group()))
                start = sign.end()
            elif self.text[start] in "<>!^":
                raise self.error(_("only linear equalities are tested, such as 'a + 2*b = 1'."))
            else:
                word = _WORD.findall(self.text, start)[0]
                raise self.error(
                    _(
                        "there is no term {word!r}. {hint}",
                        word=word,
                        hint=suggestion(word, self.names),
                    )
                )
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

    def _rows_of(self, equation: ast.expr) -> list[np.ndarray]:
        sides = [equation, ast.Constant(0.0)]
        if isinstance(equation, ast.Compare):
            sides = [equation.left, *equation.comparators]
        match sides:
            case [ast.Name(id=key), ast.Constant(0.0)] if len(places := self._places(key)) > 1:
                return [self._unit(place) for place in places if self.is_estimable[place]]
        forms = [self._form(side) for side in sides]
        return [form - forms[-1] for form in forms[:-1]]

    def _places(self, key: str) -> Sequence[int]:
        return self.names[self.names_read[int(key[1:])]]

    def _unit(self, place: int) -> np.ndarray:
        return np.eye(1, len(self.is_estimable) + 1, place)[0]

    def _form(self, node: ast.expr) -> np.ndarray:
        match node:
            case ast.Constant(value=float() as value):
                return value * self._unit(len(self.is_estimable))
            case ast.Name(id=key):
                name, (place, *others) = self.names_read[int(key[1:])], self._places(key)
                if others:
                    raise self.error(
                        _(
                            "{name!r} has several coefficients. Test it alone, or name one as"
                            " coef_table() does.",
                            name=name,
                        )
                    )
                if not self.is_estimable[place]:
                    raise self.error(
                        _("{name!r} has no estimate, as other terms determine it.", name=name)
                    )
                return self._unit(place)
            case ast.UnaryOp(op=sign, operand=operand):
                return self._form(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, operator, right):
                a, b = self._form(left), self._form(right)
                match operator:
                    case ast.Add():
                        return a + b
                    case ast.Sub():
                        return a - b
                    case ast.Mult() if not (a[:-1].any() and b[:-1].any()):
                        return a * b[-1] if a[:-1].any() else a[-1] * b
                    case ast.Div() if not b[:-1].any():
                        return a / b[-1]
                raise self.error(_("it is not linear. An interaction is written a:b."))
        raise SyntaxError
