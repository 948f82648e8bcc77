"""How predicted survival is scored when some rows leave the study early."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.families.cox import events_of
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
    def of(sample: Sample) -> "FollowUp":
        def learn() -> FollowUp:
            curve = product_limit(sample.y, events_of(sample), sample.weights)
            return FollowUp(np.linspace(0, _horizon(curve), _TIMES + 1)[1:], curve.of_censoring())

        return sample.cached("follow-up", learn)

    @property
    def horizon(self) -> float:
        return float(self.times[-1])

    def forecast(self, model: "Supervised", rows: Sample) -> np.ndarray:
        """For each row, the model's risk score and then its survival at `times`."""
        survival = model.protocol.survival_sample(rows, self.times)
        return np.column_stack([model.protocol.predict_sample(rows), survival])

    def brier(self, time: np.ndarray, event: np.ndarray, forecast: np.ndarray) -> np.ndarray:
        """Each row's squared error, averaged over `times` (Graf and others 1999).

        Rows whose state is known stand for those censored earlier. A row censored at a time is
        known to have had no event up to and at that time.
        """
        has_failed = event[:, None] & (time[:, None] <= self.times)
        is_free = ~has_failed & (time[:, None] >= self.times)
        uncensored_at_exit = self.followed.at(np.minimum(time, self.horizon), before=True)
        weights = has_failed / uncensored_at_exit[:, None] + is_free / self.followed.at(
            self.times, before=True
        )
        return np.mean(weights * (is_free - forecast[:, 1:]) ** 2, axis=1)


def _horizon(curve: KaplanMeierCurve) -> float:
    """The last time with a tenth of the rows at risk, cut to three digits; or the first event."""
    last = curve.times[curve.at_risk >= _STILL_FOLLOWED * curve.at_risk[0]][-1]
    if last > 0:
        unit = 10.0 ** (np.floor(np.log10(last)) - 2)
        last = min(last, float(f"{np.floor(last / unit + 1e-9) * unit:.3g}"))
    return float(max(last, curve.times[np.argmax(curve.events > 0)]))
