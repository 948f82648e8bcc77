"""`shrinkwood report`: the main job."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from shrinkwood.cli.inputs import (
    Data,
    bundled,
    load_table,
    save_model,
    tell_reading_notes,
    with_reading_options,
)
from shrinkwood.cli.options import Language, option
from shrinkwood.cli.paths import check_outputs, expanded
from shrinkwood.cli.settings import several_columns
from shrinkwood.cli.survey import SurveyOptions, with_survey_options
from shrinkwood.cli.terminal import console, echo, print_table, printable
from shrinkwood.cli.work import Scheduler, compute
from shrinkwood.design.partitioned.folders import files_of, load_partitions
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.estimator.registry import predictors
from shrinkwood.language import _

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.design.roles import Roles
    from shrinkwood.reporting import Report
    from shrinkwood.tables.options import Options

EXAMPLES = """Examples:

shrinkwood report hitters "log(Salary) ~ ." -o report.html

shrinkwood report enquete.xlsx "récidive ~ . - id" --lang fr --json result.json

shrinkwood report visits.csv "cost ~ ." --groups patient --by region --save cost.swm

shrinkwood report recidivism "arrest ~ . - week" --by race --costs 1,3

shrinkwood report cohort.csv "died ~ age + stage" --test other_cohort.csv

shrinkwood report savings.csv "assets ~ income + age" --treatment eligible

shrinkwood report states.csv "crime ~ 1" --treatment law --panel state,year

