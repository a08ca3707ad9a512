"""Recipes as TOML: finding them, `extends`, overriding settings, and back to plain data."""

import copy
import tomllib
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from asmfw.errors import InputError, about, expect, suggestion
from asmfw.plugin.base import Plugin, explain
from asmfw.plugin.recipe import USUAL_QUALITY, Recipe
from asmfw.plugin.registry import registry
from asmfw.plugin.stage import ASMStage, Stage

RecipeSource: TypeAlias = Recipe | str | PathLike[str]
Table: TypeAlias = dict[str, Any]

_STAGE_ROLES = ("shape", "appearance", "optimizer")
_SINGLE = ("correspondence", "quality", "segmenter")
_LISTED = {"initializers": "initializer", "transforms": "transform", "stages": "stage"}
_SEARCH = ASMStage.name


class _RecipeTable(BaseModel):
    model_config = ConfigDict(extra="forbid")

    name: str = "custom"
    description: str = ""
    extends: str | None = None
    parts: int = Field(1, ge=1)
    mask: Literal["surface", "probability"] = "surface"
    calibration_fits: int = Field(0, ge=0)
    correspondence: Table | str = {}
    quality: Table | str = {}
    segmenter: Table | str | None = None
    initializers: list[Table | str] = []
    transforms: list[Table | str] = []
    stages: list[Table] = []
    resolution: str | None = None
    shape: Table | str = {}
    appearance: Table | str = {}
    optimizer: Table | str = {}


def load_recipe(source: RecipeSource, settings: Mapping[str, Any] | None = None) -> Recipe:
    """An installed recipe by name, or a TOML file, with `settings` laid over it.

    Parameters
    ----------
    source : str, path or Recipe
    settings : dict
        By dotted keys: ``parts``, ``appearance`` (another plugin, in every stage), ``appearance.k``
        (in every stage that has it), or ``stages.2.appearance.k`` (in one).

    Examples
    --------
    >>> asmfw.load_recipe("debruijne", {"appearance.k": 40}).stages[0].appearance.k
    40
    """
    if not isinstance(source, Recipe | str | PathLike):
        raise InputError("a recipe is an installed one's name, a TOML file or a Recipe.")
    expect({} if settings is None else settings, Mapping, 'Write it as {"parts": 2}.')
    if isinstance(source, Recipe) and not settings:
        return source
    with about(f"recipe {source.name if isinstance(source, Recipe) else source}"):
        table = to_table(source) if isinstance(source, Recipe) else _read(source, Path(), ())
        table = _spelt_out(table)
        for key, value in (settings or {}).items():
            if key.strip().startswith("transforms.") and "transforms" not in table:
                table["transforms"] = to_table(from_table(table))["transforms"]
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
    return {key: describe(value) for key, value in vars(recipe).items()}


def describe(value: Any) -> Any:
    """A plugin, or several, as JSON values."""
    if isinstance(value, tuple):
        return list(map(describe, value))
    if not isinstance(value, Plugin):
        return value
    members = {key: describe(member) for key, member in value.members().items()}
    return {"plugin": value.name} | value.model_dump(mode="json", exclude={*members}) | members


def to_toml(recipe: Recipe) -> str:
    """A file that gives the same recipe, and extends no other."""
    import tomli_w

    def given(value: Any) -> Any:  # TOML has no null.
        if isinstance(value, dict):
            return {key: given(it) for key, it in value.items() if it is not None}
        return list(map(given, value)) if isinstance(value, list) else value

    return tomli_w.dumps(given(to_table(recipe)))


def from_table(table: Table) -> Recipe:
    table = _spelt_out(table)
    for key in _SINGLE:
        table[key] = _build(table[key], key) if table[key] or key != "segmenter" else None
    for key in table.keys() & _LISTED:
        table[key] = tuple(_build(choice, _LISTED[key]) for choice in table[key])
    return Recipe(**table)


def _class_of(choice: Table, interface: str) -> Any:
    if "plugin" not in choice:
        raise InputError(f'no {interface} plugin is named. Add {interface} = "NAME".')
    return registry().find(str(choice["plugin"]), interface).plugin


def _build(choice: Table, interface: str) -> Any:
    return instance(_class_of(choice, interface), choice)


def instance(plugin: Any, choice: Table) -> Any:
    """One of a class, from a table such as :func:`describe` gives."""
    parameters = {key: value for key, value in choice.items() if key != "plugin"}
    if plugin.interface == "stage":
        for role in (it for it in _STAGE_ROLES if it in plugin.model_fields):
            if parameters.get(role) or plugin.model_fields[role].is_required():
                parameters[role] = _build(_merged({}, parameters.get(role, {})), role)
    return plugin(**parameters)


