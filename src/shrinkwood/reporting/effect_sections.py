"""The sections of the page for an effect."""

import numpy as np
import pandas as pd

from shrinkwood.causal.sensitivity import ERASES_ESTIMATE, ERASES_SIGNIFICANCE
from shrinkwood.causal.study import Study
from shrinkwood.design.groups import by_columns, group_in_words, joined
from shrinkwood.language import _, deferred, fixed, number, quote
from shrinkwood.plot import causal as plot
from shrinkwood.reporting.analysis.balance import balance_table
from shrinkwood.reporting.naming import roughly, share, titled_column
from shrinkwood.reporting.page import Block, Heading, Section, pictured
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.table import ResultTable

_METHODS = {
    "raw": deferred("Raw difference"),
    "ols": deferred("Least squares"),
    "dml": deferred("Double machine learning"),
    "dml-complete-rows": deferred("The same, on complete rows"),
    "causal-forest": deferred("Causal forest"),
}
_MOST_PREDICTORS = 20


def amount(value: float) -> str:
    return (number(value) if abs(value) < 1000 else roughly(value)).replace("-", "−")


def is_clear(effect: pd.Series) -> bool:
    return bool(effect["conf_low"] > 0 or effect["conf_high"] < 0)


def outcome_name(study: Study) -> str:
    name = titled_column(study.table, study.sample.design.response_name)
    return name if study.as_read.classes is None else f"P({name} = {study.dml.positive_class_})"


def _span(low: float, high: float) -> str:
    """An end near zero gets no more decimals than the other needs."""
    if np.isnan(low):
        return ""
    if np.isinf(high - low):
        return _("unbounded")
    size = max(abs(low), abs(high)) or 1
    decimals = 2 - int(np.floor(np.log10(size)))
    if 0 <= decimals <= 6:
        ends = [fixed(end, decimals).replace("-", "−") for end in (low, high)]
    else:
        ends = [amount(low), amount(high)]
    return _("{low} to {high}", low=ends[0], high=ends[1])


def effects_table(
    title: str, table: pd.DataFrame, marked: int | None = None, counted: str = ""
) -> ResultTable:
    headers = [title, _("Estimate"), _("Standard error"), _("95% interval")]
    rows = [
        [
            name,
            amount(row["estimate"]),
            amount(row["std_error"]),
            _span(*row[["conf_low", "conf_high"]]),
        ]
        + ([number(row["n"])] if "n" in table else [])
        for name, row in table.iterrows()
    ]
    return ResultTable.from_rows(
        headers + [counted or _("Rows")] * ("n" in table), rows, marked=marked
    )


def estimates_section(study: Study) -> Section:
    table = study.estimates.rename(index=lambda name: _(_METHODS[name]))
    blocks: list[Block] = [
        _(
            "The raw difference has no control. Least squares takes the controls as the formula"
            " writes them, and supposes one effect for all rows. Double machine learning (DML) and"
            " the causal forest learn their shapes, and adjust each row with models that never saw"
            " it. The answer above is DML’s."
        ),
        effects_table(_("Method"), table, list(study.estimates.index).index("dml")),
    ]
    if study.pooled:
        blocks.append(_("The marked row is pooled over imputations. The others use complete rows."))
    if "ols" not in study.estimates.index:
        blocks.append(_("There are too many controls for least squares."))
    if study.forest is None:
        blocks.append(
            _("The causal forest gave no estimate. {reason}", reason=study.forest_failure)
        )
    caption = _("Each estimate with its 95% interval.")
    blocks += pictured(caption, plot.intervals, table, study.dml.protocol.effect_name())
    return Section("estimates", _("The estimates side by side"), blocks)


def balance_section(study: Study) -> Section:
    blocks: list[Block] = []
    if not (study.labels or len(study.balance)):
        return Section("balance", _("Overlap and balance"), blocks)
    if study.labels:
        name = study.dml.protocol.treatment_name()
        arms = [f"{name} = {arm}" for arm in study.labels]
        rows = [
            [arm, number(row.n), number(round(row.effective)), amount(row.mean)]
            for arm, row in zip(arms, study.arms.itertuples(), strict=True)
        ]
        headers = [_("Arm"), _("Rows"), _("Effective rows"), _("Mean outcome")]
        blocks += [
            _(
                "Each row is weighted by its chance of treatment, so that the two arms resemble"
                " each other. Uneven weights cost precision: the effective rows are as many as"
                " would give the same precision with equal weights."
            ),
            ResultTable.from_rows(headers, rows),
        ]
        caption = _(
            "Where one arm has bars and the other has none, rows have nobody to be compared with."
            " The vertical scale magnifies small counts."
        )
        blocks += pictured(caption, plot.propensities, study.dml)
    caption = _("A good adjustment brings every filled dot to the left of the dashed line.")
    blocks += pictured(caption, plot.balance, study.dml, target=study.target)
    blocks.append(balance_table(study, _MOST_PREDICTORS))
    return Section("balance", _("Overlap and balance"), blocks)


