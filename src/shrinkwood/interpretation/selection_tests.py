"""P-values after the lasso, by many splits of the rows and a tree of correlated terms.

Each split selects on one half and tests on the other (Meinshausen, Meier and Bühlmann 2009). Sets
of terms are tested from the root of the tree down, until no smaller set can be told apart (Mandozzi
and Bühlmann 2016).

Those papers assume that the lasso keeps every term that matters, but of near twins it keeps one. So
each selected term brings its close correlates into the test, and a term speaks for a set only if
none of its close correlates is both out of the test and out of that set.

A long table has room for every term, and so needs neither a selection nor a split: one fit on all
its rows is tested down the same tree (Meinshausen 2008).
"""

import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.intake import training_sample
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.roles import Roles
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_integer, check_number
from shrinkwood.families import Family, default_family, family_named
from shrinkwood.inference.covariance import FILLED_GAPS
from shrinkwood.interpretation.set_tests import SetTests
from shrinkwood.interpretation.stability import half_of
from shrinkwood.language import _, deferred, quote_all
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.penalized.lasso import Lasso
from shrinkwood.resampling.tuning import INNER_FOLDS
from shrinkwood.results.lines import rows_line
from shrinkwood.runtime.parallel.threads import single_blas, thread_map
from shrinkwood.runtime.progress import with_progress

CLOSE = 0.7
"""The correlation from which one term can stand in for another."""
MOST_COLUMNS = 10_000
_LEAST_QUANTILE = 0.05
_LEAST_ROWS = 20
_LEAST_GROUPS = 4  # two clusters in each half
_ROWS_PER_COLUMN, _EVENTS_PER_COLUMN = 2, 3  # for a test
_UNSPLIT_FROM_ROWS = 1_000
_UNSPLIT_ROWS_PER_COLUMN = 25  # with fewer, a logit's tests reject too often (Sur and Candès 2019)
_N_SPLITS = 50
_THREADED_FROM_CELLS = 50_000


