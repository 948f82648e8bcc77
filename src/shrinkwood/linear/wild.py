"""A least-squares fit as the wild cluster bootstrap reads it."""

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.inference.wild import WildRows
from shrinkwood.linear.fit import LinearFit
from shrinkwood.linear.fixed_effects.within import Within


def wild_rows(fit: LinearFit, sample: Sample, clusters: np.ndarray, n_jobs: int | None) -> WildRows:
    within = Within(sample, n_jobs)
    within.sweep(within.weights)
    roots = np.ones(within.n_rows) if within.weights is None else np.sqrt(within.weights)
    coordinates = roots * within.combined(within.multiples(fit.basis))
    residuals = roots * within.combined(within.raw(-1)) - fit.theta[:, 0] @ coordinates

    def residualised(values: np.ndarray) -> np.ndarray:
        if within.factors is not None:
            values = roots * within.demeaned(values / roots)
        return values - values @ coordinates.T @ coordinates

    return WildRows(coordinates, residuals, within.of_kept(clusters), residualised)
