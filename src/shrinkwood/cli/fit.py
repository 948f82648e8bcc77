"""`shrinkwood fit`: fit one model, print its summary and save it."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeGuard

import typer

from shrinkwood.cli.inputs import (
    Data,
    load_table,
    save_model,
    tell_reading_notes,
    with_reading_options,
)
from shrinkwood.cli.options import Language, option
from shrinkwood.cli.paths import check_outputs, expanded
from shrinkwood.cli.settings import flag, read_settings, several_columns, split_arguments
from shrinkwood.cli.survey import SurveyOptions, with_survey_options
from shrinkwood.cli.terminal import echo, printable, tell
from shrinkwood.cli.work import Scheduler, compute
from shrinkwood.design.partitioned.folder_files import files_of
from shrinkwood.design.partitioned.folders import load_partitions, response_values
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.estimator.registry import MODELS, PREDICTIVE, entry_named, make_model, plain_model
from shrinkwood.language import _, deferred

if TYPE_CHECKING:
    from shrinkwood.estimator.base import Model
    from shrinkwood.linear.cox.model import Cox
    from shrinkwood.linear.glm import GLM
    from shrinkwood.results.summary import Summary
    from shrinkwood.tables.options import Options

# Each model has its own settings, so the parser hands over the options that it does not know.
CONTEXT = {"allow_extra_args": True, "ignore_unknown_options": True}
EXAMPLES = """Examples:

shrinkwood fit wage "wage ~ age + I(age^2) + education" --se hc3

shrinkwood fit hitters "log(Salary) ~ ." --model lasso --rule 1se --save salary.swm

