"""Coefficients that cannot be read at face value."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from shrinkwood.audit.inputs import ROWS_EXAMINED, Finding, Results, columns_behind
from shrinkwood.design.design import Design
from shrinkwood.design.response.kinds import Numbers
from shrinkwood.design.sample import Sample
from shrinkwood.design.wording import Wording, coefficients_of
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.interpretation.stability import selection_table
from shrinkwood.language import _, number, percent, quote, quote_all
from shrinkwood.linear.ols import OLS
from shrinkwood.linear.summaries import HIGH_VIF
from shrinkwood.penalized import wording
from shrinkwood.resampling.folds import subsample

_MOST_COLUMNS_FOR_VIF, _MOST_COLUMNS_RESAMPLED = 1_000, 5_000
_MOST_LEVELS_FOR_VIF = 500


def separation(results: Results) -> Iterator[Finding]:
    model = results.plain
    if model is not None and (names := _without_indicators(model.design_, model.separated_)):
        message = _(
            "For some rows, the outcome follows with certainty from {names}. The plain linear"
            " model's coefficients are then infinite. Use ridge, whose penalty keeps them finite.",
            names=quote_all(names),
        )
        if factors := [name for name in names if name in model.design_.schema.levels]:
            message += " " + _(
                "Or merge each level of {names} that lacks an outcome with another level.",
                names=quote_all(factors),
            )
        yield Finding(columns_behind(model.design_, names), message)
    elif (model := results.penalized) is not None and model.separated_:
        # With many words there is no plain model to reveal it.
        yield Finding(
            columns_behind(model.design_, model.separated_), " ".join(wording.notes(model))
        )


def _without_indicators(design: Design, names: list[str]) -> list[str]:
    """Those of a few gaps often separate, or copy each other, and no table shows them."""
    indicators = design.names[len(design.names) - len(design.indicators) :]
    return [name for name in names if name not in indicators]


def _worded(design: Design, names: list[str]) -> list[str]:
    """As in "g: b" for "g[T.b]"."""
    coefficients, word = coefficients_of(design), Wording().of_coefficient
    return [word(coefficients[name]) if name in coefficients else name for name in names]


def aliased(results: Results) -> Iterator[Finding]:
    model = results.plain
    design = results.sample.design if model is None else model.design_
    one_level = [name for name, levels in design.schema.levels.items() if len(levels) < 2]
    aliased_columns = [] if model is None or design.vocabularies else model.aliased_
    if names := [*_without_indicators(design, aliased_columns), *one_level]:
        message = _(
            "No coefficient can be estimated for {names}: each is constant or an exact combination"
            " of other predictors. The linear model does without them.",
            names=quote_all(_worded(design, names)),
        )
        yield Finding(columns_behind(design, names), message)


def skipped_checks(results: Results) -> Iterator[str]:
    """Sentences on the checks below that the table is too wide for."""
    design, count = results.sample.design, number(len(results.sample.design.names))
    if len(_main_effects(results.sample).design.names) >= _MOST_COLUMNS_FOR_VIF:
        yield _("The check of collinearity is skipped: {count} columns are too many.", count=count)
    if len(design.names) > _MOST_COLUMNS_RESAMPLED and _has_selection(results):
        yield _(
            "The check of the lasso's stability is skipped: {count} columns are too many.",
            count=count,
        )


def collinearity(results: Results) -> Iterator[Finding]:
    """A main effect's variance inflation is above 10, beyond what the number of columns causes."""
    sample = _main_effects(subsample(results.sample, 4 * ROWS_EXAMINED, results.seed))
    n, columns = sample.n, len(sample.design.names)
    if not 2 <= columns < min(n - 2, _MOST_COLUMNS_FOR_VIF):
        return
    inflation = OLS().protocol.fit_sample(sample).collinearity()["se_factor"] ** 2
    # Even unrelated columns inflate each other when they are nearly as many as the rows.
    inflation = inflation[np.isfinite(inflation) & (inflation * (n - columns) / n > HIGH_VIF)]
    if len(inflation):
        inflation = inflation.sort_values(ascending=False)
        message = _(
            "Other predictors nearly determine {names} (variance inflation up to {vif}, where 10 is"
            " high). Their separate coefficients, and even their signs, are unreliable. Predictions"
            " hold only for rows in which these columns move together as they do here.",
            names=quote_all(inflation.index),
            vif=number(round(inflation.max())),
        )
        yield Finding(columns_behind(sample.design, inflation.index), message)


