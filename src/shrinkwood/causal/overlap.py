"""Find, and name, the rows that have nobody in the other arm to be compared with."""

from math import comb, log
from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaln, expit, logit

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.language import _
from shrinkwood.numerics.distances import as_dense
from shrinkwood.runtime.records import saved
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.cart.pruning import grow_unpruned, node_sums
from shrinkwood.trees.cart.rules import Condition, branches
from shrinkwood.trees.coding import Coded

_LEAST_ROWS = 10  # in a region; or a hundredth of the table, if that is more
_FEW_LEVELS = 8
_CUTS_PER_COLUMN = 4  # that give clearly different regions
_SCARCE = 0.01  # an arm's share of a region, relative to its share of all rows
_PLENTY = 0.5  # the same, in the neighbouring region, for the edge between them to be abrupt
_LEAST_EXPECTED = (
    15  # rows of the scarce arm that the neighbour's rate would have put in the region
)
_BEYOND_ABRUPT_EDGES = 0.02  # the share of all rows from which their average is refused
_IN_TAILS = 0.3
_APART = 0.6  # the share of each arm without the other from which no target is left
_LEAST_LOG_RATIO = 7  # a log-likelihood ratio that chance reaches once in 10,000
_UNEXPLAINED = 0.02  # the least share of a treatment's variance that predictors must leave


@saved("Limit")
class Limit(NamedTuple):
    """A `Condition` on the feature at this position, as plain data."""

    feature: int
    low: float
    high: float
    levels: list[int] | None
    missing: bool

    def holds(self, features: Any) -> np.ndarray:
        values = as_dense(features[:, [self.feature]])[:, 0]
        if self.levels is None:
            within = (values > self.low) & (values <= self.high)
        else:
            within = np.isin(values, self.levels)
        return np.where(np.isnan(values), self.missing, within)

    def describe(self, design: Design) -> str:
        name, _variable, labels = design.feature_list()[self.feature]
        levels = self.levels or []
        if labels and len(levels) > _FEW_LEVELS:
            return _(
                "{name} is one of {labels}", name=name, labels=listed(labels[k] for k in levels)
            )
        is_date = name in design.schema.dates
        bounds = self.low, self.high, frozenset(levels)
        return str(Condition(name, labels, is_date, self.missing, *bounds))


@saved("NoOverlap")
class NoOverlap(NamedTuple):
    """This `share` of a target's rows has no comparison.

    The worst `region`, if one was found, has `size` rows, of which a `few` are in the `arm`.
    """

    share: float
    region: list[Limit] | None = None
    size: float = 0
    few: int = 0
    arm: str = ""

    def describe(self, target: str, design: Design) -> str:
        rows = _("treated rows") if target == "treated" else _("rows")
        if self.region is None:
            return _(
                "Treated and untreated rows do not overlap: for {share:.0%} of the {rows}, the"
                " predictors all but rule out one arm.",
                share=self.share,
                rows=rows,
            )
        if self.few > 1:
            few = _("{count} have {arm}", count=self.few, arm=self.arm)
        else:
            few = _("1 has {arm}", arm=self.arm) if self.few else _("none has {arm}", arm=self.arm)
        return _(
            "Treated and untreated rows do not overlap: of the {size:,.0f} rows where {region},"
            " {few}. In all, {share:.0%} of the {rows} have nobody to be compared with.",
            size=self.size,
            region=_(" and ").join(limit.describe(design) for limit in self.region),
            few=few,
            share=self.share,
            rows=rows,
        )


@saved("Overlap")
class Overlap(NamedTuple):
    """Why each target that lacks overlap is refused, and the regions that lack an arm.

    Files before format 3 hold each reason as a sentence.
    """

    refusals: dict[str, NoOverlap | str]
    regions: list[list[Limit]]

    def reasons(self, design: Design) -> dict[str, str]:
        return {
            target: why if isinstance(why, str) else why.describe(target, design)
            for target, why in self.refusals.items()
        }

    def lacks(self, features: Any) -> np.ndarray:
        """For each row, whether it lies in one of the regions."""
        flags = np.zeros(features.shape[0], bool)
        for region in self.regions:
            flags |= np.all([limit.holds(features) for limit in region], axis=0)
        return flags


class _Violation(NamedTuple):
    """A violation of positivity: of a region's `size` rows, only a `few` are in the `arm`."""

    is_abrupt: bool
    size: float
    few: int
    arm: int
    region: list[Condition]


