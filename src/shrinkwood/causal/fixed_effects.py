"""Control for units, such as firms, whose effects no learner can find from other folds.

The model is y = θ d + g(x) + unit + error. Learners predict y and d less a pilot estimate of the
fixed effects, and the effects are then swept out of their residuals exactly.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import fdtrc

from shrinkwood.causal.controls import without_outliers, without_variables
from shrinkwood.causal.selection import forward_selection, standardised, term_matrix
from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.linear.fixed_effects.demeaning import Demeaner
from shrinkwood.linear.fixed_effects.factors import Factors
from shrinkwood.linear.ols import OLS

_MANY_LEVELS, _FEW_ROWS_PER_LEVEL = 10, 30
_BEYOND_CHANCE = 1e-3
_NO_VARIATION = 1e-12


def unit_factors(sample: Sample) -> list[str]:
    """The factors among the controls that a learner would fail to control for.

    Folds keep clusters whole, so a level within one cluster is never seen before it is predicted.
    Many small levels are shrunk, which leaves a bias if they confound.
    """
    return [
        name
        for name, codes in sample.columns.codes.items()
        if _is_within_clusters(codes + 1, sample.cluster)
        or (_has_small_levels(codes + 1) and confounds(codes + 1, sample))
    ]


def _is_within_clusters(codes: np.ndarray, clusters: np.ndarray | None) -> bool:
    """Whether most rows are of a level that one cluster alone has."""
    if clusters is None:
        return False
    one_cluster = np.zeros(codes.max() + 1, clusters.dtype)
    one_cluster[codes] = clusters
    is_shared = np.bincount(codes, clusters != one_cluster[codes]) > 0
    return bool(is_shared[codes].mean() < 0.5)


def _has_small_levels(codes: np.ndarray) -> bool:
    """Ten levels or more, with no more rows per level than there are levels, and 30 at most."""
    n_levels = int(np.count_nonzero(np.bincount(codes)))
    return n_levels >= _MANY_LEVELS and len(codes) / n_levels <= min(n_levels, _FEW_ROWS_PER_LEVEL)


def confounds(codes: np.ndarray, sample: Sample) -> bool:
    """Whether the treatment varies within levels, and they differ in it and in the outcome."""
    sizes = np.bincount(codes)
    between_df = np.count_nonzero(sizes) - 1

    def within(values: np.ndarray) -> np.ndarray:
        return values - np.bincount(codes, values)[codes] / sizes[codes]

    def p_value(values: np.ndarray) -> float:
        within_variance, within_df = within(values).var(), sample.n - between_df - 1
        with np.errstate(divide="ignore", invalid="ignore"):
            return fdtrc(
                between_df, within_df, (values.var() / within_variance - 1) * within_df / between_df
            )

    d = sample.roles.treatment
    if (variation := within(d)).var() <= _NO_VARIATION * d.var():
        return False
    untreated = sample.y - d * (variation @ sample.y) / (variation @ variation)
    return bool(p_value(d) < _BEYOND_CHANCE and p_value(untreated) < _BEYOND_CHANCE)


class UnitEffects:
    """`units` holds the codes of the factors after the bar, and of the `unit_factors`.

    `codes` adds the other factors: they are swept out too, since learners would shrink them.
    """

    def __init__(self, sample: Sample) -> None:
        formula, controls = sample.design.formula, sample.columns.codes
        self._sample, self._moved = sample, unit_factors(sample)
        for term in formula.terms:
            if len(term) > 1 and (crossed := [name for name in term if name in self._moved]):
                raise ShrinkwoodError(
                    "{name} identifies units, so it cannot be part of the interaction {term}. Write"
                    " it alone, or use OLS.",
                    name=crossed[0],
                    term=":".join(term),
                )
        names = [fixed.name for fixed in sample.design.absorbed]
        self.units = dict(zip(names, sample.absorbed, strict=True))
        self.units |= {name: controls[name] + 1 for name in self._moved}
        self.codes = self.units | {name: codes + 1 for name, codes in controls.items()}

    def __bool__(self) -> bool:
        return bool(self.units)

    def factors(self) -> Factors:
        by_factor = list(self.codes.values())
        return Factors.of(by_factor, [int(codes.max()) + 1 for codes in by_factor])

    def default_cluster(self) -> str | None:
        """The units that least squares on the treatment would cluster on."""
        sample, schema = self._sample, self._sample.design.schema
        # A time is recognised by its name and its values.
        levels = {fixed.name: fixed.keys[0] for fixed in schema.absorbed if len(fixed.keys) == 1}
        levels |= {name: np.array(["", *schema.levels[name]], object) for name in self._moved}
        names = {name.replace("`", ""): name for name in self.units}
        frame = pd.DataFrame({".y": sample.y, ".d": sample.treatment})
        for column, name in names.items():
            frame[column] = levels[name][self.units[name]] if name in levels else self.units[name]
        model = OLS(f"`.y` ~ `.d` | {' + '.join(map(quoted, names))}").fit(frame)
        return next((names[column] for column in model.cluster_columns), None)

    def check_varies(self, values: np.ndarray, name: str) -> None:
        if not self.sweep(values).any():
            raise ShrinkwoodError(
                "{name!r} does not vary within the levels of {factors}, so nothing is left to"
                " compare. Take the units out of the formula, and give them as cluster.",
                name=name,
                factors=" + ".join(self.units),
            )

    def sweep(self, matrix: np.ndarray) -> np.ndarray:
        """Each column's residual on the fixed effects; exactly 0 if they determine it."""
        columns = np.array(matrix.T, np.float64, order="C", ndmin=2)
        before = columns.var(axis=1)
        if len(columns):
            Demeaner(self.factors(), 1).demean(columns, self._sample.weights)
        columns[columns.var(axis=1) <= _NO_VARIATION * before] = 0
        return columns.T.reshape(matrix.shape)

    def for_learners(self, sample: Sample) -> Sample:
        """The sample without the units, in its formula or after its bar."""
        formula = replace(sample.design.formula, absorbed=[])
        design = replace(
            sample.design, formula=formula, schema=replace(sample.design.schema, absorbed=[])
        )
        unabsorbed = replace(sample, design=design, columns=replace(sample.columns, absorbed=()))
        return without_variables(unabsorbed, self._moved)

    def removed_from(self, values: np.ndarray, name: str, controls: Sample) -> np.ndarray:
        """`values` less their fixed effects, as a within regression on selected terms has them."""
        self.check_varies(values, name)
        within, weights = self.sweep(values), controls.weights_or_ones
        matrix = without_outliers(controls).matrix()
        matrix = np.empty((controls.n, 0)) if sparse.issparse(matrix) else matrix
        columns = standardised(matrix, matrix)
        basis = term_matrix(columns, forward_selection(columns, values, weights, self.sweep))
        swept, root = self.sweep(basis), np.sqrt(weights)
        slopes = np.linalg.lstsq(swept * root[:, None], within * root)[0]
        return within + (basis - swept) @ slopes

    def degrees_of_freedom_factor(self, clusters: np.ndarray | None) -> float:
        """n / (n - k), for the k effects that are not within a cluster, as in fixest."""
        factors, n = self.factors(), self._sample.n_repeated
        counted = [
            size - 1
            for k, size in enumerate(factors.sizes)
            if clusters is None or not factors.is_nested(k, clusters)
        ]
        return float(n / max(1, n - sum(counted)))
