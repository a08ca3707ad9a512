"""Recipes as TOML: finding them, `extends`, overriding settings, and back to plain data."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from asmfw.errors import InputError, about, suggestion
from asmfw.plugin.base import Plugin, explain
from asmfw.plugin.recipe import Recipe, Stage
from asmfw.plugin.registry import registry

RecipeSource: TypeAlias = Recipe | str | PathLike[str]
Table: TypeAlias = dict[str, Any]

_STAGE_ROLES = ("shape", "appearance", "optimizer")
_ROLES = ("correspondence", *_STAGE_ROLES)


class _StageTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    resolution: str | None = None
    shape: Table | str = {}
    appearance: Table | str = {}
    optimizer: Table | str = {}


class _RecipeTable(_StageTable):
    name: str = "custom"
    description: str = ""
    extends: str | None = None
    parts: int = Field(1, ge=1)
    mask: Literal["surface", "probability"] = "surface"
    rehearsals: int = Field(0, ge=0)
    correspondence: Table | str = {}
    initializers: list[Table | str] = []
    stages: list[Table] = []


def load_recipe(source: RecipeSource, settings: Mapping[str, Any] | None = None) -> Recipe:
    """An installed recipe by name, or a TOML file, with `settings` laid over it.

    Settings are dotted keys: ``parts``, ``appearance`` (another plugin, in every stage),
    ``appearance.k`` (in every stage that has it), or ``stages.2.appearance.k`` (in one).
    """
    if isinstance(source, Recipe) and not settings:
        return source
    with about(f"recipe {source.name if isinstance(source, Recipe) else source}"):
        table = to_table(source) if isinstance(source, Recipe) else _read(source, Path(), ())
        table = _spelt_out(table)
        for key, value in (settings or {}).items():
            _set(table, key.strip().split("."), value)
            table = _spelt_out(table)
        return from_table(table)


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    """``KEY=VALUE`` texts. A value is read as TOML, or else is a plain string."""
    settings = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {assignment}: write it as KEY=VALUE.")
        if (key := key.strip()) in settings:
            raise InputError(f"--set {key} is given more than once. Give it one value.")
        try:
            settings[key] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            settings[key] = text.strip()
    return settings


def to_table(recipe: Recipe) -> Table:
    """The recipe as JSON values, with every default spelt out."""

    def describe(plugin: Plugin) -> Table:
        return {"plugin": plugin.name, **plugin.model_dump(mode="json")}

    return {
        **vars(recipe),
        "correspondence": describe(recipe.correspondence),
        "initializers": [describe(initializer) for initializer in recipe.initializers],
        "stages": [
            vars(stage) | {role: describe(getattr(stage, role)) for role in _STAGE_ROLES}
            for stage in recipe.stages
        ],
    }


def from_table(table: Table) -> Recipe:
    table = _spelt_out(table)
    stages = [
        Stage(stage["resolution"], *(_build(stage[role], role) for role in _STAGE_ROLES))
        for stage in table.pop("stages")
    ]
    return Recipe(
        _build(table.pop("correspondence"), "correspondence"),
        tuple(_build(choice, "initializer") for choice in table.pop("initializers")),
        tuple(stages),
        **table,
    )


def _build(choice: Table, interface: str) -> Any:
    parameters = dict(choice)
    if "plugin" not in parameters:
        raise InputError(f'no {interface} plugin is named. Add {interface} = "NAME".')
    return registry().find(str(parameters.pop("plugin")), interface).plugin(**parameters)


def _read(source: str | PathLike[str], folder: Path, visited: tuple[Path, ...]) -> Table:
    recipes = registry().recipes
    path = recipes.get(str(source), folder / source).resolve()
    if not path.is_file():
        raise InputError(f"'{source}' is no file and no recipe. {suggestion(str(source), recipes)}")
    if path in visited:
        raise InputError(f"{path.name} extends itself.")
    try:
        table = _validated(tomllib.loads(path.read_text(encoding="utf-8-sig")), _RecipeTable)
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not TOML in UTF-8: {error}.") from None
    table.setdefault("name", path.stem)
    if "extends" not in table:
        return table
    base = _read(table.pop("extends"), path.parent, (*visited, path))
    for role in set(_ROLES) & set(table):
        table[role] = _merged(base.get(role, {}), table[role])
    return base | table


def _validated(table: Table, schema: type[BaseModel]) -> Table:
    try:
        return schema.model_validate(table).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(explain(error, schema)) from None


def _merged(base: Table | str, change: Table | str) -> Table:
    """Parameters are inherited unless the plugin changes."""
    old, new = ({"plugin": it} if isinstance(it, str) else it for it in (base, change))
    return dict(new) if new.get("plugin", old.get("plugin")) != old.get("plugin") else old | new


def _spelt_out(table: Table) -> Table:
    """With each stage holding its own copy of the recipe's defaults."""
    table = _validated(copy.deepcopy(table), _RecipeTable)
    defaults = {key: table.pop(key, {}) for key in ("resolution", *_STAGE_ROLES)}
    stages = [_validated(stage, _StageTable) for stage in table.get("stages", [])]
    table["stages"] = [
        {"resolution": stage.get("resolution") or defaults["resolution"] or "1 voxel"}
        | {role: _merged(defaults[role], stage.get(role, {})) for role in _STAGE_ROLES}
        for stage in stages
    ]
    table["correspondence"] = _merged({}, table.get("correspondence", {}))
    table["initializers"] = [_merged({}, choice) for choice in table.get("initializers", [])]
    return table


def _set(table: Table, path: list[str], value: Any) -> None:
    key, rest = path[0], path[1:]
    if key in ("stages", "initializers") and len(rest) > 1:
        numbers = [str(number) for number in range(len(table[key]))]
        if rest[0] not in numbers:
            raise InputError(f"{key}.{rest[0]}: the {key} are numbered {', '.join(numbers)}.")
        if key == "stages":
            _set_in_stages([table[key][int(rest[0])]], rest[1:], value)
        else:
            table[key][int(rest[0])][".".join(rest[1:])] = value
    elif key in ("resolution", *_STAGE_ROLES):
        _set_in_stages(table["stages"], path, value)
    elif key == "correspondence":
        _set_in_stages([table], path, value)
    elif key == "initializers" and isinstance(value, str) and not rest:
        table[key] = [{"plugin": name.strip()} for name in value.split(",")]
    else:
        table[".".join(path)] = value


def _set_in_stages(stages: list[Table], path: list[str], value: Any) -> None:
    role, parameter = path[0], ".".join(path[1:])
    if role not in _ROLES:
        for stage in stages:
            stage[".".join(path)] = value
    elif parameter in ("", "plugin"):
        for stage in stages:
            stage[role] = _merged(stage[role], value if isinstance(value, dict) else str(value))
    else:
        choices = [stage[role] for stage in stages]
        having = [it for it in choices if parameter in type(_build(it, role)).model_fields]
        for choice in having or choices:  # If none has it, building them says so.
            choice[parameter] = value
