"""Competing risks: the rows as each cause sees them, and the incidence from all their hazards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from shrinkwood.design.formula.expressions import column
from shrinkwood.design.response.censored_times import picks_values
from shrinkwood.design.response.kinds import find_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.cox import survival_of

_MOST_COMPETING = 5
_CELLS = 100_000  # rows by times, which stay in the cache


def with_cause(sample: Sample, cause: object) -> Sample:
    """The rows, with the event that the setting `cause` names, if it names one."""
    design, statuses = sample.design, sample.design.statuses
    if cause is None:
        return sample
    if statuses is not None and not picks_values(design.formula.response):
        return _with_events(sample, [find_level(cause, statuses.causes, statuses.column)])
    events = statuses.events if statuses else [str(design.event)]
    if statuses is None and picks_values(design.formula.response):
        events = []
    if [str(cause)] != events:
        raise ShrinkwoodError(
            "The event of {name} is already {event}, so cause={cause!r} does not apply. Leave cause"
            " out, or give Surv a column of several causes, with 0 for a censored time.",
            name=design.response_name,
            event=design.event_condition,
            cause=cause,
        )
    return sample


def _with_events(sample: Sample, events: list[str]) -> Sample:
    response, formula = survival_of(sample).with_events(events), sample.design.formula
    if (written := formula.response) and response.statuses and picks_values(written):
        arguments = (*written.arguments[:-1], column(response.statuses.column))
        formula = replace(formula, response=written._replace(arguments=arguments))
    design = replace(sample.design, formula=formula, **response.learned())
    return replace(sample, design=design, response=response)


def competing_samples(sample: Sample) -> Iterator[tuple[str, Sample]]:
    """For each competing cause that some row has, the rows with it as their event.

    Many causes count as one, since each would have too few events for a fit.
    """
    causes = sample.design.statuses.competing if sample.design.statuses else []
    for events in [causes] if len(causes) > _MOST_COMPETING else [[cause] for cause in causes]:
        rows = _with_events(sample, events)
        if survival_of(rows).event.any():
            yield str(rows.design.event), rows


def cumulative_incidence(
    rows: Sample,
    hazards: Sequence[Callable[[Sample, np.ndarray], np.ndarray]],
    steps: np.ndarray,
    times: np.ndarray,
) -> np.ndarray:
    """The probability of the first cause by each of `times`: rows by times.

    Each of `hazards` gives a cause's cumulative hazard Hₖ, which rises at the sorted `steps`. With
    S = exp(-Σ Hₖ), the first cause takes the share ΔH₁ / Σ ΔHₖ of each fall of S, as in R.
    """
    grid = np.union1d(steps[steps < times.max()], times)
    places, parts = np.searchsorted(grid, times), []
    size = max(_CELLS // len(grid), 64)
    for first in range(0, rows.n, size):
        block = rows.take(slice(first, first + size))
        of_cause, *of_others = (hazard(block, grid) for hazard in hazards)
        total = sum(of_others, of_cause)
        shares = np.diff(of_cause, prepend=0.0) / np.maximum(np.diff(total, prepend=0.0), 1e-300)
        falls = -np.diff(np.expm1(-total), prepend=0.0)
        parts.append(np.cumsum(np.clip(shares, 0.0, 1.0) * falls, axis=1)[:, places])
    return np.concatenate(parts)