def sensitivity_section(study: Study) -> Section:
    needed = study.sensitivity.loc[[ERASES_ESTIMATE, ERASES_SIGNIFICANCE]]
    names = [
        _("Just enough to erase the estimate"),
        _("Just enough to bring zero into the interval"),
    ]
    names += [_("As strong as {name}", name=quote(name)) for name in study.benchmarks.index]
    table = pd.concat([needed, study.benchmarks])
    rows = [
        [
            name,
            share(row.outcome_share),
            share(row.treatment_share),
            _span(row.low, row.high),
            _span(row.conf_low, row.conf_high),
        ]
        for name, row in zip(names, table.itertuples(), strict=True)
    ]
    if not is_clear(study.complete_effect):
        del rows[1]  # zero is in the interval already
    headers = [_("Omitted confounder"), _("Share of the outcome"), _("Share of the treatment")]
    headers += [_("Bounds on the effect"), _("95% interval")]
    blocks: list[Block] = [
        _(
            "Suppose that a confounder is missing from the controls. Its strength is the share that"
            " it explains of what they leave unexplained, in the outcome and in the treatment. The"
            " bounds are the worst that it could do. Whether one so strong exists is for you to"
            " judge; the observed controls give a scale."
        ),
        ResultTable.from_rows(headers, rows),
    ]
    return Section("sensitivity", _("If a confounder is missing"), blocks)


def groups_section(study: Study) -> Section:
    blocks: list[Block] = []
    for column, effects, p_value in study.groupings:
        name = joined([titled_column(study.table, source) for source in by_columns(column)])
        table = effects.rename(index=group_in_words).rename_axis(name)
        test = p_value_text(p_value, named=True)
        if np.isnan(p_value):
            verdict = _("Too few groups have both arms for a test.")
        elif p_value < 0.05 / len(study.groupings):
            verdict = _("The effect differs between these groups ({p}).", p=test)
        else:
            verdict = _("The differences between these groups could be chance ({p}).", p=test)
        blocks += [Heading(_("By {name}", name=name)), verdict, effects_table(name, table)]
        if len(table) <= _MOST_PREDICTORS and column == study.groupings[0].column:
            caption = _("Each estimate with its 95% interval.")
            blocks += pictured(caption, plot.intervals, table, study.dml.protocol.effect_name())
    if blocks and study.by is None:
        opening = _(
            "These groups follow the strongest confounders, and were not picked for their effects."
            " Numbers are cut into quartiles. The verdicts allow for the number of tests."
        )
        blocks.insert(0, opening)
    return Section("groups", _("Who benefits"), blocks)


def rule_section(study: Study) -> Section:
    policy, title = study.policy, _("Whom to treat")
    if study.goal is None and not (study.labels and "all" in study.dml.usable_targets()):
        return Section("rule", title, [])
    if study.goal is None:
        reason = _(
            "No rule is given, since the data cannot say which outcome is the better one. Ask for"
            ' one with goal="lower" or goal="raise" (--goal). A cost serves only then.'
        )
        return Section("rule", title, [reason])
    if policy is None:
        reason = _(
            "No rule is given: it takes two arms, a comparison for every row, and enough rows or"
            " clusters to judge it on."
        )
        return Section("rule", title, [reason])
    words = {"outcome": quote(outcome_name(study)), "cost": number(policy.cost)}
    if policy.goal == "raise":
        aim = _("The aim is to raise {outcome}, and treating a row costs {cost}.", **words)
    else:
        aim = _("The aim is to lower {outcome}, and treating a row costs {cost}.", **words)
    gains = policy.comparison
    if (gains["conf_low"] > 0).all():
        verdict = _("On rows that it never saw, such a rule beats treating everybody or nobody.")
    elif gains.loc["nobody", "conf_low"] > 0:
        verdict = _(
            "On rows that it never saw, such a rule beats treating nobody, but is not clearly"
            " better than treating everybody. Its conditions may be noise."
        )
    elif gains.loc["everybody", "conf_low"] > 0:
        verdict = _(
            "On rows that it never saw, such a rule beats treating everybody, but is not clearly"
            " better than treating nobody. Its conditions may be noise."
        )
    else:
        verdict = _(
            "On rows that it never saw, such a rule is not clearly better than treating everybody"
            " or nobody. Its conditions may be noise."
        )
    rules = [
        [row.rule, _("treat") if row.treat else _("do not treat"), number(row.n)]
        for row in policy.rules_in_words().itertuples()
    ]
    against = [_("Against treating nobody"), _("Against treating everybody")]
    blocks: list[Block] = [
        f"{aim} {verdict}",
        ResultTable.from_rows([_("The best rule of two questions"), _("Choice"), _("Rows")], rules),
        effects_table(_("Gain per row, net of the cost"), gains.set_axis(against)),
    ]
    caption = _(
        "The gain on held-out rows, with its 95% band, when a forest ranks the rows on all the"
        " controls. A band above the dashed line means that targeting pays."
    )
    blocks += pictured(caption, plot.gains, policy)
    return Section("rule", title, blocks)
