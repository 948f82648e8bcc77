from . import datasets as datasets, plot as plot
from .additive.gam import GAM as GAM
from .causal.did.model import DiD as DiD
from .causal.dml import DML as DML
from .causal.forest import CausalForest as CausalForest
from .design.new_levels import NewLevelWarning as NewLevelWarning
from .design.survey import Survey as Survey
from .ensembles.bagging import (
    BaggingClassifier as BaggingClassifier,
    BaggingRegressor as BaggingRegressor,
)
from .ensembles.stacking import Ensemble as Ensemble
from .errors import ShrinkwoodError as ShrinkwoodError
from .evaluation.compare.run import compare as compare
from .evaluation.validation.evaluate import evaluate as evaluate
from .imputation.multiple import impute as impute
from .inference.side_by_side import regression_table as regression_table
from .inference.summary_table import summary_table as summary_table
from .interpretation.bias_variance import bias_variance as bias_variance
from .interpretation.bootstrap.intervals import bootstrap as bootstrap
from .interpretation.explanation import explain as explain
from .interpretation.importance import importance as importance
from .interpretation.partial_dependence import partial_dependence as partial_dependence
from .interpretation.publishing.equation import equation as equation
from .interpretation.publishing.points import points_table as points_table
from .interpretation.selection_tests import selection_tests as selection_tests
from .interpretation.stability import stability as stability
from .learners.kernel_ridge import KernelRidge as KernelRidge
from .learners.knn import KNNClassifier as KNNClassifier, KNNRegressor as KNNRegressor
from .learners.lda import LDA as LDA
from .learners.mlp import MLPClassifier as MLPClassifier, MLPRegressor as MLPRegressor
from .learners.naive_bayes import NaiveBayes as NaiveBayes
from .learners.pnn import PNN as PNN
from .learners.qda import QDA as QDA
from .learners.svm import SVMClassifier as SVMClassifier, SVMRegressor as SVMRegressor
from .linear.components.estimators import PCR as PCR, PLS as PLS
from .linear.cox.kaplan_meier import kaplan_meier as kaplan_meier
from .linear.cox.model import Cox as Cox
from .linear.glm import GLM as GLM
from .linear.nested import anova as anova
from .linear.ols import OLS as OLS
from .linear.subsets.best import BestSubset as BestSubset
from .mixed.model import Mixed as Mixed
from .penalized.lasso import ElasticNet as ElasticNet, Lasso as Lasso
from .penalized.ridge import Ridge as Ridge
from .reporting import report as report
from .resampling.split import split as split
from .results.language_setting import set_language as set_language
from .storage import load as load, save as save
from .tables import read_table as read_table, write_table as write_table
from .trees.boosting.estimators import (
    BoostingClassifier as BoostingClassifier,
    BoostingRegressor as BoostingRegressor,
)
from .trees.boosting.survival import BoostingSurvival as BoostingSurvival
from .trees.forest.estimators import (
    ForestClassifier as ForestClassifier,
    ForestRegressor as ForestRegressor,
)
from .trees.tree import TreeClassifier as TreeClassifier, TreeRegressor as TreeRegressor
from .unsupervised.hierarchical import Hierarchical as Hierarchical
from .unsupervised.kmeans import KMeans as KMeans
from .unsupervised.pca import PCA as PCA
from .unsupervised.text_features import TextFeatures as TextFeatures

__version__: str
