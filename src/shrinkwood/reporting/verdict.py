"""The first answer of a report: how well the response can be predicted, and by which model."""

import numpy as np

from shrinkwood.estimator.registry import MODELS, model_label
from shrinkwood.evaluation.comparison import Comparison
from shrinkwood.evaluation.measures import measure_label
from shrinkwood.evaluation.misses import Units, misses
from shrinkwood.language import _, localised, number, percent, quote
from shrinkwood.reporting import survival
from shrinkwood.reporting.naming import positive_class, roughly, share, titled_column


def response_title(result: Comparison) -> str:
    evidence = result.evidence
    return quote(titled_column(evidence.table, Units.of(evidence.sample).name))


def headline(result: Comparison) -> str:
    name, response = result.recommended, response_title(result)
    if not result.evidence.beats_baseline:
        return _("No model beats the baseline")
    if "concordance" in result.measures:
        return survival.headline(result)
    if "accuracy" in result.measures:
        accuracy = result.evidence.cv_results.table["accuracy"]
        return _(
            "{response} is predicted correctly {accuracy} of the time, against {majority} without"
            " a model",
            response=response,
            accuracy=percent(accuracy[name], 1),
            majority=percent(accuracy["baseline"], 1),
        )
    if "rmse" in result.measures:
        return _(
            "Half of the predictions of {response} miss by less than {miss}, against {baseline}"
            " without a model",
            response=response,
            miss=_median_miss(result, name),
            baseline=_median_miss(result, "baseline"),
        )
    return _("Recommended model: {model}", model=model_label(name))


def verdict(result: Comparison) -> list[str]:
    """How good the recommended model is, then what a simpler one would cost."""
    if not result.evidence.beats_baseline:
        sentences = [
            _(
                "On rows that they have not seen, the models predict {response} no better than a"
                " rule that ignores every predictor.",
                response=response_title(result),
            )
        ]
    elif "accuracy" in result.measures:
        sentences = [_recommendation(result), *_about_classes(result)]
    elif "concordance" in result.measures:
        sentences = [_recommendation(result), *survival.about_predictions(result)]
    elif "rmse" in result.measures:
        sentences = [_recommendation(result), *_about_numbers(result)]
    else:
        sentences = [_against_baseline(result)]
    if result.evidence.sample.n_classes == 2:
        sentences.append(_("The positive class is {name}.", name=positive_class(result)))
    events = [survival.about_events(result.evidence)] if "concordance" in result.measures else []
    return [*events, " ".join(sentences), *_trade_offs(result)]


def _recommendation(result: Comparison) -> str:
    return _(
        "Recommended model: {model}, tested on {count} rows that it had not seen.",
        model=model_label(result.recommended),
        count=number(len(set(result.evidence.cv_results.scorer.rows.tolist()))),
    )


def _about_numbers(result: Comparison) -> list[str]:
    evidence, name = result.evidence, result.recommended
    units, own = Units.of(evidence.sample), misses(evidence.cv_results, name)
    scores = evidence.cv_results.table
    large = _miss(units, own.nine_in_ten)
    spread = _("One prediction in ten misses by more than {large}.", large=large)
    if units.is_relative:
        spread += " " + _(
            "In the units of {response}, the median miss is {size}.",
            response=response_title(result),
            size=roughly(own.median_size),
        )
    r2 = localised(f"{scores.loc[name, 'r2']:z.2f}")
    if units.is_transformed:
        fitted = quote(evidence.sample.design.response_name)
        return [spread, _("Its R² on {response} is {r2} (1 is perfect).", response=fitted, r2=r2)]
    fit = _(
        "Its R² is {r2} (1 is perfect), and its RMSE {error}, against {baseline} for always"
        " answering with the mean.",
        r2=r2,
        error=number(scores.loc[name, "rmse"]),
        baseline=number(scores.loc["baseline", "rmse"]),
    )
    return [spread, fit]


