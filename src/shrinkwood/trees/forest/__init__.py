"""Random forests: bagged trees, the pilots that settle their defaults, and their intervals."""

from shrinkwood.trees.forest.estimators import ForestClassifier, ForestRegressor

__all__ = ["ForestClassifier", "ForestRegressor"]
