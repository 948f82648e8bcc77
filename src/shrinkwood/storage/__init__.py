"""Save and load fitted models, as JSON and arrays. docs/files.md describes the format."""

from shrinkwood.storage.archive import load, save

__all__ = ["load", "save"]
