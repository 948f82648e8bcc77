"""The one list of models: for `compare`, the commands, the report and model files.

Classes are named by strings, so reading the list imports nothing numerical.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib import import_module
from math import inf
from typing import TYPE_CHECKING, Any

from shrinkwood.errors import ShrinkwoodError, suggestion
from shrinkwood.language import _, deferred

if TYPE_CHECKING:
    from shrinkwood.design.response.kinds import Task

NUMBERS, CLASSES, COUNTS = ("regression", "count"), ("classification",), ("count",)
PREDICTIVE, NO_RESPONSE = NUMBERS + CLASSES, ("unsupervised",)
SHARES, TIMES = ("proportion",), ("survival",)
_ANY_FAMILY = PREDICTIVE + SHARES
_ANY_RESPONSE = _ANY_FAMILY + TIMES
_PATH, _CLUSTERS = ("path", "cv_curve", "words"), ("clusters", "elbow", "words")


@dataclass(frozen=True)
class Cost:
    """How a comparison economises on a model as the table grows. By default it never does.

    Attributes:
        most_cells: of a wide table, added over the training folds: about half a minute of work.
            Beyond, the default line-up skips the model, unless it has `rows_per_column`.
        rows_per_column: with as many, the model may well win, and is worth the wait.
        all_trees_up_to: rows, beyond which the folds of a regression grow half of the trees.
        on_a_sample: its settings on the sample of a large table.
        most_decomposed: sparse columns, beyond which folds cost less than leaving one out.
    """

    most_cells: float = inf
    rows_per_column: float = inf
    all_trees_up_to: float = inf
    on_a_sample: Mapping[str, Any] = field(default_factory=dict)
    most_decomposed: float = inf

    def is_worth_it(self, n_rows: int, n_columns: int, n_training_rows: int) -> bool:
        is_quick = n_columns * n_training_rows <= self.most_cells
        return is_quick or n_rows >= self.rows_per_column * n_columns


@dataclass(frozen=True)
class Entry:
    """A model as users name it.

    Attributes:
        place: "module:Class", where "{}" stands for Regressor or Classifier. A module that starts
            with a dot is one of ours.
        for_times: the place of the class for censored times, where that is another.
        rank: lower is simpler, and preferred in a tie. None if it does not predict the response.
        tasks: the responses that it takes.
        figures: the functions of `plot` that draw its fit, in the order of the report.
        is_default: whether `compare` tries it unasked, on the tasks that it takes.
        leaves_one_out: on numbers, it tunes itself by exact leave-one-out, with no folds.
        interpolates: it fits its training rows closely by design, which is no sign of overfit.
        kernels: the group of `warmup` that compiles its kernels, if they take long.
        settings: those that the name implies.
        comparing: those that keep a comparison's many fits quick.
    """

    name: str
    label: str
    place: str
    rank: float | None = None
    tasks: tuple[str, ...] = PREDICTIVE
    figures: tuple[str, ...] = ()
    is_default: bool = False
    leaves_one_out: bool = False
    interpolates: bool = False
    settings: Mapping[str, Any] = field(default_factory=dict)
    comparing: Mapping[str, Any] = field(default_factory=dict)
    for_times: str | None = None
    kernels: str | None = None
    cost: Cost = field(default_factory=Cost)

    @property
    def places(self) -> list[str]:
        places = {self.place.format(kind) for kind in ("Regressor", "Classifier")}
        return sorted(places | {self.for_times or min(places)})

    def model_class(self, task: "Task") -> Any:
        if task in TIMES and self.for_times:
            return class_at(self.for_times)
        return class_at(self.place.format("Classifier" if task in CLASSES else "Regressor"))


MODELS: dict[str, Entry] = {}


def register(*fields: Any, **options: Any) -> None:
    """Add the model that `Entry(*fields, **options)` describes."""
    entry = Entry(*fields, **options)
    MODELS[entry.name] = entry


def _register_glm(name: str, label: str, tasks: tuple[str, ...]) -> None:
    register(name, label, ".linear.glm:GLM", 1, tasks, settings={"family": name})


# fmt: off
register("baseline", deferred("Baseline"), ".linear.baseline:Baseline", 0, _ANY_RESPONSE,
         is_default=True)
register("ols", deferred("Least squares (OLS)"), ".linear.ols:OLS", 1, NUMBERS)
_register_glm("logit", deferred("Logit"), CLASSES + SHARES)
_register_glm("probit", deferred("Probit"), CLASSES + SHARES)
_register_glm("poisson", deferred("Poisson regression"), COUNTS)
_register_glm("negbin", deferred("Negative binomial regression"), COUNTS)
_register_glm("gamma", deferred("Gamma regression"), ("regression",))
_register_glm("ordinal", deferred("Ordered logit"), CLASSES)
_register_glm("multinomial", deferred("Multinomial logit"), CLASSES)
register("cox", deferred("Cox regression"), ".linear.cox.model:Cox", 1, TIMES,
         figures=("proportional_hazards",))
register("mixed", deferred("Mixed model"), ".mixed.model:Mixed", 1.5, _ANY_FAMILY,
         figures=("random_effects",))
register("subset", deferred("Best subset"), ".linear.subsets.best:BestSubset", 2, NUMBERS,
         figures=("subsets",))
register("lasso", deferred("Lasso"), ".penalized.lasso:Lasso", 3, _ANY_RESPONSE,
         figures=_PATH, is_default=True, kernels="paths")
register("elastic-net", deferred("Elastic net"), ".penalized.lasso:ElasticNet", 4, _ANY_RESPONSE,
         figures=_PATH, kernels="paths")
register("ridge", deferred("Ridge"), ".penalized.ridge:Ridge", 5, _ANY_RESPONSE,
         figures=_PATH, is_default=True, leaves_one_out=True, cost=Cost(most_decomposed=600))
register("pcr", deferred("Principal components regression"), ".linear.components.estimators:PCR",
         5.1, NUMBERS)
register("pls", deferred("Partial least squares"), ".linear.components.estimators:PLS",
         5.2, NUMBERS)
register("gam", deferred("Additive model"), ".additive.gam:GAM", 5.5, _ANY_FAMILY,
         figures=("shapes",), is_default=True)
register("lda", deferred("Discriminant analysis"), ".learners.lda:LDA", 6, CLASSES)
register("qda", deferred("Quadratic discriminant analysis"), ".learners.qda:QDA", 6.5, CLASSES)
register("naive-bayes", deferred("Naive Bayes"), ".learners.naive_bayes:NaiveBayes", 7, CLASSES)
register("tree", deferred("Pruned tree"), ".trees.tree:Tree{}", 8,
         figures=("tree", "pruning"), is_default=True, kernels="cart",
         cost=Cost(most_cells=3e7, rows_per_column=4))
register("knn", deferred("Nearest neighbours"), ".learners.knn:KNN{}", 9, interpolates=True)
register("pnn", deferred("Probabilistic network"), ".learners.pnn:PNN", 10, CLASSES,
         interpolates=True)
register("bagging", deferred("Bagging"), ".ensembles.bagging:Bagging{}", 11,
         figures=("tree_count",), interpolates=True)
register("forest", deferred("Random forest"), ".trees.forest.estimators:Forest{}", 12,
         figures=("importance", "tree_count"), is_default=True, interpolates=True,
         comparing={"n_trees": 200}, kernels="cart",
         # Deep trees on the sample of a large table take 3 MB each, and more of them add little.
         cost=Cost(most_cells=1e7, all_trees_up_to=1_000, on_a_sample={"n_trees": 100}))
register("boosting", deferred("Boosting"), ".trees.boosting.estimators:Boosting{}", 13,
         PREDICTIVE + TIMES, figures=("tree_count",), is_default=True, interpolates=True,
         for_times=".trees.boosting.survival:BoostingSurvival", kernels="boosting",
         cost=Cost(most_cells=1e7, rows_per_column=4))
register("kernel-ridge", deferred("Kernel ridge"), ".learners.kernel_ridge:KernelRidge", 13.5,
         NUMBERS, interpolates=True)
register("svm", deferred("Support vector machine"), ".learners.svm:SVM{}", 14, interpolates=True)
register("mlp", deferred("Neural network"), ".learners.mlp:MLP{}", 15)
register("ensemble", deferred("Ensemble"), ".ensembles.stacking:Ensemble", 16,
         is_default=True, interpolates=True)
register("causal-forest", deferred("Causal forest"), ".causal.forest:CausalForest",
         tasks=NUMBERS, figures=("effects",), kernels="cart")
register("dml", deferred("Double machine learning"), ".causal.dml:DML", tasks=NUMBERS)
register("did", deferred("Difference in differences"), ".causal.did.model:DiD",
         tasks=NUMBERS, figures=("event_study", "cohort_paths"))
register("kmeans", deferred("k-means"), ".unsupervised.kmeans:KMeans",
         tasks=NO_RESPONSE, figures=_CLUSTERS)
register("hierarchical", deferred("Hierarchical clustering"),
         ".unsupervised.hierarchical:Hierarchical",
         tasks=NO_RESPONSE, figures=(*_CLUSTERS, "dendrogram"))
register("pca", deferred("Principal components"), ".unsupervised.pca:PCA",
         tasks=NO_RESPONSE, figures=("scree", "biplot", "circle", "levels", "rows"))
# fmt: on


def class_at(place: str) -> Any:
    module, name = place.split(":")
    return getattr(import_module(module, "shrinkwood"), name)


def entry_named(name: str) -> Entry:
    if name not in MODELS:
        raise ShrinkwoodError(
            "There is no model named {name!r}. {hint}", name=name, hint=suggestion(name, MODELS)
        )
    return MODELS[name]


def model_label(name: str) -> str:
    """What readers call a model; a name that a user chose stays as it is."""
    return _(MODELS[name].label) if name in MODELS else name


def figures_of(model: object) -> tuple[str, ...]:
    """The figures of the entry whose class `model` has or extends."""
    places = (f"{cls.__module__}:{cls.__qualname__}" for cls in type(model).__mro__)
    classes = {place.removeprefix("shrinkwood") for place in places}
    entries = (entry for entry in MODELS.values() if classes.intersection(entry.places))
    return tuple(dict.fromkeys(figure for entry in entries for figure in entry.figures))


def predictors() -> list[str]:
    """The models that predict a response, from the simplest to the hardest to explain."""
    ranks = {name: entry.rank for name, entry in MODELS.items() if entry.rank is not None}
    return sorted(ranks, key=ranks.__getitem__)


def plain_model(task: "Task", n_classes: int = 0) -> str:
    """The name of the unpenalised linear model for a response."""
    from shrinkwood.families import default_family

    family = default_family(task, n_classes)
    return "ols" if family.is_least_squares else family.for_task("classification").name


def default_lineup(task: "Task", n_classes: int = 0, *, is_ordered: bool = False) -> list[str]:
    plain = {plain_model(task, n_classes), *["ordinal"] * (is_ordered and n_classes > 2)}
    suited = {name for name, entry in MODELS.items() if entry.is_default and task in entry.tasks}
    return [name for name in predictors() if name in plain | suited]


def make_model(name: str, task: "Task", n_classes: int = 0, **shared: Any) -> Any:
    """The named model, set up for the response. Of `shared`, it gets the settings that it has."""
    from shrinkwood.families import default_family, family_named

    entry = entry_named(name)
    cls = entry.model_class(task)
    settings = (
        cls().protocol.settings_for(default_family(task, n_classes)) | dict(entry.settings) | shared
    )
    if "family" in entry.settings:
        settings["family"] = family_named(settings["family"]).for_task(task).name
    return cls(
        **{key: value for key, value in settings.items() if key in cls().protocol.setting_names()}
    )
