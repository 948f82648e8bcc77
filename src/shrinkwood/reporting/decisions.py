"""The section on decisions: who is flagged, who is missed, and at what cost.

`by`, `threshold` and `costs` are the report's options.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from shrinkwood.design.groups import By, by_columns, by_title, joined
from shrinkwood.estimator.registry import model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.decisions.thresholds import CELLS, CLINICAL_RATES, EVERYONE, Costs
from shrinkwood.evaluation.metrics.scorer import FEW_ROWS
from shrinkwood.language import _, fixed, localised, number, percent, quote
from shrinkwood.plot.decisions import calibration_by, error_rates, group_name, thresholds
from shrinkwood.plot.validation import calibration
from shrinkwood.reporting.common import call
from shrinkwood.reporting.naming import positive_class, records
from shrinkwood.reporting.page import Block, Heading, Section, pictured
from shrinkwood.results.table import Cell, ResultTable


def _decided(
    result: Comparison, by: By | None, threshold: float | None, costs: Costs | None
) -> pd.DataFrame | None:
    """None if there is nothing to decide, and nothing was asked."""
    if result.state.sample.n_classes != 2 and threshold is None and costs is None:
        return None
    return result.decision(threshold, costs=costs, by=by)


def decision_record(
    result: Comparison, by: By | None, threshold: float | None, costs: Costs | None
) -> dict[str, Any] | None:
    """The JSON's `decision`: the figures of all rows, and under `groups` those of each group."""
    if (table := _decided(result, by, threshold, costs)) is None:
        return None
    everyone, *groups = records(table, "group")
    del everyone["group"]
    prices = None if costs is None else [float(cost) for cost in costs]
    columns = by_columns(by)
    asked = {
        "model": result.recommended,
        "costs": prices,
        "by": columns if len(columns) > 1 else joined(columns) or None,
    }
    return asked | everyone | {"accuracy": accuracy_of(everyone), "groups": groups}


def accuracy_of(row: Any) -> float:
    """Of a row of `Comparison.decision`."""
    return float(row["true_positives"] + row["true_negatives"])


def decision_lines(
    result: Comparison, by: By | None, threshold: float | None, costs: Costs | None
) -> list[str]:
    """The code that gives the section's figures."""
    if result.state.sample.n_classes != 2:
        return []
    return [f"print({call('result.decision', threshold=threshold, costs=costs, by=by)})"]


def decision_sentences(
    result: Comparison, threshold: float | None, costs: Costs | None
) -> Iterator[str]:
    """What the rule does."""
    table = result.decision(threshold, costs=costs)
    row = table.loc[EVERYONE]
    yield _(
        "A threshold of {threshold} flags {flagged} of the cases: it misses {missed} of the"
        " positive ones (sensitivity {sensitivity}), and wrongly flags {alarms} of the negative"
        " ones (specificity {specificity}).",
        threshold=rate(row["threshold"]),
        flagged=rate(row["flagged"]),
        missed=rate(row["false_negative_rate"]),
        sensitivity=rate(1 - row["false_negative_rate"]),
        alarms=rate(row["false_positive_rate"]),
        specificity=rate(1 - row["false_positive_rate"]),
    )
    if costs is not None:
        yield _(
            "Its errors cost {cost} per 100 cases, against {everyone} for flagging all and"
            " {nobody} for flagging none.",
            cost=number(100 * row["cost"]),
            everyone=number(100 * row["cost_flag_all"]),
            nobody=number(100 * row["cost_flag_none"]),
        )


def decision_section(
    result: Comparison, by: By | None, threshold: float | None, costs: Costs | None
) -> Section:
    if (table := _decided(result, by, threshold, costs)) is None:
        return Section("decisions", _("Decisions"), [])
    table = table.rename_axis(_("Group") if by is None else by_title(by))
    blocks: list[Block] = [
        " ".join(_rule(result, table, threshold, costs)),
        " ".join(decision_sentences(result, threshold, costs)),
        Heading(_("Out of 100 cases")),
        _confusion(table),
        Heading(_("Error rates")),
        _rates(table),
        _clinical_rates(table),
    ]
    if by is not None:
        caption = _(
            "Error rates by {column}, with 95% intervals and the number of rows. Hollow points"
            " rest on few rows.",
            column=quote(by_title(by)),
        )
        blocks += pictured(caption, error_rates, result, by, threshold, costs=costs)
    if costs is not None:
        blocks += [Heading(_("Cost of errors per 100 cases")), _costs(table)]
    caption = _(
        "A higher threshold raises fewer false alarms and misses more positive cases. The vertical"
        " line is the threshold used here."
    )
    blocks.append(Heading(_("Other thresholds")))
    blocks += pictured(caption, thresholds, result, threshold, costs=costs, by=by)
    blocks += [Heading(_("Calibration")), *_calibration(result, table, by)]
    return Section("decisions", _("Decisions"), blocks)


