"""Average predictions, and their changes and ratios as one column of the table moves.

Standard errors come from the delta method.
"""

import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.blocks import Blocks, RowBlocks, totals
from shrinkwood.design.design import Design
from shrinkwood.design.frames.table import Table, as_table, label
from shrinkwood.design.groups import FOR_MARGINS, By, by_columns, groups_of
from shrinkwood.design.new_levels import user_level
from shrinkwood.design.raw_rows import RawRows
from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.inference.contrasts import (
    ColumnChange,
    changes_of,
    steps_in,
)
from shrinkwood.inference.counterfactuals import grid_at
from shrinkwood.inference.estimates import LOG_SCALE, Estimates, Subject
from shrinkwood.inference.linear_predictor import LinearPredictor
from shrinkwood.inference.margin_sums import (
    AtLevel,
    column_sums,
    effect_sums,
    mean_sums,
    spread_sums,
)
from shrinkwood.language import _, deferred
from shrinkwood.results.notes import Note

_MOST_GROUPS = 500


class Margins:
    """Averages over the rows of `data` that `read` keeps.

    `may_be_binary` marks the numeric columns that the training rows do not show to go beyond 0
    and 1.
    """

    def __init__(
        self,
        predictor: LinearPredictor,
        read: Callable[[Any], Sample],
        data: Any,
        may_be_binary: np.ndarray,
    ) -> None:
        self.predictor, self.read, self.data = predictor, read, data
        self.rows = predictor.counted(read(data))
        if not self.rows.n:
            raise ShrinkwoodError("Marginal effects need at least one complete row.")
        deviations, counts, others = totals(Blocks(self.rows, predictor.n_jobs), spread_sums)
        # These set the steps of finite differences.
        self.scales = np.where(deviations > 0, deviations / np.maximum(counts, 1), 1.0)
        numbers = np.array(predictor.design.schema.numbers, object)
        self.binary = set(numbers[may_be_binary & (others == 0)])

    def effects(
        self, variables: str | Sequence[str] | None, by: By | None, at: Mapping[str, Any] | None
    ) -> Estimates:
        changes, cautions = changes_of(self.predictor.design, variables, self.binary), list[str]()
        effects = self.by_scenario(by, at, partial(self._effects_on, changes, cautions))
        for caution in dict.fromkeys(cautions):
            warnings.warn(caution, stacklevel=user_level())
        return effects

    def ratios(
        self, variables: str | Sequence[str] | None, by: By | None, at: Mapping[str, Any] | None
    ) -> Estimates:
        """The logarithm of the mean at each level, over that at the first."""
        self._require_means()
        changes = changes_of(self.predictor.design, variables, self.binary)
        slopes = [change.column for change in changes if change.levels is None]
        changes = [change for change in changes if change.levels is not None]
        if not changes or (slopes and variables is not None):
            raise ShrinkwoodError(
                "A ratio compares the levels of a factor or of a 0/1 column. For a number, give two"
                " values to marginal_means(at=...), and test('b2 / b1 = 1') on its table."
            )
        caveats = [LOG_SCALE]
        if slopes:
            message = deferred("These have no levels, and so no ratio: {names}.")
            caveats.append(Note(message, names=listed(slopes)))
        ratios = self.by_scenario(by, at, partial(self._ratios_on, changes))
        return replace(ratios, caveats=caveats, are_log_ratios=True)

    def means(self, by: By | None, at: Mapping[str, Any] | None) -> Estimates:
        self._require_means()
        design = self.predictor.design
        if absorbed := _set_by(at, design, design.formula.absorbed):
            raise ShrinkwoodError(
                "at cannot set {names}, whose absorbed effects have no standard errors. Write it"
                " as a factor before the bar, or use by.",
                names=listed(absorbed),
            )
        means = self.by_scenario(by, at, self._mean_on)
        index = means.index.droplevel(-1) if means.index.nlevels > 1 else means.index
        subject = Subject(design.response_name)
        family = self.predictor.family
        low, high = (0.0, 1.0) if family.per_class else family.mean(np.array([-np.inf, np.inf]))
        return replace(means, index=index, subject=subject, has_null=False, support=(low, high))

    def _require_means(self) -> None:
        if self.predictor.family.task == Survival.task:
            raise ShrinkwoodError(
                "A model of hazards has no mean response. See predict_survival, or"
                " coef_table(exponentiate=True) for hazard ratios."
            )

    def by_scenario(
        self,
        by: By | None,
        at: Mapping[str, Any] | None,
        average: Callable[[Sample, Table | None], Estimates],
    ) -> Estimates:
        """An `average` over each group at each point of `at`, which lead the index.

        It gets the coded rows and, if the design has factors, the table that they came from. Its
        `further_errors` are for a `level_error` of 1.
        """
        design, columns = self.predictor.design, by_columns(by)
        names, scenarios = columns, iter([(tuple[Any, ...](), self.data)])
        if at:
            grid = grid_at(at, design)
            if both := [name for name in columns if name in grid.axes]:
                raise ShrinkwoodError(
                    "{both} cannot be in both by and at. Keep one.", both=listed(both)
                )
            fixed = {name for names in design.term_sources() for name in names}
            labels = _set_by(at, design, design.formula.groupings)
            if grouping := [name for name in labels if name not in fixed]:
                raise ShrinkwoodError(
                    "Margins are for a typical group, so at cannot set {names}. For one group, use"
                    " predict_interval or random_effects().",
                    names=listed(grouping),
                )
            survey, given_table = self.rows.survey, as_table(self.data)
            given = RawRows.of((survey.with_domain(given_table) if survey else given_table).frame)
            scenarios = ((point, rows.data) for point, rows in grid.scenarios(given))
            names = [*grid.axes, *columns]
        parts, level_errors = {}, dict[tuple[Any, ...], float]()
        for point, data in scenarios:
            rows = self._same_rows(data) if at else self.rows
            table = as_table(data) if design.schema.factors else None
            for key, group in self._groups(columns, rows) if columns else [((), rows)]:
                parts[*point, *key] = average(group, table)
                if key not in level_errors:
                    level_errors[key] = self.predictor.level_error(group if columns else None)
        estimates = _stacked(parts, names) if names else parts[()]
        if not any(level_errors.values()):
            return replace(estimates, further_errors=None)
        # A group has the same error at every point, so that it cancels between them.
        by_part = np.tile(np.diag([*level_errors.values()]), (len(parts) // len(level_errors), 1))
        loadings = by_part.repeat(len(estimates.values) // len(parts), axis=0)
        return replace(estimates, further_errors=estimates.further_errors * loadings)

    def _groups(self, by: list[str], rows: Sample) -> Iterator[tuple[tuple[Any, ...], Sample]]:
        groups = groups_of(Table(as_table(self.data).frame.iloc[rows.rows]), by, FOR_MARGINS)
        if not 0 < len(groups.keys) <= _MOST_GROUPS:
            raise ShrinkwoodError(
                "by gives {count:,} groups; it takes 1 to {most_groups}. For a number, cut it into"
                " classes or use at=.",
                count=len(groups.keys),
                most_groups=_MOST_GROUPS,
            )
        for code, key in enumerate(groups.keys):
            yield key, rows.take(np.flatnonzero(groups.codes == code))

    def _same_rows(self, data: Any) -> Sample:
        """A value that is given to every row must not bring back those that lacked one."""
        rows = self.read(data)
        return rows.take(np.flatnonzero(np.isin(rows.rows, self.rows.rows)))

    def _effects_on(
        self, changes: list[ColumnChange], cautions: list[str], rows: Sample, table: Table | None
    ) -> Estimates:
        predictor, blocks = self.predictor, Blocks(rows, self.predictor.n_jobs)
        effects, gradients, shifts, weight = totals(
            blocks, effect_sums, predictor, table, changes, self.scales
        )
        effects /= weight
        starts = np.cumsum([0, *(len(change.names) for change in changes)])
        for change, first in zip(changes, starts, strict=False):
            if change.levels is not None:
                continue
            has_steps, caution = bool(steps_in(predictor.design, change.column)), None
            if has_steps and not gradients[first].any():
                effects[first] = np.nan
                caution = deferred(
                    "{column!r} only acts through steps, so it has no slope. For their effect,"
                    " make the comparison a column of the table."
                )
            elif np.isnan(effects[first]).any():
                caution = deferred("{column!r} has no marginal effect: {reason}.")
            elif has_steps:
                caution = deferred(
                    "The slope of {column!r} leaves out any step where a comparison changes."
                )
            if caution:
                cautions.append(_(caution, column=change.column, reason=_why_none(blocks, change)))
        effects[predictor.unidentified(shifts)] = np.nan
        names = [name for change in changes for name in change.names]
        return self._as_estimates(names, effects, gradients / weight)

    def _mean_on(self, rows: Sample, table: Table | None) -> Estimates:
        return self._as_estimates(
            [self.predictor.design.response_name], *self._means_at([None], rows, table)
        )

    def _ratios_on(
        self, changes: list[ColumnChange], rows: Sample, table: Table | None
    ) -> Estimates:
        levels = [(change, level) for change in changes for level in change.levels or ()]
        means, gradients = self._means_at(levels, rows, table)
        if (means <= 0).any():
            change, level = levels[np.nonzero(means <= 0)[0][0]]
            raise ShrinkwoodError(
                "A ratio needs positive means, but that with {name} at {level} is not. Leave"
                " contrast out, for differences.",
                name=change.column,
                level=level,
            )
        logs, gradients = np.log(means), gradients / means[:, :, None, None]
        counts = [len(change.names) + 1 for change in changes]
        first = np.repeat(np.cumsum(counts) - counts, counts)
        is_compared = first != np.arange(len(levels))
        return self._as_estimates(
            [name for change in changes for name in change.names],
            (logs - logs[first])[is_compared],
            (gradients - gradients[first])[is_compared],
        )

    def _means_at(
        self, levels: Sequence[AtLevel | None], rows: Sample, table: Table | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """By level and output: the mean predictions, and their gradients."""
        predictor = self.predictor
        means, gradients, columns, weight = totals(
            Blocks(rows, predictor.n_jobs), mean_sums, predictor, table, levels
        )
        as_given = self.rows.take(np.flatnonzero(np.isin(self.rows.rows, rows.rows)))
        shifts = columns - totals(Blocks(as_given, predictor.n_jobs), column_sums, predictor)[0]
        means[shifts.any(axis=1) & predictor.unidentified(shifts)] = np.nan
        return means / weight, gradients / weight

    def _as_estimates(
        self, names: list[str], values: np.ndarray, gradients: np.ndarray
    ) -> Estimates:
        """Both run by name and output, and `gradients` then by centred column and equation."""
        predictor, index = self.predictor, pd.Index(names, name="variable")
        outputs = np.zeros(1, int)
        if (classes := predictor.classes) is not None:
            outputs = np.argsort(classes)
            index = pd.MultiIndex.from_product(
                [classes[outputs], index], names=["class", index.name]
            )
        jacobian = gradients.swapaxes(0, 1)[outputs]
        in_level = jacobian[:, :, 0, 0].reshape(-1, 1)
        if predictor.whitener is not None:
            jacobian = np.einsum("onje,jr->onre", jacobian, predictor.whitener, optimize=True)
        jacobian = jacobian.reshape(len(index), prod(jacobian.shape[2:]))
        return Estimates(index, values.T[outputs].ravel(), jacobian, predictor.covariance, in_level)


def _stacked(parts: dict[tuple, Estimates], names: list[str]) -> Estimates:
    """One under the other, with their keys leading the index."""
    values = {key: pd.Series(part.values, part.index) for key, part in parts.items()}
    stacked, estimates = pd.concat(values, names=names), list(parts.values())
    return replace(
        estimates[0],
        index=stacked.index,
        values=stacked.to_numpy(),
        jacobian=np.vstack([part.jacobian for part in estimates]),
        further_errors=np.vstack([np.asarray(part.further_errors) for part in estimates]),
    )


def _why_none(rows: RowBlocks, change: ColumnChange) -> str:
    if change.column in rows.head.design.schema.numbers:
        return _("in some rows, a function of it has no finite slope")
    return _("it is text, or enters only through a comparison inside C()")


def _set_by(
    at: Mapping[str, Any] | None, design: Design, factors: Iterable[Sequence[str]]
) -> list[str]:
    """The columns of these crossed factors to which `at` gives values."""
    sources = {name for factor in factors for v in factor for name in design.formula.sources_of(v)}
    return [name for name in map(label, at if isinstance(at, Mapping) else ()) if name in sources]
