"""Predictive mean matching (Little 1988): a gap takes the value of an observed row like it.

The column y is regressed on q predictors Z (q, rows), from the Gram matrix G = ZZ' of its observed
rows. The estimate is b = (G + kI)⁻¹Zy, and the posterior draw b* = b + σ*(G + kI)^(-1/2) e. A gap,
predicted with b*, is matched to the observed rows predicted with b.
"""

import numpy as np
from scipy.linalg import lapack

from shrinkwood.imputation.variables import Variable

PRIOR_PRECISION = 0.1
"""Of a standardised coefficient: it only bounds those that the rows leave undetermined."""

_DONORS = 5
_LEAST_RESIDUAL_DF = 10
_LEAST_VARIANCE = 1e-6


def predictive_means(
    Z: np.ndarray,
    used: np.ndarray,
    gram: np.ndarray,
    variable: Variable,
    clusters: np.ndarray | None,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Those of the observed rows, and drawn ones for the gaps. `gram` is that of the rows `used`
    of `Z`, over the observed cells."""
    observed, q = variable.observed, len(used)
    y = np.zeros(Z.shape[1])
    y[observed] = variable.values[variable.codes[observed]]
    df, ridge = len(observed) - q, PRIOR_PRECISION
    if df < _LEAST_RESIDUAL_DF:
        df, ridge = len(observed), q
    products = (Z @ y)[used]
    root, estimate, _info = lapack.dposv(gram + ridge * np.eye(q), products)
    variance = max(y @ y - products @ estimate, 0.0) / random.chisquare(df)
    coefficients = np.zeros((2, len(Z)))
    coefficients[:, used] = estimate, estimate + np.sqrt(variance) * normal_draw(root, random)
    means = coefficients @ Z
    if clusters is not None and np.count_nonzero(np.bincount(clusters[observed])) < df:
        means = _with_random_intercepts(Z[used], y, y - means[0], gram, observed, clusters, random)
    return means[0, observed], means[1, variable.gaps]


def normal_draw(root: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """From the centred normal law whose precision has this upper Cholesky factor."""
    return np.asarray(lapack.dtrtrs(root, random.standard_normal(len(root)))[0])


def _with_random_intercepts(
    Z: np.ndarray,
    y: np.ndarray,
    residuals: np.ndarray,
    gram: np.ndarray,
    observed: np.ndarray,
    clusters: np.ndarray,
    random: np.random.Generator,
) -> np.ndarray:
    """Estimated and drawn means (2, rows) under y = Z'b + u[cluster] + e.

    The variances τ² of u and σ² of e come from the moments of the least-squares `residuals`, and b
    from generalised least squares: a cluster of n rows, whose predictors sum to s, takes
    ss' / (n + σ²/τ²) from the Gram matrix.
    """
    codes, count = clusters[observed], clusters.max() + 1

    def sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(codes, values[observed], count)

    sizes = np.bincount(codes, minlength=count)
    means, is_seen = sums(residuals) / np.maximum(sizes, 1), sizes > 0
    within = np.sum((residuals[observed] - means[codes]) ** 2)
    sigma2 = max(within / random.chisquare(len(codes) - is_seen.sum()), _LEAST_VARIANCE)
    n_means = (len(Z) + 1) // 2  # half of the predictors are the clusters' means of the others
    between = means @ means / random.chisquare(max(is_seen.sum() - n_means, 3))
    tau2 = max(between - sigma2 * np.mean(1 / sizes[is_seen]), _LEAST_VARIANCE)

    shrinkage, Z_sums, y_sums = 1 / (sizes + sigma2 / tau2), np.array([*map(sums, Z)]), sums(y)
    precision = (gram - (Z_sums * shrinkage) @ Z_sums.T) / sigma2 + PRIOR_PRECISION * np.eye(len(Z))
    root, estimate, _info = lapack.dposv(
        precision, (Z @ y - Z_sums @ (shrinkage * y_sums)) / sigma2
    )
    coefficients = np.array([estimate, estimate + normal_draw(root, random)])
    intercepts = shrinkage * (y_sums - coefficients @ Z_sums)
    intercepts[1] += np.sqrt(sigma2 * shrinkage) * random.standard_normal(count)
    return np.asarray(coefficients @ Z + intercepts[:, clusters])


def matched_codes(
    variable: Variable, fitted: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """A value for each gap, from the donors whose `fitted` means are nearest its target.

    Where gaps outnumber the observed rows, the nearest donors all lie on one side. So a donor's
    value is moved by the difference of the two means, and then to the nearest observed value.
    """
    donors = _draw_donors(fitted, targets, random)
    values = variable.values
    moved = values[variable.codes[variable.observed[donors]]] + targets - fitted[donors]
    return np.searchsorted((values[1:] + values[:-1]) / 2, moved)


def _draw_donors(
    fitted: np.ndarray, targets: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """One of the nearest few, or of any that tie with them.

    Their chances are those of a Bayesian bootstrap, since the donors are a sample too.
    """
    fitted, k = fitted.round(9), min(_DONORS, len(fitted))
    order = np.argsort(fitted)
    means = fitted[order]
    # The k nearest are consecutive, and move up by one as the target passes each midpoint.
    first = np.searchsorted((means[k:] + means[:-k]) / 2, targets)
    end = first + k
    if not (is_new := means[1:] != means[:-1]).all():
        ranks, bounds = np.append(0, is_new.cumsum()), np.flatnonzero(np.r_[True, is_new, True])
        # Ties go in the rows' order, so that processors agree. A stable sort is far slower.
        order = np.sort(ranks << 32 | order) & 0xFFFFFFFF
        first, end = bounds[ranks[first]], bounds[ranks[end - 1] + 1]
    cumulative = np.zeros(len(means) + 1)
    np.cumsum(random.standard_exponential(len(means)), out=cumulative[1:])
    drawn = cumulative[first] + random.random(len(first)) * (cumulative[end] - cumulative[first])
    return np.asarray(order[np.minimum(np.searchsorted(cumulative, drawn, "right"), end) - 1])
