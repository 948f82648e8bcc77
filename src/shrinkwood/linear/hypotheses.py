"""Wald tests of restrictions on a fit's coefficients."""

import numpy as np
import pandas as pd

from shrinkwood.design.design import Design
from shrinkwood.design.wording import coefficients_of
from shrinkwood.inference.wald import Wald
from shrinkwood.linear.estimate import Estimate
from shrinkwood.numerics.qr import QRFactor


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


def beyond_constant(estimate: Estimate, qr: QRFactor) -> Wald:
    """The test of all but the constant, where dummies make it up."""
    basis = estimate.basis
    upper = qr.about(np.r_[0.0, basis.centre, 0.0])[:, :-1]
    ones = np.linalg.lstsq(upper @ basis.whitener, upper[:, :1])[0]
    return estimate.wald(ones, np.eye(basis.rank))
