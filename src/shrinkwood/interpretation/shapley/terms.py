"""Exact Shapley values of a sum of terms, each of which reads a few variables."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from shrinkwood.design.formula.expressions import column
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.sums import Product, Sum
from shrinkwood.interpretation.shapley.game import Game, Output
from shrinkwood.numerics.distances import as_dense

MOST_IN_A_TERM = 12
"""Variables: every subset of them is tried."""

Subset = tuple[int, ...]


def groups_read(parts: Sum, game: Game) -> list[Sequence[str]]:
    """The variables of each function that `parts.terms` adds up."""
    design = game.rows.design
    reads = design.term_sources() if parts.reads is None else parts.reads
    return [*reads, *(offset.columns() for offset in design.formula.offsets)]


def term_values(parts: Sum, game: Game, output: Output) -> np.ndarray:
    """Rows by variables by outputs, where `output` gives `parts.terms`."""
    values = np.zeros((game.rows.n, len(game.variables), output(game.rows.take(slice(1))).shape[1]))
    groups = groups_read(parts, game)
    for product in parts.products:
        _add_pair(values, game, product)
        output = partial(_without, product, output)
    # A level that the fit never saw has no column in the matrix.
    if parts.coefficients is None or game.rows.columns.unknown or game.background.columns.unknown:
        _add_any_terms(values, game, output, groups)
        return values
    coefficients = np.atleast_2d(parts.coefficients).T
    solved = _add_linear_terms(values, game, coefficients)
    sources = game.rows.design.term_sources()
    # Terms come first among the groups, and absorbed factors and offsets after them.
    others = [g for t, g in enumerate(groups) if t >= len(sources) or not solved[t]]
    solved_coefficients = coefficients * solved[game.rows.design.term_of, None]
    _add_any_terms(
        values, game, lambda rows: output(rows) - rows.matrix() @ solved_coefficients, others
    )
    return values


def _add_pair(values: np.ndarray, game: Game, product: Product) -> None:
    """It is linear in each factor, so the background's mean factor stands for its rows."""
    (a, b), (background_a, background_b) = map(product.factors, (game.rows, game.background))
    baseline = game.weights @ np.einsum("ir,irk->ik", background_a, background_b)
    first, second = game.positions(product.columns)
    worths = {
        (first,): a @ np.tensordot(game.weights, background_b, 1),
        (second,): (game.weights @ background_a) @ b,
        (min(first, second), max(first, second)): np.einsum("ir,irk->ik", a, b),
    }
    _share_out(values, set(worths), lambda subset: worths[subset] - baseline)


def _without(product: Product, output: Output, rows: Sample) -> np.ndarray:
    return np.asarray(output(rows) - np.einsum("ir,irk->ik", *product.factors(rows)))


def _subsets(group: Sequence[int]) -> Iterator[Subset]:
    for size in range(1, len(group) + 1):
        yield from combinations(sorted(group), size)


def _share_out(values: np.ndarray, subsets: set[Subset], worth: Callable[[Subset], Any]) -> None:
    """Share equally what each set is `worth` beyond its own subsets (Harsanyi's dividends)."""
    dividends: dict[Subset, np.ndarray] = {}
    for subset in sorted(subsets, key=lambda members: (len(members), members)):
        inner = (dividends[part] for part in _subsets(subset) if part != subset)
        dividends[subset] = worth(subset) - sum(inner)
        values[:, subset] += dividends[subset][:, None] / len(subset)


def _add_any_terms(
    values: np.ndarray, game: Game, output: Output, groups: list[Sequence[str]]
) -> None:
    subsets = {subset for group in groups for subset in _subsets(game.positions(set(group)))}
    if not subsets:
        return
    interacting = {j for subset in subsets if len(subset) > 1 for j in subset}
    baseline = game.weights @ output(game.background)
    # The effect of a variable that interacts with none is the same beside any one row.
    alone = game.against(np.array([game.weights.argmax()]))
    of_background = replace(alone, rows=game.background)

    def worth(subset: Subset) -> np.ndarray:
        from_row = np.isin(np.arange(len(game.variables)), subset)[None]
        if subset[0] in interacting:
            return game.mean_mix(output, from_row)[:, 0] - baseline
        mean = game.weights @ of_background.mean_mix(output, from_row)[:, 0]
        return alone.mean_mix(output, from_row)[:, 0] - mean

    _share_out(values, subsets, worth)


def _add_linear_terms(values: np.ndarray, game: Game, coefficients: np.ndarray) -> np.ndarray:
    """Solve the terms that are products of functions of one variable each, and say which."""
    design, place = game.rows.design, {name: j for j, name in enumerate(game.variables)}
    sources, formula = design.term_sources(), design.formula
    solved = np.array([len(names) == 1 for names in sources], bool)
    columns = np.flatnonzero(solved[design.term_of])
    owners = np.array([place[sources[t][0]] for t in design.term_of[columns]], np.intp)
    means = game.weights @ game.background.matrix()
    for output, coef in enumerate(coefficients.T):
        spread = sparse.csr_array((coef[columns], (columns, owners)), (len(coef), len(place)))
        values[:, :, output] = as_dense(game.rows.matrix() @ spread) - means @ spread
    for t, term in enumerate(formula.terms):
        if len(sources[t]) > 1 and all(len(formula.sources_of(v)) == 1 for v in term):
            _add_product(values, game, t, coefficients)
            solved[t] = True
    return solved


def _add_product(values: np.ndarray, game: Game, t: int, coefficients: np.ndarray) -> None:
    """An interaction is linear in what the background brings to it, so a mean stands for it."""
    design = game.rows.design
    term, (start, stop) = design.formula.terms[t], design.layout.starts[t : t + 2]
    owners = game.positions(design.formula.sources_of(variable)[0] for variable in term)
    row_blocks, background_blocks = (
        [_block(side, variable, variable in design.layout.reduced[t]) for variable in term]
        for side in (game.rows, game.background)
    )
    axes, row, output = list(range(len(term))), len(term), len(term) + 1
    # In a term's columns the first variable varies fastest.
    cells = coefficients[start:stop].reshape(
        *(b.shape[1] for b in row_blocks[::-1]), coefficients.shape[1]
    )

    def mean_mix(subset: Subset) -> np.ndarray:
        row_axes = [k for k in axes if owners[k] in subset]
        background_axes = [k for k in axes if k not in row_axes]
        blocks = (item for k in background_axes for item in (background_blocks[k], [row, k]))
        mean = np.einsum(game.weights, [row], *blocks, background_axes, optimize=True)
        left = np.einsum(cells, [*axes[::-1], output], mean, background_axes, [*row_axes, output])
        if not row_axes:
            return left
        blocks = (item for k in row_axes for item in (row_blocks[k], [row, k]))
        return np.einsum(left, [*row_axes, output], *blocks, [row, output], optimize=True)

    baseline = mean_mix(())
    _share_out(values, set(_subsets([*{*owners}])), lambda subset: mean_mix(subset) - baseline)


def _block(sample: Sample, variable: str, is_reduced: bool) -> np.ndarray:
    """The columns that one variable of the formula brings to a product."""
    design = sample.design
    columns = sample.columns if design.fills is None else design.fills.applied(sample.columns)
    if variable in design.schema.levels:
        levels = np.arange(is_reduced, len(design.schema.levels[variable]))
        return (columns.codes[variable][:, None] == levels).astype(np.float64)
    expression = design.formula.expressions.get(variable) or column(variable)
    return design.evaluated(expression, design.state, columns).reshape(sample.n, -1)
