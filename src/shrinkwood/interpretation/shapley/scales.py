"""The scale on which a model is explained, and its outputs there."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from shrinkwood.design.sample import Sample
from shrinkwood.estimator.sums import Sum
from shrinkwood.families.links import IDENTITY, LOG, LOGIT, PROBIT, Link

if TYPE_CHECKING:
    from shrinkwood.estimator.supervised import Supervised

RESPONSE, PROBABILITY, EFFECT = "response", "probability", "effect"
LOG_HAZARD = "log hazard"
_CENTRED = "centred log-probability"
_NAMES = {LOG: "log", LOGIT: "log-odds", PROBIT: "probit index"}


def by_output(values: np.ndarray) -> np.ndarray:
    return values[:, None] if values.ndim == 1 else values


@dataclass(frozen=True)
class Scale:
    """Outputs are one number, or one for each of `classes`."""

    link: Link
    classes: np.ndarray | None

    @property
    def n_outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def name(self) -> str:
        if self.link is IDENTITY:
            return RESPONSE if self.classes is None else PROBABILITY
        return _CENTRED if self.n_outputs > 2 else _NAMES.get(self.link, "link")

    def of_scores(self, values: np.ndarray, parts: Sum) -> np.ndarray:
        """Outputs from a sum's own scores, or from changes in them, along the last axis."""
        if self.classes is None:
            return values
        if values.shape[-1] == 1:
            return values * ([-1, 1] if parts.about else [1, -1])
        if self.link is IDENTITY:
            return values
        centred = values - values.mean(axis=-1, keepdims=True)
        return 2 * centred if self.n_outputs == 2 else centred

    def outputs(self, model: "Supervised", sample: Sample) -> np.ndarray:
        """A link's scale is read from the scores, which stay exact where a probability rounds."""
        if self.link is IDENTITY:
            return by_output(model.protocol.predict_sample(sample.with_classes(self.classes)))
        parts, outputs = model.protocol.as_sum(), np.empty((sample.n, self.n_outputs))
        assert parts is not None  # only a sum has a link
        averaged = has_unknown(sample) & parts.averages_unknown
        if averaged.any():
            means = by_output(model.protocol.predict_sample(sample.take(np.flatnonzero(averaged))))
            means = np.maximum(means, np.finfo(float).tiny)
            if self.n_outputs > 2 or (self.link is LOG and self.classes is not None):
                outputs[averaged] = self.of_scores(np.log(means), parts)
            elif self.classes is None:
                outputs[averaged] = self.link.function(means)
            else:  # the smaller of two probabilities has all its digits
                lower = self.link.function(means.min(axis=1, keepdims=True))
                outputs[averaged] = np.where(means < means[:, ::-1], lower, -lower)
            sample = sample.take(np.flatnonzero(~averaged))
        if sample.n:
            assert parts.terms is not None  # members are averaged on the response's scale
            scores = by_output(parts.terms(sample))
            if parts.trees is not None:
                totals = parts.trees.total(sample.features(), cycle=parts.cycle)
                scores = scores + parts.tree_share * totals.reshape(sample.n, -1)
            outputs[~averaged] = self.of_scores(scores, parts)
        return outputs


def has_unknown(sample: Sample) -> np.ndarray:
    """Which rows have a level that the fit never saw."""
    return np.any([np.zeros(sample.n, bool), *sample.columns.unknown.values()], axis=0)
