"""Columns and rows that the results do not cover."""

from collections.abc import Iterator

from scipy import special

from shrinkwood.audit.coefficients import skipped_checks
from shrinkwood.audit.inputs import Analysis, Finding, Results
from shrinkwood.audit.screening import SetAside
from shrinkwood.design.columns import replay_columns
from shrinkwood.design.frames.table import as_table
from shrinkwood.design.training_rows.domain import learn_domain
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred, number, quote_all

_SEVERAL_SET_ASIDE = {
    "identifier": deferred(
        "{names} look like identifiers and were set aside. To use one all the same, name it in the"
        " formula."
    ),
    "free text": deferred(
        "{names} hold free text and were set aside. To use the words of one, add it to the formula"
        " inside text()."
    ),
    "empty": deferred("{names} have no value in any row, and were set aside."),
    "mostly empty": deferred(
        "{names} are empty in most rows, and were set aside. To use one and lose the other rows,"
        " name it in the formula."
    ),
}


def identifiers(analysis: Analysis) -> list[Finding]:
    return _by_reason([s for s in analysis.set_aside if not s.is_empty and s.reason != "series"])


def series(analysis: Analysis) -> list[Finding]:
    return _by_reason([aside for aside in analysis.set_aside if aside.reason == "series"])


def empty_columns(analysis: Analysis) -> list[Finding]:
    return _by_reason([aside for aside in analysis.set_aside if aside.is_empty])


def _by_reason(set_aside: list[SetAside]) -> list[Finding]:
    """Columns that were set aside for the same reason share a sentence."""
    findings = []
    for reason in dict.fromkeys(aside.reason for aside in set_aside):
        alike = [aside for aside in set_aside if aside.reason == reason]
        if len(alike) > 1 and reason in _SEVERAL_SET_ASIDE:
            names = [aside.column for aside in alike]
            findings.append(Finding(names, _(_SEVERAL_SET_ASIDE[reason], names=quote_all(names))))
        else:
            findings += [Finding([aside.column], aside.describe()) for aside in alike]
    return findings


def skipped(results: Results) -> Iterator[Finding]:
    if sentences := [*results.skipped, *skipped_checks(results)]:
        yield Finding([], " ".join(sentences))


def dropped_rows(analysis: Analysis) -> Iterator[Finding]:
    """Rows that no model used, and those that only the classical table lacks."""
    sample, origin, classical = analysis.sample, analysis.table.origin, analysis.classical.model
    read = origin if origin and origin.n_dropped else sample
    sentences, rows = [], number(read.n_table)
    if read.n_dropped:
        sentences.append(
            _(
                "Rows left out for lack of {names}: {count} of {rows}. The results may not hold"
                " for rows like them.",
                count=number(read.n_dropped),
                rows=rows,
                names=quote_all(read.dropped),
            )
        )
    imputed = [
        c for name in sample.design.indicators for c in sample.design.formula.sources_of(name)
    ]
    if imputed:
        sentences.append(
            _(
                "Missing values of {names} were filled in inside each fold.",
                names=quote_all(imputed),
            )
        )
    if imputed and analysis.classical.imputation is not None:
        sentences.append(
            _(
                "The classical table keeps those rows by multiple imputation, which assumes that"
                " values are missing at random."
            )
        )
    elif imputed and classical is not None and analysis.classical.sample.n < sample.n:
        sentences.append(
            _(
                "The classical table uses only the {count} complete rows.",
                count=number(classical.n_rows_),
            )
        )
    if sentences:
        columns = list(dict.fromkeys([*read.dropped, *imputed]))
        yield Finding(columns, " ".join(sentences))


def extrapolation(analysis: Analysis) -> Iterator[Finding]:
    """Raised when more new rows are outside than chance explains, or any is far outside."""
    sample, new = analysis.sample, analysis.new
    if new is None:
        return
    schema, domain = sample.design.schema, learn_domain(sample.columns.numbers)
    try:
        columns = replay_columns(schema, as_table(new), sample.design.vocabularies)[1]
    except ShrinkwoodError as error:
        raise ShrinkwoodError("In the new rows: {error}", error=error) from error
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
        yield Finding(names, f"{message} {cause}")
