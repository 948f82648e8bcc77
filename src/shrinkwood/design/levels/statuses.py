"""What each value of a status means, where it has more than an event and a censored time."""

from collections.abc import Collection
from typing import NamedTuple

from shrinkwood.design.formula.syntax import quoted
from shrinkwood.design.levels.labels import says_no_event
from shrinkwood.design.structure.column_names import words_of
from shrinkwood.errors import ShrinkwoodError, listed
from shrinkwood.runtime.records import saved

_LOST = frozenset({"lost", "ltfu", "withdrawn", "withdrew", "dropout", "perdu", "perdue", "pdv"})


def marks_censoring(label: str) -> bool:
    return label == "0" or says_no_event(label) or not _LOST.isdisjoint(words_of(label))


@saved("Statuses")
class Statuses(NamedTuple):
    """The labels of a `column`, by their meaning.

    `events` is empty until a cause is chosen. If nothing tells the censored times from the
    competing events, `censored` is empty, and `others` holds both.
    """

    column: str
    events: list[str]
    others: list[str]
    censored: list[str]

    @property
    def labels(self) -> list[str]:
        return sorted([*self.events, *self.others, *self.censored])

    @property
    def causes(self) -> list[str]:
        return sorted([*self.events, *self.others])

    @property
    def competing(self) -> list[str]:
        return self.others if self.censored else []

    def with_events(self, events: Collection[str]) -> "Statuses":
        others = [cause for cause in self.causes if cause not in events]
        return self._replace(events=list(events), others=others)

    def check_censoring_known(self) -> None:
        if not self.censored:
            raise ShrinkwoodError(
                "Which value of {name!r} marks a censored time? It may be any of {levels}. The"
                " others are competing events, which lower the risk. Say it inside Surv, as in"
                " Surv(time, {status}, censored=...). If several values are censored, write"
                " censored=c(..., ...).",
                name=self.column,
                levels=listed(self.others),
                status=self.test_of(self.events[0]) if self.events else quoted(self.column),
            )

    def check_cause_chosen(self) -> None:
        if not self.events:
            raise ShrinkwoodError(
                "{name!r} has competing causes ({levels}). Say which one is of interest, with"
                " cause= in Cox and kaplan_meier, or in the formula: Surv(time, {status}).",
                name=self.column,
                levels=listed(self.others),
                status=self.test_of(self.others[0]),
            )

    def test_of(self, label: str) -> str:
        """As a formula spells it."""
        is_number = label.removeprefix("-").replace(".", "", 1).isdecimal()
        return f"{quoted(self.column)} == " + (label if is_number else f'"{label}"')
