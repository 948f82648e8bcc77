"""The names by which `compare` and the command line know the models."""

from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any

from shrinkwood.errors import ShrinkwoodError, suggestion

if TYPE_CHECKING:
    from shrinkwood.design.response import Task
    from shrinkwood.estimator.base import Model

# From the simplest model to the hardest to explain, which is the order of preference in a tie.
# "{}" stands for Regressor or Classifier.
_CLASSES = {
    "baseline": "linear.baseline:Baseline",
    "ols": "linear.ols:OLS",
    **dict.fromkeys(["logit", "probit", "poisson", "multinomial"], "linear.glm:GLM"),
    "subset": "linear.subsets.best:BestSubset",
    "lasso": "penalized.lasso:Lasso",
    "elastic-net": "penalized.lasso:ElasticNet",
    "ridge": "penalized.ridge:Ridge",
    "lda": "learners.lda:LDA",
    "naive-bayes": "learners.naive_bayes:NaiveBayes",
    "tree": "trees.tree:Tree{}",
    "knn": "learners.knn:KNN{}",
    "pnn": "learners.pnn:PNN",
    "bagging": "ensembles.bagging:Bagging{}",
    "forest": "trees.forest:Forest{}",
    "boosting": "trees.boosting.estimators:Boosting{}",
    "svm": "learners.svm:SVM{}",
    "mlp": "learners.mlp:MLP{}",
    "ensemble": "ensembles.stacking:Ensemble",
}
_FIT_ONLY = {
    "causal-forest": "causal.forest:CausalForest",
    "kmeans": "unsupervised.kmeans:KMeans",
    "hierarchical": "unsupervised.hierarchical:Hierarchical",
    "pca": "unsupervised.pca:PCA",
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
