"""3D active shape models. The names listed in ``__init__.pyi`` are the public API."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
