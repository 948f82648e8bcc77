"""The rows of a fit, with the fixed effects or else the mean swept out of each column."""

from functools import cached_property

import numpy as np

from shrinkwood.design.blocks import Blocks
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.basis import Basis
from shrinkwood.linear.fixed_effects.demeaning import Demeaner
from shrinkwood.linear.fixed_effects.factors import Factors, Screening, screened
from shrinkwood.linear.qr import column_rounding, refuse_extremes
from shrinkwood.linear.rows import dense
from shrinkwood.numerics.qr import QRFactor, rounding_of, safe_cholesky, stacked, upper_of
from shrinkwood.runtime.parallel.threads import row_blocks, thread_map

_BLOCK_CELLS = 2**17
# What sweeping leaves of a column that the effects explain: by means, and by iteration.
_LEFT_BY_MEANS, _LEFT_BY_ITERATION = 1e-13, 1e-8


def factors_of(sample: Sample) -> Factors:
    return Factors.of(sample.absorbed, [factor.n_levels for factor in sample.design.absorbed])


def screening_of(sample: Sample, factors: Factors) -> Screening:
    return screened(factors, sample.counts, sample.y == 0 if sample.task == "count" else None)


class Within:
    """`columns[j]` is a column of the design, then an instrument, and last the response.

    All but `all_rows` speaks of the rows that `screening` kept.
    "Multiples" are arrays with a row for the constant and then one per entry of `columns`.
    """

    def __init__(self, all_rows: Sample, n_jobs: int | None) -> None:
        self.all_rows, self.design = all_rows, all_rows.design
        self.n_jobs, self.n_absorbed = n_jobs, 0
        self.factors: Factors | None = None
        self.screening = Screening(None, [], np.empty(0, bool))
        if all_rows.design.absorbed:
            self._screen()
        sample = self._kept_rows()  # not held on to: least squares needs no second copy of them
        self.n_rows, self.counts = sample.n, sample.counts
        self.weights, self.prior_weights = sample.row_weights, sample.prior_weights
        self.n = sample.n_repeated
        self.width = len(sample.design.names)
        self.has_intercept = sample.design.intercept and self.factors is None
        parts = [dense(sample).T, sample.y[None]]
        if sample.design.instruments:
            parts.insert(1, sample.instrument_matrix().T)
        self.columns = np.empty((sum(map(len, parts)), sample.n))
        np.concatenate(parts, out=self.columns)
        if sample.offset is not None:
            self.columns[-1] -= sample.offset
        self._blocks = row_blocks(sample.n, max(_BLOCK_CELLS // len(self.columns), 4096))
        self._rounding = rounding_of(self.columns[:, :500].T.copy())
        self._rounding[: self.width] = column_rounding(sample, self._rounding[: self.width])
        subsample = self.columns[:, :: 1 + sample.n // 10_000]
        self._sizes: np.ndarray | None = np.abs(subsample).mean(axis=1)

    def _kept_rows(self) -> Sample:
        return (
            self.all_rows
            if self.screening.kept is None
            else self.all_rows.take(self.screening.kept)
        )

    def of_kept(self, values: np.ndarray) -> np.ndarray:
        """From values for each row of `all_rows`."""
        return values if self.screening.kept is None else values[self.screening.kept]

    def blocks(self) -> Blocks:
        rows, kept = Blocks(self.all_rows, self.n_jobs), self.screening.kept
        return rows if kept is None else rows.among(kept)

    @cached_property
    def _demeaner(self) -> Demeaner:
        assert self.factors is not None
        return Demeaner(self.factors, self.n_jobs)

    def _screen(self) -> None:
        factors = factors_of(self.all_rows)
        self.screening = screening_of(self.all_rows, factors)
        if (kept := self.screening.kept) is not None:
            if not len(kept):
                names = " + ".join(factor.name for factor in self.design.absorbed)
                raise ShrinkwoodError(
                    "The fixed effects {names} fit every row exactly, so no row is left to"
                    " estimate from. Absorb factors whose levels have several rows. For an"
                    " instrument, write y ~ 1 | d ~ z.",
                    names=names,
                )
            factors = factors.take(kept)
        self.factors = factors
        # fixest's count, which takes the factors as connected.
        self.n_absorbed = int(factors.sizes.sum()) - len(factors) + 1
        self.slopes = np.zeros((len(self.design.names), factors.n_levels))

    def sweep(self, weights: np.ndarray | None) -> np.ndarray:
        """Demean the columns, set `qr` and `slopes`, and give the effects found in the response.

        To sweep again under other weights is to start from near the answer.
        """
        centre = np.zeros(len(self.columns))
        if self.factors is None:
            centre = np.average(self.columns, axis=1, weights=weights)
            self.columns -= centre[:, None]
            upper, response_effects = self._upper(weights), centre[-1:]
        else:
            effects, swept = self._demeaner.demean(self.columns, weights)
            self.slopes += effects[: self.width]
            upper, response_effects = self._upper(weights), effects[-1]
            if self._sizes is not None:
                upper, self._sizes = self._without_absorbed(upper, self._sizes, swept), None
        self.qr = QRFactor(np.append(0.0, centre), upper, np.append(0.0, self._rounding))
        refuse_extremes(upper, self.design)
        return response_effects

    def demeaned(self, columns: np.ndarray) -> np.ndarray:
        """Other columns, by rows, less their fixed effects."""
        columns = columns.copy()
        self._demeaner.demean(columns, self.weights)
        return columns

    def stop_sweeping(self) -> None:
        """Free the solver's copy of the rows, before the errors need that room."""
        vars(self).pop("_demeaner", None)

    def _without_absorbed(
        self, upper: np.ndarray, sizes: np.ndarray, swept: np.ndarray
    ) -> np.ndarray:
        """Clear the columns of which only noise is left. Rounding is now a share of what is."""
        noise = np.maximum(self._rounding, _LEFT_BY_MEANS) * sizes * abs(upper[0, 0])
        noise += _LEFT_BY_ITERATION * swept
        lengths = np.linalg.norm(upper[:, 1:], axis=0)
        is_absorbed = lengths <= noise
        self.columns[is_absorbed], upper[:, 1:][:, is_absorbed] = 0.0, 0.0
        self._rounding = noise / np.where(is_absorbed, np.inf, lengths)
        return upper_of(upper)

    def _upper(self, weights: np.ndarray | None) -> np.ndarray:
        def rooted(rows: slice) -> np.ndarray:
            block = np.ones((len(self.columns) + 1, rows.stop - rows.start))
            block[1:] = self.columns[:, rows]
            return block.T if weights is None else (block * np.sqrt(weights[rows])).T

        def products(rows: slice) -> np.ndarray:
            block = rooted(rows)
            with np.errstate(all="ignore"):  # QR takes over from an overflow
                return block.T @ block

        if len(self._blocks) > 1:
            upper = safe_cholesky(np.sum(thread_map(products, self._blocks, n_jobs=self.n_jobs), 0))
            if upper is not None:
                return upper
        return stacked(thread_map(lambda r: upper_of(rooted(r)), self._blocks, n_jobs=self.n_jobs))

    @property
    def design_qr(self) -> QRFactor:
        """`qr` without the instruments."""
        return self.qr.of_columns(np.arange(self.width))

    def raw(self, column: int) -> np.ndarray:
        """The multiples that give one of the `columns`, with its mean if that was taken out."""
        multiples, at = np.zeros(len(self.columns) + 1), 1 + column % len(self.columns)
        multiples[0], multiples[at] = self.qr.centre[at], 1.0
        return multiples

    def multiples(self, basis: Basis, positions: np.ndarray | None = None) -> np.ndarray:
        """Those that give the coordinates of a basis of these columns, or of the design."""
        at = 1 + (np.arange(self.width) if positions is None else positions)
        multiples = np.zeros((len(self.columns) + 1, basis.rank))
        multiples[at] = basis.whitener[1:]
        multiples[0] = basis.whitener[0] + (self.qr.centre[at] - basis.centre) @ basis.whitener[1:]
        return multiples

    def combined(self, multiples: np.ndarray, *, overwrite: bool = False) -> np.ndarray:
        """The rows' values: a vector, or one for each column of `multiples`.

        With `overwrite`, they take the room of `columns`, which must not be read again.
        """
        shape = (*multiples.shape[1:], self.n_rows)
        values = self.columns[: shape[0]] if overwrite else np.empty(shape)
        by_column, constant = multiples[1:].T, np.asarray(multiples[0])[..., None]

        def fill(rows: slice) -> None:
            np.add(by_column @ self.columns[:, rows], constant, out=values[..., rows])

        thread_map(fill, self._blocks, n_jobs=self.n_jobs)
        return values

    def dropped(self) -> dict[str, float]:
        """The entries of `fit_stats` on the rows that the effects fit whatever their value."""
        if self.factors is None:
            return {}
        counts = np.ones(self.all_rows.n) if self.all_rows.counts is None else self.all_rows.counts
        n_singletons = sum(float(counts[rows].sum()) for _, rows in self.screening.singletons)
        statistics = {"n_absorbed": float(self.n_absorbed), "n_singletons": float(n_singletons)}
        if self.all_rows.task == "count":
            statistics["n_all_zero"] = float(counts.sum()) - self.n - n_singletons
        return statistics
