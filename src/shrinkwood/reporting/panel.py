"""The page for a treatment that the units of a panel start at some date."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.audit.findings import findings_table
from shrinkwood.audit.inputs import Analysis
from shrinkwood.audit.screening import screen
from shrinkwood.causal.arms import with_numeric_outcome
from shrinkwood.causal.averages import COLUMNS
from shrinkwood.causal.did.adoption import AdoptionSample
from shrinkwood.causal.did.model import DiD, leads_in_words
from shrinkwood.causal.least_squares import least_squares_effect
from shrinkwood.design.frames.table import Table, label
from shrinkwood.design.left_side import with_positive
from shrinkwood.design.roles import columns_named
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.inference.estimates import worded
from shrinkwood.language import _, number, quote
from shrinkwood.plot import staggered as plot
from shrinkwood.plot.causal import intervals
from shrinkwood.reporting.common import call, data_section, reproduction_section, titled
from shrinkwood.reporting.effect_sections import amount, effects_table, is_clear
from shrinkwood.reporting.naming import records, titled_column
from shrinkwood.reporting.page import Block, Caution, Page, Section, pictured
from shrinkwood.reporting.result import Answer, Report, plain_result
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.table import ResultTable

_SETTINGS = ("panel", "cluster", "weights")
_FEW_CLUSTERS = 10
_MOST_NAMES = 6


def panel_report(
    formula: str, table: Table, treatment: str, seed: int, loading: str, options: dict[str, Any]
) -> Answer:
    """As `effect_report`, for `options` that name a panel."""
    if unused := [name for name in options if name not in (*_SETTINGS, "positive")]:
        raise ShrinkwoodError("The page for a panel cannot use {unused}.", unused=listed(unused))
    if "positive" in options:
        formula = with_positive(formula, table.frame, options["positive"])
    settings: dict[str, Any] = {"treatment": treatment}
    settings |= {name: options.get(name) for name in _SETTINGS}
    model = DiD(**settings)
    formula, set_aside = screen(formula, table, model.protocol.named_roles().columns())
    model.set_params(formula=formula)
    sample = model.protocol.read_panel(table)
    model.protocol.fit_final(sample)
    effect, events, cohorts = model.average_effect(), model.event_study(), model.by_cohort()
    rows = {"did": effect[COLUMNS], "two-way": _two_way_fixed_effects(sample)}
    estimates = pd.DataFrame(rows).T
    general = findings_table(Analysis(table, sample, set_aside, None))
    cautions = list(_cautions(model, events))
    lines = [
        f"model = {call('sw.DiD', repr(formula), **settings)}.fit(data)",
        "print(model.summary())",
        "sw.plot.event_study(model)",
    ]

    def sections() -> list[Section]:
        return [
            _adoption_section(model, sample),
            _event_section(model, events),
            _average_section(model, estimates, cohorts),
            data_section(table, sample),
            reproduction_section(loading, lines, seed),
        ]

    headline = _headline(model, table, effect, is_doubtful=events.attrs["p_value"] < 0.05)
    page = Page(formula, headline, _verdict(model, estimates, events), cautions + titled(general))
    (average,) = records(
        effect.to_frame().T.set_axis([model.protocol.treatment_name()]), "treatment"
    )
    details = {
        "arms": model.treatment_labels_,
        "panel": columns_named(model.panel),
        "cluster": model.cluster,
        "n_treated": int(model.statistics_["n_treated"]),
        "event_study": records(events, "since"),
        "leads_p_value": None if np.isnan(p := events.attrs["p_value"]) else p,
        "cohorts": records(cohorts, "cohort"),
    }
    result = plain_result(page, sample, seed, "did", records(estimates, "name"))
    result |= {"n": int(model.statistics_["n"]), "task": "effect", "effect": average | details}
    return Report("", result, {"did": model}, None, page), sections


def _two_way_fixed_effects(sample: AdoptionSample) -> pd.Series:
    periods, units = np.divmod(sample.adoption.cells[sample.rows], len(sample.adoption.units))
    clusters = units if sample.cluster is None else sample.cluster
    rows = with_numeric_outcome(sample)
    return least_squares_effect(rows, clusters, sample.dense(), (units, periods))


def _headline(model: DiD, table: Table, effect: pd.Series, *, is_doubtful: bool) -> str:
    name, arms = (
        titled_column(table, model.protocol.treatment_name()),
        model.treatment_labels_ or [],
    )
    words = {
        "cause": quote(f"{name} = {arms[1]}"),
        "outcome": titled_column(table, model.protocol.outcome_name()),
        "size": amount(abs(effect["estimate"])),
    }
    if is_doubtful:
        return _("The effect of {cause} on {outcome} is in doubt: paths differed before", **words)
    if not is_clear(effect):
        return _("{cause} has no clear effect on {outcome}", **words)
    if effect["estimate"] > 0:
        return _("{cause} raises {outcome} by about {size}, if trends are parallel", **words)
    return _("{cause} lowers {outcome} by about {size}, if trends are parallel", **words)


def _verdict(model: DiD, estimates: pd.DataFrame, events: pd.DataFrame) -> list[str]:
    effect = estimates.loc["did"]
    interval = _("no 95% interval")
    if np.isfinite(effect["conf_low"]):
        ends = {"low": amount(effect["conf_low"]), "high": amount(effect["conf_high"])}
        interval = _("95% interval: {low} to {high}", **ends)
    return [
        _(
            "The average effect on the treated units, from their start on, is {estimate}"
            " ({interval}). Two-way fixed effects give {two_way}.",
            estimate=amount(effect["estimate"]),
            interval=interval,
            two_way=amount(estimates.loc["two-way", "estimate"]),
        ),
        _(
            "This is a causal effect only if, without treatment, each cohort would have moved in"
            " parallel with the units not yet treated, given any covariates, and if nobody acted"
            " ahead of the start."
        ),
        leads_in_words(events.attrs["p_value"]),
        model.protocol.reported().estimates.covariance.sentence(),
    ]


def _cautions(model: DiD, events: pd.DataFrame) -> Iterator[Caution]:
    if events.attrs["p_value"] < 0.05:
        message = _(
            "Before their start, the treated units were already moving apart from their controls"
            " ({p}). The estimate may reflect that trend, or an anticipation, and not the"
            " treatment.",
            p=p_value_text(events.attrs["p_value"], named=True),
        )
        yield Caution("pre_trend", _("Paths differ before the start"), message)
    average = model.protocol.reported().estimates
    if (n_treated := int(model.statistics_["n_treated_clusters"])) < _FEW_CLUSTERS:
        message = _(
            "The answer rests on few treated units, or clusters of them ({count}). Anything else"
            " that befell them at that time passes for the effect.",
            count=n_treated,
        )
        on_method = worded(note for note in average.notes() if note not in average.caveats)
        yield Caution("few_treated", _("Few treated units"), " ".join([message, *on_method]))
    if average.caveats:
        yield Caution(
            "left_out", _("Not every comparison can be made"), " ".join(worded(average.caveats))
        )


def _adoption_section(model: DiD, sample: AdoptionSample) -> Section:
    adoption, rows = sample.adoption, []
    for start in np.unique(adoption.starts).tolist():
        units = adoption.units[adoption.cohort(start)]
        names = ", ".join([*map(label, units[:_MOST_NAMES])] + ["…"] * (len(units) > _MOST_NAMES))
        rows.append([plot.cohort_name(model.periods_, start), number(len(units)), names])
    headers = [_("Start of treatment"), _("Units"), columns_named(model.panel)[0]]
    blocks: list[Block] = [
        _("A cohort is the units that start in the same period."),
        *pictured(_("Each cohort is in blue once it is treated."), plot.adoption, model),
        ResultTable(pd.DataFrame(rows, columns=headers), "lrl"),
    ]
    caption = _(
        "Each cohort’s mean outcome, with no adjustment. Dots are filled once it is treated; until"
        " then, the paths should run in parallel."
    )
    blocks += pictured(caption, plot.cohort_paths, model)
    return Section("adoption", _("Who was treated when"), blocks)


def _with_units(title: str, table: pd.DataFrame) -> Iterator[Block]:
    """The table, less the base period, and the notes that no finding gives."""
    shown = table[table["std_error"] != 0].rename(
        index=lambda name: re.sub("^-", "−", label(name)), columns={"n_treated": "n"}
    )
    yield effects_table(title, shown, counted=_("Treated units"))
    left_out = table.estimates.caveats
    if notes := worded(note for note in table.estimates.notes() if note not in left_out):
        yield " ".join(notes)


def _event_section(model: DiD, events: pd.DataFrame) -> Section:
    caption = _(
        "The effect by periods since the start, with 95% intervals. The grey band holds all the"
        " effects at once; before the start, it should include zero."
    )
    blocks: list[Block] = [
        _(
            "Each cohort’s change since the period before its start is set against that of the"
            " units not yet treated (Callaway and Sant’Anna 2021). Distant periods rest on fewer"
            " cohorts."
        ),
        *pictured(caption, plot.event_study, model),
        *_with_units(_("Periods since the start"), events),
    ]
    return Section("event-study", _("Before and after the start"), blocks)


def _average_section(model: DiD, estimates: pd.DataFrame, cohorts: pd.DataFrame) -> Section:
    table = estimates.set_axis([_("Difference in differences"), _("Two-way fixed effects")])
    effect = _("Effect on {outcome}", outcome=model.protocol.outcome_name())
    blocks: list[Block] = [
        _(
            "The answer above is the first row. Two-way fixed effects also use the units already"
            " treated as controls for later ones. If starts differ and effects change with time,"
            " they can mislead, even in sign (Goodman-Bacon 2021)."
        ),
        effects_table(_("Method"), table, 0),
        *pictured(_("Each estimate with its 95% interval."), intervals, table, effect),
    ]
    if len(cohorts) > 1:
        blocks += _with_units(_("Cohort"), cohorts)
    return Section("estimates", _("The average effect"), blocks)
