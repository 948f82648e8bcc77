"""A model's settings, written as command-line options."""

import re
from contextlib import suppress
from typing import Any

from shrinkwood.cli.options import repeated
from shrinkwood.errors import ShrinkwoodError

_WORDS = {"none": None, "true": True, "false": False}
_ALIASES = {"seed": "random_state", "jobs": "n_jobs", "folds": "cv"}
# These name a column, which may be called 2024 or none.
_COLUMNS = ("weights", "groups", "cluster", "time", "treatment", "panel")
_SEVERAL_COLUMNS = ("cluster", "panel")
# A comma between brackets or backticks belongs to a term, as in poly(x, 2).
_ITEM = re.compile(r"(?:`[^`]*`|\([^)]*\)|[^,])+")


def split_arguments(words: list[str]) -> tuple[list[str], dict[str, str | bool]]:
    """The two arguments, and the value of each option among them; a bare option is True."""
    arguments: list[str] = []
    given: dict[str, str | bool] = {}
    waiting = None
    for word in words:
        if word.startswith("--"):
            name, equals, value = word[2:].partition("=")
            name = name.replace("-", "_")
            negated = name.startswith("no_") and not equals
            name = name.removeprefix("no_") if negated else name
            if name in given:
                raise repeated(flag(name))
            given[name] = value if equals else not negated
            waiting = None if equals or negated else name
        elif waiting:
            given[waiting], waiting = word, None
        else:
            arguments.append(word)
    if len(arguments) != 2:
        raise ShrinkwoodError(
            "fit takes a table and a formula, but got {arguments}. Put the formula between"
            " quotes, and the model's settings after it.",
            arguments=arguments,
        )
    return arguments, given


def read_settings(given: dict[str, str | bool], accepted: list[str], model: str) -> dict:
    settings: dict[str, Any] = {}
    for option, text in given.items():
        name = option if option in accepted else _ALIASES.get(option, option)
        if name not in accepted:
            raise ShrinkwoodError(
                "{model} has no setting {flag}. Its settings are {names}.",
                model=model,
                flag=flag(option),
                names=", ".join(map(flag, accepted)),
            )
        if name in settings:
            raise repeated(flag(name))
        if isinstance(text, bool) and name in _COLUMNS:
            raise ShrinkwoodError("{flag} needs the name of a column.", flag=flag(option))
        if isinstance(text, str) and name in _SEVERAL_COLUMNS:
            settings[name] = several_columns(text)
        elif isinstance(text, bool) or name in _COLUMNS:
            settings[name] = text
        else:
            settings[name] = _items(text) if name in ("keep", "estimators") else _value(name, text)
    return settings


def several_columns(text: str) -> str | list[str]:
    """One column, or a list such as firm,year. Backticks keep a comma in a name."""
    names = [name.strip("`") for name in _items(text)]
    return names[0] if len(names) == 1 else names


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _items(text: str) -> list[str]:
    return [item.strip() for item in _ITEM.findall(text)]


def _value(name: str, text: str) -> Any:
    """One value, a list such as 64,32, or a table such as age=0,sex=2."""
    if re.fullmatch(r"0,\d+", text):
        raise ShrinkwoodError(
            "{flag} {text} would be a list. Write a number as {number}.",
            flag=flag(name),
            text=text,
            number=text.replace(",", "."),
        )
    items = _items(text)
    if items and all("=" in item for item in items):
        pairs = (item.rpartition("=") for item in items)
        table = {key.strip(): _single(value) for key, _, value in pairs}
        if len(table) < len(items):
            raise ShrinkwoodError(
                "{flag} {text} gives a name twice. Keep one.", flag=flag(name), text=text
            )
        return table
    return [_single(item) for item in items] if "," in text else _single(text)


def _single(text: str) -> Any:
    for number in (int, float):
        with suppress(ValueError):
            return number(text)
    return _WORDS.get(text.lower(), text)
