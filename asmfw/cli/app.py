"""Gathers the commands, and turns a user's mistake into one message."""

import importlib
import pkgutil
import sys
from typing import Any

import typer
from typer.core import TyperCommand

from asmfw.cli import commands
from asmfw.errors import AsmfwError

_ORDER = (
    "demo",
    "train",
    "segment",
    "score",
    "review",
    "measure",
    "evaluate",
    "update",
    "stats",
    "report",
)


class _Command(TyperCommand):
    """Refuses an option that takes one value and is given twice, where the last would win."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if given.count(option) > 1 and not option.multiple:
                names = " / ".join([*option.opts, *option.secondary_opts])
                ctx.fail(f"{names} is given more than once. Give it once.")
        return super().parse_args(ctx, args)


def build_app() -> typer.Typer:
    app = typer.Typer(
        help="Learn a structure's shape and appearance from labelled scans, and segment new ones.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    names = [found.name for found in pkgutil.iter_modules(commands.__path__)]
    for name in sorted(names, key=lambda it: _ORDER.index(it) if it in _ORDER else len(_ORDER)):
        module = importlib.import_module(f"{commands.__name__}.{name}")
        app.command(name.rstrip("_"), cls=_Command)(module.command)
    return app


def main(arguments: list[str] | None = None) -> None:
    try:
        build_app()(arguments, prog_name="asmfw")
    except (AsmfwError, OSError) as error:
        print(f"asmfw: error: {error}", file=sys.stderr)
        sys.exit(1)
