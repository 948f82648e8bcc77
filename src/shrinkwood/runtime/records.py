"""The plain-data classes that a model file may hold."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T", bound=type)

RECORDS: dict[str, type] = {}


def saved(name: str) -> Callable[[T], T]:
    """Let a dataclass or a named tuple be part of a model's state, under `name` in files.

    That name and the fields are the file format; the class itself may be renamed or moved. If it
    has a method `check`, loading calls it, and it raises where the fields disagree with each other.
    """

    def register(cls: T) -> T:
        if RECORDS.setdefault(name, cls) is not cls:
            raise TypeError(f"Two saved classes are named {name}.")
        return cls

    return register
