"""A penalised fit of two columns, as the least residual sum of squares within a budget."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.penalized.grouped.penalty import GroupPenalty

if TYPE_CHECKING:
    from shrinkwood.penalized.base import Penalized

_ANGLES = np.linspace(0, 2 * np.pi, 361)
_CIRCLE = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])


class Constraint(NamedTuple):
    """In the plane of the two coefficients, on the scale that the penalty measures them."""

    least_squares: np.ndarray
    solution: np.ndarray
    border: np.ndarray  # of the coefficients whose penalty is at most the solution's
    root: np.ndarray  # the RSS exceeds its least by |root @ (b - least_squares)|²
    is_standardized: bool

    def contour(self, reach: float) -> np.ndarray:
        """An ellipse of equal RSS; at a `reach` of 1, the one through the solution."""
        radius = np.linalg.norm(self.root @ (self.solution - self.least_squares))
        return self.least_squares + reach * radius * np.linalg.solve(self.root, _CIRCLE.T).T


def constraint_of(model: "Penalized", data: Any, y: Any) -> Constraint:
    """`model` is a fitted `Ridge`, `Lasso` or `ElasticNet`, and `data` its training rows."""
    if not model.protocol.family_object.is_least_squares or len(model.design_.names) != 2:
        raise ShrinkwoodError(
            "plot.constraint needs a gaussian fit of two columns, such as Lasso('y ~ a + b')."
        )
    penalty = model.protocol.fitted_penalty()
    if (
        model.protocol.is_relaxed
        or model.protocol.is_adaptive
        or isinstance(penalty, GroupPenalty)
        or len(penalty.free)
        or np.isinf(penalty.l1).any()
    ):
        raise ShrinkwoodError(
            "plot.constraint needs a plain penalty on both columns. Leave out relax, adaptive,"
            " grouped, keep and penalty_factor."
        )
    sample = model.protocol.read_scored(data, y)
    if model.protocol.matches_training_data(sample) is None:
        raise ShrinkwoodError("plot.constraint needs the rows that the model was fitted on.")
    scale = penalty.scale(model.std_)
    weights = sample.weights_or_ones
    response = sample.y if sample.offset is None else sample.y - sample.offset
    table = np.column_stack([sample.dense() / np.where(scale > 0, scale, 1), response])
    if model.design_.intercept:
        table = table - np.average(table, axis=0, weights=weights)
    upper = np.asarray(np.linalg.qr(table * np.sqrt(weights)[:, None], mode="r"))
    root, solution = upper[:2, :2], model.coef_ * scale
    if len(root) < 2 or np.linalg.cond(root) > 1e12:
        raise ShrinkwoodError("The two columns are collinear, so least squares has no one answer.")

    # Along each direction, the penalty is linear · t + quadratic · t².
    budget = np.abs(solution) @ penalty.l1 + solution**2 @ penalty.l2 / 2
    linear, quadratic = np.abs(_CIRCLE) @ penalty.l1, _CIRCLE**2 @ penalty.l2 / 2
    border = np.zeros_like(_CIRCLE)
    if budget:
        border = (
            _CIRCLE * (2 * budget / (linear + np.sqrt(linear**2 + 4 * quadratic * budget)))[:, None]
        )
    least_squares = np.linalg.solve(root, upper[:2, 2])
    return Constraint(least_squares, solution, border, root, bool(penalty.standardize))
