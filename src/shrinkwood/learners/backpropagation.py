"""A network of tanh units, trained by L-BFGS from Glorot and Bengio's (2010) random start.

With a_0 the inputs, z_l = W_l a_(l-1) + b_l and a_l = tanh(z_l), it minimises

    (Σ_i w_i loss(y_i, z_L) + penalty Σ_l |W_l|² / 2) / Σ_i w_i,

for half the squared error or the log loss. Backpropagation gives the gradient δ_l a_(l-1)' in W_l,
from δ_(l-1) = (W_l' δ_l) (1 - a_(l-1)²). W is outputs by inputs, and δ is units by rows.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize


def train(
    points: Any,
    y: np.ndarray,
    weights: np.ndarray,
    hidden: tuple[int, ...],
    penalty: float,
    max_iter: int,
    seed: int,
) -> tuple[list[np.ndarray], int]:
    """Each layer, as outputs by inputs with the biases last, and the number of iterations.

    An integer `y` holds classes. Of two, only the second has a score.
    """
    n_classes = y.max() + 1 if y.dtype.kind == "i" else 0
    sizes = [points.shape[1], *hidden, n_classes if n_classes > 2 else 1]
    target = y == np.arange(n_classes)[:, None] if n_classes > 2 else y[None]
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(sizes)]
    ends = np.cumsum([a * b for a, b in shapes])
    random, shares = np.random.RandomState(seed % 2**32), weights / weights.sum()
    start = [np.sqrt(6 / (a - 1 + b)) * random.uniform(-1, 1, a * b) for a, b in shapes]
    decay = np.concatenate([np.arange(a * b) < (a - 1) * b for a, b in shapes])
    decay = decay * penalty / weights.sum()
    # Views of the parameters and of their gradient are made once: a small fit is mostly overhead.
    flat, gradient = np.concatenate(start), np.empty(ends[-1])
    layers, layer_gradients = (
        [
            part.reshape(shape).T
            for part, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)
        ]
        for vector in (flat, gradient)
    )
    views = [
        (a[:, :-1], a[:, -1:], b[:, :-1], b[:, -1])
        for a, b in zip(layers, layer_gradients, strict=True)
    ]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        flat[:], inputs = parameters, [points]
        for matrix, biases, _, _ in views:
            scores = matrix @ inputs[-1].T
            scores += biases
            if len(inputs) < len(views):
                inputs.append(np.tanh(scores, out=scores).T)
        losses, deltas = _loss(scores, target, n_classes)
        deltas *= shares
        for depth in reversed(range(len(views))):
            matrix, _, matrix_gradient, bias_gradient = views[depth]
            matrix_gradient[:], bias_gradient[:] = deltas @ inputs[depth], deltas.sum(axis=1)
            if depth:
                units, deltas = inputs[depth].T, np.dot(matrix.T, deltas)
                deltas *= np.subtract(1, np.square(units, out=units), out=units)
        penalty_gradient = decay * flat
        return losses @ shares + penalty_gradient @ flat / 2, gradient + penalty_gradient

    flat[:], _, report = optimize.fmin_l_bfgs_b(
        objective, flat.copy(), maxiter=max_iter, pgtol=1e-4
    )
    return layers, report["nit"]


def _loss(scores: np.ndarray, target: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its gradient in the scores."""
    if not n_classes:
        residuals = scores - target
        return residuals[0] ** 2 / 2, residuals
    total = np.logaddexp.reduce(scores, initial=-np.inf if n_classes > 2 else 0.0)
    return total - (scores * target).sum(axis=0), np.exp(scores - total) - target