shrinkwood report clients.csv "~ ."
"""

_result = partial(option, panel="Results")
_comparing = partial(option, panel="The comparison")
_effect = partial(option, panel="The effect of a treatment")


@with_reading_options
@with_survey_options
def report(
    context: typer.Context,
    data: Data,
    formula: Annotated[
        str,
        typer.Argument(
            metavar="FORMULA",
            help='Such as "wage ~ age + sex", or "wage ~ ." for all other columns. "~ ." gives'
            " principal components and clusters.",
        ),
    ],
    output: Annotated[Path, _result("--output -o", "FILE", "The page.")] = Path("report.html"),
    json: Annotated[
        Path | None, _result("--json", "FILE", "The results as JSON; - prints them.")
    ] = None,
    save: Annotated[Path | None, _result("--save", "FILE", "Keep the recommended model.")] = None,
    by: Annotated[
        list[str] | None, _result("--by", "COLUMNS", "Show results by subgroup: a, or a,b.")
    ] = None,
    new: Annotated[
        str | None, _result("--new", "FILE", "Check that these rows resemble the data.")
    ] = None,
    test: Annotated[
        str | None, _result("--test", "FILE", "Validate the recommended model on these rows.")
    ] = None,
    positive: Annotated[
        str | None,
        _result("--positive", "LEVEL", "Of two classes, the one that odds and decisions speak of."),
    ] = None,
    threshold: Annotated[
        float | None, _result("--threshold", "SHARE", "Flag rows from this probability up.")
    ] = None,
    costs: Annotated[
        str | None,
        _result("--costs", "FP,FN", "The costs of a false positive and of a false negative."),
    ] = None,
    se: Annotated[
        str | None, _result("--se", "KIND", "Standard errors: classical, hc1, hc3 or hac.")
    ] = None,
    cluster: Annotated[
        str | None,
        _result("--cluster", "COLUMN", "Cluster the errors on a column, or on pairs: a:b."),
    ] = None,
    models: Annotated[
        list[str] | None,
        _comparing("--models --model -m", "A,B", f"Among {', '.join(predictors())}."),
    ] = None,
    task: Annotated[
        str | None, _comparing("--task", "TASK", "regression, classification, count or proportion.")
    ] = None,
    cv: Annotated[int | None, _comparing("--cv", "N", "The number of folds.")] = None,
    repeats: Annotated[
        int | None, _comparing("--repeats", "N", "Shuffle the folds N times.")
    ] = None,
    test_size: Annotated[
        float | None, _comparing("--test-size", "SHARE", "One split, in place of folds.")
    ] = None,
    groups: Annotated[
        str | None, _comparing("--groups", "COLUMN", "Keep each group in one fold.")
    ] = None,
    time: Annotated[
        str | None, _comparing("--time", "COLUMN", "Predict later rows from earlier ones.")
    ] = None,
    independent: Annotated[
        bool, _comparing("--independent", "", "Do not look for repeated units or a series.")
    ] = False,
    weights: Annotated[str | None, _comparing("--weights", "COLUMN", "Weigh the rows.")] = None,
    sample_size: Annotated[
        int | None,
        _comparing("--sample-size", "N", "On a large table, the rows for non-linear models."),
    ] = None,
    treatment: Annotated[
        str | None,
        _effect(
            "--treatment",
            "COLUMN",
            "Estimate this column's effect; the predictors are its controls.",
        ),
    ] = None,
    panel: Annotated[
        str | None,
        _effect("--panel", "UNIT,TIME", "Units start the treatment at some date: use DiD."),
    ] = None,
    target: Annotated[
        str | None, _effect("--target", "ROWS", "Whose effect: all, treated or overlap.")
    ] = None,
    cost: Annotated[
        float | None,
        _effect("--treatment-cost", "X", "The cost of treating a row, in the response's unit."),
    ] = None,
    goal: Annotated[
        str | None, _effect("--goal", "WAY", "Whether treating should raise or lower the response.")
    ] = None,
    seed: Annotated[int, _comparing("--seed --random-state", "N", "The random seed.")] = 0,
    jobs: Annotated[int, _comparing("--jobs --n-jobs", "N", "Threads; -1 uses every core.")] = -1,
    scheduler: Scheduler = None,
    lang: Language = None,
    *,
    sampling: SurveyOptions,
    reading: "Options",
) -> None:
    """Compare models on unseen rows, say what not to trust, and write one HTML page.

    DATA may also be a folder, or a quoted pattern, of Parquet or CSV files too large for memory.
    """
    prices = None if costs is None else _two_costs(costs)
    data, new, test, output, json, save = map(expanded, (data, new, test, output, json, save))
    prints_json = json == Path("-")
    targets = {"--output": output, "--json": None if prints_json else json, "--save": save}
    files = files_of(data)
    check_outputs(targets, [*(files or [data]), new, test])
    is_default_lineup = not models and not formula.lstrip().startswith("~")
    context.with_resource(_start_workers(jobs, compiles=is_default_lineup and scheduler is None))
    table, example = load_partitions(files, reading) if files else [load_table(data, reading)] * 2

    from shrinkwood import reporting
    from shrinkwood.design.roles import Roles
    from shrinkwood.tables.write.atomic import write_text

    tell_reading_notes(example)
    if (new is not None or test is not None) and files:
        example = table.partitions[0].compute()  # only values tell identifiers and levels
    survey = sampling.survey(weights)
    weights = None if survey else weights
    roles = Roles(groups=groups, time=time, weights=weights, cluster=cluster, survey=survey)
    new_rows, test_rows = (
        None
        if source is None
        else _new_rows(source, (files or [data])[0], formula, example, roles, independent, reading)
        for source in (new, test)
    )
    work = partial(
        reporting.report,
        formula,
        table,
        by=_group_columns(by, example) if by else None,
        new=new_rows,
        test=test_rows,
        positive=positive,
        threshold=threshold,
        costs=prices,
        se=se,
        cluster=cluster,
        random_state=seed,
        n_jobs=jobs,
        on_answer=None if prints_json else _print_unless_closed,
        loading=_loading(data, None if files else table, reading),
        models=models and [name.strip() for group in models for name in group.split(",")],
        task=task,
        cv=cv,
        repeats=repeats,
        test_size=test_size,
        groups=groups,
        time=time,
        independent=independent or None,
        weights=weights,
        survey=survey,
        sample_size=sample_size,
        treatment=treatment,
        panel=panel and several_columns(panel),
        target=target,
        cost=cost,
        goal=goal,
    )
    finished = compute(work, scheduler)
    write_text(output, finished.html)
    if prints_json:
        echo(finished.to_json().encode(), end_line=False)  # UTF-8, whatever the console's code page
    elif json is not None:
        write_text(json, finished.to_json())
    if save is not None:
        _save_recommended(finished, save, scheduler, reading)
    if not prints_json:
        written = ", ".join(str(path) for path in targets.values() if path is not None)
        console().print("\n" + printable(_("Written: {files}", files=written)), soft_wrap=True)


@contextmanager
def _start_workers(jobs: int, *, compiles: bool) -> Iterator[None]:
    """Processes that get ready to draw, and on a first run compile, while this one imports."""
    from shrinkwood.estimator.warmup import start_on_boosting
    from shrinkwood.runtime.jit.first_run import seems_first_run
    from shrinkwood.runtime.parallel.process_pool import process_pool
    from shrinkwood.runtime.parallel.threads import thread_count

    with process_pool(thread_count(jobs) - 1, preload=("pandas", "shrinkwood.plot.svg")) as pool:
        if compiles and not pool.is_serial and seems_first_run():
            start_on_boosting(pool)
        yield


def _group_columns(given: list[str], table: "pd.DataFrame") -> str | list[str]:
    """Commas separate columns, unless a column's name holds them."""
    names = [n for text in given for n in ([text] if text in table else re.split(r"\s*,\s*", text))]
    return names if len(names) > 1 else names[0]


