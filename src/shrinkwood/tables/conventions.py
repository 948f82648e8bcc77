"""Settle 1,250 and 03/04/2024 from the cells of the same file that allow only one reading."""

from collections import defaultdict

from shrinkwood.tables.dates import Date
from shrinkwood.tables.numbers import Number
from shrinkwood.tables.options import Options

_OTHER = {".": ",", ",": "."}


class Conventions:
    """Evidence by topic and column. It accumulates over the chunks of one file.

    The topics are "." and "," (which decimal mark the cells that show this character use) and
    "date" (which order). An answer of None means that the user must say.
    """

    def __init__(self, options: Options, separator: str | None = None) -> None:
        self._options = options
        self._separator = separator
        self._seen: dict[str, dict[str, set[str]]] = {
            topic: defaultdict(set) for topic in (".", ",", "date")
        }

    def witness(self, column: str, topic: str, answer: str) -> None:
        self._seen[topic][column].add(answer)

    def learn(self, column: str, cell: Number | Date) -> bool:
        """Take note of a cell; False if it contradicts an earlier one of its column."""
        if len(cell.values) > 1:
            return True
        topics = cell.marks if isinstance(cell, Number) else ["date"]
        for topic in topics:
            self._seen[topic][column].update(cell.values)
        return all(len(self._seen[topic][column]) == 1 for topic in topics)

    def date_order(self, column: str) -> str | None:
        return self._agreed("date", column, self._options.date_order)

    def decimal_for(self, mark: str, column: str) -> str | None:
        """The decimal mark of a cell such as 1,250 or 1.250, which shows only `mark`."""
        if answer := self._agreed(mark, column, self._options.decimal):
            return answer
        own = self._seen[_OTHER[mark]].get(column)
        elsewhere = self._everywhere(_OTHER[mark])
        if self._everywhere(mark):
            return None
        if own == {mark}:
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
