"""From coded rows to a fitted mixed model."""

from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple

import numpy as np

from shrinkwood.design.blocks import Blocks
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.families import Family
from shrinkwood.families.binomial import trials_of
from shrinkwood.inference.covariance import Covariance
from shrinkwood.linear.basis import Basis, Solution
from shrinkwood.linear.identification import identified
from shrinkwood.linear.likelihood import likelihood_of, log_likelihood, maximise
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.rows import dense
from shrinkwood.linear.separation import unbounded_terms
from shrinkwood.mixed.cholesky import RandomMatrix, congruent, each_times
from shrinkwood.mixed.effects import GroupEffects
from shrinkwood.mixed.groupings import read_groupings
from shrinkwood.mixed.laplace import LaplaceLikelihood
from shrinkwood.mixed.likelihood import Evaluation, MixedLikelihood, ProfiledLikelihood
from shrinkwood.mixed.optimiser import exact_fit_error, minimise, moments, with_least_spread
from shrinkwood.mixed.satterthwaite import Satterthwaite
from shrinkwood.mixed.variances import variance_pivots
from shrinkwood.numerics.grouping import is_constant_within
from shrinkwood.numerics.products import gram, weighted
from shrinkwood.numerics.qr import QRFactor
from shrinkwood.runtime.parallel.threads import row_blocks
from shrinkwood.runtime.records import saved

_BARELY_POSITIVE = 1e-3  # sampling errors
_ROWS_AT_ONCE = 16_384
_NO_LEVEL_LEFT = 1e-3


