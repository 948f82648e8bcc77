"""The page for the effect of a treatment: its answer, its cautions and its JSON."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from shrinkwood.causal.sensitivity import ERASES_ESTIMATE
from shrinkwood.causal.study import Study, study_effect
from shrinkwood.design.formula.algebra import response_of
from shrinkwood.design.frames.table import Table
from shrinkwood.design.groups import by_title
from shrinkwood.design.left_side import with_positive
from shrinkwood.design.structure.units import Structure
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.estimator.base import Model
from shrinkwood.estimator.warmup import TableKind, compile_ahead
from shrinkwood.inference.clustered import Clustered
from shrinkwood.inference.estimates import worded
from shrinkwood.language import _, number, quote, quote_all
from shrinkwood.reporting import effect_sections as sections
from shrinkwood.reporting.common import call, data_section, reproduction_section, titled
from shrinkwood.reporting.effect_sections import amount, is_clear
from shrinkwood.reporting.naming import records, share, titled_column
from shrinkwood.reporting.page import Caution, Page, Section
from shrinkwood.reporting.panel import panel_report
from shrinkwood.reporting.result import Answer, Report, plain_result
from shrinkwood.runtime.shell import shell_word

_MODEL_OPTIONS = ("cluster", "weights", "learner", "cv", "repeats")
_OPTIONS = (*_MODEL_OPTIONS, "target", "by", "positive", "cost", "goal", "independent")


def effect_report(
    formula: str,
    table: Table,
    treatment: str,
    seed: int,
    n_jobs: int | None,
    loading: str,
    asked: dict[str, Any],
) -> Answer:
    """None in `asked` is no option."""
    options = {name: value for name, value in asked.items() if value is not None}
    if "panel" in options and response_of(formula) is not None:
        return panel_report(formula, table, treatment, seed, loading, options)
    if unused := [name for name in options if name not in (*_OPTIONS, "panel")]:
        raise ShrinkwoodError(
            "The page for a treatment's effect cannot use {unused}.", unused=listed(unused)
        )
    if response_of(formula) is None:
        raise ShrinkwoodError('An effect needs an outcome: write "outcome ~ controls".')
    if "positive" in options:
        formula = with_positive(formula, table.frame, options.pop("positive"))
    compile_ahead(["boosting", "causal-forest", "lasso"], TableKind(), n_jobs)
    study = study_effect(formula, table, treatment, seed, n_jobs, **options)

    def parts() -> list[Section]:
        return [
            sections.estimates_section(study),
            sections.balance_section(study),
            sections.sensitivity_section(study),
            sections.groups_section(study),
            sections.rule_section(study),
            data_section(table, study.as_read),
            reproduction_section(loading, _code(study, options, seed), seed),
        ]

    cautions = [*_cautions(study), *titled(study.findings())]
    page = Page(study.formula, _headline(study), _verdict(study), cautions)
    sample = study.as_read
    result = plain_result(page, sample, seed, "dml", records(study.estimates, "name")) | {
        "n": study.n_rows,
        "n_dropped": sample.n_dropped + sample.n - study.n_rows,
        "task": "effect",
        "effect": _effect_record(study),
    }
    models: dict[str, Model] = {"dml": study.dml}
    if study.forest is not None:
        models["causal-forest"] = study.forest
    return Report("", result, models, None, page), parts


def _code(study: Study, options: dict[str, Any], seed: int) -> list[str]:
    """The lines that reproduce the page."""
    settings = {"treatment": study.dml.treatment} | {k: options.get(k) for k in _MODEL_OPTIONS}
    settings["cluster"] = study.dml.cluster
    fit = call("sw.DML", repr(study.formula), **settings, random_state=seed)
    lines = [
        f"model = {fit}.fit(data)",
        f"print({call('model.average_effect', target=study.target)})",
        f"print({call('model.balance', target=study.target)})",
        f"print({call('model.sensitivity', target=study.target if study.labels else None)})",
    ]
    if study.imputation and study.pooled:
        settings["repeats"] = study.pooled.models[0].get_params()["repeats"]
        fit = call("sw.DML", repr(study.formula), **settings, random_state=seed)
        lines += [
            f"pooled = {call('sw.impute', 'data', **study.imputation.settings)}.fit({fit})",
            f"print({call('pooled.average_effect', target=study.target)})",
        ]
    if study.policy is not None:
        lines.append(f"print({call('model.policy', 'data', cost=study.cost, goal=study.goal)})")
    return lines


def _headline(study: Study) -> str:
    claim = _claim(study)
    if study.labels and study.target == "treated":
        return _("Among the treated, {claim}", claim=claim)
    if study.labels and study.target == "overlap":
        return _("Where the arms overlap, {claim}", claim=claim)
    if study.dml.protocol.is_within_units:
        return _("Within units, {claim}", claim=claim)
    if not study.labels:
        return (
            _("Where the dose varies most, {claim}", claim=claim)
            if study.depends_on_weights
            else claim
        )
    return claim


def _claim(study: Study) -> str:
    name, effect = titled_column(study.table, study.dml.protocol.treatment_name()), study.effect
    outcome = sections.outcome_name(study)
    if labels := study.dml.treatment_labels_:
        cause = quote(f"{name} = {labels[1]}")
    else:
        cause = _("One more unit of {name}", name=name)
    words = {"cause": cause, "outcome": outcome, "size": amount(abs(effect["estimate"]))}
    if not is_clear(effect):
        return _("{cause} has no clear effect on {outcome}", cause=cause, outcome=outcome)
    if effect["estimate"] > 0:
        return _("{cause} raises {outcome} by about {size}, if no confounder is missing", **words)
    return _("{cause} lowers {outcome} by about {size}, if no confounder is missing", **words)


def _with_bounds(effect: pd.Series) -> dict[str, str]:
    """The fields {estimate}, {low} and {high} of a sentence."""
    columns = {"estimate": "estimate", "low": "conf_low", "high": "conf_high"}
    return {field: amount(effect[column]) for field, column in columns.items()}


def _verdict(study: Study) -> list[str]:
    effect, raw = study.effect, study.estimates.loc["raw"]
    sentences = [
        _(
            "{effect}, {rows}: {estimate} (95% interval: {low} to {high}). Without any control, it"
            " would seem to be {raw}.",
            effect=study.dml.protocol.effect_name(),
            rows=study.dml.protocol.whose_effect(study.target),
            raw=amount(raw["estimate"]),
            **_with_bounds(effect),
        ),
        _(
            "This is a causal effect only if the controls hold everything that affects both"
            " {treatment} and {outcome}, and if none of them is itself a result of {treatment}. The"
            " data cannot check that.",
            treatment=quote(study.dml.protocol.treatment_name()),
            outcome=quote(study.sample.design.response_name),
        ),
    ]
    sentences += _on_units(study)
    if study.pooled:
        sentences.append(
            _(
                "The {count} complete rows alone give {estimate} (95% interval: {low} to {high})."
                " The checks that follow, the groups and any rule are about those rows.",
                count=number(study.sample.n),
                **_with_bounds(study.complete_effect),
            )
        )
    if is_clear(study.complete_effect) and len(study.benchmarks):
        strongest = study.benchmarks.iloc[0]
        sentences.append(
            _(
                "To erase it, an omitted confounder would have to explain {needed} of what the"
                " controls leave unexplained, in both the outcome and the treatment. The strongest"
                " observed one, {name}, has {outcome} and {treatment}.",
                needed=share(study.sensitivity.loc[ERASES_ESTIMATE, "outcome_share"]),
                name=quote(strongest.name),
                outcome=share(strongest["outcome_share"]),
                treatment=share(strongest["treatment_share"]),
            )
        )
    return sentences


def _on_units(study: Study) -> Iterator[str]:
    dml = study.dml
    if dml.protocol.is_within_units:
        yield _("Fixed effects control for {names}.", names=quote_all(dml.fixed_effects_))
    if isinstance(covariance := study.average.covariance, Clustered):
        yield covariance.sentence()
        yield from worded(covariance.notes())
    if study.unit is not None:
        yield _(
            "Rows with the same {unit} seem to belong together. If they do not, pass"
            " independent=True (--independent).",
            unit=quote(study.unit.column),
        )


def _cautions(study: Study) -> Iterator[Caution]:
    treatment = study.dml.protocol.treatment_name()
    structure = Structure([study.formula], study.table)
    if study.dml.treatment_labels_ and (panel := structure.panel(treatment)):
        message = _(
            "The table follows each {unit} over {time}. If units start the treatment at some date"
            " and keep it, compare their changes instead, by difference in differences: pass"
            " panel={panel} (--panel {option}).",
            unit=quote(panel[0]),
            time=quote(panel[1]),
            panel=repr(panel),
            option=shell_word(",".join(f"`{name}`" if "," in name else name for name in panel)),
        )
        yield Caution("panel", _("This looks like a panel"), message, list(panel))
    if plan := study.imputation:
        message = _(
            "Only {complete} rows are complete. The answer uses {count} of {total}, with the gaps"
            " in {names} filled by {m} imputations. This assumes that values are missing at random:"
            " whether one is missing may depend on the observed columns, but not on the value"
            " itself.",
            complete=number(study.sample.n),
            count=number(study.n_rows),
            total=number(study.sample.n_table),
            names=quote_all(plan.columns),
            m=plan.settings["m"],
        )
        yield Caution("dropped_rows", _("Missing values"), message, plan.columns)
    if "all" not in study.dml.usable_targets():
        message = _(
            "Some rows have nobody in the other arm to be compared with, so the effect on all rows"
            " cannot be estimated. This page gives the effect {rows}.",
            rows=study.dml.protocol.whose_effect(study.target),
        )
        yield Caution("no_overlap", _("The arms overlap only in part"), message)
    for message in worded(study.average.caveats):  # the page takes no instrument
        yield Caution("unstable_learners", _("The learners are unstable"), message)
    if study.depends_on_weights:
        message = _(
            "The effect is not the same where the dose varies much and where it varies little."
            " With all rows weighted alike, the causal forest gives {estimate} (95% interval: {low}"
            " to {high}).",
            **_with_bounds(study.effect_over_all_rows),
        )
        yield Caution("weighted_effect", _("The average depends on the weights"), message)
    if len(gaps := study.unbalanced):
        message = _(
            "After adjustment, the treatment is still linked to {names}; the largest gap is {gap}."
            " The estimate leans on the model of the outcome to make up for it.",
            names=quote_all(gaps.index, 4),
            gap=number(gaps.iloc[0], 2),
        )
        yield Caution("imbalance", _("Some imbalance remains"), message, list(gaps.index))
    if is_clear(study.complete_effect) and len(study.benchmarks):
        strongest = study.benchmarks.iloc[0]
        if not is_clear(strongest):
            message = _(
                "One omitted confounder as strong as {name} could put the effect anywhere from"
                " {low} to {high}, and bring zero into its interval.",
                name=quote(strongest.name),
                low=amount(strongest["low"]),
                high=amount(strongest["high"]),
            )
            title = _("Sensitive to an omitted confounder")
            yield Caution("fragile_effect", title, message, [str(strongest.name)])
    if study.disagrees:
        message = _(
            "DML and the causal forest each fall outside the other’s interval. The answer depends"
            " on how the controls are modelled, more than its interval says."
        )
        yield Caution("methods_disagree", _("The methods disagree"), message)


def _effect_record(study: Study) -> dict[str, Any]:
    policy = study.policy
    return {name: float(value) for name, value in study.effect.items()} | {
        "treatment": study.dml.protocol.treatment_name(),
        "arms": study.dml.treatment_labels_,
        "cluster": study.dml.cluster,
        "target": study.target,
        "imputations": study.pooled and len(study.pooled.models),
        "balance": records(study.balance, "predictor"),
        "sensitivity": records(study.sensitivity, "confounder"),
        "groups": {by_title(by): records(effects, "group") for by, effects, _p in study.groupings},
        "policy": policy
        and {
            "rules": policy.rules().to_dict("records"),
            "value": records(policy.comparison, "against"),
        },
    }
