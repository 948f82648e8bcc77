"""Which rows share a curve of `kaplan_meier`."""

import numpy as np
import pandas as pd

from shrinkwood.design.frames.table import label
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError

_MOST_GROUPS = 100


def curve_groups(sample: Sample) -> dict[tuple[str, ...], np.ndarray]:
    """By the name of the group, and then of any stratum: the positions of its rows."""
    groups, names = _groups(sample)
    strata, stratum = sample.design.stratum_labels, sample.cox_strata
    cells = pd.Series(groups * len(strata) + (0 if stratum is None else stratum))
    length = 1 if stratum is None else 2
    return {
        (names[cell // len(strata)], strata[cell % len(strata)])[:length]: rows
        for cell, rows in sorted(cells.groupby(cells).indices.items())
    }


def _groups(sample: Sample) -> tuple[np.ndarray, list[str]]:
    """Each row's combination of the values on the right of ~, and the name of each."""
    design = sample.design
    levels, codes, names = design.schema.levels, np.zeros(sample.n, np.intp), [""]
    if design.has_offset:
        raise ShrinkwoodError("kaplan_meier cannot use an offset. Leave offset() out.")
    for name in dict.fromkeys(name for term in design.formula.terms for name in term):
        if name in levels:
            variable_codes, values = sample.columns.codes[name], levels[name]
        elif name in design.names:
            numbers, variable_codes = np.unique(
                sample.dense()[:, design.names.index(name)], return_inverse=True
            )
            values = [label(value) for value in numbers]
        else:
            raise ShrinkwoodError(
                "{name!r} does not make groups. List columns with +, as in '~ arm + sex'.",
                name=name,
            )
        cells, codes = np.unique(codes * len(values) + variable_codes, return_inverse=True)
        if len(cells) > _MOST_GROUPS:
            raise ShrinkwoodError(
                "With {name!r} there are {count:,} groups; the limit is {most_groups}. Cut a"
                " number into classes, as in cut(age, 3), or use Cox.",
                name=name,
                count=len(cells),
                most_groups=_MOST_GROUPS,
            )
        pairs = zip(*np.divmod(cells, len(values)), strict=True)
        names = [f"{names[old]}, {name}={values[new]}".removeprefix(", ") for old, new in pairs]
    return codes, [name or "all" for name in names]
