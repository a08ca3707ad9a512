"""Cohorts kept as chunked OME-Zarr volumes, on disk or at any fsspec URL."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
