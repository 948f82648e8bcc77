"""From a finished fit to what a model keeps: centred shapes, their standard errors and their
edf."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from shrinkwood.additive.fitting import AdditiveFit
from shrinkwood.additive.shapes import Shape
from shrinkwood.additive.terms import Term
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.records import saved


@saved("FittedTerms")
@dataclass(frozen=True)
class FittedTerms:
    """An intercept per equation; the rest is by term. One that never varied has no shape.

    The design's terms come first. Then come the pairs that were `found`, by their positions.
    """

    intercepts: Annotated[np.ndarray, "equations"]
    shapes: Annotated[list[Shape | None], "terms"]
    kinds: Annotated[list[str], "terms"]
    edf: Annotated[np.ndarray, "terms"]
    spreads: Annotated[np.ndarray, "terms"]
    found: tuple[tuple[int, int], ...] = ()

    def check(self) -> None:
        if any(shape.effects.shape[1:] != self.intercepts.shape for shape in self.shapes if shape):
            raise ShrinkwoodError("The additive model's shapes do not match each other.")


def fitted_terms(
    fit: AdditiveFit, terms: list[Term | None], found: list[tuple[int, int]], baseline: int | None
) -> FittedTerms:
    """With a `baseline` class, every other one is measured against it.

    The variance of such a difference is taken as the sum of its two classes' variances.
    """
    n_equations = len(fit.equations)
    intercepts = np.zeros(n_equations)
    by_term: dict[Term | None, tuple[Shape | None, str, float, float]] = {}
    for equations in zip(*fit.equations, strict=True):
        block = equations[0].block
        coefficients = np.column_stack([equation.coefficients for equation in equations])
        coefficient_edf = np.sum(
            [equation.posterior.coefficient_edf for equation in equations], axis=0
        )
        if baseline is not None:
            coefficients = coefficients - coefficients[:, [baseline]]
            coefficient_edf *= 1 - 1 / n_equations
        intercepts += coefficients[0]
        undersmoothed = [equation.undersmoothed_posterior() for equation in equations]
        noises = [equations[0].dispersion * e.by_coefficient(e.design_effects) for e in equations]
        for term, span in block.spans.items():
            by_equation = []
            for (posterior, bias), noise in zip(undersmoothed, noises, strict=True):
                if term is block.absorbed:
                    by_equation.append(noise[span] * posterior.variances[span] + bias[span] ** 2)
                else:
                    scales = np.sqrt(noise[span])
                    covariance = scales * posterior.covariance(span) * scales[:, None]
                    by_equation.append(
                        term.variances(covariance + np.outer(bias[span], bias[span]))
                    )
            variances = np.maximum(np.column_stack(by_equation), 0)
            if baseline is not None:
                variances += variances[:, [baseline]]
                variances[:, baseline] = 0
            shape, mean = term.shape(coefficients[span], np.sqrt(variances))
            intercepts += mean
            spread = np.sqrt(term.mean_squares(shape).sum() / max(1, n_equations - 1))
            by_term[term] = shape, term.kind, coefficient_edf[span].sum(), spread
    rows = [by_term.get(term, (None, "constant", 0.0, 0.0)) for term in terms]
    return FittedTerms(
        intercepts,
        [row[0] for row in rows],
        [row[1] for row in rows],
        np.array([row[2] for row in rows]),
        np.array([row[3] for row in rows]),
        tuple(found),
    )
