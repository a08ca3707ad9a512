"""Which requirements apply to a plugin, and what came of each."""

import shlex
import traceback
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from asmfw.conformance.spec import Requirement, Spec, installed_spec, interface_spec, read_spec
from asmfw.errors import InputError, about, suggestion
from asmfw.geometry.topology import Topology
from asmfw.parallel.blas import one_blas_thread
from asmfw.plugin.base import Plugin
from asmfw.plugin.recipe import kinds_of
from asmfw.plugin.recipe_file import instance
from asmfw.plugin.registry import defect, registry
from asmfw.plugin.segmenter import Segmenter
from asmfw_specs.topologies import maker_of, phantoms_of, plain_phantoms
from asmfw_specs.trials import TRIALS
from asmfw_specs.trials.base import Trial

Subject: TypeAlias = str | type[Plugin] | type[Topology]
SpecPath: TypeAlias = str | PathLike[str] | None


@dataclass(frozen=True)
class Outcome:
    """One requirement, on one kind of shape. As text, it is the full report.

    Examples
    --------
    >>> (outcome,) = asmfw.conformance.check("seed", only=["I3"])
    >>> outcome.passed, outcome.measured, outcome.command
    (True, 0.0, 'asmfw check seed --only I3')
    """

    plugin: str
    requirement: Requirement
    topology: str
    measured: float | None
    """None if the check raised an error, or found that it does not apply."""
    error: BaseException | None
    command: str
    """Runs this requirement alone."""

    @property
    def passed(self) -> bool:
        if self.measured is None:
            return self.error is None
        return self.requirement.allows(self.measured)

    @property
    def finding(self) -> str:
        if self.error is not None:
            return f"{type(self.error).__name__}: {self.error}{_place(self.error)}"
        if self.measured is None:
            return "does not apply"
        return f"{self.measured:.4g} {self.requirement.unit}".strip()

    def __str__(self) -> str:
        requirement = self.requirement
        return (
            f"{self.plugin} {'meets' if self.passed else 'fails'} {requirement.id} "
            f"({self.topology}): {requirement.statement}\n"
            f"  measured:  {self.finding}\n"
            f"  allowed:   {requirement.allowed}\n"
            f"  reproduce: {self.command}"
        )


def _place(error: BaseException) -> str:
    """The last line of a plugin's own method that the error passed through, if there is one."""
    places = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if isinstance(frame.f_locals.get("self"), Plugin | Topology)
        and not frame.f_globals.get("__name__", "").startswith("asmfw.")
    ]
    return places[-1] if places else ""


def _topologies_of(plugin: Any) -> list[type[Topology]]:
    """Those that it is checked on. A correspondence method makes the first that it names."""
    if plugin.interface == "topology":
        return [plugin]
    kinds = plugin.topologies[: 1 if plugin.interface == "correspondence" else None]
    if plugin.interface == "segmenter":  # It never sees landmarks, so one kind will do.
        kinds = ("closed",)
    built_in = {"closed": "surface", "open": "rings"}
    return [registry().find(built_in.get(it, it), "topology").plugin for it in kinds or built_in]


