from . import datasets as datasets, plot as plot
from .errors import ShrinkwoodError as ShrinkwoodError
from .learners import (
    LDA as LDA,
    PNN as PNN,
    KNNClassifier as KNNClassifier,
    KNNRegressor as KNNRegressor,
    MLPClassifier as MLPClassifier,
    MLPRegressor as MLPRegressor,
    NaiveBayes as NaiveBayes,
    SVMClassifier as SVMClassifier,
    SVMRegressor as SVMRegressor,
)
from .linear import GLM as GLM, OLS as OLS, BestSubset as BestSubset, anova as anova
from .penalized import ElasticNet as ElasticNet, Lasso as Lasso, Ridge as Ridge
from .reporting import report as report
from .storage import load as load, save as save
from .tables import read_table as read_table, write_table as write_table
from .trees import (
    BoostingClassifier as BoostingClassifier,
    BoostingRegressor as BoostingRegressor,
    CausalForest as CausalForest,
    ForestClassifier as ForestClassifier,
    ForestRegressor as ForestRegressor,
    TreeClassifier as TreeClassifier,
    TreeRegressor as TreeRegressor,
)
from .unsupervised import (
    PCA as PCA,
    Hierarchical as Hierarchical,
    KMeans as KMeans,
    TextFeatures as TextFeatures,
)
from .validation.bagging import (
    BaggingClassifier as BaggingClassifier,
    BaggingRegressor as BaggingRegressor,
)
from .validation.bias_variance import bias_variance as bias_variance
from .validation.bootstrap import bootstrap as bootstrap
from .validation.compare import compare as compare
from .validation.ensemble import Ensemble as Ensemble
from .validation.importance import importance as importance
from .validation.partial_dependence import partial_dependence as partial_dependence
from .validation.split import split as split
from .validation.stability import stability as stability

__version__: str
