"""What commands read: a file, standard input or a bundled data set, and the options for it."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shrinkwood.cli.options import repeated, shared_option, with_signature
from shrinkwood.cli.terminal import tell
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.runtime.progress import progress

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.estimator.base import Model
    from shrinkwood.tables.options import Options

Data = Annotated[
    str,
    typer.Argument(
        metavar="DATA",
        help="A CSV, xlsx, xls, ods, Parquet, Stata, SPSS or SAS file, - for standard input, or"
        " the name of a bundled data set.",
    ),
]


_option = partial(shared_option, panel="Reading the table")
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}
_READING = [
    _option("sheet", str, "--sheet", "NAME", "A workbook's sheet: its name, or its place from 1."),
    _option("encoding", str, "--encoding", "NAME", "Replaces the encoding that was found."),
    _option(
        "separator", str, "--separator", "CHAR", "The separator of cells, or the word tab or space."
    ),
    _option("decimal", str, "--decimal", ".|,", "The decimal mark, to settle 1,250."),
    _option("date_order", str, "--date-order", "dmy|mdy|ymd", "To settle 03/04/2024."),
    _option(
        "header_row",
        str,
        "--header-row",
        "N",
        "The row of column names, or rows to join, as in 1,2; 0 if there is none.",
    ),
    _option(
        "types",
        list[str],
        "--type",
        "COLUMN=TYPE",
        "number, text, date or boolean; hours or minutes to settle 48:10. Repeatable.",
    ),
    _option(
        "missing_values",
        list[str],
        "--missing-value",
        "TEXT",
        "A cell that means missing, such as -99. Repeatable.",
    ),
]


def with_reading_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the reading options, which it receives together as `reading`."""

    @wraps(command)
    def gathered(**arguments: Any) -> None:
        given = {p.name: arguments.pop(p.name) for p in _READING}
        # One line for the whole command, from its imports on, which its steps name in turn.
        with progress():
            command(**arguments, reading=_options(given))

    return with_signature(gathered, command, "reading", _READING)


def _options(given: dict[str, Any]) -> "Options":
    from shrinkwood.tables.options import Options

    types: dict[str, str] = {}
    for pair in given["types"] or []:
        column, equals, kind = pair.rpartition("=")
        if not equals:
            raise ShrinkwoodError(
                "--type {pair} needs a column and a type, as in zip=text.", pair=pair
            )
        if types.setdefault(column, kind) != kind:
            raise repeated(f"--type {column}")
    separator = _SEPARATORS.get(given["separator"], given["separator"])
    missing = given["missing_values"] or ()
    if given["header_row"] is not None:
        rows = [int(n) if n.strip().isdecimal() else n for n in given["header_row"].split(",")]
        given["header_row"] = rows if len(rows) > 1 else rows[0]
    given.update(types=types, separator=separator, missing_values=missing)
    return Options(**given)


def bundled(data: str) -> "pd.DataFrame | None":
    """The data set called `data`, unless a file has that name."""
    from shrinkwood import datasets

    if data == "-" or Path(data).is_file():
        return None
    if data in datasets.NAMES:
        return datasets.load(data)
    if data.isidentifier() and not Path(data).exists():
        raise ShrinkwoodError(
            "{data}: there is no such file, and the bundled data sets are {names}.",
            data=data,
            names=", ".join(datasets.NAMES),
        )
    return None


def load_table(data: str, reading: "Options") -> "pd.DataFrame":
    from shrinkwood.tables.read.files import read_with, with_options

    table = bundled(data)
    return read_with(data, reading) if table is None else with_options(table, reading)


def tell_reading_notes(table: "pd.DataFrame") -> None:
    """Say what the reading left out, merged or converted."""
    from shrinkwood.tables import describe_notes

    for sentence in describe_notes(table.attrs.get("reading", {"notes": []})):
        tell(sentence)


def save_model(model: "Model", path: Path, reading: "Options") -> None:
    """Save with the missing-value codes, so that predict never takes such a -99 for a number."""
    from shrinkwood import storage

    if reading.missing_values:
        model.missing_values_ = list(reading.missing_values)
    storage.save(model, path)


def reading_for(model: "Model", reading: "Options") -> "Options":
    """The options for new rows: those given, and the codes that `save_model` kept."""
    kept = model.protocol.fitted_state().get("missing_values_", ())
    return replace(reading, missing_values=[*reading.missing_values, *kept])
