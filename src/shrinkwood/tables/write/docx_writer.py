"""A table as a Word document, ruled as journals rule theirs."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.results.table import Cell, Indented, ResultTable, cell_text

_MOST_COLUMNS, _MOST_ROWS = 63, 5_000
_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")
_HEAVY, _LIGHT = 10, 4  # in eighths of a point
# In points.
_TEXT, _NOTE, _CHARACTER, _STAR, _PADDING, _MARGIN = 10, 9, 5.6, 5, 14, 64


def write_docx(parts: Iterable[ResultTable], stream: BinaryIO, digits: int) -> None:
    import docx
    from docx.oxml import OxmlElement
    from docx.shared import Pt

    first, rows = _gathered(parts)
    document = docx.Document()
    document.core_properties.author = document.core_properties.comments = ""
    style = document.styles["Normal"]
    style.font.size, style.paragraph_format.space_after = Pt(_TEXT), Pt(1)
    style.font.name, style.paragraph_format.line_spacing = "Times New Roman", 1
    table = document.add_table(0, len(first.headers))
    widths = _fit_to_page(document.sections[0], [first.headers, *rows], digits)
    for column, width in zip(table.columns, widths, strict=True):
        column.width = Pt(width)

    if first.groups:
        cells, start = table.add_row().cells, first.n_names
        for title, span in first.groups:
            merged = cells[start].merge(cells[start + span - 1])
            _write(merged, title, "c", digits)
            start += span
    for position, values in enumerate([first.headers, *rows], -1):
        cells = table.add_row().cells
        for cell, value, side in zip(cells, values, first.alignment, strict=True):
            _write(cell, value, side, digits, is_bold=position == first.marked)
        if position == 0 or position in first.rules:
            _rule(cells, "top", _LIGHT)
    _rule(table.rows[0].cells, "top", _HEAVY)
    _rule(table.rows[-1].cells, "bottom", _HEAVY)
    for heading in table.rows[: 1 + bool(first.groups)]:
        heading._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeats on each page
    for note in first.notes:
        document.add_paragraph().add_run(_NOT_IN_XML.sub("", note)).font.size = Pt(_NOTE)
    document.save(stream)


def _gathered(parts: Iterable[ResultTable]) -> tuple[ResultTable, list[tuple[Any, ...]]]:
    tables, rows = [], list[tuple[Any, ...]]()
    for part in map(ResultTable.laid_out, parts):
        if len(rows) + len(part.body) > _MOST_ROWS or not 0 < len(part.headers) <= _MOST_COLUMNS:
            raise ShrinkwoodError(
                "A Word table takes 1 to {most_columns} columns and at most {most_rows:,} rows."
                " Write a .xlsx or .csv file instead.",
                most_columns=_MOST_COLUMNS,
                most_rows=_MOST_ROWS,
            )
        tables.append(part)
        rows += part.rows
    return tables[0], rows


def _fit_to_page(section: Any, rows: list[Any], digits: int) -> np.ndarray:
    """The columns' widths. Text may wrap but figures may not, so a wide table turns the page."""
    from docx.enum.section import WD_ORIENT
    from docx.shared import Pt

    def lengths(cell: object) -> tuple[int, int]:
        text = cell_text(cell, digits)
        if isinstance(cell, Cell):
            return len(text) + len(cell.marks), len(text) + len(cell.marks)
        return max(map(len, text.split(" "))), len(text)

    least, most = np.max([[*map(lengths, row)] for row in rows], axis=0).T * _CHARACTER + _PADDING
    section.left_margin = section.right_margin = Pt(_MARGIN)
    if least.sum() > section.page_width.pt - 2 * _MARGIN:
        section.orientation = WD_ORIENT.LANDSCAPE
        section.page_width, section.page_height = section.page_height, section.page_width
    room = section.page_width.pt - 2 * _MARGIN
    share = np.clip((room - least.sum()) / max((most - least).sum(), 1), 0, 1)
    widths = least + share * (most - least)
    return widths * room / widths.sum()


def _write(cell: Any, value: object, side: str, digits: int, is_bold: bool = False) -> None:
    from docx.enum.text import WD_ALIGN_PARAGRAPH as Align
    from docx.shared import Pt

    paragraph = cell.paragraphs[0]
    paragraph.alignment = {"l": Align.LEFT, "c": Align.CENTER, "r": Align.RIGHT}[side]
    paragraph.add_run(_NOT_IN_XML.sub("", cell_text(value, digits))).bold = is_bold or None
    if isinstance(value, Indented):
        paragraph.paragraph_format.left_indent = Pt(_TEXT)
    if isinstance(value, Cell) and value.marks:
        # An indent as wide as the stars keeps the figure itself in the middle.
        paragraph.paragraph_format.left_indent = Pt(_STAR * len(value.marks))


def _rule(cells: Iterable[Any], side: str, size: int) -> None:
    """python-docx has no call for borders."""
    from docx.oxml import OxmlElement
    from docx.oxml.ns import qn

    for properties in {cell._tc.get_or_add_tcPr() for cell in cells}:
        borders = properties.find(qn("w:tcBorders"))
        if borders is None:
            properties.append(borders := OxmlElement("w:tcBorders"))
        borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): str(size)}))
