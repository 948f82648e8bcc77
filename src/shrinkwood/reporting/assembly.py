"""From a formula and a table to a finished report."""

from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from os import PathLike
from typing import Any, NamedTuple

from shrinkwood.design.formula.algebra import read_formula, response_of
from shrinkwood.design.formula.syntax import named_columns, without_columns
from shrinkwood.design.frames.table import Table, as_table, label
from shrinkwood.design.groups import By, by_columns
from shrinkwood.design.left_side import with_positive
from shrinkwood.design.roles import Roles
from shrinkwood.errors import ShrinkwoodError, check_choice, listed
from shrinkwood.evaluation.compare.run import compare
from shrinkwood.evaluation.cross_validation.all_rows import Sampling
from shrinkwood.evaluation.cross_validation.subsample import table_to_analyse
from shrinkwood.evaluation.decisions.thresholds import Costs, chosen_threshold
from shrinkwood.inference.defaults import SE_CHOICES
from shrinkwood.language import _, speaking
from shrinkwood.numerics.seeds import RandomState, as_seed
from shrinkwood.reporting import decisions, predictors, scores, verdict
from shrinkwood.reporting.analysis.leading_predictors import leading_predictors
from shrinkwood.reporting.classical import classical_lines, classical_section
from shrinkwood.reporting.common import call, data_section, reproduction_section, titled
from shrinkwood.reporting.examples import examples_section
from shrinkwood.reporting.models import (
    coefficients_section,
    figures_section,
    models_by_figure,
    recommended_section,
)
from shrinkwood.reporting.naming import records
from shrinkwood.reporting.page import Page, Section
from shrinkwood.reporting.result import Answer, Report, plain_result
from shrinkwood.reporting.selection import selection_section
from shrinkwood.reporting.validation import Validation
from shrinkwood.results.language_setting import chosen_language
from shrinkwood.runtime.progress import progress
from shrinkwood.tables.write.atomic import write_text


class _DecisionOptions(NamedTuple):
    by: By | None
    threshold: float | None
    costs: Costs | None


