"""The only classes that a model file can name.

A key is part of the file format and never changes; its value follows the class when it moves.
"""

from functools import cache
from importlib import import_module


def _exported(package: str, names: str) -> dict[str, str]:
    return {
        name: f"shrinkwood.{package}:{name}" if "." in package else f"shrinkwood:{name}"
        for name in names.split()
    }


ESTIMATORS = {
    **_exported("linear", "OLS GLM BestSubset"),
    **_exported("penalized", "Ridge Lasso ElasticNet"),
    **_exported("trees", "TreeRegressor TreeClassifier ForestRegressor ForestClassifier"),
    **_exported("trees", "BoostingRegressor BoostingClassifier CausalForest"),
    **_exported("learners", "KNNRegressor KNNClassifier SVMRegressor SVMClassifier"),
    **_exported("learners", "MLPRegressor MLPClassifier LDA NaiveBayes PNN"),
    **_exported("ensembles.stacking", "Ensemble"),
    **_exported("unsupervised", "KMeans Hierarchical PCA TextFeatures"),
    **_exported("ensembles.bagging", "BaggingRegressor BaggingClassifier"),
    **_exported("linear.baseline", "Baseline"),
}

# Dataclasses and named tuples of fitted state.
RECORDS = {
    "Basis": "shrinkwood.linear.basis:Basis",
    "Design": "shrinkwood.design.design:Design",
    "Discriminant": "shrinkwood.learners.discriminant:Discriminant",
    "Domain": "shrinkwood.design.domain:Domain",
    "ErrorModel": "shrinkwood.trees.intervals:ErrorModel",
    "Estimate": "shrinkwood.linear.estimate:Estimate",
    "Expression": "shrinkwood.design.expressions:Expression",
    "Fills": "shrinkwood.design.fills:Fills",
    "Formula": "shrinkwood.design.formula:Formula",
    "KeptRows": "shrinkwood.learners.kept_rows:KeptRows",
    "Layout": "shrinkwood.design.layout:Layout",
    "Machines": "shrinkwood.learners.machines:Machines",
    "Neighbours": "shrinkwood.learners.neighbours:Neighbours",
    "Network": "shrinkwood.learners.mlp:Network",
    "Parzen": "shrinkwood.learners.pnn:Parzen",
    "Scaling": "shrinkwood.design.scaling:Scaling",
    "Path": "shrinkwood.penalized.problem:Path",
    "Schema": "shrinkwood.design.columns:Schema",
    "Trees": "shrinkwood.trees.packed:Trees",
    "Triangle": "shrinkwood.linear.qr:QRFactor",
    "Vocabulary": "shrinkwood.design.text:Vocabulary",
}

# Values of the `cv` setting.
SPLITTERS = {
    name: f"sklearn.model_selection:{name}"
    for name in (
        "GroupKFold",
        "GroupShuffleSplit",
        "KFold",
        "LeaveOneGroupOut",
        "LeaveOneOut",
        "LeavePGroupsOut",
        "LeavePOut",
        "PredefinedSplit",
        "RepeatedKFold",
        "RepeatedStratifiedKFold",
        "ShuffleSplit",
        "StratifiedGroupKFold",
        "StratifiedKFold",
        "StratifiedShuffleSplit",
        "TimeSeriesSplit",
    )
}
CLASSES = {"estimator": ESTIMATORS, "record": RECORDS, "splitter": SPLITTERS}


def class_at(place: str) -> type:
    module, name = place.split(":")
    return getattr(import_module(module), name)


@cache
def entry_of(cls: type) -> tuple[str, str] | None:
    """The kind and the stable name of a listed class. A subclass is not listed."""
    for kind, places in CLASSES.items():
        for name, place in places.items():
            if place.endswith(f":{cls.__name__}") and class_at(place) is cls:
                return kind, name
    return None
