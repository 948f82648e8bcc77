"""New rows, coded as a fitted design coded its training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.columns import (
    Columns,
    replay_columns,
)
from shrinkwood.design.complete_rows import complete_rows
from shrinkwood.design.design import Design
from shrinkwood.design.formula.comparisons import on_local_clock
from shrinkwood.design.frames.containers import frame_of_cells
from shrinkwood.design.frames.table import Table, as_frame, as_matrix, as_table
from shrinkwood.design.new_levels import NewLevels, new_level_masks
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.roles import (
    NO_ROLES,
    Roles,
)
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError


def new_sample(
    design: Design,
    data: Any,
    y: Any = None,
    *,
    model_name: str,
    task: Task = "unsupervised",
    classes: np.ndarray | None = None,
    roles: Roles = NO_ROLES,
    sample_weight: Any = None,
    keeps_unknown: bool = False,
) -> Sample:
    """The usable rows of new data under a fitted design; with a `task`, their response too.

    A row with a level that the fit never saw is left out, or with `keeps_unknown` marked.
    """
    frame = _as_cells(design, data, model_name) if _is_fit_on_cells(design) else None
    frame = as_frame(data) if frame is None else frame
    schema, levels = design.schema, dict[str, list[str]]()
    positional = not design.by_name or (frame is None and design.missing != "drop")
    if positional and not (schema.factors or design.formula.expressions or design.formula.response):
        table, columns = None, Columns(as_matrix(data if frame is None else frame))
        _check_width(columns.numbers.shape[1], len(schema.numbers), model_name)
        only_predicts = task == "unsupervised" and sample_weight is None and not roles.given()
        if only_predicts and _is_small_and_finite(columns.numbers):
            n, rows = columns.n, np.arange(columns.n)
            return Sample(design, columns, rows, rows, n, n, new_levels=NewLevels(n))
    else:
        table = on_local_clock(design.formula.nodes(), as_table(data if frame is None else frame))
        levels, columns = replay_columns(schema, table, design.vocabularies)
        if design.instruments and task != "unsupervised":
            columns = replace(columns, instruments=_replay_instruments(design.instruments, table))
    sample, _ = complete_rows(
        design, columns, table, y, task, roles, sample_weight, classes, is_training=False
    )
    in_table = new_level_masks(design, levels, columns)
    if not in_table:
        return replace(sample, new_levels=NewLevels(sample.n))
    has_new_level = np.any([*in_table.values()], axis=0)
    new_levels = NewLevels.of(design, levels, sample.columns)
    sample = replace(sample, new_levels=new_levels, has_new_level=has_new_level)
    if not keeps_unknown:
        return sample.take(np.flatnonzero(~has_new_level[sample.rows]))
    unknown = new_level_masks(design, levels, sample.columns)
    codes = sample.columns.codes
    codes = codes | {name: np.where(mask, -1, codes[name]) for name, mask in unknown.items()}
    return replace(sample, columns=replace(sample.columns, codes=codes, unknown=unknown))


def _is_small_and_finite(numbers: Any) -> bool:
    """On so few cells, the usual search for gaps would take longer than the prediction."""
    is_small = isinstance(numbers, np.ndarray) and numbers.size < 10_000
    return is_small and bool(np.isfinite(numbers).all())


def _replay_instruments(design: Design, table: Table) -> Columns | None:
    """None unless the table has them all, at known levels: a score does not need them."""
    if not all(name in table for name in design.schema.sources()):
        return None
    table = on_local_clock(design.formula.nodes(), table)
    new, columns = replay_columns(design.schema, table, {})
    return None if new_level_masks(design, new, columns) else columns


def _is_fit_on_cells(design: Design) -> bool:
    """Whether the training rows were a matrix with words, whose columns became x0, x1..."""
    if design.formula.response or not design.schema.factors:
        return False
    return all(term == (f"x{index}",) for index, term in enumerate(design.formula.terms))


def _as_cells(design: Design, data: Any, model_name: str) -> pd.DataFrame | None:
    """A matrix or a list of rows, whose factors stay factors even if this batch has no word."""
    if not isinstance(data, list | tuple | np.ndarray):
        return None
    cells = np.asanyarray(data, object)
    if cells.ndim != 2:
        return None
    _check_width(cells.shape[1], len(design.formula.terms), model_name)
    return frame_of_cells(cells, design.schema.factors)


def _check_width(width: int, expected: int, model_name: str) -> None:
    if width != expected:
        raise ShrinkwoodError(
            "X has {width} features, but {model_name} is expecting {expected} features as input.",
            width=width,
            model_name=model_name,
            expected=expected,
        )
