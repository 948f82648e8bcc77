"""The command line. Nothing numerical is imported until a command runs."""

import sys
import warnings
from typing import Annotated, Any

import typer

from shrinkwood import __version__
from shrinkwood.cli import describe, fit, predict, report, table
from shrinkwood.cli.options import Language, StrictCommand
from shrinkwood.cli.process import run_to_the_end
from shrinkwood.cli.terminal import console, tell
from shrinkwood.language import _
from shrinkwood.runtime.parallel.startup import start_lightly

_EXAMPLES = """Examples:

shrinkwood report hitters "log(Salary) ~ ." -o report.html

shrinkwood fit wages.csv "wage ~ age + education" --model lasso --save wage.swm

shrinkwood predict wage.swm new.csv -o predictions.csv
"""

app = typer.Typer(
    epilog=_EXAMPLES,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command(cls=StrictCommand, epilog=report.EXAMPLES)(report.report)
app.command(cls=StrictCommand, context_settings=fit.CONTEXT, epilog=fit.EXAMPLES)(fit.fit)
app.command(cls=StrictCommand, epilog=describe.EXAMPLES)(describe.describe)
app.command(cls=StrictCommand, epilog=table.EXAMPLES)(table.table)
app.command(cls=StrictCommand, epilog=predict.EXAMPLES)(predict.predict)


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"shrinkwood {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """From a spreadsheet and a formula to a model you can defend."""


@app.command(cls=StrictCommand)
def datasets(lang: Language = None) -> None:
    """List the bundled data sets, which any command takes in place of a file."""
    from shrinkwood.datasets import catalogue

    for name, row in catalogue().iterrows():
        console().print(_("{name} ({count:,} rows)", name=name, count=row["rows"]), style="bold")
        console().print(
            _(
                "{description}\nSource: {source}\nLicence: {licence}\n",
                description=row["description"],
                source=row["source"],
                licence=row["licence"],
            )
        )


def _show_warning(message: Any, *details: Any) -> None:
    tell(_("Note: {message}", message=message))


def main() -> None:
    start_lightly()
    warnings.showwarning = _show_warning  # type: ignore[assignment]
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    # Left to itself on Windows, Typer takes the formula "~ ." for a home folder.
    run_to_the_end(lambda: app(prog_name="shrinkwood", windows_expand_args=False))
