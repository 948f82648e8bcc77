"""Where the errors are large: the log of their size, as a sum of a few simple curves.

Variables enter one at a time, while a score test says that the size follows them. With no evidence
the size is constant, so a small table is not given widths that are themselves noise.
"""

from typing import Annotated, NamedTuple

import numpy as np
from scipy import special

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.numerics.distances import as_dense
from shrinkwood.numerics.products import gram
from shrinkwood.runtime.records import saved

_MOST_NUMBERS = 200  # in a wider table, only the prediction and the factors are searched
_MOST_CURVES, _MOST_LEVELS = 8, 30
_KNOT_SHARES = (0.01, 0.2, 0.5, 0.8, 0.99)
_ALPHA_TO_ENTER = 0.05
_LEAST_ROWS = 40
_PRIOR_ROWS = 4.0  # of a typical size, added at each knot and level
_LARGEST_RATIO = 6.0  # so that one wild error does not draw a curve
_FOLDS, _STEPS = 5, 8
_TOLERANCE = 0.01  # a step that changes no size by a hundredth is the last


class Variables(NamedTuple):
    """What the size of an error may follow: numbers, and level codes by factor."""

    numbers: np.ndarray
    codes: dict[str, np.ndarray]

    @classmethod
    def of(cls, sample: Sample, rows: np.ndarray | slice = slice(None)) -> "Variables":
        numbers = sample.columns.numbers
        numbers = (numbers if numbers.shape[1] <= _MOST_NUMBERS else numbers[:, :0])[rows]
        codes = {name: codes[rows] for name, codes in sample.columns.codes.items()}
        return cls(as_dense(numbers), codes)

    def values(self, source: int | str | None, fit: np.ndarray) -> np.ndarray:
        if source is None:
            return fit
        return self.codes[source] if isinstance(source, str) else self.numbers[:, source]


@saved("NoiseCurve")
class NoiseCurve(NamedTuple):
    """`source` is a number's position, a factor's name, or None for the prediction.

    A number's `heights` are joined by lines, and the last is that of a gap. A factor's `knots` are
    level codes, and its last height is that of any other level.
    """

    source: int | str | None
    knots: Annotated[np.ndarray, "knots"]
    heights: Annotated[np.ndarray, "knots + 1"]

    def check(self) -> None:
        if not len(self.knots):
            raise ShrinkwoodError("The model's held-out errors are damaged. Fit and save it again.")

    def _levels(self, codes: np.ndarray) -> np.ndarray:
        place = np.minimum(np.searchsorted(self.knots, codes), len(self.knots) - 1)
        return np.where(self.knots[place] == codes, place, len(self.knots))

    def at(self, values: np.ndarray) -> np.ndarray:
        if isinstance(self.source, str):
            return self.heights[self._levels(values)]
        between = np.interp(values, self.knots, self.heights[:-1])
        return np.where(np.isnan(values), self.heights[-1], between)

    def basis(self, values: np.ndarray) -> np.ndarray:
        """A row per height, with its share in each value."""
        steps = np.arange(len(self.heights), dtype=np.float64)
        if isinstance(self.source, str):
            return (self._levels(values) == steps[:, None]).astype(np.float64)
        place = np.interp(values, self.knots, steps[:-1])
        place[np.isnan(values)] = steps[-1]
        return np.maximum(1 - np.abs(place - steps[:, None]), 0)


def _flat_curve(source: int | str | None, values: np.ndarray) -> NoiseCurve | None:
    if isinstance(source, str):
        counts = np.bincount(values[values >= 0])
        knots = np.sort(np.argsort(-counts, kind="stable")[:_MOST_LEVELS])
    else:
        finite = np.sort(values[np.isfinite(values)])
        places = [int(share * len(finite)) for share in _KNOT_SHARES if len(finite)]
        knots = np.array(sorted(set(finite[places].tolist())))
    return NoiseCurve(source, knots, np.zeros(len(knots) + 1)) if len(knots) else None


def design_effect(values: np.ndarray, weights: np.ndarray, groups: np.ndarray | None) -> float:
    """How many rows are worth one independent row, for a mean of `values`."""
    if groups is None:
        return 1.0
    parts = weights * (values - np.average(values, weights=weights))
    if not parts.any():
        return 1.0
    return max(1.0, float(np.sum(np.bincount(groups, parts) ** 2) / (parts @ parts)))


