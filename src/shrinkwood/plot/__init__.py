"""Figures. Each takes a fitted model or a result table and returns a Matplotlib figure."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
