"""The bases of `bs` and `ns`, as R's splines package builds them."""

import numpy as np


def b_splines(x: np.ndarray, knots: np.ndarray, degree: int) -> np.ndarray:
    from scipy.interpolate import BSpline

    return np.asarray(BSpline(knots, np.eye(len(knots) - degree - 1)[:, 1:], degree)(x))


def natural_splines(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The cubic splines that have no curvature at the end knots, and go straight beyond them."""
    from scipy.interpolate import BSpline

    selection, ends = np.eye(len(knots) - 4)[:, 1:], knots[[0, -1]]
    # Householder's reflections follow the sign of a zero; R takes every zero as positive.
    second_derivatives = BSpline(knots, selection, 3)(ends, nu=2) + 0.0
    natural = BSpline(
        knots, selection @ np.linalg.qr(second_derivatives.T, "complete")[0][:, 2:], 3
    )
    inside = np.clip(x, *ends)
    end_derivatives = natural(ends, nu=1)[(x > ends[0]).astype(np.intp)]
    return np.asarray(natural(inside) + (x - inside)[:, None] * end_derivatives)
