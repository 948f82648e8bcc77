"""The first answer of a report: how well the response can be predicted, and by which model."""

from collections.abc import Iterator

import numpy as np

from shrinkwood.estimator.registry import MODELS, model_label
from shrinkwood.evaluation.compare.comparison import Comparison
from shrinkwood.evaluation.decisions.thresholds import EVERYONE
from shrinkwood.evaluation.metrics.measures import measure_label
from shrinkwood.language import _, fixed, number, percent, quote
from shrinkwood.reporting import survival_sections as survival
from shrinkwood.reporting.analysis.error_quantiles import Units, error_quantiles
from shrinkwood.reporting.decisions import accuracy_of, rate
from shrinkwood.reporting.naming import positive_class, roughly, share, titled_column


def response_title(result: Comparison) -> str:
    state = result.state
    return quote(titled_column(state.table, Units.of(state.sample).name))


def headline(result: Comparison, threshold: float | None) -> str:
    """`threshold` is the one that the saved model has, if any was asked for."""
    state, name = result.state, result.recommended
    if not state.beats_baseline:
        return _("No model beats the baseline")
    if "concordance" in result.measures:
        return survival.headline(result)
    if "accuracy" in result.measures:
        return _headline_of_classes(result, threshold)
    if "rmse" not in result.measures:
        return _("Recommended model: {model}", model=model_label(name))
    median_error, baseline = (
        _median_error_text(result, name),
        _median_error_text(result, "baseline"),
    )
    medians = [error_quantiles(state.cv_results, model).median for model in (name, "baseline")]
    if median_error == baseline or medians[0] > medians[1]:  # it gains on the large misses alone
        return _(
            "The model explains {share} of the variance of {response}",
            share=share(result.table.loc[name, "r2"]),
            response=quote(titled_column(state.table, state.sample.design.response_name)),
        )
    return _(
        "Half of the predictions of {response} miss by less than {miss}, against {baseline}"
        " without a model",
        response=response_title(result),
        miss=median_error,
        baseline=baseline,
    )


def _headline_of_classes(result: Comparison, threshold: float | None) -> str:
    name, response = result.recommended, response_title(result)
    accuracy, majority = _accuracy(result, name, threshold), _majority_rate(result)
    words = {"response": response, "accuracy": percent(accuracy, 1)}
    if threshold is not None:
        return _(
            "With a threshold of {threshold}, {response} is predicted correctly {accuracy} of the"
            " time, and {found} of the positive cases are found",
            threshold=rate(threshold),
            found=rate(1 - result.decision(threshold).loc[EVERYONE, "false_negative_rate"]),
            **words,
        )
    auc = result.table.loc[name, "auc"]
    if round(accuracy, 3) <= round(majority, 3) and auc > 0.5:
        return _(
            "The model ranks the rows for {response} (AUC {auc}), but is no more accurate than the"
            " commonest class ({majority})",
            response=response,
            auc=fixed(auc, 2),
            majority=percent(majority, 1),
        )
    return _(
        "{response} is predicted correctly {accuracy} of the time, against {majority} without a"
        " model",
        majority=percent(majority, 1),
        **words,
    )


def _accuracy(result: Comparison, name: str, threshold: float | None) -> float:
    if threshold is None:
        return float(result.table.loc[name, "accuracy"])
    return accuracy_of(result.decision(threshold, model=name).loc[EVERYONE])


def _majority_rate(result: Comparison) -> float:
    """The table's. The baseline can score far less, where folds differ in their commonest class."""
    totals = np.bincount(result.state.sample.y, result.state.sample.weights)
    return float(totals.max() / totals.sum())


def verdict(result: Comparison, threshold: float | None) -> list[str]:
    """How good the recommended model is, then what a simpler one would cost."""
    if not result.state.beats_baseline:
        sentences = [
            _(
                "On rows that they have not seen, the models predict {response} no better than a"
                " rule that ignores every predictor, as far as these rows can tell.",
                response=response_title(result),
            )
        ]
        if result.recommended != "baseline":
            least_bad = quote(model_label(result.recommended))
            sentences.append(_("The least bad choice is {model}.", model=least_bad))
    elif "accuracy" in result.measures:
        sentences = [_recommendation(result), *_about_classes(result, threshold)]
    elif "concordance" in result.measures:
        sentences = [_recommendation(result), *survival.about_predictions(result)]
    elif "rmse" in result.measures:
        sentences = [_recommendation(result), *_about_numbers(result)]
    else:
        sentences = [_against_baseline(result)]
    if result.state.sample.n_classes == 2:
        sentences.append(_("The positive class is {name}.", name=positive_class(result)))
    events = [survival.about_events(result.state)] if "concordance" in result.measures else []
    return [*events, " ".join(sentences), *_trade_offs(result, threshold)]


def _recommendation(result: Comparison) -> str:
    return _(
        "Recommended model: {model}, tested on {count} rows that it had not seen.",
        model=model_label(result.recommended),
        count=number(len(set(result.state.cv_results.scorer.rows.tolist()))),
    )


