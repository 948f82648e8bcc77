# No module may share a name with a figure, or importing it would hide the function.

from .attribution import importance as importance
from .causal import effects as effects
from .clustering import clusters as clusters, dendrogram as dendrogram, elbow as elbow
from .components import biplot as biplot, scree as scree
from .dependence import partial_dependence as partial_dependence
from .estimates import bootstrap as bootstrap, coefficients as coefficients
from .learning_curves import pruning as pruning, tree_count as tree_count
from .penalized import cv_curve as cv_curve, path as path, stability as stability
from .regression import fit as fit, residuals as residuals
from .scatter import pairs as pairs
from .selection import subsets as subsets
from .surfaces import boundary as boundary
from .trees import tree as tree
from .validation import (
    bias_variance as bias_variance,
    calibration as calibration,
    comparison as comparison,
    predicted_against_observed as predicted_against_observed,
    roc as roc,
)
from .vocabulary import words as words
