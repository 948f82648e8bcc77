"""From the text of a formula to its tree, by formulaic's parser. Nothing is evaluated."""

import re
import unicodedata
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from shrinkwood.design.formula.expressions import (
    DOT,
    FUNCTIONS,
    RESPONSE_FUNCTIONS,
    Expression,
    column,
    parse_expression,
    unknown_function,
)
from shrinkwood.design.limits import MAX_FORMULA_LENGTH, MAX_NESTING, MAX_OPERATIONS
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _

_PIECE = re.compile(
    r"""(?P<quoted>`[^`]+`)
      | (?P<string>"[^"]*"|'[^']*')
      | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?!\w))
      | (?P<call>\w[\w.]*\s*\()
      | (?P<setting>\w[\w.]*\s*=(?!=))
      | (?P<name>\w[\w.]*)
      | (?P<symbol>%in%|!=|&&?|\|\|?|\S)
    """,
    re.VERBOSE,
)
_FORMULA_SYMBOLS = frozenset([*"~+-*/:^.()|", "||", "%in%"])
_CALL_SYMBOLS = frozenset([*"+-*/^()[],<>=!&|", "&&", "||", "!=", "%in%"])
_IN_FORMULAIC = {"^": "**", "%in%": ":"}
_IN_PYTHON = {"^": "**", "!": " not ", "%in%": " @ "}
_IN_PYTHON |= {"&": " and ", "&&": " and ", "|": " or ", "||": " or "}


@dataclass(frozen=True)
class Operation:
    """A formula operator. Its operands are operations, expressions or whole numbers."""

    symbol: str
    operands: list[Any]
    absorbed: Any = None
    """Of the root, the fixed effects that follow a bar."""
    first_stage: "Operation | None" = None
    """Of the root, the `d ~ z` that follows a bar."""
    random: tuple["Operation", ...] = ()
    """Of the root, each `(x | g)` or `(x || g)`, whose symbol is its bar."""


class _Masked:
    """The formula with a placeholder for each name and string.

    Column names may be Python keywords or hold dots and accents, which no parser need then meet.
    """

    def __init__(self, formula: str) -> None:
        self.formula = formula
        self.atoms: dict[str, Expression] = {}
        self._typed: dict[str, str] = {}
        self._in_call = [False]
        self.text = _PIECE.sub(self._mask, formula)

    def _mask(self, match: re.Match[str]) -> str:
        kind, piece = match.lastgroup, match.group()
        if kind in ("quoted", "name", "string"):
            key = f"_{len(self.atoms)}_"
            text = piece if kind == "name" else piece[1:-1]
            is_string = kind == "string"
            self.atoms[key] = (
                Expression("constant", repr(text), (), text) if is_string else column(text)
            )
            self._typed[key] = repr(text) if is_string else piece
            return f" {key} "
        if kind == "call":
            function = piece[:-1].strip()
            if function == "c" and not self._in_call[-1]:
                raise self.error(
                    _('a list stands only inside a function, as in I(g %in% c("a", "b"))')
                )
            if not any(function in names for names in (FUNCTIONS, RESPONSE_FUNCTIONS, ["c"])):
                raise unknown_function(function)
            piece = f"{function.replace('.', DOT)}("
        elif kind == "setting" and self._in_call[-1]:
            piece = piece.replace(".", DOT)
        elif kind != "number":
            allowed = _CALL_SYMBOLS if self._in_call[-1] else _FORMULA_SYMBOLS
            if piece not in allowed:
                raise self.error(
                    _(
                        "{piece!r} has no meaning there. Write it as response ~ a + b, and put"
                        " names that hold spaces or signs between backticks",
                        piece=piece,
                    )
                )
        if piece.endswith("("):
            self._in_call.append(kind == "call" or self._in_call[-1])
            if len(self._in_call) > MAX_NESTING + 1:
                raise self.error(_("it nests more than {limit} parentheses", limit=MAX_NESTING))
        elif piece == ")" and len(self._in_call) > 1:
            self._in_call.pop()
        return (_IN_PYTHON if self._in_call[-1] else _IN_FORMULAIC).get(piece, piece)

    def spell(self, code: str) -> str:
        code = code.replace(" and ", " & ").replace(" or ", " | ").replace(" @ ", " %in% ")
        code = re.sub(r"\bnot ", "!", code).replace(DOT, ".")
        return re.sub(r"_\d+_", lambda key: self._typed.get(key.group(), key.group()), code)

    def error(self, cause: str) -> ShrinkwoodError:
        shown = self.formula if len(self.formula) <= 80 else self.formula[:77] + "..."
        return ShrinkwoodError(
            "Cannot read the formula {shown!r}: {cause}.", shown=shown, cause=cause
        )

    def convert(self, node: Any) -> Any:
        if not hasattr(node, "operator"):
            if node.token == ".":
                return Operation(".", [])
            if node.token.isdigit():
                return int(node.token)
            return parse_expression(node.token, self.atoms, self.spell)
        # A sum of thousands of terms leans left: follow that edge in a loop, not by recursion.
        signed = []
        while hasattr(node, "operator") and node.operator.symbol in "+-" and len(node.args) == 2:
            signed.append(Operation(node.operator.symbol, [self.convert(node.args[1])]))
            node = node.args[0]
        if signed:
            return Operation("sum", [self.convert(node), *reversed(signed)])
        return Operation(node.operator.symbol, [self.convert(operand) for operand in node.args])


