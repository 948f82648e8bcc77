"""One chain: each incomplete column in turn is drawn given all the others, for some rounds.

The predictors Z (q, rows) and their Gram matrix ZZ' are kept up to date as fills change. An
equation's own Gram matrix is that one less its gaps', so the observed rows are not read again.
"""

from itertools import accumulate, pairwise

import numpy as np

from shrinkwood.imputation.classes import ClassModel
from shrinkwood.imputation.matching import matched_codes, predictive_means
from shrinkwood.imputation.variables import ImputationModel, Variable
from shrinkwood.numerics.seeds import stream
from shrinkwood.runtime.parallel.threads import raise_if_stopped


def run_chain(
    model: ImputationModel, iterations: int, seed: int, index: int
) -> dict[str, np.ndarray]:
    """The codes that fill each incomplete column's gaps."""
    chain = _Chain(model, stream(seed, index))
    for iteration in range(iterations):
        for variable in chain.order:
            raise_if_stopped()
            chain.redraw(variable, is_first_round=iteration == 0)
    return chain.fills


class _Chain:
    """The rows of `Z` are a constant, the hazards, and each variable's `rows`: its encoding and,
    with clusters, the means of that within them."""

    def __init__(self, model: ImputationModel, random: np.random.Generator) -> None:
        self.model, self.random = model, random
        n = len(model.variables[0].codes)
        copies = 1 if model.clusters is None else 2
        fixed = np.vstack([np.ones(n), *(hazard.predictors for hazard in model.hazards)])
        widths = (copies * len(variable.encoding) for variable in model.variables)
        bounds = list(accumulate(widths, initial=len(fixed)))
        self.rows = {
            v: slice(*ends) for v, ends in zip(model.variables, pairwise(bounds), strict=True)
        }
        self.Z = np.empty((bounds[-1], n))
        self.Z[: len(fixed)] = fixed
        self.fills: dict[str, np.ndarray] = {}
        for variable in model.variables:
            self.Z[self.rows[variable]][: len(variable.encoding)] = variable.encoding[
                :, variable.codes
            ]
            self._fill(
                variable, variable.codes[random.choice(variable.observed, len(variable.gaps))]
            )
        self.gram = self.Z @ self.Z.T
        varying = [variable for variable in model.incomplete if len(variable.values) > 1]
        self.order = sorted(varying, key=lambda v: (len(v.gaps), v.gaps.tobytes()))
        self.predictors = {v: (self._predictors(v, 1.0), self._predictors(v, 0.5)) for v in varying}
        self.class_models = {v: ClassModel(v) for v in varying if model.method(v) != "matching"}

    def _predictors(self, variable: Variable, overlap: float) -> np.ndarray:
        """The rows of `Z` in its equation, less those of later columns that share so many gaps.

        Columns that go missing together, such as a wage and its logarithm, would otherwise only
        confirm each other's random start. Those with the same gaps are thus drawn as one block.
        """
        is_used = np.ones(len(self.Z), bool)
        is_used[self.rows[variable]] = False
        for later in self.order[self.order.index(variable) + 1 :]:
            shared = np.count_nonzero(later.codes[variable.gaps] < 0)
            is_used[self.rows[later]] = shared < overlap * len(later.gaps)
        for k, hazard in enumerate(self.model.hazards):
            is_used[1 + 2 * k : 3 + 2 * k] = variable.name not in hazard.columns
        return np.flatnonzero(is_used)

    def redraw(self, variable: Variable, *, is_first_round: bool) -> None:
        used, Z = self.predictors[variable][is_first_round], self.Z
        Z_gaps = Z.take(variable.gaps, axis=1)[used]
        gram = self.gram[used][:, used] - Z_gaps @ Z_gaps.T
        if class_model := self.class_models.get(variable):
            codes = class_model.draw(Z, used, gram, self.random)
        else:
            means = predictive_means(Z, used, gram, variable, self.model.clusters, self.random)
            codes = matched_codes(variable, *means, self.random)
        self._fill(variable, codes)
        rows = self.rows[variable]
        self.gram[rows] = Z[rows] @ Z.T
        self.gram[:, rows] = self.gram[rows].T

    def _fill(self, variable: Variable, codes: np.ndarray) -> None:
        self.fills[variable.name] = codes
        encoded, means = np.split(self.Z[self.rows[variable]], [len(variable.encoding)])
        encoded[:, variable.gaps] = variable.encoding[:, codes]
        if (clusters := self.model.clusters) is not None:
            for values, mean in zip(encoded, means, strict=True):
                mean[:] = (np.bincount(clusters, values) / np.bincount(clusters))[clusters]
