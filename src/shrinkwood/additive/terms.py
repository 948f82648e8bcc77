"""Each term's columns and penalties on the training rows, and its shape once they are fitted."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from shrinkwood.additive import kernels
from shrinkwood.additive.inputs import TermInput
from shrinkwood.additive.shapes import (
    ColumnsShape,
    CurveShape,
    LevelShape,
    Margin,
    PairShape,
    Shape,
    centred_products,
    dense_columns,
    interpolated,
    products_at_cells,
)
from shrinkwood.additive.splines import basis_of, grid_of

LEAST_TO_SMOOTH = 5
MANY_LEVELS = 10
MOST_COLUMNS = 500
_PAIR_NODES = 28
_PAIR_KNOTS = {(False, 1): 6, (False, 2): 4, (True, 1): 10, (True, 2): 7}  # by (is_marked, curves)
TALL = 16_000  # from so many rows, two-way tables beat a product of matrices


class TermPenalty(NamedTuple):
    """A ridge on `size` consecutive coefficients. One that is not `is_learned` stays negligible."""

    kind: str
    size: int
    is_learned: bool = True


class Term:
    """With `cells`, each row's node or level, its cross-products come from tables of counts."""

    kind: str
    penalties: list[TermPenalty]
    shares: np.ndarray
    cells: np.ndarray | None = None
    n_cells = 0

    @property
    def size(self) -> int:
        return sum(penalty.size for penalty in self.penalties)

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        raise NotImplementedError

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        """Of the shape's effects, from the covariance of the coefficients."""
        raise NotImplementedError

    def shape(self, coefficients: np.ndarray, errors: np.ndarray) -> tuple[Shape, np.ndarray]:
        """Centred on the training rows, with what that leaves to the intercept."""
        raise NotImplementedError

    def mean_squares(self, shape: Shape) -> np.ndarray:
        """Of its effects over the training rows, by equation."""
        return np.asarray(self.shares @ shape.effects[: len(self.shares)] ** 2)

    def from_cells(self, totals: np.ndarray) -> np.ndarray:
        """From a row per cell to a row per coefficient."""
        return totals

    def add_effect(self, total: np.ndarray, coefficients: np.ndarray) -> None:
        raise NotImplementedError

    def products(self, values: np.ndarray) -> np.ndarray:
        """Each column's product with `values`."""
        raise NotImplementedError


class CurveTerm(Term):
    def __init__(
        self,
        values: np.ndarray,
        distinct: np.ndarray,
        weights: np.ndarray,
        n_knots: int,
        is_shrunk: bool,
    ) -> None:
        grid = grid_of(distinct)
        self.nodes, self.n_cells = grid.nodes, len(grid.nodes)
        self.bulk = grid.inner.start, grid.inner.stop
        is_tall = len(values) >= TALL
        if is_tall:
            self.positions = kernels.locate(values, grid.nodes)
        else:
            self.positions = np.interp(values, grid.nodes, np.arange(self.n_cells))
        nearest = (self.positions + 0.5).astype(np.uint16)
        counts = np.bincount(nearest, weights, self.n_cells)
        self.shares = counts / counts.sum()
        parts = basis_of(grid, self.shares, n_knots)
        self.kind = "smooth" if "spline" in parts else "linear"
        self.basis = np.concatenate(list(parts.values()), axis=1)
        self.penalties = [
            TermPenalty(kind, part.shape[1], is_shrunk or kind != "linear")
            for kind, part in parts.items()
        ]
        self.cells = nearest if is_tall and self.size > 3 else None

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        return interpolated(self.basis, self.positions[rows])

    def from_cells(self, totals: np.ndarray) -> np.ndarray:
        return self.basis.T @ totals

    def add_effect(self, total: np.ndarray, coefficients: np.ndarray) -> None:
        kernels.add_interpolated(total, self.positions, self.basis @ coefficients)

    def products(self, values: np.ndarray) -> np.ndarray:
        totals = np.zeros(self.n_cells)
        kernels.spread(totals, self.positions, values)
        return self.from_cells(totals)

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        return np.asarray(np.einsum("ij,ij->i", self.basis @ covariance, self.basis))

    def shape(self, coefficients: np.ndarray, errors: np.ndarray) -> tuple[Shape, np.ndarray]:
        shape = CurveShape(self.nodes, self.bulk, self.shares, self.basis @ coefficients, errors)
        return shape, np.zeros(coefficients.shape[1])


