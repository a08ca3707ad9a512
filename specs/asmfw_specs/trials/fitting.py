"""Trials of the plugins that find the structure in a scan."""

from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from asmfw.arrays import Array, Arrays
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.fitting import TrainedStage, make_scene
from asmfw.plugin import guard
from asmfw.plugin.stage import Stage
from asmfw.plugin.values import Example, FitState, Problem, Scene
from asmfw.training.learning import fit_shape_model
from asmfw_datasets.phantoms import Phantom
from asmfw_specs.trials.base import STEP, BoundaryScore, Result, Trial, model_of, near, stream

_ENDLESS = 10_000


class AppearanceTrial(Trial):
    """The result is a start near the boundary, with each landmark on its best candidate."""

    def lessons_from(self, cases: list[Phantom]) -> list[Example]:
        return [self.example(case, stream(n), 1 / len(cases)) for n, case in enumerate(cases)]

    def example(self, case: Phantom, rng: np.random.Generator, share: float) -> Example:
        start = near(case, rng) if self.can("cascade") or self.can("out-of-fold") else None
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


class StageTrial(AppearanceTrial):
    """From a start near the boundary, the result is the stage's shape, and then the start moved
    onto its probability's edge, if it leaves one. The model can express the test shape."""

    @cached_property
    def model(self) -> LinearModel:
        task = near(self.test, stream(100))
        shapes = [*(case.shape for case in self.training), self.test.shape, task]
        return fit_shape_model(self.plugin.shape, shapes)

    def run(self, state: Arrays, scene: Scene, start: FitState) -> FitState:
        return TrainedStage(self.plugin, STEP, self.model, state).apply(scene, start)

    def classify(self, state: Arrays, scene: Scene, shape: Shape) -> Volume:
        probability = self.run(state, scene, FitState(shape)).probability
        return guard.checked_probability(self.plugin, probability)

    def apply(self, state: Arrays, task: tuple[Scene, Shape], reach: int = 4) -> Result:
        scene, start = task
        end = self.run(state, scene, FitState(start))
        scene, shapes = replace(scene, probability=end.probability), [end.shape]
        if end.probability is not None:
            best = Stage.score(self.plugin, state, scene, start, reach).argmax(axis=1)
            shapes.append(start.displaced(scene.step * (best - reach)))
        scores = self.plugin.score(state, scene, start, reach)
        guard.checked_array(self.plugin, "scores", scores, (len(start.points), 2 * reach + 1))
        return Result(shapes, np.r_[np.ravel(scores), (end.shape.points - start.points).ravel()])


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
        points = case.shape.points[20 :: len(case.shape.points) // 6 + 3]
        prompts = [Prompt(), Prompt(seed), Prompt(None, contours), Prompt(points=points)]
        for prompt in (*prompts, Prompt(seed, contours), Prompt(seed, contours, points)):
            if self.plugin.accepts(prompt):
                return case.image, self.model, prompt
        raise guard.fault(self.plugin, "False from accepts() for every kind of prompt")

    @cached_property
    def samples(self) -> list[Arrays]:
        plugin, radius = self.plugin, self.model.mean.radius
        return [
            self.checked(plugin.sample(case.image, case.shape, radius, stream(n)))
            for n, case in enumerate(self.lessons)
        ]

    @cached_property
    def state(self) -> Arrays:
        return self.checked(self.plugin.fit(self.samples, stream())) if self.can("trained") else {}

    def apply(self, state: Arrays, task: tuple[Volume, LinearModel, Prompt]) -> Result:
        start = self.plugin.start(state, *task)
        if start is None:
            raise guard.fault(self.plugin, "None for a scan that holds the structure")
        return Result([guard.checked_fit(self.plugin, start, len(self.test.shape.points)).shape])
