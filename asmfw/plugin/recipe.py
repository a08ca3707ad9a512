"""A recipe: a correspondence method, initializers, and the stages of a fit."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from asmfw.errors import InputError
from asmfw.plugin.base import Plugin
from asmfw.plugin.interfaces import (
    AppearanceModel,
    CorrespondenceMethod,
    Initializer,
    Optimizer,
    ShapeModel,
)

_RESOLUTION = re.compile(r"\s*(\d+\.?\d*)\s*(mm|voxels?|%)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Stage:
    resolution: str
    """"2 mm"; "4 voxels", of the training scans' finest spacing; or "5%" of the mean shape's
    radius, though never under three quarters of a voxel."""
    shape: ShapeModel
    appearance: AppearanceModel
    optimizer: Optimizer

    def __post_init__(self) -> None:
        self.step(voxel=1.0, radius=1.0)

    def step(self, *, voxel: float, radius: float) -> float:
        """The resolution in millimetres."""
        match = _RESOLUTION.fullmatch(str(self.resolution))
        if match is None or float(match[1]) == 0:
            raise InputError(
                f"the resolution {self.resolution!r} is not like '2 mm', '4 voxels' or '5%'."
            )
        amount, unit = float(match[1]), match[2].lower()
        if unit == "%":
            return max(amount / 100 * radius, 0.75 * voxel)
        return amount if unit == "mm" else amount * voxel


def pyramid(
    levels: int, *, shape: ShapeModel, appearance: AppearanceModel, optimizer: Optimizer
) -> tuple[Stage, ...]:
    """Stages that halve the resolution down to one voxel."""
    sizes = [2**level for level in reversed(range(levels))]
    return tuple(Stage(f"{size} voxels", shape, appearance, optimizer) for size in sizes)


@dataclass(frozen=True)
class Recipe:
    """Building one checks that its plugins can work together."""

    correspondence: CorrespondenceMethod
    initializers: tuple[Initializer, ...]
    """The first that accepts the prompt runs."""
    stages: tuple[Stage, ...]
    name: str = "custom"
    description: str = ""
    parts: int = 1
    """How many separate components make up one shape."""
    mask: Literal["surface", "probability"] = "surface"
    """Whether the mask is the fitted surface's inside, or comes from the last voxelwise stage."""
    rehearsals: int = 0
    """How many held-out fits calibrate the predicted quality. With none, there is no prediction."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "initializers", tuple(self.initializers))
        object.__setattr__(self, "stages", tuple(self.stages))
        if not self.stages:
            raise InputError("a recipe needs at least one stage.")
        method = self.correspondence
        topology = method.topologies[0]
        for plugin in self.plugins():
            if topology not in plugin.topologies:
                raise InputError(
                    f"{plugin.name} works only on {' or '.join(plugin.topologies)} shapes, but "
                    f"{method.name} makes {topology} shapes. Choose another {plugin.interface} "
                    "plugin; `asmfw plugins` lists them."
                )
        if self.parts > 1 and "parts" not in method.capabilities:
            raise InputError(
                f"{method.name} cannot model a shape of {self.parts} parts. "
                "Use the correspondence registration-cssd."
            )
        voxelwise = any("voxelwise" in stage.appearance.capabilities for stage in self.stages)
        if self.mask == "probability" and not voxelwise:
            raise InputError(
                "the mask is to come from a probability, but no stage's appearance model gives "
                "one. Add `--set mask=surface`."
            )

    def plugins(self) -> Iterator[Plugin]:
        yield self.correspondence
        yield from self.initializers
        for stage in self.stages:
            yield from (stage.shape, stage.appearance, stage.optimizer)