shrinkwood fit clients.csv "~ ." --model kmeans --n-clusters 4
"""
_MODEL_HELP = f"One of {', '.join(MODELS)}. By default, the plain linear model of the response."
_TASK_HELP = "regression, classification or count. By default, the response decides."
_UNFIT = {
    "identifier": deferred("identifier"),
    "repeated identifier": deferred("repeated identifier"),
    "free text": deferred("free text"),
    "empty": deferred("empty"),
    "mostly empty": deferred("mostly empty"),
}


@with_reading_options
@with_survey_options
def fit(
    context: typer.Context,
    data: Data,
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "wage ~ age + sex".')],
    model: Annotated[str | None, option("--model -m", "NAME", _MODEL_HELP)] = None,
    task: Annotated[str | None, option("--task", "TASK", _TASK_HELP)] = None,
    positive: Annotated[
        str | None,
        option("--positive", "LEVEL", "Of two classes, the one that coefficients speak of."),
    ] = None,
    save: Annotated[
        Path | None, option("--save", "FILE", "Save the model, for shrinkwood predict.")
    ] = None,
    exponentiate: Annotated[
        bool, option("--exponentiate", "", "Also print odds, rate or hazard ratios.")
    ] = False,
    scheduler: Scheduler = None,
    lang: Language = None,
    *,
    sampling: SurveyOptions,
    reading: "Options",
) -> None:
    """Fit one model and print its summary.

    Any setting of the model is an option, such as --n-trees 200 or --keep a,b.
    An unknown option lists those of the model.
    DATA may also be a folder, or a quoted pattern, of Parquet or CSV files too large for memory.
    """
    from shrinkwood.design.left_side import with_positive

    (data, formula), given = split_arguments([data, formula, *context.args])
    data, save = expanded(data), expanded(save)
    check_choice("--task", task, (None, *PREDICTIVE))
    files = files_of(data)
    check_outputs({"--save": save}, files or [data])
    if model is not None:
        entry_named(model)
    table, example = load_partitions(files, reading) if files else [load_table(data, reading)] * 2
    tell_reading_notes(example)

    def fit_and_summarise() -> tuple["Model", str]:
        oriented = formula if positive is None else with_positive(formula, table, positive)
        unfitted = set_up(model, oriented, table, task, given, positive, sampling)
        if exponentiate and not _has_ratios(unfitted):
            raise ShrinkwoodError(
                "--exponentiate needs a model whose coefficients are the logs of ratios, such as"
                " --model logit or poisson."
            )
        if scheduler is not None and not (files or unfitted.protocol.capabilities.uses_scheduler):
            raise ShrinkwoodError(
                "--scheduler does not apply: with these settings, this model has no work to send"
                " to a cluster unless DATA is a folder of files. Leave it out."
            )
        warn_of_unfit_columns(formula, example, given | sampling.given)
        fitted = unfitted.fit(table)
        parts = [fitted.summary()]
        if exponentiate and _has_ratios(fitted):
            parts.append(_ratios(fitted))
        return fitted, "\n\n".join(map(str, parts))

    fitted, summary = compute(fit_and_summarise, scheduler)
    try:
        if save is not None:
            save_model(fitted, save, reading)
            tell(_("Saved {path}", path=save))
    finally:
        echo(printable(summary))


def _has_ratios(model: "Model") -> TypeGuard["GLM | Cox"]:
    from shrinkwood.estimator.narrowing import has_inference

    return bool(has_inference(model) and model.protocol.family_object.ratio_name)


def _ratios(model: "GLM | Cox") -> "Summary":
    from shrinkwood.inference.summary import ratio_table
    from shrinkwood.results.summary import Summary

    name = _(str(model.protocol.family_object.ratio_name))
    table = ratio_table(model.coef_table(exponentiate=True), name)
    return Summary(_("{ratio}s, with 95% intervals", ratio=name), [table])


def set_up(
    name: str | None,
    formula: str,
    table: Any,
    task: Any,
    given: dict[str, str | bool],
    positive: str | None,
    sampling: SurveyOptions,
) -> "Model":
    """The model that the options describe, not yet fitted."""
    from shrinkwood.design.formula.algebra import response_of
    from shrinkwood.design.formula.syntax import parse_syntax
    from shrinkwood.design.frames.table import is_dask
    from shrinkwood.design.intake import training_sample
    from shrinkwood.design.roles import Roles

    n_classes, asked = 0, task
    if response_of(formula) is None:
        if task is not None:
            raise ShrinkwoodError("--task needs a response on the left of ~, as in 'y ~ x'.")
        if name is None:
            raise ShrinkwoodError(
                "The formula has no response. Add one, or give --model pca, kmeans or hierarchical."
            )
        task = "unsupervised"
    elif task in (None, "classification"):
        rows = response_values(formula, table) if is_dask(table) else (formula, table)
        panel = several_columns(text) if isinstance(text := given.get("panel"), str) else None
        roles = Roles(
            panel=panel, time=text if isinstance(text := given.get("time"), str) else None
        )
        sample = training_sample(*rows, task=task, missing="keep", roles=roles)
        task, n_classes = sample.task, 0 if sample.classes is None else sample.n_classes
    name = name or ("mixed" if parse_syntax(formula).random else plain_model(task, n_classes))
    accepted = [
        key
        for key in entry_named(name).model_class(task)().protocol.setting_names()
        if key != "formula"
    ]
    settings = read_settings(given, [key for key in accepted if key != "survey"], name)
    if sampling.given and "survey" not in accepted:
        raise ShrinkwoodError(
            "{name} cannot follow a survey's design. Use a model such as ols, logit or cox, or give"
            " --weights alone.",
            name=name,
        )
    if sampling.given:
        settings["survey"] = sampling.survey(settings.pop("weights", None))
    if isinstance(settings.get("estimator"), str):
        settings["estimator"] = make_model(settings["estimator"], task, n_classes)
    if members := settings.get("estimators"):
        settings["estimators"] = [make_model(member, task, n_classes) for member in members]
    model: Model = make_model(name, task, n_classes, formula=formula, **settings)
    if asked not in (None, model.protocol.response_task):
        raise ShrinkwoodError(
            "--task {asked} does not apply to {name}, whose task here is {response_task}. Leave"
            " out --task, or choose another model.",
            asked=asked,
            name=name,
            response_task=model.protocol.response_task,
        )
    if positive is not None and model.protocol.response_task != "classification":
        raise ShrinkwoodError("--positive needs a model of classes, such as --model logit.")
    if unused := [flag(key) for key in settings if key in model.protocol.unused_settings]:
        raise ShrinkwoodError(
            "{names} would have no effect: the other settings leave {name} nothing to choose by"
            " cross-validation. Leave out {names}.",
            names=_(" and ").join(unused),
            name=name,
        )
    return model


def warn_of_unfit_columns(formula: str, table: Any, given: dict[str, str | bool]) -> None:
    """Unlike the report, fit takes the formula as written, so it only says what the dot holds."""
    from shrinkwood.audit.screening import screen
    from shrinkwood.design.formula.syntax import quoted
    from shrinkwood.design.frames.table import Table

    texts = [value for value in given.values() if isinstance(value, str)]
    roles = [*texts, *(name for text in texts for name in re.split("[,:]", text))]
    for aside in screen(formula, Table(table), roles)[1]:
        tell(
            _(
                "Note: the dot brings in {column!r} ({reason}). To leave it out, add - {term}"
                " to the formula.",
                column=aside.column,
                reason=_(_UNFIT[aside.reason]),
                term=quoted(aside.column),
            )
        )
