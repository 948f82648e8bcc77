"""A few rows, each with the reasons for its prediction."""

from shrinkwood.design.frames.table import Table, label
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.language import _, fixed, number, quote
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.analysis.error_quantiles import Units
from shrinkwood.reporting.analysis.examples import Example, examples
from shrinkwood.reporting.naming import as_typed, roughly, share, signed, titled_column
from shrinkwood.reporting.page import Block, Item, Section

_LONGEST_VALUE = 60


def examples_section(result: Comparison) -> Section:
    state, title = result.state, _("A few rows explained")
    if result.recommended == "baseline" or not state.beats_baseline or state.skips_examples:
        return Section("rows", title, [])
    try:
        explained = examples(state, result.recommended)
    except ShrinkwoodError as error:
        return Section("rows", title, [str(error)])
    units = Units.of(state.cv_results.candidates[result.recommended].sample)
    blocks: list[Block] = [
        _(
            "The model had not seen these rows. Each reason is how far a value moves the prediction"
            " from that of an average row (its Shapley value)."
        )
    ]
    if units.is_transformed and not units.is_relative:
        fitted = quote(state.sample.design.response_name)
        blocks.append(_("Reasons are on the scale of {response}.", response=fitted))
    for example in explained:
        reasons = [_reason(state.table, units, example, name) for name in example.reasons]
        if example.had_event is None:
            outcome = _outcome(example, units, state.table)
        else:
            outcome = survival.outcome(state, example)
        blocks.append(Item(outcome, " · ".join(reasons)))
    return Section("rows", title, blocks)


def _outcome(example: Example, units: Units, table: Table) -> str:
    if example.of is None:
        predicted, observed = roughly(example.predicted, units.span), as_typed(example.observed)
    else:
        level, observed = quote(label(example.of)), quote(label(example.observed))
        predicted = _("{share} for {level}", share=share(example.predicted), level=level)
    return _(
        "Row {number}: predicted {predicted}, observed {observed}",
        number=number(table.row_numbers(example.row)),
        predicted=predicted,
        observed=observed,
    )


def _reason(table: Table, units: Units, example: Example, variable: str) -> str:
    size, name = example.reasons[variable], titled_column(table, variable)
    if example.of is not None:
        change = _("{number} points", number=fixed(100 * size, 1))
    else:
        change = share(size) if units.is_relative else roughly(size)
    value = as_typed(table.series(variable).iloc[example.row])
    variable_value = name if len(value) > _LONGEST_VALUE else f"{name}\N{NO-BREAK SPACE}= {value}"
    return f"{variable_value} ({signed(change)})"
