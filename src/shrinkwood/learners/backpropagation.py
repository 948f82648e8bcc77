"""A network of tanh units, trained by L-BFGS from Glorot and Bengio's (2010) random start."""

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
    layers, changes = (
        [
            part.reshape(shape).T
            for part, shape in zip(np.split(own, ends[:-1]), shapes, strict=True)
        ]
        for own in (flat, gradient)
    )
    views = [
        (a[:, :-1], a[:, -1:], b[:, :-1], b[:, -1]) for a, b in zip(layers, changes, strict=True)
    ]

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        flat[:], inputs = parameters, [points]
        for multiples, biases, _, _ in views:
            scores = multiples @ inputs[-1].T
            scores += biases
            if len(inputs) < len(views):
                inputs.append(np.tanh(scores, out=scores).T)
        losses, slopes = _loss(scores, target, n_classes)
        slopes *= shares
        for depth in reversed(range(len(views))):
            multiples, _, of_multiples, of_biases = views[depth]
            of_multiples[:], of_biases[:] = slopes @ inputs[depth], slopes.sum(axis=1)
            if depth:
                units, slopes = inputs[depth].T, np.dot(multiples.T, slopes)
                slopes *= np.subtract(1, np.square(units, out=units), out=units)
        pull = decay * flat
        return losses @ shares + pull @ flat / 2, gradient + pull

    flat[:], _, found = optimize.fmin_l_bfgs_b(objective, flat.copy(), maxiter=max_iter, pgtol=1e-4)
    return layers, found["nit"]


def _loss(scores: np.ndarray, target: np.ndarray, n_classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's loss, and its slopes in the scores."""
    if not n_classes:
        errors = scores - target
        return errors[0] ** 2 / 2, errors
    total = np.logaddexp.reduce(scores, initial=-np.inf if n_classes > 2 else 0.0)
    return total - (scores * target).sum(axis=0), np.exp(scores - total) - target
