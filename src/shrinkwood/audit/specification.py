"""A model whose form does not suit the data."""

from collections.abc import Iterator

import numpy as np

from shrinkwood.audit.inputs import Finding, Results
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.estimator.registry import model_label
from shrinkwood.language import _, number, quote, quote_all

# Prices in whole dollars are skewed too, but they start far from zero.
_COUNTS_START_BY = 10


def misspecified(results: Results) -> Iterator[Finding]:
    """A flexible model beats the best linear one by two standard errors and 3% of its loss."""
    if results.shortfall is None:
        return
    linear, flexible, curved = results.shortfall
    shows_r2 = results.sample.task == "regression"
    measure = "r2" if shows_r2 else results.measure
    wording = (
        _("{model} clearly beats the linear model on held-out rows (R² {best} against {linear}).")
        if shows_r2
        else _(
            "{model} clearly beats the linear model on held-out rows (loss {best} against"
            " {linear})."
        )
    )
    flexible_score, linear_score = (
        number(results.scores.loc[n, measure], 3 - shows_r2) for n in (flexible, linear)
    )
    sentences = [
        wording.format(
            model=quote(model_label(flexible)), best=flexible_score, linear=linear_score
        ),
        _("Do not quote the classical table's coefficients as if each effect were constant."),
    ]
    if curved:
        name = quoted(curved[0])
        remedy = _(
            "Curved effects: {names}. To try a spline, end the formula with {terms}",
            names=quote_all(curved, 5),
            terms=f"- {name} + bs({name}, df=4)",
        )
    elif results.sample.task == "survival":
        remedy = _("Some effects may be curved, or the predictors may interact.")
    else:
        remedy = _("No single curve stands out, so the predictors may interact.")
    yield Finding(curved, " ".join([*sentences, remedy]))


def count_response(results: Results) -> Iterator[Finding]:
    """No task is given, and the response is whole, right-skewed, and starts between 0 and 10."""
    sample, response = results.sample, results.sample.design.formula.response
    is_plain = response is not None and response.operation == "column"
    if sample.task != "regression" or results.is_task_given or not is_plain:
        return
    y = sample.y
    if not 0 <= y.min() <= _COUNTS_START_BY or (y % 1).any():
        return
    skewness = np.mean(((y - y.mean()) / y.std()) ** 3)
    if skewness > max(0.5, 2 * np.sqrt(6 / len(y))):
        message = _(
            "{response} holds whole numbers that are never negative and lean to the right, as"
            " counts do. Least squares may predict negative values and misjudge the spread. If it"
            ' is a count, add --task count (in Python, task="count").',
            response=quote(sample.design.response_name),
        )
        yield Finding(results.response_columns, message)
