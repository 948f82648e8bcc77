"""The controls as learners should see them: without the treatment, and without outliers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy import sparse

from shrinkwood.design.formula.expressions import BASES, without_factor
from shrinkwood.design.layout import Layout
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.seeds import random_rows

_TAIL = 0.1  # the share of rows, at each end, that may be outliers
_OUTLIER_GAP = 3  # times the span of the values before it
_QUANTILE_ROWS = 2_000
_POLYNOMIAL = {"column", "constant", "I", "+", "-", "*", "**", "scale", *BASES}


def without_variables(sample: Sample, names: Collection[str]) -> Sample:
    """These rows under a formula whose terms have lost these variables: a:b becomes b."""
    design, columns = sample.design, sample.columns
    formula, schema = design.formula, design.schema
    shortened = (tuple(name for name in term if name not in names) for term in formula.terms)
    terms = list({frozenset(term): term for term in shortened if term}.values())
    expressions = {name: e for name, e in formula.expressions.items() if name not in names}
    formula = replace(formula, terms=terms, expressions=expressions)

    def kept(by_variable: dict) -> dict:
        return {name: value for name, value in by_variable.items() if name not in names}

    numbers = [j for j, name in enumerate(schema.numbers) if name not in names]
    columns = replace(columns, numbers=columns.numbers[:, numbers], codes=kept(columns.codes))
    schema = replace(
        schema,
        numbers=[schema.numbers[j] for j in numbers],
        factors=kept(schema.factors),
        levels=kept(schema.levels),
    )
    design = replace(
        design,
        formula=formula,
        schema=schema,
        level_counts=kept(design.level_counts),
        indicators=[name for name in design.indicators if name not in names],
        layout=Layout([], [], np.zeros(1, np.intp), []),
    )
    return replace(sample, design=design.learned(columns, sample.counts), columns=columns)


def without_roles(sample: Sample, roles: Collection[str]) -> Sample:
    """A regression's formula names the treatment, but no control may read it or its instrument."""
    formula = sample.design.formula
    readers = [name for name in formula.variables() if set(formula.sources_of(name)) & {*roles}]
    for name in readers:
        if name not in roles and without_factor(formula.expressions[name]).operation != "column":
            raise ShrinkwoodError(
                "The control {term} is computed from {column!r}, whose effect is sought. Take it"
                " out of the formula.",
                term=name,
                column=next(column for column in formula.sources_of(name) if column in roles),
            )
    return without_variables(sample, readers) if readers else sample


def without_outliers(sample: Sample) -> Sample:
    """With a value such as 9999, which would flatten a linear learner, moved to the nearest decile.

    A far value is real, and stays, if the outcome or the dose of its rows is far out too.
    """
    design, numbers = sample.design, sample.columns.numbers
    if sparse.issparse(numbers) or not numbers.size:
        return sample
    exact = {
        name
        for expression in design.expressions()
        if expression.operation != "C"
        and any(node.operation not in _POLYNOMIAL for node in expression.walk())
        for name in expression.columns()
    }
    subsample = np.sort(numbers[random_rows(sample.n, _QUANTILE_ROWS, 0)], axis=0)
    ranks = np.outer([_TAIL, 1 - _TAIL], np.isfinite(subsample).sum(axis=0)).astype(np.intp)
    low, high = np.take_along_axis(subsample, ranks, axis=0)
    overshoot = np.fmax(np.fmax.reduce(numbers) - high, low - np.fmin.reduce(numbers))
    responses = np.column_stack([sample.y, sample.roles.treatment])
    replaced = {}
    for j in np.flatnonzero(overshoot > _OUTLIER_GAP * (high - low)):
        if design.schema.numbers[j] not in exact:
            x = _without_high_outliers(numbers[:, j], low[j], high[j], responses)
            replaced[j] = -_without_high_outliers(-x, -high[j], -low[j], responses)
    if not replaced:
        return sample
    numbers = numbers.copy(order="K")
    numbers[:, list(replaced)] = np.column_stack(list(replaced.values()))
    return replace(sample, columns=replace(sample.columns, numbers=numbers))


def _without_high_outliers(
    x: np.ndarray, low: float, high: float, responses: np.ndarray
) -> np.ndarray:
    """`low` and `high` bound the bulk of `x`."""
    tail = np.unique(x[x >= high])
    spans = tail[:-1] - low
    is_gap = (spans > 0) & (np.diff(tail) > _OUTLIER_GAP * spans)
    if not is_gap.any():
        return x
    edge = tail[is_gap.argmax()]
    is_beyond = x > edge
    least, most = responses[~is_beyond].min(axis=0), responses[~is_beyond].max(axis=0)
    is_far = np.abs(responses[is_beyond] - (least + most) / 2) > 0.75 * (most - least)
    return x if is_far.any(axis=1).mean() > 0.5 else np.where(is_beyond, high, x)
