"""What not to trust, in plain sentences. docs/comparison.md states when each kind is raised."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from sklearn.base import clone

from shrinkwood.audit.anomalies import n_copies, stray_values
from shrinkwood.audit.leakage import single_predictor_shares
from shrinkwood.audit.missing_codes import as_typed, find_codes
from shrinkwood.audit.screening import SetAside
from shrinkwood.design.columns import replay_columns
from shrinkwood.design.design import Design
from shrinkwood.design.domain import learn_domain
from shrinkwood.design.intake import as_table
from shrinkwood.design.sample import Sample
from shrinkwood.design.table import Table
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.evidence import Evidence
from shrinkwood.interpretation.stability import selection_table
from shrinkwood.language import _, in_a_list, localised, number, percent, quote, quote_all
from shrinkwood.linear.ols import OLS
from shrinkwood.penalized import wording

_HIGH_VIF = 10
_CODES_LISTED = 6
_PENALIZED = ("lasso", "ridge", "elastic-net")
_ROWS_EXAMINED = 5_000
# These fit their training rows closely by design, which says nothing about new rows.
_INTERPOLATING = ("bagging", "forest", "boosting", "knn", "pnn", "svm", "ensemble")


class Finding(NamedTuple):
    """`terms` are names of the table's columns."""

    kind: str
    terms: list[str]
    message: str


def findings_table(findings: Iterable[Finding]) -> pd.DataFrame:
    return pd.DataFrame(list(findings), columns=list(Finding._fields))


def gather_findings(evidence: Evidence, more: Iterable[Finding] = ()) -> pd.DataFrame:
    """The gravest first, worded in the current language."""
    codes = list(missing_codes(evidence.table, evidence.sample))
    return findings_table(
        [
            *codes,
            *_leakage(evidence),
            *_copied_rows(evidence),
            *_no_better_than_baseline(evidence),
            *more,
            *_separation(evidence),
            *_overfit(evidence),
            *_rare_class(evidence),
            *_stray_values(evidence, [column for found in codes for column in found.terms]),
            *_influential_rows(evidence),
            *_collinearity(evidence),
            *_unstable_selection(evidence),
            *_aliased(evidence),
            *identifiers(evidence.set_aside),
            *dropped_rows(evidence.sample, evidence.classical.sample),
        ]
    )


def _sources(design: Design, terms: Iterable[str]) -> list[str]:
    """The table's columns behind these terms, or behind these columns of the design."""
    by_term = design.term_sources()
    known = dict(zip(design.term_names, by_term, strict=True))
    known |= {name: by_term[t] for name, t in zip(design.names, design.term_of, strict=True)}
    return list(dict.fromkeys(column for term in terms for column in known.get(term, [])))


def _leakage(evidence: Evidence) -> Iterator[Finding]:
    sample = evidence.some_rows(_ROWS_EXAMINED)
    threshold = 0.98 if sample.classes is None else 0.9 if sample.n_classes == 2 else 0.95
    shares = single_predictor_shares(sample)
    if ranked := [feature for feature, share in shares if share >= threshold]:
        message = _(
            "One predictor alone explains {share} of {response}: {names}. If it is recorded after"
            " the outcome or derived from it, it will not be there when you predict, and every"
            " score on this page is too good. Check, then remove it from the formula.",
            share=percent(shares[0][1], 1),
            response=quote(sample.design.response_name),
            names=quote_all(feature.name for feature in ranked),
        )
        columns = (c for f in ranked for c in sample.design.formula.sources_of(f.variable))
        yield Finding("leakage", list(dict.fromkeys(columns)), message)


def _copied_rows(evidence: Evidence) -> Iterator[Finding]:
    sample = evidence.sample
    is_linked = sample.groups is not None or sample.time is not None
    if not is_linked and (count := n_copies(_used(evidence.table, sample))):
        message = _(
            "{count} of the {rows} rows are exact copies of other rows. A model is then tested on"
            " rows that it has learned, which flatters flexible ones most. Remove the copies, or"
            " keep them on one side with the option groups.",
            count=number(count),
            rows=number(sample.n),
        )
        yield Finding("leakage", [], message)


def _used(table: Table, sample: Sample) -> pd.DataFrame:
    """The analysed rows of the predictors' and the response's columns, as they were read."""
    design = sample.design
    response = design.formula.response.columns() if design.formula.response else []
    names = list(dict.fromkeys([*response, *design.schema.sources()]))
    frame = table.frame.iloc[sample.rows, [table.position(name) for name in names]]
    return frame.set_axis(names, axis=1)


