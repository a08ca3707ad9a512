"""The base of every plugin: validated, frozen parameters and declared capabilities."""

from typing import Any, ClassVar

from pydantic import BaseModel, ConfigDict, ValidationError

from asmfw.arrays import Arrays
from asmfw.errors import InputError, suggestion
from asmfw.plugin.source import source_digest

API_VERSION = 1
"""Goes up when a plugin written for the previous version would no longer work."""


class Plugin(BaseModel):
    """Fields are parameters, class variables are facts, and the docstring is the description.

    A plugin holds no learned state: fitting returns named arrays, which are handed back to it.

    Examples
    --------
    >>> recipe.correspondence.name, recipe.correspondence.landmarks
    ('registration-cssd', 300)
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    name: ClassVar[str]
    """What recipes call it."""
    interface: ClassVar[str]
    reference: ClassVar[str] = ""
    """The publication that it follows."""
    topologies: ClassVar[tuple[str, ...]] = ()
    """The kinds of topology that it works on, with their subclasses, or "closed" or "open". By
    default, all. A correspondence method names the one it makes."""
    capabilities: ClassVar[frozenset[str]] = frozenset()
    """Guarantees beyond the interface's own. Each interface lists those it knows."""
    state_version: ClassVar[int] = 1
    """Raise it whenever stored state would come to mean something else, as when a feature or a
    constant that the weights were fitted with changes. Then write :meth:`migrate`."""

    def __init__(self, /, **parameters: Any) -> None:
        try:
            super().__init__(**parameters)
        except ValidationError as error:
            raise InputError(f"{self.name}: {explain(error, type(self))}") from None

    def migrate(self, state: Arrays, version: int) -> Arrays:
        """State that was stored at an earlier `version`, as it is at this one."""
        raise NotImplementedError

    def can(self, capability: str) -> bool:
        return capability in self.capabilities

    def members(self) -> dict[str, "Plugin"]:
        """The parameters that are plugins themselves."""
        return {key: value for key, value in self if isinstance(value, Plugin)}

    def fingerprinted(self) -> Any:
        return [self.name, source_digest(type(self)), dict(self)]

    @classmethod
    def installed_version(cls) -> str:
        """Its package's release and the digest of its code. A cluster's workers must agree."""
        from asmfw.plugin.registry import registry

        entry = registry().plugins.get(cls.name)
        release = f"{entry.package} {entry.version} with " if entry and entry.package else ""
        return f"{release}source {source_digest(cls)[:8]}"


def explain(error: ValidationError, model: type[BaseModel]) -> str:
    """Pydantic's complaints as plain sentences."""
    sentences = []
    for problem in error.errors():
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            hint = suggestion(key, model.model_fields) if model.model_fields else "It takes none."
            sentences.append(f"there is no setting '{key}'. {hint}")
        else:
            reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
            sentences.append(f"{key} = {problem['input']!r}: {reason}." if key else f"{reason}.")
    return " ".join(sentences)