def find_overlap(sample: Sample, coded: Coded, target: Target, name: str) -> Overlap:
    """Look with a tree for regions where one arm of `target.y` is all but absent.

    The far tails of a smooth propensity always lack an arm, and a model reaches them safely. A
    region beyond an abrupt edge does not, so much less of it is tolerated. Clusters count once.
    Raises if the arms lie so far apart that no target is left.
    """
    searches = [_violations(sample, coded, target)]
    # A factor of many levels wins splits by chance, and would hide another predictor's region.
    simple = coded.varying[coded.n_levels[coded.varying] <= _FEW_LEVELS]
    if 0 < len(simple) < len(coded.varying):
        searches.append(_violations(sample, coded._replace(varying=simple), target))
    if sample.cluster is None or not _assigned_by_cluster(sample.cluster, target.y):
        others = np.setdiff1d(coded.varying, simple).tolist()
        searches += [_barred_levels(sample, coded, column, target) for column in others]

    n, n_treated = target.counts.sum(), target.counts @ target.y
    overlap = Overlap({}, [])
    for violations in searches:
        alone = [[violation for violation in violations if violation.arm != arm] for arm in (0, 1)]
        sizes = [sum(violation.size for violation in of_arm) for of_arm in alone]
        if min(sizes[0] / (n - n_treated), sizes[1] / n_treated) >= _APART:
            raise ShrinkwoodError(
                "{refusal} Leave out a predictor that determines the treatment, or that is a"
                " result of it.",
                refusal=_refusal(sample, name, violations, n).describe("all", sample.design),
            )
        needs = {"all": (violations, n), "treated": (alone[1], n_treated)}
        for target_name, (relevant, total) in needs.items():
            beyond_edges = (
                sum(violation.size for violation in relevant if violation.is_abrupt) / total
            )
            if (
                beyond_edges >= _BEYOND_ABRUPT_EDGES
                or sum(v.size for v in relevant) >= _IN_TAILS * total
            ):
                overlap.refusals.setdefault(target_name, _refusal(sample, name, relevant, total))
                overlap.regions.extend(_limits(sample, violation.region) for violation in relevant)
    return overlap


def refusals_of_extremes(
    is_low: np.ndarray, is_high: np.ndarray, target: Target
) -> dict[str, NoOverlap]:
    """The targets with too many rows whose chance of being treated is all but 0, or all but 1."""
    shares = {
        "all": np.average(is_low | is_high, weights=target.counts),
        "treated": np.average(is_high, weights=target.counts * target.y),
    }
    return {name: NoOverlap(float(share)) for name, share in shares.items() if share >= _IN_TAILS}


def _limits(sample: Sample, region: list[Condition]) -> list[Limit]:
    names = [feature.name for feature in sample.design.feature_list()]
    return [
        Limit(
            names.index(condition.name),
            float(condition.low),
            float(condition.high),
            sorted(map(int, condition.levels)) if condition.all_levels else None,
            bool(condition.missing),
        )
        for condition in region
    ]


def _violations(sample: Sample, coded: Coded, target: Target) -> list[_Violation]:
    n = target.counts.sum()
    growth = Growth(coded.codes.shape[1], max(_LEAST_ROWS, n / 100))
    plain = Target.of(target.y, target.counts, target.counts)
    grown = grow_unpruned(coded, plain, growth, slice(None))
    sizes = np.bincount(grown.leaves, target.counts, len(grown.tree.value))
    sizes = node_sums(grown.tree, sizes[:, None])[:, 0]
    treated = grown.values[:, 0]
    relative = np.column_stack([(1 - treated) / (1 - treated[0]), treated / treated[0]])
    units_per_row = 1.0
    if sample.cluster is not None and _assigned_by_cluster(sample.cluster, target.y):
        units_per_row = len(np.unique(sample.cluster)) / n
    shares = np.array([1 - treated[0], treated[0]])
    expected = shares * sizes[:, None] * units_per_row
    # Minus the log of the chance that random assignment leaves an arm out of a region.
    minus_log_p = -np.log1p(-shares) * sizes[:, None] * units_per_row
    all_branches = branches(grown.tree, sample.design, grown.margins, coded.has_missing)
    regions = {branch.node: list(branch.path.values()) for branch in all_branches}

    violations, waiting = [], [0] if len(grown.tree.children) else []
    while waiting:
        pair = grown.tree.children[waiting.pop()]
        for node, neighbour in (pair, pair[::-1]):
            arm = int(relative[node].argmin())
            if (
                relative[node, arm] <= _SCARCE
                and expected[node, arm] >= _LEAST_EXPECTED
                and minus_log_p[node, arm]
                >= _LEAST_EXPECTED + _log_choices(regions[node], len(coded.varying))
            ):
                rate = relative[neighbour, arm]
                is_abrupt = rate >= _PLENTY and expected[node, arm] * rate >= _LEAST_EXPECTED
                few = round(sizes[node] * (treated[node] if arm else 1 - treated[node]))
                violations.append(_Violation(is_abrupt, sizes[node], few, arm, regions[node]))
            elif node >= 0:
                waiting.append(node)
    return violations


