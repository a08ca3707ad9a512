"""Runs the requirements of the specs on a plugin. docs/conformance.md lists them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
