"""Balance and sensitivity: what a fit records of its predictors, and the tables made from it."""

from dataclasses import replace
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood.causal.averages import TARGETS
from shrinkwood.causal.balance import Predictors, differences, predictors_of
from shrinkwood.causal.contrast import Contrast
from shrinkwood.causal.fixed_effects import UnitEffects
from shrinkwood.causal.sensitivity import BiasBounds, observed_strengths
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError, check_choice, check_number
from shrinkwood.runtime.parallel.threads import single_blas

if TYPE_CHECKING:
    from shrinkwood.causal.effect_model import EffectModel

Checks = dict[str, pd.DataFrame]


def recorded(sample: Sample, contrast: Contrast, is_within_units: bool) -> Checks:
    """All that the checks need of the predictors, which a model does not keep.

    With fixed effects, only what varies within their levels can confound.
    """
    predictors, y = predictors_of(sample, contrast.sampling.weights > 0), sample.y
    if is_within_units:
        sweep = UnitEffects(sample).sweep
        centred = predictors.values.T - np.nanmean(predictors.values, axis=1)
        values = sweep(np.nan_to_num(centred)).T
        varies = np.count_nonzero(values, axis=1) > 0
        names = (list(compress(labels, varies)) for labels in predictors[1:])
        predictors, y = Predictors(values[varies], *names), sweep(y)
        contrast = replace(contrast, treatment=sweep(contrast.treatment))
    with single_blas:
        return {
            "balance": differences(predictors, contrast),
            "strengths": observed_strengths(predictors, y, contrast),
        }


def chosen_target(model: "EffectModel", target: str | None) -> str:
    if target is None:
        return next(iter(model.usable_targets()), "all")
    check_choice("target", target, TARGETS)
    return target


def balance(model: "EffectModel", record: Checks, target: str | None) -> pd.DataFrame:
    target, table = chosen_target(model, target), record["balance"]
    table = table.drop(columns=list(TARGETS)).assign(after=table[target]).rename_axis("predictor")
    table.attrs["target"] = target
    return table


def require_one_contrast(model: "EffectModel") -> None:
    first, *others = model.protocol.contrasts()
    if others:
        raise ShrinkwoodError(
            "The bounds on a confounder's bias compare two arms. Fit the model on the rows of two."
        )
    if first.instrument_residuals is not None:
        raise ShrinkwoodError(
            "An instrument already allows for omitted confounders of the treatment. To probe the"
            " instrument itself, fit a model that has it as the treatment."
        )


def sensitivity(
    model: "EffectModel",
    record: Checks,
    target: str | None,
    level: float,
    strength: tuple[float, float] | None,
) -> pd.DataFrame:
    contrast = model.protocol.contrast()
    model.protocol.check_has_errors()
    if strength is not None:
        if np.shape(strength) != (2,):
            raise ShrinkwoodError("strength must be two shares, such as (0.04, 0.03).")
        for share in strength:
            check_number("strength", share, 0, 1, strict=True)
    if contrast.labels is None and target not in (None, "overlap"):
        raise ShrinkwoodError(
            "For a dose or with fixed effects, the bounds are those of target='overlap'."
        )
    target = "overlap" if contrast.labels is None else chosen_target(model, target)
    effect = model.average_effect(level=level, target=target)
    table = BiasBounds(contrast, target, effect).table(record["strengths"], strength)
    table.attrs["target"] = target
    return table
