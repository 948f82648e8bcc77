"""`shrinkwood table`: fit several formulas and set them side by side."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from shrinkwood.cli.fit import set_up, warn_of_unfit_columns
from shrinkwood.cli.inputs import Data, with_reading_options
from shrinkwood.cli.options import Language, option, repeated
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
from shrinkwood.errors import ShrinkwoodError, check_choice, check_integer
from shrinkwood.estimator.registry import entry_named
from shrinkwood.language import _

if TYPE_CHECKING:
    from shrinkwood.tables.options import Options

EXAMPLES = """Examples:

shrinkwood table wage "log(wage) ~ age" "log(wage) ~ age + education | year" --stars

shrinkwood table recidivism "arrest ~ fin" "arrest ~ fin + age" --exponentiate --statistic ci
"""
_FIT = "Fitting"
_Text = str | None


@with_reading_options
@with_survey_options
def table(
    data: Data,
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...", help="One per column.")],
    output: TableFile = None,
    model: Annotated[
        _Text, option("--model -m", "NAME", "By default, the response's plain model.", _FIT)
    ] = None,
    se: Annotated[
        _Text, option("--se", "KIND", "Standard errors: classical, hc1, hc3 or hac.", _FIT)
    ] = None,
    cluster: Annotated[
        _Text,
        option(
            "--cluster",
            "COLUMN",
            "Cluster the errors on a column, on pairs (state:year), or in two ways: firm,year.",
            _FIT,
        ),
    ] = None,
    weights: Annotated[_Text, option("--weights", "COLUMN", "The rows' weights.", _FIT)] = None,
    panel: Annotated[
        _Text, option("--panel", "UNIT,TIME", "The columns that lag and diff follow.", _FIT)
    ] = None,
    time: Annotated[
        _Text, option("--time", "COLUMN", "Orders one series, for its errors and its lags.", _FIT)
    ] = None,
    lags: Annotated[
        _Text, option("--lags", "N", "The lags of Newey and West's errors.", _FIT)
    ] = None,
    imputations: Annotated[
        int | None,
        option("--imputations", "M", "Fill the gaps so many times, and pool the fits.", _FIT),
    ] = None,
    seed: Annotated[int | None, option("--seed", "N", "That of the imputations.", _FIT)] = None,
    positive: Annotated[
        _Text,
        option("--positive", "LEVEL", "Of two classes, the one that coefficients speak of.", _FIT),
    ] = None,
    keep: Annotated[_Text, option("--keep", "A,B", "The terms to show, in order.", LAYOUT)] = None,
    labels: Labels = None,
    names: Annotated[
        list[str] | None, option("--name", "TEXT", "Heads a column. One per formula.", LAYOUT)
    ] = None,
    stars: Annotated[
        bool, option("--stars", "", "Mark p-values below 0.1, 0.05 and 0.01.", LAYOUT)
    ] = False,
    statistic: Annotated[
        str, option("--statistic", "se|ci", "Standard errors, or intervals and p-values.", LAYOUT)
    ] = "se",
    level: Annotated[
        float | None, option("--level", "P", "That of the intervals; by default 0.95.", LAYOUT)
    ] = None,
    rows: Annotated[
        list[str] | None,
        option("--row", "TITLE=A,B", "A row of your own; with no value, drops one.", LAYOUT),
    ] = None,
    digits: Digits = None,
    exponentiate: Annotated[
        bool, option("--exponentiate", "", "Show odds, rate or hazard ratios.", LAYOUT)
    ] = False,
    lang: Language = None,
    *,
    sampling: SurveyOptions,
    reading: "Options",
) -> None:
    """Print regressions side by side, as a paper shows them.

    The variable labels of a Stata or SPSS file name the rows.
    """
    from shrinkwood.design.frames.table import Table
    from shrinkwood.design.left_side import with_positive
    from shrinkwood.imputation.multiple import impute
    from shrinkwood.imputation.plan import settings_for
    from shrinkwood.inference.side_by_side import regression_table
    from shrinkwood.runtime.progress import progress

    if model is not None:
        entry_named(model)
    if names and not len(names) == len(set(names)) == len(formulas):
        raise ShrinkwoodError("Give --name once for each formula, each time with another name.")
    check_choice("--statistic", statistic, ("se", "ci"))
    check_integer("--imputations", imputations, 2, optional=True)
    if seed is not None and imputations is None:
        raise ShrinkwoodError("--seed serves only with --imputations.")
    renamed, added = labels_given(labels), _rows_given(rows or [])
    settings = {
        "se": se,
        "cluster": cluster,
        "weights": weights,
        "panel": panel,
        "time": time,
        "lags": lags,
    }
    given: dict[str, str | bool] = {key: text for key, text in settings.items() if text is not None}
    frame = read_for_table(data, reading, output, digits)

    def model_of(formula: str) -> Any:
        oriented = formula if positive is None else with_positive(formula, frame, positive)
        unfitted = set_up(model, oriented, frame, None, given, positive, sampling)
        if not unfitted.protocol.capabilities.has_inference:
            raise ShrinkwoodError(
                "{model} gives no standard errors. Leave --model out, or choose one such as ols,"
                " logit or poisson.",
                model=model,
            )
        warn_of_unfit_columns(formula, frame, given | sampling.given)
        return unfitted

    def side_by_side() -> Any:
        unfitted, imputed, models = [*map(model_of, formulas)], None, []
        if imputations is not None:
            shared = settings_for(unfitted, Table(frame))
            imputed = impute(frame, imputations, **shared, random_state=seed or 0)
        for column in unfitted:
            models.append(column.fit(frame) if imputed is None else imputed.fit(column))
            advance(1)
        return regression_table(
            dict(zip(names, models, strict=True)) if names else models,
            keep=None if keep is None else several_columns(keep),
            labels={**frame.attrs.get("labels", {}), **renamed},
            statistic=statistic,
            stars=stars,
            rows=added,
            level=level,
            digits=digits,
            exponentiate=exponentiate,
        )

    with progress(_("Fitting"), len(formulas)) as advance:
        result = compute(side_by_side, None)
    show_table(result, output)


def _rows_given(texts: list[str]) -> dict[str, list[str] | None]:
    rows: dict[str, list[str] | None] = {}
    for text in texts:
        title, sign, values = text.rpartition("=")
        if not (title and sign):
            raise ShrinkwoodError(
                "--row {text} needs a title and values, as in Controls=No,Yes.", text=text
            )
        if title in rows:
            raise repeated(f"--row {title}")
        rows[title] = [value.strip() for value in values.split(",")] if values else None
    return rows
