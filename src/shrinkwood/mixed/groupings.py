"""The rows' share of Z: for each grouping factor, its codes and its standardised columns."""

from dataclasses import dataclass
from itertools import accumulate, combinations, pairwise

import numpy as np
from scipy import sparse

from shrinkwood.design.design import Design
from shrinkwood.design.formula.terms import RandomTerm
from shrinkwood.design.levels.absorbed import compacted
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.basis import Basis, solve
from shrinkwood.numerics.grouping import is_constant_within
from shrinkwood.numerics.products import weighted
from shrinkwood.numerics.qr import DOUBLE_ROUNDING, QRFactor, safe_cholesky, upper_of


@dataclass(frozen=True, eq=False)
class Grouping:
    """A factor with all its random terms. Each term's columns are orthonormal over the rows, so
    that neither their unit nor their origin reaches the optimiser.

    Attributes:
        position: in `design.groupings`.
        levels: the design's codes of the levels that have rows, which `codes` renumber.
        bases: for each term, from its columns to their rows of `z` (q, n).
    """

    name: str
    position: int
    levels: np.ndarray
    codes: np.ndarray
    bases: list[Basis]
    z: np.ndarray

    @property
    def n_levels(self) -> int:
        return len(self.levels)

    @property
    def blocks(self) -> list[slice]:
        return blocks_of(self.bases)

    def sums(self, weights: np.ndarray | None, columns: np.ndarray) -> np.ndarray:
        """Z'W times `columns` (n, c), as (c, q, levels)."""
        n, sums = len(self.codes), np.empty((columns.shape[1], len(self.z), self.n_levels))
        for a, values in enumerate(self.z):
            values = weighted(weights, values)
            if columns.shape[1] == 1:
                sums[0, a] = np.bincount(self.codes, values * columns[:, 0])
                continue
            starts = np.arange(n + 1, dtype=self.codes.dtype)
            transposed = sparse.csc_array((values, self.codes, starts), (self.n_levels, n))
            sums[:, a] = (transposed @ columns).T
        return sums

    def times(self, effects: np.ndarray) -> np.ndarray:
        """Z times `effects` (q, levels)."""
        return np.einsum("an,an->n", self.z, effects.take(self.codes, axis=1))


def blocks_of(bases: list[Basis]) -> list[slice]:
    """Each term's columns among its factor's."""
    edges = accumulate((basis.rank for basis in bases), initial=0)
    return [slice(*ends) for ends in pairwise(edges)]


def terms_of(design: Design, position: int) -> list[RandomTerm]:
    group = design.formula.groupings[position]
    return [term for term in design.formula.random if term.group == group]


def effect_names(design: Design, position: int) -> list[str]:
    return [
        name
        for term in terms_of(design, position)
        for name in ["Intercept"] * term.intercept + design.of_random(term).names
    ]


def slopes_of(rows: Sample, term: RandomTerm) -> np.ndarray:
    return rows.design.of_random(term).matrix(rows.columns, dense=True)


def read_groupings(sample: Sample, has_residual: bool) -> list[Grouping]:
    """Those with the most effects first. Refuses a term whose variances the rows cannot tell."""
    groupings = []
    for position, factor in enumerate(sample.design.groupings):
        codes, levels = compacted(sample.absorbed[position], factor.n_levels)
        if len(levels) < 2:
            raise ShrinkwoodError(
                "{name!r} has a single level, and a variance between groups needs several. Leave"
                " its random term out.",
                name=factor.name,
            )
        bases, columns = [], []
        for term in terms_of(sample.design, position):
            slopes = slopes_of(sample, term)
            _check_slopes(sample.design, term, slopes, codes)
            bases.append(_standardiser(term, slopes))
            columns.append(bases[-1].of(slopes).T)
            if has_residual:
                _check_replicated(term, len(levels), bases[-1].rank, sample.n_repeated)
        z = np.concatenate(columns)
        if len(bases) > 1 and np.linalg.eigvalsh(z @ z.T / sample.n)[0] < 1e-12:
            raise _repeated_effect(factor.name)
        groupings.append(Grouping(factor.name, position, levels, codes, bases, z))
    for first, second in combinations(groupings, 2):
        _check_distinct(sample.design, first, second)
    return sorted(groupings, key=lambda grouping: -grouping.n_levels * len(grouping.z))


def _standardiser(term: RandomTerm, slopes: np.ndarray) -> Basis:
    n, width = slopes.shape
    if not width:
        return Basis(np.ones(1, bool), np.empty(0), np.ones((1, 1)))
    centre = np.r_[0.0, slopes.mean(axis=0), 0.0]
    shifted = np.empty((n, width + 1), order="F")
    shifted[:, 0], shifted[:, 1:] = 1.0, slopes - centre[1:-1]
    upper = safe_cholesky(shifted.T @ shifted)
    upper = np.pad(upper_of(shifted) if upper is None else upper, (0, 1))  # with no response
    qr = QRFactor(centre, upper / np.sqrt(n), np.full(width + 2, DOUBLE_ROUNDING))
    basis = solve(qr, term.intercept).basis
    if not basis.kept[1:].all():
        raise _repeated_effect(":".join(term.group))
    return basis


def _repeated_effect(name: str) -> ShrinkwoodError:
    return ShrinkwoodError(
        "One random effect of {name!r} is a combination of its others, so their variances cannot"
        " be told apart. Write each once: (x | g) holds an intercept, and (0 + x | g) does not."
        " A factor takes a single bar.",
        name=name,
    )


def _check_slopes(design: Design, term: RandomTerm, slopes: np.ndarray, codes: np.ndarray) -> None:
    for name, values in zip(design.of_random(term).names, slopes.T, strict=True):
        if is_constant_within(codes, values):
            raise ShrinkwoodError(
                "{slope!r} never varies within a level of {name!r}, so no group has a slope of its"
                " own. Take it out of {term}; it can stay among the fixed terms.",
                slope=name,
                name=":".join(term.group),
                term=term,
            )


def _check_replicated(term: RandomTerm, n_levels: int, width: int, n: float) -> None:
    if n_levels >= n:
        raise ShrinkwoodError(
            "{name!r} has as many levels as there are rows ({n:,.0f}), so its variance cannot be"
            " told from the residual's. Leave {term} out.",
            name=":".join(term.group),
            n=n,
            term=term,
        )
    if n_levels * width >= n:
        raise ShrinkwoodError(
            "{term} has {count:,} effects for {n:,.0f} rows, so their variances cannot be told"
            " from the residual's. Give it fewer slopes.",
            term=term,
            count=n_levels * width,
            n=n,
        )


def _check_distinct(design: Design, first: Grouping, second: Grouping) -> None:
    if first.n_levels != second.n_levels or not is_constant_within(first.codes, second.codes):
        return
    if set(effect_names(design, first.position)) & set(effect_names(design, second.position)):
        raise ShrinkwoodError(
            "{first!r} and {second!r} form the same groups, so their variances cannot be told"
            " apart. Keep one.",
            first=first.name,
            second=second.name,
        )
