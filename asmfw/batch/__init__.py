"""Segmenting whole cohorts, so that a bad case fails alone and a stopped run goes on."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
