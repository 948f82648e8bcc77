"""Wald tests of restrictions on a fit's coefficients."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.wording import coefficients_of
from shrinkwood.inference.wald import Wald
from shrinkwood.linear.estimate import Estimate

if TYPE_CHECKING:
    from shrinkwood.linear.model import Inferential


def names_of(index: pd.Index, design: Design) -> dict[str, list[int]]:
    """The positions in `index` of each coefficient and term; "class:term" if there are classes."""
    known = coefficients_of(design)
    exact: dict[str, list[int]] = {}
    others: dict[str, list[int]] = {}
    for place, key in enumerate(index):
        prefixes, name = ([f"{key[0]}:", ""], key[1]) if isinstance(key, tuple) else ([""], key)
        spellings = [name]
        if own := known.get(name):
            spellings.append(own.term)
            if len(own.parts) == 2:
                spellings += [":".join(s.split(":")[::-1]) for s in spellings if s.count(":") == 1]
        exact[prefixes[0] + name] = [place]
        for other in {prefix + spelled for prefix in prefixes for spelled in spellings}:
            others.setdefault(other, []).append(place)
    return exact | {name: places for name, places in others.items() if name not in exact}


def joint_wald(estimate: Estimate, contrasts: np.ndarray, values: np.ndarray) -> Wald:
    """Made orthonormal first, so that the columns' units cost no precision."""
    directions, lengths = np.linalg.qr(contrasts.T)
    return estimate.joint_test(directions.T, np.linalg.solve(lengths.T, values))


def slopes_test(model: "Inferential") -> dict[str, float]:
    """The test of all slopes where robust errors void the likelihood ratio, for `fit_stats`."""
    if model.separated_ or not model._is_robust():
        return {}
    estimate, values = model.estimate_, model._values()
    is_slope = model._coefficient_index().get_level_values(-1) != "Intercept"
    tested = is_slope & ~np.isnan(values)
    count = int(tested.sum())
    has_constant = model.design_.intercept or model.design_.absorbed
    is_spanned = not has_constant and "uncentred" not in model.statistics_
    if (count := count - is_spanned * estimate.theta.shape[1]) <= 0:
        return {}
    if is_spanned:  # dummies make up the constant, which is not tested
        basis = estimate.basis
        upper = model.qr_.about(np.r_[0.0, basis.centre, 0.0])[:, :-1]
        ones = np.linalg.lstsq(upper @ basis.whitener, upper[:, :1])[0]
        test = estimate.wald(ones, np.eye(basis.rank))
    else:
        contrasts = model._coefficient_contrasts()[tested]
        test = joint_wald(estimate, contrasts, values[tested])
    return {"wald_chi2": test.chi2, "wald_df": count, "wald_p_value": test.p_value}