def parse_syntax(formula: object) -> Operation:
    """The tree of a formula; its root is "~", with one side or two."""
    if not isinstance(formula, str):
        raise ShrinkwoodError(
            "The formula must be text such as 'y ~ x + z', not a {name}.",
            name=type(formula).__name__,
        )
    if len(formula) > MAX_FORMULA_LENGTH:
        raise ShrinkwoodError(
            "The formula has {count:,} characters; the limit is {limit:,}. A dot"
            " stands for all other columns: 'y ~ .'.",
            count=len(formula),
            limit=MAX_FORMULA_LENGTH,
        )
    return _parse(unicodedata.normalize("NFC", formula))


@lru_cache(maxsize=64)
def _parse(formula: str) -> Operation:
    masked = _Masked(formula)
    if masked.text.partition("|")[0].count("~") != 1:
        raise masked.error(_("it needs one ~ between the response and the predictors, as in y ~ x"))
    if masked.text.count("(") != masked.text.count(")"):
        raise masked.error(_("its parentheses do not match"))
    fixed, random = _split_random(masked)
    main, *parts = fixed.split("|")
    tree = replace(_parse_part(masked, main), random=tuple(random))
    if [part.count("~") for part in parts] not in ([], [0], [1], [0, 1]) or any(
        not part.partition("~")[0].strip() for part in parts
    ):
        raise masked.error(
            _(
                "after a bar come fixed effects, instruments, or both in that order, as in"
                " y ~ x | firm + year | d ~ z"
            )
        )
    for part in parts:
        if "~" in part:
            tree = replace(tree, first_stage=_parse_part(masked, part))
        elif part.strip() != "0":
            # fixest crosses factors with ^.
            crossed = re.sub(r"(?<=_ )\s*\*\*(?=\s*_)(?![^(]*\))", ":", part)
            tree = replace(tree, absorbed=_parse_part(masked, f"~{crossed}").operands[0])
    return tree


def _split_random(masked: _Masked) -> tuple[str, list[Operation]]:
    """The text without its random terms, which are the parentheses that hold a bar; and those."""
    text, fixed, random = masked.text, "", []
    depth = opening = done = 0
    for bracket in re.finditer("[()]", text):
        opening = opening if depth else bracket.start()
        depth += 1 if bracket.group() == "(" else -1
        if depth or "|" not in (inside := text[opening + 1 : bracket.start()]):
            continue
        fixed, done = (fixed + text[done:opening]).rstrip(), bracket.end()
        sides = re.fullmatch(r"([^|~]+)(\|\|?)([^|~]+)", inside)
        is_added = re.fullmatch(r"[^|]*[+~]", fixed) and re.match(r"\s*([-+|]|$)", text[done:])
        if not (sides and is_added and all(side.strip() for side in sides.groups())) or (
            sides[1].count("(") != sides[1].count(")")
        ):
            raise masked.error(
                _("a random term is added to the others, as in y ~ x + (1 | g) or (1 + x | g)")
            )
        operands = [_parse_part(masked, f"~{side}").operands[0] for side in sides.group(1, 3)]
        random.append(Operation(sides[2], operands))
        fixed = fixed[:-1] if fixed.endswith("+") else f"{fixed} 1 "
    return fixed + text[done:], random


