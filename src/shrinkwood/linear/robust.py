"""The passes over the rows that robust and clustered errors need."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.inference.few_clusters import FewClusters, root_of, singled_out
from shrinkwood.inference.sandwich import cluster_factor, clustered, hc1, sandwich, sum_by
from shrinkwood.inference.several_ways import (
    clustered_meat,
    corrections,
    crossed,
    without_negative_variances,
)
from shrinkwood.linear.estimate import (
    Estimate,
    RowTerms,
    deletion,
    leverage_of,
    row_terms,
)
from shrinkwood.linear.rows import Altered, row_weights
from shrinkwood.numerics.products import gram, root_weighted, row_kronecker, weighted

ERRORS = ("classical", "hc1", "hc3")


def with_errors(estimate: Estimate, rows: RowBlocks, se: str) -> tuple[Estimate, int]:
    """The estimate with sandwich errors if `se` or clusters ask, and the number of clusters."""
    rank = estimate.used_rows(estimate.basis.rank)
    if (se == "classical" and rows.head.roles.cluster is None) or rows.n <= rank:
        return estimate, 0
    if rows.head.roles.cluster is not None:
        return _clustered(estimate, rows)
    (meat,) = totals(rows, _meat, estimate, se == "hc3")
    bread = estimate.bread
    covariance = sandwich(bread, meat) if se == "hc3" else hc1(bread, meat, rows.n, rank).covariance
    return replace(estimate, covariance=covariance), 0


def _meat(estimate: Estimate, leave_out: bool, block: Sample) -> tuple[np.ndarray]:
    terms = row_terms(estimate, block)
    score = terms.score
    if leave_out:
        score = deletion(estimate, block, terms).score
        if (alone := np.isnan(score[:, 0])).any():
            # A row that is fitted whatever its value shows no variance: it gets the model's.
            score[alone, 0] = np.sqrt(estimate.dispersion * terms.information[alone])
    return (gram(row_kronecker(terms.coordinates, score), block.counts),)


def _clustered(estimate: Estimate, rows: RowBlocks) -> tuple[Estimate, int]:
    cells, sums = map(np.concatenate, zip(*rows.map(_cell_sums, estimate), strict=True))
    ways, rank = list(cells.T), estimate.used_rows(estimate.basis.rank)
    each = [sum_by(way, sums) for way in ways]
    meat = clustered_meat(
        ways, [own[:, :-1] for _, own in each], lambda codes: sum_by(codes, sums[:, :-1])[1]
    )
    n_clusters = min(len(labels) for labels, _ in each)
    together = clustered(estimate.bread, meat, rows.n, rank, n_clusters)
    if len(ways) > 1:
        to_kept = np.kron(estimate.basis.to_kept(), np.eye(estimate.theta.shape[1]))
        mended = without_negative_variances(together.covariance, to_kept)
        together = together._replace(covariance=mended)
    few = [
        _correction(
            estimate, Altered(rows, partial(_in_one_way, way)) if len(ways) > 1 else rows, *own
        )
        for way, own in enumerate(each)
    ]
    found = replace(estimate, **together._asdict(), few_clusters=corrections(together, few))
    return found, n_clusters


def _correction(
    estimate: Estimate, rows: RowBlocks, labels: np.ndarray, sums: np.ndarray
) -> FewClusters | None:
    if not (chosen := singled_out(sums[:, -1])).any():
        return None
    factor = cluster_factor(rows.n, estimate.used_rows(estimate.basis.rank), len(labels))
    whitener = estimate.bread_root()
    roots, whitened = _roots(estimate, rows, whitener, labels[chosen]), sums[:, :-1] @ whitener
    return FewClusters.of(whitener, roots, whitened[chosen], whitened[~chosen] * np.sqrt(factor))


def _cell_sums(estimate: Estimate, block: Sample) -> tuple[np.ndarray, np.ndarray]:
    """By combination of clusters: its label in each way; the scores, then the leverage."""
    terms, ways = row_terms(estimate, block), block.roles.cluster.reshape(block.n, -1)
    scores = row_kronecker(terms.coordinates, terms.score)
    values = np.column_stack([scores, leverage_of(estimate, block, terms)])
    codes = crossed(list(ways.T))
    cells = np.empty((codes.max() + 1, ways.shape[1]), ways.dtype)
    cells[codes] = ways
    return cells, sum_by(codes, weighted(block.counts, values))[1]


def _in_one_way(way: int, block: Sample) -> Sample:
    return block.with_roles(cluster=block.roles.cluster[:, way])


def _roots(
    estimate: Estimate, rows: RowBlocks, whitener: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """A root of each listed cluster's share of the information."""
    pieces = defaultdict(list)
    for found in rows.by_cluster(labels).map(_block_roots, estimate, whitener, labels):
        for label, root in found.items():
            pieces[label].append(root)
    own = (pieces[label] for label in labels.tolist())
    return [part[0] if len(part) == 1 else root_of(np.concatenate(part)) for part in own]


def _block_roots(
    estimate: Estimate, whitener: np.ndarray, labels: np.ndarray, block: Sample
) -> dict[int, np.ndarray]:
    cluster, terms = np.asarray(block.cluster), row_terms(estimate, block)
    information = _information_roots(estimate, block, terms)
    order = np.argsort(cluster, kind="stable")
    present, starts = np.unique(cluster[order], return_index=True)
    wanted, found = np.isin(present, labels), {}
    for label, own, is_wanted in zip(present, np.split(order, starts[1:]), wanted, strict=True):
        if is_wanted:
            z = terms.coordinates[own]
            rows = np.concatenate([row_kronecker(z, part[own]) for part in information])
            found[int(label)] = root_of(rows @ whitener)
    return found


def _information_roots(estimate: Estimate, block: Sample, terms: RowTerms) -> list[np.ndarray]:
    """Arrays of rows by equations, whose outer products add up to each row's information."""
    if not estimate.family.per_class:
        return [np.sqrt(weighted(block.counts, terms.information))[:, None]]
    roots = estimate.family.information_roots(block.y, terms.eta)
    return [root_weighted(row_weights(block), root) for root in roots]


def unequal_variances(estimate: Estimate, sample: Sample) -> float:
    """The p-value of Koenker's (1981) test that the residuals have the variance assumed.

    Squared residuals are set against all columns, and against the fit and the leverage alone,
    which keeps power among many columns and sees a variance that grows in both directions.
    """
    terms = row_terms(estimate, sample)
    squares = terms.score[:, 0] ** 2 / terms.information
    squares -= squares.mean()
    if not squares.any():
        return 1.0
    leverage = leverage_of(estimate, sample, terms)
    found = []
    for columns in (terms.coordinates, np.column_stack([terms.eta, leverage])):
        centred = columns - columns.mean(axis=0)
        lengths = np.linalg.norm(centred, axis=0)
        varies = lengths > 1e-10 * np.linalg.norm(columns, axis=0)
        centred = centred[:, varies] / lengths[varies]
        moments = squares @ centred
        slopes, _, rank, _ = np.linalg.lstsq(centred.T @ centred, moments, rcond=1e-10)
        explained = max(slopes @ moments, 0.0) / (squares @ squares)
        found.append(special.chdtrc(rank, sample.n * explained) if rank else 1.0)
    return float(min(1.0, 2 * min(found)))
