"""All that a page says of one effect: four estimates, their checks, groups and a rule."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from sklearn.base import clone

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Analysis
from shrinkwood.audit.screening import SetAside, screen
from shrinkwood.causal.arms import checked_treatment, treatment_factor, with_numeric_outcome
from shrinkwood.causal.averages import COLUMNS, TARGETS
from shrinkwood.causal.balance import LARGE_DIFFERENCE, effective_sizes
from shrinkwood.causal.checks import chosen_target
from shrinkwood.causal.dml import DML
from shrinkwood.causal.fixed_effects import confounds
from shrinkwood.causal.forest import CausalForest
from shrinkwood.causal.least_squares import least_squares_effect
from shrinkwood.causal.policy import Policy, check_settings
from shrinkwood.causal.sensitivity import ERASES_ESTIMATE, ERASES_SIGNIFICANCE
from shrinkwood.design.formula.algebra import read_formula
from shrinkwood.design.formula.syntax import named_columns, quoted
from shrinkwood.design.frames.table import Table, label
from shrinkwood.design.groups import By, by_columns, joined
from shrinkwood.design.sample import Sample
from shrinkwood.design.structure.units import Unit, repeated_unit
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.imputation.plan import ImputationPlan, plan_for
from shrinkwood.imputation.pooled import Pooled
from shrinkwood.inference.estimates import Estimates

_TREES = (20_000, 1000), (np.inf, 300)  # up to so many rows, so many trees
_N_GROUPINGS = 3
_MOST_GROUPS = 12
_ROWS_PER_COEFFICIENT = 2


class Subgroups(NamedTuple):
    """`effects` has a row for each group, under one label. `p_value` tests that they differ."""

    column: By
    effects: pd.DataFrame
    p_value: float


@dataclass(frozen=True, eq=False)
class Study:
    """The headline is `dml`'s. `forest` is None if it refused these rows, for `forest_failure`.

    `unit` holds the repeated units that were found, and clustered on, without being asked for.
    If many rows have gaps in the controls, the headline is `pooled` over the `imputation`'s tables,
    and all else is still about the complete rows.
    """

    formula: str
    table: Table
    set_aside: list[SetAside]
    dml: DML
    forest: CausalForest | None
    forest_failure: str
    target: str
    by: By | None
    cost: float
    goal: str | None
    unit: Unit | None
    imputation: ImputationPlan | None
    pooled: Pooled | None

    @cached_property
    def sample(self) -> Sample:
        return self.dml.protocol.training_rows(self.table.frame)

    @cached_property
    def as_read(self) -> Sample:
        """The rows of `sample`, with a response of classes still as classes."""
        return self.dml.protocol.read_training(self.table.frame)

    @property
    def labels(self) -> list[str] | None:
        """Those of two arms that are weighted to resemble each other; None for a slope."""
        return self.dml.protocol.contrast().labels

    @cached_property
    def average(self) -> Estimates:
        return self.dml.protocol.average_estimates(self.target)

    @cached_property
    def effect(self) -> pd.Series:
        return (
            self.pooled.average_effect(target=self.target) if self.pooled else self.complete_effect
        )

    @cached_property
    def complete_effect(self) -> pd.Series:
        return self.dml.average_effect(target=self.target)

    @property
    def n_rows(self) -> int:
        """Those of `effect`."""
        return self.pooled.models[0].n_rows_ if self.pooled else self.sample.n

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Rows "raw", "ols", "dml" and "causal-forest", less any that cannot be estimated.

        If "dml" is pooled, "dml-complete-rows" follows it.
        """
        sample, rows = self.sample, {}
        slope = partial(
            least_squares_effect, sample, self.dml.protocol.contrast().sampling.clusters
        )
        rows["raw"] = [*slope(np.empty((sample.n, 0))), sample.n]
        if _ROWS_PER_COEFFICIENT * len(sample.design.names) < sample.n:
            rows["ols"] = [*slope(sample.dense(), sample.absorbed), sample.n]
        rows["dml"] = [*self.effect[COLUMNS], self.n_rows]
        if self.pooled:
            rows["dml-complete-rows"] = [*self.complete_effect[COLUMNS], sample.n]
        if self.forest is not None:
            effect = self.forest.average_effect(target=self.target)
            rows["causal-forest"] = [*effect[COLUMNS], self.forest.n_rows_]
        return pd.DataFrame.from_dict(rows, "index", columns=[*COLUMNS, "n"])

    @cached_property
    def balance(self) -> pd.DataFrame:
        """The predictors that differ most come first."""
        table = self.dml.balance(target=self.target)
        return table.sort_values("before", key=np.abs, ascending=False, kind="stable")

    @property
    def unbalanced(self) -> pd.Series:
        """The gaps that weighting leaves large, and larger than by chance; the worst first."""
        sizes = self.arms["effective"] if self.labels else np.array([self.sample.n])
        least = max(LARGE_DIFFERENCE, 2 * np.sqrt(np.sum(1 / sizes)))
        gaps = self.balance["after"].abs()
        return gaps[gaps > least].sort_values(ascending=False)

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's rows `n`, its `effective` rows once weighted, and its `mean` outcome."""
        contrast = self.dml.protocol.contrast()
        members = [contrast.treatment == arm for arm in (0, 1)]
        weights = contrast.sampling.weights
        columns = {
            "n": [int(rows.sum()) for rows in members],
            "effective": effective_sizes(contrast, self.target),
            "mean": [np.average(self.sample.y[rows], weights=weights[rows]) for rows in members],
        }
        return pd.DataFrame(columns, self.labels)

    @cached_property
    def sensitivity(self) -> pd.DataFrame:
        return self.dml.sensitivity(target=self.target if self.labels else None)

    @property
    def benchmarks(self) -> pd.DataFrame:
        """The observed confounders' rows of `sensitivity`, by name, the strongest first."""
        table = self.sensitivity.drop(index=[ERASES_ESTIMATE, ERASES_SIGNIFICANCE])
        return table.rename(index=lambda name: name.removeprefix("like "))

    @cached_property
    def groupings(self) -> list[Subgroups]:
        """By the column asked for, or else by the strongest confounders.

        Those are chosen without a look at their effects, so the tests keep their level.
        """
        formula = self.sample.design.formula
        sources = (name for v in self.benchmarks.index for name in formula.sources_of(v))
        columns: list[By] = [self.by] if self.by is not None else list(dict.fromkeys(sources))
        groupings: list[Subgroups] = []
        if self.by is None and self.dml.protocol.is_within_units:
            return groupings
        for column in columns:
            table = self.dml.average_effect(target=self.target, by=column, data=self.table.frame)
            p_value = table.attrs["p_value"]
            if self.by is not None or (len(table) <= _MOST_GROUPS and np.isfinite(p_value)):
                labels = [*map(joined, table.index.to_frame().to_numpy())]
                groupings.append(Subgroups(column, table.set_axis(labels), p_value))
        return groupings[:_N_GROUPINGS]

    @cached_property
    def policy(self) -> Policy | None:
        """None without a goal, for a slope, too few clusters, or rows that lack a comparison."""
        if self.goal is None:
            return None
        try:
            return self.dml.policy(self.table.frame, cost=self.cost, goal=self.goal)
        except ShrinkwoodError:
            return None

    @property
    def disagrees(self) -> bool:
        """Whether DML and the forest each lie outside the other's interval."""
        if self.forest is None:
            return False
        return _are_apart(self.complete_effect, self.estimates.loc["causal-forest"])

    @cached_property
    def effect_over_all_rows(self) -> pd.Series:
        """Of a dose, which only the forest averages so."""
        return self.forest.average_effect() if self.forest else self.complete_effect

    @property
    def depends_on_weights(self) -> bool:
        """Whether a dose's plain average and DML's weighted one are clearly apart."""
        return not self.labels and _are_apart(self.complete_effect, self.effect_over_all_rows)

    def findings(self) -> pd.DataFrame:
        """Those on the data, which any analysis has."""
        findings = findings_table(Analysis(self.table, self.as_read, self.set_aside, None))
        return findings[findings["kind"] != "dropped_rows"] if self.pooled else findings


