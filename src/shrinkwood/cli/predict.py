"""`shrinkwood predict`: add a saved model's predictions to the rows of a table."""

import sys
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from shrinkwood.cli.inputs import Data, bundled, load_table, reading_for, with_reading_options
from shrinkwood.cli.options import Language, option
from shrinkwood.cli.paths import check_outputs, expanded
from shrinkwood.cli.terminal import echo, is_terminal, printable, tell
from shrinkwood.cli.work import compute
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer, check_number
from shrinkwood.language import _
from shrinkwood.runtime.progress import progress

if TYPE_CHECKING:
    from shrinkwood.cli.reasons import Explainer
    from shrinkwood.estimator.base import Model
    from shrinkwood.estimator.supervised import Supervised
    from shrinkwood.tables.options import Options
    from shrinkwood.tables.read.files import Chunk

EXAMPLES = """Examples:

shrinkwood predict wage.swm new.csv -o predictions.csv

shrinkwood predict wage.swm enquete.xlsx --sheet 2025 --level 0.9 -o predictions.xlsx

shrinkwood predict arrest.swm new.csv --times 26,52

shrinkwood predict wage.swm new.csv --explain --background training.csv
"""
_OUTPUT_HELP = "A .csv, .tsv, .xlsx, .md or .tex file. By default, CSV on standard output."
_INTERVAL_HELP = (
    "prediction (of a new row), confidence (of its mean or its effect) or none. By default,"
    " prediction where the model has one."
)
_BACKGROUND_HELP = "The rows that --explain compares with. By default, those being predicted."
_TIMES_HELP = "For a survival model: add the probability of no event by each of these times."
_REASONS = 3


@with_reading_options
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from shrinkwood fit --save or sw.save.")
    ],
    data: Data,
    output: Annotated[Path | None, option("--output -o", "FILE", _OUTPUT_HELP)] = None,
    interval: Annotated[str | None, option("--interval", "KIND", _INTERVAL_HELP)] = None,
    level: Annotated[
        float | None, option("--level", "SHARE", "The coverage of intervals; 0.95 by default.")
    ] = None,
    times: Annotated[str | None, option("--times", "T1,T2", _TIMES_HELP)] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add the variables that move each prediction most.")
    ] = False,
    background: Annotated[str | None, option("--background", "FILE", _BACKGROUND_HELP)] = None,
    reasons: Annotated[
        int | None, option("--reasons", "N", f"How many --explain gives; {_REASONS} by default.")
    ] = None,
    max_bytes: Annotated[
        int | None, option("--max-bytes", "N", "Open a model that unpacks to over 4 GiB.")
    ] = None,
    lang: Language = None,
    *,
    reading: "Options",
) -> None:
    """Predict each row of a table with a saved model.

    After the input's columns come the prediction, its probabilities or interval,
    and outside_domain: True where the model has seen no similar rows. A model of
    log(price) also gives prices.
    """
    from shrinkwood.cli.predictions import Batch, model_columns, with_results
    from shrinkwood.design.frames.infinity import InfinityError, infinity_error
    from shrinkwood.estimator.base import Model
    from shrinkwood.results.table import ResultTable
    from shrinkwood.storage.archive import MAX_UNPACKED_BYTES, load
    from shrinkwood.tables import describe_notes
    from shrinkwood.tables.write.csv_writer import write_csv
    from shrinkwood.tables.write.files import format_of, write_parts

    check_choice("--interval", interval, (None, "prediction", "confidence", "none"))
    check_number("--level", level, 0, 1, strict=True, optional=True)
    check_integer("--reasons", reasons, optional=True)
    if not explain and (background is not None or reasons is not None):
        raise ShrinkwoodError("--background and --reasons apply only with --explain. Add it.")
    if background == data == "-":
        raise ShrinkwoodError("Standard input can be read only once. Give --background a file.")
    model, data, output = map(expanded, (model, data, None if output == Path("-") else output))
    background = expanded(background)
    check_outputs({"--output": output}, [data, model, *filter(None, [background])])
    kind = "csv" if output is None else format_of(output)
    with progress(_("Predicting"), 1) as advance:
        fitted = load(model, max_bytes=MAX_UNPACKED_BYTES if max_bytes is None else max_bytes)
        if not isinstance(fitted, Model):
            raise ShrinkwoodError(
                "{model} holds a {name}, which predicts nothing.",
                model=model,
                name=type(fitted).__name__,
            )
        chunks = _chunks(data, fitted, reading, types_all=kind not in ("csv", "tsv"))
        first = next(chunks)
        # A text file comes back as it was written, so that it opens in the same spreadsheet.
        as_written = kind in ("csv", "tsv") and first.reading.get("format") == "text"
        separator, decimal = _dialect(first.reading, output) if as_written else (",", ".")
        batch, explainer = Batch(fitted, interval, level, times), None
        if explain:
            explainer = compute(
                partial(_explainer, fitted, data, first, background, reading, reasons)
            )

        def predicted() -> Iterator[ResultTable]:
            n_before = 0
            for chunk in chain([first], chunks):
                table = model_columns(fitted, chunk.table)
                try:
                    results = compute(partial(batch.results, table))
                except InfinityError as error:
                    raise infinity_error(error.column, n_before + error.row) from None
                n_before += len(table)
                rows = with_results(chunk.cells if as_written else chunk.table, results)
                if explainer is not None:
                    rows = with_results(rows, compute(partial(explainer.reasons, table)))
                yield ResultTable.from_frame(rows, with_index=False)
                advance(chunk.share)
            batch.refuse_recoded()

        if output is not None:
            write_parts(predicted(), output, separator=separator, decimal=decimal)
        else:
            write_csv(predicted(), _StandardOutput(), separator, decimal)
    for sentence in [*describe_notes(first.reading), *batch.notes()]:
        tell(sentence)
    if explainer is not None:
        tell(explainer.note())