@saved("MixedFit")
@dataclass(frozen=True, eq=False, kw_only=True)
class MixedFit:
    """`beta` and `covariance` are in the coordinates of `basis`.

    Attributes:
        groups: from the factor with the most effects to that with the fewest.
        sigma2: the residual variance of a row of weight 1; 1 if the family has none.
        sigma2_errors: how far it moves with each independent error of the estimates, as a share.
    """

    family: Family
    qr: QRFactor
    basis: Basis
    beta: Annotated[np.ndarray, "rank"]
    covariance: Annotated[Covariance, "matrix: rank, rank"]
    groups: list[GroupEffects]
    sigma2: float
    sigma2_errors: Annotated[np.ndarray, "errors"]

    def coefficients(self) -> np.ndarray:
        """The intercept, then each column; 0 where aliased."""
        return self.basis.to_coefficients() @ self.beta

    def n_parameters(self) -> int:
        ranks = [basis.rank for group in self.groups for basis in group.bases]
        n_variances = sum(rank * (rank + 1) // 2 for rank in ranks)
        return len(self.beta) + n_variances + self.family.estimates_dispersion


class _Problem(NamedTuple):
    """The log-likelihood is `constant` less half the deviance. The likelihood's β is measured
    from `origin`, and its weights in `weight_unit`."""

    likelihood: MixedLikelihood
    basis: Basis
    x: np.ndarray
    origin: np.ndarray | float
    constant: float
    weight_unit: float = 1.0


def fit_mixed(
    rows: Sample, family: Family, reml: bool, n_jobs: int | None
) -> tuple[MixedFit, dict[str, float]]:
    """The fit and its statistics. Of two classes, the baseline must be numbered 0."""
    z = RandomMatrix(read_groupings(rows, has_residual=family.is_least_squares))
    blocks = Blocks(rows, n_jobs, reuse=not family.is_least_squares)
    qr = factorise(blocks)
    pooled = identified(qr, rows.design, rows.design.intercept)
    if family.is_least_squares:
        problem = _gaussian(z, rows, pooled, qr, reml)
    else:
        problem = _generalised(z, rows, family, blocks, pooled.basis, qr)
    point, curvature = minimise(problem.likelihood)

    axes = curvature.error_axes()
    # The delta method, in the order of `moments`: σ², β's covariance, then each factor's.
    errors = [np.tensordot(axes, jacobian, 1) for jacobian in curvature.jacobians]
    if family.is_least_squares:  # σ², which was profiled out, has an error of its own
        share = np.sqrt(2 / problem.likelihood.residual_df)
        errors = [np.append(e, [share * m], 0) for e, m in zip(errors, moments(point), strict=True)]
        covariance: Covariance = Satterthwaite(
            matrix=moments(point)[1], matrix_errors=errors[1], df=problem.likelihood.residual_df
        )
    else:  # as in glmer, it allows for the errors of the variances
        of_beta = curvature.chart.of_beta
        covariance = Covariance(matrix=gram(axes[:, axes.shape[1] - len(of_beta) :] @ of_beta.T))
    is_restricted = reml and family.is_least_squares
    fit = MixedFit(
        family=family,
        qr=qr,
        basis=problem.basis,
        beta=problem.origin + point.beta,
        covariance=replace(covariance, rests_on_fills=bool(rows.design.indicators)),
        groups=_group_effects(problem.likelihood, point, errors[2:], is_restricted),
        sigma2=float(point.sigma2 * problem.weight_unit),
        sigma2_errors=errors[0] / point.sigma2,
    )
    return fit, _statistics(fit, rows, problem, point) | {"reml": float(is_restricted)}


def _gaussian(
    z: RandomMatrix, rows: Sample, pooled: Solution, qr: QRFactor, reml: bool
) -> _Problem:
    """The response gives way to its least-squares residual, so that a mean costs no digit."""
    basis, y = pooled.basis, rows.y if rows.offset is None else rows.y - rows.offset
    if pooled.rss <= 1e-24 * qr.centred_lengths()[-1] ** 2 or rows.n_repeated <= basis.rank:
        raise exact_fit_error()
    columns = np.empty((rows.n, basis.rank + 1))
    for block in row_blocks(rows.n, _ROWS_AT_ONCE):
        columns[block, :-1] = x = basis.of(dense(rows.take(block)))
        columns[block, -1] = y[block] - x @ pooled.effects
    constant, unit = reml * np.log(np.abs(basis.whitener[basis.kept].diagonal())).sum(), 1.0
    if (prior := rows.prior_weights) is not None:
        unit = float(np.average(prior, weights=rows.counts))
        constant += weighted(rows.counts, np.log(prior / unit)).sum() / 2
    likelihood = ProfiledLikelihood(z, columns, rows.weights, rows.n_repeated, reml)
    return _Problem(likelihood, basis, columns[:, :-1], pooled.effects, constant, unit)


def _generalised(
    z: RandomMatrix, rows: Sample, family: Family, blocks: Blocks, basis: Basis, qr: QRFactor
) -> _Problem:
    """It starts from the fit without random terms, which shows any separation."""
    _check_response(z, rows, family)
    pooled, design = likelihood_of(family, blocks), rows.design
    basis, theta, _, _, flat = maximise(pooled, basis)
    if flat.size:
        terms = unbounded_terms(basis, theta, flat, qr, design.term_of)
        raise ShrinkwoodError(
            "There is separation: for some rows, {separated} predicts {response_name} perfectly,"
            " so coefficients are infinite. Merge rare levels, or leave the term out.",
            separated=listed([design.term_names[term] for term in terms] or ["Intercept"]),
            response_name=design.response_name,
        )
    x = basis.of(dense(rows))
    likelihood = LaplaceLikelihood(z, x, rows, family, theta[:, 0])
    return _Problem(likelihood, basis, x, 0.0, log_likelihood(pooled, 0.0))


def _check_response(z: RandomMatrix, rows: Sample, family: Family) -> None:
    response = rows.design.response_name
    if rows.task == "proportion" and trials_of(rows) is None:
        raise ShrinkwoodError(
            "A mixed model of the shares in {response!r} needs their numbers of trials. Write"
            " cbind(successes, failures) on the left of ~, or give the trials as weights.",
            response=response,
        )
    for grouping in z.groupings if family.two_classes else ():
        if grouping.n_levels < rows.n and is_constant_within(grouping.codes, rows.y):
            raise ShrinkwoodError(
                "{response!r} never varies within a level of {name!r}, so the variance between"
                " them is infinite. Keep one row for each, and use GLM.",
                response=response,
                name=grouping.name,
            )


def _group_effects(
    likelihood: MixedLikelihood, point: Evaluation, errors: list[np.ndarray], is_restricted: bool
) -> list[GroupEffects]:
    interior = with_least_spread(likelihood, point, _BARELY_POSITIVE, _BARELY_POSITIVE)
    modes = each_times(point.lambdas, point.modes)
    loadings, groups = each_times(point.lambdas, point.given_variances().loadings), []
    for k, grouping in enumerate(likelihood.z.groupings):
        root = np.sqrt(point.sigma2) * point.lambdas[k]
        pivots = variance_pivots(grouping, k, interior, root, errors[k], is_restricted)
        if pivots.df.min() < _NO_LEVEL_LEFT:
            raise ShrinkwoodError(
                "The fixed terms already tell all the levels of {name!r} apart, which leaves"
                " nothing for its random term. Write the factor in one of the two places.",
                name=grouping.name,
            )
        effects = GroupEffects(
            position=grouping.position,
            bases=grouping.bases,
            root=root,
            covariance_errors=errors[k],
            pivots=pivots,
            levels=grouping.levels,
            modes=modes[k][0],
            conditional=congruent(root.T, point.factorisation.inverse[k, k], root.T),
            loadings=loadings[k],
        )
        groups.append(effects)
    return groups


def _statistics(
    fit: MixedFit, rows: Sample, problem: _Problem, point: Evaluation
) -> dict[str, float]:
    """The shares of variance are Nakagawa, Johnson and Schielzeth's (2017), on the link's scale."""
    family, z, n, size = fit.family, problem.likelihood.z, rows.n_repeated, fit.n_parameters()
    loglik, fixed = problem.constant - point.deviance / 2, problem.x @ fit.beta
    statistics = {"n": n, "df_resid": n - size, "loglik": loglik, "aic": 2 * size - 2 * loglik}
    statistics["response_mean"] = np.average(rows.y, weights=rows.row_weights)
    statistics["bic"] = np.log(n) * size - 2 * loglik
    of_fixed = float(np.cov(fixed, aweights=rows.counts, ddof=0)) * n / (n - 1)
    between = sum(
        np.vdot(gram(grouping.z.T, rows.counts), gram(group.root.T)) / n
        for grouping, group in zip(z.groupings, fit.groups, strict=True)
    )
    if family.is_least_squares:
        prior = rows.prior_weights
        within = fit.sigma2 * (1 if prior is None else np.average(1 / prior, weights=rows.counts))
        statistics["sigma"] = np.sqrt(fit.sigma2)
    else:
        within = family.latent_variance(float(statistics["response_mean"]))
        eta = fixed + z.times(each_times(point.lambdas, point.modes))
        eta += 0.0 if rows.offset is None else rows.offset
        pearson = weighted(rows.row_weights, family.pearson(rows.y, eta)).sum()
        statistics["dispersion"] = pearson / (n - size) if n > size else np.nan
    total = of_fixed + between + within
    statistics |= {"icc": between / (between + within), "r2_marginal": of_fixed / total}
    statistics["r2_conditional"] = (of_fixed + between) / total
    return {name: float(value) for name, value in statistics.items()}
