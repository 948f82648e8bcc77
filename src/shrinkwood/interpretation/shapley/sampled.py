"""Shapley values of any function: from every set of variables, or from random orderings."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import comb

from shrinkwood.errors import ShrinkwoodError
from shrinkwood.interpretation.shapley.game import Game, Output
from shrinkwood.runtime.parallel.threads import row_blocks

_CHEAP = 2**18  # mixes in all
_MOST_VARIABLES = 1000


class ShapleyValues(NamedTuple):
    """Rows by variables by outputs, with the variance of each: 0 where it is exact."""

    values: np.ndarray
    variances: np.ndarray

    @classmethod
    def exact(cls, values: np.ndarray) -> "ShapleyValues":
        return cls(values, np.zeros_like(values))

    def times(self, share: float) -> "ShapleyValues":
        return ShapleyValues(share * self.values, share**2 * self.variances)

    def plus(self, other: "ShapleyValues") -> "ShapleyValues":
        return ShapleyValues(self.values + other.values, self.variances + other.variances)


def any_values(
    game: Game, output: Output, n_draws: int, random: np.random.Generator
) -> ShapleyValues:
    """Exact where trying every set of variables is cheap, or no dearer than sampling."""
    p, m = len(game.variables), len(game.weights)
    if 2**p * m <= max(n_draws * p, _CHEAP // game.rows.n) or p == 1:
        return ShapleyValues.exact(_from_every_set(game, output))
    if p > _MOST_VARIABLES:
        raise ShrinkwoodError(
            "This model's Shapley values must be sampled, which is too slow for {p:,} variables;"
            " the limit is {most_variables:,}. Explain a linear model or boosting on its own"
            " scale, or use importance.",
            p=p,
            most_variables=_MOST_VARIABLES,
        )
    return _from_orderings(game, output, n_draws // 2, random)


def _from_every_set(game: Game, output: Output) -> np.ndarray:
    p = len(game.variables)
    sets = (np.arange(2**p)[:, None] >> np.arange(p) & 1).astype(bool)
    sizes = sets.sum(axis=1, keepdims=True)
    signed = np.where(sets, 1.0, -1.0) / (p * comb(p - 1, sizes - sets))
    return signed.T @ game.mean_mix(output, sets)


def _from_orderings(
    game: Game, output: Output, n_pairs: int, random: np.random.Generator
) -> ShapleyValues:
    """Each draw turns a background row into the row, a variable at a time, in a random order and
    in its reverse (Štrumbelj and Kononenko 2014). All rows share the draws.
    """
    p, m = len(game.variables), len(game.weights)
    repeats = n_pairs // m
    if repeats > 1:
        others = np.tile(np.arange(m), repeats)
    else:
        others = random.choice(m, n_pairs, p=game.weights)
    ranks = random.permuted(np.tile(np.arange(p), (len(others), 1)), axis=1)
    starts = output(game.background)
    parts = []
    for block in row_blocks(game.rows.n, max(1, game.batch // (2 * p * len(others)))):
        rows = game.rows.take(np.arange(block.start, block.stop))
        ends = starts[others], output(rows)
        forth, back = (
            _marginal_contributions(replace(game, rows=rows), output, others, order, *ends)
            for order in (ranks, p - 1 - ranks)
        )
        gains = (forth + back) / 2
        if repeats > 1:
            parts.append(_by_background_row(gains, game.weights))
        else:
            parts.append(_adjusted(gains, starts[others] - game.weights @ starts))
    return ShapleyValues(*map(np.concatenate, zip(*parts, strict=True)))


def _marginal_contributions(
    game: Game,
    output: Output,
    others: np.ndarray,
    ranks: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
) -> np.ndarray:
    """Rows by draws by variables by outputs: each variable's marginal contribution."""
    (n_draws, p), n = ranks.shape, game.rows.n
    shape, steps = (n, n_draws, p - 1), []
    for block in row_blocks(n * n_draws * (p - 1), game.batch):
        row, draw, step = np.unravel_index(np.arange(block.start, block.stop), shape)
        steps.append(output(game.mixed(row, others[draw], ranks[draw] <= step[:, None])))
    outputs = np.empty((n, n_draws, p + 1, starts.shape[1]))
    outputs[:, :, 0], outputs[:, :, p] = starts, ends[:, None]
    outputs[:, :, 1:p] = np.concatenate(steps).reshape(*shape, -1)
    return np.take_along_axis(np.diff(outputs, axis=2), ranks[None, :, :, None], axis=2)


def _by_background_row(gains: np.ndarray, weights: np.ndarray) -> ShapleyValues:
    """Where each background row has several draws, only the orderings are random."""
    gains = gains.reshape(len(gains), -1, len(weights), *gains.shape[2:])
    variances = gains.var(axis=1, ddof=1) / gains.shape[1]
    return ShapleyValues(
        np.einsum("m,nmpk->npk", weights, gains.mean(axis=1)),
        np.einsum("m,nmpk->npk", weights**2, variances),
    )


def _adjusted(gains: np.ndarray, excess: np.ndarray) -> ShapleyValues:
    """Regress on the `excess` of each draw's background row over the baseline, and read at 0.

    A draw's gains add up to a constant less its excess, so the slopes add up to -1, and the
    estimates to the prediction less the baseline.
    """
    n_draws, p = gains.shape[1:3]
    means, mean_excess = gains.mean(axis=1), excess.mean(axis=0)
    centred, deviations = excess - mean_excess, gains - means[:, None]
    sum_of_squares = np.square(centred).sum(axis=0)
    varies = sum_of_squares > 1e-20 * np.square(excess).sum(axis=0)
    sum_of_squares = np.where(varies, sum_of_squares, np.inf)
    slopes = np.where(
        varies, np.einsum("dk,ndpk->npk", centred, deviations) / sum_of_squares, -1 / p
    )
    residuals = deviations - centred[:, None] * slopes[:, None]
    variances = (
        np.square(residuals).sum(axis=1)
        / (n_draws - 2)
        * (1 / n_draws + mean_excess**2 / sum_of_squares)
    )
    return ShapleyValues(means - slopes * mean_excess, variances)
