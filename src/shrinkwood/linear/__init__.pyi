from .glm import GLM as GLM
from .nested import anova as anova
from .ols import OLS as OLS
from .subset import BestSubset as BestSubset