class FactorTerm(Term):
    kind = "factor"

    def __init__(self, codes: np.ndarray, count: int, weights: np.ndarray, is_shrunk: bool) -> None:
        self.codes, self.n_cells = codes.astype(np.intp), count
        self.shares = np.bincount(self.codes, weights, count) / weights.sum()
        self.penalties = [TermPenalty("level", count, is_shrunk or count >= MANY_LEVELS)]
        if count > (3 if len(codes) >= TALL else 40):
            self.cells = codes.astype(np.min_scalar_type(max(count, 256)))

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        return (self.codes[rows, None] == np.arange(self.n_cells)).astype(np.float64)

    def add_effect(self, total: np.ndarray, coefficients: np.ndarray) -> None:
        total += coefficients[self.codes]

    def products(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.codes, values, self.n_cells)

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        with_mean = covariance @ self.shares
        return np.asarray(covariance.diagonal() - 2 * with_mean + self.shares @ with_mean)

    def shape(self, coefficients: np.ndarray, errors: np.ndarray) -> tuple[Shape, np.ndarray]:
        mean = self.shares @ coefficients
        unseen = np.zeros((1, len(mean)))
        effects = np.vstack([coefficients, unseen]) - mean
        return LevelShape(np.append(self.shares, 0), effects, np.vstack([errors, unseen])), mean


class ColumnsTerm(Term):
    """An interaction, a fixed basis or a text: its commonest columns, under one ridge."""

    kind = "columns"

    def __init__(self, matrix: np.ndarray, weights: np.ndarray) -> None:
        self.shares = shares = weights / weights.sum()
        present = shares @ (matrix != 0)
        commonest = np.sort(np.argsort(-present, kind="stable")[:MOST_COLUMNS])
        columns = dense_columns(matrix, commonest)
        varies = np.ptp(columns, axis=0) > 0
        self.kept, columns = commonest[varies], columns[:, varies]
        self.low, self.high, self.means = columns.min(0), columns.max(0), shares @ columns
        columns -= self.means
        # A rare level or word keeps its own unit, and so is shrunk more than a common one.
        self.scales = np.sqrt(shares @ columns**2 / present[self.kept])
        self.values = columns / self.scales
        self.penalties = [TermPenalty("column", len(self.kept))] if len(self.kept) else []

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        return np.asarray(self.values[rows])

    def mean_squares(self, shape: Shape) -> np.ndarray:
        return np.asarray(self.shares @ (self.values @ (shape.effects * self.scales[:, None])) ** 2)

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        return np.asarray(covariance.diagonal() / self.scales**2)

    def shape(self, coefficients: np.ndarray, errors: np.ndarray) -> tuple[Shape, np.ndarray]:
        slopes = coefficients / self.scales[:, None]
        shape = ColumnsShape(self.kept, self.low, self.high, self.means, slopes, errors)
        return shape, np.zeros(slopes.shape[1])


class PairTerm(Term):
    """What two terms do together: the products of their centred bases, as in mgcv's ti().

    Each product of a line, a spline or levels with another has a penalty of its own.
    """

    kind = "pair"

    def __init__(self, inputs: tuple[TermInput, TermInput], weights: np.ndarray) -> None:
        (first, sizes, across), (second, other_sizes, down) = (
            _margin(term, weights, n_knots)
            for term, n_knots in zip(inputs, _margin_knots(inputs), strict=True)
        )
        parts, other_parts = (np.repeat(np.arange(len(s)), s) for s in (sizes, other_sizes))
        part_of = (parts[:, None] * len(other_sizes) + other_parts).ravel()
        self.margins, self.order = (first, second), np.argsort(part_of, kind="stable")
        self.penalties = [TermPenalty("pair", size) for size in np.bincount(part_of).tolist()]
        self.positions = across, down
        n_cells = len(first.basis) * len(second.basis)
        cells = _nearest(across) * len(second.basis) + _nearest(down)
        self.shares = np.bincount(cells, weights, n_cells) / weights.sum()

    @cached_property
    def _at_cells(self) -> np.ndarray:
        return products_at_cells(self.margins)[:, self.order]

    @cached_property
    def _means(self) -> np.ndarray:
        return np.asarray(self.shares @ self._at_cells)

    def columns(self, rows: np.ndarray | slice) -> np.ndarray:
        first, second = (
            interpolated(margin.basis, positions[rows])
            for margin, positions in zip(self.margins, self.positions, strict=True)
        )
        return centred_products(first, second, self.order, self._means)

    def mean_squares(self, shape: Shape) -> np.ndarray:
        return np.asarray(self.shares @ ((self._at_cells - self._means) @ shape.effects) ** 2)

    def variances(self, covariance: np.ndarray) -> np.ndarray:
        centred = self._at_cells - self._means
        return np.asarray(np.einsum("ij,ij->i", centred @ covariance, centred))

    def shape(self, coefficients: np.ndarray, errors: np.ndarray) -> tuple[Shape, np.ndarray]:
        shape = PairShape(self.margins, self.order, self._means, self.shares, coefficients, errors)
        return shape, np.zeros(coefficients.shape[1])


