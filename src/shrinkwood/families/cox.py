"""Cox's partial likelihood, for right-censored times."""

from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, cast

import numpy as np

from shrinkwood.design.response.censored_times import Survival
from shrinkwood.design.sample import Sample
from shrinkwood.families.boosting import InitialFit, PoissonLoss
from shrinkwood.families.family import Derivatives, Family
from shrinkwood.families.links import IDENTITY
from shrinkwood.language import deferred
from shrinkwood.numerics.censored import Concordance, concordance
from shrinkwood.numerics.risk_sets import RiskSets, RiskSetSums
from shrinkwood.numerics.risk_sweeps import sweep

_OUTCOME = np.dtype([("time", float), ("event", bool), ("stratum", np.int64)])


def survival_of(sample: Sample) -> Survival:
    return cast(Survival, sample.response)


def events_of(sample: Sample) -> np.ndarray:
    return survival_of(sample).event


def competing_of(sample: Sample) -> np.ndarray | None:
    return survival_of(sample).competing


def entry_of(sample: Sample) -> np.ndarray | None:
    return survival_of(sample).start


def exits_of(sample: Sample) -> np.ndarray:
    return survival_of(sample).exits


def risk_sets_of(sample: Sample) -> RiskSets:
    def sort() -> RiskSets:
        stratum, start = sample.cox_strata, entry_of(sample)
        sets = RiskSets.of(sample.y, events_of(sample), stratum)
        return sets if start is None else sets.entered_after(start, stratum)

    return sample.cached("risk sets", sort)


def at_follow_up(sample: Sample, times: np.ndarray) -> Sample:
    """The rows as they are at these times, in the periods that `tt` cuts."""
    return replace(sample, columns=replace(sample.columns, follow_up=times))


def episodes_of(sample: Sample, other_cuts: Iterable[float] = ()) -> Sample:
    """Each row once for each period of `tt` that it is followed in. `sum_episodes` goes back."""
    if not (cuts := sorted({*sample.design.formula.cuts, *other_cuts})):
        return sample

    def split() -> Sample:
        start = np.full(sample.n, -np.inf) if (entry := entry_of(sample)) is None else entry
        edges = np.r_[-np.inf, cuts, np.inf]
        row, period = np.nonzero((start[:, None] < edges[1:]) & (sample.y[:, None] > edges[:-1]))
        copies = sample.take(row)
        stop = np.minimum(copies.y, edges[period + 1])
        event, start = events_of(copies) & (stop == copies.y), np.maximum(start[row], edges[period])
        episodes = copies.with_response(Survival(stop, event=event, start=start))
        return replace(at_follow_up(episodes, stop), positions=row)

    return sample.cached(("episodes", *cuts), split)


def rows_of_episodes(sample: Sample) -> np.ndarray:
    """For each episode, the position in `sample` of its row."""
    return episodes_of(sample).positions if sample.design.formula.cuts else np.arange(sample.n)


def sum_episodes(sample: Sample, values: np.ndarray) -> np.ndarray:
    """From values by episode, their totals by row of `sample`."""
    if not sample.design.formula.cuts:
        return values
    return np.add.reduceat(values, np.searchsorted(rows_of_episodes(sample), np.arange(sample.n)))


def concordance_of(sample: Sample, eta: np.ndarray, n_jobs: int | None = 1) -> Concordance:
    """`eta` is by episode, and the influence by row."""
    rows = episodes_of(sample)
    value, influence = concordance(
        rows.y, events_of(rows), eta, rows.weights, rows.cox_strata, n_jobs, entry_of(rows)
    )
    return Concordance(value, sum_episodes(sample, influence))


def outcomes_of(sample: Sample) -> np.ndarray:
    """The `y` of this family's methods: a record per row, of its time, event and stratum."""
    outcomes = np.zeros(sample.n, _OUTCOME)
    outcomes["time"], outcomes["event"] = sample.y, events_of(sample)
    if (stratum := sample.cox_strata) is not None:
        outcomes["stratum"] = stratum
    return outcomes


class HazardLoss(PoissonLoss):
    """`y` counts events. The run that grows the trees supplies each row's expected count."""

    name, label = "cox", deferred("partial-likelihood deviance")

    def start(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> InitialFit:
        return super().start(y, weights, None)._replace(baseline=np.zeros(1))

    def predictions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]


class ProportionalHazards(Family):
    """`eta` is the log of a row's hazard, up to a constant, and is also what a model predicts."""

    name, task, link = "cox", "survival", IDENTITY
    sums_over_rows = False
    ratio_name = deferred("Hazard ratio")
    deviance_name = deferred("partial-likelihood deviance")
    measures = ("brier", "concordance")
    boosting = HazardLoss()
    efron: ClassVar[bool] = True

    def risks(self, rows: Sample, eta: np.ndarray, weights: np.ndarray | None) -> RiskSetSums:
        return risk_sets_of(rows).at(eta, weights, efron=self.efron, counts=rows.counts)

    def derivatives(
        self,
        rows: Sample,
        columns: np.ndarray,
        eta: np.ndarray,
        weights: np.ndarray | None,
        observed: bool,
    ) -> Derivatives:
        risks = self.risks(rows, eta, weights)
        gradient = (risks.weights * risks.score) @ columns
        return Derivatives(-2 * risks.loglik, gradient, risks.information(columns))

    def score_and_curvature(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        risks = sets_of(y).at(eta, weights, efron=self.efron)
        return risks.score, risks.curvature

    def held_out_deviance(
        self, y: np.ndarray, eta: np.ndarray, weights: np.ndarray, held_out: slice
    ) -> np.ndarray:
        """That of all the rows less that of the training rows (Verweij and van Houwelingen)."""
        sets, training = sets_of(y), np.array(weights, float)
        training[held_out] = 0
        logliks = [
            sweep(sets, eta, row_weights[None], efron=self.efron, with_loglik=True)[1]
            for row_weights in (training, weights)
        ]
        return 2 * (logliks[0] - logliks[1])


class BreslowHazards(ProportionalHazards):
    efron = False


def sets_of(y: np.ndarray) -> RiskSets:
    return RiskSets.of(y["time"], y["event"], y["stratum"] if y["stratum"].any() else None)
