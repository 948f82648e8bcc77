"""A numeric column's basis: a linear part, a penalised basis, and an indicator for outliers.

Functions are tabulated on a grid and interpolated. The grid depends only on the distinct values,
so a weight of 2 gives the fit of a repeated row.
"""

from typing import NamedTuple

import numpy as np

from shrinkwood.additive.kernels import MOST_NODES

_INNER_NODES = MOST_NODES - 4
_EVEN_SHARE = 0.25  # of nodes, spread evenly; the others follow the quantiles
_LEAST_FOR_OUTLIERS = 12


class NodeGrid(NamedTuple):
    """`nodes[inner]` cover the bulk. On each side come a short extension, then perhaps an
    outlier."""

    nodes: np.ndarray
    inner: slice


def grid_of(distinct: np.ndarray, most_inner: int = _INNER_NODES) -> NodeGrid:
    """From a column's sorted distinct values, of which there are two or more."""
    first, last = _n_outliers(-distinct[::-1]), len(distinct) - _n_outliers(distinct)
    bulk = distinct[first:last]
    # New values pass the extremes by about the spacing of the last few, so slopes run that far.
    few = min(10, 1 + len(bulk) // 20)
    most = (bulk[-1] - bulk[0]) / 3
    below = [*distinct[:first][-1:], bulk[0] - min(bulk[few] - bulk[0], most)]
    above = [bulk[-1] + min(bulk[-1] - bulk[-1 - few], most), *distinct[last:][:1]]
    if len(bulk) > most_inner:
        bulk = bulk[np.linspace(0, len(bulk) - 1, min(len(bulk), 4 * MOST_NODES)).astype(np.intp)]
        bulk = np.unique(np.interp(np.linspace(0, 1, most_inner), _rank_scale(bulk), bulk))
    return NodeGrid(np.concatenate([below, bulk, above]), slice(len(below), len(below) + len(bulk)))


def _n_outliers(distinct: np.ndarray) -> int:
    """How many of the largest values lie past a gap that is wider than all the rest."""
    if len(distinct) < _LEAST_FOR_OUTLIERS:
        return 0
    most = max(3, len(distinct) // 50)
    tail = distinct[-most - 1 :]
    is_wide = tail[1:] - tail[:-1] > 1.5 * (tail[:-1] - distinct[most])
    return int(most - is_wide.argmax()) if is_wide.any() else 0


def _rank_scale(values: np.ndarray) -> np.ndarray:
    """From 0 to 1, mostly by rank and partly by value."""
    by_value = (values - values[0]) / (values[-1] - values[0])
    return _EVEN_SHARE * by_value + (1 - _EVEN_SHARE) / (len(values) - 1) * np.arange(len(values))


def basis_of(grid: NodeGrid, shares: np.ndarray, n_knots: int) -> dict[str, np.ndarray]:
    """Columns by kind, a row per node, centred under the nodes' `shares` of the rows.

    The sum of the spline's squared coefficients is the curve's roughness.
    """
    nodes, (first, last) = grid.nodes, (grid.inner.start, grid.inner.stop)
    scaled = (nodes - nodes[first]) / (nodes[last - 1] - nodes[first])
    scaled = np.clip(scaled, scaled[first - 1], scaled[last])
    linear = _standardised(scaled[:, None], shares)
    parts = {"linear": linear}
    n_knots = min(n_knots, last - first - 2)
    if n_knots > 0:
        splines = _spline_basis(scaled, grid.inner, n_knots)
        parts["spline"] = _standardised(
            splines - linear * ((shares * linear[:, 0]) @ splines), shares
        )
    ends = [end for end, has in ((0, first > 1), (-1, last < len(nodes) - 1)) if has]
    if ends:
        indicators = np.zeros((len(nodes), len(ends)))
        indicators[ends, range(len(ends))] = 1
        parts["outlier"] = indicators - shares @ indicators
    return parts


def _spline_basis(nodes: np.ndarray, inner: slice, count: int) -> np.ndarray:
    """A natural cubic spline's basis: each column's second derivative is a hat on one knot."""
    bulk = nodes[inner]
    place = np.arange(1, len(bulk) - 1) * ((count + 1) / (len(bulk) - 1))
    hats = np.maximum(1 - np.abs(place[:, None] - np.arange(1, count + 1)), 0)
    hats *= (bulk[2:] - bulk[:-2])[:, None]
    second_differences = np.zeros((len(nodes), count))
    second_differences[inner.start + 2 : inner.stop] = hats / np.sqrt(hats.sum(axis=0))
    gaps = np.concatenate([[0], nodes[1:] - nodes[:-1]])
    return (second_differences.cumsum(axis=0) * gaps[:, None]).cumsum(axis=0)


def _standardised(columns: np.ndarray, shares: np.ndarray) -> np.ndarray:
    centred = columns - shares @ columns
    return centred / max(np.sqrt((shares @ centred**2).sum()), 1e-12)