def _pearson_residuals(sizes: np.ndarray, log_size: np.ndarray) -> np.ndarray:
    return np.minimum(sizes * np.exp(-log_size), _LARGEST_RATIO) - 1


def _heights(
    basis: np.ndarray, information: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A ridge gamma regression with the log link, whose Fisher `information` never changes.

    With B the `basis` (heights by rows), s the `sizes` and w the `weights` (rows), the heights h
    minimise sum(w (s exp(-B'h) + B'h)) + lam |h|² / 2, where lam is `_PRIOR_ROWS`. Fisher scoring:

        h += (B W B' + lam I)⁻¹ (B W r - lam h),    r = min(s exp(-B'h), `_LARGEST_RATIO`) - 1

    The cap on r makes the fit robust, and a step is shortened to move no log size by more than 1.
    With a leading axis on `information` and `weights`, several are fitted at once.
    """
    inverse = np.linalg.inv(information + _PRIOR_ROWS * np.eye(len(basis)))
    heights, log_size = np.zeros(information.shape[:-1]), np.zeros(weights.shape)
    for _ in range(_STEPS):
        gradient = (weights * _pearson_residuals(sizes, log_size)) @ basis.T - _PRIOR_ROWS * heights
        step = (inverse @ gradient[..., None])[..., 0]
        move = step @ basis
        longest = np.abs(move).max(axis=-1, keepdims=True)
        heights += step / np.maximum(longest, 1.0)
        log_size += move / np.maximum(longest, 1.0)
        if longest.max() < _TOLERANCE:
            break
    return heights


def learn_noise(
    sizes: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray | None,
    candidates: dict[int | str | None, np.ndarray],
) -> tuple[list[NoiseCurve], np.ndarray]:
    """The curves, and each row's log size from curves fitted without it or its group."""
    n, typical = len(sizes), np.average(sizes, weights=weights)
    log_size = np.zeros(n)
    if n < _LEAST_ROWS or not typical:
        return [], log_size
    # Weights now sum to the number of equal rows that they are worth.
    sizes, weights = sizes / typical, weights * weights.sum() / (weights @ weights)
    curves = [c for source, x in candidates.items() if (c := _flat_curve(source, x)) is not None]
    bases = [curve.basis(candidates[curve.source]) for curve in curves]
    grams = [gram(basis.T, weights) for basis in bases]
    inverses = [np.linalg.inv(matrix + _PRIOR_ROWS * np.eye(len(matrix))) for matrix in grams]
    df = np.array([max(1, np.count_nonzero(matrix.diagonal()) - 1) for matrix in grams])
    critical_values = special.chdtri(df, _ALPHA_TO_ENTER / max(1, len(curves)))

    chosen: list[int] = []
    while len(chosen) < min(_MOST_CURVES, len(curves)):
        residuals = _pearson_residuals(sizes, log_size)
        residuals -= np.average(residuals, weights=weights)
        variance = np.average(residuals**2, weights=weights) * design_effect(
            residuals, weights, groups
        )
        residuals *= weights
        scores = [basis @ residuals for basis in bases]
        score_statistics = [s @ inverse @ s for s, inverse in zip(scores, inverses, strict=True)]
        margins = np.array(score_statistics) - critical_values * max(variance, 1e-12)
        margins[chosen] = 0
        if margins.max() <= 0:
            break
        chosen.append(int(margins.argmax()))
        basis = np.vstack([bases[k] for k in chosen])
        information = gram(basis.T, weights)
        heights = _heights(basis, information, sizes, weights)
        log_size = heights @ basis
    if not chosen:
        return [], log_size

    fold = (np.arange(n) if groups is None else groups) % _FOLDS
    is_out = fold == np.arange(_FOLDS)[:, None]
    without = information - np.array([gram(basis.T[rows], weights[rows]) for rows in is_out])
    log_size = (_heights(basis, without, sizes, weights * ~is_out) @ basis)[fold, np.arange(n)]
    parts = np.split(heights, np.cumsum([len(bases[k]) for k in chosen])[:-1])
    return [curves[k]._replace(heights=h) for k, h in zip(chosen, parts, strict=True)], log_size
