"""From a scan and a prompt, through every stage, to a fitted shape."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from asmfw.arrays import Array, Arrays
from asmfw.errors import InputError
from asmfw.geometry.constraints import Constraints
from asmfw.geometry.linear_model import LinearModel
from asmfw.geometry.prompt import Prompt
from asmfw.geometry.shape import Shape
from asmfw.geometry.volume import Volume
from asmfw.model.trust.surroundings import Surroundings
from asmfw.plugin import guard
from asmfw.plugin.interfaces import Initializer
from asmfw.plugin.recipe import Stage
from asmfw.plugin.values import FitState, Problem, Scene

_SCENE_STEPS = 16  # How far round the shape a stage can see.


def make_scene(crop: Volume, shape: Shape, step: float, probability: Volume | None = None) -> Scene:
    near = crop.crop(crop.grid.box(shape.points, margin=_SCENE_STEPS * step))
    return Scene(near.coarsened(step), step, probability)


@dataclass(frozen=True, eq=False)
class TrainedStage:
    stage: Stage
    step: float
    model: LinearModel
    appearance: Arrays

    def iterate(
        self, scene: Scene, start: FitState, constraints: Constraints
    ) -> Iterator[FitState]:
        appearance, optimizer = self.stage.appearance, self.stage.optimizer
        if "voxelwise" in appearance.capabilities:
            probability = appearance.classify(self.appearance, scene, start.shape)
            scene = replace(scene, probability=guard.checked_probability(appearance, probability))
        posterior = "posterior" in appearance.capabilities
        problem = Problem(self.model, partial(self.score, scene), self.step, constraints, posterior)
        state = None
        for state in optimizer.iterate(problem, start):
            guard.checked_fit(optimizer, state, len(start.shape.points))
            yield replace(state, probability=scene.probability)
        if state is None:
            raise guard.fault(optimizer, "no state at all")

    def score(self, scene: Scene, shape: Shape, reach: int) -> Array:
        appearance = self.stage.appearance
        scores = appearance.score(self.appearance, scene, shape, reach)
        return guard.checked_array(appearance, "scores", scores, (len(shape.points), 2 * reach + 1))


@dataclass(frozen=True, eq=False)
class Fit:
    """Where the stages ended."""

    state: FitState
    scenes: tuple[Scene, ...]
    """What each stage saw, with the probability that it left."""
    shapes: tuple[Shape, ...]
    """After each stage."""
    iterations: tuple[int, ...]

    @cached_property
    def surroundings(self) -> Surroundings:
        coarse, fine = self.scenes[0].image, self.scenes[-1].image
        return Surroundings.of(self.state.shape, fine=fine, coarse=coarse)


def run_stages(
    stages: Sequence[TrainedStage],
    crop: Volume,
    start: FitState,
    constraints: Constraints,
    *,
    before_last: Constraints | None = None,
) -> Fit:
    """`before_last`, if given, constrains every stage but the last instead."""
    state, scene, scenes, shapes, iterations = start, None, [], [], []
    for stage in stages:
        if scene is None or scene.step != stage.step:
            scene = make_scene(crop, state.shape, stage.step)
        iterations.append(0)
        held = constraints if before_last is None or stage is stages[-1] else before_last
        for latest in stage.iterate(replace(scene, probability=state.probability), state, held):
            state = latest
            iterations[-1] += 1
        scenes.append(replace(scene, probability=state.probability))
        shapes.append(state.shape)
    return Fit(state, tuple(scenes), tuple(shapes), tuple(iterations))


def starts(
    initializers: Sequence[tuple[Initializer, Arrays]],
    scan: Volume,
    model: LinearModel,
    prompt: Prompt,
) -> Iterator[FitState]:
    """From the first initializer that accepts the prompt, best first. None, if it finds none."""
    for initializer, state in initializers:
        if initializer.accepts(prompt):
            if (first := initializer.start(state, scan, model, prompt)) is not None:
                yield guard.checked_fit(initializer, first, len(model.mean.points))
                for other in initializer.alternatives(state, scan, model, prompt):
                    yield guard.checked_fit(initializer, other, len(model.mean.points))
            return
    raise InputError(needs([initializer for initializer, _ in initializers]))


def needs(initializers: Sequence[Initializer]) -> str:
    wanted = " or ".join(initializer.needs for initializer in initializers)
    return f"this recipe needs {wanted or 'an initializer'}."
