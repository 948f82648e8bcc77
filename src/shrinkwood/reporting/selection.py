"""What can be concluded when the lasso's choice of predictors cannot be trusted."""

from shrinkwood.evaluation.compare.state import ComparisonState
from shrinkwood.families import default_family
from shrinkwood.interpretation.selection_tests import (
    needs_splits,
    smallest_sets,
    why_no_selection_tests,
)
from shrinkwood.language import _, in_a_list
from shrinkwood.reporting.naming import titled_column
from shrinkwood.reporting.page import Section
from shrinkwood.results.p_values import p_value_text
from shrinkwood.results.table import ResultTable

_N_SPLITS = 20
_MOST_CELLS = 2_000_000  # beyond which the splits would take longer than the comparison


def selection_section(state: ComparisonState) -> Section:
    sample, title = state.sample.without_smooths(), _("Which predictors matter")
    family = default_family(sample.task, sample.n_classes)
    is_quick = sample.n * len(sample.design.names) <= _MOST_CELLS
    has_effects = bool(sample.design.absorbed or sample.design.formula.random)
    # Halves drawn at random are not independent along time.
    is_plain = sample.roles.time is None and not has_effects
    if not (is_quick and is_plain) or why_no_selection_tests(sample, family):
        return Section("selection", title, [])
    n_splits = _N_SPLITS * needs_splits(sample)
    findings = smallest_sets(sample, family, 0.05, n_splits, state.seed, state.n_jobs)
    if findings.empty:
        nothing = _(
            "The lasso's choice is unstable, and no test singles out a predictor. More rows would"
            " be needed."
        )
        return Section("selection", title, [nothing])
    sentence = _(
        "The lasso's choice is unstable, but this holds: in each set below, at least one predictor"
        " matters in a linear model, given all the others. The rows cannot tell which. The chance"
        " that any line is false is at most 5%. A predictor that is not listed may still matter."
    )
    rows = [
        [in_a_list(titled_column(state.table, term) for term in terms), p_value_text(p)]
        for terms, p in zip(findings["terms"], findings["p_value"], strict=True)
    ]
    table = ResultTable.from_rows([_("At least one of"), _("p-value")], rows)
    return Section("selection", title, [sentence, table])
