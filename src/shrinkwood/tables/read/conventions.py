"""Settle 1,250 and 03/04/2024 from the cells of the same file that allow only one reading."""

from collections import defaultdict

from shrinkwood.tables.numbers import Number
from shrinkwood.tables.options import DATE_ORDERS, Options
from shrinkwood.tables.read.dates import Date

_OTHER = {".": ",", ",": "."}


class Conventions:
    """Evidence by topic and column. It accumulates over the chunks of one file.

    The topics are "." and ",": which decimal mark the cells that show this character use. An
    answer of None means that the user must say.
    """

    def __init__(self, options: Options, separator: str | None = None) -> None:
        self._options = options
        self._separator = separator
        self._seen: dict[str, dict[str, set[str]]] = {mark: defaultdict(set) for mark in ".,"}
        self._orders: dict[str, set[str]] = defaultdict(lambda: set(DATE_ORDERS))

    def record_evidence(self, column: str, topic: str, answer: str) -> None:
        self._seen[topic][column].add(answer)

    def learn(self, column: str, cell: Number | Date) -> bool:
        """Take note of a cell; False if it contradicts an earlier one of its column."""
        if isinstance(cell, Date):
            self._orders[column].intersection_update(cell.values)
            return bool(self._orders[column])
        if len(cell.values) > 1:
            return True
        for topic in cell.marks:
            self._seen[topic][column].update(cell.values)
        return all(len(self._seen[topic][column]) == 1 for topic in cell.marks)

    def date_orders(self, column: str) -> list[str]:
        """The orders that the column allows, narrowed by the setting or else by the others."""
        allowed, stated = self._orders[column], self._options.date_order
        narrowed = allowed & {stated} if stated else allowed.intersection(*self._orders.values())
        return sorted(narrowed or allowed)

    def date_order(self) -> str | None:
        """The file's order of day and month, if all its dates agree on one."""
        shared = set(DATE_ORDERS).intersection(*self._orders.values())
        return shared.pop() if len(shared) == 1 else None

    def has_decimal_point(self) -> bool:
        """Whether the setting, or else some column, shows a point as the file's decimal mark."""
        stated = self._options.decimal
        return stated == "." if stated else "." in self._everywhere(".")

    def forget(self, column: str) -> None:
        self._seen[","].pop(column, None)

    def decimal_for(self, mark: str, column: str) -> str | None:
        """The decimal mark of a cell such as 1,250 or 1.250, which shows only `mark`."""
        if answer := self._agreed(mark, column, self._options.decimal):
            return answer
        in_column = self._seen[_OTHER[mark]].get(column)
        elsewhere = self._everywhere(_OTHER[mark])
        if self._everywhere(mark):
            return None
        if in_column == {mark}:
            return mark
        # Semicolons come from a spreadsheet set to decimal commas, where a point may be either.
        if self._separator == ";" or "," in elsewhere:
            return None
        return "." if mark == "." or elsewhere == {"."} else None

    def decimal(self) -> str | None:
        """The file's decimal mark, if it shows one."""
        used = self._everywhere(".") | self._everywhere(",")
        return self._options.decimal or ("," if "," in used else "." if used else None)

    def _everywhere(self, topic: str) -> set[str]:
        return set().union(*self._seen[topic].values())

    def _agreed(self, topic: str, column: str, stated: str | None) -> str | None:
        answers = self._seen[topic].get(column) or ({stated} if stated else self._everywhere(topic))
        return next(iter(answers)) if len(answers) == 1 else None
