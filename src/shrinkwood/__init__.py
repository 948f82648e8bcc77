"""From a spreadsheet to a model you can defend.

Names are imported on first use, so that importing the package loads nothing numerical.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_SUBPACKAGES = ("datasets", "plot")
_NAMES = {
    "errors": "ShrinkwoodError",
    "tables": "read_table write_table",
    "linear": "OLS GLM BestSubset anova",
    "penalized": "Ridge Lasso ElasticNet",
    "trees": "TreeRegressor TreeClassifier ForestRegressor ForestClassifier"
    " BoostingRegressor BoostingClassifier CausalForest",
    "learners": "KNNRegressor KNNClassifier SVMRegressor SVMClassifier MLPRegressor MLPClassifier"
    " LDA NaiveBayes PNN",
    "unsupervised": "KMeans Hierarchical PCA TextFeatures",
    "validation.bagging": "BaggingRegressor BaggingClassifier",
    "validation.bias_variance": "bias_variance",
    "validation.bootstrap": "bootstrap",
    "validation.compare": "compare",
    "validation.ensemble": "Ensemble",
    "validation.importance": "importance",
    "validation.partial_dependence": "partial_dependence",
    "validation.split": "split",
    "validation.stability": "stability",
    "storage": "save load",
    "reporting": "report",
}
_HOME = {name: module for module, names in _NAMES.items() for name in names.split()}
__all__ = [*_HOME, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
