"""What a model says that it can do. Tools read these, and never probe for a method."""

from typing import ClassVar


class Capabilities:
    """Each one that a model turns on promises the members named beside it.

    One that depends on the model's settings is overridden by a property.
    """

    routes_missing: ClassVar[bool] = False
    """It fits and predicts rows whose predictors have gaps."""
    takes_offset: ClassVar[bool] = False
    smooths: ClassVar[bool] = False
    """It fits a curve to each `s(x)` of a formula."""
    absorbs: ClassVar[bool] = False
    """It takes fixed effects: `y ~ x | firm`."""
    takes_instruments: ClassVar[bool] = False
    """It takes `y ~ x | d ~ z`."""
    takes_strata: ClassVar[bool] = False
    """It gives each level of `strata(g)` a baseline hazard of its own."""
    predicts_effects: ClassVar[bool] = False
    """`predict` gives a treatment's effect, which is never observed, so nothing can score it."""
    has_coefficients: ClassVar[bool] = False
    """`coef_`, `intercept_` and `coef_table()`."""
    has_inference: ClassVar[bool] = False
    """Standard errors in `coef_table()`, by the setting `se`; `fit_stats()`, `influence()`,
    `marginal_effects()` and `comparable_coefficients(whole)`."""
    selects_terms: ClassVar[bool] = False
    """`selected_`."""
    has_penalty_path: ClassVar[bool] = False
    """`path_`, `lam_` and `coef_path()`."""
    has_out_of_bag: ClassVar[bool] = False
    """`oob_prediction_` and `out_of_bag_predictor(rows)`."""
    has_split_importance: ClassVar[bool] = False
    """`split_importance(kind)`."""
    interval_kinds: ClassVar[tuple[str, ...]] = ()
    """Of "prediction" and "confidence": `predict_interval()` and `interval_sample()`.
    Most models have the first once a fit has held rows out."""
    is_least_squares: ClassVar[bool] = False
    """`orthonormal_rows()` and `orthonormal_contrasts()`, from which resamples are solved."""
    finds_clusters: ClassVar[bool] = False
    """`labels_`, `selection_`, `profile()`, `words()` and `map()`; `predict` gives a cluster."""
    has_components: ClassVar[bool] = False
    """`loadings_`, `variance_`, `transform()` and `scores()`."""
    uses_scheduler: ClassVar[bool] = False
    """A fit in memory has tasks to send to a Dask cluster."""
    unused_settings: ClassVar[tuple[str, ...]] = ()
    """Those that its other settings leave without effect, as a fixed penalty does `cv`."""
