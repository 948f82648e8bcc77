from .boosting import (
    BoostingClassifier as BoostingClassifier,
    BoostingRegressor as BoostingRegressor,
)
from .causal import CausalForest as CausalForest
from .forest import ForestClassifier as ForestClassifier, ForestRegressor as ForestRegressor
from .tree import TreeClassifier as TreeClassifier, TreeRegressor as TreeRegressor
