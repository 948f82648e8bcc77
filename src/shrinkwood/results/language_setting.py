"""The user's choice of language."""

from shrinkwood.errors import check_choice
from shrinkwood.language import LANGUAGES, choose, current


class set_language:
    """Choose "en" or "fr": from now on, or only inside a `with` block.

    Summaries, messages, figures and reports follow it, with their numbers. The names of columns in
    results stay in English, and a figure keeps the language that it was made in. Like Matplotlib's
    settings, it holds for all threads.

    >>> import shrinkwood as sw
    >>> model = sw.TreeRegressor("log(Salary) ~ Years").fit(sw.datasets.load("hitters"))
    >>> with sw.set_language("fr"):
    ...     sw.plot.pruning(model).axes[0].get_xlabel()
    'Feuilles'
    """

    def __init__(self, language: str) -> None:
        check_choice("language", language, LANGUAGES)
        self._language, self._previous = language, choose(language)

    def __enter__(self) -> None:
        choose(self._language)

    def __exit__(self, *exception: object) -> None:
        choose(self._previous)

    def __repr__(self) -> str:
        return f"set_language({self._language!r})"


def chosen_language(lang: str | None) -> str:
    """What an argument `lang` means."""
    lang = current() if lang is None else lang
    check_choice("lang", lang, LANGUAGES)
    return lang
