"""The summary of `BestSubset`."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from shrinkwood.inference.summary import rows_used, title
from shrinkwood.language import _
from shrinkwood.results.summary import Summary

if TYPE_CHECKING:
    from shrinkwood.linear.subsets.best import BestSubset


def subsets_summary(model: "BestSubset") -> Summary:
    name = _("cross-validation") if model.criterion == "cv" else model.criterion
    searches = {
        "exact": _("Exact search"),
        "forward": _("Forward search"),
        "backward": _("Backward search"),
    }
    choice = _(
        "{search}; {criterion} chooses {count} of {total} terms (*).",
        search=searches[model.search],
        criterion=name,
        count=len(model.selected_),
        total=len(model.design_.term_names),
    )
    closing = _(
        "No standard errors or p-values are given: these rows chose the terms, so the"
        " usual ones would overstate the evidence. For honest tests, fit OLS to these"
        " terms on other rows."
    )
    sizes = _shown(model.subsets_, model.selected_, model.criterion)
    opening = f"{rows_used(model.n_obs_, model.n_dropped_)}\n{choice}"
    blocks = [opening, sizes, model.coef_table(), closing]
    return Summary(title(_("Best subset"), model.formula), blocks)


def _shown(table: pd.DataFrame, selected: list[str], criterion: str) -> pd.DataFrame:
    """`subsets_` for reading: the scores, a star on the choice, and what each size changes."""
    chosen = table["terms"].map(tuple(selected).__eq__).to_numpy()
    scores = ["cv_mean", "cv_se"] if criterion == "cv" else [criterion]
    shown = table[list(dict.fromkeys(["rss", "adj_r2", *scores]))]
    if "r2_uncentred" in table:
        shown = shown.rename(columns={"adj_r2": "adj_r2 (uncentred)"})
    previous: tuple[str, ...] = ()
    changes = []
    for terms in table["terms"]:
        added = [f"+{term}" for term in terms if term not in previous]
        changes.append(" ".join(added + [f"-{term}" for term in previous if term not in terms]))
        previous = terms
    width = max(map(len, changes))
    shown.insert(0, "", np.where(chosen, "*", ""))
    heading = _("change from the row above").ljust(width)
    shown[heading] = [text.ljust(len(heading)) for text in changes]
    return shown
