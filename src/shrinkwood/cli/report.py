"""`shrinkwood report`: the main job."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shrinkwood.cli.cluster import Scheduler, on_cluster
from shrinkwood.cli.inputs import (
    Data,
    bundled,
    check_output,
    load_table,
    save_model,
    with_reading_options,
)
from shrinkwood.cli.terminal import announcing_compilation, console, printable, tell
from shrinkwood.errors import ShrinkwoodError, check_choice
from shrinkwood.language import LANGUAGES, _, speaking
from shrinkwood.validation.lineup import PREDICTORS

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.reporting import Report
    from shrinkwood.tables.options import Options

EXAMPLES = """Examples:

shrinkwood report hitters "log(Salary) ~ ." -o report.html

shrinkwood report enquete.xlsx "récidive ~ . - id" --lang fr --json result.json

shrinkwood report visits.csv "cost ~ ." --groups patient --by region --save cost.swm

shrinkwood report clients.csv "~ ."
"""


def _option(flag: str, metavar: str, about: str, panel: str = "The comparison") -> Any:
    return typer.Option(*flag.split(), metavar=metavar, help=about, rich_help_panel=panel)


@with_reading_options
def report(
    data: Data,
    formula: Annotated[
        str,
        typer.Argument(
            metavar="FORMULA",
            help='Such as "wage ~ age + sex", or "wage ~ ." for all other columns. "~ ." gives'
            " principal components and clusters.",
        ),
    ],
    output: Annotated[Path, _option("--output -o", "FILE", "The page.", "Results")] = Path(
        "report.html"
    ),
    json: Annotated[
        Path | None, _option("--json", "FILE", "The results as JSON; - prints them.", "Results")
    ] = None,
    save: Annotated[
        Path | None, _option("--save", "FILE", "Keep the recommended model.", "Results")
    ] = None,
    lang: Annotated[str, _option("--lang", "en|fr", "The language.", "Results")] = "en",
    by: Annotated[
        str | None, _option("--by", "COLUMN", "Show errors by subgroup.", "Results")
    ] = None,
    new: Annotated[
        str | None, _option("--new", "FILE", "Check that these rows resemble the data.", "Results")
    ] = None,
    models: Annotated[
        list[str] | None, _option("--models --model -m", "A,B", f"Among {', '.join(PREDICTORS)}.")
    ] = None,
    task: Annotated[
        str | None, _option("--task", "TASK", "regression, classification or count.")
    ] = None,
    cv: Annotated[int | None, _option("--cv", "N", "The number of folds.")] = None,
    repeats: Annotated[int | None, _option("--repeats", "N", "Shuffle the folds N times.")] = None,
    test_size: Annotated[
        float | None, _option("--test-size", "SHARE", "One split, in place of folds.")
    ] = None,
    groups: Annotated[
        str | None, _option("--groups", "COLUMN", "Keep each group in one fold.")
    ] = None,
    time: Annotated[
        str | None, _option("--time", "COLUMN", "Predict later rows from earlier ones.")
    ] = None,
    weights: Annotated[str | None, _option("--weights", "COLUMN", "Weigh the rows.")] = None,
    seed: Annotated[int, _option("--seed --random-state", "N", "The random seed.")] = 0,
    jobs: Annotated[int, _option("--jobs --n-jobs", "N", "Threads; -1 uses every core.")] = -1,
    scheduler: Scheduler = None,
    *,
    reading: "Options",
) -> None:
    """Compare models on unseen rows, say what not to trust, and write one HTML page."""
    check_choice("--lang", lang, LANGUAGES)
    prints_json = json == Path("-")
    targets = [path for path in (output, None if prints_json else json, save) if path is not None]
    for path in targets:
        check_output(path, data, *filter(None, [new]))
    if len({path.resolve() for path in targets}) < len(targets):
        raise ShrinkwoodError("--output, --json and --save must name different files.")
    table = load_table(data, reading)
    roles = [name for name in (groups, time, weights) if name is not None]

    from shrinkwood import reporting
    from shrinkwood.tables import describe_notes
    from shrinkwood.tables.atomic import write_text

    with speaking(lang), on_cluster(scheduler), announcing_compilation():
        for sentence in describe_notes(table.attrs.get("reading", {"notes": []})):
            tell(sentence)
        done = reporting.report(
            formula,
            table,
            lang=lang,
            by=by,
            new=None if new is None else _new_rows(new, formula, table, roles, reading),
            random_state=seed,
            n_jobs=jobs,
            loading=_loading(data, table, reading),
            models=models and [name.strip() for group in models for name in group.split(",")],
            task=task,
            cv=cv,
            repeats=repeats,
            test_size=test_size,
            groups=groups,
            time=time,
            weights=weights,
        )
        if save is not None:
            save_model(done.model, save, reading)
        write_text(output, done.html)
        if prints_json:
            typer.echo(done.to_json(), nl=False)
            return
        if json is not None:
            write_text(json, done.to_json())
        _print(done, targets)


def _new_rows(
    source: str, formula: str, table: "pd.DataFrame", roles: list[str], reading: "Options"
) -> "pd.DataFrame":
    """Each column is read as the type that it has in `table`, as `predict` would."""
    import pandas as pd

    from shrinkwood.cli.predictions import column_types
    from shrinkwood.design.columns import infer_schema, read_columns
    from shrinkwood.design.formula import read_formula
    from shrinkwood.design.table import Table
    from shrinkwood.tables.read import read_chunks
    from shrinkwood.validation.screening import screen

    if (rows := bundled(source)) is not None:
        return rows
    known = Table(table)
    terms = read_formula(screen(formula, known, roles)[0], known.names)
    schema = read_columns(infer_schema(terms, known), known)[0]
    chunks = read_chunks(
        source, column_types(schema), replace(reading, sheet=None, header_row=None, types={})
    )
    return pd.concat([chunk.table for chunk in chunks], ignore_index=True)


def _loading(data: str, table: "pd.DataFrame", reading: "Options") -> str:
    from shrinkwood.reporting.common import call

    if "reading" not in table.attrs:
        return call("sw.datasets.load", repr(data))
    given = {name: value for name, value in asdict(reading).items() if value or value == 0}
    return call("sw.read_table", repr(data), **given)


def _print(done: "Report", written: list[Path]) -> None:
    from rich import box
    from rich.padding import Padding
    from rich.table import Table

    from shrinkwood.reporting.page import Cell
    from shrinkwood.reporting.verdict import failures, score_grid

    out = console()
    if (result := done.comparison) is not None:
        grid, shown = score_grid(result), len(result.measures) + 1
        out.print(result.plan.describe(), _("Scores on held-out rows, ± one standard error:"))
        table = Table(box=box.SIMPLE_HEAD)
        for position, header in enumerate(grid.headers[:shown]):
            table.add_column(header, justify="right" if position else "left")
        for position, (name, row) in enumerate(zip(result.models, grid.rows, strict=True)):
            cells = [
                f"{c.value} ± {c.error}".removesuffix(" ± ")
                for c in row[:shown]
                if isinstance(c, Cell)
            ]
            table.add_row(name, *cells, style="bold" if position == grid.marked else None)
        out.print(table)
        for sentence in failures(result):
            out.print(printable(sentence))
    out.print(printable(done.page.headline), style="bold")
    out.print(printable(" ".join(done.page.verdict)))
    for _kind, title, message in done.page.findings:
        out.print(f"\n{title}", style="yellow")
        out.print(Padding(printable(message), (0, 0, 0, 2), expand=False))
    out.print(
        "\n" + printable(_("Written: {files}", files=", ".join(map(str, written)))), soft_wrap=True
    )
