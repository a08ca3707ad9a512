"""What this package offers to asmfw, which finds it through the entry point in pyproject.toml."""

from collections.abc import Iterable
from pathlib import Path

from asmfw import Plugin, hookimpl
from asmfw_example.profile_lda import ProfileLDA

ASMFW_API = 1


@hookimpl
def asmfw_plugins() -> Iterable[type[Plugin]]:
    return [ProfileLDA]


@hookimpl
def asmfw_recipes() -> Iterable[Path]:
    return Path(__file__).parent.glob("recipes/*.toml")


@hookimpl
def asmfw_specs() -> Iterable[Path]:
    return Path(__file__).parent.glob("specs/*.toml")
