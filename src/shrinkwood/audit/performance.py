"""Scores that mean less than they seem to."""

from collections.abc import Iterator

import numpy as np

from shrinkwood.audit.inputs import Clustering, Finding, Results
from shrinkwood.estimator.registry import MODELS, model_label
from shrinkwood.language import _, number, quote, quote_all


def no_better_than_baseline(results: Results) -> Iterator[Finding]:
    if results.beats_baseline:
        return
    scores, name = results.scores, results.featured[0]
    gain, std_error = scores.loc["baseline", ["gap", "gap_se"]]
    if name != "baseline" and gain > std_error and "r2" in scores and scores.loc[name, "r2"] <= 0:
        message = _(
            "{model} has a held-out R² of {r2}: the mean of the held-out rows would have done as"
            " well. Do not rely on its predictions.",
            model=quote(model_label(name)),
            r2=number(scores.loc[name, "r2"], 2),
        )
        yield Finding([], message)
        return
    fact = _(
        "No model is clearly better than ignoring the predictors: the best lowers the held-out"
        " loss by {gain}, with a standard error of {error}.",
        gain=number(gain, 2),
        error=number(std_error, 2),
    )
    if gain <= 1e-12 * np.var(results.sample.y):
        fact = _("No model has a lower held-out loss than ignoring the predictors.")
    advice = _("Do not read a pattern into these fits. More rows or other predictors are needed.")
    if results.classical.shows_association():
        advice = _(
            "The classical table does show an association, but it does not make for clearly better"
            " predictions of new rows."
        )
    yield Finding([], f"{fact} {advice}")


def ranking_only(results: Results) -> Iterator[Finding]:
    if results.only_ranks:
        message = _(
            "{model} ranks the rows clearly better than chance, but its probabilities are not"
            " clearly better than the baseline's. Use them to order the rows, and do not take"
            " them at face value.",
            model=quote(model_label(results.featured[0])),
        )
        yield Finding([], message)


def no_clusters(clustering: Clustering) -> Iterator[Finding]:
    if not clustering.has_clusters:
        message = _(
            "These clusters (mean silhouette {silhouette}) are not clearly better than those of a"
            " table without groups. They are convenient slices of one cloud, not natural groups.",
            silhouette=number(clustering.silhouette, 2),
        )
        yield Finding([], message)


def overfit(results: Results) -> Iterator[Finding]:
    """Columns outnumber rows, or a featured model does much better on its training rows.

    Its held-out loss must exceed its training loss by half, and by 15% of the baseline's, beyond
    any drift that the baseline shows. Models that interpolate, such as forests, are exempt.
    """
    table, sample = results.scores, results.sample
    columns = len(sample.design.names)
    if columns >= sample.n and not sample.design.vocabularies:
        message = _(
            "There are {columns} columns for {rows} rows, so a plain linear model would fit any"
            " response exactly. Only penalised models and held-out errors mean something here.",
            columns=number(columns),
            rows=number(sample.n),
        )
        yield Finding([], message)
        return
    measure, power = results.measure, results.power
    gaps = table[measure] ** power - table[f"train_{measure}"] ** power
    # The baseline learns no noise: its gap shows how far later rows or new groups drift.
    excesses = gaps - max(gaps["baseline"], 0)
    for name in results.featured:
        if not (name in MODELS and MODELS[name].interpolates):
            held_out, training = table.loc[name, [measure, f"train_{measure}"]]
            tolerated_gap = max(
                0.5 * training**power, 0.15 * table.loc["baseline", measure] ** power
            )
            if excesses[name] > tolerated_gap:
                message = _(
                    "{model} learns some noise: its error is {training} on its training rows but"
                    " {held_out} on new ones. Trust only held-out errors. More rows, fewer terms or"
                    " a stronger penalty would narrow the gap.",
                    model=quote(model_label(name)),
                    training=number(training if training > 1e-6 * held_out else 0),
                    held_out=number(held_out),
                )
                yield Finding([], message)
                return


def rare_class(results: Results) -> Iterator[Finding]:
    """A class has under a tenth of an equal share, or under 10 rows and half an equal share."""
    sample = results.sample
    if sample.classes is None:
        return
    counts = np.bincount(sample.y)
    rare = (counts < 0.1 * sample.n / len(counts)) | (
        counts < min(10, 0.5 * sample.n / len(counts))
    )
    if rare.any():
        message = _(
            "Few rows belong to {names}: only {count} of {rows} for the rarest. Accuracy says"
            " little about so few, so judge by AUC and log loss.",
            names=quote_all(sample.classes[rare]),
            count=number(counts.min()),
            rows=number(sample.n),
        )
        yield Finding(results.response_columns, message)
