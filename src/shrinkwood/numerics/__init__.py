"""Array arithmetic that several models share: moments, QR factors, distances and seeds."""

import lazy_loader

# Every model knows Cox's family, but only those that fit it should wait for Numba's import.
__getattr__ = lazy_loader.attach(__name__, ["risk_kernels", "risk_sweep_kernel"])[0]
