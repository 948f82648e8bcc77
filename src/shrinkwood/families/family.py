"""What a linear predictor `eta` means for a response, and how well it fits."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import special

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.response.kinds import Task
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.binomial import trials_of
from shrinkwood.families.boosting import BoostingLoss
from shrinkwood.families.links import Link
from shrinkwood.language import _, deferred
from shrinkwood.numerics.products import gram, weighted

ByRow: TypeAlias = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A value for each row, from `y` and `eta`."""


class Derivatives(NamedTuple):
    """The deviance, and the log-likelihood's gradient and information in the coefficients."""

    deviance: float
    gradient: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class Family:
    """A distribution with its link, as in R. Fields, if any, are its fitted parameters.

    A subclass gives its `name`, `task`, `link`, `variance` and `unit_deviance`. Every other member
    follows from those, and is overridden only for precision, speed or wording. Arguments broadcast.
    """

    name: ClassVar[str]
    task: ClassVar[Task]
    link: ClassVar[Link]

    two_classes: ClassVar[bool] = False
    """`y` is 1 for the positive class and 0 for the baseline."""
    per_class: ClassVar[bool] = False
    """`y` holds class codes, and the last axis of `eta` has one entry per class."""
    is_ordered: ClassVar[bool] = False
    """The classes are ranked, and their equations share one set of slopes."""
    takes_offset: ClassVar[bool] = True
    absorbs_effects: ClassVar[bool] = False
    """Fixed effects that are estimated from few rows each do not bias its slopes."""
    conditions_on_sets: ClassVar[bool] = False
    """Given each set's total, its likelihood is free of the effects that follow a bar."""
    takes_random_effects: ClassVar[bool] = False
    """Its link is canonical. Unless it is least squares, it gives `latent_variance`."""
    estimates_dispersion: ClassVar[bool] = False
    """The variance is `variance(mean)` times a parameter, so tests use Student's t."""
    is_least_squares: ClassVar[bool] = False
    """Means and cross-products are enough to fit it."""
    sums_over_rows: ClassVar[bool] = True
    """If not, as in a partial likelihood, it overrides `derivatives` and gets all rows at once."""

    boosting: ClassVar[BoostingLoss | None] = None
    """None where boosting cannot fit it, and falls back on the default family of its task."""

    ratio_name: ClassVar[str | None] = None
    """What the exponential of a coefficient is, where it is anything."""
    deviance_name: ClassVar[str] = deferred("mean deviance")
    measures: ClassVar[tuple[str, ...]] = ("deviance", "rmse", "mae", "r2")
    """What a comparison shows. The first ranks the models, by `loss`."""
    nominal_rows: ClassVar[str | None] = None
    """What has a dispersion of 1, as in "Poisson counts", if real rows may be overdispersed."""

    _title: ClassVar[str] = deferred("{name} regression")

    @property
    def title(self) -> str:
        return _(self._title, name=self.name.capitalize())

    @property
    def parameters(self) -> dict[str, float]:
        """Those that are fitted beside the coefficients, such as theta."""
        return asdict(self)

    def for_task(self, task: Task) -> "Family":
        """Its twin for that kind of response, as for two classes and their shares; else itself."""
        return self

    def variance(self, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def unit_deviance(self, y: np.ndarray, mean: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def saturated_loglik(self, y: np.ndarray, dispersion: float = 1.0) -> np.ndarray:
        """Each row's log-likelihood at a mean of `y`; NaN, as is then the AIC, if there is none."""
        return np.full(len(y), np.nan)

    def saturated_rows(self, rows: Sample, dispersion: float) -> np.ndarray:
        """`saturated_loglik`, for a family that needs more of the rows than their `y`."""
        return self.saturated_loglik(rows.y, dispersion)

    def check_response(self, y: np.ndarray, name: str) -> None:
        """Raise if `y` holds a value that the distribution cannot give."""
        if self.task != "regression" or self.is_least_squares or not self.sums_over_rows:
            return  # classes and counts are checked as they are read
        with np.errstate(all="ignore"):
            deviance = self.deviance(y, np.ones(len(y)))
        if (impossible := ~np.isfinite(deviance) | (deviance < -1e-9)).any():
            raise ShrinkwoodError(
                "{name!r} has the value {y:g}, which family={family!r} cannot give. Leave out"
                " such rows, or choose another family.",
                name=name,
                y=y[impossible][0],
                family=self.name,
            )

    def mean(self, eta: np.ndarray) -> np.ndarray:
        return self.link.inverse(eta)

    def mean_jacobian(self, eta: np.ndarray) -> np.ndarray:
        """The Jacobian of the means in the equations: rows by outputs by equations."""
        return self.link.inverse_derivative(eta)[:, None, None]

    def predictions(self, eta: np.ndarray) -> np.ndarray:
        """Means, or one probability column per class."""
        return self.mean(eta)

    def deviance(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's share of the deviance."""
        return self.unit_deviance(y, self.mean(eta))

    def loss(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Each held-out row's loss under any model's `predictions`."""
        return self.unit_deviance(y, predicted)

    def score_and_information(
        self, y: np.ndarray, eta: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The score ∂ℓ/∂η = (y - μ) μ′ / V(μ), and the Fisher information μ′² / V(μ)."""
        mean, dmean_deta = self.mean(eta), self.link.inverse_derivative(eta)
        weight = dmean_deta / self.variance(mean)
        return (y - mean) * weight, dmean_deta * weight

    def observed_information(
        self, y: np.ndarray, eta: np.ndarray, score: np.ndarray
    ) -> np.ndarray | None:
        """Under a non-canonical link, -∂²ℓ/∂η², which makes Newton's method quadratic."""
        return None

    def score_and_curvature(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """What a Newton step needs of each row, per unit of its weight.

        Only a loss that does not sum over rows reads `weights`, as risk sets do.
        """
        score, expected = self.score_and_information(y, eta)
        observed = self.observed_information(y, eta, score)
        return score, expected if observed is None else observed

    def held_out_deviance(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, held_out: slice
    ) -> np.ndarray:
        """The weighted total over the rows `held_out`, for each fit on the first axis of `eta`.

        A loss that does not sum over rows is also given the rows that the fits were trained on.
        """
        return self.deviance(y[held_out], eta[:, held_out]) @ weights[held_out]

    def derivatives(
        self,
        rows: Sample,
        columns: np.ndarray,
        eta: np.ndarray,
        weights: np.ndarray | None,
        observed: bool,
    ) -> Derivatives:
        """The deviance, the gradient Xᵀ(w·score) (p,) and the information Xᵀ diag(w·h) X (p, p).

        X is `columns` (n, p), and h each row's `observed` or Fisher information. Blocks' add up.
        """
        score, information = (
            self.score_and_curvature(rows.y, eta, weights)
            if observed
            else self.score_and_information(rows.y, eta)
        )
        return Derivatives(
            weighted(weights, self.deviance(rows.y, eta)).sum(),
            weighted(weights, score) @ columns,
            gram(columns, weighted(weights, information)),
        )

    def constraint_matrix(self, rank: int, equations: int) -> np.ndarray | None:
        """If equations share coefficients: the matrix from the free ones to all of them."""
        return None

    def null_equations(self, mean: np.ndarray) -> np.ndarray:
        """The constants that fit the `mean` response, or each class's share."""
        return self.link.function(mean)

    def equation_information(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Under `per_class`, each row's information: rows by equations by equations."""
        raise NotImplementedError

    def information_roots(self, y: np.ndarray, eta: np.ndarray) -> list[np.ndarray]:
        """Arrays of rows by equations, whose outer products add up to each row's information."""
        raise NotImplementedError

    def refitted(self, total: Callable[[ByRow], float]) -> Self:
        """With its own parameters at their best for the current `eta`. Fits alternate the two.

        `total` gives a weighted sum over all the rows of the fit, wherever they are held.
        """
        return self

    def typical_information(self, overall_mean: float) -> float:
        """The order of a row's information, so that tolerances ignore the response's unit."""
        if not (overall_mean and self.sums_over_rows):
            return 1.0
        mean = np.array([overall_mean])
        return float(self.score_and_information(mean, self.link.function(mean))[1][0])

    def latent_variance(self, overall_mean: float) -> float:
        """What the response's own noise amounts to on the scale of the link."""
        raise NotImplementedError

    def at_boundary(self, y: np.ndarray) -> np.ndarray:
        """The rows that only an infinite `eta` fits exactly, and so can cause separation."""
        return y == 0 if self.task == "count" else np.full(len(y), self.task == "classification")

    @property
    def can_separate(self) -> bool:
        """Whether a response can lie at the edge of the link, where estimates are infinite."""
        return self.task in ("classification", "count", "proportion")

    def sides(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """If it `can_separate`: the rows that bound `eta` from below, and from above."""
        return y > 0, (y < 1) | (self.task == "count")

    def variance_violation(self, rows: RowBlocks, dispersion: float, df_resid: float) -> str | None:
        """Why the response cannot have this family's variance, or has not: a sandwich's reason."""
        if rows.head.task == "proportion" and trials_of(rows.head) is None:
            return "shares"
        if self.task == "count":
            # An amount's variance depends on its unit, and that of a 0/1 response is binomial.
            has_fractions, passes_one = totals(rows, _kinds_of_value)
            if has_fractions or not passes_one:
                return "not_counts"
        return "overdispersion" if self.is_overdispersed(dispersion, df_resid) else None

    def is_overdispersed(self, dispersion: float, df_resid: float) -> bool:
        """Whether Pearson's dispersion is above 1 by enough to matter, and by more than chance."""
        is_large = self.nominal_rows is not None and dispersion > 1.1
        return bool(is_large and special.chdtrc(df_resid, dispersion * df_resid) < 0.05)

    def quantile(
        self, share: float, mean: np.ndarray, variance: np.ndarray, weights: np.ndarray | float
    ) -> np.ndarray:
        """That of a new response with this mean and variance, which bounds its prediction.

        The distribution is negative binomial for counts, gamma for positive means, else normal.
        """
        if self.task == "count":
            from scipy.stats import nbinom

            # A row of weight w is the average of w counts.
            excess = np.maximum(variance * weights / mean - 1, 1e-9)
            return nbinom.ppf(share, mean * weights / excess, 1 / (1 + excess)) / weights
        if self.link.is_positive:
            return special.gammaincinv(mean**2 / variance, share) * variance / mean
        return mean + special.ndtri(share) * np.sqrt(variance)

    def pearson(self, y: np.ndarray, eta: np.ndarray) -> np.ndarray:
        """Each row's squared Pearson residual."""
        mean = self.mean(eta)
        return (y - mean) ** 2 / np.maximum(self.variance(mean), 1e-300)

    def starting_eta(self, y: np.ndarray, overall_mean: float) -> np.ndarray:
        """Halfway between each row and the mean, which keeps it off the edge of the link."""
        return self.link.function((y + overall_mean) / 2)


def _kinds_of_value(block: Sample) -> tuple[bool, bool]:
    return bool((block.y % 1).any()), bool((block.y > 1).any())
