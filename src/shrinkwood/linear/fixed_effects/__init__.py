"""Factors with too many levels for dummies, swept out of the other columns."""

from shrinkwood.runtime.parallel.startup import Postponed

# A linear model without fixed effects should not wait for Numba's import.
kernels = Postponed(f"{__name__}.kernels")
