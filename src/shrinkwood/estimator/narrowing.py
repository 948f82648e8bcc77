"""Whether a model has a capability, asked so that mypy knows the members that it promises.

Each function takes anything, scikit-learn's estimators included. A new model that turns a
capability on extends one of the classes named here, or joins them.
"""

from typing import TYPE_CHECKING, TypeGuard

from shrinkwood.estimator.base import Model

if TYPE_CHECKING:
    from shrinkwood.causal.treatment_model import TreatmentModel
    from shrinkwood.ensembles.bagging import BaggingClassifier, BaggingRegressor
    from shrinkwood.estimator.supervised import Supervised
    from shrinkwood.linear.components.estimators import ComponentRegression
    from shrinkwood.linear.ols import OLS
    from shrinkwood.linear.regression import Regression
    from shrinkwood.linear.subsets.best import BestSubset
    from shrinkwood.mixed.model import Mixed
    from shrinkwood.penalized.base import Penalized
    from shrinkwood.trees.forest.estimators import ForestClassifier, ForestRegressor
    from shrinkwood.unsupervised.clusterer import Clusterer
    from shrinkwood.unsupervised.pca import PCA


def predicts_effects(model: object) -> TypeGuard["TreatmentModel"]:
    return isinstance(model, Model) and model.protocol.capabilities.predicts_effects


def has_coefficients(
    model: object,
) -> TypeGuard["Regression | Mixed | BestSubset | Penalized | ComponentRegression"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_coefficients


def has_inference(model: object) -> TypeGuard["Regression | Mixed"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_inference


def takes_random_terms(model: object) -> TypeGuard["Mixed"]:
    return isinstance(model, Model) and model.protocol.capabilities.takes_random_terms


def selects_terms(model: object) -> TypeGuard["BestSubset | Penalized"]:
    return isinstance(model, Model) and model.protocol.capabilities.selects_terms


def has_penalty_path(model: object) -> TypeGuard["Penalized"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_penalty_path


def has_out_of_bag(
    model: object,
) -> TypeGuard["ForestRegressor | ForestClassifier | BaggingRegressor | BaggingClassifier"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_out_of_bag


def has_split_importance(model: object) -> TypeGuard["Supervised"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_split_importance


def is_least_squares(model: object) -> TypeGuard["OLS"]:
    return isinstance(model, Model) and model.protocol.capabilities.is_least_squares


def finds_clusters(model: object) -> TypeGuard["Clusterer"]:
    return isinstance(model, Model) and model.protocol.capabilities.finds_clusters


def has_components(model: object) -> TypeGuard["PCA"]:
    return isinstance(model, Model) and model.protocol.capabilities.has_components