def _are_apart(first: pd.Series, second: pd.Series) -> bool:
    half_width = max(effect["conf_high"] - effect["estimate"] for effect in (first, second))
    return bool(abs(first["estimate"] - second["estimate"]) > half_width)


def study_effect(
    formula: str,
    table: Table,
    treatment: str,
    seed: int,
    n_jobs: int | None,
    *,
    target: str | None = None,
    by: By | None = None,
    cost: float = 0,
    goal: str | None = None,
    independent: bool = False,
    cluster: str | None = None,
    weights: str | None = None,
    **learning: Any,
) -> Study:
    """`learning` goes to `DML`."""
    check_settings(cost, "raise" if goal is None else goal)
    if target is not None:
        check_choice("target", target, TARGETS)
    factor = treatment_factor(treatment)
    named = [factor.columns()[0] if factor else treatment, cluster, weights]
    roles = [part for name in named if name is not None for part in table.sources_of(label(name))]
    for name in [*roles, *by_columns(by)]:
        table.position(name)  # a typo should not wait for the fits
    unit = None if independent or cluster is not None else repeated_unit(formula, table, roles)
    dotted = set(read_formula(formula, table.names).variables()) - named_columns(formula)
    formula, set_aside = _screened(formula, table, roles, unit, dotted)
    if unit is not None:
        cluster = unit.column
        clustered = DML(formula, treatment=treatment, cluster=cluster, weights=weights)
        sample = _read_with_units(clustered, table)
        if cluster in dotted and not sample.absorbed and confounds(sample.roles.cluster, sample):
            formula = f"{formula} | {quoted(cluster)}"
    shared: dict[str, Any] = {"treatment": treatment, "cluster": cluster, "weights": weights}
    shared |= {"random_state": seed, "n_jobs": n_jobs}
    dml = DML(formula, **shared, **learning).fit(table.frame)
    target = _checked_target(dml, target, roles[0])
    imputation, pooled, fits = plan_for(dml, table, seed), None, [dml]
    if imputation is not None:
        pooled = imputation.fit(_for_each_table(dml), table, n_jobs)
        fits = cast(list[DML], pooled.models)
    target = _shared_target(dml, fits, target)
    forest, failure = _forest_beside(dml, table, target, shared)
    return Study(
        formula=formula,
        table=table,
        set_aside=set_aside,
        dml=dml,
        forest=forest,
        forest_failure=failure,
        target=target,
        by=by,
        cost=cost,
        goal=goal,
        unit=unit,
        imputation=imputation,
        pooled=pooled,
    )


