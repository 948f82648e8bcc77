"""The scores of a linear fit, from passes over blocks of rows wherever they are held."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial

import numpy as np

from shrinkwood.design.blocks import RowBlocks, totals
from shrinkwood.design.sample import Sample
from shrinkwood.inference.cr2 import CR2, high_leverage_clusters, root_of
from shrinkwood.inference.defaults import given_clusters
from shrinkwood.inference.multiway import crossed
from shrinkwood.inference.scores import Cells, Labeller, Scores, coded_ways
from shrinkwood.linear.fit import LinearFit, RowTerms, deletion, leverage_of, row_terms
from shrinkwood.linear.likelihood import likelihood_of, newton
from shrinkwood.linear.rows import MappedBlocks
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.products import gram, root_weighted, row_kronecker, weighted

NO_RESIDUAL = 1e-12
"""A squared score below this share of its variance is that of a row which is fitted exactly."""


@dataclass(eq=False, kw_only=True)
class BlockScores(Scores):
    """A row's score has the variance `dispersion` times its information."""

    fit: LinearFit
    rows: RowBlocks
    dispersion: float

    @classmethod
    def of(cls, fit: LinearFit, rows: RowBlocks, dispersion: float) -> "BlockScores":
        """From a `fit` that has its classical covariance."""
        return cls(
            head=rows.head,
            n=rows.n,
            rank=fit.used_rows(fit.basis.rank),
            bread=fit.bread,
            classical=fit.covariance,
            fit=fit,
            rows=rows,
            dispersion=dispersion,
        )

    def meat(self) -> np.ndarray:
        return totals(self.rows, _meat, self.fit, self.dispersion, False)[0]

    def leave_one_out_meat(self) -> np.ndarray:
        return totals(self.rows, _meat, self.fit, self.dispersion, True)[0]

    def cells(self, labeller: Labeller) -> Cells:
        parts = self.rows.map(_cell_sums, self.fit, labeller)
        labels, sums = map(np.concatenate, zip(*parts, strict=True))
        return Cells(labeller, *coded_ways(labels), partial(group_sums, sums[:, :-1]), sums[:, -1])

    def replicate_shifts(self, factors: np.ndarray) -> np.ndarray:
        fit, likelihood = self.fit, likelihood_of(self.fit.family, self.rows)
        blocks = (MappedBlocks(self.rows, partial(_reweighted, by_row)) for by_row in factors)
        refits = (newton(likelihood._replace(rows=rows), fit.basis, fit.theta) for rows in blocks)
        return np.array([(refit.theta - fit.theta).ravel() for refit in refits])

    def cr2(self, cells: Cells, way: int, sums: np.ndarray, factor: float) -> CR2 | None:
        if not (
            chosen := high_leverage_clusters(np.bincount(cells.codes[way], cells.leverages))
        ).any():
            return None
        rows = self.rows
        if cells.labeller is not given_clusters or len(cells.codes) > 1:
            rows = MappedBlocks(rows, partial(_clustered_by, cells.labeller, way))
        whitener = self.fit.bread_root()
        roots, whitened = (
            _roots(self.fit, rows, whitener, cells.labels[way][chosen]),
            sums @ whitener,
        )
        return CR2.of(whitener, roots, whitened[chosen], whitened[~chosen] * np.sqrt(factor))


def _reweighted(factors: np.ndarray, block: Sample) -> Sample:
    return block.with_roles(weights=weighted(block.roles.weights, factors[block.rows]))


def _meat(fit: LinearFit, dispersion: float, leave_out: bool, block: Sample) -> tuple[np.ndarray]:
    terms = row_terms(fit, block)
    score = deletion(fit, block, terms).score if leave_out else terms.score
    if score.shape[1] == 1:
        variance = dispersion * terms.information.reshape(block.n, -1)[:, -1]
        if (is_exact := terms.score[:, 0] ** 2 <= NO_RESIDUAL * variance).any():
            is_exact &= weighted(block.counts, leverage_of(fit, block, terms)) > 1 - 1e-6
        score = np.where(is_exact | np.isnan(score[:, 0]), np.sqrt(variance), score[:, 0])[:, None]
    return (gram(row_kronecker(terms.coordinates, score), block.counts),)


def _cell_sums(fit: LinearFit, labeller: Labeller, block: Sample) -> tuple[np.ndarray, np.ndarray]:
    """By combination of labels: its label in each way; the scores, then the leverage."""
    terms, ways = row_terms(fit, block), labeller(block).reshape(block.n, -1)
    scores = row_kronecker(terms.coordinates, terms.score)
    values = np.column_stack([scores, leverage_of(fit, block, terms)])
    codes = crossed(list(ways.T))
    cells = np.empty((codes.max() + 1, ways.shape[1]), ways.dtype)
    cells[codes] = ways
    return cells, group_sums(values, codes, weights=block.counts)


def _clustered_by(labeller: Labeller, way: int, block: Sample) -> Sample:
    return block.with_roles(cluster=labeller(block).reshape(block.n, -1)[:, way])


def _roots(
    fit: LinearFit, rows: RowBlocks, whitener: np.ndarray, labels: np.ndarray
) -> list[np.ndarray]:
    """A root of each listed cluster's share of the information."""
    pieces = defaultdict(list)
    for in_block in rows.by_cluster(labels).map(_block_roots, fit, whitener, labels):
        for label, root in in_block.items():
            pieces[label].append(root)
    by_cluster = (pieces[label] for label in labels.tolist())
    return [part[0] if len(part) == 1 else root_of(np.concatenate(part)) for part in by_cluster]


def _block_roots(
    fit: LinearFit, whitener: np.ndarray, labels: np.ndarray, block: Sample
) -> dict[int, np.ndarray]:
    cluster, terms = np.asarray(block.cluster), row_terms(fit, block)
    information = _information_roots(fit, block, terms)
    order = np.argsort(cluster, kind="stable")
    present, starts = np.unique(cluster[order], return_index=True)
    wanted, roots = np.isin(present, labels), {}
    for label, members, is_wanted in zip(present, np.split(order, starts[1:]), wanted, strict=True):
        if is_wanted:
            z = terms.coordinates[members]
            rows = np.concatenate([row_kronecker(z, part[members]) for part in information])
            roots[label.item()] = root_of(rows @ whitener)
    return roots


def _information_roots(fit: LinearFit, block: Sample, terms: RowTerms) -> list[np.ndarray]:
    """Arrays of rows by equations, whose outer products add up to each row's information."""
    if not fit.family.per_class:
        return [np.sqrt(weighted(block.counts, terms.information))[:, None]]
    roots = fit.family.information_roots(block.y, terms.eta)
    return [root_weighted(block.row_weights, root) for root in roots]
