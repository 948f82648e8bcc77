"""What a model says that it can do. Tools read these, and never probe for a method."""

from typing import NamedTuple


class Capabilities(NamedTuple):
    """Each one that a model turns on promises the members named beside it."""

    routes_missing: bool = False
    """It fits and predicts rows whose predictors have gaps."""
    takes_offset: bool = False
    smooths: bool = False
    """It fits a curve to each `s(x)` of a formula."""
    absorbs: bool = False
    """It takes fixed effects: `y ~ x | firm`."""
    takes_instruments: bool = False
    """It takes `y ~ x | d ~ z`."""
    takes_strata: bool = False
    """It gives each level of `strata(g)` a baseline hazard of its own."""
    takes_random_terms: bool = False
    """It takes `(1 + x | g)`: `variance_components()` and `random_effects()`."""
    two_classes_only: bool = False
    predicts_effects: bool = False
    """`predict` gives a treatment's effect, which is never observed, so nothing can score it."""
    has_coefficients: bool = False
    """`coef_`, `intercept_` and `coef_table()`."""
    has_inference: bool = False
    """Standard errors in `coef_table()`, by the setting `se`; `fit_stats()`, `influence()`,
    `marginal_effects()` and `comparable_coefficients(full_fit)`."""
    selects_terms: bool = False
    """`selected_`."""
    has_penalty_path: bool = False
    """`path_`, `lam_` and `coef_path()`."""
    has_out_of_bag: bool = False
    """`oob_prediction_` and `out_of_bag_predictor(rows)`."""
    has_split_importance: bool = False
    """`split_importance(kind)`."""
    is_least_squares: bool = False
    """`orthonormal_rows()` and `orthonormal_contrasts()`, from which resamples are solved."""
    finds_clusters: bool = False
    """`labels_`, `selection_`, `profile()`, `words()` and `map()`; `predict` gives a cluster."""
    has_components: bool = False
    """`loadings_`, `variance_`, `transform()` and `scores()`."""
    uses_scheduler: bool = False
    """A fit in memory has tasks to send to a Dask cluster."""
