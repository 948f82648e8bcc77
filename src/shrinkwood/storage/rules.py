"""The tables by which a migration renames and adds fields."""

from typing import Any


def rules_for(name: str, rules: dict[tuple[str, ...], dict[str, Any]]) -> dict[str, Any]:
    """The entries of every rule that lists the class `name`."""
    return {key: value for names in rules if name in names for key, value in rules[names].items()}
