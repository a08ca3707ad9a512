"""Users' files: scans, labels, markups, meshes and tables. All leave here in LPS millimetres."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
