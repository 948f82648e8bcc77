"""The plain-data classes that a model file may hold."""

from typing import TypeVar

T = TypeVar("T", bound=type)

RECORDS: dict[str, type] = {}


def saved(cls: T) -> T:
    """Let a dataclass or a named tuple be part of a model's state.

    Its name and fields are then part of the file format. If it has a method `check`, loading calls
    it, and it raises where the fields disagree with each other.
    """
    if RECORDS.setdefault(cls.__name__, cls).__module__ != cls.__module__:
        raise TypeError(f"Two saved classes are named {cls.__name__}.")
    return cls
