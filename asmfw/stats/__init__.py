"""Statistics of a model's shapes. The names listed in ``__init__.pyi`` are public.

The modes are always the training shapes' own principal components, whatever model the search uses.
Rows of one subject, or of one scan, are left out together and count once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