def _parse_part(masked: _Masked, text: str) -> Operation:
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if text.rstrip().endswith("~"):
        raise masked.error(_("nothing follows the ~. A dot stands for all other columns: y ~ ."))
    try:
        tree = masked.convert(DefaultFormulaParser().get_ast(text))
    except FormulaicError as error:
        cause = masked.spell(str(error).partition("\n")[0]).rstrip(".").replace("`", "'")
        if cause.startswith("Missing operator"):
            if pair := re.fullmatch("Missing operator between (.*) & (.*)", cause):
                cause = _("missing operator between {left} & {right}", left=pair[1], right=pair[2])
            cause += _(". A name that holds spaces goes between backticks: `my column`")
        elif cause.startswith("Operator"):
            cause = _("the operator {sign} lacks a term on one side", sign=cause.split()[1])
        raise masked.error(cause[0].lower() + cause[1:]) from None
    except (SyntaxError, OverflowError):
        raise masked.error(_("what stands inside a function is not an expression")) from None
    except (RecursionError, MemoryError):
        raise masked.error(
            _("a term chains more than {limit} operations", limit=MAX_OPERATIONS)
        ) from None
    if not isinstance(tree, Operation) or tree.symbol != "~":
        raise masked.error(_("the ~ cannot stand inside parentheses"))
    return tree


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    return name if name.isidentifier() else f"`{name}`"


def with_response(formula: str, response: str) -> str:
    """The formula with another left-hand side."""
    tilde = next(piece for piece in _PIECE.finditer(formula) if piece.group() == "~")
    return f"{response} {formula[tilde.start() :]}"


def named_columns(formula: str) -> set[str]:
    """The columns that a formula spells out, as opposed to those that its dot brings in."""
    atoms = _Masked(unicodedata.normalize("NFC", formula)).atoms.values()
    return {atom.value for atom in atoms if atom.operation == "column"}


def without_columns(formula: str, names: list[str]) -> str:
    """The formula with `names` taken out of its dot, and so out of the dot's interactions too."""
    dot = " - ".join([".", *map(quoted, names)])
    if not names or formula.partition("~")[2].strip() == ".":
        return formula.rstrip()[:-1] + dot if names else formula
    return _PIECE.sub(lambda piece: f"({dot})" if piece.group() == "." else piece.group(), formula)


def without_smooths(formula: str) -> str:
    """The formula with x in the place of each s(x), and x * z in that of s(x, z) or s(x, by=z)."""
    pieces, done, kept = list(_PIECE.finditer(formula)), 0, []
    for index, piece in enumerate(pieces):
        if piece.lastgroup != "call" or piece.group()[:-1].strip() != "s" or piece.start() < done:
            continue
        depth, start, terms = 1, piece.end(), list[str]()
        for inner in pieces[index + 1 :]:
            depth += inner.group().endswith("(") - (inner.group() == ")")
            if not depth or (depth == 1 and inner.group() == ","):
                argument = re.sub(r"^by\s*=\s*", "", formula[start : inner.start()].strip())
                is_term = re.fullmatch(r"[\w.]+(\([^()]*\))?|`[^`]+`", argument)
                if not (terms and re.fullmatch(r"(k\s*=\s*)?\d*", argument)):
                    terms.append(argument if is_term else f"I({argument})")
                start = inner.end()
            if not depth:
                product = terms[0] if len(terms) == 1 else f"({' * '.join(terms)})"
                kept += [formula[done : piece.start()], product]
                done = inner.end()
                break
    return "".join([*kept, formula[done:]])
