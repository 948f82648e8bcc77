"""The sections that every report has: findings, the data as read, and how to reproduce it."""

import platform
from importlib.metadata import version
from typing import Any

import pandas as pd

from shrinkwood import __version__
from shrinkwood.design.frames.table import Table
from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import Survey
from shrinkwood.language import _, deferred, number
from shrinkwood.reporting.analysis.overview import columns_used, data_as_read
from shrinkwood.reporting.page import MOST_ROWS, Block, Caution, CodeBlock, Section
from shrinkwood.tables import describe_reading

_FINDING_TITLES = {
    "censoring": deferred("This looks like a time to an event"),
    "leakage": deferred("A predictor gives the answer away"),
    "no_better_than_baseline": deferred("No clear pattern"),
    "ranking_only": deferred("A ranking, but no sure probabilities"),
    "extrapolation": deferred("New rows unlike the data"),
    "missing_code": deferred("A code for missing values"),
    "separation": deferred("Perfect separation"),
    "overfit": deferred("Overfitting"),
    "rare_class": deferred("A rare class"),
    "influential_rows": deferred("Influential rows"),
    "collinearity": deferred("Collinearity"),
    "unstable_selection": deferred("Unstable selection"),
    "aliased": deferred("Redundant columns"),
    "series": deferred("A series in time"),
    "identifier": deferred("Set aside"),
    "unequal_errors": deferred("Errors differ between groups"),
    "misspecified": deferred("The linear model misses the shape"),
    "nonproportional": deferred("Hazard ratios change with time"),
    "count_response": deferred("The response looks like a count"),
    "copied_rows": deferred("Copied rows"),
    "outliers": deferred("Stray values"),
    "skipped": deferred("Skipped on a table of this shape"),
    "dropped_rows": deferred("Missing values"),
}
_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba")


def titled(findings: pd.DataFrame) -> list[Caution]:
    rows = findings.itertuples()
    return [Caution(row.kind, _(_FINDING_TITLES[row.kind]), row.message, row.terms) for row in rows]


def data_section(table: Table, sample: Sample) -> Section:
    blocks: list[Block] = [
        _(
            "The table has {rows} rows and {columns} columns. The analysis uses {used} rows and the"
            " columns below.",
            rows=number((table.origin or sample).n_table),
            columns=number(len(table.names)),
            used=number(sample.n),
        )
    ]
    if table.origin is not None:
        blocks.append(_("The figures below describe those rows, not the whole table."))
    if table.reading:
        blocks.append(" ".join(describe_reading(table.reading)))
    names = columns_used(table, sample.design)
    shown = names[:MOST_ROWS]
    blocks.append(data_as_read(table, shown, sample.design).without_rows(len(names) - len(shown)))
    return Section("data", _("The data as read"), blocks, is_folded=True)


def call(function: str, *arguments: str, **options: Any) -> str:
    """A line of Python. `arguments` are code; `options` are values, left out when None."""
    shown = [f"{name}={_literal(value)}" for name, value in options.items() if value is not None]
    return f"{function}({', '.join([*arguments, *shown])})"


def _literal(value: Any) -> str:
    if isinstance(value, Survey):
        return f"sw.{value!r}"
    text = " ".join(repr(value).split()) if not isinstance(value, str) else repr(value)
    return text if isinstance(value, str) or len(text) < 300 else "..."


def reproduction_section(loading: str, lines: list[str], seed: int) -> Section:
    versions = [f"shrinkwood {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{name} {version(name)}" for name in _LIBRARIES]
    blocks: list[Block] = [
        CodeBlock("\n".join(["import shrinkwood as sw", "", f"data = {loading}", *lines])),
        _("Random seed: {seed}. Versions: {versions}.", seed=seed, versions=", ".join(versions)),
    ]
    return Section("reproduce", _("To reproduce it"), blocks, is_folded=True)
