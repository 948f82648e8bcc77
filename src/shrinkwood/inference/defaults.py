"""The one meaning of `se`, `cluster`, `time`, `weights` and `survey`, in every model."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from shrinkwood.design.levels.absorbed import Absorbed
from shrinkwood.design.roles import Roles, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.design.structure.time_columns import is_time
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.families.binomial import weights_are_trials
from shrinkwood.inference.clustered import ClusterRobust
from shrinkwood.inference.design_based import design_based
from shrinkwood.inference.independent import Robust, classical
from shrinkwood.inference.sandwich import sandwich
from shrinkwood.inference.scores import CovarianceEstimator, Labeller, Scores
from shrinkwood.inference.serial import NeweyWest
from shrinkwood.numerics.products import gram

SE_CHOICES = ("classical", "hc0", "hc1", "hc3", "hac")
_LEAST_LEVELS = 5

WeightKind: TypeAlias = Literal["frequency", "precision", "sampling"]


def weight_kind(rows: Sample, se: object) -> WeightKind | None:
    """What the setting `weights` means. `sample_weight` is always a frequency.

    A frequency counts trials. A precision divides a row's variance, as R's prior weights do. A
    sampling weight says how many people a row stands for: its unit is moot, and it tells nothing
    of the variance. Weights are taken for such unless `se` is given.
    """
    if rows.roles.weights is None:
        return None
    if weights_are_trials(rows):
        return "frequency"
    return "sampling" if se is None else "precision"


def check_se(se: object, rows: Sample, named: Roles, lags: int | None = None) -> None:
    if named.survey is not None and not (se is None and named.time is None):
        raise ShrinkwoodError(
            "A survey's design sets the standard errors. Leave {name} out.",
            name="time" if se is None else "se",
        )
    if se is not None and not callable(se):
        check_choice("se", se, SE_CHOICES)
    if se == "hc3" and rows.roles.cluster is not None:
        raise ShrinkwoodError(
            "se='hc3' treats rows as independent, so it cannot go with cluster. Leave se out"
            " for clustered errors, or use bootstrap(..., cluster=)."
        )
    _check_serial(se, rows, named, lags)


def _is_serial(se: object, named: Roles) -> bool:
    is_unstructured = se is None and named.cluster is None and named.survey is None
    return se == "hac" or (is_unstructured and named.time is not None)


def _check_serial(se: object, rows: Sample, named: Roles, lags: int | None) -> None:
    check_integer("lags", lags, 0, optional=True)
    if not _is_serial(se, named):
        if lags is not None:
            raise ShrinkwoodError("lags serves only se='hac'. Add that, or leave lags out.")
    elif named.time is None or named.cluster is not None:
        raise ShrinkwoodError(
            "se='hac' needs the rows' order, and no cluster. Give OLS or GLM time='year' for a"
            " series, or panel=('firm', 'year')."
        )
    elif se is None and rows.periods is not None and len(np.unique(rows.periods)) < rows.n:
        raise ShrinkwoodError(
            "Several rows have the same {time}, so they are not one series. For units that are"
            " followed in time, give panel=(unit, time) and cluster. To allow for shocks that a"
            " period's rows share, add se='hac'.",
            time=named.name_of("time"),
        )


def covariance_estimator(
    scores: Scores,
    se: str | CovarianceEstimator | None,
    named: Roles,
    robust_reason: str | None = None,
    lags: int | None = None,
) -> CovarianceEstimator:
    """`named` holds the roles as the user named them. `robust_reason` is the estimator's reason,
    if it has one, not to trust its classical errors."""
    head = scores.head
    if not len(scores.bread) or scores.n <= scores.rank:
        return classical
    if named.survey is not None:
        return design_based
    if callable(se):
        return se
    if _is_serial(se, named):
        return NeweyWest(lags, None if se else "time")
    kind = scores.robust_kind if se in (None, "classical") else str(se)
    if head.roles.cluster is not None:
        return ClusterRobust(given_clusters, columns_named(named.cluster), kind != "hc0")
    if se is not None:
        return classical if se == "classical" else Robust(se)
    if head.design.absorbed:
        return _clusters_of_unit(scores, named) or Robust(kind, "fixed_effects")
    reason = "weights" if weight_kind(head, se) == "sampling" else robust_reason
    return Robust(kind, reason) if reason else classical


def given_clusters(rows: Sample) -> np.ndarray:
    return np.asarray(rows.roles.cluster)


def _panel_units(rows: Sample) -> np.ndarray:
    return np.asarray(rows.roles.panel)


@dataclass(frozen=True)
class _AbsorbedLevels:
    position: int

    def __call__(self, rows: Sample) -> np.ndarray:
        return rows.absorbed[self.position]


def units_of(rows: Sample, named: Roles) -> dict[str, Labeller]:
    """By name, what the default may cluster on under fixed effects."""
    if rows.roles.panel is not None:
        return {columns_named(named.panel)[0]: _panel_units}
    factors = enumerate(rows.design.absorbed)
    return {factor.name: _AbsorbedLevels(k) for k, factor in factors if not _is_time(factor)}


def _is_time(factor: Absorbed) -> bool:
    parts = zip(factor.parts, factor.keys, strict=True)
    return all(is_time(part.name, np.unique(keys)) for part, keys in parts)


def _clusters_of_unit(scores: Scores, named: Roles) -> ClusterRobust | None:
    """The unit within which the scores are the most correlated."""
    units = {
        name: labeller
        for name, labeller in units_of(scores.head, named).items()
        if len(scores.cells(labeller).labels[0]) >= _LEAST_LEVELS
    }
    if not units:
        return None
    name = next(iter(units))
    if len(units) > 1:
        to_coefficients = scores.coefficient_contrasts() @ scores.bread
        robust = sandwich(to_coefficients, scores.meat()).diagonal()

        def mean_ratio(name: str) -> float:
            clustered = sandwich(to_coefficients, gram(scores.sums(units[name])[1])).diagonal()
            return float(np.mean(clustered / np.where(robust > 0, robust, np.inf)))

        name = max(sorted(units), key=mean_ratio)
    return ClusterRobust(units[name], [name], reason="fixed_effects")
