"""One design for a table in partitions, from a small summary of each."""

from collections import Counter
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.design.columns import count_levels, infer_schema, read_columns, with_reference
from shrinkwood.design.complete_rows import NoRowsError, complete_rows
from shrinkwood.design.design import Design
from shrinkwood.design.fills import Fills, Tally, tally
from shrinkwood.design.formula.comparisons import check_compared, on_local_clock
from shrinkwood.design.formula.cut import lacks_breaks
from shrinkwood.design.formula.expressions import Expression, without_factor
from shrinkwood.design.formula.terms import Formula
from shrinkwood.design.formula.transforms import learns
from shrinkwood.design.frames.table import Table, label
from shrinkwood.design.intake import read_terms
from shrinkwood.design.lags import refuse_lags
from shrinkwood.design.new_rows import new_sample
from shrinkwood.design.response.kinds import Task, baseline_among
from shrinkwood.design.roles import Roles, columns_named
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _


class AllRowsError(ShrinkwoodError):
    """A model or a formula needs all rows at once, though nothing else is wrong with it."""


class PartitionSummary(NamedTuple):
    """What one partition holds among the rows that can be used."""

    n_table: int
    n_complete: int = 0
    n_rows: int = 0
    weight: float = 0.0
    levels: dict[str, dict[str, float]] | None = None
    """The rows of each level that is present."""
    gaps: tuple[str, ...] = ()
    responses: np.ndarray | None = None
    """Its classes, or its least and greatest response."""
    orders: dict[str, list[str]] | None = None
    """The categories of each categorical column, which Dask itself may not know."""
    numbers: Tally | None = None
    """Of the numeric columns, if gaps are to be filled."""


@dataclass(frozen=True)
class Reader:
    """Turns any partition into a `Sample` under the table's design.

    With `levels`, factors are coded as another sample has them, so that a fit can predict its rows.
    With `rescales_weights`, the weights are divided by their mean.
    """

    design: Design
    task: Task
    roles: Roles
    classes: np.ndarray | None = None
    mean_weight: float | None = None
    levels: dict[str, list[str]] | None = None
    rescales_weights: bool = False

    @classmethod
    def plan(
        cls, formula: str, example: pd.DataFrame, task: Task, missing: str, roles: Roles
    ) -> "Reader":
        """Terms and column types, from the first rows. Levels come later, from the summaries."""
        for role, value in roles.given().items():
            if role != "survey" and not columns_named(value):
                raise AllRowsError(_("With a Dask table, {role} must name a column.", role=role))
        blank = [
            name
            for name, values in example.items()
            if values.dtype == object and values.isna().all()
        ]
        table = Table(example.astype(dict.fromkeys(blank, "str")))
        terms = read_terms(formula, table, roles.columns(), task)
        _refuse_parts_needing_all_rows(terms, roles)
        check_compared([node for node in terms.nodes() if _has_no_factor(node, table)], table)
        if terms.response and any(map(learns, terms.response.walk())):
            raise AllRowsError(
                _("With a Dask table, make {name} a column first.", name=terms.response.name)
            )
        design = Design(terms, infer_schema(terms, table), missing, one_hot=task == "unsupervised")
        return cls(design, task, roles)

    def sources(self) -> set[str]:
        response = self.design.formula.response
        return {
            *self.design.schema.sources(),
            *(response.columns() if response else ()),
            *self.roles.columns(),
        }

    def summarise(self, partition: pd.DataFrame) -> PartitionSummary:
        table = on_local_clock(self.design.formula.nodes(), Table(partition))
        schema, columns = read_columns(self.design.schema, table)
        formula = self.design.formula
        if formula.response and formula.response.operation == "C":  # its ref may be elsewhere
            formula = replace(formula, response=formula.response._replace(settings=()))
        try:
            design = replace(self.design, schema=schema, formula=formula)
            sample, gaps = complete_rows(design, columns, table, None, self.task, self.roles, None)
        except NoRowsError as error:
            return PartitionSummary(len(partition), error.n_complete)
        levels = {
            name: {schema.levels[name][code]: counts[code] for code in np.flatnonzero(counts)}
            for name, counts in count_levels(schema, sample.columns).items()
        }
        is_filled = self.design.missing == "impute"
        return PartitionSummary(
            len(partition),
            sample.n_complete,
            sample.n,
            0.0 if sample.prior_weights is None else float(sample.prior_weights.sum()),
            levels,
            tuple(name for name, gap in gaps.items() if gap[sample.rows].any()),
            sample.response.distinct(),
            {
                name: [label(level) for level in dtype.categories]
                for name, dtype in zip(table.names, table.frame.dtypes, strict=True)
                if isinstance(dtype, pd.CategoricalDtype)
            }
            | {
                without_factor(factor).name: schema.levels[name]
                for name, factor in schema.factors.items()
                if without_factor(factor).operation == "cut"
            },
            tally(schema, sample.columns, None)._replace(levels={}) if is_filled else None,
        )

    def settled(self, summaries: list[PartitionSummary], example: pd.DataFrame) -> "Reader":
        """With the levels, classes and indicators of the whole table."""
        summaries = [summary for summary in summaries if summary.n_rows]
        if not summaries:
            raise ShrinkwoodError("No partition of the table has a complete row.")
        schema, table, levels = self.design.schema, Table(example), {}
        level_counts = {}
        for name, factor in schema.factors.items():
            level_rows: Counter[str] = Counter()
            for summary in summaries:
                level_rows.update((summary.levels or {})[name])
            source = factor.arguments[0] if factor.arguments else factor
            dtype = (
                table.series(source.value).dtype
                if source.operation == "column"
                else np.dtype(object if source.gives_labels else float)
            )
            is_numeric = getattr(dtype, "categories", pd.Index([], dtype)).dtype.kind in "iuf"
            ordered = sorted(level_rows, key=float if is_numeric else None)
            levels[name] = with_reference(factor, _as_declared(ordered, source, summaries))
            if self.levels is not None:
                if not level_rows.keys() <= set(self.levels[name]):
                    raise AllRowsError(_("{name} has more levels than the sample.", name=name))
                levels[name] = self.levels[name]
            level_counts[name] = np.array([level_rows[level] for level in levels[name]], np.float64)
        gaps = {name for summary in summaries for name in summary.gaps}
        indicators = [name for name in [*schema.numbers, *levels] if name in gaps]
        design = replace(
            self.design,
            schema=replace(schema, levels=levels),
            indicators=indicators,
            level_counts=level_counts,
        )
        if design.missing == "impute":
            numbers = Tally.merged([summary.numbers for summary in summaries if summary.numbers])
            design = replace(design, fills=Fills.of([numbers._replace(levels=level_counts)]))
        classes = None
        if self.task != "unsupervised":
            values = np.unique(np.concatenate([np.asarray(a.responses) for a in summaries]))
            if len(values) == 1:
                raise ShrinkwoodError(
                    "The response {response_name!r} is constant ({values!s}), so there is nothing"
                    " to predict.",
                    response_name=design.response_name,
                    values=values[0],
                )
            if self.task == "classification" and (response := design.formula.response):
                classes = values
                labels = _as_declared([*map(label, values)], without_factor(response), summaries)
                design = replace(design, baseline=baseline_among(labels, response))
        mean_weight = sum(a.weight for a in summaries) / sum(a.n_rows for a in summaries)
        design = design.laid_out()
        design.check_without_margins()
        return replace(self, design=design, classes=classes, mean_weight=mean_weight or None)

    def read(self, partition: pd.DataFrame) -> Sample:
        sample = new_sample(
            self.design,
            partition,
            model_name="",
            task=self.task,
            classes=self.classes,
            roles=self.roles,
        )
        # Codes are local to a partition; hashes of the labels are not.
        for role, column in self.roles.only("cluster", "groups").given().items():
            labels = Table(partition).series(columns_named(column)[0]).iloc[sample.rows]
            sample = sample.with_roles(**{role: hashed(labels)})
        if self.rescales_weights and self.mean_weight and sample.roles.weights is not None:
            sample = sample.with_roles(weights=sample.roles.weights / self.mean_weight)
            return replace(sample, mean_weight=1.0, index=None)
        return replace(sample, mean_weight=self.mean_weight, index=None)