def _rule(
    result: Comparison, table: pd.DataFrame, threshold: float | None, costs: Costs | None
) -> Iterator[str]:
    yield _(
        "A case is positive if {response} is {level}. It is flagged if {model} gives that a"
        " probability of {threshold} or more. All figures are from held-out rows.",
        response=quote(result.state.sample.design.response_name),
        level=positive_class(result),
        model=quote(model_label(result.recommended)),
        threshold=rate(table.loc[EVERYONE, "threshold"]),
    )
    if costs is not None:
        yield _(
            "That threshold has the lowest expected cost if a false positive costs {alarm}, a false"
            " negative costs {miss}, and the probabilities are calibrated.",
            alarm=localised(f"{costs[0]:,.10g}"),
            miss=localised(f"{costs[1]:,.10g}"),
        )
    elif threshold is None:
        yield _(
            "That threshold takes both errors to be equally grave. If they are not, give --costs or"
            " --threshold (in Python, costs or threshold)."
        )
    if result.recommended == "baseline":
        yield _("The baseline tells no case from another, so it cannot say whom to flag.")


def rate(value: float) -> str:
    """Unlike `share`, it has a decimal from 90% up, and none that is zero, as in a 5% threshold."""
    if np.isnan(value):
        return "—"
    return percent(value, int(0 < min(value, 1 - value) < 0.0995 and round(1000 * value) % 10 > 0))


def _interval(row: pd.Series, key: str) -> str:
    if np.isnan(row[key]):
        return "—"
    decimals = int(not 0.0995 <= row[key] <= 0.9005)
    low, high = (fixed(100 * row[key + end], decimals) for end in ("_low", "_high"))
    return f"{rate(row[key])} ({low}–{high})"


def _by_group(
    table: pd.DataFrame, headers: list[str], cells: list[list[Any]], *notes: str
) -> ResultTable:
    names = [group_name(name) + " †" * small for name, small in table["uncertain"].items()]
    if table["uncertain"].any():
        few = _("† Uncertain: fewer than {count} positive or negative cases.", count=FEW_ROWS)
        notes = (*notes, few)
    rows = [[name, *group_cells] for name, group_cells in zip(names, cells, strict=True)]
    rules = [1] if len(table) > 1 else []
    return ResultTable.from_rows([str(table.index.name), *headers], rows, notes=notes, rules=rules)


def _confusion(table: pd.DataFrame) -> ResultTable:
    cells = [[fixed(100 * v, 1) for v in row] for row in table[list(CELLS)].to_numpy()]
    headers = [_("Rightly flagged"), _("Wrongly flagged"), _("Missed"), _("Rightly passed")]
    return _by_group(table, headers, cells)


def _rates(table: pd.DataFrame) -> ResultTable:
    keys = ("flagged", "false_positive_rate", "false_negative_rate", "precision")
    cells = [[number(r["n"]), *(_interval(r, key) for key in keys)] for _k, r in table.iterrows()]
    headers = [_("Rows"), _("Flagged"), _("False positive rate"), _("False negative rate")]
    note = _(
        "False positive rate: the share of negative cases that are flagged (1 − specificity). False"
        " negative rate: the share of positive cases that are missed (1 − sensitivity). Precision:"
        " the share of flagged cases that are positive (positive predictive value). In parentheses,"
        " 95% intervals."
    )
    return _by_group(table, [*headers, _("Precision")], cells, note)


def _clinical_rates(table: pd.DataFrame) -> ResultTable:
    cells = [[_interval(row, key) for key in CLINICAL_RATES] for _k, row in table.iterrows()]
    note = _(
        "The same rule, as a diagnostic test. Negative predictive value: the share of unflagged"
        " cases that are negative."
    )
    return _by_group(table, [*map(_, CLINICAL_RATES.values())], cells, note)


def _costs(table: pd.DataFrame) -> ResultTable:
    per_100 = 100 * table[["cost", "cost_se", "cost_flag_all", "cost_flag_none"]].to_numpy()
    cells = [
        [Cell(number(cost), number(std_error, 2)), number(everyone), number(nobody)]
        for cost, std_error, everyone, nobody in per_100
    ]
    headers = [_("With this threshold"), _("Flagging all"), _("Flagging none")]
    return _by_group(table, headers, cells, _("After ±, one standard error."))


def _calibration(result: Comparison, table: pd.DataFrame, by: By | None) -> Iterator[Block]:
    cells = [[rate(r["predicted"]), _interval(r, "observed")] for _k, r in table.iterrows()]
    yield _by_group(table, [_("Mean predicted probability"), _("Observed share")], cells)
    caption = _(
        "Calibration of {model}. On the diagonal, a predicted probability comes true as often"
        " as it says.",
        model=quote(model_label(result.recommended)),
    )
    if by is None:
        yield from pictured(caption, calibration, result)
    else:
        yield from pictured(caption, calibration_by, result, by)
