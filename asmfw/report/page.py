"""Fills templates. All text is escaped, and styles and scripts go into the page itself."""

from functools import cache
from importlib.resources import files
from os import PathLike
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from asmfw.io.outputs import atomic_path
from asmfw.report import wording
from asmfw.report.drawing import PENS


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def write_page(path: str | PathLike[str], template: str, **values: Any) -> None:
    """Written as it is made, so that a cohort's pictures are never all in memory."""
    pieces = _environment().get_template(template).generate(values)
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace") as file,
    ):
        file.writelines(pieces)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(inline=_inline, pens=PENS)
    environment.tests.update(path=wording.is_path)
    environment.filters.update(
        heading=wording.heading, number=wording.number, p_value=wording.p_value
    )
    return environment


def _inline(name: str) -> Markup:
    return Markup((files(__package__) / "static" / name).read_text(encoding="utf-8"))
