"""Find, and name, the rows that have nobody in the other arm to be compared with."""

from math import comb, log

import numpy as np
from scipy.special import betaln, expit, logit

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.trees.cart.growing import Growth, Target
from shrinkwood.trees.cart.pruning import grow_whole, node_sums
from shrinkwood.trees.cart.rules import Condition, branches
from shrinkwood.trees.coding import Coded

_LEAST_ROWS = 10  # in a region; or a hundredth of the table, if that is more
_FEW_LEVELS = 8
_SCARCE = 0.01  # an arm's share of a region, relative to its share of all rows
_PLENTY = 0.5  # the same, in the neighbouring region, for the edge between them to be a cliff
_SURPRISE = 15  # rows of the scarce arm that the neighbour's rate would have put in the region
_BEHIND_CLIFFS = 0.02  # the share of all rows from which a fit is refused
_IN_TAILS = 0.3
_LEAST_EVIDENCE = 7  # a log-likelihood ratio that chance reaches once in 10,000
_UNEXPLAINED = 0.02  # the least share of a treatment's variance that predictors must leave


def refuse_without_overlap(sample: Sample, coded: Coded, target: Target, name: str) -> None:
    """Raise if a tree finds regions where one arm of `target.y` is all but absent.

    The far tails of a smooth propensity always lack an arm, and a model reaches them safely. A
    region behind a cliff does not, so much less of it is tolerated. Clusters count once.
    """
    _refuse_voids(sample, coded, target, name)
    # A factor of many levels wins splits by chance, and would hide a void in another predictor.
    simple = coded.varying[coded.n_levels[coded.varying] <= _FEW_LEVELS]
    if 0 < len(simple) < len(coded.varying):
        _refuse_voids(sample, coded._replace(varying=simple), target, name)
    if sample.cluster is None or not _assigned_by_cluster(sample.cluster, target.y):
        for column in np.setdiff1d(coded.varying, simple).tolist():
            _refuse_barred_levels(sample, coded, column, target, name)


def _refuse_voids(sample: Sample, coded: Coded, target: Target, name: str) -> None:
    n = target.counts.sum()
    growth = Growth(coded.codes.shape[1], max(_LEAST_ROWS, n / 100))
    plain = Target.of(target.y, target.counts, target.counts)
    grown = grow_whole(coded, sample.features(), plain, growth, slice(None))
    sizes = np.bincount(grown.leaves, target.counts, len(grown.tree.value))
    sizes = node_sums(grown.tree, sizes[:, None])[:, 0]
    treated = grown.values[:, 0]
    relative = np.column_stack([(1 - treated) / (1 - treated[0]), treated / treated[0]])
    units_per_row = 1.0
    if sample.cluster is not None and _assigned_by_cluster(sample.cluster, target.y):
        units_per_row = len(np.unique(sample.cluster)) / n
    shares = np.array([1 - treated[0], treated[0]])
    absent = shares * sizes[:, None] * units_per_row
    # Minus the log of the chance that a lottery leaves an arm out of a region.
    unlikelihood = -np.log1p(-shares) * sizes[:, None] * units_per_row
    every = branches(grown.tree, sample.design, grown.margins, coded.has_missing)
    regions = {branch.node: list(branch.path.values()) for branch in every}

    voids, waiting = [], [0] if len(grown.tree.children) else []
    while waiting:
        pair = grown.tree.children[waiting.pop()]
        for node, neighbour in (pair, pair[::-1]):
            arm = int(relative[node].argmin())
            if (
                relative[node, arm] <= _SCARCE
                and absent[node, arm] >= _SURPRISE
                and unlikelihood[node, arm] >= _SURPRISE + _log_choices(regions[node])
            ):
                rate = relative[neighbour, arm]
                cliff = rate >= _PLENTY and absent[node, arm] * rate >= _SURPRISE
                voids.append((sizes[node], cliff, node, arm))
            elif node >= 0:
                waiting.append(node)
    lacking = sum(size for size, *_ in voids)
    if lacking < _IN_TAILS * n and sum(s for s, cliff, *_ in voids if cliff) < _BEHIND_CLIFFS * n:
        return
    size, _, node, arm = max(voids, key=lambda void: (void[1], void[0]))
    region = " and ".join(map(_described, regions[node]))
    few = round(size * (treated[node] if arm else 1 - treated[node]))
    raise _refusal(sample, name, arm, region, size, few, lacking / n)


