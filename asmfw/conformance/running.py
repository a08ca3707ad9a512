"""Which requirements apply to a plugin, and what came of each."""

import shlex
import traceback
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from asmfw.conformance.spec import Requirement, Spec, installed_spec, interface_spec, read_spec
from asmfw.conformance.trials import TRIALS, Trial
from asmfw.errors import InputError, about, suggestion
from asmfw.parallel.blas import one_blas_thread
from asmfw.plugin.base import Plugin
from asmfw.plugin.registry import defect, registry

Subject: TypeAlias = str | type[Plugin]
SpecPath: TypeAlias = str | PathLike[str] | None


@dataclass(frozen=True)
class Outcome:
    """One requirement, on one kind of shape. As text, it is the full report."""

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
        if isinstance(frame.f_locals.get("self"), Plugin)
        and frame.f_globals.get("__name__") != Plugin.__module__
    ]
    return places[-1] if places else ""


class Suite:
    """A plugin's requirements. Those with the same parameters share a trial, and so its fit."""

    def __init__(self, plugin: Subject, spec: SpecPath = None) -> None:
        self.plugin = registry().find(plugin).plugin if isinstance(plugin, str) else plugin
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
        key = topology, repr(requirement.parameters)
        if key not in self._trials:
            trial, plugin = TRIALS[self.plugin.interface], self._instance(requirement)
            self._trials[key] = trial.of(plugin, "tube" if topology == "rings" else "ball")
        measured = error = None
        try:
            with one_blas_thread():
                value = requirement.function()(self._trials[key], **requirement.arguments)
            measured = None if value is None else float(value)
        except (Exception, SystemExit) as raised:
            error = raised
        command = self._command(requirement.id)
        return Outcome(self.plugin.name, requirement, topology, measured, error, command)

    def _instance(self, requirement: Requirement) -> Plugin:
        return self.plugin(**self.spec.parameters | requirement.parameters)

    def _topologies(self, requirement: Requirement) -> list[str]:
        if requirement.capability not in (None, *self.plugin.capabilities):
            return []
        # A recipe takes a correspondence method to make the first kind that it names.
        kinds = (self.plugin.topologies or ("surface", "rings"))[
            : 1 if self.plugin.interface == "correspondence" else None
        ]
        return [kind for kind in kinds if requirement.topology in (None, kind)]

    def _command(self, only: str) -> str:
        if self._installed:
            spec = ["--spec", self._given] if self._given else []
            return shlex.join(["asmfw", "check", self.plugin.name, *spec, "--only", only])
        spec_argument = f", {self._given!r}" if self._given else ""
        return f"asmfw.conformance.check({self.plugin.__name__}{spec_argument}, only=[{only!r}])"


def check(plugin: Subject, spec: SpecPath = None, *, only: Collection[str] = ()) -> list[Outcome]:
    """Check a plugin, given by its name or as a class, against its interface's spec and its own.

    `spec` is a file to use instead of the one that its package ships.
    """
    return list(Suite(plugin, spec).outcomes(only))
