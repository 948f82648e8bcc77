"""Whether flexible models clearly beat the linear ones, and which terms bend."""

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

_SHRUNK = ("subset", "lasso", "elastic-net", "ridge")
_FLEXIBLE = ("gam", "tree", "knn", "pnn", "bagging", "forest", "boosting", "svm", "mlp", "ensemble")
_LEAST_GAIN = 0.03
_ONE_ERROR = 0.6827


def linear_shortfall(
    cv_results: CVResults, plain: str, additive: Callable[[], Any]
) -> Shortfall | None:
    """The best linear model is the one to beat: a plain one may only have too many terms."""
    table, scorer, fitted = cv_results.table, cv_results.scorer, cv_results.predictions
    linear, flexible = (
        [n for n in names if n in fitted] for names in ((plain, *_SHRUNK), _FLEXIBLE)
    )
    if not (linear and flexible):
        return None
    line, best = (min(names, key=table["gap"].get) for names in (linear, flexible))
    to_beat = min(line, "baseline", key=table["gap"].get)
    losses = {name: scorer.loss(fitted[name]) for name in (to_beat, *flexible)}
    least = _LEAST_GAIN * scorer.mean(losses[to_beat]).value
    if linear == [plain]:  # with rows enough, it would close half of its gap to the training loss
        measure = scorer.family.measures[0]
        held_out, training = table.loc[plain, [measure, f"train_{measure}"]]
        power = MEASURES[measure].power
        least += max(0, held_out**power - training**power) / 2
    least = max(least, 1e-9 * table.loc["baseline", "gap"])  # exact fits differ by round-off
    if not any(_is_beaten(scorer, losses[to_beat], losses[name], least) for name in flexible):
        return None
    try:
        curved = curved_columns(additive())
    except ShrinkwoodError:  # a table that no additive model takes
        curved = []
    return Shortfall(plain if plain in fitted else line, best, curved)


def _is_beaten(scorer: Scorer, loss: np.ndarray, rival: np.ndarray, least: float) -> bool:
    """Each fold's gain is relative to its losses, or one that is far larger would hide the rest."""
    if scorer.mean(loss - rival).value <= least:
        return False
    fold = scorer.fold
    scale = np.bincount(fold, loss + rival)[fold] / np.bincount(fold)[fold]
    gain = scorer.mean((loss - rival) / np.where(scale > 0, scale, 1))
    return bool(gain.value > 2 * gain.error)


def curved_columns(model: "GAM") -> list[str]:
    """Those whose shape leaves a straight line by more than its error, the most bent first.

    Correlated columns blur each other's shapes, so one that bends half as much is named too.
    """
    terms = model.terms_
    smooth = terms.index[(terms["kind"] == "smooth") & (terms["edf"] > 1.5)]
    bends = {term: _bend(model.shape(term, level=_ONE_ERROR)) for term in smooth}
    most = max((size for size, is_clear in bends.values() if is_clear), default=np.inf)
    bent = [t for t, (size, is_clear) in bends.items() if size > most / (4 if is_clear else 2)]
    bent.sort(key=lambda term: -bends[term][0])
    return list(dict.fromkeys(c for term in bent for c in model.design_.formula.sources_of(term)))


def _bend(shape: pd.DataFrame) -> tuple[float, bool]:
    """The root mean square distance to the nearest line, and whether it is beyond the errors."""
    curves = [own for _, own in shape.groupby("class")] if shape.index.nlevels > 1 else [shape]
    bends = []
    for curve in curves:
        x = curve.index.get_level_values(-1).to_numpy(float)
        shares, effect = curve["share"].to_numpy(), curve["effect"].to_numpy()
        line = np.polynomial.Polynomial.fit(x, effect, 1, w=np.sqrt(shares))
        square = np.average((effect - line(x)) ** 2, weights=shares)
        noise = np.average((curve["high"] - effect) ** 2, weights=shares)
        bends.append((bool(square > 1.5 * noise), float(np.sqrt(square))))
    is_clear, size = max(bends)
    return size, is_clear
