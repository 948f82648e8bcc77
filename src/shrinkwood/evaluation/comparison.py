"""The result of `compare`, whose methods each draw one table from the held-out predictions."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation import diagnostics
from shrinkwood.evaluation.evidence import Evidence
from shrinkwood.evaluation.plan import Plan
from shrinkwood.evaluation.subgroups import subgroup_table, subgroups
from shrinkwood.results.lines import positive_class_line
from shrinkwood.results.summary import Summary


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` returns.

    Attributes:
        table: by model, each held-out measure and its `_se`, the same on training rows (`train_`),
            interval `coverage` and `width`, the `gap` in loss to the best, and any `failure`.
        recommended: the simplest model whose gap is within one standard error.
        most_accurate: the model with the lowest held-out loss.
        models: each model refitted on all rows.
        formula: the formula, less the columns set aside.
    """

    table: pd.DataFrame
    plan: Plan
    evidence: Evidence

    @property
    def recommended(self) -> str:
        return self.evidence.recommended

    @property
    def most_accurate(self) -> str:
        return self.evidence.most_accurate

    @property
    def models(self) -> Mapping[str, Supervised]:
        return self.evidence.models

    @property
    def formula(self) -> str:
        return self.evidence.formula

    @property
    def measures(self) -> list[str]:
        """The held-out measures of `table`; models are ranked by the first."""
        return list(self.evidence.cv_results.scorer.family.measures)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """What not to trust: a row per finding, with its `kind`, `terms` and `message`."""
        return self.evidence.findings()

    def roc(self, model: str | None = None) -> pd.DataFrame:
        """By false positive rate, each class's true positive rate; of `recommended` by default."""
        return diagnostics.roc_table(self.evidence.cv_results, model or self.recommended)

    def calibration(self, model: str | None = None) -> pd.DataFrame:
        """Predicted probabilities beside the shares observed on held-out rows."""
        return diagnostics.calibration_table(self.evidence.cv_results, model or self.recommended)

    def held_out(self, model: str | None = None) -> pd.DataFrame:
        """For a regression, the `observed` and `predicted` value of each held-out row."""
        return diagnostics.held_out_table(self.evidence.cv_results, model or self.recommended)

    def by(self, column: str, model: str | None = None) -> pd.DataFrame:
        """Held-out errors within each value of `column`, or each quartile if it has many.

        Standard errors are taken over rows, or over `groups`.
        """
        groups = subgroups(self.evidence.table, column)
        return subgroup_table(self.evidence.cv_results, model or self.recommended, groups)

    def summary(self) -> Summary:
        first, sample = self.measures[0], self.evidence.sample
        shown = self.table[[first, f"{first}_se", f"train_{first}", *self.measures[1:]]]
        failed = self.table["failure"].dropna()
        blocks = [
            self.plan.describe(),
            shown.drop(failed.index),
            f"Recommended: {self.recommended}\nMost accurate: {self.most_accurate}",
        ]
        if sample.n_classes == 2:
            blocks.insert(1, positive_class_line(np.asarray(sample.classes)[sample.positive]))
        blocks += [f"{name} could not be fitted. {reason}" for name, reason in failed.items()]
        return Summary(f"{self.formula}, on {sample.n:,} rows", blocks)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
