"""Find, and name, the rows that have nobody in the other arm to be compared with."""

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.trees.coding import Coded
from shrinkwood.trees.growing import Growth, Target
from shrinkwood.trees.pruning import grow_whole, node_sums
from shrinkwood.trees.rules import branches, rule

_LEAST_ROWS = 10  # in a region; or a hundredth of the table, if that is more
_SCARCE = 0.01  # an arm's share of a region, relative to its share of all rows
_PLENTY = 0.5  # the same, in the neighbouring region, for the edge between them to be a cliff
_SURPRISE = 15  # rows of the scarce arm that the neighbour's rate would have put in the region
_BEHIND_CLIFFS = 0.02  # the share of all rows from which a fit is refused
_IN_TAILS = 0.3
_UNEXPLAINED = 0.02  # the least share of a treatment's variance that predictors must leave


def refuse_without_overlap(sample: Sample, coded: Coded, target: Target, name: str) -> None:
    """Raise if a tree finds regions where one arm of `target.y` is all but absent.

    The far tails of a smooth propensity always lack an arm, and a model reaches them safely. A
    region behind a cliff does not, so much less of it is tolerated. Clusters count once.
    """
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
    absent = np.array([1 - treated[0], treated[0]]) * sizes[:, None] * units_per_row

    voids, waiting = [], [0] if len(grown.tree.children) else []
    while waiting:
        pair = grown.tree.children[waiting.pop()]
        for node, neighbour in (pair, pair[::-1]):
            arm = int(relative[node].argmin())
            if relative[node, arm] <= _SCARCE and absent[node, arm] >= _SURPRISE:
                rate = relative[neighbour, arm]
                cliff = rate >= _PLENTY and absent[node, arm] * rate >= _SURPRISE
                voids.append((sizes[node], cliff, node, arm))
            elif node >= 0:
                waiting.append(node)
    lacking = sum(size for size, *_ in voids)
    if lacking < _IN_TAILS * n and sum(s for s, cliff, *_ in voids if cliff) < _BEHIND_CLIFFS * n:
        return
    size, _, node, arm = max(voids, key=lambda void: (void[1], void[0]))
    every = branches(grown.tree, sample.design, grown.margins, coded.has_missing)
    region = rule(next(branch for branch in every if branch.node == node))
    few = round(size * (treated[node] if arm else 1 - treated[node]))
    raise ShrinkwoodError(
        f"Treated and untreated rows do not overlap: of the {size:,.0f} rows where {region},"
        f" {few or 'none'} {'have' if few > 1 else 'has'} {name} ="
        f" {(sample.treatment_labels or '01')[arm]}. In all, {lacking / n:.0%} of the rows have"
        " nobody to be compared with. Keep only rows that could have gone either way, or leave"
        " out a predictor that is a result of the treatment."
    )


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
