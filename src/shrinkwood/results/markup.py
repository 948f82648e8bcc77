"""A result table in a document: Markdown or LaTeX, where text never becomes markup.

Each renderer takes the parts of one table in turn, so that a long one need not be held whole.
"""

import re
import textwrap
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from shrinkwood.results.table import Cell, Indented, ResultTable, cell_text

_NOTE_WIDTH = 85  # characters: a note cannot wrap itself, and must stay on the page
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$#!]")
_HTML = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_GREEK = {
    letter: unicodedata.name(letter).split()[-1].replace("LAMDA", "LAMBDA")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}


def _commands(pairs: str) -> dict[str, str]:
    """From words such as "≤leq", each of a character and the name of its command."""
    return {pair[0]: f"\\{pair[1:]}" for pair in pairs.split()}


# pdflatex stops at these characters, or sets them from a font that may be missing.
_MATHEMATICS = {
    **{k: "\\" + (name.lower() if k.islower() else name.title()) for k, name in _GREEK.items()},
    **{k: rf"\mathrm{{{v}}}" for k, v in zip("ΑΒΕΖΗΙΚΜΝΟΡΤΥΧ", "ABEZHIKMNOPTYX", strict=True)},
    **{k: f"^{{{v}}}" for k, v in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁼⁽⁾ⁿⁱ", "0123456789+-=()ni", strict=True)},
    **{k: f"_{{{v}}}" for k, v in zip("₀₁₂₃₄₅₆₇₈₉₊₋₌₍₎", "0123456789+-=()", strict=True)},
    **{k: f"_{{{v}}}" for k, v in zip("ₐₑₒₓₕₖₗₘₙₚₛₜᵢⱼ", "aeoxhklmnpstij", strict=True)},
    **_commands(
        "ϵepsilon ϑvartheta ϕphi ϱvarrho ϖvarpi ςvarsigma ∆Delta ∑Sigma ∏Pi ∂partial ∇nabla ∫int"
        " ∞infty ×times ·cdot ⋅cdot ∙cdot ∗ast ∘circ √surd ∓mp ∅emptyset ℓell ∀forall ∃exists"
        " ≤leq ⩽leq ≦leq ≥geq ⩾geq ≧geq ≠neq ≈approx ≃simeq ≅cong ∼sim ≡equiv ∝propto ≪ll ≫gg"
        " ∈in ∉notin ⊂subset ⊃supset ⊆subseteq ⊇supseteq ∩cap ∪cup ∧wedge ∨vee ⊥perp ∣mid"
        " ⊕oplus ⊗otimes ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow ↔leftrightarrow ↗nearrow"
        " ↘searrow ✓surd ✔surd ✗times ✘times ★star ●bullet ○circ"
    ),
    "−": "-",
    "′": "'",
    "″": "''",
    "‴": "'''",
    "ο": "o",
    "∕": "/",
}
# LaTeX's default font encoding lacks these signs, and the ogonek.
_IN_T1 = {
    **_commands(
        '«guillemotleft »guillemotright ‹guilsinglleft ›guilsinglright „quotedblbase "textquotedbl'
        " ‚quotesinglbase ÐDH ðdh ÞTH þth ĐDJ đdj ŊNG ŋng"
    ),
    **{k: rf"\k{{{unicodedata.normalize('NFD', k)[0]}}}" for k in "ĄąĘęĮįŲųǪǫ"},
}
_LATEX = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        # In braces, since after a row's \\ a bracket or a star would be read as its argument.
        **{character: f"{{{character}}}" for character in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        **{character: f"${code}$" for character, code in _MATHEMATICS.items()},
        **{k: rf"{{\fontencoding{{T1}}\selectfont{code}}}" for k, code in _IN_T1.items()},
        # Letters that no standard font has, and fractions, from their parts.
        **{k: unicodedata.normalize("NFKC", k).replace("⁄", "/") for k in "⅓⅔⅕⅛⅜⅝⅞ⅠⅡⅢⅣⅤ"},
        **{k: rf"\textsuperscript{{{unicodedata.normalize('NFKC', k)}}}" for k in "ᵉʳᵈᵒˢᵗʰᵃᵇᶜᵐ"},
        "Ħ": r"\rlap{\raisebox{.6ex}{--}}H",
        "ħ": r"$\hbar$",
        "Ŀ": r"L$\cdot$",
        "ŀ": r"l$\cdot$",
        "ʼ": "'",
        **{letter: f"\\{accent}w" for letter, accent in zip("ẁẃẅ", "`'\"", strict=True)},
        **dict.fromkeys(map(chr, [*range(9), *range(14, 32), *range(127, 160)]), ""),
        **dict.fromkeys("\u200b\u200d\u200e\u200f\u2060\ufe0f", ""),
        **dict.fromkeys([*map(chr, range(0x2000, 0x200B)), "\u202f", "\u205f"], r"\,"),
    }
)
_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0305": "bar"}
_MARKED = re.compile(rf"([A-Za-z]|\$\\[A-Za-z]+\$)([{''.join(_ACCENTS)}])")


