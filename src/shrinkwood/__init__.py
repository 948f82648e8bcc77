"""From a spreadsheet to a model you can defend.

The names in `__init__.pyi` are imported on first use, so the package loads nothing numerical.
"""

import lazy_loader

__version__ = "0.3.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