def _read(source: str | PathLike[str], folder: Path, visited: tuple[Path, ...]) -> Table:
    recipes = registry().recipes
    path = recipes.get(str(source), folder / source).resolve()
    if not path.is_file():
        raise InputError(f"'{source}' is no file and no recipe. {suggestion(str(source), recipes)}")
    if path in visited:
        raise InputError(f"{path.name} extends itself.")
    try:
        table = _validated(tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path.name} is not TOML in UTF-8: {error}.") from None
    table.setdefault("name", path.stem)
    if "extends" not in table:
        return table
    base = _read(table.pop("extends"), path.parent, (*visited, path))
    for role in table.keys() & {*_SINGLE, *_STAGE_ROLES}:
        table[role] = _merged(base.get(role, {}), table[role])
    return base | table


def _validated(table: Table) -> Table:
    table = {"calibration_fits" if key == "rehearsals" else key: it for key, it in table.items()}
    try:
        return _RecipeTable.model_validate(table).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InputError(explain(error, _RecipeTable)) from None


def _merged(base: Any, change: Any) -> Table:
    """Parameters are inherited unless the plugin changes."""
    old, new = (it if isinstance(it, dict) else {"plugin": str(it)} for it in (base, change))
    return dict(new) if new.get("plugin", old.get("plugin")) != old.get("plugin") else old | new


def _spelt_out(table: Table) -> Table:
    """With every plugin as a table, and each stage holding its own copy of the defaults."""
    table = {"correspondence": {}, "initializers": [], "stages": []} | copy.deepcopy(table)
    table = _validated(table)
    defaults = {key: table.pop(key, None) or {} for key in ("resolution", *_STAGE_ROLES)}
    table["stages"] = [_whole_stage(stage, defaults) for stage in table["stages"]]
    table["quality"] = _merged(USUAL_QUALITY, table.get("quality", {}))
    for key in ("correspondence", "segmenter"):
        table[key] = _merged({}, table.get(key) or {})
    for key in table.keys() & _LISTED:
        table[key] = [_merged({}, choice) for choice in table[key]]
    return table


def _whole_stage(stage: Table, defaults: Table) -> Table:
    if stage.setdefault("plugin", _SEARCH) == _SEARCH:
        # A stage that is named as the appearance model stands in for the whole search.
        choice = _merged(defaults["appearance"], stage.get("appearance", {}))
        named = registry().plugins.get(str(choice.get("plugin")))
        if named and issubclass(named.plugin, Stage):
            stage = {key: it for key, it in stage.items() if key != "appearance"} | choice
    stage["resolution"] = stage.get("resolution") or defaults["resolution"] or "1 voxel"
    for role in _class_of(stage, "stage").model_fields.keys() & _STAGE_ROLES:
        if choice := _merged(defaults[role], stage.pop(role, None) or {}):
            stage[role] = choice
    return stage


def _set(table: Table, path: list[str], value: Any) -> None:
    key, rest = path[0], path[1:]
    if key in _LISTED and len(rest) > 1:
        numbers = [str(number) for number in range(len(table[key]))]
        if rest[0] not in numbers:
            raise InputError(f"{key}.{rest[0]}: the {key} are numbered {', '.join(numbers)}.")
        if key == "stages":
            _set_in_stages([table[key][int(rest[0])]], rest[1:], value)
        else:
            table[key][int(rest[0])][".".join(rest[1:])] = value
    elif key in ("resolution", *_STAGE_ROLES):
        role = "optimizer" if key == "appearance" else key
        having = [it for it in table["stages"] if role in _class_of(it, "stage").model_fields]
        _set_in_stages(having or table["stages"], path, value)
    elif key in _SINGLE:
        table[key] = _merged(table[key], {".".join(rest): value} if rest else value)
    elif key in _LISTED and isinstance(value, str) and not rest:
        table[key] = [{"plugin": name.strip()} for name in value.split(",") if name.strip()]
    else:
        table[".".join(path)] = value


def _set_in_stages(stages: list[Table], path: list[str], value: Any) -> None:
    role, parameter = path[0], ".".join(path[1:])
    if role == "appearance":
        for stage in stages:
            _as_search(stage)
    if role not in _STAGE_ROLES:
        for stage in stages:
            if path == ["plugin"] and value != stage["plugin"]:
                fields = _class_of({"plugin": value}, "stage").model_fields
                for key in stage.keys() - fields.keys():
                    del stage[key]
            stage[".".join(path)] = value
    elif parameter in ("", "plugin"):
        for stage in stages:
            stage[role] = _merged(stage.get(role, {}), value)
    else:
        choices = [stage.setdefault(role, {}) for stage in stages]
        known = [(it, registry().plugins.get(str(it.get("plugin")))) for it in choices]
        having = [it for it, entry in known if entry and parameter in entry.plugin.model_fields]
        for choice in having or choices:  # If none has it, building them says so.
            choice[parameter] = value


def _as_search(stage: Table) -> None:
    """Write a stage that has no appearance model as the appearance model of a search."""
    if "appearance" not in _class_of(stage, "stage").model_fields:
        own = {key: stage.pop(key) for key in stage.keys() - {"resolution", *_STAGE_ROLES}}
        stage |= {"plugin": _SEARCH, "appearance": own}
