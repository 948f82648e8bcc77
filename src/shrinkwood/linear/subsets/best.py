"""Least squares on the best subset of the terms."""

from collections.abc import Sequence
from functools import partial
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks
from shrinkwood.design.design import Design
from shrinkwood.design.partitioned.partitions import Partitions
from shrinkwood.design.sample import Sample
from shrinkwood.design.wording import spelling
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number, suggestion
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.conformal import some_rows
from shrinkwood.estimator.declared import fitted
from shrinkwood.estimator.supervised import Regressor, SupervisedProtocol
from shrinkwood.language import _, deferred
from shrinkwood.linear.basis import Solution, spans_constant
from shrinkwood.linear.model import Linear
from shrinkwood.linear.ols import criteria, log_weights, total_squares
from shrinkwood.linear.qr import factorise
from shrinkwood.linear.rows import MAX_COEFFICIENTS, refuse_wide
from shrinkwood.linear.subsets.exact import MAX_TERMS, STEPWISE, exact
from shrinkwood.linear.subsets.held_out import cautious_leave_one_out, fold_losses, predictions
from shrinkwood.linear.subsets.stepwise import Subset, SubsetProblem, backward, forward
from shrinkwood.linear.subsets.summary import subsets_summary
from shrinkwood.numerics.qr import QRFactor, merge
from shrinkwood.numerics.seeds import RandomState
from shrinkwood.resampling.folds import CV, Fold, as_partition, make_folds
from shrinkwood.resampling.partition_folds import PartitionFolds
from shrinkwood.resampling.tuning import RULES, choose, cv_curve
from shrinkwood.results.summary import Summary
from shrinkwood.runtime.parallel.threads import parallel_map, single_blas
from shrinkwood.runtime.progress import progress

CRITERIA = ("bic", "aic", "cp", "adj_r2", "cv")
SEARCHES = ("exact", "forward", "backward")
MAX_LISTED_TERMS = 14
MAX_RUNNERS_UP = 1000

Fits = dict[Subset, tuple[float, int]]
"""The residual sum and the rank of some subsets."""


class FoldSummary(NamedTuple):
    """A fold's training and held-out rows, under the design that the training rows teach."""

    design: Design
    train: QRFactor
    test: QRFactor


def fold_summaries(design: Design, parts: list[QRFactor]) -> list[FoldSummary]:
    """The folds of a partition, from one QR factor per part."""
    return [
        FoldSummary(design, merge([*parts[:k], *parts[k + 1 :]]), part)
        for k, part in enumerate(parts)
    ]


