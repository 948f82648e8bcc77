"""Bring the files of earlier releases up to the current format.

The names of settings, fitted attributes and fields are the format, and tests/storage/schema.json
lists them. Whoever changes one after a release appends a step here.
"""

from collections.abc import Callable
from typing import Any

from shrinkwood.storage import format_1, format_2

Fields = dict[str, Any]
Step = Callable[[str, Fields, Fields], str]
"""Takes a class's name, settings and state, with their arrays read and their own parts migrated.
Changes the last two in place, and returns the class's name in the next format."""

STEPS: list[Step] = [format_1.upgrade, format_2.upgrade]


def current_version() -> int:
    return len(STEPS) + 1


def steps_from(version: int) -> list[Step]:
    return STEPS[version - 1 :]
