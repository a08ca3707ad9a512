"""Spec files: an interface's requirements, and those that one plugin adds."""

import inspect
import math
import pkgutil
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

import asmfw_specs
from asmfw.errors import InputError, about
from asmfw.plugin.base import explain
from asmfw.plugin.registry import registry

SPECS = Path(asmfw_specs.__file__).parent


class Requirement(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    id: str
    statement: str
    check: str
    """"group.name" in asmfw_specs.checks, or "module:function" for anyone's own."""
    arguments: dict[str, Any] = {}
    at_least: float | None = None
    at_most: float | None = None
    unit: str = ""
    capability: str | None = None
    """It applies only to plugins that declare this."""
    topology: str | None = None
    """It applies only to these shapes."""
    parameters: dict[str, Any] = {}
    """The plugin's, for this requirement alone."""

    @model_validator(mode="after")
    def _can_fail(self) -> Self:
        if self.at_least is None and self.at_most is None:
            raise ValueError("nothing could fail this. Give it at_least or at_most")
        return self

    @property
    def allowed(self) -> str:
        low, high = self.at_least, self.at_most
        if low is None or high is None:
            bounds = f"at most {high:g}" if low is None else f"at least {low:g}"
        else:
            bounds = f"exactly {low:g}" if low == high else f"{low:g} to {high:g}"
        return f"{bounds} {self.unit}".strip()

    def allows(self, measured: float) -> bool:
        low = -math.inf if self.at_least is None else self.at_least
        return low <= measured <= (math.inf if self.at_most is None else self.at_most)

    def function(self) -> Callable[..., float | None]:
        name = self.check
        if ":" not in name:
            name = f"asmfw_specs.checks.{name.replace('.', ':', 1)}"
        try:
            function = pkgutil.resolve_name(name)
            inspect.signature(function).bind("trial", **self.arguments)
        except (ImportError, AttributeError, TypeError, ValueError) as error:
            raise InputError(
                f"the check '{self.check}' cannot be called: {error}. "
                "The manual's page on conformance lists the checks and their arguments."
            ) from None
        return function


@dataclass(frozen=True)
class Spec:
    parameters: dict[str, Any]
    """The plugin's, for every requirement: a way to make it quick."""
    requirements: list[Requirement]
    correspondence: dict[str, Any] | None = None
    """The method, with its parameters, that makes shapes of a topology that is not built in."""


class _SpecFile(BaseModel):
    model_config = ConfigDict(extra="forbid")

    parameters: dict[str, Any] = {}
    correspondence: dict[str, Any] | None = None
    requirement: list[dict[str, Any]] = []


def read_spec(path: Path) -> Spec:
    with about(str(path)):
        try:
            file = _SpecFile.model_validate(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except OSError as error:
            raise InputError(f"it cannot be read: {error.strerror}.") from None
        except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
            raise InputError(f"it is not TOML in UTF-8: {error}.") from None
        except ValidationError as error:
            raise InputError(explain(error, _SpecFile)) from None
        requirements = []
        for number, table in enumerate(file.requirement, 1):
            with about(f"requirement {number}"):
                requirements.append(_requirement(table))
    return Spec(file.parameters, requirements, file.correspondence)


def _requirement(table: dict[str, Any]) -> Requirement:
    for key, field in Requirement.model_fields.items():
        if field.is_required() and key not in table:
            raise InputError(f"it has no {key}.")
    try:
        requirement = Requirement.model_validate(table)
    except ValidationError as error:
        raise InputError(explain(error, Requirement)) from None
    requirement.function()
    return requirement


def interface_spec(interface: str) -> Spec:
    """With the requirements that all share, which take its letters, as its third to sixth."""
    own, shared = (read_spec(SPECS / "interfaces" / f"{it}.toml") for it in (interface, "common"))
    first, second, *others = own.requirements
    letters = first.id.removesuffix("1")
    common = [it.model_copy(update={"id": letters + it.id}) for it in shared.requirements]
    return Spec({}, [first, second, *common, *others])


def installed_spec(name: str) -> Path | None:
    """The spec that a plugin's package ships for it."""
    entry, built_in = registry().plugins.get(name), SPECS / "plugins" / f"{name}.toml"
    if entry and entry.package == "asmfw":
        return built_in if built_in.is_file() else None
    return registry().specs.get(name)