class BestSubset(Linear, Regressor):
    """The best least-squares model of every size, and the one that a criterion prefers.

    A size counts terms: a factor, a spline or an interaction enters or leaves whole.

    Args:
        criterion: "bic", "aic", "cp", "adj_r2", or "cv", which repeats the search in each fold.
        search: "exact" (branch and bound, up to 60 optional terms), "forward" or "backward".
        max_size: the most terms in a model, kept ones included.
        keep: terms that every model has.
        n_best: how many models of each size an exact search lists.
        weights: a column of precisions, as for `OLS`.
        cv, rule, groups, random_state: the folds of `criterion="cv"`.

    Attributes:
        subsets_: by size, the `terms` with their `rss`, `r2`, `adj_r2`, `cp`, `aic` and `bic`.
        selected_: the terms of the chosen model, which `coef_` and `predict` use.

    >>> import shrinkwood as sw
    >>> model = sw.BestSubset("Salary ~ .").fit(sw.datasets.load("hitters"))
    >>> model.selected_
    ['AtBat', 'Hits', 'Walks', 'CRBI', 'Division', 'PutOuts']
    >>> model.subsets_.loc[2, "terms"]
    ('Hits', 'CRBI')
    """

    criterion: str = "bic"
    search: str = "exact"
    max_size: int | None = None
    keep: str | Sequence[str] | None = None
    n_best: int = 1
    weights: str | None = None
    cv: CV = 10
    rule: str = "min"
    groups: str | None = None
    missing: str = "drop"
    random_state: RandomState = 0
    n_jobs: int | None = -1

    estimated_: np.ndarray = fitted("columns + 1")
    selected_: list[str] = fitted()
    subsets_: pd.DataFrame = fitted()
    qr_: QRFactor = fitted("centre: columns + 2")
    n_obs_: float = fitted()
    log_weights_: float = fitted()

    _holding_out = deferred("With groups, or no rows to spare, use criterion='cv'.")

    @property
    def protocol(self) -> "BestSubsetProtocol":
        return BestSubsetProtocol(self)

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(
            selects_terms=True, uses_scheduler=self.criterion == "cv"
        )

    @property
    def _unused_settings(self) -> tuple[str, ...]:
        return () if self.criterion == "cv" else ("cv", "rule")

    def _fit(self, sample: Sample) -> None:
        rows = Blocks(sample, self.n_jobs)
        self._check_request(sample.design, max(rows.n, sample.n))
        folds = make_folds(self.cv, sample, self._seed()) if self.criterion == "cv" else []
        summaries = self._folds(sample, folds) if folds else []
        problem, chosen, by_fold = self._fit_rows(rows, summaries)
        with single_blas:
            if folds:
                predicted = np.full(sample.n, np.nan)
                for (_train, test), summary, coefficients in zip(
                    folds, summaries, by_fold, strict=True
                ):
                    unseen = test[some_rows(len(test))]
                    part = sample.take(unseen).with_design(summary.design)
                    predicted[unseen] = predictions(part, coefficients)
                self._hold_out(sample, predicted)
            elif sample.groups is None and problem.starts[-1] + 1 < sample.n:
                held_out = some_rows(sample.n)
                part = sample if len(held_out) == sample.n else sample.take(held_out)
                self._hold_out(sample, cautious_leave_one_out(part, chosen, problem.full), held_out)

    def _fits_partitions(self) -> bool:
        return True

    def _fit_partitions(self, parts: Partitions) -> None:
        self._check_request(parts.design, parts.n)
        self._fit_rows(parts, self._partition_folds(parts) if self.criterion == "cv" else [])

    def _check_request(self, design: Design, n: float) -> None:
        """Refuse bad settings and hopeless searches, before any row is read."""
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("search", self.search, SEARCHES)
        check_choice("rule", self.rule, RULES)
        check_integer("n_best", self.n_best)
        check_number("n_best", self.n_best, 1, MAX_RUNNERS_UP)
        keep = self._kept(design)
        check_integer("max_size", self.max_size, max(1, len(keep)), optional=True)
        if self.n_best > 1 and self.search != "exact":
            raise ShrinkwoodError("n_best={n_best} needs search='exact'.", n_best=self.n_best)
        # With columns to spare, information criteria run on to a perfect fit.
        is_bounded = self.criterion == "cv" or (self.max_size and self.criterion != "cp")
        remedy = _("Use search='forward' with criterion='cv' or a max_size, or use Ridge or Lasso.")
        refuse_wide(
            design, MAX_COEFFICIENTS if self.search == "forward" and is_bounded else n, remedy
        )
        if self.search == "exact" and len(design.term_names) - len(keep) > MAX_TERMS:
            raise ShrinkwoodError(
                "An exact search takes at most {max_terms} optional terms, but the model has"
                " {count:,}. {stepwise}",
                max_terms=MAX_TERMS,
                count=len(design.term_names) - len(keep),
                stepwise=_(STEPWISE),
            )

    def _kept(self, design: Design) -> Subset:
        keep = [] if self.keep is None else self.keep
        if isinstance(keep, str) or not np.iterable(keep):
            keep = [str(keep)]
        exactly = {name: k for k, name in enumerate(design.term_names)}
        loosely = {spelling(name): k for name, k in exactly.items()}
        positions = set()
        for name in map(str, keep):
            position = exactly.get(name, loosely.get(spelling(name)))
            if position is None:
                raise ShrinkwoodError(
                    "keep names {name!r}, which is not a term of the model. {hint}",
                    name=name,
                    hint=suggestion(name, design.term_names),
                )
            positions.add(position)
        return tuple(sorted(positions))

    def _problem(self, design: Design, qr: QRFactor) -> SubsetProblem:
        return SubsetProblem(qr, design.intercept, design.layout.starts, self._kept(design))

    def _folds(self, sample: Sample, folds: list[Fold]) -> list[FoldSummary]:
        summarised = partial(_factorised, n_jobs=self.n_jobs)
        if sample.design.learns or as_partition(folds, sample.n) is None:
            splits = (sample.split(train, test) for train, test in folds)
            return [FoldSummary(a.design, summarised(a), summarised(b)) for a, b in splits]
        return fold_summaries(sample.design, [summarised(sample.take(test)) for _, test in folds])

    def _partition_folds(self, parts: Partitions) -> list[FoldSummary]:
        folds = PartitionFolds.of(parts, self.cv, self._seed())
        if parts.design.learns:
            return [FoldSummary(*sides) for sides in folds.relearned(merge, _factorised)[1]]
        return fold_summaries(parts.design, folds.held_out(merge, _factorised))

    def _fit_rows(
        self, rows: RowBlocks, folds: list[FoldSummary]
    ) -> tuple[SubsetProblem, Solution, list[np.ndarray]]:
        """The whole fit, from summaries of blocks. `_check_request` comes first.

        Gives the problem, the chosen fit, and each fold's coefficients at the chosen size.
        """
        design, by_fold = rows.head.design, list[np.ndarray]()
        self.qr_, self.n_obs_, self.log_weights_ = factorise(rows), rows.n, log_weights(rows)
        problem = self._problem(design, self.qr_)
        is_wide = len(design.names) + design.intercept > rows.n
        most = self.max_size or (int(rows.n // 2) if is_wide else problem.n_terms)
        most = max(len(problem.keep), min(most, problem.n_terms))
        with single_blas:
            subsets = _search(problem, self.search, most, self.n_best, self.n_jobs)
            fits = _measured(problem, subsets)
            table = self._table(problem, fits)
            if self.criterion == "cv":
                table, best, by_fold = self._cross_validated(table, folds)
            else:
                if self.search == "exact" and (np.diff(problem.starts) > 1).any():
                    rivals = self._leaner_rivals(problem, most, table, self._best(table))
                    if rivals:
                        fits = dict(
                            sorted((fits | rivals).items(), key=lambda fit: (len(fit[0]), fit[1]))
                        )
                        table = self._table(problem, fits)
                best = self._best(table)
        chosen = problem.refit(list(fits)[best])
        coefficients = chosen.coefficients()
        self.intercept_, self.coef_ = float(coefficients[0]), coefficients[1:]
        self.estimated_ = chosen.basis.kept
        self.selected_ = list(table["terms"].iloc[best])
        self.subsets_ = table[(table.index > 0) | (best == 0)]
        return problem, chosen, by_fold

    def _table(self, problem: SubsetProblem, fits: Fits) -> pd.DataFrame:
        subsets, (rss, ranks) = list(fits), map(np.array, zip(*fits.values(), strict=True))
        n, names = self.n_obs_, self.design_.term_names
        full = problem.full if problem.starts[-1] < n else None
        constant = problem.intercept or bool(full and spans_constant(problem.qr, full.basis))
        total = total_squares(problem.qr, constant)
        # Residual sums that differ by rounding alone must tie, so that the smaller model wins.
        floored = np.where(ranks < n, np.maximum(rss, 1e-24 * total), np.nan)
        variance = np.nan
        if full and full.basis.rank < n:
            variance = max(full.rss, 1e-24 * total) / (n - full.basis.rank)
        with np.errstate(all="ignore"):
            scores = criteria(floored, ranks, n, self.log_weights_)
            columns = {
                "terms": pd.array([tuple(names[t] for t in terms) for terms in subsets], object),
                "rss": rss,
                "r2" if constant else "r2_uncentred": 1 - rss / total,
                "adj_r2": 1 - floored / (n - ranks) / (total / (n - constant)),
                "cp": floored / variance - n + 2 * ranks,
                "aic": scores["aic"],
                "bic": scores["bic"],
                "df": ranks - problem.intercept,
            }
        return pd.DataFrame(columns, pd.Index([len(terms) for terms in subsets], name="size"))

    def _best(self, table: pd.DataFrame) -> int:
        scores = table[self.criterion].to_numpy() * (-1 if self.criterion == "adj_r2" else 1)
        if np.isnan(scores).all():
            raise ShrinkwoodError(
                "criterion={criterion!r} needs more rows than columns. Use criterion='cv'.",
                criterion=self.criterion,
            )
        return int(np.nanargmin(scores))

    def _leaner_rivals(
        self, problem: SubsetProblem, most: int, table: pd.DataFrame, best: int
    ) -> Fits:
        """The criterion's true optimum, if it is not the best of its size.

        A wide factor can win a size on its many columns alone. So a second search counts columns,
        and looks only below the residual sum at which each count would tie with `best`.
        """
        n, rss, rank = (
            self.n_obs_,
            table["rss"].iloc[best],
            table["df"].iloc[best] + problem.intercept,
        )
        ranks = problem.refit(problem.keep).basis.rank + np.arange(problem.starts[-1] + 1)
        if self.criterion == "cp":
            variance = rss / (table["cp"].iloc[best] + n - 2 * rank)
            limits = rss + 2 * variance * (rank - ranks)
        elif self.criterion == "adj_r2":
            limits = rss * (n - ranks) / (n - rank)
        else:
            limits = rss * np.exp(
                (2 if self.criterion == "aic" else np.log(n)) * (rank - ranks) / n
            )
        limits = np.where(ranks < n, limits * (1 - 1e-9), -np.inf)
        subsets = exact(problem, most, 1, self.n_jobs, limits)
        fits = _measured(problem, [terms for terms, _ in subsets])
        return dict([list(fits.items())[self._best(self._table(problem, fits))]]) if fits else {}

    def _cross_validated(
        self, table: pd.DataFrame, folds: list[FoldSummary]
    ) -> tuple[pd.DataFrame, int, list[np.ndarray]]:
        sizes, first = np.unique(table.index, return_index=True)
        tasks = [(self._problem(fold.design, fold.train), fold.test) for fold in folds]
        with progress(_("Searching subsets in each fold"), len(tasks)) as advance:
            results = parallel_map(
                _held_out_losses, tasks, self.search, sizes, n_jobs=self.n_jobs, advance=advance
            )
        losses = np.array([by_size for by_size, _coefficients in results])
        mean, std_error = cv_curve(losses, np.array([f.test.total_weight for f in folds]))
        curve = np.full((2, len(table)), np.nan)
        curve[:, first] = mean, std_error
        best = choose(mean, std_error, self.rule)
        by_fold = [coefficients[best] for _by_size, coefficients in results]
        return table.assign(cv_mean=curve[0], cv_se=curve[1]), int(first[best]), by_fold

    def _can_list_submodels(self) -> bool:
        return len(self.design_.term_names) - len(self._kept(self.design_)) <= MAX_LISTED_TERMS

    def count_submodels(self) -> dict[int, int]:
        """By size, how many models there are to choose from: 2^p in all, with p optional terms."""
        self._check_fitted()
        n_terms, n_kept = len(self.design_.term_names), len(self._kept(self.design_))
        counts, count = {}, 1
        for size in range(n_kept, min(self.max_size or n_terms, n_terms) + 1):
            counts[size], count = count, count * (n_terms - size) // (size - n_kept + 1)
        return counts

    def submodels(self, *, empty: bool = False) -> pd.DataFrame:
        """Every subset, in the form of `subsets_`; for at most 14 optional terms.

        `empty` includes the model with no term.
        """
        self._check_fitted()
        problem = self._problem(self.design_, self.qr_)
        count = len(problem.optional())
        if not self._can_list_submodels():
            raise ShrinkwoodError(
                "{count} optional terms have too many subsets to list; the limit is"
                " {max_listed_terms}. Set n_best to get the runners-up of each size in subsets_.",
                count=count,
                max_listed_terms=MAX_LISTED_TERMS,
            )
        with single_blas:
            subsets = exact(problem, self.max_size or problem.n_terms, comb(count, count // 2))
            table = self._table(problem, _measured(problem, [terms for terms, _ in subsets]))
        return table if empty else table[table.index > 0]

    def coef_table(self) -> pd.DataFrame:
        """The chosen model's coefficients. Errors and p-values would ignore the selection."""
        self._check_fitted()
        skip = 1 - self.design_.intercept
        values = np.append(self.intercept_, self.coef_)[skip:]
        return pd.DataFrame({"estimate": values}, self._term_index())[self.estimated_[skip:]]

    def summary(self) -> Summary:
        """The best model of each size, and the coefficients of the chosen one."""
        self._check_fitted()
        return subsets_summary(self)


class BestSubsetProtocol(SupervisedProtocol[BestSubset]):
    def can_list_submodels(self) -> bool:
        return self._model._can_list_submodels()


def _factorised(sample: Sample, n_jobs: int | None = 1) -> QRFactor:
    return factorise(Blocks(sample, n_jobs))


def _search(
    problem: SubsetProblem, search: str, most: int, n_best: int, n_jobs: Any
) -> list[Subset]:
    if search == "exact":
        return [terms for terms, _ in exact(problem, most, n_best, n_jobs)]
    return (forward if search == "forward" else backward)(problem, most)


def _measured(problem: SubsetProblem, subsets: list[Subset]) -> Fits:
    return {terms: fit for terms in subsets if (fit := problem.measure(terms))}


def _held_out_losses(
    search: str, sizes: np.ndarray, task: tuple[SubsetProblem, QRFactor]
) -> tuple[np.ndarray, np.ndarray]:
    """For each size, the mean squared error and coefficients of the fold's best model up to it."""
    problem, test = task
    subsets = _search(problem, search, int(sizes[-1]), 1, 1)
    reached = np.searchsorted([len(s) for s in subsets], sizes, "right") - 1
    losses, coefficients = fold_losses(problem, subsets, test)
    return losses[reached], coefficients[reached]
