"""What the commands that print a table for a paper have in common."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from shrinkwood.cli.inputs import load_table, tell_reading_notes
from shrinkwood.cli.options import option, repeated
from shrinkwood.cli.paths import check_outputs, expanded
from shrinkwood.cli.terminal import echo, printable, tell
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.language import _

if TYPE_CHECKING:
    import pandas as pd

    from shrinkwood.results.summary import PaperTable
    from shrinkwood.tables.options import Options

LAYOUT = "Layout"
TableFile = Annotated[
    Path | None, option("--output -o", "FILE", "A .tex, .docx, .html, .md, .xlsx or .csv file.")
]
Labels = Annotated[
    list[str] | None, option("--label", "TERM=TEXT", "Renames a term. Repeatable.", LAYOUT)
]
Digits = Annotated[int | None, option("--digits", "N", "The number of decimals.", LAYOUT)]


def read_for_table(
    data: str, reading: "Options", output: Path | None, digits: int | None
) -> "pd.DataFrame":
    """The options are checked first, since a large file takes a while."""
    from shrinkwood.tables.write.files import format_of

    data, output = expanded(data), expanded(output)
    check_integer("--digits", digits, 0, optional=True)
    check_outputs({"--output": output}, [data])
    if output is not None:
        format_of(output)
    frame = load_table(data, reading)
    tell_reading_notes(frame)
    return frame


def show_table(table: "PaperTable", output: Path | None) -> None:
    from shrinkwood.tables.write.files import write_table

    try:
        if (path := expanded(output)) is not None:
            write_table(table, path)
            tell(_("Saved {path}", path=path))
    finally:
        echo(printable(str(table)))


def labels_given(pairs: list[str] | None) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs or ():
        # An equals sign inside brackets belongs to the term, as in C(year, ref=2010).
        signs = (i for i, sign in enumerate(pair) if sign == "=")
        at = next((i for i in signs if pair.count("(", 0, i) == pair.count(")", 0, i)), None)
        if not at:
            raise ShrinkwoodError(
                "--label {pair} needs a term and a text, as in educ=Schooling.", pair=pair
            )
        if labels.setdefault(pair[:at], pair[at + 1 :]) != pair[at + 1 :]:
            raise repeated(f"--label {pair[:at]}")
    return labels