class Suite:
    """A plugin's requirements. Those with the same parameters share a trial, and so its fit."""

    def __init__(self, plugin: Subject, spec: SpecPath = None) -> None:
        self.plugin: Any = registry().find(plugin).plugin if isinstance(plugin, str) else plugin
        if problem := defect(self.plugin):
            raise InputError(f"{problem}.")
        entry = registry().plugins.get(self.plugin.name)
        self._installed = bool(entry and entry.plugin is self.plugin and entry.package)
        self._given = None if spec is None else str(Path(spec).absolute())
        shipped = installed_spec(self.plugin.name) if self._installed else None
        self.spec_path = shipped if spec is None else Path(spec)
        self.spec = read_spec(self.spec_path) if self.spec_path else Spec({}, [])
        general = interface_spec(self.plugin.interface).requirements
        self.requirements = [*general, *self.spec.requirements]
        self._trials: dict[tuple[str, str], Trial] = {}
        with about(self.plugin.name):
            self._kinds = {it.kind: it for it in _topologies_of(self.plugin)}
            self._makers = {kind: self._maker(it) for kind, it in self._kinds.items()}
        with about(str(self.spec_path or f"{self.plugin.name} has no spec to give parameters")):
            self._validate()

    def _validate(self) -> None:
        ids = [requirement.id for requirement in self.requirements]
        for requirement in self.requirements:
            if ids.count(requirement.id) > 1:
                raise InputError(f"the id {requirement.id} is already in use. Choose another.")
            self._instance(requirement)
        for requirement in self.spec.requirements:
            if not self._topologies(requirement):
                raise InputError(
                    f"{requirement.id} would never run: {self.plugin.name} does not declare "
                    "its capability or topology."
                )

    def obstacle(self) -> str | None:
        """Why it cannot be checked here, if something that it needs is not installed."""
        try:
            if isinstance(plugin := self._instance(self.requirements[0]), Segmenter):
                plugin.check_installed()
        except InputError as error:
            return f"{self.plugin.name} was not checked: {error}"
        return None

    def items(self, only: Collection[str] = ()) -> list[tuple[Requirement, str]]:
        """What there is to run, perhaps `only` for some ids."""
        items = [(it, topology) for it in self.requirements for topology in self._topologies(it)]
        ids = dict.fromkeys(requirement.id for requirement, _ in items)
        for wanted in only:
            if wanted not in ids:
                hint = suggestion(wanted, ids)
                raise InputError(f"no requirement {wanted} applies to {self.plugin.name}. {hint}")
        return [item for item in items if not only or item[0].id in only]

    def outcomes(self, only: Collection[str] = ()) -> Iterator[Outcome]:
        return (self.run(*item) for item in self.items(only))

    def run(self, requirement: Requirement, topology: str) -> Outcome:
        measured = error = None
        try:
            with one_blas_thread():
                trial = self._trial(requirement, topology)
                value = requirement.function()(trial, **requirement.arguments)
            measured = None if value is None else float(value)
        except (Exception, SystemExit) as raised:
            error = raised
        command = self._command(requirement.id)
        return Outcome(self.plugin.name, requirement, topology, measured, error, command)

    def _trial(self, requirement: Requirement, kind: str) -> Trial:
        if (key := (kind, repr(requirement.parameters))) not in self._trials:
            topology, interface = self._kinds[kind], self.plugin.interface
            if interface == "correspondence":
                phantoms = plain_phantoms(topology)
            else:
                phantoms = phantoms_of(topology, self._makers[kind])
            plugin = self._instance(requirement) or phantoms.landmarks.topology
            self._trials[key] = TRIALS[interface].of(plugin, phantoms)
        return self._trials[key]

    def _maker(self, topology: type[Topology]) -> Any:
        if self.plugin.interface == "correspondence":
            return None
        if named := self.spec.correspondence:
            method = registry().find(str(named.get("plugin")), "correspondence").plugin
            if method.topologies[0] in kinds_of(topology):
                return instance(method, named)
        return maker_of(topology)

    def _instance(self, requirement: Requirement) -> Plugin | None:
        """None for a topology, whose instance comes with the phantoms."""
        parameters = self.spec.parameters | requirement.parameters
        if self.plugin.interface != "topology":
            return instance(self.plugin, parameters)
        if parameters:
            raise InputError("a topology has no parameters. Give them to its `correspondence`.")
        return None

    def _topologies(self, requirement: Requirement) -> list[str]:
        plugin = self._instance(requirement)
        if requirement.capability and not (plugin and plugin.can(requirement.capability)):
            return []
        kinds = self._kinds.items()
        return [kind for kind, it in kinds if requirement.topology in (None, *kinds_of(it))]

    def _command(self, only: str) -> str:
        if self._installed:
            spec = ["--spec", self._given] if self._given else []
            return shlex.join(["asmfw", "check", self.plugin.name, *spec, "--only", only])
        spec_argument = f", {self._given!r}" if self._given else ""
        return f"asmfw.conformance.check({self.plugin.__name__}{spec_argument}, only=[{only!r}])"


def check(plugin: Subject, spec: SpecPath = None, *, only: Collection[str] = ()) -> list[Outcome]:
    """Check a plugin, given by its name or as a class, against its interface's spec and its own.

    Parameters
    ----------
    plugin
        An installed plugin's name, or any plugin's class.
    spec
        A file to use instead of the one that its package ships.
    only
        The ids of the requirements to run. By default, all.

    Returns
    -------
    list of Outcome
        One for each requirement and kind of shape. An error in the plugin is a failed outcome.

    Examples
    --------
    >>> [(it.topology, it.passed) for it in asmfw.conformance.check("pca", only=["S2"])]
    [('surface', True), ('rings', True)]
    """
    suite = Suite(plugin, spec)
    if obstacle := suite.obstacle():
        raise InputError(obstacle)
    return list(suite.outcomes(only))
