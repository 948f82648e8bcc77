"""`shrinkwood predict`: add a saved model's predictions to the rows of a table."""

import sys
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shrinkwood.cli.inputs import (
    Data,
    bundled,
    check_output,
    load_table,
    reading_for,
    with_reading_options,
)
from shrinkwood.cli.terminal import announcing_compilation, printable, tell
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.tables.options import Options
    from shrinkwood.tables.read import Chunk

EXAMPLES = """Examples:

shrinkwood predict wage.swm new.csv -o predictions.csv

shrinkwood predict wage.swm enquete.xlsx --sheet 2025 --level 0.9 -o predictions.xlsx
"""


@with_reading_options
def predict(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="A file from shrinkwood fit --save or sw.save.")
    ],
    data: Data,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .csv, .tsv, .xlsx, .md or .tex file. By default, CSV on standard output.",
        ),
    ] = None,
    interval: Annotated[
        str,
        typer.Option(
            metavar="KIND",
            help="prediction (of a new row), confidence (of its mean, for OLS and GLM) or none.",
        ),
    ] = "prediction",
    level: Annotated[float, typer.Option(help="The coverage of intervals.")] = 0.95,
    max_bytes: Annotated[
        int | None, typer.Option(metavar="N", help="Open a model that unpacks to over 4 GiB.")
    ] = None,
    *,
    reading: "Options",
) -> None:
    """Predict each row of a table with a saved model.

    After the input's columns come the prediction, its probabilities or interval,
    and outside_domain: True where the model has seen no similar rows.
    """
    from shrinkwood.cli.predictions import results_for, with_results
    from shrinkwood.storage.archive import MAX_UNPACKED_BYTES, load
    from shrinkwood.tables import describe_notes
    from shrinkwood.tables.write import format_of, write_chunks, write_csv

    check_choice("--interval", interval, ("prediction", "confidence", "none"))
    check_number("--level", level, 0, 1, strict=True)
    output = None if output == Path("-") else output
    check_output(output, data, model)
    kind = "csv" if output is None else format_of(output)
    fitted = load(model, max_bytes=MAX_UNPACKED_BYTES if max_bytes is None else max_bytes)
    if not hasattr(fitted, "design_"):
        raise ShrinkwoodError(f"{model} holds a {type(fitted).__name__}, which predicts nothing.")
    chunks = _chunks(data, fitted, reading)
    first = next(chunks)
    # A text file comes back as it was written, so that it opens in the same spreadsheet.
    as_written = kind in ("csv", "tsv") and first.reading.get("format") == "text"
    separator, decimal = _dialect(first.reading, output) if as_written else (",", ".")
    counts: Counter[str] = Counter()

    def predicted() -> Iterator["pd.DataFrame"]:
        for chunk in chain([first], chunks):
            results = results_for(fitted, chunk.table, interval, level)
            counts.update(
                rows=len(results),
                outside=int(results["outside_domain"].sum()),
                missing=int(results.iloc[:, 0].isna().sum()),
            )
            yield with_results(chunk.cells if as_written else chunk.table, results)

    with announcing_compilation():
        if output is not None:
            write_chunks(predicted(), output, separator=separator, decimal=decimal)
        else:
            write_csv(predicted(), _StandardOutput(), separator, decimal)
    for sentence in [*describe_notes(first.reading), _tally(counts)]:
        tell(sentence)


class _StandardOutput:
    """UTF-8 for a pipe; for a terminal, text that cannot drive it."""

    def write(self, content: bytes) -> None:
        typer.echo(printable(content.decode()) if sys.stdout.isatty() else content, nl=False)


def _chunks(data: str, model: Any, reading: "Options") -> Iterator["Chunk"]:
    from shrinkwood.cli.predictions import column_types
    from shrinkwood.tables.read import Chunk, read_chunks
    from shrinkwood.tables.reading import Reading

    if bundled(data) is not None:
        table = load_table(data, reading)
        return iter([Chunk(table, table, Reading(notes=[]))])
    return read_chunks(data, column_types(model.design_.schema), reading_for(model, reading))


def _dialect(reading: dict[str, Any], output: Path | None) -> tuple[str, str]:
    separator = reading["separator"]
    decimal = reading.get("decimal", "," if separator == ";" else ".")
    if not separator or (separator != ";" and output is not None):
        separator = ";" if decimal == "," and separator != "," else ","
    return separator, decimal


def _tally(counts: Counter[str]) -> str:
    tally = f"Rows: {counts['rows']:,}. Outside the training domain: {counts['outside']:,}."
    if counts["missing"]:
        tally += f" Incomplete, so without a prediction: {counts['missing']:,}."
    return tally
