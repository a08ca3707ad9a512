"""Values that show themselves in a notebook, without knowing how they are drawn."""

from collections.abc import Callable
from typing import Any, ClassVar


class Displayed:
    to_html: ClassVar[Callable[[Any], str]]
    """The package sets it, from above all the layers."""

    def _repr_html_(self) -> str:
        return Displayed.to_html(self)
