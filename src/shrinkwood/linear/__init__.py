"""Unpenalised linear models: inference, diagnosis and the search for subsets."""

from importlib import import_module
from typing import Any

_HOME = {"OLS": "ols", "GLM": "glm", "BestSubset": "subset", "anova": "nested"}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
