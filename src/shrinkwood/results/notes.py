"""A caveat that travels with a result, and is worded when it is shown."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from typing import Any, Self

from shrinkwood.errors import listed
from shrinkwood.language import _, speaking


class Note(str):
    """The English sentence, so that a result is the same in every language.

    `message` is marked with `deferred`. Its field {terms} lists the rows that it is about, if it
    is about some only. A value may be a note itself.
    """

    message: str
    terms: list[Hashable]
    values: dict[str, Any]

    def __new__(cls, message: str, terms: Iterable[Hashable] = (), **values: Any) -> Self:
        terms = list(terms)
        with speaking("en"):
            note = super().__new__(cls, _(message, terms=listed(terms), **values))
        note.message, note.terms, note.values = message, terms, values
        return note

    def worded(self, shown: Mapping[Hashable, str] | None = None) -> str:
        """In the current language. Given the rows `shown` and their names, it speaks only of them,
        and is empty if it is about others."""
        terms = self.terms if shown is None else [shown[t] for t in self.terms if t in shown]
        if self.terms and not terms:
            return ""
        values = {k: v.worded() if isinstance(v, Note) else v for k, v in self.values.items()}
        return _(self.message, terms=listed(terms), **values)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Note, **self.values), (self.message, self.terms)
