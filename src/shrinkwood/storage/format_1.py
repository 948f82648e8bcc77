"""From format 1, that of release 0.1.0, to format 2. An old model keeps the results it gave."""

from copy import deepcopy
from typing import Any

_CLASSES = {"Triangle": "QRFactor"}
_INFERENCE = {"_estimate_": "estimate_", "_statistics_": "statistics_", "_triangle_": "qr_"}
_RENAMED: dict[str, dict[str, str]] = {
    "OLS": _INFERENCE,
    "GLM": _INFERENCE,
    "BestSubset": {"_triangle_": "qr_"},
}
_NOTHING_TO_NAME = {"separated_": [], "duplicates_": {}}
_ADDED: dict[str, dict[str, Any]] = {
    # The baseline class was the first in sorted order, and levels were not counted.
    "Design": {"baseline": None, "level_counts": {}},
    "Estimate": {"clusters": ()},
    "Vocabulary": {"joins_ligatures": False},
    **dict.fromkeys(["Ridge", "Lasso", "ElasticNet"], _NOTHING_TO_NAME),
}


def upgrade(name: str, settings: dict[str, Any], state: dict[str, Any]) -> str:
    if not state:  # an unfitted model, given to another as a setting
        return name
    for old, new in _RENAMED.get(name, {}).items():
        state[new] = state.pop(old)
    state |= deepcopy(_ADDED.get(name, {}))
    if name in ("OLS", "GLM"):
        state["_se_"] = settings["se"]
    return _CLASSES.get(name, name)