def _main_effects(sample: Sample) -> Sample:
    """One term per column of the table: x goes with x² and x:z by construction, not by accident."""
    design, seen = sample.design, set[str]()
    terms: list[tuple[str, ...]] = []
    for term, sources in zip(design.formula.terms, design.term_sources(), strict=False):
        is_small = len(design.schema.levels.get(term[0], ())) <= _MOST_LEVELS_FOR_VIF
        is_plain = len(term) == 1 and term[0] not in design.vocabularies and is_small
        if is_plain and not seen >= set(sources):
            terms.append(term)
            seen.update(sources)
    formula = replace(design.formula, terms=terms, intercept=True, offsets=(), strata=[])
    schema = replace(design.schema, texts={})
    design = replace(design, formula=formula, schema=schema, indicators=[], vocabularies={})
    return sample.with_design(design.laid_out()).with_response(Numbers(sample.y.astype(float)))


def _has_selection(results: Results) -> bool:
    sample = results.sample
    is_readable = not sample.design.vocabularies and sample.n_classes <= 2
    return results.beats_baseline and results.lasso is not None and is_readable


def unstable_selection(results: Results) -> Iterator[Finding]:
    """Terms that matter but come and go, or that trade places with a close correlate.

    Over 40 half-samples, the lasso drops a leading term half the time, or swaps it for one
    correlated above 0.85.
    """
    lasso, sample = results.lasso, subsample(results.sample, ROWS_EXAMINED, results.seed)
    names = sample.design.names
    if not _has_selection(results) or len(names) > _MOST_COLUMNS_RESAMPLED:
        return
    fixed = clone(lasso).set_params(lam=lasso.lam_)
    try:
        full_fit = clone(fixed).protocol.fit_sample(sample)
        table = selection_table(
            fixed, full_fit, sample, 40, "subsample", results.seed, results.n_jobs
        )
    except ShrinkwoodError:
        return
    frequency = table[["positive", "negative"]].max(axis=1).reindex(names).to_numpy()
    size = np.abs(np.atleast_2d(full_fit.coef_) * full_fit.std_).max(axis=0)
    is_important = size > 0.25 * size.max()
    instability = np.minimum(frequency, 1 - frequency)
    sometimes_selected = np.flatnonzero(instability > 0)
    if not is_important.any() or not len(sometimes_selected):
        return
    matrix, important = sample.dense(), np.flatnonzero(is_important)
    scaled = (matrix - matrix.mean(axis=0)) / np.where(full_fit.std_ > 0, full_fit.std_, np.inf)
    sources, term_of = sample.design.term_sources(), sample.design.term_of
    correlation = np.abs(scaled[:, sometimes_selected].T @ scaled[:, important]) / sample.n
    # Half-samples share the accident that favours one of two near twins, so any swap counts.
    close = correlation > np.where(instability[sometimes_selected] > 0.15, 0.85, 0.97)[:, None]
    unstable = {int(j) for j in sometimes_selected if is_important[j] and frequency[j] < 0.5}
    for j, correlate in zip(
        sometimes_selected[close.nonzero()[0]], important[close.nonzero()[1]], strict=True
    ):
        if not set(sources[term_of[j]]) & set(sources[term_of[correlate]]):
            unstable |= {int(j), int(correlate)}
    if unstable:
        ranked = sorted(unstable, key=frequency.__getitem__)
        worded = _worded(sample.design, [names[j] for j in ranked])
        message = _(
            "The lasso's choice among {names} changes with the rows drawn: {first} is kept in"
            " {share} of half-samples. Do not read its list as the predictors that matter.",
            names=quote_all(worded),
            first=quote(worded[0]),
            share=percent(frequency[ranked[0]]),
        )
        yield Finding(columns_behind(sample.design, (names[j] for j in ranked)), message)
