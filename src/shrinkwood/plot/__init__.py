"""Figures. Each takes a fitted model or a result table and returns a Matplotlib figure."""

from importlib import import_module
from typing import Any

_NAMES = {
    "explain": "importance partial_dependence boundary",
    "trees": "tree pruning tree_count effects",
    "penalized": "path cv_curve stability",
    "unsupervised": "clusters elbow dendrogram scree biplot words",
    # No module may share a name with a figure, or importing it would hide the function.
    "linear": "pairs fit residuals coefficients subsets bootstrap",
    "validation": "comparison roc calibration predicted_against_observed bias_variance",
}
_HOME = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
