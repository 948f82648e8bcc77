# No module may share a name with a figure, or importing it would hide the function.
from .attribution import (
    explanation as explanation,
    explanations as explanations,
    importance as importance,
)
from .causal import (
    balance as balance,
    effects as effects,
    gains as gains,
    propensities as propensities,
)
from .clustering import clusters as clusters, dendrogram as dendrogram, elbow as elbow
from .components import biplot as biplot, scree as scree
from .constraints import constraint as constraint
from .curves import fit as fit
from .decisions import (
    calibration_by as calibration_by,
    decision_curve as decision_curve,
    error_rates as error_rates,
    thresholds as thresholds,
)
from .dependence import partial_dependence as partial_dependence
from .estimates import bootstrap as bootstrap, coefficients as coefficients
from .factor_maps import circle as circle, levels as levels, rows as rows
from .groups import random_effects as random_effects
from .hazards import proportional_hazards as proportional_hazards, survival as survival
from .iterations import steps as steps
from .learning_curves import pruning as pruning, tree_count as tree_count
from .margins import marginal_means as marginal_means
from .missing_values import gaps as gaps, imputations as imputations
from .penalized import (
    cv_curve as cv_curve,
    path as path,
    selected_sizes as selected_sizes,
    stability as stability,
)
from .predictions import predicted_against_observed as predicted_against_observed
from .regression import residuals as residuals
from .scatter import pairs as pairs
from .selection import subsets as subsets
from .smooths import shapes as shapes
from .staggered import cohort_paths as cohort_paths, event_study as event_study
from .surfaces import boundary as boundary
from .trees import tree as tree
from .validation import (
    bias_variance as bias_variance,
    calibration as calibration,
    comparison as comparison,
    roc as roc,
)
from .vocabulary import words as words