def _refuse_barred_levels(
    sample: Sample, coded: Coded, column: int, target: Target, name: str
) -> None:
    """Raise if more small levels lack an arm than the variance of the others' rates explains."""
    feature, codes = (
        sample.design.feature_list()[column],
        coded.features[:, coded.feature_of[column]],
    )
    known, n = ~np.isnan(codes), target.counts.sum()
    levels, counts = codes[known].astype(np.intp), target.counts[known]
    sizes = np.bincount(levels, counts)
    for arm in (0, 1):
        in_arm = np.bincount(levels, counts * (target.y[known] == arm))
        lacks = (in_arm == 0) & (sizes > 0)
        size = sizes[lacks].sum()
        if size < _BEHIND_CLIFFS * n or size * in_arm.sum() / n < _SURPRISE:
            continue
        share, evidence = _barred_share(in_arm, sizes)
        if share >= _BEHIND_CLIFFS and evidence >= _LEAST_EVIDENCE:
            picked = frozenset(np.flatnonzero(lacks).tolist())
            region = Condition(feature.name, feature.levels, False, False, levels=picked)
            raise _refusal(sample, name, arm, _described(region), size, 0, size / n)


def _barred_share(in_arm: np.ndarray, sizes: np.ndarray) -> tuple[float, float]:
    """The share of levels that cannot have the arm, and its log-likelihood ratio against none.

    The others' rates follow a beta distribution, so this is a zero-inflated beta-binomial model.
    """
    from scipy.optimize import minimize

    def loss(theta: np.ndarray) -> float:
        a, b = np.exp(theta[1]) * expit([theta[0], -theta[0]])
        barred = theta[2]
        chance = betaln(a + in_arm, b + sizes - in_arm) - betaln(a, b) + np.log1p(-barred)
        return -np.where(in_arm == 0, np.log(barred + np.exp(chance) + 1e-300), chance).sum()

    centre, bounds = logit(in_arm.sum() / sizes.sum()), [(-15, 15), (-5, 10)]
    plain = minimize(lambda theta: loss(np.append(theta, 0)), [centre, 2], bounds=bounds)
    inflated = minimize(loss, [centre, 2, 0.1], bounds=[*bounds, (1e-6, 0.99)])
    return float(inflated.x[2]), float(plain.fun - inflated.fun)


def _refusal(
    sample: Sample, name: str, arm: int, region: str, size: float, few: int, share: float
) -> ShrinkwoodError:
    return ShrinkwoodError(
        f"Treated and untreated rows do not overlap: of the {size:,.0f} rows where {region},"
        f" {few or 'none'} {'have' if few > 1 else 'has'} {name} ="
        f" {(sample.treatment_labels or '01')[arm]}. In all, {share:.0%} of the rows have"
        " nobody to be compared with. Keep only rows that could have gone either way, or leave"
        " out a predictor that is a result of the treatment."
    )


def _log_choices(region: list[Condition]) -> float:
    """The log of the number of sets of levels that the tree could have picked as well.

    Among 250 small villages, some have nobody treated by chance, and the tree gathers them.
    """
    factors = ((len(c.all_levels), len(c.levels)) for c in region if c.all_levels)
    return sum(log(comb(levels, picked)) for levels, picked in factors)


def _described(condition: Condition) -> str:
    if not condition.all_levels or len(condition.levels) <= _FEW_LEVELS:
        return str(condition)
    labels = listed(condition.all_levels[level] for level in sorted(condition.levels))
    return f"{condition.name} is one of {labels}"


def _assigned_by_cluster(cluster: np.ndarray, treated: np.ndarray) -> bool:
    return not np.intersect1d(cluster[treated == 0], cluster[treated == 1]).size


def refuse_if_determined(treatment: Target, expected: np.ndarray, name: str) -> None:
    """Raise if the predictors leave almost nothing of the treatment to vary."""
    centred = treatment.y - np.average(treatment.y, weights=treatment.weights)
    left = treatment.weights @ (treatment.y - expected) ** 2 / (treatment.weights @ centred**2)
    if left < _UNEXPLAINED:
        raise ShrinkwoodError(
            f"Rows with different values of {name} do not overlap: the predictors explain"
            f" {1 - left:.1%} of its variance. Leave out those that determine it."
        )
