"""`shrinkwood table`: fit several formulas and set them side by side."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from shrinkwood.cli.fit import set_up, warn_of_unfit_columns
from shrinkwood.cli.inputs import Data, load_table, with_reading_options
from shrinkwood.cli.options import Language, option, repeated
from shrinkwood.cli.paths import check_outputs, expanded
from shrinkwood.cli.settings import several_columns
from shrinkwood.cli.terminal import echo, printable, tell
from shrinkwood.cli.work import compute
from shrinkwood.errors import ShrinkwoodError, check_integer
from shrinkwood.estimator.registry import entry_named
from shrinkwood.language import _

if TYPE_CHECKING:
    from shrinkwood.tables.options import Options

EXAMPLES = """Examples:

shrinkwood table wage "log(wage) ~ age" "log(wage) ~ age + education | year" --stars

shrinkwood table recidivism "arrest ~ fin" "arrest ~ fin + age" --exponentiate -o odds.docx
"""
_FIT, _LAYOUT = "Fitting", "Layout"
_Text = str | None


@with_reading_options
def table(
    data: Data,
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="One per column.")],
    output: Annotated[
        Path | None, option("--output -o", "FILE", "A .tex, .docx, .html, .md, .xlsx or .csv file.")
    ] = None,
    model: Annotated[
        _Text, option("--model -m", "NAME", "By default, the response's plain model.", _FIT)
    ] = None,
    se: Annotated[
        _Text, option("--se", "KIND", "Standard errors: classical, hc1 or hc3.", _FIT)
    ] = None,
    cluster: Annotated[
        _Text,
        option(
            "--cluster", "COLUMN", "Cluster the errors on a column, or on two: firm,year.", _FIT
        ),
    ] = None,
    weights: Annotated[_Text, option("--weights", "COLUMN", "The rows' weights.", _FIT)] = None,
    panel: Annotated[
        _Text, option("--panel", "UNIT,TIME", "The columns that lag and diff follow.", _FIT)
    ] = None,
    positive: Annotated[
        _Text,
        option("--positive", "LEVEL", "Of two classes, the one that coefficients speak of.", _FIT),
    ] = None,
    keep: Annotated[_Text, option("--keep", "A,B", "The terms to show, in order.", _LAYOUT)] = None,
    labels: Annotated[
        list[str] | None, option("--label", "TERM=TEXT", "Renames a term. Repeatable.", _LAYOUT)
    ] = None,
    names: Annotated[
        list[str] | None, option("--name", "TEXT", "Heads a column. One per formula.", _LAYOUT)
    ] = None,
    stars: Annotated[
        bool, option("--stars", "", "Mark p-values below 0.1, 0.05 and 0.01.", _LAYOUT)
    ] = False,
    digits: Annotated[
        int | None, option("--digits", "N", "The number of decimals.", _LAYOUT)
    ] = None,
    exponentiate: Annotated[
        bool, option("--exponentiate", "", "Show odds, rate or hazard ratios.", _LAYOUT)
    ] = False,
    lang: Language = None,
    *,
    reading: "Options",
) -> None:
    """Print regressions side by side, as a paper shows them.

    The variable labels of a Stata or SPSS file name the rows.
    """
    from shrinkwood.design.left_side import with_positive
    from shrinkwood.inference.side_by_side import regression_table
    from shrinkwood.runtime.progress import progress
    from shrinkwood.tables import describe_notes
    from shrinkwood.tables.write.files import format_of, write_table

    data, output = expanded(data), expanded(output)
    check_integer("--digits", digits, 0, optional=True)
    check_outputs({"--output": output}, [data])
    if output is not None:
        format_of(output)
    if model is not None:
        entry_named(model)
    if names and not len(names) == len(set(names)) == len(formulas):
        raise ShrinkwoodError("Give --name once for each formula, each time with another name.")
    renamed = _labels(labels or [])
    settings = {"se": se, "cluster": cluster, "weights": weights, "panel": panel}
    given: dict[str, str | bool] = {key: text for key, text in settings.items() if text is not None}
    frame = load_table(data, reading)
    for sentence in describe_notes(frame.attrs.get("reading", {"notes": []})):
        tell(sentence)

    def fitted(formula: str) -> Any:
        oriented = formula if positive is None else with_positive(formula, frame, positive)
        unfitted = set_up(model, oriented, frame, None, given, positive)
        if not unfitted.protocol.capabilities.has_inference:
            raise ShrinkwoodError(
                "{model} gives no standard errors. Leave --model out, or choose one such as ols,"
                " logit or poisson.",
                model=model,
            )
        warn_of_unfit_columns(formula, frame, given)
        unfitted.fit(frame)
        advance(1)
        return unfitted

    def side_by_side() -> Any:
        models = list(map(fitted, formulas))
        return regression_table(
            dict(zip(names, models, strict=True)) if names else models,
            keep=None if keep is None else several_columns(keep),
            labels={**frame.attrs.get("labels", {}), **renamed},
            stars=stars,
            digits=digits,
            exponentiate=exponentiate,
        )

    with progress(_("Fitting"), len(formulas)) as advance:
        result = compute(side_by_side, None)
    try:
        if output is not None:
            write_table(result, output)
            tell(_("Saved {path}", path=output))
    finally:
        echo(printable(str(result)))


def _labels(pairs: list[str]) -> dict[str, str]:
    labels: dict[str, str] = {}
    for pair in pairs:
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
