import inspect
import json
import sys
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from asmfw.cli.terminal import print_table
from asmfw.errors import InputError

if TYPE_CHECKING:
    from asmfw.plugin.registry import Entry, Registry


def command(
    name: Annotated[
        str | None, Argument(metavar="[NAME]", help="A plugin or recipe to describe.")
    ] = None,
) -> None:
    """List the installed plugins and recipes, or describe one."""
    from asmfw.plugin.registry import registry

    installed = registry()
    if name is None:
        _list(installed)
        return
    if name in installed.plugins or name not in installed.recipes:
        _describe(installed.find(name))
    if name in installed.recipes:
        path = installed.recipes[name]
        if name in installed.plugins:
            print()
        print(f"# The recipe {name}, from {path}")
        print(path.read_text(encoding="utf-8-sig", errors="replace").rstrip())


def _list(installed: "Registry") -> None:
    from asmfw.plugin.registry import INTERFACES

    rows = [_facts(entry) for _, entry in sorted(installed.plugins.items())]
    print_table(sorted(rows, key=lambda row: list(INTERFACES).index(row["interface"])))
    print()
    print_table([{"recipe": it, "description": _summary(it)} for it in sorted(installed.recipes)])
    for problem in installed.problems:
        print(f"asmfw: warning: {problem}.", file=sys.stderr)


def _facts(entry: "Entry") -> dict[str, str]:
    plugin = entry.plugin
    return {
        "plugin": plugin.name,
        "interface": plugin.interface,
        "package": entry.package,
        "version": entry.version,
        "shapes": ", ".join(plugin.topologies) or "any",
        "capabilities": ", ".join(sorted(plugin.capabilities)),
    }


def _summary(recipe: str) -> str:
    from asmfw.plugin.recipe_file import load_recipe

    try:
        return load_recipe(recipe).description
    except (InputError, OSError) as error:
        return f"Cannot be used: {str(error).removeprefix(f'recipe {recipe}: ')}"


def _describe(entry: "Entry") -> None:
    plugin = entry.plugin
    facts = {"reference": plugin.reference, "needs": getattr(plugin, "needs", "")}
    for key, value in (_facts(entry) | facts).items():
        if value:
            print(f"{key + ':':14}{value}")
    print(f"\n{inspect.cleandoc(plugin.__doc__ or 'It has no description.')}\n")
    rows = [
        {
            "parameter": key,
            "default": "(required)"
            if field.is_required()
            else json.dumps(field.get_default(call_default_factory=True), default=str),
            "range": ", ".join(
                f"{sign} {getattr(rule, bound)}"
                for rule in field.metadata
                for bound, sign in {"gt": ">", "ge": ">=", "lt": "<", "le": "<="}.items()
                if hasattr(rule, bound)
            ),
            "meaning": " ".join((field.description or "").split()),
        }
        for key, field in getattr(plugin, "model_fields", {}).items()
    ]
    if rows:
        print_table(rows)
    else:
        print("It has no parameters.")
