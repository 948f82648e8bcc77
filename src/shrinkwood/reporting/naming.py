"""Columns and their values as a reader knows them."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table, label
from shrinkwood.design.wording import Coefficient, Wording, coefficients_of, distinct_labels
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.language import _, localised, number, percent, quote

_BEYOND_YEARS = 9999


def labels_of(table: Table) -> dict[str, str]:
    return distinct_labels(table.variable_labels)


def titled_column(table: Table, name: str) -> str:
    return labels_of(table).get(name, name)


def term_namer(table: Table, design: Design) -> Callable[[object], str]:
    """Words a row of a coefficient table, after its class in a multinomial model."""
    coefficients, wording = coefficients_of(design), Wording(labels_of(table))
    coefficients["Intercept"] = Coefficient("Intercept", "Intercept")

    def worded(coefficient: Coefficient) -> str:
        term, baselines = (
            wording.of_coefficient(coefficient),
            (p.baseline for p in coefficient.parts),
        )
        levels = ", ".join(str(level) for level in baselines if level not in (None, "False"))
        return _("{term} (against {baseline})", term=term, baseline=levels) if levels else term

    def name(key: object) -> str:
        *classes, term = map(str, key if isinstance(key, tuple) else [key])
        return " · ".join([*classes, worded(coefficients[term]) if term in coefficients else term])

    return name


def positive_class(result: Comparison) -> str:
    sample = result.state.sample
    return quote(label(np.asarray(sample.classes)[sample.positive]))


def as_typed(value: Any) -> str:
    """No padding with zeros, and no separator in what may be a year."""
    if pd.isna(value):
        return _("missing")
    if isinstance(value, pd.Timestamp):
        return str(value.date())
    if not (pd.api.types.is_float(value) or pd.api.types.is_integer(value)):
        return label(value)
    return localised(f"{value:.4g}") if 1e-4 <= abs(value) < _BEYOND_YEARS else number(value, 4)


def all_as_typed(values: list[Any]) -> list[str]:
    """Values of one column: if one is too large to be a year, all get their separators."""
    if all(map(pd.api.types.is_number, values)) and max(map(abs, values)) >= _BEYOND_YEARS:
        return [number(value, 4) if abs(value) >= 1000 else as_typed(value) for value in values]
    return [*map(as_typed, values)]


def roughly(value: float, span: float = math.inf) -> str:
    """Three significant digits, as in 157,000, or more if such values differ only by `span`."""
    digits = 3 + int(math.log10(abs(value) / span)) if 0 < span < abs(value) < math.inf else 3
    return number(float(f"{value:.{digits}g}"), digits)


def share(value: float) -> str:
    """With a decimal where a whole percentage would say too little."""
    return percent(value, int(abs(value) < 0.0995 or 0.99 < value < 1))


def signed(text: str) -> str:
    """A formatted change with its sign, unless it rounds to zero."""
    if text.startswith("-"):
        return text.replace("-", "−")
    return f"+{text}" if re.search("[1-9∞]", text) else text


def records(table: pd.DataFrame, index_name: str) -> list[dict[str, Any]]:
    """A table's rows for JSON, which has null and no infinity."""
    rows = table.rename_axis(index_name).reset_index().replace([np.inf, -np.inf], np.nan)
    return list(rows.astype(object).where(rows.notna(), None).to_dict("records"))
