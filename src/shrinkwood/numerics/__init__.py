"""Array arithmetic that several models share: moments, QR factors, distances and seeds."""

from shrinkwood.runtime.parallel.startup import Postponed

# Every model knows Cox's family, but only those that fit it should wait for Numba's import.
risk_kernels = Postponed(f"{__name__}.risk_kernels")
risk_sweep_kernel = Postponed(f"{__name__}.risk_sweep_kernel")
