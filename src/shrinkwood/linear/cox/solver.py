"""The maximum of the partial likelihood, in coordinates where collinearity costs no precision."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.families import Family
from shrinkwood.families.cox import episodes_of, risk_sets_of
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.wald import joint_p_value
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.qr import column_rounding, refuse_extremes
from shrinkwood.linear.rows import dense
from shrinkwood.linear.separation import unbounded_terms
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.newton import Objective, flat_directions, newton_iterates
from shrinkwood.numerics.products import gram, root_weighted
from shrinkwood.numerics.qr import QRFactor, rounding_of, safe_cholesky, upper_of
from shrinkwood.numerics.risk_sets import RiskSetSums
from shrinkwood.runtime.parallel.threads import row_blocks

_BLOCK = 2048  # rows that stay in the cache
_MOST_STEPS, _ILL_CONDITIONED = 100, 1e-7
_SETTLED, _NO_GAIN, _ROUNDING = 1e-6, 1e-12, 1e-15


def informative_weights(sample: Sample) -> np.ndarray:
    """0 for a row that is censored before any event of its stratum, and so is never at risk."""
    sets, weights = risk_sets_of(sample), sample.row_weights
    return (sets.slot < len(sets.times)) * (1.0 if weights is None else weights)


def within_strata(sample: Sample, matrix: np.ndarray) -> np.ndarray:
    """What the baseline hazards do not absorb: the columns less each stratum's means.

    Where rows enter late, spans of time that no row links are as good as strata.
    """
    spans = risk_sets_of(sample).spans
    stratum = sample.cox_strata if spans is None else spans.components()
    return centred_within(matrix, informative_weights(sample), stratum)


def centred_within(
    matrix: np.ndarray, weights: np.ndarray, stratum: np.ndarray | None
) -> np.ndarray:
    if stratum is None or not np.ptp(stratum[weights > 0]):
        # Taking away one row first leaves exact zeros in a constant column.
        centred = np.subtract(matrix, matrix[weights.argmax()], order="C")
        centred -= weights @ centred / weights.sum()
        return centred
    first = np.zeros(stratum.max() + 1, np.intp)
    first[stratum[weights > 0]] = np.flatnonzero(weights)
    centred = np.subtract(matrix, matrix[first[stratum]], order="C")
    totals = np.bincount(stratum, weights)[stratum]
    shares = weights / np.where(totals > 0, totals, 1.0)
    centred -= group_sums(centred, stratum, weights=shares)[stratum]
    return centred


def centred_and_factor(
    sample: Sample, weights: np.ndarray, centre: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, QRFactor]:
    """The design after `centre`, and its factor: what that aliases, no event can inform."""
    matrix = dense(sample)
    rounding = column_rounding(sample, rounding_of(matrix[:500]))
    matrix, size = centre(matrix), matrix.shape[1]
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
    coordinates = centred if basis.rank == len(whitener) else np.empty((len(centred), basis.rank))
    for block in row_blocks(len(centred), _BLOCK):
        coordinates[block] = centred[block] @ whitener
    return coordinates


class PartialMaximum(NamedTuple):
    """`flat` has a column per direction along which the likelihood rises for ever."""

    theta: np.ndarray
    information: np.ndarray
    null_loglik: float
    score_chi2: float
    flat: np.ndarray

    def fit(self, family: Family, basis: Basis) -> LinearFit:
        """With its classical covariance, which is missing under separation."""
        information = self.information
        bread = np.full_like(information, np.nan) if self.flat.size else np.linalg.inv(information)
        return LinearFit(family, basis, self.theta[:, None], bread, Covariance(matrix=bread))

    def separated(self, basis: Basis, qr: QRFactor, design: Design) -> list[str]:
        if not self.flat.size:
            return []
        terms = unbounded_terms(basis, self.theta[:, None], self.flat, qr, design.term_of)
        return [design.term_names[term] for term in terms]

    def statistics(self, loglik: float, n: float, bic_size: float) -> dict[str, float]:
        """The tests against θ = 0, and the criteria."""
        rank = len(self.theta)
        chi2 = max(2 * (loglik - self.null_loglik), 0.0) if rank else np.nan
        score_chi2 = self.score_chi2 if rank else np.nan
        return {
            "df_resid": n - rank,
            "df_model": rank,
            "loglik": loglik,
            "deviance": -2 * loglik,
            "null_deviance": -2 * self.null_loglik,
            "chi2": chi2,
            "chi2_p_value": float(joint_p_value(chi2, rank)),
            "score_chi2": score_chi2,
            "score_p_value": float(joint_p_value(score_chi2, rank)),
            "aic": 2 * rank - 2 * loglik,
            "bic": float(np.log(bic_size) * rank - 2 * loglik),
        }


def wald_statistics(fit: LinearFit) -> dict[str, float]:
    rank = fit.basis.rank
    chi2, p_value = fit.covariance.joint_test(np.eye(rank), fit.theta[:, 0])
    return {"wald_chi2": chi2, "wald_df": rank, "wald_p_value": p_value}


def newton_maximum(
    columns: np.ndarray, offset: np.ndarray | None, evaluate: Objective, unit: float
) -> PartialMaximum:
    """Of a concave likelihood with no intercept, from θ = 0. `unit` is the rows' mean weight.

    `evaluate` takes η = Zθ + offset, for `columns` Z of rows by rank. The update is θ ← θ + I⁻¹g,
    for the gradient g and the information I, rank by rank, which is minus the Hessian.
    """
    spread = 0.0

    def objective(theta: np.ndarray) -> tuple[float, Callable[[], tuple[Any, Any]]]:
        nonlocal spread
        eta = columns @ theta if offset is None else columns @ theta + offset
        spread = np.ptp(eta)
        return evaluate(eta)

    def trusted_share(theta: np.ndarray, step: np.ndarray) -> float:
        """A long step could land where a rare level has no curvature left to come back by."""
        return min(1.0, (10 + spread) / max(eta_change, 1.0))

    iterates = newton_iterates(
        objective,
        np.zeros(columns.shape[1]),
        rounding=2e-12 * unit,
        least_information=_ROUNDING,
        trusted_share=trusted_share,
    )
    path = []
    for last in islice(iterates, _MOST_STEPS):
        path.append(last)
        eta_change, decrement = (
            np.abs(columns @ last.step).max(),
            max(i.decrement for i in path[-2:]),
        )
        # At a maximum the steps vanish with their decrement. Towards infinity they do not.
        if eta_change < _SETTLED or decrement < _NO_GAIN * unit:
            break
    theta, flat = last.theta + last.step, flat_directions(last.information, _ROUNDING)
    if eta_change > 1e-3:
        theta, flat = last.theta, np.c_[flat, last.step / np.linalg.norm(last.step)]
    return PartialMaximum(theta, last.information, -path[0].deviance / 2, path[0].decrement, flat)


@dataclass(frozen=True)
class PartialLikelihood:
    """`coordinates`, and the values by row of its `risks`, are those of the sample's episodes."""

    sample: Sample
    coordinates: np.ndarray
    efron: bool
    n_jobs: int | None = 1

    @classmethod
    def of(cls, sample: Sample, basis: Basis, efron: bool) -> "PartialLikelihood":
        episodes = episodes_of(sample)
        return cls(sample, whitened(within_strata(episodes, dense(episodes)), basis), efron)

    def eta(self, theta: np.ndarray) -> np.ndarray:
        eta, offset = self.coordinates @ theta, episodes_of(self.sample).offset
        return eta if offset is None else eta + offset

    def risks(self, eta: np.ndarray) -> RiskSetSums:
        rows = episodes_of(self.sample)
        return risk_sets_of(rows).at(eta, rows.row_weights, efron=self.efron, counts=rows.counts)

    def maximum(self) -> PartialMaximum:
        """It maximises Σ over events of wᵢ (ηᵢ - log Σ over those at risk of wⱼ exp ηⱼ), or Efron's
        form of it. The gradient is Z'Wm, for the martingale residuals m."""
        columns, rows = self.coordinates, episodes_of(self.sample)

        def evaluate(eta: np.ndarray) -> tuple[float, Callable[[], tuple[Any, Any]]]:
            risks = self.risks(eta)
            return -2 * risks.loglik, lambda: (
                (risks.weights * risks.score) @ columns,
                risks.information(columns, n_jobs=self.n_jobs),
            )

        unit = 1.0 if rows.row_weights is None else rows.row_weights.mean()
        return newton_maximum(columns, rows.offset, evaluate, unit)


def reconditioning(maximum: PartialMaximum) -> np.ndarray | None:
    """A wild value sets the scale of its column, though it may leave the risk sets at once. The
    information is then nearly singular, and its inverse loses digits. This triangular change of
    coordinates makes it the identity; None if there is no need."""
    information = maximum.information
    if (
        maximum.flat.size
        or not flat_directions(information, _ILL_CONDITIONED * np.trace(information)).size
    ):
        return None
    return np.triu(np.linalg.inv(np.linalg.cholesky(information)).T)
