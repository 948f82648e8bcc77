"""An additive model as a linear predictor on its basis, for marginal effects.

The coefficients' covariance is Bayesian, `dispersion * (X'WX + S)^-1` for the penalty S (Wood 2017,
section 6.10), with an allowance for the bias of shrinkage, as in the bands of the shapes.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from scipy import sparse

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.inputs import TermInput, inputs_of
from shrinkwood.additive.products import MOST_COEFFICIENTS
from shrinkwood.additive.shapes import (
    CurveShape,
    LevelShape,
    PairShape,
    Shape,
    dense_columns,
    interpolated,
)
from shrinkwood.additive.splines import NodeGrid, basis_of
from shrinkwood.additive.terms import ColumnsTerm, Term
from shrinkwood.design.columns import Columns
from shrinkwood.design.sample import bare_sample
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.linear_predictor import LinearPredictor
from shrinkwood.language import _, deferred
from shrinkwood.numerics.distances import as_dense
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved

_LEEWAY = 1e-4  # of a column's range, so that a finite difference at its end is not clipped
_ASSUMPTIONS = deferred(
    "Standard errors are Bayesian. They take the rows as independent, and any weights as"
    " precisions."
)


@saved("PosteriorCovariance")
@dataclass(frozen=True, eq=False, kw_only=True)
class PosteriorCovariance(Covariance):
    """The first axis of each array has an entry per equation, and equations are independent.

    `matrix` leaves out the levels of an absorbed factor, which come last. Given the other
    coefficients they are independent, with `level_variances`, and move by `-level_means` with them.
    """

    matrix: Annotated[np.ndarray, "equations, columns, columns"]
    level_means: Annotated[np.ndarray, "equations, levels, columns"]
    level_variances: Annotated[np.ndarray, "equations, levels"]
    biases: Annotated[np.ndarray, "equations, coefficients"]

    def _factors(self, contrasts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Two matrices with a row per contrast, whose product is their covariance."""
        (n_equations, size), width = self.biases.shape, self.matrix.shape[1]
        by_equation = contrasts.reshape(len(contrasts), size, max(1, n_equations - 1))
        by_equation = by_equation.transpose(2, 0, 1)
        if n_equations > 1:  # contrasts measure each class against the first
            by_equation = np.concatenate([-by_equation.sum(axis=0)[None], by_equation])
        levels = by_equation[..., width:]
        swept = by_equation[..., :width] - levels @ self.level_means
        levels = levels * np.sqrt(self.level_variances)[:, None]
        shared = [*levels, np.einsum("enj,ej->n", by_equation, self.biases)[:, None]]
        return np.hstack([*(swept @ self.matrix), *shared]), np.hstack([*swept, *shared])

    def of(self, contrasts: np.ndarray) -> np.ndarray:
        left, right = self._factors(contrasts)
        return left @ right.T

    def errors(self, contrasts: np.ndarray) -> np.ndarray:
        return np.sqrt(np.maximum(np.einsum("ij,ij->i", *self._factors(contrasts)), 0))

    def label(self, name_of: Callable[[str], str] = str) -> str:
        return _("Bayesian")

    def sentence(self) -> str:
        return _(_ASSUMPTIONS)

    def notes(self) -> Iterator[Note]:
        yield from super().notes() if self.rests_on_fills else [Note(_ASSUMPTIONS)]

    def check(self) -> None:
        if self.biases.shape[1] != sum(self.level_means.shape[1:]):
            raise ValueError("its biases do not match its coefficients")


@saved("BasisCoefficients")
@dataclass(frozen=True)
class BasisCoefficients:
    """A row of `values` for the intercept, then each basis function of the terms at `positions`.

    Bases are rebuilt from the shapes, with each term's `n_knots` and each function's `scales`.
    """

    values: np.ndarray
    covariance: PosteriorCovariance
    positions: list[int]
    n_knots: list[int]
    scales: np.ndarray

    def check(self) -> None:
        has_rows = self.values.T.shape == self.covariance.biases.shape
        if not has_rows or self.scales.shape != (len(self.values) - 1,):
            raise ValueError("the coefficients do not match their covariance")


