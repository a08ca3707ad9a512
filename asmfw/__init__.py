"""3D active shape models. The names listed in ``__init__.pyi`` are the public API."""

import lazy_loader

from asmfw.display import Displayed

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def _to_html(value: object) -> str:
    from asmfw.report.notebook import to_html

    return to_html(value)


Displayed.to_html = _to_html
del Displayed