def _margin_knots(inputs: tuple[TermInput, TermInput]) -> list[int]:
    """Beside a variable that is marked s(), a plain number stays a line."""
    is_marked = any(term.is_marked for term in inputs)
    is_curve = [term.kind == "numbers" and term.is_marked >= is_marked for term in inputs]
    most = _PAIR_KNOTS.get((is_marked, sum(is_curve)), 0)
    return [
        bends * (min(most, term.basis_size - 2) if term.basis_size else most)
        for term, bends in zip(inputs, is_curve, strict=True)
    ]


def pair_size(inputs: tuple[TermInput, TermInput], terms: tuple[Term, Term]) -> int:
    """The coefficients that a `PairTerm` of these terms would have."""
    return math.prod(
        1 + min(n_knots, term.bulk[1] - term.bulk[0] - 2)
        if isinstance(term, CurveTerm)
        else term.size
        for term, n_knots in zip(terms, _margin_knots(inputs), strict=True)
    )


def _margin(
    term: TermInput, weights: np.ndarray, n_knots: int
) -> tuple[Margin, list[int], np.ndarray]:
    """With the sizes of its parts, and each row's position."""
    if term.kind == "codes":
        shares = np.bincount(term.values, weights, term.n_levels) / weights.sum()
        is_seen = np.append(shares > 0, False)
        basis = (np.eye(term.n_levels + 1, term.n_levels) - shares) * is_seen[:, None]
        return Margin(None, (0, term.n_levels), basis), [term.n_levels], term.values
    grid = grid_of(np.unique(term.values), _PAIR_NODES)
    margin = Margin(grid.nodes, (grid.inner.start, grid.inner.stop), np.empty(0))
    positions = margin.positions(term.values)
    shares = np.bincount(_nearest(positions), weights, len(grid.nodes)) / weights.sum()
    parts = basis_of(grid, shares, n_knots)
    parts.pop("outlier", None)
    sizes = [part.shape[1] for part in parts.values()]
    return margin._replace(basis=np.hstack([*parts.values()])), sizes, positions


def _nearest(positions: np.ndarray) -> np.ndarray:
    return (positions + 0.5).astype(np.intp)


def terms_of(inputs: list[TermInput], weights: np.ndarray, n_equations: int) -> list[Term | None]:
    """None for a term that never varies. Where some are marked s(), plain ones are not shrunk."""
    is_automatic = not any(term_input.is_marked for term_input in inputs)
    distinct = {
        i: np.unique(term_input.values)
        for i, term_input in enumerate(inputs)
        if term_input.kind == "numbers"
    }
    smooth = {
        index
        for index, values in distinct.items()
        if (len(values) >= LEAST_TO_SMOOTH if is_automatic else inputs[index].is_marked)
    }
    n_knots = _knots_for(len(smooth), n_equations)
    terms: list[Term | None] = []
    for index, term_input in enumerate(inputs):
        term: Term | None = None
        if term_input.kind == "pair":
            if all(_varies(np.unique(margin.values)) for margin in term_input.values):
                term = PairTerm(term_input.values, weights)
        elif term_input.kind == "columns":
            term = ColumnsTerm(term_input.values, weights)
        elif term_input.kind == "codes" and term_input.values.min() < term_input.values.max():
            term = FactorTerm(term_input.values, term_input.n_levels, weights, is_automatic)
        elif term_input.kind == "numbers" and _varies(distinct[index]):
            count = (
                term_input.basis_size - 2 if term_input.basis_size else n_knots * (index in smooth)
            )
            term = CurveTerm(
                term_input.values,
                distinct[index],
                weights,
                count,
                is_automatic or term_input.is_marked,
            )
        terms.append(term if term and term.size else None)
    return terms


def _varies(distinct: np.ndarray) -> bool:
    """By more than round-off."""
    return bool(distinct[-1] - distinct[0] > 1e-13 * abs(distinct[-1]))


def _knots_for(n_smooth: int, n_equations: int) -> int:
    """The cost is cubic in the coefficients, so many curves each get fewer knots."""
    n_smooth = max(n_smooth, 1)
    wanted = min(max(160 // (n_smooth * min(n_equations, 2)), 8), 24)
    return max(min(wanted, 500 // n_smooth - 1), 0)
