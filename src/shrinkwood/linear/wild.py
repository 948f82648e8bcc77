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

    def demeaned(values: np.ndarray) -> np.ndarray:
        return roots * within.demeaned(values / roots)

    sweep = None if within.factors is None else demeaned
    return WildRows(coordinates, residuals, within.of_kept(clusters), sweep)
