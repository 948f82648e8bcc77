"""Trees, forests and boosting, on one column coder and one tree format."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
