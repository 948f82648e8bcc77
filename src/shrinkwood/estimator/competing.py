"""Competing risks: the rows as each cause sees them."""

from collections.abc import Iterator
from dataclasses import replace

from shrinkwood.design.formula.expressions import column
from shrinkwood.design.response.censored_times import picks_values
from shrinkwood.design.response.kinds import find_level
from shrinkwood.design.sample import Sample
from shrinkwood.errors import ShrinkwoodError
from shrinkwood.families.cox import survival_of

_MOST_COMPETING = 5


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