def _no_better_than_baseline(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.beats_baseline:
        gain, error = evidence.contest.table.loc["baseline", ["gap", "gap_se"]]
        message = _(
            "No model is clearly better than ignoring the predictors: the best lowers the held-out"
            " loss by {gain}, with a standard error of {error}. Do not read a pattern into these"
            " fits. More rows or other predictors are needed.",
            gain=number(gain, 2),
            error=number(error, 2),
        )
        if gain <= 1e-12 * np.var(evidence.sample.y):
            message = _(
                "No model has a lower held-out loss than ignoring the predictors. Do not read a"
                " pattern into these fits. More rows or other predictors are needed."
            )
        yield Finding("no_better_than_baseline", [], message)


def _separation(evidence: Evidence) -> Iterator[Finding]:
    model = evidence.classical.model
    if model is not None and model.separated_:
        message = _(
            "For some rows, the outcome follows with certainty from {names}. The plain linear"
            " model's coefficients are then infinite, and it has no table. Merge rare levels,"
            " remove the term, or use ridge.",
            names=quote_all(model.separated_),
        )
        yield Finding("separation", _sources(model.design_, model.separated_), message)
    elif evidence.sample.classes is not None and evidence.recommended in _PENALIZED:
        # With many words there is no plain model to reveal it.
        model = evidence.shown(evidence.recommended)
        if separated := getattr(model, "separated_", None):
            message = " ".join(wording.notes(model))
            yield Finding("separation", _sources(model.design_, separated), message)


def _overfit(evidence: Evidence) -> Iterator[Finding]:
    table, sample = evidence.contest.table, evidence.sample
    columns = len(sample.design.names)
    if columns >= sample.n and not sample.design.vocabularies:
        message = _(
            "There are {columns} columns for {rows} rows, so a plain linear model would fit any"
            " response exactly. Only penalised models and held-out errors mean something here.",
            columns=number(columns),
            rows=number(sample.n),
        )
        yield Finding("overfit", [], message)
        return
    measure = {"regression": "rmse", "count": "deviance"}.get(sample.task, "log_loss")
    power = 2 if measure == "rmse" else 1
    for name in dict.fromkeys([evidence.recommended, evidence.plain_name]):
        if name in evidence.models and name not in _INTERPOLATING:
            held_out, training = table.loc[name, [measure, f"train_{measure}"]]
            excess = held_out**power - training**power
            if excess > max(0.5 * training**power, 0.15 * table.loc["baseline", measure] ** power):
                message = _(
                    "The model {model} learns some noise: its error is {training} on its training"
                    " rows but {held_out} on new ones. Trust only held-out errors. More rows, fewer"
                    " terms or a stronger penalty would narrow the gap.",
                    model=quote(name),
                    training=number(training if training > 1e-6 * held_out else 0),
                    held_out=number(held_out),
                )
                yield Finding("overfit", [], message)
                return


def _rare_class(evidence: Evidence) -> Iterator[Finding]:
    sample = evidence.sample
    if sample.classes is None:
        return
    counts = np.bincount(sample.y)
    rare = (counts < 0.1 * sample.n / len(counts)) | (
        counts < min(10, 0.5 * sample.n / len(counts))
    )
    if rare.any():
        message = _(
            "Few rows belong to {names}: only {count} of {rows} for the rarest. Always answering"
            " with the commonest class is already right {majority} of the time, so judge by AUC"
            " and log loss, not by accuracy.",
            names=quote_all(sample.classes[rare]),
            count=number(counts.min()),
            rows=number(sample.n),
            majority=percent(counts.max() / sample.n, 1),
        )
        response = sample.design.formula.response
        yield Finding("rare_class", response.columns() if response else [], message)


def missing_codes(table: Table, sample: Sample) -> Iterator[Finding]:
    """A code in a factor is a level of its own, and misleads no model."""
    numbers = _used(table, sample).select_dtypes("number", exclude="timedelta")
    design = sample.design
    response = design.formula.response.columns() if design.formula.response else []
    if found := find_codes(
        numbers.loc[:, numbers.columns.isin([*response, *design.schema.numbers])]
    ):
        cases = [
            _(
                "{values} in {column} ({count} rows)",
                values=" / ".join(localised(as_typed(value)) for value in code.values),
                column=quote(code.column),
                count=number(code.n_rows),
            )
            for code in found[:_CODES_LISTED]
        ]
        if others := [code.column for code in found[_CODES_LISTED:]]:
            cases.append(_("others in {names}", names=quote_all(others)))
        message = _(
            "Some numbers stand apart from all others and look like codes for a missing value:"
            " {cases}. They were taken as true values, which can distort every result. If they mean"
            " “unknown”, make those cells empty, or declare them with --missing-value.",
            cases=in_a_list(cases),
        )
        yield Finding("missing_code", [code.column for code in found], message)


def _stray_values(evidence: Evidence, coded: list[str]) -> Iterator[Finding]:
    """Cook's distance misses a wild value that two rows share, or that one row fits."""
    design = evidence.sample.design
    plain = {design.response_name, *design.formula.variables()} - set(coded)
    numbers = _used(evidence.table, evidence.sample).select_dtypes("number", exclude="timedelta")
    if found := stray_values(numbers.loc[:, numbers.columns.isin(plain)]):
        name, value, count = found[0]
        message = _(
            "Some values of {names} lie very far from all others, such as {value} in {first} (rows"
            " with it: {count}). Correct any typing error. If it is a code for a missing value,"
            " declare it with --missing-value.",
            names=quote_all(stray.column for stray in found),
            value=number(value, 6),
            first=quote(name),
            count=number(count),
        )
        yield Finding("influential_rows", [stray.column for stray in found], message)


def _influential_rows(evidence: Evidence) -> Iterator[Finding]:
    model, sample, _failure = evidence.classical
    if model is None or model.separated_ or sample.n_classes > 2:
        return
    distance = np.nan_to_num(model.influence_sample(sample)["cooks_distance"].to_numpy())
    # In a clean table the largest distance falls about as 1/n.
    flagged = np.flatnonzero(distance > np.clip(40 / sample.n, 0.2, 1))
    if len(flagged):
        flagged = flagged[np.argsort(-distance[flagged])]
        message = _(
            "The linear model leans heavily on a few rows (Cook's distance up to {distance}). Check"
            " them for typing errors, and refit without them. Counting data rows from 1: {rows}.",
            distance=number(distance.max(), 2),
            rows=", ".join(str(row + 1) for row in sample.rows[flagged[:10]]),
        )
        yield Finding("influential_rows", [], message)


def _main_effects(sample: Sample) -> Sample:
    """One term per column of the table: x goes with x² and x:z by construction, not by accident."""
    design, seen = sample.design, set[str]()
    terms: list[tuple[str, ...]] = []
    for term, sources in zip(design.formula.terms, design.term_sources(), strict=False):
        if len(term) == 1 and term[0] not in design.vocabularies and not seen >= set(sources):
            terms.append(term)
            seen.update(sources)
    formula = replace(design.formula, terms=terms, intercept=True, offsets=())
    schema = replace(design.schema, texts={})
    design = replace(design, formula=formula, schema=schema, indicators=[], vocabularies={})
    y = sample.y.astype(np.float64)
    return replace(sample, design=design.laid_out(), y=y, task="regression", classes=None)


def _collinearity(evidence: Evidence) -> Iterator[Finding]:
    sample = _main_effects(evidence.some_rows(4 * _ROWS_EXAMINED))
    n, columns = sample.n, len(sample.design.names)
    if not 2 <= columns < min(n - 2, 1000):
        return
    inflation = OLS().fit_sample(sample).collinearity()["se_factor"] ** 2
    # Even unrelated columns inflate each other when they are nearly as many as the rows.
    inflation = inflation[np.isfinite(inflation) & (inflation * (n - columns) / n > _HIGH_VIF)]
    if len(inflation):
        inflation = inflation.sort_values(ascending=False)
        message = _(
            "Other predictors nearly determine {names} (variance inflation up to {vif}, where 10 is"
            " high). Their separate coefficients, and even their signs, are unreliable. Predictions"
            " hold only for rows in which these columns move together as they do here.",
            names=quote_all(inflation.index),
            vif=number(round(inflation.max())),
        )
        yield Finding("collinearity", _sources(sample.design, inflation.index), message)


def _unstable_selection(evidence: Evidence) -> Iterator[Finding]:
    """Terms that matter but come and go, or that trade places with a close correlate."""
    lasso: Any = evidence.contest.fitted.get("lasso", [None])[0]
    sample = evidence.some_rows(_ROWS_EXAMINED)
    if not evidence.beats_baseline or not hasattr(lasso, "lam_") or sample.design.vocabularies:
        return
    fixed = clone(lasso).set_params(lam=lasso.lam_)
    try:
        whole = clone(fixed).fit_sample(sample)
        table = selection_table(
            fixed, whole, sample, 40, "subsample", evidence.seed, evidence.n_jobs
        )
    except ShrinkwoodError:
        return
    names = sample.design.names
    frequency = table[["positive", "negative"]].max(axis=1).reindex(names).to_numpy()
    size = np.abs(np.atleast_2d(whole.coef_) * whole.spread_).max(axis=0)
    matters = size > 0.25 * size.max()
    doubt = np.minimum(frequency, 1 - frequency)
    wavering = np.flatnonzero(doubt > 0)
    if not matters.any() or not len(wavering) or sample.n_classes > 2 or len(names) > 5_000:
        return
    matrix, leaders = sample.dense(), np.flatnonzero(matters)
    scaled = (matrix - matrix.mean(axis=0)) / np.where(whole.spread_ > 0, whole.spread_, np.inf)
    sources, term_of = sample.design.term_sources(), sample.design.term_of
    correlation = np.abs(scaled[:, wavering].T @ scaled[:, leaders]) / sample.n
    # Half-samples share the accident that favours one of two near twins, so any swap counts.
    close = correlation > np.where(doubt[wavering] > 0.15, 0.85, 0.97)[:, None]
    unstable = {int(j) for j in wavering if matters[j] and frequency[j] < 0.5}
    for j, leader in zip(wavering[close.nonzero()[0]], leaders[close.nonzero()[1]], strict=True):
        if not set(sources[term_of[j]]) & set(sources[term_of[leader]]):
            unstable |= {int(j), int(leader)}
    if unstable:
        ranked = sorted(unstable, key=frequency.__getitem__)
        message = _(
            "The lasso's choice among {names} changes with the rows drawn: {first} is kept in"
            " {share} of half-samples. Do not read its list as the predictors that matter.",
            names=quote_all(names[j] for j in ranked),
            first=quote(names[ranked[0]]),
            share=percent(frequency[ranked[0]]),
        )
        yield Finding(
            "unstable_selection", _sources(sample.design, (names[j] for j in ranked)), message
        )


def _aliased(evidence: Evidence) -> Iterator[Finding]:
    model = evidence.classical.model
    design = evidence.sample.design if model is None else model.design_
    single = [name for name, levels in design.schema.levels.items() if len(levels) < 2]
    names = [*([] if model is None or design.vocabularies else model.aliased_), *single]
    if names:
        message = _(
            "No coefficient can be estimated for {names}: each is constant or an exact combination"
            " of other predictors. Removing them changes no prediction of the linear model.",
            names=quote_all(names),
        )
        yield Finding("aliased", _sources(design, names), message)


def identifiers(set_aside: list[SetAside]) -> Iterator[Finding]:
    for found in set_aside:
        kind = "dropped_rows" if found.reason in ("empty", "mostly empty") else "identifier"
        yield Finding(kind, [found.column], found.describe())


def dropped_rows(sample: Sample, complete: Sample | None = None) -> Iterator[Finding]:
    """Rows that no model used, and those that only the `complete`-row table lacks."""
    sentences, rows = [], number(sample.n_table)
    if sample.n_dropped:
        sentences.append(
            _(
                "{count} of {rows} rows were left out for lack of {names}. The results may not"
                " hold for rows like them.",
                count=number(sample.n_dropped),
                rows=rows,
                names=quote_all(sample.dropped),
            )
        )
    filled = [
        c for name in sample.design.indicators for c in sample.design.formula.sources_of(name)
    ]
    if filled:
        sentences.append(
            _("Missing values of {names} were filled in inside each fold.", names=quote_all(filled))
        )
    if filled and complete is not None:
        sentences.append(
            _("The classical table uses only the {count} complete rows.", count=number(complete.n))
        )
    if sentences:
        columns = list(dict.fromkeys([*sample.dropped, *filled]))
        yield Finding("dropped_rows", columns, " ".join(sentences))


def extrapolation(sample: Sample, new: Any) -> Iterator[Finding]:
    """Raised when more new rows are outside than chance explains, or any is far outside."""
    schema, domain = sample.design.schema, learn_domain(sample.columns.numbers)
    try:
        columns = replay_columns(schema, as_table(new), sample.design.vocabularies)[1]
    except ShrinkwoodError as error:
        raise ShrinkwoodError(f"In the new rows: {error}") from error
    numbers = columns.numbers
    outside = domain.outside(numbers)
    is_far = bool((domain.leverage(numbers[outside]) > 4 * domain.limit).any())
    beyond = ((numbers < domain.low) | (numbers > domain.high)).any(axis=0)
    names = [name for name, is_beyond in zip(schema.numbers, beyond, strict=True) if is_beyond]
    for variable, codes in columns.codes.items():
        if (is_new := codes >= len(schema.levels[variable])).any():
            outside, is_far = outside | is_new, True
            names += schema.factors[variable].columns()
    count, chance = int(outside.sum()), min(0.05, 0.003 + 2 / (sample.n + 1))
    if count and (is_far or special.bdtrc(count - 1, columns.n, chance) < 0.05):
        message = _(
            "The models have seen nothing like {count} of the {rows} new rows, so any prediction"
            " for those is a guess.",
            count=number(count),
            rows=number(columns.n),
        )
        cause = _("Each value is in range, but not in that combination.")
        if names:
            cause = _("They have unseen values of {names}.", names=quote_all(names))
        yield Finding("extrapolation", names, f"{message} {cause}")