def basis_coefficients(
    fit: AdditiveFit, terms: list[Term | None], rests_on_fills: bool
) -> BasisCoefficients | None:
    """None if the covariance is too large, or if blocks were fitted in turn and have none."""
    equations = [first for first, *_others in fit.equations]
    block = equations[0].block
    n_cells = len(equations) * block.size * block.n_full
    if len(fit.equations[0]) > 1 or n_cells > 2 * MOST_COEFFICIENTS**2:
        return None
    undersmoothed = [equation.undersmoothed_posterior(frees_levels=True) for equation in equations]
    posteriors, biases = zip(*undersmoothed, strict=True)
    covariance = PosteriorCovariance(
        matrix=fit.dispersion * np.array([posterior.covariance() for posterior in posteriors]),
        level_means=np.array([posterior.level_means for posterior in posteriors]),
        level_variances=fit.dispersion / np.array([p.level_precisions for p in posteriors]),
        biases=np.array(biases),
        df=max(float(fit.n_rows - equations[0].edf), 1.0)
        if fit.family.estimates_dispersion
        else None,
        kind="bayesian",
        rests_on_fills=rests_on_fills,
    )
    scales = np.ones(block.size)
    for term, span in block.spans.items():
        if isinstance(term, ColumnsTerm):
            scales[span] = term.scales
    return BasisCoefficients(
        np.column_stack([equation.coefficients for equation in equations]),
        covariance,
        [terms.index(term) for term in block.terms],
        [sum(p.size for p in term.penalties if p.kind == "spline") for term in block.terms],
        scales[1:],
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class AdditivePredictor(LinearPredictor):
    shapes: list[Shape | None]
    found: tuple[tuple[int, int], ...]
    basis: BasisCoefficients

    @cached_property
    def _splines(self) -> dict[int, np.ndarray]:
        """Each curve's basis functions at its nodes."""
        return {
            k: np.hstack(
                [
                    *basis_of(
                        NodeGrid(shape.nodes, slice(*shape.bulk)), shape.shares, n_knots
                    ).values()
                ]
            )
            for k, n_knots in zip(self.basis.positions, self.basis.n_knots, strict=True)
            if isinstance(shape := self.shapes[k], CurveShape)
        }

    def matrix(self, columns: Columns) -> Any:
        inputs = inputs_of(bare_sample(self.design, columns), self.found)
        parts = [np.empty((columns.n, 0))]
        parts += [self._basis_at(k, inputs[k]) for k in self.basis.positions]
        if self.basis.covariance.level_variances.size:
            return sparse.hstack([*map(sparse.csr_array, parts)], "csr") / self.basis.scales
        return np.hstack([*map(as_dense, parts)]) / self.basis.scales

    def _basis_at(self, position: int, term: TermInput) -> Any:
        shape = self.shapes[position]
        if isinstance(shape, CurveShape):
            places = np.interp(term.values, shape.nodes, np.arange(len(shape.nodes)))
            return interpolated(self._splines[position], places)
        if isinstance(shape, LevelShape):  # a level that the fit never saw has the last row
            return sparse.eye_array(term.n_levels + 1, term.n_levels, format="csr")[term.values]
        if isinstance(shape, PairShape):
            return shape.columns(term.values)
        assert shape is not None
        leeway = _LEEWAY * (shape.high - shape.low)
        values = dense_columns(term.values, shape.kept)
        values = np.clip(values, shape.low - leeway, shape.high + leeway) - shape.means
        return values if term.unknown is None else values * ~term.unknown[:, None]

    def unidentified(self, shifts: np.ndarray) -> np.ndarray:
        """Such as a column that never varied in the training rows."""
        return np.asarray(~shifts.any(axis=1))
