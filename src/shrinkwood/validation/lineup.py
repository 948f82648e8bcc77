"""The names by which `compare` and the command line know the models."""

from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from shrinkwood.errors import ShrinkwoodError, suggestion

if TYPE_CHECKING:
    from shrinkwood.core.base import Model
    from shrinkwood.design.response import Task

# From the simplest model to the hardest to explain, which is the order of preference in a tie.
# "{}" stands for Regressor or Classifier.
_CLASSES = {
    "baseline": "validation.baseline:Baseline",
    "ols": "linear:OLS",
    **dict.fromkeys(["logit", "probit", "poisson", "multinomial"], "linear:GLM"),
    "subset": "linear:BestSubset",
    "lasso": "penalized:Lasso",
    "elastic-net": "penalized:ElasticNet",
    "ridge": "penalized:Ridge",
    "lda": "learners:LDA",
    "naive-bayes": "learners:NaiveBayes",
    "tree": "trees:Tree{}",
    "knn": "learners:KNN{}",
    "pnn": "learners:PNN",
    "bagging": "validation.bagging:Bagging{}",
    "forest": "trees:Forest{}",
    "boosting": "trees:Boosting{}",
    "svm": "learners:SVM{}",
    "mlp": "learners:MLP{}",
    "ensemble": "validation.ensemble:Ensemble",
}
_FIT_ONLY = {
    "causal-forest": "trees:CausalForest",
    "kmeans": "unsupervised:KMeans",
    "hierarchical": "unsupervised:Hierarchical",
    "pca": "unsupervised:PCA",
}
PREDICTORS = tuple(_CLASSES)
NAMES = (*_CLASSES, *_FIT_ONLY)


def plain_model(task: "Task", n_classes: int = 0) -> str:
    """The name of the unpenalised linear model for a task."""
    if task == "classification":
        return "logit" if n_classes <= 2 else "multinomial"
    return "poisson" if task == "count" else "ols"


def default_lineup(task: "Task", n_classes: int = 0) -> list[str]:
    return [
        "baseline",
        plain_model(task, n_classes),
        "lasso",
        "ridge",
        "tree",
        "forest",
        "boosting",
    ]


def model_class(name: str, task: "Task") -> type["Model"]:
    if name not in NAMES:
        raise ShrinkwoodError(f"There is no model named {name!r}. {suggestion(name, NAMES)}")
    module, pattern = (_CLASSES | _FIT_ONLY)[name].split(":")
    kind = "Classifier" if task == "classification" else "Regressor"
    found: type[Model] = getattr(import_module(f"shrinkwood.{module}"), pattern.format(kind))
    return found


def make_model(name: str, task: "Task", n_classes: int = 0, **shared: Any) -> "Model":
    """The named model, set up for the task. Of `shared`, it gets the settings that it has."""
    cls = model_class(name, task)
    plain = plain_model(task, n_classes)
    family = name if cls.__name__ == "GLM" else "gaussian" if plain == "ols" else plain
    settings = {"task": task, "family": family} | shared
    if cls.__name__ == "BoostingRegressor":
        settings.setdefault("loss", "poisson" if task == "count" else "squared")
    accepted = signature(cls).parameters
    return cls(**{key: value for key, value in settings.items() if key in accepted})
