from typing import Annotated

from typer import Argument

from asmfw.cli import options


def command(
    recipe: Annotated[str, Argument(metavar="NAME|FILE", help="See `asmfw plugins`.")],
    settings: options.Settings = None,
) -> None:
    """Print a recipe as it would run, with all that it inherits and every default."""
    from asmfw.plugin.recipe_file import load_recipe, parse_settings, to_toml

    print(to_toml(load_recipe(recipe, parse_settings(settings or []))), end="")
