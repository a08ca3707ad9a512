"""A recipe: all the plugins that train a model and fit it."""

from collections.abc import Iterator
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Any, Literal

from asmfw.errors import InputError
from asmfw.geometry.topology import Topology
from asmfw.plugin.base import Plugin
from asmfw.plugin.interfaces import CorrespondenceMethod, Initializer, QualityEstimator, Transform
from asmfw.plugin.registry import registry
from asmfw.plugin.segmenter import Segmenter
from asmfw.plugin.stage import Stage

USUAL_QUALITY = "calibrated"
_USUAL_TRANSFORMS = ("random-appearance", "random-outline", "random-pose")


def usual_quality() -> QualityEstimator:
    return registry().find(USUAL_QUALITY, "quality").plugin()


def topology_of(method: CorrespondenceMethod) -> type[Topology]:
    """The class of the shapes that it makes."""
    return registry().find(method.topologies[0], "topology").plugin


def kinds_of(topology: type[Topology]) -> set[str]:
    """The words that select it: its own kind, those of its bases, and "closed" or "open"."""
    bases = {base.kind for base in topology.__mro__ if hasattr(base, "kind")}
    return bases | {"closed" if topology.closed else "open"}


def works_on(plugin: Any, topology: type[Topology]) -> bool:
    return not plugin.topologies or not kinds_of(topology).isdisjoint(plugin.topologies)


@dataclass(frozen=True)
class Recipe:
    """The plugins that train a model and fit it. Building one checks that they work together.

    Examples
    --------
    >>> [stage.resolution for stage in recipe.stages]
    ['10%', '6%', '3%']
    """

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
    calibration_fits: int = 0
    """How many out-of-fold fits calibrate the predicted quality. With none, there is none."""
    transforms: tuple[Transform, ...] | None = None
    """They make each augmented copy, in this order. By default, the built-in ones."""
    quality: QualityEstimator = field(default_factory=usual_quality)
    segmenter: Segmenter | None = None
    """Labels all the structures at once, in place of initializers and stages."""
    _: KW_ONLY
    rehearsals: InitVar[int | None] = None
    """Another name for `calibration_fits`."""

    def __post_init__(self, rehearsals: int | None) -> None:
        method, topology, transforms = self.correspondence, self.topology, self.transforms
        if transforms is None:
            usual = (registry().find(name, "transform").plugin() for name in _USUAL_TRANSFORMS)
            transforms = tuple(it for it in usual if works_on(it, topology))
        vars(self).update(
            initializers=tuple(self.initializers),
            stages=tuple(self.stages),
            transforms=tuple(transforms),
            calibration_fits=self.calibration_fits if rehearsals is None else rehearsals,
        )
        if self.segmenter and self.stages:
            raise InputError("a recipe has stages or a segmenter, not both.")
        if self.segmenter and not self.quality.can("masks"):
            raise InputError(f"{self.quality.name} judges only stages' fits, not a segmenter's.")
        if not (self.stages or self.segmenter):
            raise InputError("a recipe needs at least one stage.")
        for plugin in self.plugins():
            if not works_on(plugin, topology):
                raise InputError(
                    f"{plugin.name} works only on {' or '.join(plugin.topologies)} shapes, but "
                    f"{method.name} makes {topology.kind} shapes. Choose another "
                    f"{plugin.interface} plugin; `asmfw plugins` lists them."
                )
        if self.parts > 1 and not method.can("parts"):
            raise InputError(
                f"{method.name} cannot model a shape of {self.parts} parts. "
                "Use the correspondence group-template."
            )
        if self.mask == "probability" and not any(it.can("voxelwise") for it in self.stages):
            raise InputError(
                "the mask is to come from a probability, but no stage gives one. "
                "Add `--set mask=surface`."
            )

    @property
    def topology(self) -> type[Topology]:
        return topology_of(self.correspondence)

    def plugins(self) -> Iterator[Plugin]:
        """All of them, with those that make up a stage."""
        listed = (*self.initializers, *self.stages, *(self.transforms or ()))
        for plugin in filter(None, (self.correspondence, *listed, self.quality, self.segmenter)):
            yield from (plugin, *plugin.members().values())
