"""A table's headers and cells as delimited text, in which no cell is a formula."""

import re
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shrinkwood.results.table import ResultTable, plain_text
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map
from shrinkwood.tables.arrow_text import TEXT, beyond_numerals, layout, with_decimal_commas
from shrinkwood.tables.numbers import parse_number

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠].|[\t\r]", re.DOTALL)
# Python's \s, for Arrow's patterns.
_BLANKS = "[\t-\r\x1c- \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]*"
_SLICE_CELLS, _SLICES_AT_ONCE = 250_000, 16


def write_csv(parts: Iterable[ResultTable], stream: Any, separator: str, decimal: str) -> None:
    """Arrow's own writer quotes every text or none, so its functions join the cells."""
    for position, part in enumerate(map(ResultTable.laid_out, parts)):
        if not part.headers:
            return
        if position == 0:
            names = [pd.array([header], "str") for header in part.full_headers]
            stream.write(_lines(separator, decimal, names))
        # Dates come with a time only in a column that needs one.
        columns = [
            (c.astype("str") if c.dtype.kind == "M" else c).array for _, c in part.body.items()
        ]
        slices = row_blocks(len(part.body), _SLICE_CELLS // len(columns) + 100)
        for batch in row_blocks(len(slices), _SLICES_AT_ONCE):
            cells = ([column[rows] for column in columns] for rows in slices[batch])
            for lines in thread_map(_lines, cells, separator, decimal, n_jobs=-1):
                stream.write(lines)


def _lines(separator: str, decimal: str, columns: list[Any]) -> memoryview:
    cells = [_spelt(column, decimal) for column in columns]
    parts_values = separator in f"{decimal}+-" or separator.isalnum()
    for j, column in enumerate(columns):
        if parts_values or column.dtype.kind not in "iufb":
            cells[j] = _safe(cells[j], separator)
    if len(cells) == 1:  # an empty line is no row
        cells = [pc.replace_substring_regex(cells[0].fill_null(""), "^$", '""')]
    cells[-1] = _joined(cells[-1], _text("\n"), between="")
    return layout(_joined(*cells, between=separator))[0].data


def _text(text: str) -> pa.Scalar:
    return pa.scalar(text, TEXT)


def _joined(*cells: Any, between: str) -> pa.Array:
    return pc.binary_join_element_wise(*cells, _text(between), null_handling="replace")


def _spelt(column: Any, decimal: str) -> pa.Array:
    """Each value as Python spells it."""
    if column.dtype.kind == "f":
        cells = _floats(column.to_numpy(np.float64, na_value=np.nan))
        return with_decimal_commas(cells) if decimal == "," else cells
    if isinstance(column.dtype, pd.StringDtype):
        cells = pa.array(column, TEXT)
        return cells.combine_chunks() if isinstance(cells, pa.ChunkedArray) else cells
    if column.dtype.kind in "iub" and not column.isna().any():
        cells = pa.array(np.asarray(column))
        is_truth = column.dtype.kind == "b"
        return pc.if_else(cells, _text("True"), _text("False")) if is_truth else cells.cast(TEXT)
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = _spelt(column.categories.astype(object).array, decimal)
        return levels.take(pa.array(column.codes, mask=column.codes < 0))

    def spelt(value: object) -> str:
        if isinstance(value, float | np.floating | Decimal):
            digits = f"{value:f}" if isinstance(value, Decimal) else repr(float(value))
            return "" if value != value else digits.replace(".", decimal)
        return plain_text(value)

    return pa.array(list(map(spelt, column.tolist())), TEXT)


def _floats(values: np.ndarray) -> pa.Array:
    """Arrow finds the same shortest digits as Python, but writes 2.0, 1e-05 and 1e+10 otherwise."""
    cells = pa.array(values, from_pandas=True).cast(TEXT)
    size = np.abs(values)
    if (is_integer := values == np.rint(values)).any():
        cells = pc.if_else(is_integer, _joined(cells, _text(".0"), between=""), cells)
    if (is_extreme := ((size < 1e-4) & (size > 0)) | (size >= 1e10)).any():
        spelt = pa.array(list(map(repr, values[is_extreme].tolist())), TEXT)
        cells = pc.replace_with_mask(cells, is_extreme, spelt)
    return cells


def _safe(cells: pa.Array, separator: str) -> pa.Array:
    """With quotes, and apostrophes before formulas, where they are needed."""
    if not len(non_numeric := beyond_numerals(cells, separator)):
        return cells
    if len(non_numeric) == len(cells):
        return _escaped(cells, separator)
    candidates = cells.take(non_numeric)
    if (escaped := _escaped(candidates, separator)).equals(candidates):
        return cells
    return pc.replace_with_mask(cells, np.isin(np.arange(len(cells)), non_numeric), escaped)


def _escaped(cells: pa.Array, separator: str) -> pa.Array:
    # A spreadsheet that splits at another separator must not find a formula either.
    needs_quotes = rf'[\x{{{ord(separator):x}}}"\r\n]|[;,\t]{_BLANKS}[=+\-@]'
    may_run = rf"^{_BLANKS}[=+\-@＝＋－＠]|^[\t\r]"
    if not _matching(cells, f"{needs_quotes}|{may_run}").true_count:
        return cells
    is_signed = pc.and_not(
        _matching(cells, may_run), _matching(cells, r"^-[0-9]+([.,][0-9]+)?([eE][-+]?[0-9]+)?$")
    )
    if is_signed.true_count:
        inert = pa.array(list(map(_inert, cells.filter(is_signed).to_pylist())), TEXT)
        cells = pc.replace_with_mask(cells, is_signed, inert)
    quoted = _joined(_text('"'), pc.replace_substring(cells, '"', '""'), _text('"'), between="")
    return pc.if_else(_matching(cells, needs_quotes), quoted, cells)


def _matching(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern).fill_null(False)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts with = + - or @, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA.match(text) and parse_number(text.strip()) is None else text
