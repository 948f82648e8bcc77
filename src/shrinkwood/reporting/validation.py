"""The section on another table: how the recommended model does on rows from elsewhere."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood import plot
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.estimator.registry import model_label
from shrinkwood.estimator.supervised import Supervised
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.decisions.thresholds import CLINICAL_RATES
from shrinkwood.evaluation.metrics.measures import MEASURES
from shrinkwood.evaluation.validation.evaluate import evaluate
from shrinkwood.evaluation.validation.rows import scored_sample
from shrinkwood.families.cox import events_of
from shrinkwood.inference.wald import critical_value
from shrinkwood.language import _, deferred, number, percent, quote
from shrinkwood.reporting.common import call
from shrinkwood.reporting.naming import records
from shrinkwood.reporting.page import Block, Section, pictured
from shrinkwood.results.table import Cell, ResultTable

_LABELS = {name: measure.label for name, measure in MEASURES.items()} | {
    "mse": deferred("Brier score"),
    "observed": deferred("Mean observed"),
    "predicted": deferred("Mean predicted"),
    "calibration_slope": deferred("Calibration slope"),
    "calibration_intercept": deferred("Calibration intercept"),
    **CLINICAL_RATES,
    "net_benefit": deferred("Net benefit"),
}
_FEWEST_EVENTS = 100  # Collins, Ogundimu and Altman (2016)


@dataclass(frozen=True)
class Validation:
    """The recommended model of a comparison, on the table `test`."""

    result: Comparison
    test: Any
    threshold: float | None

    @property
    def model(self) -> Supervised:
        return self.result.models[self.result.recommended]

    @cached_property
    def sample(self) -> Sample:
        return scored_sample(self.model, self.test, None, "report")

    @cached_property
    def time(self) -> float | None:
        """The page's horizon, unless the other table's follow-up is shorter."""
        if self.sample.task != "survival":
            return None
        return min(FollowUp.of(rows).horizon for rows in (self.result.state.sample, self.sample))

    @cached_property
    def table(self) -> pd.DataFrame:
        models = {self.result.recommended: self.model}
        return evaluate(models, self.test, time=self.time, threshold=self.threshold)

    def record(self) -> dict[str, Any]:
        """The JSON's `validation`."""
        return records(self.table, "model")[0]

    def code(self) -> list[str]:
        scores = call("sw.evaluate", "model", "test", time=self.time)
        return ["test = ...", f"print({scores}.T)"]

    def sentences(self) -> Iterator[str]:
        scores, sample = self.table.iloc[0], self.sample
        name = next(key for key in ("concordance", "auc", "rmse") if key in scores)
        yield _(
            "On the {count:,} rows of the test table: {measure} {value}, against {held_out} on"
            " held-out rows.",
            count=sample.n,
            measure=_(_LABELS[name]),
            value=number(scores[name]) or "—",
            held_out=number(self.result.table.loc[self.result.recommended].get(name, np.nan))
            or "—",
        )
        if not np.isnan(scores.get("calibration_slope", np.nan)):
            yield from _about_calibration(scores)
        if sample.n < sample.n_table:
            yield _("Rows that could not be scored: {count:,}.", count=sample.n_table - sample.n)
        if self.model.protocol.matches_training_data(sample):
            yield _("These are the training rows, so this is no validation.")
        if (n_events := self._n_events()) is not None and n_events < _FEWEST_EVENTS:
            yield _(
                "It rests on only {count} cases of the rarer outcome; a sure validation takes"
                " {fewest} or more.",
                count=n_events,
                fewest=_FEWEST_EVENTS,
            )

    def _n_events(self) -> int | None:
        sample = self.sample
        if self.time is not None:
            return int(np.sum(events_of(sample) & (sample.y <= self.time)))
        return int(np.bincount(sample.y, minlength=2).min()) if sample.n_classes == 2 else None

    def section(self) -> Section:
        opening = _(
            "{model} was fitted without the test table, and predicts its {response} unchanged.",
            model=quote(model_label(self.result.recommended)),
            response=quote(self.sample.design.response_name),
        )
        blocks: list[Block] = [" ".join([opening, *self.sentences()]), self._measures()]
        return Section("validation", _("Validation on another table"), [*blocks, *self._figures()])

    def _measures(self) -> ResultTable:
        scores, notes = self.table.iloc[0], [_("± is one standard error.")]
        keys = [key for key in scores.index if key in _LABELS and not np.isnan(scores[key])]
        rows = [
            [_(_LABELS[key]), Cell(number(scores[key]), number(scores[f"{key}_se"], 2))]
            for key in keys
            if key != "mse" or "rmse" not in keys
        ]
        if "calibration_slope" in keys:
            notes.append(_("The ideal slope is 1. The ideal intercept, at a slope of 1, is 0."))
        if self.time is not None:
            horizon = {"name": self.sample.design.time_name, "time": self.time}
            notes.append(
                _("Risks are those by {name} = {time:g}, where follow-up stops.", **horizon)
            )
        if "threshold" in scores:
            flagged = percent(scores["threshold"], 1)
            notes.append(_("A case is flagged from a probability of {share}.", share=flagged))
        return ResultTable.from_rows([_("Measure"), _("Test table")], rows, notes=notes)

    def _figures(self) -> Iterator[Block]:
        if self.time is None and not self.sample.n_classes:
            caption = _("Observed values against predictions, in the test table.")
            yield from pictured(caption, plot.predicted_against_observed, self.result, self.test)
            return
        captions = {
            plot.calibration: _(
                "Calibration in the test table. On the diagonal, a predicted probability comes true"
                " as often as it says."
            ),
            plot.roc: _("The ROC curve in the test table."),
            plot.decision_curve: _(
                "The decision curve in the test table. The model is of use at the thresholds where"
                " it is above both treating all and treating none."
            ),
        }
        for draw, caption in captions.items():
            yield from pictured(caption, draw, self.result, self.test, time=self.time)


def _about_calibration(scores: pd.Series) -> Iterator[str]:
    """The slope and the intercept, and what each says if it is off by more than chance."""
    slope, intercept = scores["calibration_slope"], scores["calibration_intercept"]
    yield _(
        "The calibration slope is {slope:z.2f}, and the intercept {intercept}.",
        slope=slope,
        intercept=number(intercept, 2),
    )
    if abs(intercept) > critical_value(0.95) * scores["calibration_intercept_se"]:
        yield (
            _("The predictions are too low there.")
            if intercept > 0
            else _("The predictions are too high there.")
        )
    if abs(slope - 1) > critical_value(0.95) * scores["calibration_slope_se"]:
        yield (
            _("The predictions differ too much from row to row.")
            if slope < 1
            else _("The predictions differ too little from row to row.")
        )
