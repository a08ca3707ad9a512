"""A plugin at work on phantoms, called as the core calls it. There is one kind an interface.

Checks that hold for every interface vary a trial, and compare the results.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, Self

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.conformance.bodies import Body, Form
from asmfw.conformance.phantoms import Look, Phantom, phantom
from asmfw.geometry.alignment import align
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import make_scene
from asmfw.parallel.run import Map, serial_map
from asmfw.plugin import guard
from asmfw.plugin.values import Correspondence, Example, FitState, Problem, Scene

STEP = 1.0
"""The resolution of every trial, in mm."""
_ENDLESS = 10_000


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
    """What a check is given. Each part is computed when it is first asked for."""

    plugin: Any
    """An instance, with the spec's parameters."""
    form: Form
    training: tuple[Phantom, ...]
    test: Phantom

    cases: ClassVar[int] = 6
    look: ClassVar[Look] = "plain"

    @classmethod
    def of(cls, plugin: Any, form: Form, look: Look | None = None) -> Self:
        test, *training = (phantom(n, form, look or cls.look) for n in range(cls.cases + 1))
        return cls(plugin, form, tuple(training), test)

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
        return capability in self.plugin.capabilities


def stream(number: int = 0) -> np.random.Generator:
    return np.random.default_rng([number, 6])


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


class AppearanceTrial(Trial):
    """The result is a start near the boundary, with each landmark on its best candidate."""

    def lessons_from(self, cases: list[Phantom]) -> list[Example]:
        return [self.example(case, stream(n), 1 / len(cases)) for n, case in enumerate(cases)]

    def example(self, case: Phantom, rng: np.random.Generator, share: float) -> Example:
        start = near(case, rng) if self.can("cascade") else None
        scene = make_scene(case.image, start or case.shape, STEP)
        return Example(scene, case.shape, case.label, start, share)

    def task_from(self, case: Phantom) -> tuple[Scene, Shape]:
        start = near(case, stream(100))
        return make_scene(case.image, start, STEP), start

    def sample(self, example: Example, number: int = 0) -> Arrays:
        return self.checked(self.plugin.sample(example, stream(number)))

    def fit(self, samples: list[Arrays]) -> Arrays:
        return self.checked(self.plugin.fit(samples, stream()))

    @cached_property
    def samples(self) -> list[Arrays]:
        return [self.sample(example, n) for n, example in enumerate(self.lessons)]

    @cached_property
    def state(self) -> Arrays:
        return self.fit(self.samples)

    def classify(self, state: Arrays, scene: Scene, shape: Shape) -> Volume:
        return guard.checked_probability(self.plugin, self.plugin.classify(state, scene, shape))

    def score(self, state: Arrays, scene: Scene, shape: Shape, reach: int) -> Array:
        if self.can("voxelwise"):
            scene = replace(scene, probability=self.classify(state, scene, shape))
        scores = self.plugin.score(state, scene, shape, reach)
        expected = (len(shape.points), 2 * reach + 1)
        return guard.checked_array(self.plugin, "scores", scores, expected)

    def apply(self, state: Arrays, task: tuple[Scene, Shape], reach: int = 4) -> Result:
        scene, start = task
        scores = self.score(state, scene, start, reach)
        return Result([start.displaced(scene.step * (scores.argmax(axis=1) - reach))], scores)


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


class OptimizerTrial(Trial):
    """The model can express the test shape. The start is its mean, too large and off centre."""

    cases = 8

    def task_from(self, case: Phantom) -> tuple[Problem, FitState]:
        model = model_of([*self.training, case])
        topology = case.shape.topology
        pose = topology.pose(model.mean.points, case.shape.points)
        larger = model.mean.points * np.where(np.arange(3) < topology.free_axes, 1.08, 1)
        start = case.shape.with_points(larger).transformed(pose)
        start = start.with_points(start.points + case.body.pose[:3, :3] @ (1.2, -0.9, 0))
        return Problem(model, BoundaryScore(case.body), STEP), FitState(start)

    def apply(self, state: Arrays, task: tuple[Problem, FitState]) -> Result:
        return Result([self.states(*task)[-1].shape])

    def states(self, problem: Problem, start: FitState) -> list[FitState]:
        states = list(islice(self.plugin.iterate(problem, start), _ENDLESS + 1))
        if not 0 < len(states) <= _ENDLESS:
            what = f"more than {_ENDLESS} states" if states else "no state at all"
            raise guard.fault(self.plugin, what)
        return [guard.checked_fit(self.plugin, it, len(start.shape.points)) for it in states]


class InitializerTrial(Trial):
    """The prompt is the first that the plugin accepts, from none to all that a user can give."""

    look = "wide"

    @cached_property
    def model(self) -> LinearModel:
        return model_of(self.training)

    def task_from(self, case: Phantom) -> tuple[Volume, LinearModel, Prompt]:
        seed, contours = case.prompt().seed, case.prompt().contours or (case.body.outline(0.0),)
        points = case.shape.points[20::53]
        prompts = [Prompt(), Prompt(seed), Prompt(None, contours), Prompt(points=points)]
        for prompt in (*prompts, Prompt(seed, contours), Prompt(seed, contours, points)):
            if self.plugin.accepts(prompt):
                return case.image, self.model, prompt
        raise guard.fault(self.plugin, "False from accepts() for every kind of prompt")

    @cached_property
    def state(self) -> Arrays:
        if not self.can("trained"):
            return {}
        plugin, radius = self.plugin, self.model.mean.radius
        samples = [
            self.checked(plugin.sample(case.image, case.shape, radius, stream(n)))
            for n, case in enumerate(self.lessons)
        ]
        return self.checked(plugin.fit(samples, stream()))

    def apply(self, state: Arrays, task: tuple[Volume, LinearModel, Prompt]) -> Result:
        start = self.plugin.start(state, *task)
        if start is None:
            raise guard.fault(self.plugin, "None for a scan that holds the structure")
        return Result([guard.checked_fit(self.plugin, start, len(self.test.shape.points)).shape])


def model_of(cases: Sequence[Phantom]) -> LinearModel:
    return LinearModel.from_shapes(align([case.shape for case in cases])[0])


TRIALS: dict[str, type[Trial]] = {
    "correspondence": CorrespondenceTrial,
    "shape": ShapeTrial,
    "appearance": AppearanceTrial,
    "optimizer": OptimizerTrial,
    "initializer": InitializerTrial,
}