def markdown_lines(parts: Iterable[ResultTable], digits: int) -> Iterator[str]:
    notes: Iterable[str] = ()
    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        columns, notes = [], part.notes
        texts = _escaped_columns(part, lambda cell: _markdown_cell(cell, digits), "**{}**")
        for header, cells, side in zip(part.full_headers, texts, part.alignment, strict=True):
            header = _markdown(header)
            width = max(3, *map(len, [header, *cells]))
            rule = "-:"[side == "c"] + "-" * (width - 2) + "-:"[side != "l"]
            pad = {"l": str.ljust, "c": str.center, "r": str.rjust}[side]
            columns.append([pad(c, width) for c in ([] if position else [header, rule]) + cells])
        yield from (f"| {' | '.join(row)} |\n" for row in zip(*columns, strict=True))
    yield from (f"\n{_markdown(note)}\n" for note in notes)


def latex_lines(parts: Iterable[ResultTable], digits: int) -> Iterator[str]:
    closing: list[str] = []
    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        top, middle, bottom = (
            f"\\{kind}rule\n" if part.booktabs else "\\hline\n" for kind in ("top", "mid", "bottom")
        )
        if position == 0:
            yield "% Needs \\usepackage{booktabs}\n" * part.booktabs
            yield f"\\begin{{tabular}}{{{part.alignment}}}\n{top}"
            yield from _latex_titles(part)
            yield _latex_row(map(_latex, part.headers)) + middle
        columns = _escaped_columns(part, lambda cell: _latex_cell(cell, digits), "\\textbf{{{}}}")
        for index, row in enumerate(zip(*columns, strict=True)):
            yield middle * (index > 0 and index in part.rules) + _latex_row(row)
        notes = [_latex(line) for note in part.notes for line in textwrap.wrap(note, _NOTE_WIDTH)]
        if part.booktabs:  # a note of no width cannot stretch the last column
            notes = [f"\\rlap{{\\footnotesize {note}}}" for note in notes]
        closing = [bottom, *(_latex_row([_spanning(note, len(columns), "l")]) for note in notes)]
    yield from [*closing, "\\end{tabular}\n"]


def _latex_titles(table: ResultTable) -> Iterator[str]:
    if not table.groups:
        return
    titles = [_spanning(_latex(title), span, "c") for title, span in table.groups]
    yield _latex_row([""] * table.n_names + titles)
    start = table.n_names
    for title, span in table.groups if table.booktabs else ():
        yield f"\\cmidrule(lr){{{start + 1}-{start + span}}}\n" * bool(title)
        start += span


def _markdown_cell(cell: object, digits: int) -> str:
    return "&emsp;" * isinstance(cell, Indented) + _markdown(cell_text(cell, digits))


def _latex_cell(cell: object, digits: int) -> str:
    if not isinstance(cell, Cell) or cell.error:
        return "\\quad " * isinstance(cell, Indented) + _latex(cell_text(cell, digits))
    figure = re.sub(r"(?<!\w)-", "$-$", _latex(cell.value))
    return f"{figure}\\rlap{{$^{{{cell.marks}}}$}}" if cell.marks else figure


def _escaped_columns(
    table: ResultTable, escaped: Callable[[object], str], bold: str
) -> list[list[str]]:
    columns = [[escaped(cell) for cell in column] for column in table.columns]
    if table.marked is not None:
        for column in columns:
            column[table.marked] = column[table.marked] and bold.format(column[table.marked])
    return columns


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", " ".join(text.splitlines())).translate(_HTML)


def _latex(text: str) -> str:
    composed = unicodedata.normalize("NFC", " ".join(text.splitlines()))
    return _MARKED.sub(_with_accent, composed.translate(_LATEX))


def _with_accent(match: re.Match[str]) -> str:
    """A mean's bar or an estimate's hat, where Unicode has no composed letter."""
    return f"$\\{_ACCENTS[match[2]]}{{{match[1].strip('$')}}}$"


def _latex_row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + " \\\\\n"


def _spanning(code: str, span: int, side: str) -> str:
    return f"\\multicolumn{{{span}}}{{{side}}}{{{code}}}"
