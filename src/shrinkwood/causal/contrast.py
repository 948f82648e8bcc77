"""The cross-fitted pieces of one effect, from which every estimate and check is computed."""

from dataclasses import dataclass

import numpy as np

from shrinkwood.causal.scores import Sampling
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
    """

    labels: list[str] | None
    treatment: np.ndarray
    compared: np.ndarray
    propensity: np.ndarray
    outcome_residuals: np.ndarray
    treatment_residuals: np.ndarray
    instrument_residuals: np.ndarray | None = None
    effects: np.ndarray
    errors: np.ndarray
    scores: np.ndarray | None
    sampling: Sampling

    def check(self) -> None:
        arrays = [*vars(self).values(), *self.sampling]
        if len({own.shape for own in arrays if isinstance(own, np.ndarray)}) != 1:
            raise ValueError("the pieces of its effect differ in length")
