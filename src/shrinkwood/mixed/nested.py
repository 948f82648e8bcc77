"""`anova` for mixed models: likelihood ratios between models, and F tests of one model's terms."""

from itertools import pairwise
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd
from scipy import special

from shrinkwood.design.design import Design
from shrinkwood.design.sample import Sample
from shrinkwood.inference.estimates import EstimatesTable
from shrinkwood.language import deferred
from shrinkwood.linear.nesting import ModelPair
from shrinkwood.linear.rows import dense
from shrinkwood.mixed.fitting import MixedFit
from shrinkwood.mixed.groupings import Grouping, read_groupings
from shrinkwood.numerics.grouping import is_constant_within
from shrinkwood.results.notes import Note

if TYPE_CHECKING:
    from shrinkwood.linear.regression import Regression
    from shrinkwood.mixed.model import Mixed

LikelihoodFit: TypeAlias = "Mixed | Regression"

_OUTSIDE_SPAN, _NO_GAIN = 1e-6, 1e-8
_AT_ZERO = Note(
    deferred(
        "A variance cannot be negative, so where one is tested at zero the p-value is from a"
        " mixture of chi-squared distributions (Self and Liang 1987). It is smaller than lme4's."
    )
)


def term_tests(fit: MixedFit, design: Design, is_sequential: bool) -> pd.DataFrame:
    """Wald's test of each term after the earlier ones, or after all that do not contain it."""
    kept, terms = fit.basis.kept, [*map(frozenset, design.formula.terms)]
    term_of, to_coefficients = np.append(-1, design.term_of)[kept], fit.basis.to_kept()
    columns, rows = np.linalg.inv(to_coefficients), {}  # the columns, in orthonormal coordinates
    for t, name in enumerate(design.term_names):
        later = [u for u in range(len(terms)) if (u > t if is_sequential else terms[t] < terms[u])]
        stage = (term_of == t) + 2 * np.isin(term_of, later)
        order = np.argsort(stage, kind="stable")
        contrasts = to_coefficients[term_of == t]
        if later or is_sequential:  # Doolittle's rows, which lmerTest takes from SAS
            axes, upper = np.linalg.qr(columns[:, order])
            contrasts = (axes / upper.diagonal()).T[stage[order] == 1]
        if not (count := len(contrasts)):
            rows[name] = {"df": 0.0}
            continue
        chi2, p_value = fit.covariance.joint_test(contrasts, contrasts @ fit.beta)
        df = fit.covariance.test_covariances(contrasts)[0][1]
        test = {"chi2": chi2} if df is None else {"df_resid": df, "f": chi2 / count}
        rows[name] = {"df": float(count), **test, "p_value": p_value}
    return pd.DataFrame(rows.values(), pd.Index(rows, name="term"))


def model_tests(fits: list[tuple[LikelihoodFit, Sample]]) -> pd.DataFrame:
    """Of models fitted by likelihood to the same rows: `Mixed`, and perhaps an OLS or a GLM."""
    fits = sorted(fits, key=lambda fit: _n_parameters(fit[0]))
    table = pd.DataFrame(
        [model.fit_stats()[["loglik", "aic", "bic"]] for model, _rows in fits],
        pd.Index([model.formula for model, _rows in fits], name="model"),
    )
    table.insert(0, "n_parameters", [_n_parameters(model) for model, _rows in fits])
    table["df"], table["chi2"] = table["n_parameters"].diff(), 2 * table["loglik"].diff().clip(0)
    added = [_added_variances(*small, *large) for small, large in pairwise(fits)]
    tests = zip(table["chi2"].iloc[1:], table["df"].iloc[1:], added, strict=True)
    table["p_value"] = [np.nan, *(_mixture_p_value(*test) for test in tests)]
    table = EstimatesTable(table)
    table.attrs["notes"] = [_AT_ZERO] * any(added)
    return table


def _n_parameters(model: LikelihoodFit) -> int:
    if isinstance(fit := model.estimate_, MixedFit):
        return fit.n_parameters()
    return int(fit.basis.rank + fit.family.estimates_dispersion)


def _mixture_p_value(chi2: float, df: float, n_at_zero: int) -> float:
    """Each variance's estimate is at zero half of the time, and then uses no degree of freedom."""
    if chi2 < _NO_GAIN:
        return 1.0
    lost = np.arange(n_at_zero + 1)
    tails = np.where(df > lost, special.chdtrc(df - lost, chi2), 0.0)
    return float(special.comb(n_at_zero, lost) @ tails / 2**n_at_zero)


def _spans(large: np.ndarray, small: np.ndarray) -> bool:
    left = small - large @ np.linalg.lstsq(large, small)[0]
    return bool(np.linalg.norm(left) <= _OUTSIDE_SPAN * np.linalg.norm(small))


def _holds(large: Grouping, small: Grouping) -> bool:
    """Whether the groups are the same, and each small term lies within one of the large."""
    return (
        large.n_levels == small.n_levels
        and is_constant_within(large.codes, small.codes)
        and all(
            any(_spans(large.z[outer].T, small.z[inner].T) for outer in large.blocks)
            for inner in small.blocks
        )
    )


def _added_variances(
    small: LikelihoodFit, small_rows: Sample, large: LikelihoodFit, large_rows: Sample
) -> int:
    """How many more random effects a group has in the large model, if the two are nested."""
    pair = ModelPair(small, small_rows, large, large_rows)
    pair.check_comparable()
    inner, outer = (read_groupings(rows, has_residual=False) for rows in (small_rows, large_rows))
    columns = large.estimate_.basis.of(dense(large_rows))
    if not (
        _spans(columns, small.estimate_.basis.of(dense(small_rows)))
        and _spans(columns, pair.offset_difference())
        and all(any(_holds(larger, grouping) for larger in outer) for grouping in inner)
    ):
        raise pair.not_nested_error()
    if _n_parameters(small) == _n_parameters(large):
        raise pair.same_model_error()
    return sum(len(g.z) for g in outer) - sum(len(g.z) for g in inner)
