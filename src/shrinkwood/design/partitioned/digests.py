"""What transforms need to know of a column that lies in partitions, as a digest that merges."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.formula.transforms import learns, width


class Digest(NamedTuple):
    """A few weighted `nodes` with the values' own moments, up to twice `size` less one.

    They are Gauss's quadrature of the values (Golub and Welsch 1969). So they give the mean, the
    variance and the orthogonal polynomials of the whole, without the round-off of raw powers.
    """

    nodes: np.ndarray
    counts: np.ndarray
    size: int
    low: float
    high: float

    @classmethod
    def of(cls, values: np.ndarray, size: int) -> "Digest":
        values = values[~np.isnan(values)]
        ends = values.min(initial=np.inf), values.max(initial=-np.inf)
        return cls(*_quadrature(values, np.ones(len(values)), size), size, *ends)

    @classmethod
    def merged(cls, parts: "list[Digest]") -> "Digest":
        nodes, counts, sizes, lows, highs = zip(*parts, strict=True)
        rule = _quadrature(np.concatenate(nodes), np.concatenate(counts), sizes[0])
        return cls(*rule, sizes[0], min(lows), max(highs))

    @property
    def n(self) -> float:
        return float(np.round(self.counts.sum()))

    def average(self, function: Callable[[np.ndarray], np.ndarray]) -> float:
        return float(function(self.nodes) @ self.counts / self.counts.sum())

    def quantiles(self, shares: np.ndarray, low: float, high: float) -> np.ndarray:
        """Only the ends, which are all that splines with given knots ask for."""
        is_apart = self.high < low or self.low > high
        return np.full(2, np.nan) if is_apart else np.array([self.low, self.high])


def _quadrature(values: np.ndarray, counts: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights (size,) of Gauss's quadrature, by Lanczos's recurrence.

    From q₀ = √(counts / Σ counts), βₖ qₖ is x qₖ₋₁ made orthogonal to q₀...qₖ₋₁, and αₖ = qₖᵀ x qₖ.
    The nodes are the eigenvalues of the Jacobi matrix tridiag(β, α, β), and the weights are
    Σ counts times its eigenvectors' squared first entries. It ends early where the values are fewer
    than `size`.
    """
    if len(values) <= size:
        return values, counts
    centre = np.average(values, weights=counts)
    x, basis = values - centre, np.empty((size, len(values)))
    basis[0] = np.sqrt(counts / counts.sum())
    diagonal, off_diagonal = [basis[0] ** 2 @ x], []
    for k in range(1, size):
        vector = x * basis[k - 1]
        for _twice in range(2):  # once leaves round-off that grows from step to step
            vector -= basis[:k] @ vector @ basis[:k]
        if not (norm := np.linalg.norm(vector)) > 1e-12 * np.abs(x).max():
            break
        basis[k] = vector / norm
        diagonal.append(basis[k] ** 2 @ x)
        off_diagonal.append(norm)
    nodes, vectors = linalg.eigh_tridiagonal(diagonal, off_diagonal)
    return centre + nodes, counts.sum() * vectors[0] ** 2


def rounds_of_learning(expressions: list[Expression]) -> list[list[Expression]]:
    """The nodes that learn, in sets that need only those before them. One, unless they nest."""
    nodes = {n.name: n for expression in expressions for n in expression.walk() if learns(n)}

    def depth(node: Expression) -> int:
        return learns(node) + max(map(depth, node.arguments), default=0)

    depths = sorted({depth(node) for node in nodes.values()})
    return [[node for node in nodes.values() if depth(node) == level] for level in depths]


def digest_sizes(nodes: list[Expression]) -> dict[str, tuple[Expression, int]]:
    """By name, each argument of these nodes, with the size of the digest that serves them all."""
    sizes: dict[str, tuple[Expression, int]] = {}
    for node in nodes:
        argument, size = node.arguments[0], 1 + (width(node) if node.operation == "poly" else 1)
        sizes[argument.name] = argument, max(size, sizes.get(argument.name, (argument, 0))[1])
    return sizes