def report(
    formula: str,
    data: Any,
    path: str | PathLike[str] | None = None,
    *,
    lang: str | None = None,
    by: By | None = None,
    new: Any = None,
    test: Any = None,
    positive: Any = None,
    threshold: float | None = None,
    costs: Costs | None = None,
    se: str | None = None,
    cluster: str | None = None,
    treatment: str | None = None,
    sample_size: int | None = None,
    random_state: RandomState = 0,
    n_jobs: int | None = -1,
    loading: str | None = None,
    on_answer: Callable[[Report], None] | None = None,
    **options: Any,
) -> Report:
    """Say how well a response can be predicted, from what, and what not to trust.

    It makes one offline page, which a notebook shows and `path`, if given, receives. A one-sided
    formula, such as "~ .", gives principal components and clusters.

    Args:
        data: a table, a Dask table, or the path of a folder of Parquet or CSV files.
        lang: "en" or "fr"; by default, the language that `set_language` chose.
        by: a column, or a list of them; the page then shows the errors within each group.
        new: rows that you mean to predict; a finding says if they are unlike the data.
        test: another table with the response, on which the recommended model is validated.
        positive: of a response's two classes, the one that odds, curves and sentences speak of.
        threshold: of two classes, the probability from which a row is flagged; 0.5 by default.
        costs: those of a false positive and of a false negative, which set the threshold.
        se: "classical", "hc1", "hc3" or "hac", for the classical table. By default it is robust
            with weights, unequal variances or overdispersion, and clustered by any `groups`.
        cluster: a column by which to cluster that table's errors. It also serves as `groups`,
            unless `groups` or `time` is given or the formula names it.
        treatment: a column. The page is then about its effect, with the predictors as controls. It
            takes `by`, `cluster` and `positive`, and as options `target`, `weights`, `learner`,
            `cv`, `repeats`, `cost` and `goal`. With `panel=(unit, time)`, the page is that of
            `DiD`, and takes `cluster`, `weights` and `positive`.
        sample_size: as for `compare`. With a treatment or no response, the whole page is about the
            sample, and a table in memory is sampled only if this is given.
        loading: the Python expression that gives `data`, for the lines that reproduce the report.
        on_answer: called with the report as soon as its answer is known, before its page is drawn.
        options: those of `compare`, such as `models`, `cv`, `groups`, `time` and `independent`.
            With a `survey`, the classical table follows its design.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("prostate")
    >>> done = sw.report("lpsa ~ .", data, "report.html", models=["baseline", "ols"])
    >>> done.result["recommended"]
    'ols'
    """
    lang = chosen_language(lang)
    seed = as_seed(random_state)
    options = {name: value for name, value in options.items() if value is not None}
    with speaking(lang):
        if "panel" in options and treatment is None:
            raise ShrinkwoodError(
                "panel serves the page on a treatment's effect. Give treatment too, or use groups"
                " and time to predict."
            )
        is_comparison = treatment is None and response_of(formula) is not None
        if test is not None:
            _check_test(test, formula, is_comparison=is_comparison)
        sampling_options: dict[str, Any] = {name: options.get(name) for name in ("task", "cv")}
        sampling_options["independent"] = options.get("independent", False)
        roles = _roles(formula, options, cluster if is_comparison else None)
        table = table_to_analyse(
            formula,
            data,
            roles,
            sample_size,
            seed,
            n_jobs,
            is_comparison=is_comparison,
            **sampling_options,
        )
    typed, asked = formula, options | {"treatment": treatment, "sample_size": sample_size}
    loading = _loading(data, table) if loading is None else loading
    deciding = _DecisionOptions(by, threshold, costs)
    page_options = deciding._asdict() | {"positive": positive, "se": se, "cluster": cluster}
    given = [*options, *(name for name, value in page_options.items() if value is not None)]
    with speaking(lang):
        if treatment is not None:
            # Imported here, like the clusters below: the commonest report needs neither.
            from shrinkwood.reporting.effect import effect_report

            finished, sections = effect_report(
                formula,
                table,
                treatment,
                seed,
                n_jobs,
                loading,
                options | page_options | {"new": new},
            )
        elif is_comparison:
            if sample_size is not None:
                options["sample_size"] = sample_size
            if positive is not None:
                formula = with_positive(formula, table.frame, positive)
            if "survey" in options and (se or cluster):
                raise ShrinkwoodError("A survey sets the errors. Leave se and cluster out.")
            se_settings = _se_settings(se, cluster, table)
            if cluster is not None:
                formula, options = _with_cluster(formula, table, label(cluster), options)
            finished, sections = _comparison_report(
                formula, table, deciding, new, test, seed, n_jobs, loading, options, se_settings
            )
        elif given:
            raise ShrinkwoodError(
                "A formula without a response cannot use {given}.", given=listed(given)
            )
        else:
            from shrinkwood.reporting.structure import structure_report

            finished, sections = structure_report(formula, table, new, seed, n_jobs, loading)
        sampling = Sampling.of(table, seed, list(finished.models))
        if sampling := finished.comparison.sampling if finished.comparison else sampling:
            finished = _on_sample(finished, sampling)
        if sampling and not sampling.on_all_rows:  # no single model's fit would draw that sample
            again = call(
                "sw.report", repr(typed), "data", **asked, **page_options, random_state=seed
            )
            last = reproduction_section(loading, [f"print({again})"], seed)
            sections = partial(_ending_with, sections, last)
        if on_answer is not None:
            on_answer(finished)
        with progress(_("Drawing the page")):
            page = replace(finished.page, sections=[part for part in sections() if part.blocks])
            finished = replace(finished, html=page.render(), page=page)
    if path is not None:
        write_text(path, finished.html)
    return finished


def _loading(data: Any, table: Table) -> str:
    """The Python expression that gives `data`, as far as it is known."""
    if isinstance(data, str | PathLike):
        return repr(str(data))
    file = table.reading.get("file")
    return "..." if file is None else call("sw.read_table", repr(file))


def _check_test(test: Any, formula: str, *, is_comparison: bool) -> None:
    """A table without the response should not wait for the comparison."""
    if not is_comparison or (response := response_of(formula)) is None:
        raise ShrinkwoodError(
            "A test table validates predictions, so it needs a response and no treatment."
        )
    for name in response.columns():
        as_table(test).position(name)


def _roles(formula: str, options: dict[str, Any], cluster: str | None) -> Roles:
    """Those whose gaps cost a row. A cluster that `_with_cluster` makes the groups is one."""
    roles = Roles(**{role: options.get(role) for role in ("weights", "groups", "time", "survey")})
    if not isinstance(cluster, str) or options.keys() & {"groups", "time"}:
        return roles
    return roles if label(cluster) in named_columns(formula) else roles.overridden(groups=cluster)


def _on_sample(finished: Report, sampling: Sampling) -> Report:
    page = replace(finished.page, verdict=[*finished.page.verdict, sampling.describe()])
    record = asdict(sampling) | {"message": sampling.describe()}
    return replace(finished, page=page, result=finished.result | {"sampling": record})


def _ending_with(sections: Callable[[], list[Section]], last: Section) -> list[Section]:
    return [*(part for part in sections() if part.anchor != last.anchor), last]


