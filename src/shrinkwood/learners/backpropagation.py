"""A network of tanh units, trained by L-BFGS from Glorot and Bengio's (2010) random start."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import optimize

from shrinkwood.learners.outputs import linear_scores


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
    ends = np.cumsum([0, *(a * b for a, b in shapes)]).tolist()
    random, shares = np.random.RandomState(seed % 2**32), weights / weights.sum()
    start = [np.sqrt(6 / (a - 1 + b)) * random.uniform(-1, 1, a * b) for a, b in shapes]
    decay = np.concatenate([np.arange(a * b) < (a - 1) * b for a, b in shapes])
    decay = decay * penalty / weights.sum()

    def layers_of(flat: np.ndarray) -> list[np.ndarray]:
        return [flat[a:b].reshape(shape).T for a, b, shape in zip(ends, ends[1:], shapes)]  # noqa: B905

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        layers, inputs = layers_of(flat), [points]
        for layer in layers:
            scores = linear_scores(inputs[-1], layer[:, :-1], layer[:, -1])
            if len(inputs) < len(layers):
                inputs.append(np.tanh(scores, out=scores).T)
        losses, slopes = _loss(scores, target, n_classes)
        slopes *= shares
        gradient = decay * flat
        loss = losses @ shares + gradient @ flat / 2
        for depth, own in reversed(list(enumerate(layers_of(gradient)))):
            own[:, :-1] += slopes @ inputs[depth]
            own[:, -1] = slopes.sum(axis=1)
            if depth:
                units = inputs[depth].T
                slopes = np.dot(layers[depth][:, :-1].T, slopes)
                slopes *= np.subtract(1, np.square(units, out=units), out=units)
        return loss, gradient

    flat, _, found = optimize.fmin_l_bfgs_b(
        objective, np.concatenate(start), maxiter=max_iter, pgtol=1e-4
    )
    return layers_of(flat), found["nit"]


def _loss(scores: np.ndarray, target: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its slopes in the scores."""
    if not n_classes:
        errors = scores - target
        return errors[0] ** 2 / 2, errors
    total = np.logaddexp.reduce(scores, initial=-np.inf if n_classes > 2 else 0.0)
    return total - (scores * target).sum(axis=0), np.exp(scores - total) - target
