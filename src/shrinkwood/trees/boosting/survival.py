"""Boosting of Cox's partial likelihood.

Given the baseline hazard, that likelihood is Poisson's, for each row's count of 0 or 1 event. So
the grower fits counts, and the baseline is estimated again every few trees.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from shrinkwood.design.response.kinds import Numbers, Task
from shrinkwood.design.sample import Sample
from shrinkwood.estimator.capabilities import Capabilities
from shrinkwood.estimator.risk_scores import RiskScored
from shrinkwood.families.cox import events_of, risk_sets_of
from shrinkwood.trees.boosting.estimators import _Boosting
from shrinkwood.trees.boosting.grower import START
from shrinkwood.trees.boosting.problem import BoostingProblem, problem_of
from shrinkwood.trees.boosting.run import Hyperparameters, Run
from shrinkwood.trees.coding import Coded

_TREES_PER_BASELINE = 5  # at first; then an eighth of those grown, as the fit moves less
_LEAST_EXPECTED = 1e-12  # a row censored before the first event expects none


class HazardRun(Run):
    """Losses are exact at each new baseline, and interpolated in between."""

    tolerance = 3e-5  # a partial deviance is several times a count's

    def __init__(
        self,
        sample: Sample,
        problem: BoostingProblem,
        params: Hyperparameters,
        seed: int | np.uint64,
        held_out: np.ndarray | None = None,
        **options: Any,
    ) -> None:
        super().__init__(problem, params, seed, held_out, **options)
        self._at = partial(risk_sets_of(sample).at, counts=sample.counts)
        self._weights = np.ones(sample.n) if sample.weights is None else sample.weights
        self._training = self._weights * (self._work.rows.held_out == 0)
        self._holds_out, self._n_grown = held_out is not None, 0
        self._eta = np.zeros(sample.n) if sample.offset is None else sample.offset
        self._deviances = self._renew_baseline()
        self._losses.append(self._deviances[None])

    def _renew_baseline(self) -> np.ndarray:
        """Returns the training rows' deviance, and what the held-out rows add to it."""
        risks = self._at(self._eta, self._training)
        self._expected = np.maximum(risks.expected, _LEAST_EXPECTED)
        self._work.rows.fit[0], self._plan["job"] = self._expected, START
        all_risks = self._at(self._eta, self._weights) if self._holds_out else risks
        return -2 * np.array([risks.loglik, all_risks.loglik - risks.loglik])

    def _grow_batch(self, n_trees: int) -> None:
        last = self._n_grown + n_trees
        while self._n_grown < last:
            count = min(max(_TREES_PER_BASELINE, self._n_grown // 8), last - self._n_grown)
            self._n_grown += count
            super()._grow_batch(count)
            self._eta = self._eta + np.log(self._work.rows.fit[0] / self._expected)
            before, self._deviances = self._deviances, self._renew_baseline()
            self._losses[-1] = np.linspace(before, self._deviances, count + 1)[1:]


class BoostingSurvival(_Boosting, RiskScored):
    """Boosted trees for the log of the hazard, with `Surv(time, event)` on the left of ~.

    Hazards stay proportional, as in `Cox`, but the trees find curves and interactions. It has the
    settings and results of `BoostingRegressor`, and takes `strata()`. `predict` gives the log of a
    relative hazard, and `predict_survival` the probability of no event by given times.

    >>> import shrinkwood as sw
    >>> data = sw.datasets.load("recidivism")
    >>> model = sw.BoostingSurvival("Surv(week, arrest) ~ age + prio").fit(data)
    >>> model.predict_survival(data, times=[26, 52]).mean().round(1).tolist()
    [0.9, 0.7]
    """

    @property
    def _capabilities(self) -> Capabilities:
        return super()._capabilities._replace(takes_offset=True, takes_strata=True)

    @property
    def _response_task(self) -> Task:
        return "survival"

    def _problem(self, sample: Sample, coded: Coded) -> BoostingProblem:
        counts = sample.with_response(Numbers(events_of(sample).astype(float)))
        return problem_of(counts, coded, self._loss())

    def _runner(self, sample: Sample) -> Callable[..., Run]:
        return partial(HazardRun, sample)

    def _fit(self, sample: Sample) -> None:
        super()._fit(sample)
        self._learn_baseline(sample, self._predict(sample))
