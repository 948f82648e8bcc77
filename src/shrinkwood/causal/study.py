"""All that a page says of one effect: four estimates, their checks, groups and a rule."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Analysis
from shrinkwood.audit.screening import SetAside, screen
from shrinkwood.causal.arms import treatment_factor
from shrinkwood.causal.averages import COLUMNS, TARGETS
from shrinkwood.causal.balance import LARGE_DIFFERENCE, effective_sizes
from shrinkwood.causal.checks import chosen_target
from shrinkwood.causal.dml import DML
from shrinkwood.causal.forest import CausalForest
from shrinkwood.causal.policy import Policy, check_settings
from shrinkwood.causal.sensitivity import ERASES_ESTIMATE, ERASES_SIGNIFICANCE
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table, label
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.linear.ols import OLS

_TREES = (20_000, 1000), (np.inf, 300)  # up to so many rows, so many trees
_N_GROUPINGS = 3
_MOST_GROUPS = 12
_ROWS_PER_COEFFICIENT = 2


class Grouping(NamedTuple):
    """`p_value` tests that the groups differ."""

    column: str
    effects: pd.DataFrame
    p_value: float


@dataclass(frozen=True, eq=False)
class Study:
    """The headline is `dml`'s. `forest` is None if it refused these rows, for `forest_failure`."""

    formula: str
    table: Table
    set_aside: list[SetAside]
    dml: DML
    forest: CausalForest | None
    forest_failure: str
    target: str
    by: str | None
    cost: float
    goal: str

    @cached_property
    def sample(self) -> Sample:
        return self.dml.training_rows(self.table.frame)

    @cached_property
    def as_read(self) -> Sample:
        """The rows of `sample`, with a response of classes still as classes."""
        return self.dml.read_training(self.table.frame)

    @property
    def labels(self) -> list[str] | None:
        return self.dml.treatment_labels_

    @cached_property
    def effect(self) -> pd.Series:
        return self.dml.average_effect(target=self.target)

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """Rows "raw", "ols", "dml" and "causal-forest", less any that cannot be estimated."""
        sample, rows = self.sample, {}
        rows["raw"] = self._slope(np.empty((sample.n, 0)))
        if _ROWS_PER_COEFFICIENT * len(sample.design.names) < sample.n:
            rows["ols"] = self._slope(sample.dense())
        rows["dml"] = [*self.effect[COLUMNS], sample.n]
        if self.forest is not None:
            effect = self.forest.average_effect(target=self.target)
            rows["causal-forest"] = [*effect[COLUMNS], self.forest.n_rows_]
        return pd.DataFrame.from_dict(rows, "index", columns=[*COLUMNS, "n"])

    def _slope(self, controls: np.ndarray) -> list[float]:
        """The treatment's coefficient in least squares, on the rows and outcome of `dml`."""
        sample = self.sample
        roles = {"weights": sample.prior_weights, "cluster": sample.cluster}
        given = {name: values for name, values in roles.items() if values is not None}
        frame = pd.DataFrame({"y": sample.y, "d": self.dml.contrast().treatment} | given)
        frame = frame.join(pd.DataFrame(controls).add_prefix("x"))
        columns: dict[str, Any] = {name: name for name in given}
        model = OLS("y ~ .", se="hc1", **columns).fit(frame)
        return [*model.coef_table().loc["d", COLUMNS], sample.n]

    @cached_property
    def balance(self) -> pd.DataFrame:
        """The predictors that differ most come first."""
        table = self.dml.balance(target=self.target)
        return table.sort_values("before", key=np.abs, ascending=False, kind="stable")

    @property
    def unbalanced(self) -> pd.Series:
        """The gaps that weighting leaves large, and larger than a lottery's; the worst first."""
        sizes = self.arms["effective"] if self.labels else np.array([self.sample.n])
        least = max(LARGE_DIFFERENCE, 2 * np.sqrt(np.sum(1 / sizes)))
        gaps = self.balance["after"].abs()
        return gaps[gaps > least].sort_values(ascending=False)

    @cached_property
    def arms(self) -> pd.DataFrame:
        """Each arm's rows `n`, its `effective` rows once weighted, and its `mean` outcome."""
        contrast = self.dml.contrast()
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
    def groupings(self) -> list[Grouping]:
        """By the column asked for, or else by the strongest confounders.

        Those are chosen without a look at their effects, so the tests keep their level.
        """
        formula = self.sample.design.formula
        sources = (name for v in self.benchmarks.index for name in formula.sources_of(v))
        columns = [self.by] if self.by is not None else list(dict.fromkeys(sources))
        found = []
        for column in columns:
            table = self.dml.average_effect(target=self.target, by=column, data=self.table.frame)
            p_value = table.attrs["p_value"]
            if self.by is not None or (len(table) <= _MOST_GROUPS and np.isfinite(p_value)):
                found.append(Grouping(column, table, p_value))
        return found[:_N_GROUPINGS]

    @cached_property
    def policy(self) -> Policy | None:
        """None for a dose, for too few clusters, or if some rows lack a comparison."""
        try:
            return self.dml.policy(self.table.frame, cost=self.cost, goal=self.goal)
        except ShrinkwoodError:
            return None

    @property
    def disagrees(self) -> bool:
        """Whether DML and the forest each lie outside the other's interval."""
        if self.forest is None:
            return False
        both = self.estimates.loc[["dml", "causal-forest"]]
        return bool(np.ptp(both["estimate"]) > (both["conf_high"] - both["estimate"]).max())

    def findings(self) -> pd.DataFrame:
        """Those on the data, which any analysis has."""
        return findings_table(Analysis(self.table, self.as_read, self.set_aside, None))


def study_effect(
    formula: str,
    table: Table,
    treatment: str,
    seed: int,
    n_jobs: int | None,
    *,
    target: str | None = None,
    by: str | None = None,
    cost: float = 0,
    goal: str = "raise",
    cluster: str | None = None,
    weights: str | None = None,
    **learning: Any,
) -> Study:
    """`learning` goes to `DML`."""
    check_settings(cost, goal)
    if target is not None:
        check_choice("target", target, TARGETS)
    factor = treatment_factor(treatment)
    named = [factor.columns()[0] if factor else treatment, cluster, weights]
    roles = [label(name) for name in named if name is not None]
    for name in [*roles, *([] if by is None else [label(by)])]:
        table.position(name)  # a typo should not wait for the fits
    formula, set_aside = screen(formula, table, roles, needs_complete_rows=True)
    shared: dict[str, Any] = {"treatment": treatment, "cluster": cluster, "weights": weights}
    shared |= {"random_state": seed, "n_jobs": n_jobs}
    dml = DML(formula, **shared, **learning).fit(table.frame)
    if len(dml.contrasts()) > 1:
        raise ShrinkwoodError(
            "A page compares two arms, but {name!r} has {count}. Keep the rows of two, or use"
            " DML in Python, which sets each against the baseline.",
            name=roles[0],
            count=len(dml.contrasts()) + 1,
        )
    target = chosen_target(dml, target)
    dml.check_overlap(target)
    n_trees = next(count for most, count in _TREES if dml.n_rows_ <= most)
    forest: CausalForest | None
    try:
        forest, failure = CausalForest(formula, n_trees=n_trees, **shared).fit(table.frame), ""
        forest.check_overlap(target)
    except ShrinkwoodError as error:
        forest, failure = None, str(error)
    return Study(formula, table, set_aside, dml, forest, failure, target, by, cost, goal)
