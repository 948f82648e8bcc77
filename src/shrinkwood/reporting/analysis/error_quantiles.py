"""Quantiles of held-out errors, in the units in which the response was recorded."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.inverse import Inverse, inverse_of
from shrinkwood.evaluation.cross_validation.cv_results import CVResults


@dataclass(frozen=True)
class Units:
    """A response with its transform undone. Under a logarithm, differences are ratios.

    `span` is the range of its values, which tells how many digits a prediction needs.
    """

    original: Inverse
    span: float = np.inf
    is_relative: bool = False

    @classmethod
    def of(cls, sample: Sample) -> "Units":
        as_fitted = Inverse(sample.design.response_name, [])
        if sample.classes is not None or sample.y.ndim > 1:
            return cls(as_fitted)
        low, high = sample.y.min(), sample.y.max()
        inverse = inverse_of(sample.design, np.array([low, high]))
        if inverse is None or inverse.has_pole:
            return cls(as_fitted, high - low)
        first, middle, last = inverse(np.linspace(low, high, 3))
        is_log = first > 0 and middle > 0 and np.isclose(middle / first, last / middle, 1e-9, 0)
        return cls(inverse, abs(last - first), bool(is_log and not inverse.is_linear))

    @property
    def name(self) -> str:
        return self.original.column

    @property
    def is_transformed(self) -> bool:
        return bool(self.original.steps)


class ErrorQuantiles(NamedTuple):
    """The median and 90th percentile of absolute errors: shares of the true value where the
    units are relative. `median_absolute` is in the response's units in any case."""

    median: float
    q90: float
    median_absolute: float


def error_quantiles(results: CVResults, model: str) -> ErrorQuantiles:
    scorer = results.scorer
    units = Units.of(scorer.sample)
    observed = units.original(scorer.y)
    absolute = np.abs(units.original(results.predicted(model)) - observed)
    errors = absolute / observed if units.is_relative else absolute
    median, q90 = quantiles(errors, [0.5, 0.9], scorer.weights)
    return ErrorQuantiles(median, q90, quantiles(absolute, [0.5], scorer.weights)[0])


def quantiles(values: np.ndarray, shares: list[float], weights: np.ndarray | None) -> list[float]:
    """Values that were observed."""
    return np.quantile(values, shares, weights=weights, method="inverted_cdf").tolist()