def _explainer(
    model: "Model",
    data: str,
    first: "Chunk",
    background: str | None,
    reading: "Options",
    count: int | None,
) -> "Explainer":
    """A model file holds no rows, so the background is a file: by default the input, read again."""
    from shrinkwood.cli.predictions import model_columns
    from shrinkwood.cli.reasons import Explainer
    from shrinkwood.ensembles.sklearn_adapter import check_predicts
    from shrinkwood.tables.options import Options

    check_predicts(model, "--explain")
    if background is None:  # a pipe cannot be read again, so its first rows stand for it
        chunks = _chunks(data, model, reading) if Path(data).is_file() else iter([first])
    else:  # a sheet or a separator is the input's own
        shared = reading if background == data else Options(missing_values=reading.missing_values)
        chunks = _chunks(background, model, shared)
    tables = (model_columns(model, chunk.table) for chunk in chunks)
    return Explainer(cast("Supervised", model), tables, background, count or _REASONS)


class _StandardOutput:
    """UTF-8 for a pipe; for a terminal, text that cannot drive it."""

    def write(self, lines: memoryview) -> None:
        if is_terminal():
            echo(printable(bytes(lines).decode()), end_line=False)
        elif sys.stdout.seekable():  # a file, for which the line of progress need not blink
            typer.echo(bytes(lines), nl=False)
        else:
            echo(bytes(lines), end_line=False)


def _chunks(
    data: str, model: "Model", reading: "Options", types_all: bool = False
) -> Iterator["Chunk"]:
    from shrinkwood.cli.predictions import column_types
    from shrinkwood.tables.read.files import Chunk, read_chunks
    from shrinkwood.tables.read.reading import Reading

    schema = model.design_.schema
    wanted = column_types(schema)
    for column, kind in reading.types.items():
        is_number, is_date = column in schema.numbers, column in schema.dates
        if (is_number and kind in ("text", "date")) or (is_date and kind != "date"):
            raise ShrinkwoodError(
                "--type {column}={kind} does not apply: the model reads {wanted} there.",
                column=column,
                kind=kind,
                wanted=_("a date") if is_date else _("a number"),
            )
    if bundled(data) is not None:
        table = load_table(data, reading_for(model, reading))
        return iter([Chunk(table, table, Reading(notes=[]))])
    # A lag looks at other rows, which may lie anywhere in the file.
    chunk_options: dict[str, Any] = {"cells": None} if schema.lags else {}
    if not (types_all or schema.lags):
        chunk_options["also"] = model.protocol.named_roles().columns()
    return read_chunks(data, wanted, reading_for(model, reading), **chunk_options)


def _dialect(reading: dict[str, Any], output: Path | None) -> tuple[str, str]:
    separator = reading["separator"]
    decimal = reading.get("decimal", "," if separator == ";" else ".")
    if not separator.strip(" ") or (separator != ";" and output is not None):
        separator = ";" if decimal == "," and separator != "," else ","
    return separator, decimal
