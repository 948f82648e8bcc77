"""Where a comparison works on a sample, the linear models that can still learn from all rows.

In each fold they learn from the whole table less the held-out rows, their groups and all that is
not earlier. So every model is scored on the same rows, and none has seen them.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.design.frames.table import Table, label
from shrinkwood.design.partitioned.partition_schema import AllRowsError, Reader, hashed
from shrinkwood.design.partitioned.partitions import Partitions
from shrinkwood.design.roles import Roles, coded_role
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.registry import model_label
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.cross_validation.candidates import Candidate, ComparisonProblem
from shrinkwood.evaluation.cross_validation.limits import n_coefficients
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.evaluation.cross_validation.sizes import SIZES
from shrinkwood.evaluation.cross_validation.subsample import Subsample
from shrinkwood.language import _, number, quote_all
from shrinkwood.resampling.folds import subsample
from shrinkwood.runtime.parallel.pieces import Pieces


@dataclass(frozen=True)
class Sampling:
    """How a table of `n_rows` usable rows was sampled.

    Attributes:
        n_drawn: the rows drawn at random, with this `seed`.
        n_added: those added for their rare class or level, which train models and score none.
        on_all_rows: the models that were fitted on all rows.
        on_sample: those that were fitted on the sample.
    """

    n_rows: int
    n_drawn: int
    n_added: int
    seed: int
    on_all_rows: list[str]
    on_sample: list[str]

    @staticmethod
    def of(
        table: Table, seed: int, models: Sequence[str], on_all_rows: Sequence[str] = ()
    ) -> "Sampling | None":
        if not isinstance(table, Subsample):
            return None
        n_added = int(table.is_added.sum())
        counts = table.origin.n_rows, len(table.frame) - n_added, n_added
        sides = ([name for name in models if (name in on_all_rows) == s] for s in (True, False))
        return Sampling(*counts, seed, *sides)

    def describe(self) -> str:
        """In the current language."""
        counts = {"rows": number(self.n_rows), "drawn": number(self.n_drawn), "seed": self.seed}
        if not self.on_all_rows:
            sentences = [
                _(
                    "These results come from a random sample of {drawn} of the table's {rows}"
                    " usable rows (seed {seed}).",
                    **counts,
                )
            ]
        else:
            sentences = [
                _(
                    "Fitted on all {rows} usable rows: {models}.",
                    rows=counts["rows"],
                    models=quote_all(map(model_label, self.on_all_rows), most=30),
                ),
                _(
                    "Any other model, the checks and the figures use a random sample of {drawn}"
                    " rows (seed {seed}). All models are scored on the same rows of it, which"
                    " were kept from every one of them for that test.",
                    drawn=counts["drawn"],
                    seed=self.seed,
                ),
            ]
        if self.n_added:
            sentences.append(
                _(
                    "Rows added to the sample so that it lacks no rare class or level, and never"
                    " scored: {count}.",
                    count=number(self.n_added),
                )
            )
        return " ".join([*sentences, _("The option sample_size sets the size of the sample.")])


def without_added_rows_scored(plan: Plan, sample: Sample, table: Table) -> Plan:
    """Rows added for a rare level are not a fair test. They train, where groups and time allow."""
    if not isinstance(table, Subsample) or not (is_added := table.is_added[sample.rows]).any():
        return plan
    folds = []
    for train, held_out in plan.folds:
        test, added = held_out[~is_added[held_out]], np.flatnonzero(is_added)
        if len(test) and sample.groups is not None:
            added = added[~np.isin(sample.groups[added], sample.groups[test])]
        if len(test) and sample.time is not None:
            added = added[sample.time[added] < sample.time[test].min()]
        folds += [(np.union1d(train, added), test)] if len(test) else []
    return replace(plan, folds=folds)


class _Exclusion(NamedTuple):
    """What a fold's training rows exclude: the hashed `groups`, and times from `start`."""

    roles: Roles
    groups: np.ndarray | None
    start: Any

    @classmethod
    def around(cls, test: Sample, table: Table, roles: Roles) -> "_Exclusion":
        groups = start = None
        if test.groups is not None:
            groups = np.unique(hashed(table.series(label(roles.groups)).iloc[test.rows]))
        if test.time is not None:
            start, times = test.time.min(), table.series(label(roles.time))
            if getattr(times.dtype, "ordered", False):
                start = list(times.dtype.categories[: int(start)])
        return cls(roles, groups, start)

    def outside(self, piece: pd.DataFrame, held_out: np.ndarray) -> pd.DataFrame:
        table, kept = Table(piece), np.ones(len(piece), bool)
        kept[held_out] = False
        if self.groups is not None:
            groups = table.series(label(self.roles.groups))
            kept &= groups.notna().to_numpy()
            kept[kept] = ~np.isin(hashed(groups[kept]), self.groups)
        if self.start is not None:
            times = table.series(name := label(self.roles.time))
            kept &= times.notna().to_numpy()
            if isinstance(self.start, list):  # the earlier levels of an ordered factor
                kept &= times.isin(self.start).to_numpy()
            elif kept.any():
                kept[kept] = coded_role("time", times[kept], name) < self.start
        return piece.iloc[np.flatnonzero(kept)]