@with_progress(deferred("Resampling"))
def selection_tests(
    formula: str,
    data: Any,
    level: float = 0.05,
    *,
    family: str | None = None,
    groups: str | None = None,
    weights: str | None = None,
    n_splits: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """The smallest sets of terms of which at least one member matters, given all the others.

    The chance of any false finding is at most `level`, even with more columns than rows. A term
    that is in no set may still matter. Among correlated terms, a set of several is often all that
    the rows can tell.

    Args:
        family: "gaussian", "logit" or "probit". By default, the response decides.
        groups: a column whose groups stay in one half, and are clustered on.
        weights: a column of sampling weights.
        n_splits: how many times the rows are halved. More give steadier p-values. By default 50,
            but none if 1,000 independent rows or more have room to test every term at once.

    Returns:
        A row per finding, the clearest first: its `terms`, as a list, and its `p_value`.

    >>> import shrinkwood as sw
    >>> sw.selection_tests("lpsa ~ .", sw.datasets.load("prostate"))["terms"][0]
    ['lcavol']
    """
    check_number("level", level, 0, 1, strict=True)
    check_integer("n_splits", n_splits, 2, optional=True)
    roles = Roles(groups=groups, weights=weights)
    chosen = None if family is None else family_named(family)
    sample = training_sample(formula, data, task=chosen.task if chosen else None, roles=roles)
    if sample.task == "count":  # whole numbers, which are numbers here
        sample = training_sample(formula, data, task="regression", roles=roles)
    sample.design.formula.check_taken_by(
        "selection_tests", smooths=False, absorbs=False, takes_instruments=False, takes_strata=False
    )
    if sample.n_dropped > sample.n:  # no summary follows, to say so
        gaps = _("Values are missing in {names}.", names=quote_all(sample.dropped))
        warnings.warn(f"{rows_line(sample.n, sample.n_dropped)} {gaps}", stacklevel=user_level())
    chosen = chosen or default_family(sample.task, sample.n_classes)
    n_splits = n_splits or _N_SPLITS * needs_splits(sample)
    return smallest_sets(sample, chosen, level, n_splits, as_seed(random_state), n_jobs)


def why_no_selection_tests(sample: Sample, family: Family) -> str | None:
    """In the current language."""
    design = sample.design
    if not (family.is_least_squares or (family.two_classes and sample.n_classes == 2)):
        return _("selection_tests takes a response of numbers or of two classes.")
    if design.indicators:
        return FILLED_GAPS.worded()
    if design.has_offset or not design.intercept or design.vocabularies:
        return _("selection_tests takes neither offset(), text() nor - 1. Leave it out.")
    if not 0 < len(design.names) <= MOST_COLUMNS or sample.n < _LEAST_ROWS:
        return _(
            "selection_tests needs {least} rows or more, and from 1 to {most:,} columns.",
            least=_LEAST_ROWS,
            most=MOST_COLUMNS,
        )
    if sample.groups is not None and len(np.unique(sample.groups)) < _LEAST_GROUPS:
        return _(
            "selection_tests needs {least} groups or more, to halve them.", least=_LEAST_GROUPS
        )
    return None


def needs_splits(sample: Sample) -> bool:
    """With groups or weights, a robust test of many terms at once would reject too often."""
    is_plain = sample.groups is None and sample.roles.weights is None
    room = _room_for_columns(sample)
    if sample.classes is not None:
        room = min(room, sample.n // _UNSPLIT_ROWS_PER_COLUMN)
    return not (is_plain and len(sample.design.names) <= room and sample.n >= _UNSPLIT_FROM_ROWS)


def _room_for_columns(sample: Sample) -> int:
    if sample.classes is None:
        return sample.n // _ROWS_PER_COLUMN
    return int(np.bincount(sample.y, minlength=2).min()) // _EVENTS_PER_COLUMN


def smallest_sets(
    sample: Sample, family: Family, level: float, n_splits: int, seed: int, n_jobs: int | None
) -> pd.DataFrame:
    """`selection_tests`, once the rows are read. With `n_splits` at 0, nothing is selected."""
    if obstacle := why_no_selection_tests(sample, family):
        raise ShrinkwoodError(obstacle)
    sample.check_response_varies()
    design, similarity = sample.design, _term_correlations(sample)
    is_large = sample.n * len(design.names) >= _THREADED_FROM_CELLS
    split = partial(_select, sample, family, similarity, seed)
    findings = []
    with single_blas:
        tests = thread_map(split, range(n_splits), n_jobs=n_jobs if is_large else 1)
        unsplit = None if n_splits else SetTests(sample, family, np.arange(len(similarity)))

        def p_value(node: Any) -> float:
            is_member = np.bincount(node.pre_order(), minlength=len(similarity)) > 0
            if unsplit:
                return unsplit.p_value(is_member)
            return _aggregated([test.p_value(is_member) if test else 1.0 for test in tests])

        root = _tree(similarity)
        pending = [(root, p_value(root))]
        while pending:
            node, inherited = pending.pop()
            if inherited > level:
                continue
            children = [] if node.is_leaf() else [node.left, node.right]
            below = [(child, max(inherited, p_value(child))) for child in children]
            pending += below
            if all(p > level for _child, p in below):
                terms = [design.term_names[t] for t in sorted(node.pre_order())]
                findings.append((terms, inherited))
    table = pd.DataFrame(findings, columns=["terms", "p_value"]).astype({"p_value": float})
    return table.sort_values("p_value", kind="stable", ignore_index=True)


def _term_correlations(sample: Sample) -> np.ndarray:
    """Between two terms, the largest absolute correlation of their columns. No response is read."""
    centred = sample.dense()
    centred = centred - centred.mean(axis=0)
    lengths = np.linalg.norm(centred, axis=0)
    unit = (centred / np.where(lengths > 0, lengths, np.inf)).astype(np.float32)
    starts = sample.design.layout.starts
    padded = np.pad(np.abs(unit.T @ unit), (0, 1))  # for a last term that has no column
    largest = np.maximum.reduceat(np.maximum.reduceat(padded, starts[:-1]), starts[:-1], axis=1)
    has_columns = np.diff(starts) > 0
    return np.minimum(largest, 1) * has_columns * has_columns[:, None]


def _tree(similarity: np.ndarray) -> Any:
    """By average linkage."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    if len(similarity) == 1:
        return hierarchy.ClusterNode(0)
    distances = squareform(1 - similarity, checks=False)
    return hierarchy.to_tree(hierarchy.linkage(distances, "average"))


def _aggregated(p_values: list[float]) -> float:
    """The best quantile of the splits' p-values over its rank, with the price of that search."""
    shares = np.arange(1, len(p_values) + 1) / len(p_values)
    quantiles = (np.sort(p_values) / shares)[shares >= _LEAST_QUANTILE]
    return float(min(1.0, (1 - np.log(_LEAST_QUANTILE)) * quantiles.min()))


def _select(
    sample: Sample, family: Family, similarity: np.ndarray, seed: int, index: int
) -> SetTests | None:
    """The test that one half's lasso leaves to the other half; None if there is nothing to test."""
    selecting, testing = half_of(sample, seed, index), half_of(sample, seed, index ^ 1)
    lasso = Lasso(family=family.name, cv=INNER_FOLDS, random_state=seed, n_jobs=1)
    try:
        lasso.protocol.fit_sample(selecting)
    except ShrinkwoodError:  # such as a half with one class
        return None
    term_of, widths = sample.design.term_of, np.diff(sample.design.layout.starts)
    sizes = np.bincount(term_of, np.abs(np.ravel(lasso.coef_) * lasso.std_), len(widths))
    if not len(selected := np.flatnonzero(sizes)):
        return None
    # If the half has no room for all, the largest slopes come first, then the closest correlates.
    closeness = similarity[selected].max(axis=0)
    ranked = np.lexsort((-closeness, -sizes))[: np.count_nonzero(closeness > CLOSE)]
    terms = np.sort(ranked[np.cumsum(widths[ranked]) <= _room_for_columns(testing)])
    if not len(terms):
        return None
    is_left_out = similarity[terms] > CLOSE
    is_left_out[:, terms] = False
    try:
        return SetTests(testing, family, terms, is_left_out)
    except ShrinkwoodError:
        return None
