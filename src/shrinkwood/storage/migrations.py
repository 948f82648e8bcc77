"""Bring the files of earlier releases up to the current format.

The names of settings, fitted attributes and fields are the format. Whoever renames, adds or
reshapes one appends a step here; the files in tests/storage/saved show whether it is enough.
"""

from collections.abc import Callable
from typing import Any

# Step i takes the model's JSON node in version i + 1 and returns it in version i + 2.
STEPS: list[Callable[[dict[str, Any]], dict[str, Any]]] = []


def current_version() -> int:
    return len(STEPS) + 1


def migrated(node: dict[str, Any], version: int) -> dict[str, Any]:
    for step in STEPS[version - 1 :]:
        node = step(node)
    return node
