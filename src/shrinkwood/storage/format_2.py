"""From format 2, that of release 0.2.0, to format 3. An old model keeps its results."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

from shrinkwood.design.roles import columns_named
from shrinkwood.estimator.conformal import Calibration
from shrinkwood.families.binomial import counts_trials
from shrinkwood.inference.clustered import Clustered
from shrinkwood.inference.covariance import Covariance
from shrinkwood.storage.rules import rules_for

_RENAMED: dict[tuple[str, ...], dict[str, str]] = {}
# Each value stands for what 0.2.0 did.
_ADDED: dict[tuple[str, ...], dict[str, Any]] = {
    ("Formula",): {"spanned": [], "random": []},
    ("Calibration",): {"unseen_factors": ()},
    ("Contrast",): {"baseline_outcomes": None},
    ("Design",): {"statuses": None},
    ("FittedTerms",): {"found": ()},
    ("Schema",): {"ordered": []},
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
    if name == "SeveralWays":
        return _as_multiway(state)
    if name == "Estimate":
        state["covariance"] = _as_covariance(state)
    if name in ("OLS", "GLM", "Cox"):
        _record_errors(name, settings, state)
    return name


def _as_multiway(state: dict[str, Any]) -> str:
    """Only the ways with few clusters were kept, and only for their tests."""
    matrix, df = state.pop("covariance"), state.pop("df")
    together = Clustered(matrix=matrix, df=df, columns=[], n_clusters=int(df) + 1)
    ways = [replace(together, cr2=cr2) for cr2 in state["ways"]]
    state |= vars(together) | {"ways": ways}
    return "MultiwayClustered"


def _as_covariance(state: dict[str, Any]) -> Covariance:
    """Its kind and its clusters were the model's, which fills them in."""
    matrix, df, correction = state["covariance"], state.pop("df"), state.pop("few_clusters")
    if isinstance(correction, Covariance):
        return correction
    return Clustered(matrix=matrix, df=df, columns=[], n_clusters=0, cr2=correction)


def _record_errors(name: str, settings: dict[str, Any], state: dict[str, Any]) -> None:
    kind, statistics, design = state.pop("se_"), state["statistics_"], state["design_"]
    is_default, covariance = settings["se"] is None, state["estimate_"].covariance
    weights: str | None = "sampling" if is_default and name != "OLS" else "precision"
    if settings["weights"] is None:
        weights = None
    elif "n_trials" in statistics and not counts_trials(design.formula.response):
        weights = "frequency"
    if "n_clusters" in statistics:
        cluster, first = settings["cluster"], [factor.name for factor in design.absorbed[:1]]
        columns = first if cluster is None else columns_named(cluster)
        covariance = replace(covariance, columns=columns, n_clusters=int(statistics["n_clusters"]))
    else:
        reason = "weights" if weights == "sampling" else "overdispersion"
        if "classes_" not in state and state["estimate_"].family.task == "proportion":
            reason = reason if "n_trials" in statistics else "shares"
        covariance = Covariance(
            matrix=covariance.matrix,
            df=covariance.df,
            kind=kind,
            reason=reason if is_default and kind != "classical" else None,
        )
    state["estimate_"] = replace(state["estimate_"], covariance=covariance)
    state["weight_kind_"] = weights
    if (stages := state.get("first_stage_")) is not None:
        strength = stages.filter(["f", "conditional_f"]).min(axis=1, skipna=False)
        stages["is_weak"] = ~(strength >= 10)
