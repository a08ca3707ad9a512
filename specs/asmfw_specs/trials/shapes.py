"""Trials of the plugins that never see an image."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.alignment import align
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.grid import transform
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.geometry.topology import Topology
from asmfw.parallel.run import Map, serial_map
from asmfw.plugin import guard
from asmfw.plugin.values import Correspondence
from asmfw_datasets.phantoms import Phantom
from asmfw_specs.trials.base import Result, Trial, stream


@dataclass(frozen=True, eq=False)
class CorrespondenceTrial(Trial):
    """The result has a shape for each training case, and last the test case's if incremental."""

    map: Map = serial_map
    cases: ClassVar[int] = 4

    @cached_property
    def found(self) -> Correspondence:
        found = self.plugin.fit(self.lessons, self.map, stream())
        return guard.checked_correspondence(self.plugin, found, len(self.training))

    @cached_property
    def state(self) -> Arrays:
        return self.found.state

    def apply(self, state: Arrays, task: Phantom) -> Result:
        further = [*self.plugin.extend(state, [task], self.map)] if self.can("incremental") else []
        count = len(self.training) + self.can("incremental")
        return Result(guard.checked_shapes(self.plugin, [*self.found.shapes, *further], count))

    def result_with(self, change: Callable[[Phantom], Phantom]) -> Result:
        return self.with_all(change).result


class ShapeTrial(Trial):
    """The result is the model's fit to the test shape."""

    cases = 8

    def lessons_from(self, cases: list[Phantom]) -> list[Shape]:
        return align([case.shape for case in cases])[0]

    @cached_property
    def model(self) -> LinearModel:
        landmarks = len(self.test.shape.points)
        return guard.checked_model(self.plugin, self.plugin.fit(self.lessons), landmarks)

    def apply(self, state: Arrays, task: Phantom) -> Result:
        return Result([self.model.fit(task.shape, noise=0.5, limit=3.0)], self.model.variances)


class TopologyTrial(Trial):
    """The plugin is the phantoms' topology, and the state is its arrays. The result is what it
    makes of the test case's landmarks."""

    cases = 1

    def parameters(self) -> dict[str, Any]:
        return {}

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return replace(self)

    def can(self, capability: str) -> bool:
        return False

    def task_from(self, case: Phantom) -> tuple[Array, Array]:
        return self.training[0].shape.points.copy(), case.shape.points.copy()

    @cached_property
    def state(self) -> Arrays:
        return self.checked(self.plugin.to_arrays())

    @cached_property
    def result(self) -> Result:
        return self._used(self.plugin, *self.task)

    def apply(self, state: Arrays, task: tuple[Array, Array]) -> Result:
        return self._used(self.plugin.from_arrays(state), *task)

    def _used(self, topology: Topology, other: Array, points: Array) -> Result:
        def checked(what: str, values: Any, shape: tuple[int, ...] = points.shape) -> Array:
            return guard.checked_array(self.plugin, what, values, shape)

        normals = checked("normals", topology.normals(points))
        posed = transform(checked("a pose", topology.pose(other, points), (4, 4)), other)
        pins = topology.pins(points, Constraints(points=(points + normals)[[len(points) // 2]]))
        held = checked("held points", topology.hold(points, *pins))
        checked("upright points", topology.upright(points))
        numbers = [topology.radius(points), *topology.measures(points).values()]
        checked("a radius or measures", numbers, (len(numbers),))
        shapes = [Shape(it, topology) for it in (points + normals, posed, held)]
        return Result(shapes, np.r_[numbers, topology.mesh(points)[1].ravel()])
