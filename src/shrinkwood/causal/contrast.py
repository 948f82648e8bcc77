"""The cross-fitted pieces of one effect, from which every estimate and check is computed."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from shrinkwood.causal.scores import RowSampling
from shrinkwood.runtime.records import saved


@saved("Contrast")
@dataclass(frozen=True, eq=False, kw_only=True)
class Contrast:
    """One arm against the baseline, or one unit of a dose. Arrays have an entry per training row.

    No prediction behind a row's entries was fitted on that row.

    Attributes:
        labels: the baseline and the arm; None for a dose, and for any treatment within units.
        treatment: 1 in the arm and 0 elsewhere, or the dose.
        compared: False for the rows of a third arm, whose residuals and `errors` are 0.
        propensity: the chance of the arm rather than the baseline, or the expected dose.
        outcome_residuals, treatment_residuals: each less what the predictors alone say of it.
        instrument_residuals: likewise; None without an instrument.
        effects: the model's effect for each row; constant in a partially linear model.
        errors: the outcome less what the predictors and the treatment say of it.
        scores: doubly robust, so that their mean over any rows is those rows' effect. None in a
            partially linear model.
        baseline_outcomes: the outcome that the predictors foretell under the baseline, if the
            model learns each arm's.
    """

    labels: list[str] | None
    treatment: Annotated[np.ndarray, "rows"]
    compared: Annotated[np.ndarray, "rows"]
    propensity: Annotated[np.ndarray, "rows"]
    outcome_residuals: Annotated[np.ndarray, "rows"]
    treatment_residuals: Annotated[np.ndarray, "rows"]
    instrument_residuals: Annotated[np.ndarray | None, "rows"] = None
    effects: Annotated[np.ndarray, "rows"]
    errors: Annotated[np.ndarray, "rows"]
    scores: Annotated[np.ndarray | None, "rows"]
    sampling: Annotated[RowSampling, "weights: rows"]
    baseline_outcomes: Annotated[np.ndarray | None, "rows"] = None

    def by_arm(self) -> tuple["Contrast", "Contrast"]:
        """Two whose averages are the mean outcome under the baseline, and under the arm.

        They are the effects on -(1 - treatment) y and on treatment y, which add up to that on y.
        """
        assert self.baseline_outcomes is not None and self.scores is not None
        predicted, is_baseline = self.baseline_outcomes, 1 - self.treatment
        baseline = replace(
            self,
            outcome_residuals=self.treatment_residuals * predicted - is_baseline * self.errors,
            effects=predicted,
            errors=-is_baseline * self.errors,
            scores=predicted - is_baseline * (self.scores - self.effects),
        )
        linear_in_y = ("outcome_residuals", "effects", "errors", "scores")
        sums = {name: getattr(self, name) + getattr(baseline, name) for name in linear_in_y}
        return baseline, replace(self, **sums)
