"""How predicted survival is scored when some rows leave the study early."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.cox import entry_of, events_of, exits_of
from shrinkwood.numerics.censored import KaplanMeierCurve, product_limit

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

_TIMES = 32
_STILL_FOLLOWED = 0.1  # of the rows, so that none weighs more than ten


@dataclass(frozen=True)
class FollowUp:
    """Evenly spaced `times` up to the horizon, and the chance of being followed that long."""

    times: np.ndarray
    followed: KaplanMeierCurve

    @staticmethod
    def of(sample: Sample, horizon: float | None = None) -> "FollowUp":
        """The first call on a sample fixes its horizon."""

        def learn() -> FollowUp:
            check_scorable(sample)
            curve = product_limit(sample.y, exits_of(sample), sample.weights)
            last = _horizon(curve) if horizon is None else horizon
            return FollowUp(np.linspace(0, last, _TIMES + 1)[1:], curve.of_censoring())

        return sample.cached("follow-up", learn)

    @property
    def horizon(self) -> float:
        return float(self.times[-1])

    def forecast(self, model: "Supervised", rows: Sample) -> np.ndarray:
        """For each row, a risk score and then its chance of not having had the event by `times`.

        Where the model's score does not order the risks, the risk by the horizon gives one.
        """
        risks, design = model.protocol.risk_sample(rows, self.times), model.design_
        if design.formula.periods or (design.statuses and design.statuses.competing):
            score = np.log(-np.log1p(-np.clip(risks[:, -1], 1e-300, 1 - 1e-16)))
        else:
            score = model.protocol.predict_sample(rows)
        return np.column_stack([score, 1 - risks])

    def brier(self, rows: Sample, forecast: np.ndarray, members: Any = slice(None)) -> np.ndarray:
        """Each row's squared error, averaged over `times` (Graf and others 1999).

        Rows whose state is known stand for those censored earlier. A row censored at a time is
        known to have had no event up to and at that time, and after a competing event none comes.
        """
        time, event, has_exit = (v[members] for v in (rows.y, events_of(rows), exits_of(rows)))
        has_ended = has_exit[:, None] & (time[:, None] <= self.times)
        is_followed = ~has_ended & (time[:, None] >= self.times)
        uncensored_at_exit = self.followed.at(np.minimum(time, self.horizon), before=True)
        weights = has_ended / uncensored_at_exit[:, None] + is_followed / self.followed.at(
            self.times, before=True
        )
        is_free = ~(has_ended & event[:, None])
        return np.mean(weights * (is_free - forecast[:, 1:]) ** 2, axis=1)


def check_scorable(sample: Sample) -> None:
    """Refuse the times whose rows have no risk to be set beside what happened to them."""
    if entry_of(sample) is not None:
        raise ShrinkwoodError(
            "Predicted risks are scored on rows that are followed from time 0, so not with"
            " Surv(start, stop, event). Fit Cox, whose score() gives the concordance; or write"
            " Surv(time, event), with a row for each person and predictors known at the start."
        )
    if sample.design.statuses:
        sample.design.statuses.check_censoring_known()


def _horizon(curve: KaplanMeierCurve) -> float:
    """The last time with a tenth of the rows at risk, cut to three digits; or the first event."""
    last = curve.times[curve.at_risk >= _STILL_FOLLOWED * curve.at_risk[0]][-1]
    if last > 0:
        unit = 10.0 ** (np.floor(np.log10(last)) - 2)
        last = min(last, float(f"{np.floor(last / unit + 1e-9) * unit:.3g}"))
    return float(max(last, curve.times[np.argmax(curve.events > 0)]))
