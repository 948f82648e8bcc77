"""Successes out of trials: `cbind(successes, failures)`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from shrinkwood.design.frames.vectors import Vector, as_floats
from shrinkwood.design.limits import MAX_RESPONSE_SIZE, check_size
from shrinkwood.design.response.kinds import Response, ResponseContext, response_kind
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.language import _, deferred


@response_kind
@dataclass(frozen=True, eq=False)
class Proportions(Response):
    """`y` is each row's share of successes. A plain column of shares has one trial in each row."""

    trials: np.ndarray = field(default_factory=lambda: np.empty(0))

    task = "proportion"
    function = "cbind"
    n_operands = 2
    per_row = ("y", "trials")
    mismatch = deferred(
        "This model cannot take successes out of trials such as {name}. Use a binomial model, or"
        " give each trial a row of its own."
    )

    @classmethod
    def read(cls, context: ResponseContext, *operands: Vector) -> Self:
        name = context.name
        counts = [as_floats(values, name) for values in operands]
        if len(counts) == 1:
            (shares,) = counts
            if len(invalid := shares[(shares < 0) | (shares > 1)]):
                raise ShrinkwoodError(
                    "The response {name!r} must be a share from 0 to 1, but holds {odd:g}. For"
                    " counts, write cbind(successes, failures).",
                    name=name,
                    odd=invalid[0],
                )
            return cls(shares, trials=np.ones(len(shares)))
        for values in counts:
            if len(invalid := values[(values < 0) | (np.abs(values - values.round()) > 1e-3)]):
                raise ShrinkwoodError(
                    "{name} must hold counts of successes and then of failures, but holds"
                    " {odd:g}. From a number of trials, write cbind(s, trials - s).",
                    name=name,
                    odd=invalid[0],
                )
        trials = counts[0] + counts[1]
        check_size(name, trials.max(), MAX_RESPONSE_SIZE)
        return cls(counts[0] / trials, trials=trials)

    @classmethod
    def empty_rows(cls, *operands: Callable[[], Vector]) -> np.ndarray:
        return np.logical_and(*(np.asarray(values() == 0) for values in operands))

    @property
    def intrinsic_weights(self) -> np.ndarray:
        return self.trials

    def check_varies(self, name: str) -> None:
        for share, lacking in enumerate([_("no success"), _("no failure")]):
            if (self.y == share).all():
                raise ShrinkwoodError(
                    "{name} has {lacking}, so there is nothing to predict.",
                    name=name,
                    lacking=lacking,
                )