def _about_classes(result: Comparison) -> list[str]:
    scores, name = result.evidence.cv_results.table, result.recommended
    own = scores.loc[name]
    sentences = [
        _(
            "Always answering with the commonest class is right {majority} of the time.",
            majority=percent(scores.loc["baseline", "accuracy"], 1),
        )
    ]
    if own["accuracy"] - scores.loc["baseline", "accuracy"] < own["accuracy_se"]:
        sentences.append(_("The model does no better at that: it serves to rank the rows by risk."))
    if not np.isnan(own["auc"]):
        ranking = _(
            "Given one row in a class and one outside it, the model tells which is which {share} of"
            " the time (AUC {auc}; 0.5 is chance).",
            share=percent(own["auc"], int(own["auc"] > 0.99)),
            auc=localised(f"{own['auc']:.3f}"),
        )
        sentences.append(ranking)
    return sentences


def _against_baseline(result: Comparison) -> str:
    key = result.measures[0]
    scores = result.evidence.cv_results.table[key]
    return _(
        "On rows that it has not seen, it scores {own} ({measure}), against {baseline} without a"
        " model.",
        own=number(scores[result.recommended]),
        measure=measure_label(key),
        baseline=number(scores["baseline"]),
    )


def _miss(units: Units, size: float) -> str:
    return share(size) if units.is_relative else roughly(size)


def _median_miss(result: Comparison, name: str, *, finely: bool = False) -> str:
    units, size = Units.of(result.evidence.sample), misses(result.evidence.cv_results, name).median
    return percent(size, 1) if finely and units.is_relative else _miss(units, size)


def _trade_offs(result: Comparison) -> list[str]:
    """What a simpler model costs, in figures: readers know better than we do what is large."""
    name, best, names = result.recommended, result.most_accurate, list(result.models)
    if best != name:
        reason = _(
            "The lowest held-out loss is that of {best}, but its lead is small and within one"
            " standard error, so the simpler model is preferred.",
            best=quote(model_label(best)),
        )
        return [f"{reason} {_cost(result, name, best)}"]
    simpler = [own for own in names[: names.index(name)] if own != "baseline"]
    if not (simpler and result.evidence.beats_baseline):
        return []
    readable = [own for own in simpler if own in MODELS and not MODELS[own].interpolates]
    rivals = (min(group, key=result.table["gap"].get) for group in (simpler, readable) if group)
    costs = (_cost(result, rival, name) for rival in dict.fromkeys(rivals))
    return [" ".join([_("It has the lowest held-out loss."), *costs])]


def _cost(result: Comparison, simpler: str, best: str) -> str:
    sample, own, other = result.evidence.sample, *(result.table.loc[n] for n in (simpler, best))
    names = {"simpler": quote(model_label(simpler)), "best": quote(model_label(best))}
    if "accuracy" in result.measures:
        return _(
            "Choosing {simpler} over {best} means being right {own} of the time instead of {other},"
            " with a log loss of {own_loss} instead of {other_loss}.",
            own=percent(own["accuracy"], 1),
            other=percent(other["accuracy"], 1),
            own_loss=number(own["log_loss"]),
            other_loss=number(other["log_loss"]),
            **names,
        )
    if "concordance" in result.measures:
        return _(
            "Choosing {simpler} over {best} means an integrated Brier score of {own} instead of"
            " {other}.",
            own=number(own["brier"], 4),
            other=number(other["brier"], 4),
            **names,
        )
    if "rmse" not in result.measures:
        return ""
    costless = _("Choosing {simpler} over {best} adds nothing to the typical miss.", **names)
    if Units.of(sample).is_transformed:
        own_miss, other_miss = (misses(result.evidence.cv_results, n) for n in (simpler, best))
        if own_miss.median <= other_miss.median:  # models are ranked by their squared misses
            return costless
        return _(
            "Choosing {simpler} over {best} means a median miss of {own} instead of {other}.",
            own=_median_miss(result, simpler, finely=True),
            other=_median_miss(result, best, finely=True),
            **names,
        )
    names["response"] = response_title(result)
    if own["rmse"] <= other["rmse"]:  # counts are ranked by their deviance
        return costless
    return _(
        "Choosing {simpler} over {best} adds {cost} to the typical miss of {response}, or {share}"
        " (an RMSE of {own} instead of {other}).",
        cost=number(own["rmse"] - other["rmse"], 2),
        share=percent(own["rmse"] / other["rmse"] - 1, 1) if other["rmse"] else "∞",
        own=number(own["rmse"]),
        other=number(other["rmse"]),
        **names,
    )
