"""What a report says of times to an event."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from shrinkwood import plot
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.follow_up import FollowUp
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.evaluation.metrics.censored import curves_by_risk, observed_risk
from shrinkwood.families.cox import competing_of, events_of
from shrinkwood.language import _, fixed, number, percent, quote, quote_all
from shrinkwood.reporting.analysis.examples import Example
from shrinkwood.reporting.naming import as_typed, share, titled_column
from shrinkwood.reporting.page import Block, Heading, pictured
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.table import ResultTable

if TYPE_CHECKING:
    from shrinkwood.linear.cox.model import Cox


def time_name(state: ComparisonState) -> str:
    return titled_column(state.table, state.sample.design.time_name)


def horizon(state: ComparisonState) -> str:
    """As in "week = 52"."""
    when = as_typed(FollowUp.of(state.sample).horizon)
    return f"{time_name(state)}\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}{when}"


def risk_name(state: ComparisonState) -> str:
    return _("the probability of the event by {horizon}", horizon=horizon(state))


def headline(result: Comparison) -> str:
    return _(
        "Of two cases, the model tells which has the event first {share} of the time, against"
        " {chance} by chance",
        share=percent(result.table.loc[result.recommended, "concordance"]),
        chance=percent(0.5),
    )


def about_events(state: ComparisonState) -> str:
    sample, competing = state.sample, competing_of(state.sample)
    n_events = int(events_of(sample).sum())
    values = {
        "event": quote(sample.design.event_condition),
        "count": number(n_events),
        "rows": number(sample.n),
        "share": share(observed_risk(sample, np.arange(sample.n)).value),
        "horizon": horizon(state),
    }
    if competing is None or sample.design.statuses is None:
        return _(
            "The event is {event}: {count} of the {rows} rows have it, and the other {censored} are"
            " censored. An estimated {share} have had it by {horizon} (Kaplan-Meier).",
            censored=number(sample.n - n_events),
            **values,
        )
    return _(
        "The event is {event}: {count} of the {rows} rows have it, {n_competing} have a competing"
        " event ({causes}) that rules it out, and {censored} are censored ({marks}). An estimated"
        " {share} have had it by {horizon} (Aalen-Johansen). Every risk on this page allows for the"
        " competing events.",
        n_competing=number(int(competing.sum())),
        causes=quote_all(sample.design.statuses.competing),
        censored=number(sample.n - n_events - int(competing.sum())),
        marks=quote_all(sample.design.statuses.censored),
        **values,
    )


def about_predictions(result: Comparison) -> Iterator[str]:
    scores, name = result.state.cv_results.table["brier"], result.recommended
    concordance = result.table.loc[name, "concordance"]
    yield _("Its concordance (Harrell's C) is {c}.", c=fixed(concordance, 3))
    if not result.state.only_ranks:
        yield _(
            "Its probabilities have {gain} less squared error than one curve for all"
            " (integrated Brier score {own}, against {baseline}).",
            gain=share(1 - scores[name] / scores["baseline"]),
            own=number(scores[name]),
            baseline=number(scores["baseline"]),
        )
    bins = result.calibration()
    if len(bins) > 1 and bins["observed"].notna().all():
        yield _(
            "In {count} groups of predicted risk, {high} of the highest had the event by {horizon},"
            " against {low} of the lowest.",
            count=len(bins),
            high=share(bins["observed"].iloc[-1]),
            low=share(bins["observed"].iloc[0]),
            horizon=horizon(result.state),
        )


def about_measures(state: ComparisonState) -> str:
    text = _(
        "The integrated Brier score is the squared error of the predicted risks, averaged up to"
        " {horizon} and weighted for censoring. Concordance is the chance that, of two rows, the"
        " one with the higher predicted risk has the event first.",
        horizon=horizon(state),
    )
    if competing_of(state.sample) is not None:
        text += " " + _("A row with a competing event counts as one that never has the event.")
    return text


def outcome(state: ComparisonState, example: Example) -> str:
    template = (
        _("Row {number}: a risk of {risk} by {horizon}; the event came at {time}")
        if example.had_event
        else _("Row {number}: a risk of {risk} by {horizon}; censored at {time}")
    )
    competing = competing_of(state.sample)
    if competing is not None and competing[state.sample.rows == example.row].any():
        template = _(
            "Row {number}: a risk of {risk} by {horizon}; a competing event came at {time}"
        )
    return template.format(
        number=number(state.table.row_numbers(example.row)),
        risk=share(example.predicted),
        horizon=horizon(state),
        time=as_typed(example.observed),
    )


def held_out_blocks(result: Comparison) -> Iterator[Block]:
    state, model = result.state, quote(model_label(result.recommended))
    is_baseline = result.recommended == "baseline"
    shown = _("The share of rows still without the event (Kaplan-Meier)")
    if competing_of(state.sample) is not None:
        shown = _("The share of rows that have had the event (Aalen-Johansen)")
    caption = f"{shown}."
    if not is_baseline:
        caption = _(
            "{shown}, by the risk that {model} gave them without having seen them. The further"
            " apart the curves, the better.",
            shown=shown,
            model=model,
        )
    if state.sample.weights is not None:
        caption += " " + _("These curves count rows, whatever their weights.")
    names = [_("All rows")] if is_baseline else [_("Low risk"), _("Medium risk"), _("High risk")]
    yield from pictured(caption, _curves, state, names)
    if is_baseline:
        return
    caption = _(
        "Calibration of {model} at {horizon}. On the diagonal, a predicted probability of the event"
        " comes true as often as it says. Bars are one standard error.",
        model=model,
        horizon=horizon(state),
    )
    yield from pictured(caption, plot.calibration, result)


def _curves(state: ComparisonState, names: list[str]) -> Figure:
    results = state.cv_results
    curves = curves_by_risk(results.scorer, results.predicted(state.recommended), names)
    curves["group"] = curves["group"].str.removeprefix("group=")
    curves.attrs |= {"time": time_name(state), "event": state.sample.design.event_condition}
    return plot.survival(curves)


def about_fit(stats: pd.Series, sample: Sample) -> str:
    text = _(
        "Events: {count}; ties are handled by Efron's rule. Concordance {concordance} on these"
        " rows; likelihood ratio {chi2} on {df} degrees of freedom. A hazard ratio above 1 means"
        " that {event} comes sooner.",
        count=number(int(stats["n_events"])),
        concordance=fixed(stats["concordance"], 3),
        chi2=number(stats["chi2"], 4),
        df=number(int(stats["df_model"])),
        event=quote(sample.design.event_condition),
    )
    if "n_competing" in stats:
        text += " " + _(
            "The ratios are cause-specific: they hold among the rows that have had no event of any"
            " kind. A term can also change the risk through the competing events."
        )
    return text


def proportionality_blocks(state: ComparisonState, model: "Cox") -> Iterator[Block]:
    try:
        tests = model.protocol.proportional_hazards_sample(state.classical.sample)
    except ShrinkwoodError:  # events at a single time
        return
    names = [*(titled_column(state.table, term) for term in tests.index[:-1]), _("All terms")]
    columns = (
        names,
        map(number, tests["chi2"]),
        map(number, tests["df"]),
        map(p_value_text, tests["p_value"]),
    )
    headers = [_("Term"), "χ²", _("Degrees of freedom"), _("p-value")]
    note = _(
        "A small p-value says that the term's hazard ratio changes with time. tt(x, cuts=) in the"
        " place of x then gives a ratio for each period."
    )
    yield Heading(_("Are the hazards proportional?"))
    yield ResultTable.from_rows(headers, zip(*columns, strict=True), notes=[note])
    caption = _(
        "Each coefficient over time, with its 95% band. Under proportional hazards it stays on the"
        " dashed line, which is the table's estimate."
    )
    table, sample = state.table, state.classical.sample
    if isinstance(model.weights, str):  # the fit had them with a mean of 1
        table = table.with_columns({model.weights: sample.expand_to_table(sample.roles.weights)})
    yield from pictured(caption, plot.proportional_hazards, model, table.frame)
