"""The covariance of a survey: by linearisation (Binder 1983), or from replicate weights."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.design.survey import Survey
from shrinkwood.design.survey_design import SurveyDesign
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.inference.covariance import Covariance
from shrinkwood.inference.scores import Scores
from shrinkwood.language import _, deferred, number
from shrinkwood.numerics.grouping import group_sums
from shrinkwood.numerics.products import gram
from shrinkwood.results.notes import Note
from shrinkwood.runtime.records import saved


@saved("DesignBased")
@dataclass(frozen=True, eq=False, kw_only=True)
class DesignBased(Covariance):
    """As in R, the counts are of the units and strata that hold a row of the fit.

    Attributes:
        design_df: the units less the strata, or the rank of the replicates less one.
        lonely_strata: those in which only one unit was drawn.
        lacks_df: there are more slopes than `design_df` allows for, so `df` does not count them.
    """

    kind: str = "survey"
    survey: Survey
    n_units: int
    n_strata: int
    n_replicates: int
    design_df: int
    lonely_strata: list[str]
    lacks_df: bool

    def statistics(self) -> dict[str, float]:
        counts = {"n_psu": self.n_units, "n_strata": self.n_strata}
        if self.n_replicates:
            counts = {"n_replicates": self.n_replicates}
        return {name: float(n) for name, n in (counts | {"design_df": self.design_df}).items()}

    def label(self, name_of: Callable[[str], str] = str) -> str:
        return _("Replicate weights") if self.n_replicates else _("Survey design")

    def _description(self) -> str:
        counts = _(
            "primary units: {units}; strata: {strata}",
            units=number(self.n_units),
            strata=number(self.n_strata),
        )
        if self.n_replicates:
            counts = _("replicates: {count}", count=number(self.n_replicates))
        return _(
            "from the survey's design ({counts}; degrees of freedom of the tests: {df})",
            counts=counts,
            df=number(self.df or np.inf),
        )

    def notes(self) -> Iterator[Note]:
        yield from super().notes()
        if self.survey.domain is not None:
            yield Note(deferred("Domain: {domain}."), domain=self.survey.domain)
        if self.lonely_strata:
            message = deferred(
                "Strata with a single primary unit are centred on the grand mean, which tends to"
                " widen the intervals: {strata}."
            )
            yield Note(message, strata=", ".join(self.lonely_strata))
        if self.lacks_df:
            message = deferred(
                "The design has {count} degrees of freedom, too few to take one away for each"
                " coefficient. Tests use them all, and may reject too often."
            )
            yield Note(message, count=self.design_df)


def design_based(scores: Scores) -> DesignBased:
    """As in R's svyglm, each slope costs one of the design's degrees of freedom."""
    design = design_of(scores.head)
    units, sums = scores.sums(lambda rows: design.units[rows.rows])
    if design.replicates is None:
        deviations = unit_deviations(design, units, sums @ scores.bread.T)
    else:
        shifts = scores.replicate_shifts(design.replicates.factors)
        deviations = replicate_deviations(design.replicates.scales, shifts)
    n_slopes = min(scores.rank, len(scores.bread)) - 1
    return described(design, units, gram(deviations), n_slopes)


def design_of(rows: Sample) -> SurveyDesign:
    if rows.survey is None:
        raise ShrinkwoodError(
            "These rows were read without the model's survey. Fit the model by itself, or give the"
            " survey to compare."
        )
    return rows.survey


def unit_deviations(design: SurveyDesign, units: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Rows whose `gram` is the variance of the sum of `totals`, a row for each of `units`.

    That is Σₕ (1 - fₕ) nₕ/(nₕ - 1) Σᵢ (zₕᵢ - z̄ₕ)(zₕᵢ - z̄ₕ)', over the nₕ units drawn in stratum h,
    a share fₕ of its population. The units that are not listed have a total of 0.
    """
    strata, stratum = np.unique(design.stratum_of[units], return_inverse=True)
    drawn = np.bincount(design.stratum_of)[strata]
    means = group_sums(totals, stratum) / drawn[:, None]
    means[drawn == 1] = totals.sum(axis=0) / drawn.sum()
    scales, n_unlisted = stratum_scales(design)[strata], drawn - np.bincount(stratum)
    listed = (totals - means[stratum]) * np.sqrt(scales)[stratum, None]
    return np.vstack([listed, means * np.sqrt(scales * n_unlisted)[:, None]])


def stratum_scales(design: SurveyDesign) -> np.ndarray:
    """(1 - fₕ) nₕ/(nₕ - 1), or 1 - fₕ for a single unit."""
    drawn = np.bincount(design.stratum_of)
    return (1 - design.sampled_shares) * drawn / np.maximum(drawn - 1, 1)


def centring_scales(design: SurveyDesign) -> np.ndarray:
    """If all the units' totals add up to 0, their variance is the sum of their squares times
    `stratum_scales`, less that of the strata's totals times these."""
    drawn = np.bincount(design.stratum_of)
    return stratum_scales(design) * (drawn > 1) / drawn


def replicate_deviations(scales: np.ndarray, estimates: np.ndarray) -> np.ndarray:
    """The same, from a row of `estimates` for each replicate. As in R, they are centred on their
    mean, and a replicate that has no estimate is left out."""
    is_known = np.isfinite(estimates) & (scales > 0)[:, None]
    means = np.sum(estimates, axis=0, where=is_known) / np.maximum(is_known.sum(axis=0), 1)
    return np.where(is_known, estimates - means, 0.0) * np.sqrt(scales)[:, None]


def degrees_of_freedom(design: SurveyDesign, units: np.ndarray) -> int:
    """Those of an estimate that rests on these distinct units."""
    if design.replicates is not None:
        return design.replicates.df if len(units) else 0
    return len(units) - len(np.unique(design.stratum_of[units]))


def described(
    design: SurveyDesign, units: np.ndarray, matrix: np.ndarray, n_slopes: int = 0
) -> DesignBased:
    """The covariance `matrix` of estimates that rest on these distinct `units`."""
    strata, replicates = np.unique(design.stratum_of[units]), design.replicates
    if (design_df := degrees_of_freedom(design, units)) < 1:
        raise ShrinkwoodError(
            "The design has no degrees of freedom: no stratum has two primary units among the rows"
            " used. Check that psu names the units within strata, or merge strata."
        )
    is_lonely = (np.bincount(design.stratum_of) == 1) & (design.sampled_shares < 1)
    return DesignBased(
        matrix=matrix,
        df=float(design_df - n_slopes if design_df > n_slopes else design_df),
        survey=design.survey,
        n_units=len(units),
        n_strata=len(strata),
        n_replicates=0 if replicates is None else len(replicates.scales),
        design_df=design_df,
        lonely_strata=[design.stratum_labels[h] for h in strata[is_lonely[strata]]],
        lacks_df=design_df <= n_slopes,
    )
