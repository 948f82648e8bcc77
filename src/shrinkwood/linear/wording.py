"""To delete."""

from shrinkwood.inference.wald import untested as carried  # noqa: F401
