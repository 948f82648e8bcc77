"""Standard errors of a fit on swept columns, with the small-sample factors of fixest's `ssc()`."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.gaussian import Gaussian
from shrinkwood.inference.sandwich import cluster_factor, clustered, hc1
from shrinkwood.inference.several_ways import (
    clustered_meat,
    corrections,
    without_negative_variances,
)
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.estimate import Estimate
from shrinkwood.linear.fixed_effects.cluster_shares import ClusterShares, sums_by
from shrinkwood.linear.fixed_effects.within import Within
from shrinkwood.numerics.products import gram, weighted

CLUSTERED_FROM_LEVELS = 30


def default_cluster(sample: Sample) -> np.ndarray | None:
    """The codes of the first absorbed factor, if it has enough levels to cluster on."""
    return sample.absorbed[0] if sample.absorbed and _has_many(sample.absorbed[0]) else None


def _has_many(codes: np.ndarray) -> bool:
    return bool(np.count_nonzero(np.bincount(codes)) >= CLUSTERED_FROM_LEVELS)


class Errors:
    """The kind of errors of a fit: `se`, unless there are `ways` to cluster."""

    def __init__(self, within: Within, se: str | None, fallback: str = "classical") -> None:
        if se == "hc3":
            raise ShrinkwoodError(
                "se='hc3' is not available with fixed effects or instruments. Use se='hc1', or"
                " cluster."
            )
        self.within, self.se, factors = within, se or fallback, within.factors
        self.ways: list[np.ndarray] = []
        if within.clusters is not None:
            self.ways = list(np.ascontiguousarray(within.clusters.T))
        elif se is None and factors is not None and _has_many(factors.codes[0]):
            self.ways = [factors.codes[0]]
        self.sizes = [int(np.count_nonzero(np.bincount(way))) for way in self.ways]
        self.nested = [
            [f for f in range(len(factors)) if factors.is_nested(f, way)] if factors else []
            for way in self.ways
        ]
        # Effects within a cluster cost its errors no degree of freedom.
        self.n_counted = within.n_absorbed
        if factors is not None:
            self.n_counted -= int(sum(factors.sizes[f] - 1 for f in set().union(*self.nested)))

    @property
    def n_clusters(self) -> int:
        return min(self.sizes, default=0)

    @property
    def is_classical(self) -> bool:
        return self.se == "classical" and not self.ways


class Scores:
    """The sandwich of one set of orthonormal coordinates, for any residuals."""

    def __init__(
        self, errors: Errors, multiples: np.ndarray, information: np.ndarray | None
    ) -> None:
        """`information` is each row's, with its weight and its count; None for 1."""
        self.errors, self.rank = errors, multiples.shape[1]
        within = errors.within
        self._is_needed = not errors.is_classical and within.n > self.rank + within.n_absorbed
        self._multiples, self._information = multiples, information

    @cached_property
    def _z(self) -> np.ndarray:
        """Without instruments, no other regression follows, so they replace the columns."""
        within = self.errors.within
        return within.combined(self._multiples, overwrite=within.design.instruments is None)

    @cached_property
    def _shares(self) -> list[ClusterShares | None]:
        errors = self.errors
        return [
            ClusterShares.of(self._z, self._information, way, errors.within.factors, nested)
            for way, nested in zip(errors.ways, errors.nested, strict=True)
        ]

    def _meat(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        """With each row's score and, for each way, the clusters' sums."""
        ways, within = self.errors.ways, self.errors.within
        score = weighted(within.prior_weights, residual)
        if not ways:
            return gram(self._z.T, weighted(within.counts, score**2)), score, []
        score = weighted(within.counts, score)
        summed = partial(sums_by, self._z, score, n_jobs=within.n_jobs)
        each = [summed(way) for way in ways]
        return clustered_meat(ways, each, summed), score, each

    def meat(self, residual: np.ndarray) -> np.ndarray:
        """With no small-sample factor."""
        return self._meat(residual)[0] if self._is_needed else np.full((self.rank,) * 2, np.nan)

    def applied(self, classical: Estimate, residual: np.ndarray, *, mend: bool = True) -> Estimate:
        """With `mend`, two-way errors lose any negative variance."""
        if not self._is_needed:
            return classical
        errors, n, bread = self.errors, self.errors.within.n, classical.bread
        (meat, score, each), counted = self._meat(residual), self.rank + errors.n_counted
        if not errors.ways:
            return replace(classical, covariance=hc1(bread, meat, n, counted).covariance)
        covariance, df = together = clustered(bread, meat, n, counted, errors.n_clusters)
        few = [
            shares and shares.corrected(score, sums, cluster_factor(n, counted, size))
            for shares, sums, size in zip(self._shares, each, errors.sizes, strict=True)
        ]
        if mend and len(each) > 1:
            covariance = without_negative_variances(covariance, classical.basis.to_kept())
        few_clusters = corrections(together._replace(covariance=covariance), few)
        return replace(classical, covariance=covariance, df=df, few_clusters=few_clusters)


class Regression:
    """Least squares of any combination of the swept columns on orthonormal `multiples` of them."""

    def __init__(self, errors: Errors, multiples: np.ndarray) -> None:
        self.within, self.multiples = errors.within, multiples
        self.scores = Scores(errors, multiples, errors.within.weights)

    def fitted(self, basis: Basis, theta: np.ndarray, residual: np.ndarray, mend: bool) -> Estimate:
        """With the errors that these multiples of the columns give, as its `residual`."""
        within, identity = self.within, np.eye(basis.rank)
        df = within.n - basis.rank - within.n_absorbed
        variance = np.sum((within.qr.upper @ residual) ** 2) / df if df > 0 else np.nan
        classical = Estimate(
            Gaussian(), basis, theta[:, None], identity, variance * identity, float(variance), df
        )
        if self.scores.errors.is_classical:
            return classical
        return self.scores.applied(classical, within.combined(residual), mend=mend)

    def of(self, target: np.ndarray, *, mend: bool = True) -> Estimate:
        upper, rank = self.within.qr.upper, self.multiples.shape[1]
        theta = (upper @ target) @ (upper @ self.multiples)
        basis = Basis(np.arange(rank + 1) > 0, np.zeros(rank), np.eye(rank + 1, rank, -1))
        return self.fitted(basis, theta, target - self.multiples @ theta, mend)
