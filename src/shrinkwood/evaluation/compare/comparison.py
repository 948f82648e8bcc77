"""The result of `compare`, whose methods each draw one table from the held-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import Factor
from shrinkwood.design.groups import By
from shrinkwood.errors import listed
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.compare import diagnostics
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.cross_validation.all_rows import Sampling
from shrinkwood.evaluation.cross_validation.plan import Plan
from shrinkwood.evaluation.decisions.subgroups import members_by_name, subgroup_table, subgroups
from shrinkwood.evaluation.decisions.thresholds import (
    Costs,
    HeldOutProbabilities,
    chosen_threshold,
    decision_table,
    threshold_table,
)
from shrinkwood.evaluation.metrics.calibration import calibration_table
from shrinkwood.evaluation.metrics.predictions import Predictions
from shrinkwood.language import _
from shrinkwood.results.lines import positive_class_line
from shrinkwood.results.summary import PrintsSummary, Summary


@dataclass(frozen=True, repr=False)
class Comparison(PrintsSummary):
    """What `compare` returns.

    Attributes:
        table: by model, each held-out measure and its `_se`, the same on training rows (`train_`),
            interval `coverage` and `width`, the `gap` in loss to the best, and any `failure`.
        recommended: the simplest model whose gap is within one standard error and 2% of the loss.
        most_accurate: the model with the lowest held-out loss.
        models: each model refitted on all rows, or on the sample where `sampling` says so.
        formula: the formula, less the columns set aside.
    """

    table: pd.DataFrame
    plan: Plan
    state: ComparisonState

    @property
    def recommended(self) -> str:
        return self.state.recommended

    @property
    def most_accurate(self) -> str:
        return self.state.most_accurate

    @property
    def models(self) -> Mapping[str, Supervised]:
        return self.state.models

    @property
    def sampling(self) -> Sampling | None:
        """Of a large table, the sample and which models it served; None if all rows served all."""
        state, names = self.state, list(self.models)
        on_all_rows = [name for name in names if state.cv_results.candidates[name].fits]
        return Sampling.of(state.table, state.seed, names, on_all_rows)

    @property
    def formula(self) -> str:
        return self.state.formula

    @property
    def measures(self) -> list[str]:
        """The held-out measures of `table`; models are ranked by the first."""
        return list(self.state.cv_results.scorer.family.measures)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What not to trust: a row per finding, with its `kind`, `terms` and `message`."""
        return self.state.findings()

    def roc(self, model: str | None = None) -> pd.DataFrame:
        """By false positive rate, each class's true positive rate; of `recommended` by default.

        Then comes the `threshold` that gives the rate, or a `threshold_<class>` for each of many.
        """
        return diagnostics.roc_table(self._predictions(model))

    def calibration(self, model: str | None = None, *, by: By | None = None) -> pd.DataFrame:
        """Predicted probabilities beside the shares observed on held-out rows, in bins of `n` rows.

        With `by`, each `group` of that column has its own bins. For censored times, they are the
        probabilities of the event by the horizon, `time`.
        """
        predictions = self._predictions(model)
        if by is None:
            return calibration_table(predictions)
        parts = members_by_name(predictions.scorer, subgroups(self.state.table, by))
        tables = {name: calibration_table(predictions, rows) for name, rows in parts.items()}
        return pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)

    def held_out(self, model: str | None = None) -> pd.DataFrame:
        """The `observed` and `predicted` value of each held-out row, under the table's own index.

        For classes, `predicted` is the likeliest, and each has its `probability_<class>`.
        """
        return diagnostics.held_out_table(self._predictions(model))

    def decision(
        self,
        threshold: float | None = None,
        *,
        costs: Costs | None = None,
        by: By | None = None,
        model: str | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """What flagging the rows whose probability reaches `threshold` does, on held-out rows.

        Args:
            threshold: a probability of the positive class; 0.5 by default.
            costs: of a false positive and of a false negative. They set the threshold.
            by: a column, or a list of them; each group then has a row, after the row "all".

        Returns:
            `n` and `threshold`. The shares `flagged` and `observed` positive, the
            `false_positive_rate`, `false_negative_rate` and `precision`, each with `_low` and
            `_high`. The mean `predicted` probability. The confusion matrix, as shares of the rows.
            With costs, the `cost` per row and its `cost_se`, `cost_flag_all` and `cost_flag_none`.
            `uncertain` marks a group with under 30 rows of either class. In clinicians' words, and
            with their intervals: `sensitivity`, `specificity`, and the predictive values `ppv` and
            `npv`. The `net_benefit`, and `net_benefit_flag_all`.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> result = sw.compare("arrest ~ age + prio", data, models=["logit"])
        >>> result.decision(costs=(1, 3), by="race")["threshold"].tolist()
        [0.25, 0.25, 0.25]
        """
        threshold = chosen_threshold(threshold, costs)
        return decision_table(self._risks(model), threshold, costs, self._groups(by), level)

    def thresholds(
        self, *, costs: Costs | None = None, by: By | None = None, model: str | None = None
    ) -> pd.DataFrame:
        """By group and threshold, the rates and net benefits of `decision`, and any `cost`.

        >>> import shrinkwood as sw
        >>> data = sw.datasets.load("recidivism")
        >>> curve = sw.compare("arrest ~ age + prio", data, models=["logit"]).thresholds()
        >>> float(curve.loc[("all", 0.0), "false_positive_rate"])
        1.0
        """
        chosen_threshold(None, costs)
        return threshold_table(self._risks(model), costs, self._groups(by))

    def _predictions(self, model: str | None) -> Predictions:
        return self.state.cv_results.held_out(model or self.recommended)

    def _risks(self, model: str | None) -> HeldOutProbabilities:
        return HeldOutProbabilities.of(self._predictions(model))

    def _groups(self, by: By | None) -> Factor | None:
        return None if by is None else subgroups(self.state.table, by)

    def by(self, column: By, model: str | None = None) -> pd.DataFrame:
        """Held-out errors within each value of `column`, or each quartile if it has many.

        Several columns give each combination. Standard errors are over rows, or over `groups`.
        """
        groups = subgroups(self.state.table, column)
        return subgroup_table(self.state.cv_results, model or self.recommended, groups)

    def summary(self) -> Summary:
        """The main columns of `table`, with the recommended and the most accurate model."""
        first, sample = self.measures[0], self.state.sample
        shown = self.table[[first, f"{first}_se", f"train_{first}", *self.measures[1:]]]
        failed = self.table["failure"].dropna()
        blocks = [
            f"{self.plan.describe()} {self.state.about_groups()}".rstrip(),
            shown.drop(failed.index),
            _(
                "Recommended: {recommended}\nMost accurate: {most_accurate}",
                recommended=self.recommended,
                most_accurate=self.most_accurate,
            ),
        ]
        if sample.task == "survival":
            event, horizon = sample.design.event_condition, FollowUp.of(sample).horizon
            if (statuses := sample.design.statuses) and statuses.competing:
                causes = listed(statuses.competing)
                event = _("{event}, with competing events ({causes})", event=event, causes=causes)
            blocks.insert(
                1,
                _(
                    "The event is {event}. Brier scores run up to time {horizon:g}.",
                    event=event,
                    horizon=horizon,
                ),
            )
        if sample.n_classes == 2:
            blocks.insert(1, positive_class_line(np.asarray(sample.classes)[sample.positive]))
        blocks += [
            _("{name} was skipped. {reason}", name=name, reason=reason)
            if self.state.cv_results.candidates[name].is_skipped
            else _("{name} could not be fitted. {reason}", name=name, reason=reason)
            for name, reason in failed.items()
        ]
        count = sample.n
        if sampling := self.sampling:
            count, blocks = sampling.n_rows, [sampling.describe(), *blocks]
        return Summary(_("{formula}, on {count:,} rows", formula=self.formula, count=count), blocks)
