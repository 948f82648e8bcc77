"""A model whose prediction is one linear predictor, then a link or a baseline hazard."""

from typing import Any, NamedTuple

import numpy as np

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.narrowing import has_coefficients
from shrinkwood.estimator.risk_scores import RiskScored, as_times
from shrinkwood.estimator.sums import Sum
from shrinkwood.families.links import IDENTITY, LOG, LOGIT, PROBIT, Link
from shrinkwood.language import _
from shrinkwood.numerics.risk_sets import BaselineHazard

INVERSE_LINKS: dict[Link, str] = {
    IDENTITY: "lp",
    LOG: "exp(lp)",
    LOGIT: "1 / (1 + exp(-lp))",
    PROBIT: "pnorm(lp)",
}


class LinearForm(NamedTuple):
    """`coefficients` are those of the design's columns. `baseline` is for censored times, and
    `positive_class` for two classes."""

    design: Design
    intercept: float
    coefficients: np.ndarray
    parts: Sum
    baseline: BaselineHazard | None
    positive_class: Any

    @staticmethod
    def of(model: object, tool: str) -> "LinearForm":
        if not has_coefficients(model):
            raise ShrinkwoodError(
                "{tool} needs a model with coefficients, such as OLS, GLM, Cox or Lasso, not a"
                " {name}.",
                tool=tool,
                name=type(model).__name__,
            )
        model.protocol.check_fitted()
        design, parts = model.design_, model.protocol.as_sum()
        if parts is None or np.ndim(model.coef_) != 1 or parts.link not in INVERSE_LINKS:
            raise ShrinkwoodError(
                "{tool} needs one linear predictor: that of a number, a count, two classes or a"
                " time to an event. For this model, read coef_table().",
                tool=tool,
            )
        if obstacle := _obstacle(design):
            raise ShrinkwoodError(
                "{tool} cannot write out a model with {obstacle}. Read coef_table(), or share the"
                " model with save.",
                tool=tool,
                obstacle=obstacle,
            )
        is_survival = model.protocol.response_task == "survival"
        return LinearForm(
            design,
            float(model.intercept_),
            np.asarray(model.coef_),
            parts,
            model.baseline_hazard_ if is_survival and isinstance(model, RiskScored) else None,
            model.positive_class_ if model.protocol.is_classifier() else None,
        )

    def linear_predictor(self, sample: Sample) -> np.ndarray:
        assert self.parts.terms is not None
        return self.parts.terms(sample)

    def checked_times(self, times: Any) -> np.ndarray:
        if self.baseline is None:
            raise ShrinkwoodError("A time is for censored times, Surv(time, event). Leave it out.")
        values = as_times(times)
        check_followed(values.max(), self.baseline)
        return values

    def predicted_words(self) -> str:
        """What the model predicts, to begin a line with."""
        design = self.design
        if self.baseline is not None:
            return _("The probability of the event {event}", event=design.event_condition)
        if self.positive_class is not None:
            return _(
                "The probability that {response} is {level}",
                response=design.response_name,
                level=self.positive_class,
            )
        return _("The mean of {response}", response=design.response_name)


def check_followed(time: float, baseline: BaselineHazard) -> None:
    if time > baseline.last_time:
        raise ShrinkwoodError(
            "No training row was followed beyond {last:g}, so the model has no risk at {time:g}."
            " Choose an earlier time, in the unit of the formula's time.",
            last=baseline.last_time,
            time=time,
        )


def _obstacle(design: Design) -> str | None:
    if design.formula.absorbed:
        return _("fixed effects")
    if design.formula.random:
        return _("random effects")
    if design.formula.periods:
        return _("hazard ratios that change with time")
    if design.statuses:
        design.statuses.check_censoring_known()
        if design.statuses.competing:
            return _("competing events")
    if design.vocabularies:
        return _("the words of a text")
    return None
