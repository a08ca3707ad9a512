"""What this package offers to asmfw, which finds it through the entry point in pyproject.toml."""

from collections.abc import Iterable
from pathlib import Path

from asmfw import hookimpl
from asmfw_example.globe import Globe
from asmfw_example.grey_levels import GreyLevels
from asmfw_example.probability_map import ProbabilityMap
from asmfw_example.profile_lda import ProfileLDA
from asmfw_example.random_gamma import RandomGamma
from asmfw_example.rays import Rays
from asmfw_example.residual import Residual

ASMFW_API = 1


@hookimpl
def asmfw_plugins() -> Iterable[type]:
    return [ProfileLDA, ProbabilityMap, Globe, Rays, RandomGamma, Residual, GreyLevels]


@hookimpl
def asmfw_recipes() -> Iterable[Path]:
    return Path(__file__).parent.glob("recipes/*.toml")


@hookimpl
def asmfw_specs() -> Iterable[Path]:
    return Path(__file__).parent.glob("specs/*.toml")
