"""Trees, forests and boosting, on one column coder and one tree format."""

from importlib import import_module
from typing import Any

_NAMES = {
    "boosting": "BoostingRegressor BoostingClassifier",
    "causal": "CausalForest",
    "forest": "ForestRegressor ForestClassifier",
    "tree": "TreeRegressor TreeClassifier",
}
_HOME = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