def _screened(
    formula: str, table: Table, roles: list[str], unit: Unit | None, dotted: set[str]
) -> tuple[str, list[SetAside]]:
    """No control is set aside for its gaps: that would cost validity, and rows only precision."""
    identifiers = [unit.column, *unit.identifiers] if unit else []
    formula, set_aside = screen(formula, table, [*roles, *identifiers])
    return formula, set_aside + [
        SetAside(name, "repeated identifier", table.series(name).nunique())
        for name in identifiers[1:]
        if name in dotted
    ]


def _checked_target(dml: DML, target: str | None, treatment: str) -> str | None:
    """A page is about one contrast, and a slope has one target."""
    if len(dml.protocol.contrasts()) > 1:
        raise ShrinkwoodError(
            "A page compares two arms, but {name!r} has {count}. Keep the rows of two, or use"
            " DML in Python, which sets each against the baseline.",
            name=treatment,
            count=len(dml.protocol.contrasts()) + 1,
        )
    if dml.protocol.contrast().labels is None:
        if target == "all":
            raise ShrinkwoodError(
                "This effect is an average {rows}, and not over all rows alike. Leave target out.",
                rows=dml.protocol.whose_effect(target),
            )
        return target or "overlap"
    return target


def _shared_target(dml: DML, fits: list[DML], asked: str | None) -> str:
    """The widest that the complete rows allow, and most of the `fits` to the filled tables."""
    targets = sorted((chosen_target(fit, asked) for fit in fits), key=TARGETS.index)
    target = max(chosen_target(dml, asked), targets[len(targets) // 2], key=TARGETS.index)
    dml.check_overlap(target)
    return target


def _forest_beside(
    dml: DML, table: Table, target: str, settings: dict[str, Any]
) -> tuple[CausalForest | None, str]:
    """One fitted to the same rows, or else why there is none."""
    complete = table.frame.iloc[dml.protocol.training_rows(table.frame).rows]
    n_trees = next(count for most, count in _TREES if dml.n_rows_ <= most)
    try:
        forest = CausalForest(dml.formula, n_trees=n_trees, **settings).fit(complete)
        forest.check_overlap(target)
    except ShrinkwoodError as error:
        return None, str(error)
    return forest, ""


def _for_each_table(dml: DML) -> DML:
    """One split for each filled table, unless it takes repeats to show unstable learners."""
    is_enough = dml.repeats is None and "learner_bias_" not in vars(dml)
    return clone(dml).set_params(repeats=1 if is_enough else dml.repeats)


def _read_with_units(clustered: DML, table: Table) -> Sample:
    """Clusters that nobody asked for may be too few, and the error must say where they are from."""
    sample = with_numeric_outcome(clustered.protocol.read_training(table.frame))
    try:
        checked_treatment(sample, clustered.protocol.treatment_name(), takes_several=True)
    except ShrinkwoodError as error:
        raise ShrinkwoodError(
            "{error} Rows with the same {unit!r} were taken to belong together; if they do not,"
            " pass independent=True.",
            error=error,
            unit=clustered.cluster,
        ) from error
    return sample
