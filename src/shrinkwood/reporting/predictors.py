"""The second answer of a report: what the predictions come from, with direction and size."""

from collections.abc import Iterator

from pandas.api.types import is_bool_dtype

from shrinkwood.design.frames.table import Table
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.language import _, deferred, quote, quote_all
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.analysis.error_quantiles import Units
from shrinkwood.reporting.analysis.interactions import strong_interaction
from shrinkwood.reporting.analysis.leading_predictors import DependenceSummary
from shrinkwood.reporting.naming import all_as_typed, roughly, share, signed, titled_column
from shrinkwood.reporting.verdict import response_title

_RISES = deferred("As {name} goes from {x0} to {x1}, {outcome} rises from {y0} to {y1}{change}.")
_FALLS = deferred("As {name} goes from {x0} to {x1}, {outcome} falls from {y0} to {y1}{change}.")
_PEAKS = deferred(
    "As {name} goes from {x0} to {x1}, {outcome} rises from {y0} to {y1}; it then falls to {y2} at"
    " {x2}."
)
_DIPS = deferred(
    "As {name} goes from {x0} to {x1}, {outcome} falls from {y0} to {y1}; it then rises to {y2} at"
    " {x2}."
)
_LEVELS = deferred("Where {name} is {x1}, {outcome} is {y1}, against {y0} for {x0}{change}.")
_NO_DIRECTION = deferred(
    "{name} helps to predict, but moves the average prediction in no clear direction over its"
    " usual values."
)


def summary(
    result: Comparison, predictors: list[DependenceSummary]
) -> tuple[list[str], list[str], str]:
    """The leading predictors' names, a sentence on each, and how to read those."""
    if not result.state.beats_baseline:
        return [], [_("No predictor helps these models more than chance would.")], ""
    table, together = result.state.table, list(_interaction(result))
    if not predictors:
        none = _("The predictors help together, but no single one stands out from noise.")
        return [], [none, *together], ""
    note = _(
        "Those that stand out from noise, the most important first. Each moves within its usual"
        " range while the others stay as they are (partial dependence). These are associations in"
        " the model, not causes."
    )
    names = [short_name(table, predictor) for predictor in predictors]
    return names, [_sentence(result, predictor) for predictor in predictors] + together, note


def _interaction(result: Comparison) -> Iterator[str]:
    if pair := strong_interaction(result.state):
        first, second = (quote(titled_column(result.state.table, name)) for name in pair)
        yield _(
            "The effect of {first} depends strongly on {second}, so an average over the rows tells"
            " only part of it. The additive model's figure draws this interaction.",
            first=first,
            second=second,
        )


def short_name(table: Table, predictor: DependenceSummary) -> str:
    names = [titled_column(table, column) for column in (predictor.variable, *predictor.companions)]
    if len(names) <= 2:
        return " + ".join(names)
    return _("{name} + {count} others", name=names[0], count=len(names) - 1)


def subject(table: Table, predictor: DependenceSummary) -> str:
    name = quote(titled_column(table, predictor.variable))
    if not predictor.companions:
        return name
    others = quote_all((titled_column(table, column) for column in predictor.companions), most=2)
    return _("{name} (and with it {others})", name=name, others=others)


def _sentence(result: Comparison, predictor: DependenceSummary) -> str:
    name = subject(result.state.table, predictor)
    if predictor.curve is None:
        return _("The words of {name} count; the weightiest are shown below.", name=name)
    return _movement(result, predictor, name) if predictor.points else _(_NO_DIRECTION, name=name)


def _movement(result: Comparison, predictor: DependenceSummary, name: str) -> str:
    points, response = predictor.points, response_title(result)
    first, second = points[0].prediction, points[1].prediction
    words = {"name": name, "change": ""}
    if result.state.sample.task == "survival":
        words["outcome"] = survival.risk_name(result.state)
    elif predictor.of is None:
        words["outcome"] = _("the prediction")
    else:
        outcome = _("the probability that {response} is {level}")
        words["outcome"] = outcome.format(response=response, level=quote(predictor.of))
    units = Units.of(result.state.sample)
    if units.is_relative:
        words["change"] = f" ({signed(share(second / first - 1))})"
    is_yes_or_no = is_bool_dtype(result.state.table.series(predictor.variable))
    values = [point.value for point in points]
    if predictor.is_factor:
        typed = [*map(quote, values)]
    else:
        typed = all_as_typed([*map(bool, values)] if is_yes_or_no else values)
    for k, (_value, prediction) in enumerate(points):
        words[f"x{k}"] = typed[k]
        words[f"y{k}"] = (
            roughly(prediction, units.span) if predictor.of is None else share(prediction)
        )
    if words["y0"] == words["y1"]:
        template = _NO_DIRECTION
    elif predictor.is_factor or (predictor.curve is not None and len(predictor.curve.means) == 2):
        template = _LEVELS
    elif len(points) == 3:
        template = _PEAKS if second > first else _DIPS
    else:
        template = _RISES if second > first else _FALLS
    return _(template).format(**words)
