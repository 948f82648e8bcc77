"""From format 2, that of release 0.2.0, to format 3. An old model keeps its results."""

from copy import deepcopy
from typing import Any

from shrinkwood.estimator.conformal import Calibration
from shrinkwood.storage.rules import rules_for

_RENAMED: dict[tuple[str, ...], dict[str, str]] = {}
# Each value stands for what 0.2.0 did.
_ADDED: dict[tuple[str, ...], dict[str, Any]] = {
    ("Formula",): {"spanned": []},
    ("Panel",): {"calendar": None},
}


def upgrade(name: str, settings: dict[str, Any], state: dict[str, Any]) -> str:
    if not state:  # an unfitted model, given to another as a setting
        return name
    for old, new in rules_for(name, _RENAMED).items():
        if old in state:
            state[new] = state.pop(old)
    state |= deepcopy(rules_for(name, _ADDED))
    if "_smearing_" in state:
        state["_residuals_"] = Calibration.of_smearing(state.pop("_smearing_"), curves=[])
    if name == "ErrorModel":
        state["n"] = float(len(state["scores"]))
    return name
