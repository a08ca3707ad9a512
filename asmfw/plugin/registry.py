"""The installed plugins, recipes and specs. One bad package never hides the others."""

import inspect
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import pluggy

from asmfw.errors import InputError, suggestion
from asmfw.plugin import hookspec
from asmfw.plugin.base import API_VERSION, Plugin
from asmfw.plugin.interfaces import INTERFACES


@dataclass(frozen=True)
class Entry:
    plugin: type[Plugin]
    package: str
    version: str


class Registry:
    def __init__(self) -> None:
        self.plugins: dict[str, Entry] = {}
        self.recipes: dict[str, Path] = {}
        self.specs: dict[str, Path] = {}
        self.problems: list[str] = []
        """What could not be loaded, and why."""

    def load_entry_points(self) -> None:
        # pluggy's own loader skips a repeated name silently and stops at the first failure.
        found = [(_origin(point), point) for point in metadata.entry_points(group="asmfw")]
        for origin, point in sorted(found, key=lambda pair: (pair[0][0] != "asmfw", pair[0])):
            try:
                self.add_package(point.load(), *origin)
            except (Exception, SystemExit) as error:
                reason = f"{type(error).__name__}: {error}"
                self.problems.append(f"{origin[0]} ({point.value}) was not loaded: {reason}")

    def add_package(self, module: Any, package: str, version: str) -> None:
        """Take what a module offers through the hooks."""
        target = getattr(module, "ASMFW_API", None)
        if target != API_VERSION:
            raise TypeError(f"its ASMFW_API is {target}, and this asmfw has {API_VERSION}")
        manager = pluggy.PluginManager("asmfw")
        manager.add_hookspecs(hookspec)
        manager.register(module)
        manager.check_pending()
        for plugins in manager.hook.asmfw_plugins():
            for plugin in plugins:
                self.add(plugin, package, version)
        for kind, known, hook in (
            ("recipe", self.recipes, manager.hook.asmfw_recipes),
            ("spec", self.specs, manager.hook.asmfw_specs),
        ):
            for path in (Path(path) for paths in hook() for path in paths):
                if known.setdefault(path.stem, path) != path:
                    self.problems.append(f"{package}: the {kind} name '{path.stem}' is taken")

    def add(self, plugin: type[Plugin], package: str = "", version: str = "") -> None:
        if not (inspect.isclass(plugin) and issubclass(plugin, tuple(INTERFACES.values()))):
            problem = f"{plugin!r} is not a class of one of the five interfaces"
        elif not isinstance(getattr(plugin, "name", None), str):
            problem = f"{plugin.__name__} has no name"
        elif inspect.isabstract(plugin):
            problem = f"'{plugin.name}' lacks {', '.join(sorted(plugin.__abstractmethods__))}"
        elif plugin.name in self.plugins:
            problem = f"the name '{plugin.name}' is taken by {self.plugins[plugin.name].package}"
        else:
            self.plugins[plugin.name] = Entry(plugin, package, version)
            return
        self.problems.append(f"{package}: {problem}")

    def find(self, name: str, interface: str | None = None) -> Entry:
        known = {
            key: entry
            for key, entry in self.plugins.items()
            if interface in (None, entry.plugin.interface)
        }
        if name not in known:
            what = f"{interface} plugin" if interface else "plugin"
            broken = "".join(f" Note that {problem}." for problem in self.problems)
            raise InputError(f"there is no {what} '{name}'. {suggestion(name, known)}{broken}")
        return known[name]


@cache
def registry() -> Registry:
    """This process's registry, loaded on first use."""
    installed = Registry()
    installed.load_entry_points()
    return installed


def _origin(point: metadata.EntryPoint) -> tuple[str, str]:
    return (point.dist.name, point.dist.version) if point.dist else (point.name, "")


def register(plugin: type[Plugin]) -> None:
    """Make a class from a script or notebook known by its name, in this process only."""
    known = registry().plugins
    if plugin.name in known and known[plugin.name].package:
        raise InputError(f"the name '{plugin.name}' is taken by {known[plugin.name].package}.")
    known[plugin.name] = Entry(plugin, "", "")