def _about_numbers(result: Comparison) -> list[str]:
    state, name = result.state, result.recommended
    units, errors = Units.of(state.sample), error_quantiles(state.cv_results, name)
    scores = state.cv_results.table
    spread = _(
        "Its median absolute error is {median}, and one prediction in ten misses by more than"
        " {large}.",
        median=_error_text(units, errors.median),
        large=_error_text(units, errors.q90),
    )
    if units.is_relative:
        spread += " " + _(
            "In the units of {response}, the median miss is {size}.",
            response=response_title(result),
            size=roughly(errors.median_absolute),
        )
    explained = scores.loc[name, "r2"]
    r2 = fixed(explained, 2) if explained >= 0.01 else number(explained, 1)
    if units.is_transformed:
        fitted = quote(state.sample.design.response_name)
        return [spread, _("Its R² on {response} is {r2} (1 is perfect).", response=fitted, r2=r2)]
    fit = _(
        "Its R² is {r2} (1 is perfect), and its RMSE {error}, against {baseline} for always"
        " answering with the mean.",
        r2=r2,
        error=number(scores.loc[name, "rmse"]),
        baseline=number(scores.loc["baseline", "rmse"]),
    )
    return [spread, fit]


def _about_classes(result: Comparison, threshold: float | None) -> list[str]:
    scores, majority = result.table.loc[result.recommended], _majority_rate(result)
    is_no_better = (
        _accuracy(result, result.recommended, threshold) - majority < scores["accuracy_se"]
    )
    sentences = []
    if is_no_better or threshold is not None:
        always = _(
            "Always answering with the commonest class is right {majority} of the time.",
            majority=percent(majority, 1),
        )
        sentences.append(always)
    if is_no_better and threshold is None:
        sentences.append(_("The model does no better at that: it serves to rank the rows by risk."))
    if not np.isnan(scores["auc"]):
        ranking = _(
            "Given one row in a class and one outside it, the model tells which is which {share} of"
            " the time (AUC {auc}; 0.5 is chance).",
            share=percent(scores["auc"], int(scores["auc"] > 0.99)),
            auc=fixed(scores["auc"], 3),
        )
        sentences.append(ranking)
    return sentences


def _against_baseline(result: Comparison) -> str:
    key = result.measures[0]
    scores = result.state.cv_results.table[key]
    return _(
        "On rows that it has not seen, it scores {own} ({measure}), against {baseline} without a"
        " model.",
        own=number(scores[result.recommended]),
        measure=measure_label(key),
        baseline=number(scores["baseline"]),
    )


def _error_text(units: Units, size: float) -> str:
    return share(size) if units.is_relative else roughly(size)


def _median_error_text(result: Comparison, name: str) -> str:
    return _error_text(
        Units.of(result.state.sample), error_quantiles(result.state.cv_results, name).median
    )


def _trade_offs(result: Comparison, threshold: float | None) -> list[str]:
    """What a simpler model costs, in figures: readers know better than we do what is large."""
    state, names = result.state, list(result.models)
    name, best = result.recommended, result.most_accurate
    if not state.beats_baseline or name != state.cv_results.simplest_as_good(names):
        return []  # it was not chosen by its loss
    if best != name:
        reason = _(
            "The lowest held-out loss is that of {best}, but its lead is small and within one"
            " standard error, so the simpler model is preferred.",
            best=quote(model_label(best)),
        )
        return [" ".join([reason, *_cost(result, name, best, threshold)])]
    simpler = [model for model in names[: names.index(name)] if model != "baseline"]
    if not simpler:
        return []
    readable = [model for model in simpler if model in MODELS and not MODELS[model].interpolates]
    rivals = (min(group, key=result.table["gap"].get) for group in (simpler, readable) if group)
    costs = (s for rival in dict.fromkeys(rivals) for s in _cost(result, rival, name, threshold))
    return [" ".join([_("It has the lowest held-out loss."), *costs])]


def _cost(result: Comparison, simpler: str, best: str, threshold: float | None) -> Iterator[str]:
    """Nothing is said of a difference that the figures are too coarse to show."""
    pair, measure = (simpler, best), result.measures[0]
    names = {"simpler": quote(model_label(simpler)), "best": quote(model_label(best))}
    of_simpler, of_best = map(number, result.table.loc[list(pair), measure])
    if of_simpler == of_best:
        return
    title = measure_label(measure)
    yield _(
        "Choosing {simpler} over {best} raises the held-out error ({measure}) from {other} to"
        " {own}.",
        measure=title if title.isupper() else title[0].lower() + title[1:],
        own=of_simpler,
        other=of_best,
        **names,
    )
    if "accuracy" in result.measures:
        of_simpler, of_best = (percent(_accuracy(result, name, threshold), 1) for name in pair)
        if of_simpler != of_best:
            yield _(
                "It is then right {own} of the time instead of {other}.",
                own=of_simpler,
                other=of_best,
            )
    elif Units.of(result.state.sample).is_transformed:
        of_simpler, of_best = (_median_error_text(result, name) for name in pair)
        sizes = [error_quantiles(result.state.cv_results, name).median for name in pair]
        if (
            of_simpler != of_best and sizes[0] > sizes[1]
        ):  # models are ranked by their squared misses
            yield _(
                "The median miss is then {own} instead of {other}.", own=of_simpler, other=of_best
            )