def _two_costs(text: str) -> tuple[float, float]:
    """With a semicolon between them, they may have decimal commas."""
    parts = text.replace(",", ".").split(";") if ";" in text else text.split(",")
    try:
        false_positive, false_negative = map(float, parts)
    except ValueError:
        raise ShrinkwoodError(
            "--costs {text!r} must be two numbers: the cost of a false positive, then that of a"
            " false negative, as in --costs 1,5.",
            text=text,
        ) from None
    return false_positive, false_negative


def _save_recommended(
    finished: "Report", path: Path, scheduler: str | None, reading: "Options"
) -> None:
    """The model may need a last fit on all rows, whose failure must not cost the page."""
    try:
        save_model(compute(lambda: finished.model, scheduler), path, reading)
    except ShrinkwoodError as error:
        raise ShrinkwoodError(
            "The page is written, but the model is not saved. {error}", error=error
        ) from error


def _new_rows(
    source: str,
    data: str,
    formula: str,
    table: "pd.DataFrame",
    roles: "Roles",
    independent: bool,
    reading: "Options",
) -> "pd.DataFrame":
    """Each column is read as the type that it has in `table`, as `predict` would."""
    import pandas as pd

    from shrinkwood.cli.predictions import column_types
    from shrinkwood.design.columns import infer_schema, read_columns
    from shrinkwood.design.formula.algebra import read_formula, response_of
    from shrinkwood.design.frames.table import Table
    from shrinkwood.evaluation.cross_validation.related_rows import screen_related_rows
    from shrinkwood.tables.options import Options
    from shrinkwood.tables.read.files import read_chunks, with_options

    if (rows := bundled(source)) is not None:
        return with_options(rows, Options(missing_values=reading.missing_values))
    training = Table(table)
    is_unrelated = independent or response_of(formula) is None
    screened = screen_related_rows(formula, training, roles, independent=is_unrelated)
    terms = read_formula(screened.formula, training.names)
    schema = read_columns(infer_schema(terms, training), training)[0]
    wanted = column_types(schema)
    # The options describe `data`. These rows may have another layout, or another format.
    is_alike = Path(source).suffix.lower() == Path(data).suffix.lower() or "-" in (source, data)
    shared = Options(
        encoding=reading.encoding if is_alike else None,
        separator=reading.separator if is_alike else None,
        decimal=reading.decimal if "number" in wanted.values() else None,
        date_order=reading.date_order if "date" in wanted.values() else None,
        types={name: kind for name, kind in reading.types.items() if name in wanted},
        missing_values=reading.missing_values,
    )
    chunks = read_chunks(source, wanted, shared)
    return pd.concat([chunk.table for chunk in chunks], ignore_index=True)


def _loading(data: str, table: "pd.DataFrame | None", reading: "Options") -> str:
    from shrinkwood.reporting.common import call

    given = {name: value for name, value in asdict(reading).items() if value or value == 0}
    if table is None:  # in Python, a folder takes no reading options
        return "..." if given else repr(data)
    if "reading" in table.attrs:
        return call("sw.read_table", repr(data), **given)
    loaded = call("sw.datasets.load", repr(data))
    return call("sw.read_table", loaded, **given) if given else loaded


def _print_unless_closed(finished: "Report") -> None:
    """A closed pipe, at which Rich exits, must not cost the page that is still to be written."""
    with suppress(OSError, SystemExit):
        _print(finished)


def _print(finished: "Report") -> None:
    """The answer first, then what not to trust, then the scores."""
    from rich.padding import Padding

    from shrinkwood.reporting.scores import failures, score_table
    from shrinkwood.results.table import ResultTable

    out = console()
    out.print(printable(finished.page.headline), style="bold")
    out.print(printable(" ".join(finished.page.verdict)))
    for sentence in finished.page.predictors:
        out.print(printable(f"- {sentence}"))
    for _kind, title, message, _terms in finished.page.findings:
        out.print(f"\n{title}", style="yellow")
        out.print(Padding(printable(message), (0, 0, 0, 2), expand=False))
    if (result := finished.comparison) is not None:
        out.print()
        out.print(result.plan.describe(), _("Scores on held-out rows, ± one standard error:"))
        scores, end = score_table(result), len(result.measures) + 1
        # Under the names that --models takes, and without the training rows.
        rows = [[name, *row[1:end]] for name, row in zip(result.models, scores.rows, strict=True)]
        print_table(ResultTable.from_rows(scores.headers[:end], rows, marked=scores.marked))
        for sentence in failures(result):
            out.print(printable(sentence))
