"""The maximum of the partial likelihood, in coordinates where collinearity costs no precision."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from shrinkwood.design.sample import Sample
from shrinkwood.families.cox import risk_sets_of
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.qr import column_rounding, refuse_extremes
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.products import gram, root_weighted
from shrinkwood.numerics.qr import QRFactor, rounding_of, safe_cholesky, upper_of
from shrinkwood.numerics.risk_sets import Risks
from shrinkwood.runtime.threads import row_blocks

_BLOCK = 2048  # rows that stay in the cache
_MOST_STEPS = 100
_SETTLED, _NO_GAIN, _ROUNDING = 1e-6, 1e-12, 1e-15


def informative_weights(sample: Sample) -> np.ndarray:
    """0 for a row that is censored before any event of its stratum, and so is never at risk."""
    sets, weights = risk_sets_of(sample), sample.row_weights
    return (sets.slot < len(sets.times)) * (1.0 if weights is None else weights)


def within_strata(sample: Sample, matrix: np.ndarray) -> np.ndarray:
    """What the baseline hazards do not absorb: the columns less each stratum's means."""
    weights = informative_weights(sample)
    if sample.stratum is None:
        # Taking away one row first leaves exact zeros in a constant column.
        centred = np.subtract(matrix, matrix[weights.argmax()], order="C")
        centred -= weights @ centred / weights.sum()
        return centred
    stratum, first = sample.stratum, np.zeros(sample.stratum.max() + 1, np.intp)
    first[stratum[weights > 0]] = np.flatnonzero(weights)
    centred = np.subtract(matrix, matrix[first[stratum]], order="C")
    totals = np.bincount(stratum, weights)[stratum]
    shares = weights / np.where(totals > 0, totals, 1.0)
    centred -= (sparse.csr_array((shares, (stratum, np.arange(sample.n)))) @ centred)[stratum]
    return centred


def centred_and_factor(sample: Sample) -> tuple[np.ndarray, QRFactor]:
    """The design `within_strata`, and its factor: what that aliases, no event can inform."""
    matrix, weights = dense(sample), informative_weights(sample)
    rounding = column_rounding(sample, rounding_of(matrix[:500]))
    matrix, size = within_strata(sample, matrix), matrix.shape[1]
    upper = np.zeros((size + 2, size + 2))
    upper[0, 0] = np.sqrt(weights.sum())
    if size:
        with np.errstate(all="ignore"):  # QR takes over from an overflow
            parts = (gram(matrix[rows], weights[rows]) for rows in row_blocks(sample.n, _BLOCK))
            inner = safe_cholesky(sum(parts, np.zeros((size, size))))
        inner = upper_of(root_weighted(weights, matrix)) if inner is None else inner
        upper[1 : 1 + len(inner), 1:-1] = inner
    refuse_extremes(upper, sample.design)
    return matrix, QRFactor(np.zeros(size + 2), upper, np.r_[0.0, rounding, 0.0])


def whitened(centred: np.ndarray, basis: Basis) -> np.ndarray:
    """The coordinates of `centred`, which they overwrite if they have its shape."""
    whitener = basis.whitener[1:]
    found = centred if basis.rank == len(whitener) else np.empty((len(centred), basis.rank))
    for block in row_blocks(len(centred), _BLOCK):
        found[block] = centred[block] @ whitener
    return found


class Maximum(NamedTuple):
    """`drift` is the direction in which the likelihood rises for ever; None if it has a maximum."""

    theta: np.ndarray
    eta: np.ndarray
    risks: Risks
    information: np.ndarray
    null_loglik: float
    score_chi2: float
    drift: np.ndarray | None


@dataclass(frozen=True)
class PartialLikelihood:
    sample: Sample
    coordinates: np.ndarray
    efron: bool
    n_jobs: int | None = 1

    @classmethod
    def of(cls, sample: Sample, basis: Basis, efron: bool) -> "PartialLikelihood":
        return cls(sample, whitened(within_strata(sample, dense(sample)), basis), efron)

    def eta(self, theta: np.ndarray) -> np.ndarray:
        eta, offset = self.coordinates @ theta, self.sample.offset
        return eta if offset is None else eta + offset

    def risks(self, eta: np.ndarray) -> Risks:
        rows = self.sample
        return risk_sets_of(rows).at(eta, rows.row_weights, efron=self.efron, counts=rows.counts)

    def maximum(self) -> Maximum:
        """By Newton's method from 0, with steps that are halved until they gain."""
        columns, theta = self.coordinates, np.zeros(self.coordinates.shape[1])
        eta = self.eta(theta)
        risks = self.risks(eta)
        null, unit, gains = risks.loglik, risks.weights.mean(), []
        for _ in range(_MOST_STEPS):
            gradient = (risks.weights * risks.score) @ columns
            information = risks.information(columns, n_jobs=self.n_jobs)
            values, axes = np.linalg.eigh(information)
            step = axes @ (gradient @ axes / np.maximum(values, _ROUNDING))
            gains.append(float(step @ gradient))
            move = columns @ step
            reach = np.abs(move).max()
            # A long step could land where a rare level has no curvature left to come back by.
            share = min(1.0, (10 + np.ptp(eta)) / max(reach, 1.0))
            least = risks.loglik - 1e-12 * (abs(risks.loglik) + unit)
            while (risks := self.risks(eta + share * move)).loglik < least and share > 1e-30:
                share /= 2
            theta, eta = theta + share * step, eta + share * move
            # At a maximum the steps vanish with their gain. On the way to infinity they do not.
            if reach < _SETTLED or max(gains[-2:]) < _NO_GAIN * unit:
                break
        is_flat = reach > 1e-3 or values.min(initial=1.0) <= _ROUNDING
        return Maximum(theta, eta, risks, information, null, gains[0], step if is_flat else None)


def unbounded_terms(
    drift: np.ndarray, basis: Basis, qr: QRFactor, term_of: np.ndarray
) -> list[int]:
    """The terms whose coefficients run off to infinity, the fastest first."""
    speeds = np.bincount(term_of, np.abs(basis.whitener[1:] @ drift) * qr.centred_lengths()[1:-1])
    return [int(term) for term in np.argsort(-speeds) if speeds[term] >= 1e-3 * speeds.max()]