def hashed(values: pd.Series) -> np.ndarray:
    """A number for each label, the same in every partition, even if a gap made 1 into 1.0."""
    codes, distinct = pd.factorize(values)
    if distinct.dtype.kind in "iuf":
        numbers = distinct.to_numpy()
        is_integer = (numbers % 1 == 0) & (np.abs(numbers) < 2.0**63)
        integer_hashes = pd.util.hash_array(np.where(is_integer, numbers, 0).astype(np.int64))
        return np.where(is_integer, integer_hashes, pd.util.hash_array(numbers.astype(np.float64)))[
            codes
        ]
    return pd.util.hash_array(np.array([label(value) for value in distinct], object))[codes]


def _has_no_factor(node: Expression, table: Table) -> bool:
    """Whether the first rows are enough to check it: a level may lie in any partition."""
    return all(name in table and table.kind(name) != "factor" for name in node.columns())


def _refuse_parts_needing_all_rows(terms: Formula, roles: Roles) -> None:
    refuse_lags(terms, _("a Dask table"))
    remedies = {}
    for node in terms.nodes():
        if node.operation in ("bs", "ns") and "knots" not in dict(node.settings):
            remedies[node.name] = _(
                "Give its knots: {operation}(x, knots=c(25, 40)).", operation=node.operation
            )
        elif lacks_breaks(node):
            remedies[node.name] = _("Give its breaks: cut(x, c(0, 18, 65, Inf)).")
        elif node.operation in ("text", "Surv"):
            remedies[node.name] = _("Fit on a sample.")
    if terms.response and without_factor(terms.response).gives_labels:
        remedies[terms.response.name] = _("Make it a column first.")
    terms.refuse_random_terms("Dask")
    for part, is_there in [
        (_("Absorbing fixed effects"), terms.absorbed),
        (_("A formula with instruments"), terms.instruments),
        (_("A survey"), roles.survey is not None),
        (_("Clustering in several ways"), len(columns_named(roles.cluster)) > 1),
    ]:
        if is_there:
            remedies[part] = _("Fit on data.compute() or on a sample.")
    for name, remedy in remedies.items():
        raise AllRowsError(
            _(
                "{name} needs all rows at once, unlike a Dask table. {remedy}",
                name=name,
                remedy=remedy,
            )
        )


def _as_declared(
    levels: list[str], source: Expression, summaries: list[PartitionSummary]
) -> list[str]:
    orders = {tuple((summary.orders or {}).get(source.name, ())) for summary in summaries}
    return in_declared_order(levels, orders)


def in_declared_order(levels: list[Any], orders: set[tuple[Any, ...]]) -> list[Any]:
    """Sorted `levels` in an order that respects every partition's categories, if one does."""
    rank = {level: index for index, level in enumerate(levels)}
    steps = {step for order in orders for step in pairwise(rank[v] for v in order if v in rank)}
    if all(before < after for before, after in steps):
        return levels
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(rank.values(), ()))
    for before, after in sorted(steps):
        sorter.add(after, before)
    try:
        return [levels[index] for index in sorter.static_order()]
    except CycleError:
        return levels
