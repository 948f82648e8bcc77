"""The data sets that ship with the package, by name."""

from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from shrinkwood.datasets.incidents import reports
from shrinkwood.datasets.simulated import collinear
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred


class _Entry(NamedTuple):
    make: Callable[[], pd.DataFrame]
    description: str
    source: str
    licence: str


def _read(name: str) -> pd.DataFrame:
    with (files(__package__) / "data" / f"{name}.csv").open("rb") as stream:
        return pd.read_csv(stream)


_ENTRIES = {
    "hitters": _Entry(
        partial(_read, "hitters"),
        deferred("1987 salaries and batting records of major-league baseball players"),
        "StatLib, through the ISLP package",
        "BSD-3-Clause",
    ),
    "prostate": _Entry(
        partial(_read, "prostate"),
        deferred("Prostate-specific antigen and clinical measures before surgery"),
        "Stamey et al. (1989), through the faraway package; lweight corrected in row 32",
        "MIT",
    ),
    "recidivism": _Entry(
        partial(_read, "recidivism"),
        deferred("Arrests in the year after release from prison, with randomised financial aid"),
        "Rossi, Berk and Lenihan (1980), through the lifelines package",
        "MIT",
    ),
    "wage": _Entry(
        partial(_read, "wage"),
        deferred("Wages of men in the US Mid-Atlantic region, 2003 to 2009"),
        "US Current Population Survey, through the ISLP package",
        "BSD-3-Clause",
    ),
    "collinear": _Entry(
        collinear, deferred("Three predictors that lie almost on a line"), "Simulated", "MIT"
    ),
    "reports": _Entry(reports, deferred("Invented incident reports in French"), "Simulated", "MIT"),
}
NAMES = tuple(_ENTRIES)


def load(name: str) -> pd.DataFrame:
    """Return a fresh copy of a bundled data set; `catalogue()` lists them.

    >>> import shrinkwood as sw
    >>> sw.datasets.load("hitters").shape
    (322, 20)
    """
    if name not in NAMES:
        raise ShrinkwoodError(
            "There is no bundled data set called {name!r}. Choose from: {names}.",
            name=name,
            names=", ".join(NAMES),
        )
    return _ENTRIES[name].make()


def catalogue() -> pd.DataFrame:
    """List the bundled data sets by name: rows, description, source and licence.

    >>> import shrinkwood as sw
    >>> int(sw.datasets.catalogue().loc["prostate", "rows"])
    97
    """
    return pd.DataFrame(
        [(len(e.make()), _(e.description), e.source, e.licence) for e in _ENTRIES.values()],
        index=pd.Index(NAMES, name="name"),
        columns=["rows", "description", "source", "licence"],
    )
