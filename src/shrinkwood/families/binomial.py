"""Where a share of successes finds its number of trials."""

import numpy as np

from shrinkwood.design.formula.expressions import Expression
from shrinkwood.design.response.kinds import Response
from shrinkwood.design.response.proportions import Proportions
from shrinkwood.design.sample import Sample


def counts_trials(response: Expression | None) -> bool:
    """Whether the left of ~ is cbind(successes, failures)."""
    return response is not None and response.operation == Proportions.function


def weights_are_trials(sample: Sample) -> bool:
    """As in R, integer weights beside a plain column of shares count its trials."""
    weights, response = sample.roles.weights, sample.design.formula.response
    is_share = sample.task == "proportion" and not counts_trials(response)
    return is_share and weights is not None and sample.survey is None and not (weights % 1).any()


def trials_of(sample: Sample) -> np.ndarray | None:
    """None for any other response, and for shares of no known number."""
    if weights_are_trials(sample):
        return sample.roles.weights
    return (
        sample.response.intrinsic_weights if counts_trials(sample.design.formula.response) else None
    )


def likelihood_weights(sample: Sample) -> np.ndarray:
    """The user's weights are relative, but each trial counts in full."""
    trials = trials_of(sample)
    others = sample.with_roles(weights=None) if weights_are_trials(sample) else sample
    return others.with_response(Response()).weights_or_ones * (1.0 if trials is None else trials)
