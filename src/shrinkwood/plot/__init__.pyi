# No module may share a name with a figure, or importing it would hide the function.

from .explain import (
    boundary as boundary,
    importance as importance,
    partial_dependence as partial_dependence,
)
from .linear import (
    bootstrap as bootstrap,
    coefficients as coefficients,
    fit as fit,
    pairs as pairs,
    residuals as residuals,
    subsets as subsets,
)
from .penalized import cv_curve as cv_curve, path as path, stability as stability
from .trees import effects as effects, pruning as pruning, tree as tree, tree_count as tree_count
from .unsupervised import (
    biplot as biplot,
    clusters as clusters,
    dendrogram as dendrogram,
    elbow as elbow,
    scree as scree,
    words as words,
)
from .validation import (
    bias_variance as bias_variance,
    calibration as calibration,
    comparison as comparison,
    predicted_against_observed as predicted_against_observed,
    roc as roc,
)
