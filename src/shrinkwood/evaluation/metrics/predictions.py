"""Predictions beside what was observed: of held-out rows, or of another table."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shrinkwood.design.frames.table import label
from shrinkwood.design.response.kinds import Classes
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.evaluation.metrics.censored import predicted_risk
from shrinkwood.evaluation.metrics.scorer import Scorer
from shrinkwood.families.cox import events_of, exits_of


@dataclass(frozen=True)
class Predictions:
    """`values` line up with `scorer.rows`: numbers, a probability for each class, or for censored
    times those of `FollowUp.forecast`."""

    scorer: Scorer
    values: np.ndarray

    @property
    def is_censored(self) -> bool:
        return self.scorer.sample.task == "survival"

    @property
    def horizon(self) -> float:
        return FollowUp.of(self.scorer.sample).horizon

    def against_rest(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For the positive class, or each of many: whether a row has it, and its probability."""
        sample, y = self.scorer.sample, self.scorer.y
        if sample.classes is None:
            raise ShrinkwoodError(
                "This needs the probabilities of classifiers, not of regressions. For numbers, use"
                " plot.predicted_against_observed."
            )
        shown = [sample.positive] if sample.n_classes == 2 else np.unique(y)
        return {label(sample.classes[k]): (y == k, self.values[:, k]) for k in shown}

    def as_classes(self) -> "Predictions":
        """Censored times become two classes: the event by the horizon, or not. Others are kept.

        Rows whose state is known then stand for those censored earlier, by inverse probability of
        censoring weights (Uno and others 2007). A competing event is not the event.
        """
        if not self.is_censored:
            return self
        scorer, sample, horizon = self.scorer, self.scorer.sample, self.horizon
        has_event = events_of(sample) & (sample.y <= horizon)
        is_observed = exits_of(sample) | (sample.y >= horizon)
        weights = 1 / FollowUp.of(sample).followed.at(np.minimum(sample.y, horizon), before=True)
        if sample.prior_weights is not None:
            weights *= sample.prior_weights
        classes = sample.with_response(Classes(has_event.astype(np.intp), np.arange(2)))
        is_kept = is_observed[scorer.rows]
        kept: dict[str, Any] = {
            "sample": classes.with_roles(weights=weights).take(np.flatnonzero(is_observed)),
            "rows": (np.cumsum(is_observed) - 1)[scorer.rows[is_kept]],
            "fold": scorer.fold[is_kept],
        }
        risk = predicted_risk(self.values[is_kept])
        return Predictions(replace(scorer, **kept), np.column_stack([1 - risk, risk]))