class _FullTable:
    """All the rows, partitioned once for the models that read them alike."""

    def __init__(self, table: Subsample, problem: ComparisonProblem, plan: Plan) -> None:
        self.table, self.roles, self.plan = table, problem.roles, plan
        self._partitions: dict[tuple[Any, ...], Partitions] = {}

    def fit(self, candidate: Candidate, fold: int | None) -> Supervised:
        """Without the held-out rows of `fold`. Its factors are coded as in the sample."""
        model, sample = clone(candidate.model), candidate.sample
        model.protocol.check_fits_partitions()
        roles = self.roles.overridden(**model.protocol.named_roles().given())
        if (key := (model.formula, repr(roles), fold)) not in self._partitions:
            reader = Reader.plan(str(model.formula), self.table.frame, sample.task, "impute", roles)
            pieces, lengths = self.table.all_rows(reader.sources())
            if fold is not None:
                pieces = self._without_held_out(
                    pieces, lengths, sample.take(self.plan.folds[fold][1])
                )
            reader = replace(reader, levels=sample.design.schema.levels)
            self._partitions[key] = Partitions.of(reader, pieces, self.table.frame)
        return model.protocol.fit_partitions(self._partitions[key])

    def _without_held_out(self, pieces: Pieces, lengths: list[int], test: Sample) -> Pieces:
        positions, ends = self.table.origin.positions[test.rows], np.cumsum(lengths)
        by_piece = np.split(positions, np.searchsorted(positions, ends[:-1]))
        cells = [in_piece - start for in_piece, start in zip(by_piece, ends - lengths, strict=True)]
        return pieces.through(_Exclusion.around(test, self.table, self.roles).outside, cells)

    def fold_fits(self, candidate: Candidate, seed: int) -> list[Supervised]:
        """With so many rows, a linear model's residuals are as large as its held-out errors."""
        fits = [self.fit(candidate, k) for k in range(len(self.plan.folds))]
        for model, (train, _test) in zip(fits, self.plan.folds, strict=True):
            rows = subsample(candidate.sample.take(train), SIZES.held_out_errors, seed)
            model.protocol.learn_errors(rows, model.protocol.predict_sample(rows))
        return fits

    def final_fit(self, candidate: Candidate, last_fold: Supervised, seed: int) -> Supervised:
        rows = subsample(candidate.sample.take(self.plan.folds[-1][1]), SIZES.held_out_errors, seed)
        return self.fit(candidate, None).protocol.learn_errors(
            rows, last_fold.protocol.predict_sample(rows)
        )


def with_fits_on_all_rows(
    candidates: dict[str, Candidate], problem: ComparisonProblem, plan: Plan
) -> tuple[dict[str, Candidate], dict[str, Callable[[], Supervised]]]:
    """The candidates, with `fits` where they can read all rows; and what makes each final fit."""
    if not isinstance(problem.table, Subsample):
        return candidates, {}
    full_table, changed, finals = _FullTable(problem.table, problem, plan), {}, {}
    for name, given in candidates.items():
        candidate = given.final or given
        if given.obstacle or n_coefficients(candidate.sample) > SIZES.coefficients_on_all_rows:
            continue
        try:
            with suppress(AllRowsError):  # it keeps to the sample
                fits = full_table.fold_fits(candidate, problem.seed)
                changed[name] = candidate._replace(fits=fits)
                finals[name] = partial(full_table.final_fit, candidate, fits[-1], problem.seed)
        except ShrinkwoodError as error:
            changed[name] = given._replace(obstacle=str(error))
    for name, candidate in candidates.items():
        if candidate.members:
            members = {key: changed.get(key, member) for key, member in candidate.members.items()}
            changed[name] = candidate._replace(members=members)
    return candidates | changed, dict(finals)


def classical_fitter(
    model: Supervised, sample: Sample, table: Table, roles: Roles, *, rescales: bool
) -> tuple[Callable[[], Any], Sample]:
    """What fits `model` to all the complete rows, or else to `sample`; and rows to check it on."""
    if isinstance(table, Subsample) and len(sample.design.names) <= SIZES.coefficients_on_all_rows:
        with suppress(AllRowsError):
            model.protocol.check_fits_partitions()
            reader = Reader.plan(str(model.formula), table.frame, sample.task, "drop", roles)
            reader = replace(reader, rescales_weights=rescales)
            parts = Partitions.of(reader, table.all_rows(reader.sources())[0], table.frame)
            diagnostic_rows = subsample(parts.reader.read(table.frame), SIZES.diagnostics, 0)
            return partial(model.protocol.fit_partitions, parts), diagnostic_rows
    return partial(model.protocol.fit_final, sample), sample
