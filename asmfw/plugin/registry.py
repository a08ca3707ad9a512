"""The installed plugins, recipes and specs. One bad package never hides the others."""

import inspect
import re
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any, cast

import pluggy

from asmfw.errors import InputError, suggestion
from asmfw.geometry.topology import Topology
from asmfw.plugin import hookspec, interfaces
from asmfw.plugin.base import API_VERSION, Plugin
from asmfw.plugin.segmenter import Segmenter
from asmfw.plugin.stage import Stage

INTERFACES: dict[str, Any] = {
    interface.interface: interface
    for interface in (
        interfaces.CorrespondenceMethod,
        interfaces.ShapeModel,
        interfaces.AppearanceModel,
        interfaces.Optimizer,
        interfaces.Initializer,
        Stage,
        Topology,
        interfaces.Transform,
        interfaces.QualityEstimator,
        Segmenter,
    )
}


@dataclass(frozen=True)
class Entry:
    plugin: Any
    """A class of one of the interfaces."""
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
                reason = f"{type(error).__name__}: {error}".rstrip(".")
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
        # Every hook runs before anything is added, so a package that fails leaves nothing behind.
        plugins = list(chain(*manager.hook.asmfw_plugins()))
        recipes = list(map(Path, chain(*manager.hook.asmfw_recipes())))
        specs = list(map(Path, chain(*manager.hook.asmfw_specs())))
        if not (plugins or recipes or specs):
            raise TypeError("it offers nothing. Each hook needs the decorator @asmfw.hookimpl")
        for plugin in plugins:
            self.add(plugin, package, version)
        for kind, known, paths in (("recipe", self.recipes, recipes), ("spec", self.specs, specs)):
            for path in paths:
                owner = self.plugins.get(path.stem)
                foreign = kind == "spec" and owner is not None and owner.package != package
                if not path.is_file():
                    self.problems.append(f"{package}: the {kind} {path} is missing")
                elif foreign or known.setdefault(path.stem, path) != path:
                    self.problems.append(f"{package}: the {kind} name '{path.stem}' is taken")

    def add(self, plugin: Any, package: str = "", version: str = "") -> None:
        if problem := self.objection(plugin):
            self.problems.append(f"{package}: {problem}")
        else:
            self.plugins[plugin.name] = Entry(plugin, package, version)

    def objection(self, plugin: Any) -> str | None:
        """Why the class cannot be added. One from a script may replace another from a script."""
        if problem := defect(plugin):
            return problem
        if plugin.name in self.plugins and (owner := self.plugins[plugin.name].package):
            return f"the name '{plugin.name}' is taken by {owner}"
        return None

    def notes(self) -> str:
        """The problems, as sentences for the end of a message about a missing plugin."""
        return "".join(f" Note that {problem}." for problem in self.problems)

    def find(self, name: str, interface: str | None = None) -> Entry:
        known = {
            key: entry
            for key, entry in self.plugins.items()
            if interface in (None, entry.plugin.interface)
        }
        if name not in known:
            what = f"{interface} plugin" if interface else "plugin"
            hint = suggestion(name, known) + self.notes()
            raise InputError(f"there is no {what} '{name}'. {hint}")
        return known[name]


def defect(plugin: Any) -> str | None:
    """What keeps a class from being a plugin at all."""
    if not (inspect.isclass(plugin) and issubclass(plugin, tuple(INTERFACES.values()))):
        return f"{plugin!r} is not a class of one of the interfaces"
    plugin = cast(type[Plugin], plugin)
    name = getattr(plugin, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        return f"{plugin.__name__} needs a `name` of letters, digits and hyphens"
    if inspect.isabstract(plugin):
        return f"'{name}' lacks {', '.join(sorted(plugin.__abstractmethods__))}"
    if not _words(plugin.topologies) or not (
        plugin.topologies or plugin.interface != "correspondence"
    ):
        return f"the topologies of '{name}' must be a tuple of names, such as ('surface',)"
    if not isinstance(plugin.state_version, int):
        return f"the state_version of '{name}' must be a whole number"
    if not _words(plugin.capabilities):
        return f"the capabilities of '{name}' must be a set of words"
    if issubclass(plugin, interfaces.Initializer) and not hasattr(plugin, "needs"):
        return f"'{name}' lacks `needs`, which says what prompt it starts from"
    return None


def _words(value: Any) -> bool:
    collection = isinstance(value, tuple | list | set | frozenset)
    return collection and all(isinstance(word, str) for word in value)


@cache
def registry() -> Registry:
    """This process's registry, loaded on first use."""
    installed = Registry()
    installed.load_entry_points()
    return installed


def _origin(point: metadata.EntryPoint) -> tuple[str, str]:
    return (point.dist.name, point.dist.version) if point.dist else (point.name, "")


def register(plugin: type[Plugin] | type[Topology]) -> None:
    """Make a class from a script or notebook known by its name, in this process only.

    Examples
    --------
    >>> from asmfw_plugins.shape.pca import PCA
    >>> class Mine(PCA):
    ...     name = "mine"
    >>> asmfw.register(Mine)
    >>> type(asmfw.load_recipe("spiegel-cssd", {"shape": "mine"}).stages[0].shape).__name__
    'Mine'
    """
    if problem := registry().objection(plugin):
        raise InputError(f"{problem}.")
    registry().add(plugin)
