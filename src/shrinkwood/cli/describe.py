"""`shrinkwood describe`: the summary table of a file."""

from typing import TYPE_CHECKING, Annotated

import typer

from shrinkwood.cli.inputs import Data, with_reading_options
from shrinkwood.cli.options import Language, option
from shrinkwood.cli.paper import (
    LAYOUT,
    Digits,
    Labels,
    TableFile,
    labels_given,
    read_for_table,
    show_table,
)
from shrinkwood.cli.settings import several_columns
from shrinkwood.cli.survey import SurveyOptions, with_survey_options
from shrinkwood.cli.work import compute

if TYPE_CHECKING:
    from shrinkwood.tables.options import Options

EXAMPLES = """Examples:

shrinkwood describe wage

shrinkwood describe recidivism age race prio --by fin --tests -o table1.docx
"""


@with_reading_options
@with_survey_options
def describe(
    data: Data,
    columns: Annotated[
        list[str] | None, typer.Argument(metavar="[COLUMN]...", help="By default, all.")
    ] = None,
    output: TableFile = None,
    by: Annotated[str | None, option("--by", "A,B", "The columns that make the groups.")] = None,
    weights: Annotated[str | None, option("--weights", "COLUMN", "Sampling weights.")] = None,
    tests: Annotated[bool, option("--tests", "", "Test that the groups do not differ.")] = False,
    median: Annotated[
        str | None,
        option("--median", "A,B", "The numbers that get a median; by default, the skewed.", LAYOUT),
    ] = None,
    ranges: Annotated[bool, option("--ranges", "", "Add minima and maxima.", LAYOUT)] = False,
    labels: Labels = None,
    digits: Digits = None,
    lang: Language = None,
    *,
    sampling: SurveyOptions,
    reading: "Options",
) -> None:
    """Print who was studied: each column's figures, in all and by group.

    The variable labels of a Stata or SPSS file name the rows.
    """
    from shrinkwood.inference.summary_table import summary_table

    renamed = labels_given(labels)
    frame = read_for_table(data, reading, output, digits)
    table = compute(
        lambda: summary_table(
            frame,
            columns or None,
            None if by is None else several_columns(by),
            weights=weights,
            survey=sampling.survey(weights),
            labels=renamed,
            median=None if median is None else several_columns(median),
            tests=tests,
            ranges=ranges,
            digits=digits,
        ),
        None,
    )
    show_table(table, output)
