"""The built-in plugins. They register like anyone's, and use only the core's public names.

There is a folder for each interface and a module for each plugin. Modules whose names start
with an underscore hold kernels and helpers, and are not imported until a plugin runs.
"""

import importlib
import inspect
import pkgutil
from collections.abc import Iterator
from pathlib import Path

from asmfw import ASMStage, Centreline, Plugin, Rings, Surface, Topology, hookimpl

ASMFW_API = 1


@hookimpl
def asmfw_plugins() -> Iterator[type[Plugin] | type[Topology]]:
    yield from (ASMStage, Surface, Rings, Centreline)
    for found in pkgutil.walk_packages(__path__, f"{__name__}."):
        if "._" not in found.name:
            for _, member in inspect.getmembers(importlib.import_module(found.name)):
                defined_here = inspect.isclass(member) and member.__module__ == found.name
                if defined_here and issubclass(member, Plugin):
                    yield member


@hookimpl
def asmfw_recipes() -> list[Path]:
    return sorted((Path(__file__).parent / "recipes").glob("*.toml"))
