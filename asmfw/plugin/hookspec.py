"""The hooks of a plugin package: a module named by an entry point in the group ``asmfw``.

The module also states the plugin API that it was written for, as ``ASMFW_API = 1``.
"""

from collections.abc import Iterable
from pathlib import Path

import pluggy

from asmfw.geometry.topology import Topology
from asmfw.plugin.base import Plugin

hookspec = pluggy.HookspecMarker("asmfw")
hookimpl = pluggy.HookimplMarker("asmfw")


@hookspec
def asmfw_plugins() -> Iterable[type[Plugin] | type[Topology]]:
    """The plugin and topology classes that the package offers."""
    raise NotImplementedError


@hookspec
def asmfw_recipes() -> Iterable[Path]:
    """The package's recipe files. ``NAME.toml`` becomes the recipe NAME."""
    raise NotImplementedError


@hookspec
def asmfw_specs() -> Iterable[Path]:
    """The conformance specs of the package's plugins. ``NAME.toml`` is for the plugin NAME."""
    raise NotImplementedError
