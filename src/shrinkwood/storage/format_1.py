"""From format 1, that of release 0.1.0, to format 2. An old model keeps its predictions."""

from copy import deepcopy
from typing import Any

import numpy as np

from shrinkwood.families import family_named
from shrinkwood.storage.rules import rules_for

_LINEAR, _PENALIZED = ("OLS", "GLM"), ("Ridge", "Lasso", "ElasticNet")
_BAGGING = ("BaggingRegressor", "BaggingClassifier")

_CLASSES = {"Triangle": "QRFactor"}
_RENAMED: dict[tuple[str, ...], dict[str, str]] = {
    _LINEAR: {"_estimate_": "estimate_", "_statistics_": "statistics_", "_triangle_": "qr_"},
    _PENALIZED: {"spread_": "std_"},
    ("BestSubset",): {
        "_triangle_": "qr_",
        "_estimated_": "estimated_",
        "_log_weights_": "log_weights_",
        "_n_": "n_obs_",
    },
}
# Each value stands for what 0.1.0 did: no baseline but the first class, no count of the levels...
_ADDED: dict[tuple[str, ...], dict[str, Any]] = {
    ("Design",): {"baseline": None, "level_counts": {}, "instruments": None, "event": None},
    ("Formula",): {"absorbed": [], "instrumented": [], "instruments": [], "strata": []},
    ("Schema",): {"absorbed": [], "lags": {}, "panel": None},
    ("Estimate",): {"few_clusters": None},
    ("Vocabulary",): {"joins_ligatures": False},
    _PENALIZED: {"separated_": [], "duplicates_": {}},
    _BAGGING: {"_level_counts_": {}},
}
_BRIER_COLUMNS: dict[str, tuple[str, Any]] = {
    "BaggingClassifier": ("_curve_", np.s_[:]),
    "ForestClassifier": ("_curve_", np.s_[:, 1]),
    "TreeClassifier": ("_path_", np.s_[:, 3:5]),
}


def upgrade(name: str, settings: dict[str, Any], state: dict[str, Any]) -> str:
    if name == "Ensemble":
        _spell_out_defaults(settings)
    if not state:  # an unfitted model, given to another as a setting
        return name
    for old, new in rules_for(name, _RENAMED).items():
        state[new] = state.pop(old)
    state |= deepcopy(rules_for(name, _ADDED))
    if name in _LINEAR:
        state["se_"] = settings["se"]
    if len(state.get("classes_", ())) == 2:
        _halve_brier_scores(name, state)
    if name == "Estimate":
        state["family"] = family_named(state["family"])
    return _CLASSES.get(name, name)


def _spell_out_defaults(settings: dict[str, Any]) -> None:
    """None now means learned shares, and other members."""
    if settings["shares"] is None:
        settings["shares"] = "equal"
    if settings["estimators"] is None and not isinstance(settings["formula"], list | tuple):
        settings["estimators"] = ["lasso", "forest", "boosting"]


def _halve_brier_scores(name: str, state: dict[str, Any]) -> None:
    """They were summed over both classes, which is twice the usual convention."""
    for key in {"oob_loss_", "tuning_"} & state.keys():
        state[key] = None if state[key] is None else state[key] / 2
    if name in _BRIER_COLUMNS:
        key, columns = _BRIER_COLUMNS[name]
        state[key][columns] /= 2
