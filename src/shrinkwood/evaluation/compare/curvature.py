"""Whether flexible models clearly beat the linear ones, and which terms are non-linear."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from shrinkwood.audit.inputs import Shortfall
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.evaluation.cross_validation.cv_results import CVResults
from shrinkwood.evaluation.metrics.measures import MEASURES
from shrinkwood.evaluation.metrics.scorer import Scorer

if TYPE_CHECKING:
    from shrinkwood.additive.gam import GAM

_REGULARIZED = ("subset", "lasso", "elastic-net", "ridge")
_FLEXIBLE = (
    "gam",
    "tree",
    "knn",
    "pnn",
    "bagging",
    "forest",
    "boosting",
    "kernel-ridge",
    "svm",
    "mlp",
    "ensemble",
)
_LEAST_GAIN = 0.03
_ONE_SE_LEVEL = 0.6827


def linear_shortfall(
    cv_results: CVResults, plain: str, additive: Callable[[], Any]
) -> Shortfall | None:
    """The best linear model is the one to beat: a plain one may only have too many terms."""
    table, scorer, fitted = cv_results.table, cv_results.scorer, cv_results.predictions
    linear = [name for name in (plain, *_REGULARIZED) if name in fitted]
    flexible = [name for name in _FLEXIBLE if name in fitted]
    if not (linear and flexible):
        return None
    best_linear, best = (min(names, key=table["gap"].get) for names in (linear, flexible))
    to_beat = min(best_linear, "baseline", key=table["gap"].get)
    losses = {name: scorer.loss(fitted[name]) for name in (to_beat, *flexible)}
    min_gain = _LEAST_GAIN * scorer.mean(losses[to_beat]).value
    if linear == [plain]:  # with rows enough, it would close half of its gap to the training loss
        measure = scorer.family.measures[0]
        held_out, training = table.loc[plain, [measure, f"train_{measure}"]]
        power = MEASURES[measure].power
        min_gain += max(0, held_out**power - training**power) / 2
    min_gain = max(min_gain, 1e-9 * table.loc["baseline", "gap"])  # exact fits differ by round-off
    if not any(_is_beaten(scorer, losses[to_beat], losses[name], min_gain) for name in flexible):
        return None
    try:
        curved = curved_columns(additive())
    except ShrinkwoodError:  # a table that no additive model takes
        curved = []
    return Shortfall(plain if plain in fitted else best_linear, best, curved)


def _is_beaten(scorer: Scorer, loss: np.ndarray, rival: np.ndarray, min_gain: float) -> bool:
    """Each fold's gain is relative to its losses, or one that is far larger would hide the rest."""
    if scorer.mean(loss - rival).value <= min_gain:
        return False
    fold = scorer.fold
    scale = np.bincount(fold, loss + rival)[fold] / np.bincount(fold)[fold]
    gain = scorer.mean((loss - rival) / np.where(scale > 0, scale, 1))
    return bool(gain.value > 2 * gain.std_error)


def curved_columns(model: "GAM") -> list[str]:
    """Those whose shape leaves a straight line by more than its standard error, most first.

    Correlated columns blur each other's shapes, so one half as non-linear is named too.
    """
    terms = model.terms_
    smooth = terms.index[(terms["kind"] == "smooth") & (terms["edf"] > 1.5)]
    departures = {term: _nonlinearity(model.shape(term, level=_ONE_SE_LEVEL)) for term in smooth}
    largest = max((size for size, is_clear in departures.values() if is_clear), default=np.inf)
    curved = [
        t for t, (size, is_clear) in departures.items() if size > largest / (4 if is_clear else 2)
    ]
    curved.sort(key=lambda term: -departures[term][0])
    return list(dict.fromkeys(c for term in curved for c in model.design_.formula.sources_of(term)))


def _nonlinearity(shape: pd.DataFrame) -> tuple[float, bool]:
    """The root mean square distance to the nearest line, and whether it exceeds the noise."""
    curves = (
        [of_class for _, of_class in shape.groupby("class")] if shape.index.nlevels > 1 else [shape]
    )
    departures = []
    for curve in curves:
        x = curve.index.get_level_values(-1).to_numpy(float)
        shares, effect = curve["share"].to_numpy(), curve["effect"].to_numpy()
        line = np.polynomial.Polynomial.fit(x, effect, 1, w=np.sqrt(shares))
        square = np.average((effect - line(x)) ** 2, weights=shares)
        noise = np.average((curve["high"] - effect) ** 2, weights=shares)
        departures.append((bool(square > 1.5 * noise), float(np.sqrt(square))))
    is_clear, size = max(departures)
    return size, is_clear