def _barred_levels(sample: Sample, coded: Coded, column: int, target: Target) -> list[_Violation]:
    """The small levels that lack an arm, if the variance of the others' rates cannot explain it."""
    feature, codes = (
        sample.design.feature_list()[column],
        coded.features[:, coded.feature_of[column]],
    )
    is_observed, n = ~np.isnan(codes), target.counts.sum()
    levels, counts = codes[is_observed].astype(np.intp), target.counts[is_observed]
    sizes = np.bincount(levels, counts)
    violations = []
    for arm in (0, 1):
        in_arm = np.bincount(levels, counts * (target.y[is_observed] == arm))
        lacks = (in_arm == 0) & (sizes > 0)
        size = sizes[lacks].sum()
        if size < _BEYOND_ABRUPT_EDGES * n or size * in_arm.sum() / n < _LEAST_EXPECTED:
            continue
        share, log_ratio = _barred_share(in_arm, sizes)
        if share >= _BEYOND_ABRUPT_EDGES and log_ratio >= _LEAST_LOG_RATIO:
            picked = frozenset(np.flatnonzero(lacks).tolist())
            region = Condition(feature.name, feature.levels, False, False, levels=picked)
            violations.append(_Violation(True, size, 0, arm, [region]))
    return violations


def _barred_share(in_arm: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The share of levels that cannot have the arm, and its log-likelihood ratio against none.

    The others' rates follow a beta distribution, so this is a zero-inflated beta-binomial model.
    """
    from scipy.optimize import minimize

    def loss(theta: np.ndarray) -> float:
        a, b = np.exp(theta[1]) * expit([theta[0], -theta[0]])
        barred = theta[2]
        loglik = betaln(a + in_arm, b + sizes - in_arm) - betaln(a, b) + np.log1p(-barred)
        return -np.where(in_arm == 0, np.log(barred + np.exp(loglik) + 1e-300), loglik).sum()

    centre, bounds = logit(in_arm.sum() / sizes.sum()), [(-15, 15), (-5, 10)]
    plain = minimize(lambda theta: loss(np.append(theta, 0)), [centre, 2], bounds=bounds)
    inflated = minimize(loss, [centre, 2, 0.1], bounds=[*bounds, (1e-6, 0.99)])
    return float(inflated.x[2]), float(plain.fun - inflated.fun)


def _refusal(sample: Sample, name: str, violations: list[_Violation], total: float) -> NoOverlap:
    worst = max(violations, key=lambda violation: (violation.is_abrupt, violation.size))
    arm = f"{name} = {(sample.treatment_labels or '01')[worst.arm]}"
    share = min(1.0, float(sum(violation.size for violation in violations) / total))
    return NoOverlap(share, _limits(sample, worst.region), float(worst.size), worst.few, arm)


def _log_choices(region: list[Condition], n_columns: int) -> float:
    """The log of the number of regions that the tree could have picked as well.

    Among 250 small villages, some have nobody treated by chance, and the tree gathers them. Among
    300 columns, some cut off the few treated rows of a region.
    """
    factors = ((len(c.all_levels), len(c.levels)) for c in region if c.all_levels)
    of_levels = sum(log(comb(levels, picked)) for levels, picked in factors)
    return of_levels + len(region) * log(_CUTS_PER_COLUMN * n_columns)


def _assigned_by_cluster(cluster: np.ndarray, treated: np.ndarray) -> bool:
    return not np.intersect1d(cluster[treated == 0], cluster[treated == 1]).size


def refuse_if_determined(treatment: Target, expected: np.ndarray, name: str) -> None:
    """Raise if the predictors leave almost nothing of the treatment to vary."""
    centred = treatment.y - np.average(treatment.y, weights=treatment.weights)
    left = treatment.weights @ (treatment.y - expected) ** 2 / (treatment.weights @ centred**2)
    if left < _UNEXPLAINED:
        raise ShrinkwoodError(
            "Rows with different values of {name} do not overlap: the predictors explain"
            " {share:.1%} of its variance. Leave out those that determine it.",
            name=name,
            share=1 - left,
        )