def _se_settings(se: str | None, cluster: str | None, table: Table) -> dict[str, Any]:
    """The settings of the classical table, checked before the comparison starts."""
    if se is not None:
        check_choice("se", se, SE_CHOICES)
    if cluster is None:
        return {"se": se}
    if se == "hac":
        raise ShrinkwoodError("se='hac' cannot go with cluster. Keep one of them.")
    if se not in (None, "hc1"):
        raise ShrinkwoodError(
            "se={se!r} treats rows as independent, so it cannot go with cluster. Keep one of them.",
            se=se,
        )
    if not isinstance(cluster, str):
        raise ShrinkwoodError("cluster must be the name of one column of the table.")
    if table.series(label(cluster)).nunique() < 2:
        raise ShrinkwoodError(
            "Clustered errors need two clusters or more; {cluster!r} has fewer.", cluster=cluster
        )
    return {"cluster": cluster}


def _with_cluster(
    formula: str, table: Table, cluster: str, options: dict[str, Any]
) -> tuple[str, dict[str, Any]]:
    """A cluster is no predictor, and stays on one side of each split.

    If the formula asks for it, though, the models need rows of every cluster to learn from.
    """
    columns = table.sources_of(cluster)
    terms = read_formula(formula, table.names, columns)
    if {name for variable in terms.variables() for name in terms.sources_of(variable)} >= {
        *columns
    }:
        return formula, options
    if options.keys() & {"groups", "time"}:
        return without_columns(formula, [*{*columns} - named_columns(formula)]), options
    return formula, options | {"groups": cluster}


def _comparison_report(
    formula: str,
    table: Table,
    deciding: _DecisionOptions,
    new: Any,
    test: Any,
    seed: int,
    n_jobs: int | None,
    loading: str,
    options: dict[str, Any],
    se_settings: dict[str, Any],
) -> Answer:
    by, threshold, costs = deciding
    threshold_used = chosen_threshold(threshold, costs)  # a typo should not wait for the comparison
    for name in by_columns(by):
        table.position(name)
    result = compare(formula, table, random_state=seed, n_jobs=n_jobs, **options)
    state = replace(result.state, **se_settings)
    result = replace(result, state=state)
    state.prepare_to_show([*models_by_figure(result).values(), result.recommended])
    decision = decisions.decision_record(result, *deciding)
    is_asked_for = threshold is not None or costs is not None
    saved_threshold = threshold_used if is_asked_for else None
    findings = state.findings(new, by=by, threshold=threshold_used)
    validation = None if test is None else Validation(result, test, saved_threshold)
    lines = [
        f"result = {call('sw.compare', repr(formula), 'data', **options, random_state=seed)}",
        "print(result)",
        f"model = result.models[{result.recommended!r}]"
        + f".with_threshold({threshold_used!r})" * is_asked_for,
        *decisions.decision_lines(result, *deciding),
        *(validation.code() if validation else ()),
        *classical_lines(state),
    ]
    summaries = leading_predictors(state, result.recommended)
    is_unstable = (findings["kind"] == "unstable_selection").any()

    def sections() -> list[Section]:
        # First the sections with the most to draw, which other processes do while the rest is made.
        classical, figures = classical_section(state), figures_section(result)
        scored = scores.comparison_section(result), scores.held_out_section(result, by)
        return [
            *([validation.section()] if validation else ()),
            decisions.decision_section(result, *deciding),
            recommended_section(result, summaries),
            *([selection_section(state)] if is_unstable else []),
            examples_section(result),
            *scored,
            coefficients_section(result),
            classical,
            figures,
            data_section(table, state.sample),
            reproduction_section(loading, lines, seed),
        ]

    sentences = verdict.verdict(result, saved_threshold)
    if decision is not None and (is_asked_for or by is not None):
        sentences.insert(1, " ".join(decisions.decision_sentences(result, threshold, costs)))
    if validation:
        sentences.append(" ".join(validation.sentences()))
    page = Page(
        result.formula,
        verdict.headline(result, saved_threshold),
        sentences,
        titled(findings),
        *predictors.summary(result, summaries),
    )
    record = plain_result(
        page, state.sample, seed, result.recommended, records(result.table, "name")
    )
    record |= {"most_accurate": result.most_accurate, "plan": result.plan.describe()}
    if state.sample.classes is not None:
        record["classes"] = state.sample.classes.tolist()
    if state.share_between_groups is not None:
        record["share_between_groups"] = state.share_between_groups
    if decision is not None:
        record["decision"] = decision
    if validation:
        record["validation"] = validation.record()
    if table.origin is not None:
        record |= {"n": table.origin.n_rows, "n_dropped": table.origin.n_dropped}
    return Report("", record, result.models, result, page, saved_threshold), sections
