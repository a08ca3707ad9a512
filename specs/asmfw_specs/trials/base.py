"""What all trials share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.shape import Shape
from asmfw.plugin import guard
from asmfw.plugin.recipe_file import describe, instance
from asmfw_datasets.bodies import Body, Form
from asmfw_datasets.phantoms import Look, Phantom, Phantoms

STEP = 1.0
"""The resolution of every trial, in mm."""


@dataclass(frozen=True, eq=False)
class Result:
    shapes: Sequence[Shape]
    """Where the plugin put the structure."""
    numbers: Array = field(default_factory=lambda: np.empty(0))
    """Whatever else it returned."""

    @property
    def values(self) -> Array:
        return np.concatenate([np.ravel(self.numbers), *(it.points.ravel() for it in self.shapes)])


@dataclass(frozen=True, eq=False)
class Trial(ABC):
    """What a check is given. Each part is computed when it is first asked for.

    Examples
    --------
    A check of your own, which a spec names as ``"module:boundary_error"``:

    >>> def boundary_error(trial: asmfw.conformance.Trial) -> float:
    ...     return np.abs(trial.test.body.distance(trial.result.shapes[0].points)).mean()
    >>> from asmfw_specs import topologies, trials
    >>> balls = topologies.plain_phantoms(asmfw.Surface)
    >>> print(boundary_error(trials.TRIALS["shape"].of(recipe.stages[0].shape, balls)) < 1)
    True
    """

    plugin: Any
    """An instance, with the spec's parameters."""
    phantoms: Phantoms
    training: tuple[Phantom, ...]
    test: Phantom

    cases: ClassVar[int] = 6
    look: ClassVar[Look] = "plain"

    @classmethod
    def of(cls, plugin: Any, phantoms: Phantoms, look: Look | None = None) -> Self:
        test, *training = (phantoms(n, look or cls.look) for n in range(cls.cases + 1))
        return cls(plugin, phantoms, tuple(training), test)

    @property
    def form(self) -> Form:
        return self.phantoms.form

    def parameters(self) -> dict[str, Any]:
        """The plugin's, as a model file holds them."""
        return describe(self.plugin)

    def with_parameters(self, parameters: dict[str, Any]) -> Self:
        return replace(self, plugin=instance(type(self.plugin), parameters))

    @cached_property
    def lessons(self) -> Any:
        """What the plugin learns from."""
        return self.lessons_from([case.copy() for case in self.training])

    @cached_property
    def task(self) -> Any:
        """What it is then applied to."""
        return self.task_from(self.test.copy())

    @cached_property
    def state(self) -> Arrays:
        """What it learned."""
        return {}

    @cached_property
    def result(self) -> Result:
        return self.apply(self.state, self.task)

    def lessons_from(self, cases: list[Phantom]) -> Any:
        return cases

    def task_from(self, case: Phantom) -> Any:
        return case

    @abstractmethod
    def apply(self, state: Arrays, task: Any) -> Result: ...

    def result_with(self, change: Callable[[Phantom], Phantom]) -> Result:
        """The result for a changed test case, without learning again."""
        return self.apply(self.state, self.task_from(change(self.test).copy()))

    def with_all(self, change: Callable[[Phantom], Phantom]) -> Self:
        return replace(self, training=tuple(map(change, self.training)), test=change(self.test))

    def checked(self, state: Any) -> Arrays:
        return guard.checked_state(self.plugin, state)

    def can(self, capability: str) -> bool:
        return self.plugin.can(capability)


def stream(number: int = 0) -> np.random.Generator:
    return np.random.default_rng([number, 6])


def near(case: Phantom, rng: np.random.Generator) -> Shape:
    """The true shape, moved smoothly in and out by up to 2.5 steps."""
    own = case.body.own(case.shape.points)
    phase = own @ rng.normal(0, 1.5, 3) + rng.uniform(0, 2 * np.pi)
    return case.shape.displaced(2.5 * STEP * np.sin(phase))


@dataclass(frozen=True, eq=False)
class BoundaryScore:
    """The log-posterior of an appearance model that knows the true surface."""

    body: Body

    def __call__(self, shape: Shape, reach: int) -> Array:
        offsets = STEP * np.arange(-reach, reach + 1)[:, None]
        distance = self.body.distance(shape.points[:, None] + offsets * shape.normals[:, None])
        return np.log(1e-3 + 0.95 * np.exp(-0.5 * (distance / STEP) ** 2))


def model_of(cases: Sequence[Phantom]) -> LinearModel:
    return LinearModel.from_shapes(align([case.shape for case in cases])[0])
